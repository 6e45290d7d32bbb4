//! Holds the commands that the manual shows against the command line's definition.

use std::{ffi::OsString, fs, path::Path};

use clap::{Command, error::ErrorKind};

use crate::{params::words, whole_definition};

/// Each page's name, its lines of code, and the code in its prose.
fn pages() -> Vec<(String, Vec<String>, Vec<String>)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let files = [root.join("docs"), root].into_iter().flat_map(|directory| fs::read_dir(directory).unwrap());
    let pages = files.map(|entry| entry.unwrap().path()).filter(|file| file.extension().is_some_and(|it| it == "md"));
    let read = |page: std::path::PathBuf| {
        let text = fs::read_to_string(&page).unwrap().replace("\\\n", " ");
        let lines = text.split("```").skip(1).step_by(2).flat_map(str::lines).map(String::from);
        let spans = text.split("```").step_by(2).flat_map(|prose| prose.split('`').skip(1).step_by(2));
        (page.file_name().unwrap().display().to_string(), lines.collect(), spans.map(String::from).collect())
    };
    pages.map(read).collect()
}

fn check_whole(root: &Command, line: &str) -> Result<(), String> {
    let all = shlex::split(line).ok_or("its quotes do not pair")?;
    let own = all.into_iter().take_while(|word| !word.starts_with(['>', '<', '|', '&'])).map(OsString::from);
    match root.clone().try_get_matches_from(words::set_apart(root, own)) {
        Err(error) if error.kind() != ErrorKind::DisplayHelp => Err(error.to_string()),
        _ => Ok(()),
    }
}

/// Prose leaves arguments out, and writes others in capitals.
fn check_mention(root: &Command, span: &str) -> Result<(), String> {
    let (mut command, mut has_subject) = (root, false);
    for word in span.split_whitespace().skip(1).map(|word| word.trim_matches(['[', ']'])).take_while(|it| *it != "--") {
        if let Some(flag) = word.strip_prefix("--") {
            let flag = flag.split('=').next();
            let is_known = command.get_arguments().chain(root.get_arguments()).any(|arg| arg.get_long() == flag);
            if !(is_known || word == "--help" || has_subject && words::takes_any_flag(command)) {
                return Err(format!("`{}` has no `{word}`", command.get_name()));
            }
        } else if command.has_subcommands() && !has_subject && word.starts_with(char::is_lowercase) {
            command = command.find_subcommand(word).ok_or(format!("there is no command `{word}`"))?;
        } else {
            has_subject = true;
        }
    }
    Ok(())
}

#[test]
fn every_command_in_the_manual_parses() {
    let (root, mut count, mut faults) = (whole_definition(), 0, Vec::new());
    for (page, lines, spans) in pages() {
        let whole = lines.iter().filter(|it| it.starts_with("plane ")).map(|it| (it, check_whole(&root, it)));
        let mentions = spans.iter().filter(|it| it.starts_with("plane ")).map(|it| (it, check_mention(&root, it)));
        for (text, checked) in whole.chain(mentions) {
            count += 1;
            faults.extend(checked.err().map(|why| format!("{page}: {text}: {why}")));
        }
    }
    assert!(count > 100 && faults.is_empty(), "of {count}:\n{}", faults.join("\n"));
    assert!(check_whole(&root, "plane ls --state done").is_err() && check_mention(&root, "plane hook drop").is_err());
}

#[test]
fn every_command_is_in_the_manual() {
    let code = Vec::from_iter(pages().into_iter().flat_map(|(_, lines, spans)| [lines, spans].concat()));
    let is_shown = |name: &&str| code.iter().any(|it| it.trim_start_matches("plane ").split(' ').next() == Some(name));
    let root = whole_definition();
    let names = root.get_subcommands().filter(|command| !command.is_hide_set()).map(Command::get_name);
    assert_eq!(Vec::from_iter(names.filter(|name| !is_shown(name))), [] as [&str; 0]);
}
