//! plane under the name of a pack.
//!
//! Invariant: an application's home is inside the one that it was installed in, and shares only
//! that one's shelf and compiled code. Its runs and configuration are its own.

use std::{
    borrow::Cow,
    ffi::OsString,
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
    sync::OnceLock,
};

use clap::Command;
use plane_graph::Failure;
use plane_pack::{io_failure, shelf::Shelf};
use plane_server::Home;

use super::inspect;
use crate::{
    context::{Context, Result},
    target::Target,
    tui,
};

/// The hidden subcommand that a pack's script calls, with the home and the pack's name.
pub const COMMAND: &str = "__app";
/// The commands that are about other packs, or about making one.
const PLANES_OWN: [&str; 9] = ["init", "build", "test", "pack", "push", "install", "uninstall", "packs", "key"];

pub struct App {
    pub name: String,
    pub installed_in: PathBuf,
}

static CURRENT: OnceLock<App> = OnceLock::new();

pub fn current() -> Option<&'static App> {
    CURRENT.get()
}

pub fn home_of(installed_in: &Path, name: &str) -> PathBuf {
    installed_in.join(Home::APPLICATIONS).join(name)
}

pub fn make_home(installed_in: &Path, name: &str) -> Result<(), Failure> {
    let home = Home::open(&home_of(installed_in, name))?;
    for shared in [Shelf::DIRECTORY, "cache"] {
        let link = home.path().join(shared);
        match fs::create_dir_all(installed_in.join(shared))
            .and_then(|()| symlink(Path::new("../..").join(shared), &link))
        {
            Err(error) if error.kind() != io::ErrorKind::AlreadyExists => return Err(io_failure("make", &link)(error)),
            _ => {}
        }
    }
    Ok(())
}

/// The home that this process works in.
pub fn home() -> Result<Home, Failure> {
    let Some(app) = current() else { return Home::from_environment() };
    make_home(&app.installed_in, &app.name)?;
    Home::open(&home_of(&app.installed_in, &app.name))
}

/// An application's runs are in its own home, so it must not seem to take one that is meant for elsewhere.
pub fn refuse_other_stores() -> Result<(), Failure> {
    let is_set = |variable: &&str| std::env::var(variable).is_ok_and(|value| !value.trim().is_empty());
    match current().and_then(|app| Some((&app.name, ["PLANE_STORE", "PLANE_SERVER"].into_iter().find(is_set)?))) {
        Some((name, variable)) => Err(Failure::invalid(format!(
            "`{variable}` is set, but `{name}` keeps its runs on this machine"
        ))
        .hint(format!("run the pack with the command `plane` itself or, to stay here, write `{variable}= {name} …`"))),
        None => Ok(()),
    }
}

/// The command line as plane reads it. An application's gets the pack wherever a target goes.
pub fn command_line() -> Vec<OsString> {
    let mut line = Vec::from_iter(std::env::args_os());
    let app = match &line[..] {
        [_] if tui::is_possible() => return [line, vec!["tui".into()]].concat(),
        [_, first, home, name, ..] if first == COMMAND => {
            CURRENT.get_or_init(|| App { name: name.to_string_lossy().into(), installed_in: home.into() })
        }
        _ => return line,
    };
    line.drain(1..4);
    let at = 1 + line[1..].iter().take_while(|word| *word == "--json").count();
    let word = |index: usize| line.get(index).and_then(|word| word.to_str());
    let (replaced, words): (_, &[&str]) = match (word(at), word(at + 1)) {
        (None, _) if at == 1 && tui::is_possible() => (0, &["tui"]),
        (None, _) => (0, &["list", "--commands"]),
        (Some("--help" | "-h" | "help"), None) => (1, &["list", "--commands"]),
        (Some("schedule"), Some("add")) | (Some("hook"), Some("start" | "notify")) => {
            if let Some(place) = place_of_target(&line[at..]) {
                line.insert(at + place, app.name.clone().into());
            }
            return line;
        }
        (Some("mcp"), _) => (1, &["mcp", &app.name]),
        (Some("--version" | "-V"), None) => (1, &["list", "--title"]),
        (Some("run"), _) => (1, &["run", &app.name]),
        (Some("inspect"), _) => (1, &["inspect", &app.name]),
        (Some("config"), _) => (1, &["config", &app.name]),
        _ => (0, &[]),
    };
    line.splice(at..at + replaced, words.iter().map(OsString::from));
    line
}

/// Where the target goes in `words`, which start with a command and its subcommand. None if they end before that.
fn place_of_target(words: &[OsString]) -> Option<usize> {
    let root = crate::Command::definition(&words[0])?;
    let command = root.find_subcommand(&words[0])?.find_subcommand(&words[1])?;
    let mut place = 2;
    for _ in command.get_positionals().take_while(|arg| arg.get_id() != "target") {
        while let Some(flag) = words.get(place)?.to_str()?.strip_prefix("--") {
            let known = command.get_arguments().find(|arg| arg.get_long() == Some(flag));
            place += 1 + usize::from(known.is_some_and(|arg| arg.get_action().takes_values()));
        }
        place += 1;
    }
    Some(place)
}

/// Whether this process offers the command `name`.
pub fn offers(name: &str) -> bool {
    if current().is_some() { !PLANES_OWN.contains(&name) } else { name != "list" }
}

/// Gives `root` the name that the person typed.
pub fn rename(root: Command) -> Command {
    match current() {
        Some(app) => root.name(&app.name).bin_name(&app.name),
        None => root,
    }
}

/// Advice to run `plane` would lead to another home, so an application gives its own name. A guest's text, which
/// stands behind a margin or its node's number, stays as it is.
pub fn reword(text: &str) -> Cow<'_, str> {
    let Some(App { name, .. }) = current().filter(|_| text.contains("plane ")) else { return text.into() };
    let reword_line = |line: &str| {
        if console::strip_ansi_codes(line).trim_start().starts_with(['|', '#']) {
            return line.to_owned();
        }
        let mut line =
            line.replace(&format!("plane run {name} "), "plane run ").replace("plane run PLUGIN ", "plane run ");
        for command in crate::Command::NAMES.iter().map(|name| name.to_lowercase()).filter(|name| offers(name)) {
            for end in [' ', '`'] {
                line = line.replace(&format!("plane {command}{end}"), &format!("{name} {command}{end}"));
            }
        }
        line
    };
    text.split_inclusive('\n').map(reword_line).collect()
}

/// List the nodes that `run` can start, with their parameters
#[derive(clap::Args)]
pub struct List {
    /// Make it the application's whole help
    #[arg(long, hide = true)]
    commands: bool,
    /// Print only its name and version
    #[arg(long, hide = true)]
    title: bool,
}

impl List {
    pub async fn run(self, context: &Context) -> Result {
        let name = current().map_or("", |app| &app.name);
        if self.title {
            let about = context.shelf().get(name)?.label.about;
            return context
                .print(&serde_json::json!({ "name": about.name, "version": about.version }), || [about.title()]);
        }
        let target = Target::load(context, Path::new(name)).await?;
        let mut lines = inspect::entries(name, &target);
        match target.pack.as_ref().filter(|_| self.commands) {
            Some(pack) => {
                lines.splice(0..0, [pack.label.about.title()].into_iter().chain(pack.label.about.description.clone()));
                let help = crate::whole_definition().about(None).render_help().to_string();
                lines.extend([""].into_iter().chain(help.lines()).map(String::from));
            }
            None => lines = lines.into_iter().skip(1).collect(),
        }
        context.print(&Vec::from_iter(target.entries().map(|(_, node)| node)), || lines)
    }
}
