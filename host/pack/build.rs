//! Lists the files that the binary carries, so that it needs no checkout to start or build a project.

use std::{env, fmt::Write, fs, path::Path};

const CARRIED: &[&str] = &[
    "guest-sdk",
    "host/pack/templates",
    "plugins/agent",
    "plugins/deliver",
    "plugins/linkcheck",
    "plugins/script",
    "plugins/tables",
    "wit",
];

fn main() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../..");
    let mut table = String::new();
    for directory in CARRIED {
        println!("cargo::rerun-if-changed=../../{directory}");
        let entries = walkdir::WalkDir::new(root.join(directory)).sort_by_file_name().into_iter();
        for entry in entries.filter_entry(|entry| !is_left_by_a_tool(entry)) {
            let entry = entry.expect("the repository can be read");
            if entry.file_type().is_file() {
                let name = entry.path().strip_prefix(&root).expect("the walk stays in the repository");
                writeln!(table, "({name:?}, include_bytes!({:?})),", entry.path()).expect("a string takes any text");
            }
        }
    }
    let out = env::var_os("OUT_DIR").expect("cargo sets OUT_DIR");
    fs::write(Path::new(&out).join("carried.rs"), format!("&[{table}]")).expect("OUT_DIR can be written");
}

fn is_left_by_a_tool(entry: &walkdir::DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.file_type().is_dir() && (name.starts_with('.') || ["target", "node_modules", "__pycache__"].contains(&&*name))
}
