//! The script that makes a pack a command.
//!
//! Invariant: it never replaces or hides another command, and plane removes only what it wrote.

use std::{
    env,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use plane_graph::{Failure, text::shell_word};
use plane_pack::io_failure;

use super::app;
use crate::context::{Context, directory, labelled, program, say};

/// A shell takes these for its own, whatever is on the path.
const SHELL_WORDS: &str = "alias bg bind break builtin case cd command continue declare do done echo elif else \
    enable esac eval exec exit export fc fg fi for function getopts hash help history if in jobs kill let local \
    logout plane popd printf pushd pwd read readonly return select set shift source test then time times trap \
    type typeset ulimit umask unalias unset until wait while";

/// The end of the script, which tells this pack's in this home from any other file.
fn ending(name: &str, context: &Context) -> String {
    format!(" {} {} {name} \"$@\"\n", app::COMMAND, shell_word(&context.client.home().path().to_string_lossy()))
}

fn is_own(path: &Path, name: &str, context: &Context) -> bool {
    let is_script = fs::symlink_metadata(path).is_ok_and(|file| file.is_file() && file.len() < 1 << 16);
    is_script && fs::read_to_string(path).is_ok_and(|script| script.ends_with(&ending(name, context)))
}

fn taken(name: &str, by: impl std::fmt::Display) -> Failure {
    Failure::invalid(format!("there is a command `{name}` already: {by}"))
        .hint(format!("install it without `--command`, and use `plane run {name}`"))
}

/// Where the command is to go, if its name is free.
pub fn place(name: &str, chosen: Option<&Path>, context: &Context) -> Result<PathBuf, Failure> {
    let usual = || env::home_dir().map(|home| home.join(".local/bin"));
    let bin = chosen.map(PathBuf::from).or_else(usual);
    let bin = directory()?
        .join(bin.ok_or_else(|| Failure::error("this user has no home directory").hint("give `--bin-dir`"))?);
    if SHELL_WORDS.split_whitespace().any(|word| word == name) {
        return Err(taken(name, "plane or the shell has it"));
    }
    let searched = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    let found = searched.iter().map(|it| it.join(name)).filter(|path| path.is_file());
    let mut others = found.chain(Some(bin.join(name)).filter(|path| path.symlink_metadata().is_ok()));
    if let Some(other) = others.find(|path| !is_own(path, name, context)) {
        return Err(taken(name, other.display()));
    }
    if !searched.contains(&bin) {
        say(&labelled("note", &format!("`{}` is not on your PATH", bin.display())));
    }
    Ok(bin.join(name))
}

pub fn write(path: &Path, name: &str, context: &Context) -> Result<(), Failure> {
    if path.symlink_metadata().is_ok() && !is_own(path, name, context) {
        return Err(taken(name, path.display()));
    }
    app::make_home(context.client.home().path(), name)?;
    let program = shell_word(&program()?.to_string_lossy());
    let script =
        format!("#!/bin/sh\n# `plane uninstall {name}` removes this.\nexec {program}{}", ending(name, context));
    plane_pack::save(path, script.as_bytes())?;
    fs::set_permissions(path, Permissions::from_mode(0o755)).map_err(io_failure("write", path))
}

pub fn remove(path: &Path, name: &str, context: &Context) -> Result<(), Failure> {
    if is_own(path, name, context) { fs::remove_file(path).map_err(io_failure("remove", path)) } else { Ok(()) }
}
