//! Builds a Go module with the user's Go: a plugin if it imports the SDK, and otherwise a plain command.

use std::{path::PathBuf, process::Command};

use plane_graph::Failure;

use crate::{
    Cache, Language, Project, Purpose,
    cache::Inputs,
    carried::{self, Files},
    core_module::declare_world,
    tool,
};

const INSTALL_GO: &str = "install Go 1.24 or later from https://go.dev/dl, or with `brew install go`";
const SDK_PACKAGE: &str = "plane";

pub struct Go;

impl Language for Go {
    fn templates(&self) -> &'static [&'static str] {
        &["go"]
    }

    fn recognises(&self, project: &Project) -> bool {
        project.has("go.mod")
    }

    fn sdk(&self) -> Result<Files, Failure> {
        Ok(carried::under("guest-sdk/go"))
    }

    fn build(&self, project: &Project, _: Purpose, cache: &Cache) -> Result<PathBuf, Failure> {
        let go = |args: &[&str]| {
            let mut go = Command::new("go");
            go.args(args).current_dir(&project.directory).envs([("GOOS", "wasip1"), ("GOARCH", "wasm")]);
            go
        };
        let failed =
            || Failure::error(format!("`{}` did not compile", project.name)).hint("fix the errors that go printed");
        // This compiles what has changed, wherever it lies, and gives each package's digest.
        let mut list =
            go(&["list", "-deps", "-export", "-trimpath", "-buildvcs=false", "-f", "{{.ImportPath}} {{.BuildID}}"]);
        let packages = tool::output(&mut list, INSTALL_GO)?.ok_or_else(failed)?;
        let is_plugin = packages.lines().any(|line| line.split(' ').next() == Some(SDK_PACKAGE));
        let (inputs, file) = (Inputs::default().bytes(&packages).carried(&carried::under("wit")), project.wasm_name());
        let directory = cache.made(&project.slot("go"), &inputs, &format!("Linking {}", project.name), |out| {
            let (wasm, mut build) = (out.join(&file), go(&["build", "-trimpath", "-buildvcs=false"]));
            if is_plugin {
                build.args(["-buildmode=c-shared", "-ldflags=-checklinkname=0"]);
            }
            if !tool::run(build.arg("-o").arg(&wasm), INSTALL_GO)? {
                return Err(failed());
            }
            if is_plugin { declare_world(&wasm) } else { Ok(()) }
        })?;
        Ok(directory.join(file))
    }
}
