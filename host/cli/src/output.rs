//! Where `-o` may write.
//!
//! Invariant: no output replaces a file of the home, or one that the command reads.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::MetadataExt,
    path::Path,
};

use plane_graph::{Failure, grants::files::tidy};
use plane_pack::io_failure;
use plane_server::Home;

use crate::{
    context::{Context, directory},
    packs::app,
};

/// More than the largest pack.
const MOST_READ: u64 = 512 << 20;

/// Refuses a place in the home, or in the one that this application was installed in.
pub fn check_place(context: &Context, output: &Path) -> Result<(), Failure> {
    let outer = app::current().map(|app| Home::open(&app.installed_in)).transpose()?;
    let (home, output) = (outer.as_ref().unwrap_or(context.client.home()), directory()?.join(output));
    home.check_outside(&output)?;
    // Directories that are missing get made, and `..` then leads out of them.
    home.check_outside(&tidy(&output))
}

pub fn check_not_input(output: &Path, input: &Path) -> Result<(), Failure> {
    let identity = |path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    if identity(output).is_some() && identity(output) == identity(input) {
        return Err(
            Failure::invalid(format!("{} is this command's input", output.display())).hint("choose another file")
        );
    }
    Ok(())
}

/// As [`check_place`], and refuses a file with contents that are not `replaceable`, which `what` puts in words.
pub fn check_replaceable(
    context: &Context,
    output: &Path,
    what: &str,
    replaceable: impl Fn(Vec<u8>) -> bool,
) -> Result<(), Failure> {
    check_place(context, output)?;
    let Some(path) = [output.to_owned(), tidy(output)].into_iter().find(|path| path.is_file()) else { return Ok(()) };
    let mut contents = Vec::new();
    let read = File::open(&path).and_then(|file| file.take(MOST_READ).read_to_end(&mut contents));
    if read.map_err(io_failure("read", &path))? == 0 || replaceable(contents) {
        return Ok(());
    }
    Err(Failure::invalid(format!("{} exists, and is not {what}", output.display()))
        .hint("choose another file, or remove that one"))
}
