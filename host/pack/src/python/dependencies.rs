//! Installs a project's dependencies, and names those that cannot run in a node.
//!
//! Invariant: pip resolves them as for an ordinary machine. Asked for pure wheels only, it would
//! silently fall back to ancient or empty releases.

use std::{collections::HashSet, fs, path::Path};

use plane_graph::{Failure, text::shorten};
use walkdir::WalkDir;

use super::{INSTALL_PYTHON, pip, settings::Settings};
use crate::{Cache, Project, cache::Inputs, carried::Files, io_failure, tool};

/// The same on every machine, so that a project gets the same files wherever it is built.
const MACHINE: [&str; 4] = [
    "--python-version=3.14",
    "--implementation=cp",
    "--platform=manylinux_2_28_x86_64",
    "--platform=manylinux2014_x86_64",
];

/// Their native code only makes them faster.
const NATIVE_OPTIONAL: [&str; 5] = ["charset-normalizer", "markupsafe", "pyyaml", "simplejson", "wrapt"];

/// Packages, what they need, and what to use instead.
const UNFIT: [(&[&str], &str, &str); 7] = [
    (&["openai", "anthropic"], "native code", "use `plane.model`, for which the host calls the provider"),
    (
        &["langgraph", "langchain", "langchain-core", "temporalio"],
        "native code and threads",
        "write its steps as plane's nodes, as docs/migrating.md shows",
    ),
    (&["pydantic-core"], "native code", "use dataclasses, or depend on `pydantic<2`"),
    (
        &["numpy", "pandas", "polars", "scipy"],
        "native code",
        "use `csv`, `statistics` and `sqlite3`, or a node in Rust",
    ),
    (&["orjson", "ujson", "lxml", "regex"], "native code", "use the standard library's `json`, `xml` or `re`"),
    (&["aiohttp", "grpcio", "websockets", "paramiko"], "sockets", "use `plane.http`, `requests` or `httpx`"),
    (
        &["asyncpg", "pg8000", "psycopg", "psycopg2-binary", "pymongo", "pymysql", "redis"],
        "sockets",
        "reach the database through an HTTP API, or use `sqlite3`",
    ),
];

/// Every installed file but native code and scripts.
pub fn install(settings: &Settings, project: &Project, cache: &Cache) -> Result<Files, Failure> {
    let wanted = &settings.project.dependencies;
    if wanted.is_empty() {
        return Ok(Files::default());
    }
    wanted.iter().try_for_each(|requirement| check_known(&name_of(requirement)))?;
    let inputs = wanted.iter().fold(Inputs::default(), Inputs::bytes);
    let doing = format!("Installing {}", shorten(&wanted.join(", "), 200).escape_debug());
    let directory = cache.made(&project.slot("python-packages"), &inputs, &doing, |target| {
        if tool::run(pip(target).args(MACHINE).arg("--").args(wanted), INSTALL_PYTHON)? {
            return Ok(());
        }
        Err(Failure::error("pip could not install the dependencies in pyproject.toml")
            .hint("each needs a wheel for Python 3.14; copy the modules of one that has none into the project"))
    })?;
    let mut files = Files::default();
    for entry in WalkDir::new(&directory).sort_by_file_name() {
        let entry = entry.map_err(|error| io_failure("read", &directory)(error.into()))?;
        let path = entry.path().strip_prefix(&directory).unwrap_or(entry.path()).to_string_lossy();
        if entry.file_type().is_file() && !is_native(&path) && !path.starts_with("bin/") {
            files.0.push((path.into(), fs::read(entry.path()).map_err(io_failure("read", entry.path()))?.into()));
        }
    }
    check_installed(&files, settings)?;
    Ok(files)
}

/// The name at the start of a requirement, as package indexes compare it.
fn name_of(requirement: &str) -> String {
    let name = requirement.trim().split(|it: char| !it.is_alphanumeric() && !"-_.".contains(it)).next();
    name.unwrap_or_default().to_lowercase().replace(['_', '.'], "-")
}

fn is_native(path: &str) -> bool {
    Path::new(path).extension().is_some_and(|extension| extension == "so") || path.contains(".so.")
}

fn unfit(name: &str, need: &str) -> Failure {
    Failure::invalid(format!("the dependency `{name}` needs {need}, which a node cannot use"))
}

fn check_known(name: &str) -> Result<(), Failure> {
    match UNFIT.iter().find(|(names, ..)| names.contains(&name)) {
        Some((_, need, instead)) => Err(unfit(name, need).hint(*instead)),
        None => Ok(()),
    }
}

fn check_installed(files: &Files, settings: &Settings) -> Result<(), Failure> {
    let paths: HashSet<&str> = files.0.iter().map(|(path, _)| path.as_str()).collect();
    // A module that Cython or mypyc compiled has its source beside it.
    let has_source = |native: &str| {
        let stem = native.split('.').next().unwrap_or_default();
        stem.ends_with("__mypyc") || paths.contains(&*format!("{stem}.py"))
    };
    let listed = settings.tool.plane.native_optional.iter().map(|name| name_of(name));
    let optional: Vec<String> = listed.chain(NATIVE_OPTIONAL.map(String::from)).collect();
    for (name, record) in metadata(files, "RECORD") {
        let record = String::from_utf8_lossy(record);
        let mut own_files = record.lines().filter_map(|line| line.split(',').next());
        let checked = check_known(&name).and_then(|()| match own_files.find(|it| is_native(it) && !has_source(it)) {
            Some(file) if !optional.contains(&name) => {
                Err(unfit(&name, &format!("native code ({file})")).hint(format!(
                    "use a pure Python package, or a node in Rust. If it works without that code, put \
                 `native-optional = [\"{name}\"]` under `[tool.plane]` in pyproject.toml"
                )))
            }
            _ => Ok(()),
        });
        checked.map_err(|failure| match required_by(files, &name) {
            Some(parent) => failure.context(format_args!("`{parent}` cannot be used")),
            None => failure,
        })?;
    }
    Ok(())
}

/// Each package's name, with one file of its `NAME-VERSION.dist-info`.
fn metadata<'a>(files: &'a Files, file: &'a str) -> impl Iterator<Item = (String, &'a [u8])> {
    files.0.iter().filter_map(move |(path, bytes)| {
        let release = path.strip_suffix(file)?.strip_suffix(".dist-info/").filter(|it| !it.contains('/'))?;
        Some((name_of(release.split('-').next()?), &**bytes))
    })
}

fn required_by(files: &Files, name: &str) -> Option<String> {
    let requires =
        |line: &str| line.strip_prefix("Requires-Dist:").is_some_and(|it| name_of(it) == name && !it.contains("extra"));
    let mut packages = metadata(files, "METADATA");
    packages.find(|(_, text)| String::from_utf8_lossy(text).lines().any(requires)).map(|(parent, _)| parent)
}
