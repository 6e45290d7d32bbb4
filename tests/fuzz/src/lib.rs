//! Drives a parser with spoiled copies of valid inputs. The targets are in each crate's `fuzz.rs`.
//!
//! Invariant: the input being tried is in a file, so one that aborts or hangs the process is not lost.

mod bytes;
mod tree;

use std::{
    cell::Cell,
    env,
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::FileExt,
    panic::{AssertUnwindSafe, catch_unwind, resume_unwind},
    path::Path,
    process,
    sync::mpsc::{self, RecvTimeoutError},
    thread,
    time::{Duration, Instant},
};

use proptest::{
    collection::vec,
    prelude::*,
    sample::Index,
    test_runner::{Config, RngSeed, TestError, TestRunner},
};
pub use rmpv::Value as Tree;

/// An input that takes this long has hung, however loaded the machine is.
const PATIENCE: Duration = Duration::from_secs(180);
/// A target may hold this many bytes, and this many more for each byte of its input.
const MEMORY: (u64, u64) = (64 << 20, 1000);

/// Most changes to the bytes of a structured format only test the library beneath the parser. So
/// most edits to such a format change, move or drop a whole value.
#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Bytes,
    /// Any number of documents, which become one a line.
    Json,
    Toml,
    MessagePack,
}

/// What each number chooses is up to whatever is edited.
#[derive(Clone, Copy, Debug)]
struct Edit {
    kind: u8,
    at: Index,
    other: Index,
    choice: Index,
}

/// Tries `cases` inputs, the same each time. Under `tests/run --full` it goes on with new ones for a
/// minute, or for `PLANE_FUZZ_SECONDS`.
///
/// `target` panics if an invariant is broken, and otherwise says whether the parser took the input.
pub fn fuzz(name: &str, cases: u32, shape: Shape, seeds: &[impl AsRef<[u8]>], target: impl Fn(&[u8]) -> bool) {
    let seeds = Vec::from_iter(seeds.iter().map(AsRef::as_ref));
    for seed in &seeds {
        assert!(target(seed), "{name} refuses its seed {}", String::from_utf8_lossy(seed));
    }
    let kept = env::current_exe().unwrap().with_file_name(format!("fuzz-{name}.input"));
    let (file, progress) = (File::create(&kept).unwrap(), watch(&kept));
    let keep = |input: &[u8]| file.write_all_at(input, 0).and_then(|()| file.set_len(input.len() as u64)).unwrap();

    let edit =
        any::<(u8, Index, Index, Index)>().prop_map(|(kind, at, other, choice)| Edit { kind, at, other, choice });
    let plans = (any::<Index>(), prop_oneof![3 => vec(edit.clone(), 1..3), 1 => vec(edit, 1..9)]);
    let spoiled = |(seed, edits): &(Index, Vec<Edit>)| spoil(seed.get::<&[u8]>(&seeds), shape, edits, &seeds);
    let (began, tried, taken, slowest) = (Instant::now(), Cell::new(0), Cell::new(0), Cell::new(Duration::ZERO));
    let try_plan = |plan| {
        let input = spoiled(&plan);
        keep(&input);
        progress.send(()).unwrap();
        let began = Instant::now();
        taken.set(taken.get() + u64::from(within_memory(&input, &target)));
        slowest.set(slowest.get().max(began.elapsed()));
        tried.set(tried.get() + 1_u64);
        Ok(())
    };
    let mut rng_seed = RngSeed::Fixed(1);
    while tried.get() == 0 || began.elapsed() < extra_time() {
        let config = Config { cases, rng_seed, failure_persistence: None, max_shrink_iters: 200, ..Config::default() };
        match TestRunner::new(config).run(&plans, try_plan) {
            Ok(()) => rng_seed = RngSeed::Random,
            Err(TestError::Abort(why)) => panic!("{name}: {why}"),
            Err(TestError::Fail(why, plan)) => {
                keep(&spoiled(&plan));
                panic!("{name}: {why}\nthe input is in {}", kept.display());
            }
        }
    }
    fs::remove_file(kept).unwrap();
    let (tried, taken) = (tried.get(), taken.get());
    assert!(taken > 0, "{name} took no spoiled input, so it has tested only its first checks");
    println!("{name}: {tried} inputs, {taken} taken, the slowest in {:.0?}", slowest.get());
}

/// The blocks of one language in all pages of the manual.
pub fn manual_blocks(language: &str) -> Vec<String> {
    let pages = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).join("../../docs")).unwrap();
    let mut pages = Vec::from_iter(pages.filter_map(|page| fs::read_to_string(page.unwrap().path()).ok()));
    pages.sort();
    let start = format!("```{language}\n");
    let blocks = pages.iter().flat_map(|page| page.split(&start).skip(1));
    blocks.map(|rest| rest.split_once("```").unwrap().0.into()).collect()
}

fn extra_time() -> Duration {
    let usual = if env::var_os("PLANE_TEST_FULL").is_some() { 60 } else { 0 };
    Duration::from_secs(env::var("PLANE_FUZZ_SECONDS").map_or(usual, |seconds| seconds.parse().unwrap()))
}

fn spoil(seed: &[u8], shape: Shape, edits: &[Edit], seeds: &[&[u8]]) -> Vec<u8> {
    let (of_values, of_bytes): (Vec<Edit>, Vec<Edit>) =
        edits.iter().partition(|edit| shape != Shape::Bytes && edit.kind < 224);
    let mut input = tree::edit(seed, shape, &of_values).unwrap_or_else(|| seed.into());
    of_bytes.into_iter().for_each(|edit| bytes::edit(&mut input, edit, edit.choice.get::<&[u8]>(seeds)));
    input
}

/// It counts only what this thread allocates.
fn within_memory(input: &[u8], target: impl Fn(&[u8]) -> bool) -> bool {
    let mut outcome = Ok(false);
    let held = allocation_counter::measure(|| outcome = catch_unwind(AssertUnwindSafe(|| target(input)))).bytes_max;
    assert!(held <= MEMORY.0 + MEMORY.1 * input.len() as u64, "{held} bytes were held for {}", input.len());
    outcome.unwrap_or_else(|panic| resume_unwind(panic))
}

/// Ends the process unless it hears of progress.
fn watch(kept: &Path) -> mpsc::Sender<()> {
    let ((progress, heard), kept) = (mpsc::channel(), kept.to_owned());
    thread::spawn(move || {
        loop {
            // Looking once in a while spares each input the waking of a thread.
            thread::sleep(Duration::from_secs(1));
            heard.try_iter().for_each(drop);
            match heard.recv_timeout(PATIENCE) {
                Ok(()) => {}
                Err(RecvTimeoutError::Disconnected) => return,
                Err(RecvTimeoutError::Timeout) => {
                    // What `eprintln` writes is held back until the test ends.
                    let _ = writeln!(io::stderr(), "the input in {} hangs", kept.display());
                    process::abort();
                }
            }
        }
    });
    progress
}
