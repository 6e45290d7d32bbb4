//! `plane.toml`.
//!
//! Invariant: a key that plane does not know is an error, which names the line.

use std::{
    collections::BTreeMap,
    fs, io,
    path::{Path, PathBuf},
};

use plane_graph::{
    Failure,
    text::{shorten, suggest},
};
use serde::Deserialize;
use toml::Spanned;

use crate::io_failure;

pub const FILE: &str = "plane.toml";

#[derive(Debug, Default)]
pub struct Manifest {
    pub name: Option<String>,
    /// The other plugins that nodes call as `NAME/node`: source directories or `.wasm` files.
    pub plugins: BTreeMap<String, PathBuf>,
}

#[derive(Deserialize)]
struct Written {
    name: Option<Spanned<String>>,
    #[serde(default)]
    plugins: BTreeMap<Spanned<String>, Spanned<PathBuf>>,
}

const KEYS: [&str; 2] = ["name", "plugins"];

impl Manifest {
    /// A project need not have one.
    pub fn read(directory: &Path) -> Result<Self, Failure> {
        let file = directory.join(FILE);
        let text = match fs::read_to_string(&file) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Self::default()),
            read => read.map_err(io_failure("read", &file))?,
        };
        let at = |offset: usize, failure: Failure| {
            let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
            failure.context(format_args!("{}:{line}", file.display()))
        };
        let malformed = |error: toml::de::Error| {
            let hint = "write `name = \"my-plugin\"`, and `other = \"../other\"` under `[plugins]`";
            at(error.span().map_or(0, |span| span.start), Failure::invalid(error.message()).hint(hint))
        };
        let keys: BTreeMap<Spanned<String>, toml::Value> = toml::from_str(&text).map_err(malformed)?;
        if let Some(key) = keys.keys().find(|key| !KEYS.contains(&key.get_ref().as_str())) {
            let unknown = Failure::invalid(format!("there is no key `{}`", shorten(key.get_ref(), 100)));
            return Err(at(key.span().start, unknown.hint(suggest(key.get_ref(), KEYS))));
        }
        let written: Written = toml::from_str(&text).map_err(malformed)?;
        let name = |name: Spanned<String>| match check_name(name.get_ref()) {
            Ok(()) => Ok(name.into_inner()),
            Err(failure) => Err(at(name.span().start, failure)),
        };
        let plugin = |(key, path): (Spanned<String>, Spanned<PathBuf>)| {
            let given = directory.join(path.get_ref());
            let found = given.canonicalize().map_err(|error| {
                let hint = "give the path of a project or a `.wasm`, from the directory of this file";
                at(path.span().start, io_failure("open", &given)(error).hint(hint))
            })?;
            Ok((name(key)?, found))
        };
        let plugins = written.plugins.into_iter().map(plugin).collect::<Result<_, Failure>>()?;
        Ok(Self { name: written.name.map(name).transpose()?, plugins })
    }
}

fn check_name(name: &str) -> Result<(), Failure> {
    if name == name_from(name) {
        return Ok(());
    }
    Err(Failure::invalid(format!("{:?} cannot name a plugin", shorten(name, 100)))
        .hint(format!("use ASCII letters, digits, `_` and `-`, as in `{}`", name_from(name))))
}

/// The nearest name that every language takes for a package.
pub fn name_from(text: &str) -> String {
    const LONGEST: usize = 60;
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-");
    if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        name.insert_str(0, "plugin-");
    }
    name.truncate(LONGEST);
    name.trim_end_matches('-').into()
}
