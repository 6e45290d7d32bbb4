//! `pyproject.toml`, and the files that go into a plugin.
//!
//! Invariant: a plugin carries `.py` files and what `include` names. Data and secrets that lie beside
//! the source stay out of it.

use std::{fs, path::Path};

use plane_graph::{Failure, source::Source};
use serde::Deserialize;
use serde_json::json;

use crate::{Project, io_failure, read_text};

pub const FILE: &str = "pyproject.toml";

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Settings {
    pub project: Metadata,
    pub tool: Tools,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Metadata {
    name: Option<String>,
    version: Option<String>,
    description: Option<String>,
    pub dependencies: Vec<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Tools {
    pub plane: Plane,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct Plane {
    module: Option<String>,
    include: Vec<String>,
    grants: Option<Vec<String>>,
    /// Dependencies that work without their native code.
    pub native_optional: Vec<String>,
}

impl Settings {
    pub fn read(project: &Project) -> Result<Self, Failure> {
        let file = project.directory.join(FILE);
        let Some(text) = read_text(&file)? else { return Ok(Self::default()) };
        toml::from_str(&text).map_err(|error| {
            let before = text.bytes().take(error.span().map_or(0, |span| span.start));
            let line = before.filter(|&byte| byte == b'\n').count() + 1;
            Failure::invalid(format!("{}:{line}: {}", file.display(), error.message())).hint("fix that line")
        })
    }

    /// The author's files, and `.plane.json`, which tells the SDK about the project.
    pub fn source(&self, project: &Project) -> Result<Source, Failure> {
        let own = &self.tool.plane;
        let files: Vec<_> = project.sources().collect();
        let included: Vec<_> = own.include.iter().map(|path| project.directory.join(path)).collect();
        if let Some(absent) = included.iter().position(|path| !files.iter().any(|file| file.starts_with(path))) {
            return Err(Failure::invalid(format!("{FILE} includes `{}`, which holds no file", own.include[absent]))
                .hint("list files and directories inside the project that are not hidden, without wildcards"));
        }
        let mut source = Source::default();
        let is_code = |file: &Path| file.extension().is_some_and(|extension| extension == "py");
        for file in files.iter().filter(|file| is_code(file) || included.iter().any(|path| file.starts_with(path))) {
            let path = file.strip_prefix(&project.directory).unwrap_or(file).to_string_lossy();
            source.insert(path, fs::read(file).map_err(io_failure("read", file))?);
        }
        let about = json!({
            "name": project.manifest.name.as_ref().or(self.project.name.as_ref()).unwrap_or(&project.name),
            "version": self.project.version,
            "description": self.project.description,
            "grants": own.grants,
            "module": self.module(project, &source)?,
        });
        source.insert(".plane.json", about.to_string());
        Ok(source)
    }

    /// The module whose import defines the nodes.
    fn module(&self, project: &Project, source: &Source) -> Result<String, Failure> {
        let named = self.project.name.as_ref().unwrap_or(&project.name).replace(['-', '.'], "_").to_lowercase();
        let candidates = self.tool.plane.module.clone().map_or_else(|| vec!["main".into(), named], |it| vec![it]);
        let exists = |module: &&String| {
            let stem = module.replace('.', "/");
            let paths = ["", "src/"].map(|root| [".py", "/__init__.py"].map(|end| format!("{root}{stem}{end}")));
            paths.as_flattened().iter().any(|path| source.0.contains_key(path))
        };
        candidates.iter().find(exists).cloned().ok_or_else(|| {
            Failure::invalid(format!("`{}` has no module `{}`", project.directory.display(), candidates.join("` or `")))
                .hint(format!("write the nodes in main.py, or put `module = \"NAME\"` under `[tool.plane]` in {FILE}"))
        })
    }
}
