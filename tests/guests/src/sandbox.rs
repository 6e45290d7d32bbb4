//! Nodes that use files, and that run into limits.

use std::{
    fs::{self, File},
    hint::black_box,
    io::Write,
    time::{Duration, Instant},
};

use plane::{Result, http, spawn, step};

/// Has `siblings` nodes each append `lines` lines to one file, and gives how many they wrote.
#[plane::node]
fn append_together(path: String, siblings: u32, lines: u32) -> Result<u32> {
    let children = (0..siblings).map(|sibling| spawn(append_lines, (&path, sibling, lines)));
    Ok(plane::all(children.collect::<Result<Vec<_>>>()?)?.iter().sum())
}

/// Each line takes several writes, and others get a turn after it.
#[plane::node]
fn append_lines(path: String, sibling: u32, lines: u32) -> Result<u32> {
    let mut file = File::options().create(true).append(true).open(path)?;
    for line in 0..lines {
        writeln!(file, "{sibling} {line}")?;
        plane::sleep(Duration::from_millis(1))?;
    }
    Ok(lines)
}

/// Rewrites a file in capitals, in `parts` parts, and gets `url` before each.
#[plane::node]
fn capitalise_file(path: String, parts: usize, url: String) -> Result<usize> {
    let text = fs::read(&path)?.to_ascii_uppercase();
    let mut file = File::create(&path)?;
    for (index, part) in text.chunks(text.len().div_ceil(parts)).enumerate() {
        http::get(format!("{url}/{index}")).send()?;
        file.write_all(part)?;
    }
    Ok(text.len())
}

/// Gives what a child that keeps only `keep` reads at each path, or else null.
#[plane::node]
fn read_narrowed(keep: String, paths: Vec<String>) -> Result<Vec<Option<String>>> {
    fs::write("/tmp/note", "the parent's")?;
    step(read_each, &paths).grants([keep]).call()
}

#[plane::node]
fn read_each(paths: Vec<String>) -> Vec<Option<String>> {
    paths.iter().map(|path| fs::read_to_string(path).ok()).collect()
}

#[plane::node]
fn spawn_without_end() -> Result<()> {
    loop {
        spawn(read_each, Vec::<String>::new())?;
    }
}

#[plane::node]
fn read_whole_body(url: String) -> Result<usize> {
    Ok(http::get(url).send()?.bytes()?.len())
}

/// Computes until `millis` have passed, then gives a person's answer.
#[plane::node]
fn compute_and_ask(millis: u64) -> Result<String> {
    let began = Instant::now();
    while began.elapsed() < Duration::from_millis(millis) {
        (0..1_000_000).for_each(|turn| _ = black_box(turn));
    }
    plane::ask("Go on?")
}
