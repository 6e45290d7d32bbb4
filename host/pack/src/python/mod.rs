//! Builds a Python project with componentize-py: as a snapshot of its imported modules, or as its
//! source after an interpreter that is made once.
//!
//! Invariant: the author's modules and their dependencies are imported only inside a sandbox, which
//! sees copies of them. The interpreter that all projects share is made without either.

mod dependencies;
mod merge;
mod settings;

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use plane_graph::{Digest, Failure, source::Source};
use settings::Settings;

use crate::{
    Cache, Language, Project, Purpose,
    cache::{Inputs, remove_directory},
    carried::{self, Files},
    io_failure, tool,
};

const COMPONENTIZE: &str = "componentize-py==0.25.1";
const INSTALL_PYTHON: &str =
    "install Python 3.9 or later with pip, as in `apt install python3-pip` or `brew install python`";
const PLUGIN: &str = "plugin.wasm";
/// The standard library's bytecode, which `plane_runtime/boot.py` makes unless it is given it.
const STDLIB: &str = "stdlib.bin";
/// Names the line that kept the modules out of a snapshot, if one did.
const LIVE: &str = "live.txt";

pub struct Python;

impl Language for Python {
    fn templates(&self) -> &'static [&'static str] {
        &["python"]
    }

    fn recognises(&self, project: &Project) -> bool {
        project.has(settings::FILE) || project.has("main.py")
    }

    fn sdk(&self) -> Result<Files, Failure> {
        Ok(Files::default().with("plane", carried::under("guest-sdk/python/plane")))
    }

    fn build(&self, project: &Project, purpose: Purpose, cache: &Cache) -> Result<PathBuf, Failure> {
        let settings = Settings::read(project)?;
        let source = settings.source(project)?;
        let packages = dependencies::install(&settings, project, cache)?;
        let builder = Builder { cache, packages };
        let inputs = source.0.iter().fold(builder.inputs(), |inputs, (path, bytes)| inputs.bytes(path).bytes(&**bytes));
        let directory = match purpose {
            Purpose::Quick => cache.made(&project.slot("python-source"), &inputs, "", |out| {
                let path = builder.interpreter()?.join(PLUGIN);
                let interpreter = fs::read(&path).map_err(io_failure("read", &path))?;
                fs::write(out.join(PLUGIN), source.attach_to(interpreter)).map_err(io_failure("write", out))
            }),
            Purpose::Release => cache.made(&project.slot("python-snapshot"), &inputs, "", |out| {
                builder.componentize(out, &source, &format!("Making a snapshot of `{}`", project.directory.display()))
            }),
        }?;
        if let Ok(reason) = fs::read_to_string(directory.join(LIVE)) {
            let reason = reason.escape_debug();
            tool::say(&format!(
                "note: {reason} as it is imported. So that this is not frozen, each node imports the modules anew. \
                 Move that line, or the import that leads to it, into a function, and nodes will start faster."
            ));
        }
        Ok(directory.join(PLUGIN))
    }
}

struct Builder<'a> {
    cache: &'a Cache,
    packages: Files,
}

/// What goes into every interpreter and snapshot.
fn sdk() -> Files {
    Files::default().with("sdk", carried::under("guest-sdk/python")).with("wit", carried::under("wit"))
}

impl Builder<'_> {
    fn inputs(&self) -> Inputs {
        Inputs::default().bytes(env!("CARGO_PKG_VERSION")).bytes(COMPONENTIZE).carried(&sdk()).carried(&self.packages)
    }

    /// Holds the dependencies as bytecode, since compiling them in each node would take seconds.
    fn interpreter(&self) -> Result<PathBuf, Failure> {
        let names: String = self.packages.0.iter().map(|(path, _)| path.as_str()).collect();
        let slot = format!("python/interpreter-{:.16}", Digest::of(names.as_bytes()));
        let doing = "Preparing Python, which is done once for each set of dependencies";
        self.cache.made(&slot, &self.inputs(), "", |out| self.componentize(out, &Source::default(), doing))
    }

    fn componentize(&self, out: &Path, source: &Source, doing: &str) -> Result<(), Failure> {
        let tools = install_componentize(self.cache)?;
        // componentize-py mounts a virtual environment's packages, or else those of the machine.
        let (stage, shared) = (out.join("stage"), "lib/site-packages");
        let project = Files(source.0.iter().map(|(path, bytes)| (path.clone(), bytes.to_vec().into())).collect());
        let mut given = Files::default().with("packages", self.packages.clone()).with("project", project);
        let is_bare = given.0.is_empty();
        if !is_bare {
            let stdlib = Builder { cache: self.cache, packages: Files::default() }.interpreter()?.join(STDLIB);
            given.0.push((STDLIB.into(), fs::read(&stdlib).map_err(io_failure("read", &stdlib))?.into()));
        }
        let left = stage.join(shared);
        fs::create_dir_all(&left).map_err(io_failure("make", &left))?;
        sdk().with(shared, given).write_into(&stage)?;

        tool::say(doing);
        let mut command = Command::new("python3");
        command.args(["-S", "-c", "import componentize_py; componentize_py.script()", "--quiet"]);
        command.args(["-d", "wit/node.wit", "-d", "sdk/world.wit", "-w", "plane:python/python"]);
        command.args(["componentize", "plane_runtime.boot", "-p", "sdk", "-o", PLUGIN]);
        let output = command.env("PYTHONPATH", tools).env("VIRTUAL_ENV", &stage).current_dir(&stage).output();
        let output =
            output.map_err(|error| Failure::error(format!("cannot run `python3`: {error}")).hint(INSTALL_PYTHON))?;
        if !output.status.success() {
            let reported = fs::read(left.join("failure.json")).ok().and_then(|json| serde_json::from_slice(&json).ok());
            let said = String::from_utf8_lossy(&output.stderr);
            return Err(reported.unwrap_or_else(|| Failure::error(format!("componentize-py failed: {}", said.trim()))));
        }
        let kept = if is_bare { STDLIB } else { LIVE };
        if left.join(kept).symlink_metadata().is_ok_and(|it| it.is_file()) {
            fs::rename(left.join(kept), out.join(kept)).map_err(io_failure("write", out))?;
        }
        let snapshot = fs::read(stage.join(PLUGIN)).map_err(io_failure("read", &stage))?;
        let merged = merge::merge(&snapshot)
            .map_err(|error| Failure::error(format!("cannot link what {COMPONENTIZE} made: {error}")))?;
        fs::write(out.join(PLUGIN), merged).map_err(io_failure("write", out))?;
        remove_directory(&stage).map_err(io_failure("remove", &stage))
    }
}

/// `pip install` of wheels into `target`.
fn pip(target: &Path) -> Command {
    let mut command = Command::new("python3");
    command.args(["-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--no-compile"]);
    command.args(["--only-binary=:all:", "--target"]).arg(target).env("PIP_ROOT_USER_ACTION", "ignore");
    // In a project's directory, Python would take the author's modules for its own.
    command.current_dir(target);
    // What else is installed on the machine has no bearing on `target`.
    command.arg("--no-warn-conflicts").env("PIP_REQUIRE_VIRTUALENV", "0").env("PIP_USER", "0");
    command
}

fn install_componentize(cache: &Cache) -> Result<PathBuf, Failure> {
    let doing = format!("Installing {COMPONENTIZE}");
    cache.made("tools/componentize-py", &Inputs::default().bytes(COMPONENTIZE), &doing, |target| {
        if tool::run(pip(target).arg(COMPONENTIZE), INSTALL_PYTHON)? {
            return Ok(());
        }
        Err(Failure::error(format!("pip could not install {COMPONENTIZE}"))
            .hint(format!("check the network, or else {INSTALL_PYTHON}")))
    })
}
