//! Says why a path is refused, and which flag would allow it.

use std::path::Path;

use plane_graph::{
    Failure, FailureKind,
    grants::files::{Access, FileGrant, as_typed, tidy},
    text::{shell_word, shorten},
};

use super::{error::Stop, place::Want};

const LONGEST_SHOWN: usize = 300;

/// A guest's path that starts in no grant.
pub fn ungranted(path: &str, want: Want) -> Stop {
    let path = tidy(Path::new(path));
    // The guest's libc has dropped any leading slash, so only the host's root can tell if there was one.
    let start: std::path::PathBuf = path.components().take(2).collect();
    let root = Path::new("/");
    let absolute = path.components().count() > 1 && !path.starts_with("..") && root.join(start).exists();
    let path = if absolute { root.join(path) } else { path };
    missing_grant(&path, &path, want)
}

/// A guest's `path` that starts in a grant, but leads to `real`, which none covers for this use.
pub fn uncovered(grants: &[FileGrant], path: &str, real: &Path, want: Want) -> Stop {
    let typed = as_typed(grants, real);
    let shown = if tidy(Path::new(path)).file_name() == real.file_name() { typed } else { Path::new(path) };
    missing_grant(shown, typed, want)
}

fn missing_grant(shown: &Path, target: &Path, want: Want) -> Stop {
    let parent = target.parent().filter(|parent| parent.file_name().is_some());
    let grant = match (want.directory, parent, want.access) {
        (true, ..) | (false, None, Access::Read) => target,
        (false, Some(parent), _) => parent,
        (false, None, Access::Write) => target.parent().unwrap_or(target),
    };
    // The guest chose the path, which must not pass for another flag.
    let grant = text(grant);
    let grant = if grant.starts_with('-') { format!("./{grant}") } else { grant };
    let flag = format!("--allow-{} {}", want.access, shell_word(&grant));
    Stop::Refused(Failure::refused(format!("not allowed to {} `{}`", want.access, text(shown)), flag))
}

pub fn home(path: &str) -> Stop {
    let message = format!("`{}` is kept from plugins, because of a plane home", text(Path::new(path)));
    let hint = "no flag allows it: a directory that holds `plane.db` is never granted, so use another one";
    Stop::Refused(Failure::new(FailureKind::Refused, message).hint(hint))
}

pub fn process(path: &str) -> Stop {
    let message = format!("`{}` is kept from plugins, because it shows a process's memory", text(Path::new(path)));
    Stop::Refused(Failure::new(FailureKind::Refused, message).hint("no flag allows it"))
}

pub fn ambiguous(path: &str, one: &Path, other: &Path) -> Stop {
    let message = format!("`{}` could be `{}` or `{}`", text(Path::new(path)), text(one), text(other));
    let hint = "give the directory one path in the sandbox, as in `--allow-read .::/`";
    Stop::Refused(Failure::new(FailureKind::Refused, message).hint(hint))
}

fn text(path: &Path) -> String {
    if path.as_os_str().is_empty() { ".".into() } else { shorten(&path.to_string_lossy(), LONGEST_SHOWN) }
}
