use std::fs;

use super::{blocks, building};
use crate::support::{TestHome, repository};

#[test]
fn its_commands_run_explain_and_replay_the_example() {
    let mut home = TestHome::new();
    home.work = repository();
    let script = blocks("../README.md", "sh").concat();
    let run =
        |line: &str| building(&home, &Vec::from_iter(line.strip_prefix("cargo run -- ").unwrap().split(' '))).ok();
    let [result, why, replayed] = &Vec::from_iter(script.lines().map(run))[..] else { panic!("{script}") };
    assert_eq!(result.json()["total"], "9399.80");
    assert!(why.stdout.contains("repair_sql") && why.stdout.contains("failed"), "{why:?}");
    assert_eq!(replayed.json(), result.json());
}

/// What GitHub makes of a page's headings.
fn anchors(page: &str) -> impl Iterator<Item = String> {
    let headings = page.lines().filter(|line| line.starts_with('#')).map(|line| line.trim_start_matches('#').trim());
    headings.map(|it| it.to_lowercase().replace(' ', "-").replace(|c: char| !c.is_alphanumeric() && c != '-', ""))
}

#[test]
fn it_leads_to_every_page_and_no_link_is_broken() {
    let files = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = Vec::from_iter(files.filter(|file| file.extension().is_some_and(|kind| kind == "md")));
    let readme = repository().join("README.md");
    let beside = ["CONTRIBUTING.md", "SECURITY.md"].map(|name| repository().join(name));
    for page in pages.iter().chain(&beside).chain([&readme]) {
        let text = fs::read_to_string(page).unwrap();
        let prose = String::from_iter(text.split('`').step_by(2));
        let targets = prose.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for target in targets.filter(|target| !target.starts_with("https:")) {
            let (file, anchor) = target.split_once('#').unwrap_or((target, ""));
            let file = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let has_anchor = || anchors(&fs::read_to_string(&file).unwrap()).any(|own| own == anchor);
            assert!(file.exists() && (anchor.is_empty() || has_anchor()), "{} links to {target}", page.display());
        }
    }
    let readme = fs::read_to_string(readme).unwrap();
    for page in pages.iter().map(|page| page.file_name().unwrap().display()) {
        assert!(readme.contains(&format!("(docs/{page})")), "the README does not lead to {page}");
    }
}
