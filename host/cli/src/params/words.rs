//! Tells a plugin's flags from plane's own, which share one command line.
//!
//! Invariant: a flag that plane knows is plane's, unless it comes after `--`.

use std::ffi::OsString;

use clap::{Arg, Command};

/// The hidden flag that carries each of the plugin's words through clap.
const CARRIER: &str = "plugin-word";

/// The words that are for the plugin. A command that flattens this in takes any flag after its
/// first positional argument.
#[derive(Debug, Default, clap::Args)]
pub struct Words {
    #[arg(id = CARRIER, long = CARRIER, hide = true, allow_hyphen_values = true)]
    pub mixed: Vec<String>,
    /// A plain command's arguments, or parameters whose names plane uses itself
    #[arg(last = true, value_name = "ARGS")]
    pub last: Vec<String>,
}

impl Words {
    pub fn wants_help(&self) -> bool {
        self.mixed.iter().any(|word| word == "--help")
    }

    pub fn all(&self) -> Vec<String> {
        [&self.mixed[..], &self.last].concat()
    }
}

pub fn takes_any_flag(command: &Command) -> bool {
    command.get_arguments().any(|arg| arg.get_id() == CARRIER)
}

/// Rewrites a command line so that clap puts the plugin's words in [`Words`].
pub fn set_apart(root: &Command, line: impl IntoIterator<Item = OsString>) -> Vec<OsString> {
    let mut line = line.into_iter();
    let mut kept = Vec::from_iter(line.next());
    let (mut command, mut has_subject) = (root, false);
    // How many values the plugin's latest flag has, if more may follow.
    let mut values: Option<usize> = None;
    while let Some(word) = line.next() {
        let text = word.to_string_lossy();
        let flag = text.split_once('=').map_or(&*text, |(flag, _)| flag);
        let is_named = |arg: &&Arg| match flag.strip_prefix("--") {
            Some(long) => arg.get_long() == Some(long),
            None => values != Some(0) && arg.get_short().is_some_and(|short| flag == format!("-{short}")),
        };
        let is_open = has_subject && takes_any_flag(command);
        // A node may well take a `--server`, and the token must not be sent there.
        let shared = root.get_arguments().filter(|arg| !(is_open && arg.get_id() == crate::remote::FLAG));
        if text == "--" {
            kept.push(word);
            break;
        } else if let Some(own) = command.get_arguments().chain(shared).find(is_named) {
            let value = (own.get_action().takes_values() && flag == text).then(|| line.next()).flatten();
            kept.extend([word].into_iter().chain(value));
            values = None;
        } else if is_open && (text.starts_with("--") || values.is_some() || text == "-h") {
            let word = if text == "-h" && values != Some(0) { "--help".into() } else { word.clone() };
            values = if text.starts_with("--") { (flag == text).then_some(0) } else { values.map(|count| count + 1) };
            kept.extend([format!("--{CARRIER}").into(), word]);
        } else {
            match command.find_subcommand(&word) {
                Some(inner) => command = inner,
                None => has_subject |= !text.starts_with('-'),
            }
            kept.push(word);
        }
    }
    kept.extend(line);
    kept
}
