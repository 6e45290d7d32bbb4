//! The shape of the tree, as `docs/architecture.md` gives it.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use crate::support::{finish, repository};

/// Each crate of the host, and those that it may use.
const LAYERS: [(&str, &[&str]); 9] = [
    ("graph", &[]),
    ("store", &["graph"]),
    ("sandbox", &["graph"]),
    ("effects", &["graph"]),
    ("engine", &["graph", "store"]),
    ("pack", &["graph", "effects"]),
    ("switch", &["graph"]),
    ("server", &["graph", "store", "sandbox", "effects", "engine", "pack", "switch"]),
    ("cli", &["graph", "store", "sandbox", "effects", "engine", "pack", "switch", "server"]),
];
const MOST_LINES: usize = 750;

#[test]
fn dependencies_point_one_way() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]).current_dir(repository());
    let (metadata, host) = (finish(&mut cargo).ok().json(), repository().join("host"));
    let in_host = |path: &serde_json::Value| {
        Some(Path::new(path.as_str()?).strip_prefix(&host).ok()?.iter().next()?.to_str()?.to_owned())
    };
    let mut seen = BTreeSet::new();
    for package in metadata["packages"].as_array().unwrap() {
        // A guest may use nothing of the host.
        let name = in_host(&package["manifest_path"]);
        let allowed = LAYERS.iter().find(|(layer, _)| name.as_deref() == Some(layer)).map_or(&[][..], |it| it.1);
        for used in package["dependencies"].as_array().unwrap().iter().filter_map(|it| in_host(&it["path"])) {
            assert!(allowed.contains(&&*used), "{} may not use host/{used}", package["name"]);
        }
        seen.extend(name);
    }
    assert_eq!(seen, LAYERS.iter().map(|(name, _)| name.to_string()).collect());
}

fn sources(directory: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    let files = entries.flat_map(|path| if path.is_dir() { sources(&path) } else { vec![path] });
    files.filter(|file| file.extension().is_some_and(|kind| kind == "rs")).collect()
}

#[test]
fn each_module_of_the_host_states_its_job_and_is_short() {
    for file in LAYERS.iter().flat_map(|(name, _)| sources(&repository().join("host").join(name).join("src"))) {
        let text = fs::read_to_string(&file).unwrap();
        assert!(text.starts_with("//! "), "{} does not say what it is for", file.display());
        assert!(text.lines().count() <= MOST_LINES, "{} needs splitting", file.display());
    }
}
