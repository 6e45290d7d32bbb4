//! `wander TOP SEED CASES ROUNDS [GATES]` makes random file calls, and prints each with what it gave.
//!
//! Each case has a directory in `TOP`, and takes a few steps in each round. With `GATES`, the host
//! may crash: each round waits for a file of its number there, and no open file is removed.
//! `TOP/round-N` shows that a round is half over.

use std::{
    fmt::{self, Debug, Display},
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    os::fd::{AsFd, BorrowedFd, OwnedFd},
    time::Duration,
};

use fastrand::Rng;
use rustix::{
    fs::{self as calls, AtFlags, FileType, Mode, OFlags, SeekFrom, Stat, Timespec, Timestamps},
    io::{self, Errno, Result},
};

const STEPS: usize = 15;
const NAMES: [&str; 4] = ["a", "b", "c", "é d"];
const MOST_OPEN: usize = 4;
/// Times that are set are earlier than this, and the clock's are later.
const SET_BEFORE: i64 = 1_000_000_000;

struct Case {
    home: String,
    random: Rng,
    open: Vec<(OwnedFd, OFlags)>,
    /// Names that have existed.
    known: Vec<String>,
    may_crash: bool,
}

struct Place {
    /// The index of an open directory. Without one, `name` is from the case's.
    from: Option<usize>,
    name: String,
}

impl Place {
    /// Whether only one thing can be wrong with it.
    fn is_simple(&self) -> bool {
        self.from.is_none() && NAMES.contains(&&*self.name)
    }

    fn asks_for_directory(&self) -> bool {
        self.name.ends_with(['/', '.'])
    }
}

impl Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}`{:.40}`", self.from.map_or(String::new(), |index| format!("{index}:")), self.name)
    }
}

/// Where several errors apply, POSIX lets a system give any of them.
fn any_error_if<T>(several_apply: bool, outcome: Result<T>) -> Result<T> {
    outcome.map_err(|error| if several_apply { Errno::CANCELED } else { error })
}

fn digest(bytes: &[u8]) -> String {
    let mut hasher = DefaultHasher::new();
    bytes.hash(&mut hasher);
    format!("{} bytes, {:x}", bytes.len(), hasher.finish())
}

fn kind(stat: &Stat) -> FileType {
    FileType::from_raw_mode(stat.st_mode)
}

/// What is the same on every file system.
fn portable(stat: Stat) -> String {
    let modified = Some(stat.st_mtim.tv_sec).filter(|seconds| *seconds < SET_BEFORE);
    let counts = (kind(&stat) != FileType::Directory).then_some((stat.st_size, stat.st_nlink));
    format!("{:?} {counts:?} {modified:?}", kind(&stat))
}

fn line(call: String, outcome: Result<impl Debug>) -> String {
    format!("{call} = {:?}", outcome.map_err(|error| error.to_string()))
}

/// A call may move fewer bytes than it was asked to, and hosts differ in that.
fn whole(len: usize, mut part: impl FnMut(usize) -> Result<usize>) -> Result<usize> {
    let mut done = 0;
    while done < len {
        match part(done)? {
            0 => break,
            more => done += more,
        }
    }
    Ok(done)
}

fn list(directory: &OwnedFd) -> Result<Vec<(String, FileType)>> {
    let mut entries = Vec::new();
    for entry in calls::Dir::read_from(directory)? {
        let entry = entry?;
        entries.push((entry.file_name().to_string_lossy().into_owned(), entry.file_type()));
    }
    entries.retain(|(name, _)| name != "." && name != "..");
    entries.sort_by(|a, b| a.0.cmp(&b.0));
    Ok(entries)
}

impl Case {
    fn one_in(&mut self, count: u32) -> bool {
        self.random.u32(..count) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.random.usize(..choices.len())].clone()
    }

    /// Most are small. Some pass the sizes at which a host cuts reads and writes.
    fn size(&mut self) -> usize {
        let most = if self.one_in(25) { 600_000 } else { self.pick(&[3, 40, 40, 40, 20_000]) };
        self.random.usize(..most)
    }

    fn name(&mut self, is_new: bool) -> String {
        let (known, name) = (self.pick(&self.known.clone()), self.pick(&NAMES));
        match self.random.u32(..40) {
            0 => format!("{known}/"),
            1 => format!("{known}/."),
            2 | 3 => format!("{known}/../{name}"),
            4 => format!("./{known}//{name}"),
            5 => "n".repeat(300),
            6..14 => format!("{known}/{name}"),
            14..30 if !is_new => known,
            _ => name.into(),
        }
    }

    fn place(&mut self, is_new: bool) -> Place {
        match self.random.u32(..40) {
            0 => Place { from: None, name: "../../outside/a".into() },
            1..6 if !self.open.is_empty() => Place { from: Some(self.handle()), name: self.pick(&NAMES).into() },
            _ => Place { from: None, name: self.name(is_new) },
        }
    }

    fn at(&self, place: &Place) -> (BorrowedFd<'_>, String) {
        match place.from {
            Some(index) => (self.open[index].0.as_fd(), place.name.clone()),
            None => (calls::CWD, format!("{}/{}", self.home, place.name)),
        }
    }

    fn stat(&self, place: &Place, flags: AtFlags) -> Result<Stat> {
        let (directory, path) = self.at(place);
        calls::statat(directory, path, flags)
    }

    fn handle(&mut self) -> usize {
        self.random.usize(..self.open.len())
    }

    /// Stock wasmtime keeps a link within the open directory, and plane within the grants.
    fn follows(&mut self, place: &Place) -> bool {
        place.from.is_none() && !self.one_in(5)
    }

    fn lookup(&mut self, place: &Place) -> AtFlags {
        if self.follows(place) { AtFlags::empty() } else { AtFlags::SYMLINK_NOFOLLOW }
    }

    fn times(&mut self) -> Timestamps {
        let set = Timespec { tv_sec: self.random.i64(1..SET_BEFORE), tv_nsec: 0 };
        let [omit, now] = [calls::UTIME_OMIT, calls::UTIME_NOW].map(|tv_nsec| Timespec { tv_sec: 0, tv_nsec });
        let (last_access, last_modification) = self.pick(&[(set, set), (omit, set), (set, omit), (now, now)]);
        Timestamps { last_access, last_modification }
    }

    /// Closes the file at `place`, if it is open and might not survive its removal.
    fn close_doomed(&mut self, place: &Place) -> Option<String> {
        let doomed = self.stat(place, AtFlags::SYMLINK_NOFOLLOW).ok();
        let doomed = doomed.filter(|stat| self.may_crash && kind(stat) == FileType::RegularFile)?;
        let index = self.open.iter().position(|(file, _)| calls::fstat(file).unwrap().st_ino == doomed.st_ino)?;
        Some(self.close(index))
    }

    fn close(&mut self, index: usize) -> String {
        self.open.remove(index);
        format!("close {index}")
    }

    fn step(&mut self) -> String {
        match self.random.u32(..10) {
            0 | 1 => self.open(),
            2..6 if !self.open.is_empty() => self.use_handle(),
            6 => self.look(),
            _ => self.change_names(),
        }
    }

    fn open(&mut self) -> String {
        let place = self.place(false);
        let mut flags = self.pick(&[OFlags::RDONLY, OFlags::WRONLY, OFlags::RDWR, OFlags::RDWR]);
        // Stock wasmtime lets a guest write to a file that it created or emptied, whatever it asked for.
        if flags != OFlags::RDONLY {
            for (flag, odds) in [(OFlags::TRUNC, 5), (OFlags::APPEND, 4), (OFlags::EXCL, 8)] {
                flags.set(flag, self.one_in(odds));
            }
            flags.set(OFlags::CREATE, !self.one_in(3));
        }
        let odds = if flags == OFlags::RDONLY { 3 } else { 30 };
        flags.set(OFlags::DIRECTORY, self.one_in(odds));
        flags.set(OFlags::NOFOLLOW, !self.follows(&place));

        let (directory, path) = self.at(&place);
        let opened = calls::openat(directory, path, flags, Mode::empty()).map(|file| {
            if self.open.len() == MOST_OPEN {
                self.open.remove(self.random.usize(..MOST_OPEN));
            }
            let is_directory = kind(&calls::fstat(&file).unwrap()) == FileType::Directory;
            self.open.push((file, if is_directory { OFlags::DIRECTORY } else { flags }));
            self.known.push(place.name.clone());
            self.open.len() - 1
        });
        let is_link = || self.stat(&place, AtFlags::SYMLINK_NOFOLLOW).is_ok_and(|it| kind(&it) == FileType::Symlink);
        let several = place.asks_for_directory()
            || flags.contains(OFlags::DIRECTORY | OFlags::WRONLY)
            || (opened.is_err() && flags.contains(OFlags::CREATE) && is_link());
        line(format!("open {place} {flags:?}"), any_error_if(several, opened))
    }

    fn use_handle(&mut self) -> String {
        let (index, len, offset, times) = (self.handle(), self.size(), self.size(), self.times());
        let ((file, flags), mut bytes) = (&self.open[index], vec![0; len]);
        self.random.fork().fill(&mut bytes);
        let at = |done| (offset + done) as u64;
        let [is_directory, reads, writes] =
            [OFlags::DIRECTORY, OFlags::RDONLY, OFlags::WRONLY].map(|flag| flags.contains(flag));
        match self.random.u32(..20) {
            0..10 if is_directory => line(format!("list {index}"), list(file)),
            10..19 if is_directory => line(format!("fstat {index}"), calls::fstat(file).map(|stat| kind(&stat))),
            // Stock wasmtime's streams give an I/O error where the flags forbid their use.
            0..5 if writes => line(format!("write {index} {len}"), whole(len, |done| io::write(file, &bytes[done..]))),
            0..7 => {
                // Stock wasmtime's preview 1 adapter traps on more, if the file is open to append.
                let most = if flags.contains(OFlags::APPEND) { 4096 } else { len };
                let written = whole(len, |done| io::pwrite(file, &bytes[done..len.min(done + most)], at(done)));
                line(format!("pwrite {index} {len} at {offset}"), written)
            }
            7..10 if reads => {
                let read = whole(len, |done| io::read(file, &mut bytes[done..]));
                // They also stay at their end when a file grows, unless the guest seeks.
                calls::seek(file, SeekFrom::Start(calls::tell(file).unwrap())).unwrap();
                line(format!("read {index} {len}"), read.map(|len| digest(&bytes[..len])))
            }
            7..12 => {
                let read = whole(len, |done| io::pread(file, &mut bytes[done..], at(done)));
                line(format!("pread {index} {len} at {offset}"), read.map(|len| digest(&bytes[..len])))
            }
            12 | 13 => {
                let back = -(offset as i64 % 9);
                let ways = [SeekFrom::Start(0), SeekFrom::Start(at(0)), SeekFrom::End(back), SeekFrom::Current(back)];
                let way = ways[self.random.usize(..ways.len())];
                line(format!("seek {index} {way:?}"), calls::seek(file, way))
            }
            14 => line(format!("truncate {index} {len}"), any_error_if(!writes, calls::ftruncate(file, len as u64))),
            15 | 16 => line(format!("fstat {index}"), calls::fstat(file).map(portable)),
            17 => line(format!("futimens {index} {times:?}"), calls::futimens(file, &times)),
            18 => line(format!("sync {index}"), calls::fsync(file)),
            _ => self.close(index),
        }
    }

    fn look(&mut self) -> String {
        let (place, choice) = (self.place(false), self.random.u32(..5));
        let (lookup, (directory, path)) = (self.lookup(&place), self.at(&place));
        match choice {
            0 => line(format!("readlink {place}"), calls::readlinkat(directory, path, [])),
            1 if place.from.is_none() => {
                let opened = calls::openat(directory, path, OFlags::RDONLY | OFlags::DIRECTORY, Mode::empty());
                line(format!("list {place}"), opened.and_then(|opened| list(&opened)))
            }
            _ => line(format!("stat {place} {lookup:?}"), self.stat(&place, lookup).map(portable)),
        }
    }

    fn change_names(&mut self) -> String {
        let (old, new, choice) = (self.place(false), self.place(true), self.random.u32(..16));
        let (lookup, times) = (self.lookup(&old), self.times());
        let target = match self.random.u32(..10) {
            0 => self.pick(&["../../outside", "../../outside/a", "/outside", "."]).into(),
            _ => self.name(false),
        };
        if let Some(closed) = (choice < 6).then(|| self.close_doomed(if choice < 4 { &new } else { &old })).flatten() {
            return closed;
        }
        let ((here, from), (there, to), none) = (self.at(&old), self.at(&new), AtFlags::empty());
        let (call, outcome) = match choice {
            0..4 => (format!("rename {old} to {new}"), calls::renameat(here, from, there, to)),
            4..6 => (format!("unlink {old}"), calls::unlinkat(here, from, none)),
            // Stock wasmtime refuses a final slash here.
            6 => (format!("rmdir {old}"), calls::unlinkat(here, from.trim_end_matches('/'), AtFlags::REMOVEDIR)),
            7 => (format!("utimens {old} {lookup:?} {times:?}"), calls::utimensat(here, from, &times, lookup)),
            8..11 => (format!("mkdir {new}"), calls::mkdirat(there, to, Mode::empty())),
            11..14 => (format!("symlink {new} to `{target:.40}`"), calls::symlinkat(&target, there, to)),
            _ => (format!("link {old} as {new}"), calls::linkat(here, from, there, to, none)),
        };
        let several = match choice {
            4..8 => old.asks_for_directory(),
            8..14 => new.asks_for_directory() || (choice > 10 && target.starts_with('/') && !new.is_simple()),
            _ => !(old.is_simple() && new.is_simple()),
        };
        if outcome.is_ok() && !(4..8).contains(&choice) {
            self.known.push(new.name);
        }
        line(call, any_error_if(several, outcome))
    }
}

fn describe(path: &str, lines: &mut Vec<String>) {
    let stat = calls::lstat(path).unwrap();
    let contents = match kind(&stat) {
        FileType::Directory => {
            for (name, _) in list(&calls::open(path, OFlags::RDONLY, Mode::empty()).unwrap()).unwrap() {
                describe(&format!("{path}/{name}"), lines);
            }
            String::new()
        }
        FileType::Symlink => format!("{:?}", fs::read_link(path).unwrap()),
        _ => digest(&fs::read(path).unwrap()),
    };
    lines.push(format!("left {path}: {} {contents}", portable(stat)));
}

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let (top, [seed, cases, rounds], gates) =
        (&args[0], [1, 2, 3].map(|at| args[at].parse::<u64>().unwrap()), args.get(4));
    let start = |number: u64| {
        let (home, random) = (format!("{top}/{number}"), Rng::with_seed(number));
        fs::create_dir(&home).unwrap();
        (Case { home, random, open: Vec::new(), known: vec!["a".into()], may_crash: gates.is_some() }, Vec::new())
    };
    let mut cases: Vec<_> = (seed..seed + cases).map(start).collect();
    for round in 0..rounds {
        while gates.is_some_and(|gates| !fs::exists(format!("{gates}/{round}")).unwrap()) {
            std::thread::sleep(Duration::from_millis(20));
        }
        let halfway = cases.len() / 2;
        for (index, (case, lines)) in cases.iter_mut().enumerate() {
            if index == halfway {
                fs::write(format!("{top}/round-{round}"), "").unwrap();
            }
            lines.extend((0..STEPS).map(|_| case.step()));
        }
    }
    for (case, mut lines) in cases {
        describe(&case.home, &mut lines);
        println!("case {}\n{}\n", case.home, lines.join("\n"));
    }
}
