//! Builds C with the clang and wasi-libc that come in Zig: a plugin if the project has the SDK, and
//! otherwise a plain command.

use std::{path::PathBuf, process::Command};

use plane_graph::Failure;

use crate::{
    Cache, Language, Project, Purpose,
    cache::Inputs,
    carried::{self, Files},
    core_module::declare_world,
    project::SDK_DIRECTORY,
    tool,
};

const ZIG: &str = "ziglang==0.17.0";
const INSTALL_PYTHON: &str =
    "plane gets its C compiler with pip; install it with `apt install python3-pip` or `brew install python`";

pub struct C;

impl Language for C {
    fn templates(&self) -> &'static [&'static str] {
        &["c"]
    }

    fn recognises(&self, project: &Project) -> bool {
        project.has("main.c") || project.has("src/main.c")
    }

    fn sdk(&self) -> Result<Files, Failure> {
        Ok(carried::under("guest-sdk/c"))
    }

    fn build(&self, project: &Project, _: Purpose, cache: &Cache) -> Result<PathBuf, Failure> {
        // LLVM puts a random letter in the place of each, even in the directory of a temporary file.
        if cache.directory().to_string_lossy().contains('%') {
            let place = cache.directory().display();
            return Err(Failure::error(format!("the C compiler cannot work in `{place}`, whose path holds a `%`"))
                .hint("set PLANE_HOME to a path without one"));
        }
        let sdk = project.directory.join(SDK_DIRECTORY);
        let (binding, header) = (sdk.join("plane.c"), sdk.join("plane.h"));
        let (is_plugin, file) = (binding.is_file(), project.wasm_name());
        let inputs = Inputs::default().bytes(ZIG).carried(&carried::under("wit"));
        let inputs = inputs.files(project.sources_with(&["c", "h", "inc"])).files([&binding, &header]);
        let directory = cache.made(&project.slot("c"), &inputs, &format!("Compiling {}", project.name), |out| {
            let (tools, wasm) = (install(cache)?, out.join(&file));
            let mut zig = Command::new(tools.join("ziglang/zig"));
            zig.current_dir(&project.directory).env("ZIG_GLOBAL_CACHE_DIR", tools.join("cache"));
            zig.env("ZIG_LOCAL_CACHE_DIR", out.join("objects"));
            zig.args(["cc", "-target", "wasm32-wasi", "-O2", "-g0", "-Wall", "-Iinclude", "-o"]).arg(&wasm);
            if is_plugin {
                zig.args(["-mexec-model=reactor", "-I", SDK_DIRECTORY]).arg(&binding);
            }
            if !tool::run(zig.args(project.sources_with(&["c"])), "remove plane's cache, so that it is installed anew")?
            {
                let failure = Failure::error(format!("`{}` did not compile", project.name));
                return Err(failure.hint("fix the errors that the compiler printed"));
            }
            if is_plugin { declare_world(&wasm) } else { Ok(()) }
        })?;
        Ok(directory.join(file))
    }
}

fn install(cache: &Cache) -> Result<PathBuf, Failure> {
    cache.made("tools/zig", &Inputs::default().bytes(ZIG), &format!("Installing the C compiler, {ZIG}"), |tools| {
        let mut pip = Command::new("python3");
        pip.args(["-I", "-m", "pip", "install", "--quiet", "--disable-pip-version-check", "--only-binary=:all:", ZIG]);
        match tool::run(pip.env("PIP_ROOT_USER_ACTION", "ignore").arg("--target").arg(tools), INSTALL_PYTHON)? {
            true => Ok(()),
            false => Err(Failure::error(format!("pip could not install {ZIG}")).hint(INSTALL_PYTHON)),
        }
    })
}
