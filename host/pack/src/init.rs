//! Starts a project from a template.
//!
//! Invariant: no file of the user's is replaced. Only the copy of the SDK ever is.

use std::path::Path;

use plane_graph::{Failure, text::suggest};

use crate::{
    LANGUAGES, Project,
    cache::remove_directory,
    carried::{self, Files},
    io_failure, manifest,
    project::SDK_DIRECTORY,
};

const ALIASES: [(&str, &str); 5] =
    [("rs", "rust"), ("py", "python"), ("javascript", "js"), ("typescript", "ts"), ("golang", "go")];

/// The values of `--lang`.
pub fn templates() -> impl Iterator<Item = &'static str> {
    LANGUAGES.iter().flat_map(|language| language.templates()).copied()
}

/// Gives the project's name.
pub fn init(directory: &Path, template: &str) -> Result<String, Failure> {
    let typed = template.trim().to_lowercase();
    let template = ALIASES.iter().find(|(alias, _)| *alias == typed).map_or(&*typed, |(_, template)| template);
    let language = LANGUAGES.iter().find(|language| language.templates().contains(&template)).ok_or_else(|| {
        Failure::invalid(format!("plane has no template for `{template}`")).hint(suggest(template, templates()))
    })?;
    std::fs::create_dir_all(directory).map_err(io_failure("make", directory))?;
    let project = Project::open(directory)?;
    let name = &project.name;

    let mut files = carried::under("host/pack/templates/common");
    files.0.extend(carried::under(&format!("host/pack/templates/{template}")).0);
    let files = files.replacing("my-plugin", name).replacing("my_plugin", &name.replace('-', "_"));
    let (ignores, files) = files.0.into_iter().partition(|(path, _)| path == ".gitignore");
    let files = Files(files).with(SDK_DIRECTORY, language.sdk()?);
    let exists = |path: &str| directory.join(path).symlink_metadata().is_ok();
    if let Some((taken, _)) = files.0.iter().find(|(path, _)| exists(path)) {
        let hint = match project.has(manifest::FILE) {
            true => "name a new directory, or renew this project's SDK with `--refresh`",
            false => "name a new directory",
        };
        return Err(Failure::invalid(format!("`{}` already exists", directory.join(taken).display())).hint(hint));
    }
    if project.language().is_ok() {
        let failure = Failure::invalid(format!("`{}` already holds a project", directory.display()));
        return Err(failure.hint("name a new directory, or give this project an SDK with `--refresh`"));
    }
    files.write_into(directory)?;
    if !exists(".gitignore") {
        Files(ignores).write_into(directory)?;
    }
    Ok(project.name)
}

/// Replaces a project's copy of the SDK with this binary's. Gives the project's name.
pub fn refresh(directory: &Path) -> Result<String, Failure> {
    let project = Project::open(directory)?;
    let (sdk, copy) = (project.language()?.sdk()?, project.directory.join(SDK_DIRECTORY));
    remove_directory(&copy).map_err(io_failure("replace", &copy))?;
    sdk.write_into(&copy)?;
    Ok(project.name)
}
