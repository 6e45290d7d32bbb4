//! Builds JavaScript and TypeScript. The work is done by `guest-sdk/js/build`, under Node.js.
//!
//! Invariant: the interpreter and a snapshot run the same bundle on the same SDK, which is the one
//! that this binary carries. A project's own copy serves its editor and its type checker.

use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    process::Command,
};

use plane_graph::{Failure, source::Source};

use crate::{
    Cache, Language, Project, Purpose,
    cache::{Inputs, remove_directory},
    carried::{self, Files},
    io_failure, tool,
};

const SDK: &str = "guest-sdk/js";
const SOURCE_EXTENSIONS: [&str; 9] = ["js", "jsx", "mjs", "cjs", "ts", "tsx", "mts", "cts", "json"];
const LOCK: &str = "package-lock.json";
/// The code and its line table.
const BUNDLE_FILES: [&str; 2] = ["plugin.js", "lines"];
const PLUGIN: &str = "plugin.wasm";

const OLDEST_NODE: [u32; 2] = [20, 19];
const INSTALL_NODE: &str = "install Node.js 20.19 or later, with npm, from https://nodejs.org";

pub struct JavaScript;

impl Language for JavaScript {
    fn templates(&self) -> &'static [&'static str] {
        &["js", "ts"]
    }

    fn recognises(&self, project: &Project) -> bool {
        project.has("package.json")
    }

    fn sdk(&self) -> Result<Files, Failure> {
        let mut sdk = carried::under(&format!("{SDK}/src"));
        sdk.0.retain(|(path, _)| !path.starts_with("node/"));
        Ok(sdk)
    }

    fn build(&self, project: &Project, purpose: Purpose, cache: &Cache) -> Result<PathBuf, Failure> {
        let builder = Builder::install(cache)?;
        let bundle = builder.bundle(project, cache)?;
        let inputs = builder.inputs.clone().files(BUNDLE_FILES.map(|file| bundle.join(file)));
        let directory = match purpose {
            Purpose::Release => {
                let doing = format!("Making a snapshot of {}", project.name);
                cache.made(&project.slot("snapshot"), &inputs, &doing, |output| {
                    builder.run(project, &["snapshot".as_ref(), output, &bundle])
                })?
            }
            Purpose::Quick => {
                let doing = "Making the JavaScript interpreter (once)";
                let interpreter = cache.made("tools/js-interpreter", &builder.inputs, doing, |output| {
                    builder.run(project, &["interpreter".as_ref(), output])
                })?;
                cache.made(&project.slot("quick"), &inputs, "", |output| attach(&interpreter, &bundle, output))?
            }
        };
        Ok(directory.join(PLUGIN))
    }
}

struct Builder {
    script: PathBuf,
    /// The SDK, its tools and the WIT.
    inputs: Inputs,
}

impl Builder {
    fn install(cache: &Cache) -> Result<Self, Failure> {
        let sdk = carried::under(SDK).with("wit", carried::under("wit"));
        let pins = Files(sdk.0.iter().filter(|(path, _)| path.starts_with("package")).cloned().collect());
        let doing = "Installing the JavaScript build tools (once)";
        let tools = cache.made("tools/js", &Inputs::default().carried(&pins), doing, |directory| {
            check_node()?;
            pins.write_into(directory)?;
            let mut npm = Command::new("npm");
            npm.args(["ci", "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"]);
            set_up(npm.current_dir(directory), "npm could not install plane's JavaScript build tools")
        })?;

        let inputs = Inputs::default().carried(&sdk);
        let directory = cache.made("tools/js-sdk", &inputs, "", |directory| {
            sdk.write_into(directory)?;
            let modules = directory.join("node_modules");
            symlink("../js/node_modules", &modules).map_err(io_failure("make", &modules))?;
            let mut esbuild = Command::new("node");
            esbuild.arg(tools.join("node_modules/esbuild/bin/esbuild")).current_dir(directory);
            esbuild.args(["build/main.ts", "--bundle", "--splitting", "--format=esm", "--platform=node"]);
            esbuild.args(["--packages=external", "--outdir=dist", "--log-level=warning"]);
            set_up(&mut esbuild, "esbuild could not compile plane's JavaScript builder")
        })?;
        Ok(Self { script: directory.join("dist/main.js"), inputs })
    }

    fn run(&self, project: &Project, arguments: &[&Path]) -> Result<(), Failure> {
        let mut node = Command::new("node");
        node.arg(&self.script).args(arguments).current_dir(&project.directory);
        tool::run(&mut node, INSTALL_NODE)?.then_some(()).ok_or_else(|| {
            Failure::error(format!("`{}` did not compile", project.name)).hint("fix the errors that were printed")
        })
    }

    fn bundle(&self, project: &Project, cache: &Cache) -> Result<PathBuf, Failure> {
        // Bundling may write the lock file, so that counts among the files that the bundler lists.
        let sources = project.sources_with(&SOURCE_EXTENSIONS).filter(|path| !path.ends_with(LOCK));
        let inputs = self.inputs.clone().bytes(&project.name).files(sources);
        let make = || {
            cache.made(&project.slot("bundle"), &inputs, &format!("Bundling {}", project.name), |output| {
                self.run(project, &["bundle".as_ref(), output, project.name.as_ref()])
            })
        };
        let bundle = make()?;
        if is_fresh(&bundle, project) {
            return Ok(bundle);
        }
        remove_directory(&bundle).map_err(io_failure("empty", &bundle))?;
        make()
    }
}

/// Whether all that went into a bundle is as it was, dependencies and files outside the project too.
fn is_fresh(bundle: &Path, project: &Project) -> bool {
    let changed = |path: PathBuf| fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
    let (Some(begun), Ok(listed)) = (changed(bundle.join("begun")), fs::read_to_string(bundle.join("inputs"))) else {
        return false;
    };
    listed.lines().all(|file| changed(project.directory.join(file)).is_some_and(|time| time <= begun))
}

fn attach(interpreter: &Path, bundle: &Path, output: &Path) -> Result<(), Failure> {
    let read = |path: PathBuf| fs::read(&path).map_err(io_failure("read", &path));
    let mut source = Source::default();
    for file in BUNDLE_FILES {
        source.insert(file, read(bundle.join(file))?);
    }
    let plugin = output.join(PLUGIN);
    fs::write(&plugin, source.attach_to(read(interpreter.join(PLUGIN))?)).map_err(io_failure("write", &plugin))
}

fn set_up(command: &mut Command, failed: &str) -> Result<(), Failure> {
    let succeeded = tool::run(command, INSTALL_NODE)?;
    succeeded.then_some(()).ok_or_else(|| Failure::error(failed).hint("fix what it printed, and try again"))
}

fn check_node() -> Result<(), Failure> {
    let version = tool::output(Command::new("node").arg("--version"), INSTALL_NODE)?.unwrap_or_default();
    let numbers = version.trim_start_matches('v').split('.').map_while(|number| number.parse::<u32>().ok());
    if numbers.lt(OLDEST_NODE) {
        return Err(Failure::error(format!("Node.js {} is too old to build with", version.trim())).hint(INSTALL_NODE));
    }
    Ok(())
}
