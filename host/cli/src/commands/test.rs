//! `plane test`.

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
};

use plane_graph::{Failure, Json};
use plane_pack::{Project, io_failure, manifest::name_from};
use plane_server::{
    api::{FindRun, Start},
    cases::{Case, SaveCase, Stage},
};
use serde_json::json;

use crate::{
    context::{Context, Error, Result, explain, labelled, program, say},
    target::Target,
};

const CASES: &str = "cases";

/// Run a project's cases, with stand-ins for the world and for people
#[derive(clap::Args)]
pub struct Args {
    /// A project with JSON files in `cases/`
    #[arg(default_value = ".")]
    dir: PathBuf,
    /// Run only the cases whose names hold this
    #[arg(long, value_name = "NAME")]
    case: Option<String>,
    /// Make a case of a run that has ended, and try it. `--case` names it
    #[arg(long, value_name = "RUN")]
    pub save: Option<String>,
    /// Play the cases on this `.wasm`, in place of building the project
    #[arg(long, value_name = "FILE")]
    plugin: Option<PathBuf>,
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let directory = Project::open(&self.dir)?.directory.join(CASES);
        let target = Target::load(context, self.plugin.as_ref().unwrap_or(&self.dir)).await?;
        let read = |path: &PathBuf| Ok(fs::read(path).map_err(io_failure("read", path))?.into());
        let stage =
            Stage::new(context.client.home(), program()?, target.files.iter().map(read).collect::<Result<_>>()?)?;
        if let Some(run) = &self.save {
            let file = self.save(context, run, &directory).await?;
            if let Err(failure) = play(&stage, &target, &file).await {
                say(&explain("it fails for now", &failure));
            }
            let path = file.display().to_string();
            return context.print(&json!({ "path": path }), || [path.clone()]);
        }

        let (mut verdicts, mut failed) = (Vec::new(), 0);
        for (name, file) in self.cases(&directory)? {
            let error = play(&stage, &target, &file).await.err();
            say(&match &error {
                None => labelled("ok", &name),
                Some(failure) => explain("FAILED", &failure.clone().context(&name)),
            });
            failed += usize::from(error.is_some());
            verdicts.push(json!({ "name": name, "passed": error.is_none(), "error": error }));
        }
        context.print(&verdicts, || [format!("{} passed, {failed} failed", verdicts.len() - failed)])?;
        if failed == 0 { Ok(()) } else { Err(Error::Exit(Error::FAILED)) }
    }

    /// In order, and at least one.
    fn cases(&self, directory: &Path) -> Result<Vec<(String, PathBuf)>, Failure> {
        let wanted = self.case.as_deref().unwrap_or_default();
        let files = fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
        let files = files.filter(|file| file.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")));
        let named = files.map(|file| (file.file_stem().unwrap_or_default().to_string_lossy().into_owned(), file));
        let mut cases = Vec::from_iter(named.filter(|(name, _)| name.contains(wanted) && !name.starts_with('.')));
        cases.sort();
        if cases.is_empty() {
            let like = self.case.as_ref().map(|name| format!(" named like `{name}`")).unwrap_or_default();
            return Err(Failure::error(format!("`{}` holds no case{like}", directory.display()))
                .hint("write one as a JSON file there, or make one of a run with `plane test --save RUN`"));
        }
        Ok(cases)
    }

    async fn save(&self, context: &Context, run: &str, directory: &Path) -> Result<PathBuf> {
        let run = context.call(&FindRun(run.into())).await?;
        let text = context.call(&SaveCase(run)).await?;
        let name = self.case.as_deref().map_or(format!("run-{run}"), |name| name_from(name.trim_end_matches(".json")));
        let file = directory.join(name).with_extension("json");
        let written = fs::create_dir_all(directory).and_then(|()| writeln!(fs::File::create_new(&file)?, "{text}"));
        written.map_err(|error| io_failure("make", &file)(error).hint("give it another name with `--case`"))?;
        Ok(file)
    }
}

async fn play(stage: &Stage, target: &Target, file: &Path) -> Result<(), Failure> {
    let case = Case::parse(&fs::read(file).map_err(io_failure("read", file))?)?;
    let node = target.node(case.node.as_deref())?;
    let nothing = if target.main.description.command { "[]" } else { "{}" };
    let input = case.input.clone().map_or(Json(nothing.into()), Json::from);
    stage.play(&case, Start::new(target.pins(), &node.name, input)).await
}
