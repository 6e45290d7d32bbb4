//! `plane.toml`.
//!
//! Invariant: a key that plane does not know is an error, which names the line.

use std::{
    collections::BTreeMap,
    path::{Component, Path, PathBuf},
};

use plane_graph::{
    Failure,
    grants::files::tidy,
    text::{shorten, suggest},
};
use serde::Deserialize;
use toml::Spanned;

use crate::{
    io_failure,
    pack::{About, LARGEST_ABOUT},
    read_text,
    request::{Kind, Request},
};

pub const FILE: &str = "plane.toml";
const LONGEST_NAME: usize = 60;

#[derive(Debug, Default)]
pub struct Manifest {
    pub name: Option<String>,
    /// The other plugins that nodes call as `NAME/node`: source directories or `.wasm` files.
    pub plugins: BTreeMap<String, PathBuf>,
    /// Without the name, which a manifest need not give.
    pub about: About,
    /// Files and directories inside the project, which nodes find under `/pack`.
    pub data: Vec<PathBuf>,
    pub dependencies: BTreeMap<String, Dependency>,
}

#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a table such as { from = \"other.pack\", digest = \"sha256:…\" }")]
pub struct Dependency {
    /// A file, a URL or a name in a registry.
    pub from: String,
    pub digest: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged, expecting = "it takes a text, or a list of texts")]
enum Texts {
    One(String),
    Many(Vec<String>),
}

impl Texts {
    fn list(written: Option<Self>) -> Vec<String> {
        match written {
            Some(Self::One(text)) => vec![text],
            Some(Self::Many(texts)) => texts,
            None => Vec::new(),
        }
    }
}

#[derive(Deserialize)]
struct Written {
    name: Option<Spanned<String>>,
    #[serde(default)]
    plugins: BTreeMap<Spanned<String>, Spanned<PathBuf>>,
    version: Option<String>,
    description: Option<String>,
    entry: Option<Texts>,
    data: Option<Spanned<Texts>>,
    config: Option<toml::Table>,
    grants: Option<Vec<Spanned<toml::Table>>>,
    #[serde(default)]
    dependencies: BTreeMap<String, Dependency>,
}

const KEYS: [&str; 9] =
    ["name", "version", "description", "entry", "data", "plugins", "config", "grants", "dependencies"];

impl Manifest {
    /// A project need not have one.
    pub fn read(directory: &Path) -> Result<Self, Failure> {
        let file = directory.join(FILE);
        if file.metadata().is_ok_and(|found| found.len() > LARGEST_ABOUT as u64) {
            return Err(Failure::invalid(format!("`{}` is larger than 1 MiB", file.display()))
                .hint("put large data in a file, and list that under `data`"));
        }
        let Some(text) = read_text(&file)? else { return Ok(Self::default()) };
        let at = |offset: usize, failure: Failure| {
            let line = text.bytes().take(offset).filter(|&byte| byte == b'\n').count() + 1;
            failure.context(format_args!("{}:{line}", file.display()))
        };
        let malformed = |error: toml::de::Error| {
            let hint =
                "texts go in quotes, as in `name = \"my-plugin\"`, and each request under a `[[grants]]` of its own";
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
        let request = |table: Spanned<toml::Table>| request(table.get_ref()).map_err(|it| at(table.span().start, it));
        let about = About {
            name: String::new(),
            version: written.version,
            description: written.description,
            entry: Texts::list(written.entry),
            config: written.config.filter(|table| !table.is_empty()).map(|table| json(table.into())),
            grants: written.grants.map(|tables| tables.into_iter().map(request).collect()).transpose()?,
        };
        let data_at = written.data.as_ref().map_or(0, |data| data.span().start);
        let data = Texts::list(written.data.map(Spanned::into_inner)).into_iter().map(|text| {
            let path = tidy(Path::new(&text));
            let is_inside =
                path.iter().next().is_some() && path.components().all(|it| matches!(it, Component::Normal(_)));
            let outside = Failure::invalid(format!("`{}` is not inside the project", shorten(&text, 100)));
            is_inside.then_some(path).ok_or_else(|| at(data_at, outside.hint("list files or directories in it")))
        });
        let (data, dependencies) = (data.collect::<Result<_, _>>()?, written.dependencies);
        Ok(Self { name: written.name.map(name).transpose()?, plugins, about, data, dependencies })
    }

    /// Whether its plugins run as they were built, with nothing that only a pack can carry.
    pub fn only_names(&self) -> bool {
        let About { config, grants, .. } = &self.about;
        config.is_none() && grants.is_none() && self.data.is_empty() && self.dependencies.is_empty()
    }
}

/// Reads one `[[grants]]`.
fn request(table: &toml::Table) -> Result<Request, Failure> {
    let (mut asked, mut reason, mut optional) = (Vec::new(), "", false);
    for (key, value) in table {
        match (&**key, Kind::ALL.into_iter().find(|kind| kind.key() == key), value) {
            ("reason", _, toml::Value::String(text)) => reason = text,
            ("optional", _, toml::Value::Boolean(is)) => optional = *is,
            (_, Some(kind), toml::Value::String(what)) => asked.push((kind, what.trim())),
            ("optional", ..) => return Err(Failure::invalid("`optional` is `true` or `false`")),
            ("reason", ..) | (_, Some(_), _) => {
                return Err(Failure::invalid(format!("`{key}` takes one text, in quotes")));
            }
            _ => {
                let known = Kind::ALL.map(Kind::key).into_iter().chain(["reason", "optional"]);
                return Err(
                    Failure::invalid(format!("a request has no key `{}`", shorten(key, 100))).hint(suggest(key, known))
                );
            }
        }
    }
    let [(kind, what)] = asked[..] else {
        return Err(Failure::invalid("each `[[grants]]` asks for one thing").hint("write it like `read = \"data\"`"));
    };
    let request =
        Request { kind, what: what.into(), reason: Vec::from_iter(reason.split_whitespace()).join(" "), optional };
    request.check().map(|()| request)
}

/// The part of a manifest that makes these requests.
pub fn section(requests: &[Request]) -> String {
    let table = |request: &Request| {
        let [what, reason] = [&request.what, &request.reason].map(|text| toml::Value::from(&**text));
        format!("[[grants]]\n{} = {what}\nreason = {reason}\n", request.kind.key())
    };
    if requests.is_empty() { "grants = []\n".into() } else { Vec::from_iter(requests.iter().map(table)).join("\n") }
}

/// JSON has no dates, so they become text.
fn json(value: toml::Value) -> serde_json::Value {
    match value {
        toml::Value::Datetime(date) => date.to_string().into(),
        toml::Value::Array(items) => items.into_iter().map(json).collect(),
        toml::Value::Table(table) => table.into_iter().map(|(key, value)| (key, json(value))).collect(),
        other => serde_json::json!(other),
    }
}

pub fn check_name(name: &str) -> Result<(), Failure> {
    if name == name_from(name) {
        return Ok(());
    }
    Err(Failure::invalid(format!("{:?} cannot name a plugin", shorten(name, 100)))
        .hint(format!("use up to {LONGEST_NAME} ASCII letters, digits, `_` and `-`, as in `{}`", name_from(name))))
}

/// The nearest name that every language takes for a package.
pub fn name_from(text: &str) -> String {
    let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_').filter(|word| !word.is_empty());
    let mut name = words.collect::<Vec<_>>().join("-");
    if !name.starts_with(|first: char| first.is_ascii_alphabetic()) {
        name.insert_str(0, "plugin-");
    }
    name.truncate(LONGEST_NAME);
    name.trim_end_matches('-').into()
}
