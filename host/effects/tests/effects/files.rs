use std::{
    fs,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use plane_effects::files::{FileSession, Files};
use plane_graph::{
    Failure, Time,
    effect::{Class, Effect, EffectReply},
    file::{FileCall, FileError, FileKind, FileReply, Handle, NewTime, OpenMode, Position, Postponed, Subject},
    grants::{
        Grants,
        files::{
            Access::{self, Read, Write},
            FileGrant, narrow,
        },
    },
    limits::Limits,
    seam::{Acted, Attempt, Denial, EarlierAttempt, Permit},
};
use tempfile::TempDir;

/// A working directory with `data/x`, `out/`, `secret/key`, and a home at `deep/home`.
struct Rig {
    root: PathBuf,
    files: Files,
    session: FileSession,
    grants: Grants,
    _directory: TempDir,
}

impl Rig {
    fn new(grants: &[(Access, &str)]) -> Self {
        let directory = TempDir::new().unwrap();
        let root = directory.path().canonicalize().unwrap();
        let files = Files::new(vec![root.join("deep/home")]);
        let mut rig = Self { root, session: files.session(), files, grants: Grants::default(), _directory: directory };
        for (path, text) in [("data/x", "data"), ("secret/key", "key"), ("deep/home/token", "token")] {
            rig.put(path, text);
        }
        fs::create_dir(rig.root.join("out")).unwrap();
        let parse = |(access, spec): &(Access, &str)| FileGrant::parse(spec, *access, false, &rig.root).unwrap();
        rig.grants.files = grants.iter().map(parse).collect();
        rig
    }

    fn put(&self, path: &str, text: &str) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }

    fn text(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap()
    }

    async fn check(
        &self,
        session: &FileSession,
        call: &FileCall,
        prior: Option<bytes::Bytes>,
    ) -> Result<Permit, Failure> {
        let (effect, limits) = (Effect::File(call.clone()), Limits::default());
        let earlier = prior.map(|prior| EarlierAttempt { time: Time(1), prior });
        let attempt = Attempt { effect: &effect, grants: &self.grants, limits: &limits, now: Time(1), earlier };
        session.check(call, &attempt).await.map_err(|denial| match denial {
            Denial::Refused(failure) => failure,
            Denial::NeedsSecret { .. } => unreachable!(),
        })
    }

    async fn call(&self, call: FileCall) -> Result<FileReply, Failure> {
        Ok(act(self.check(&self.session, &call, None).await?).await)
    }

    async fn read(&self, path: &str) -> Result<String, Failure> {
        match self.call(read(path)).await? {
            FileReply::Data(data) => Ok(String::from_utf8(data.to_vec()).unwrap()),
            other => panic!("{path}: {other:?}"),
        }
    }

    async fn hint(&self, call: FileCall) -> String {
        self.call(call).await.unwrap_err().hint.unwrap()
    }

    /// Every name and content under the root.
    fn tree(&self) -> Vec<(PathBuf, Option<Vec<u8>>)> {
        let (mut found, mut unseen) = (Vec::new(), vec![self.root.clone()]);
        while let Some(path) = unseen.pop() {
            if path.is_dir() && !path.is_symlink() {
                unseen.extend(fs::read_dir(&path).unwrap().map(|entry| entry.unwrap().path()));
            }
            found.push((path.strip_prefix(&self.root).unwrap().into(), fs::read(&path).ok()));
        }
        found.sort();
        found
    }

    async fn assert_refused(&self, calls: impl IntoIterator<Item = FileCall>) {
        let before = self.tree();
        for call in calls {
            let reply = self.call(call.clone()).await;
            assert!(reply.is_err(), "{}: {reply:?}", call.describe());
        }
        assert_eq!(self.tree(), before);
    }
}

async fn act(permit: Permit) -> FileReply {
    match permit.action.await {
        Acted::Replied(EffectReply::File(reply), _) => reply,
        _ => panic!("no file reply"),
    }
}

fn handle(path: &str) -> Handle {
    Handle { number: 0, path: path.into(), removed: false }
}

fn read(path: &str) -> FileCall {
    FileCall::Read { file: handle(path), offset: 0, len: 100 }
}

fn open(path: &str, mode: OpenMode) -> FileCall {
    FileCall::Open { file: handle(path), mode: OpenMode { follow: true, ..mode } }
}

fn replace(path: &str) -> FileCall {
    open(path, OpenMode { write: true, create: true, truncate: true, ..OpenMode::default() })
}

fn write(path: &str, at: Position, text: &str) -> FileCall {
    FileCall::Write { file: handle(path), at, data: text.to_owned().into(), first: None }
}

fn stat(path: &str) -> FileCall {
    FileCall::Stat(Subject::Path { path: path.into(), follow: true })
}

fn rename(from: &str, to: &str) -> FileCall {
    FileCall::Rename { from: from.into(), to: to.into() }
}

fn link(from: &str, to: &str) -> FileCall {
    FileCall::Link { from: from.into(), to: to.into() }
}

fn from_root(path: &Path) -> &str {
    path.to_str().unwrap().trim_start_matches('/')
}

/// Every way to change the file at `path`, given that `out` is writable.
fn changes(path: &str) -> [FileCall; 8] {
    let subject = Subject::Path { path: path.into(), follow: true };
    [
        replace(path),
        write(path, Position::End, "more"),
        FileCall::Resize { file: handle(path), size: 0 },
        FileCall::SetTimes { subject, accessed: NewTime::Now, modified: NewTime::Now },
        FileCall::RemoveFile { path: path.into() },
        rename(path, "out/moved"),
        rename("out/own", path),
        link(path, "out/linked"),
    ]
}

#[tokio::test]
async fn a_read_needs_no_intent_and_works_by_every_spelling() {
    let rig = Rig::new(&[(Read, "data"), (Write, "out")]);
    symlink(rig.root.join("data/x"), rig.root.join("out/absolute")).unwrap();
    for path in ["data/x", "out/../data/x", "out/absolute", from_root(&rig.root.join("data/x"))] {
        assert_eq!(rig.read(path).await.unwrap(), "data");
    }
    assert!(rig.check(&rig.session, &read("data/x"), None).await.unwrap().intent.is_none());
    assert_eq!(rig.call(read("data/none")).await.unwrap(), FileReply::Error(FileError::NotFound));
}

#[tokio::test]
async fn nothing_in_a_read_only_grant_changes() {
    let rig = Rig::new(&[(Read, "."), (Write, "out")]);
    rig.put("out/own", "own");
    symlink("../data", rig.root.join("out/way")).unwrap();
    rig.call(open("data/x", OpenMode::default())).await.unwrap();
    rig.assert_refused(["data/x", "out/../data/x", "out/way/x"].into_iter().flat_map(changes)).await;
    let symlink = FileCall::Symlink { target: "x".into(), path: "data/new".into() };
    rig.assert_refused([symlink, FileCall::MakeDirectory { path: "data/new".into() }, rename("out", "other")]).await;
}

#[tokio::test]
async fn no_path_leads_out_of_a_grant() {
    let rig = Rig::new(&[(Write, "out")]);
    rig.put("out/own", "own");
    symlink("../secret", rig.root.join("out/relative")).unwrap();
    symlink(rig.root.join("secret"), rig.root.join("out/absolute")).unwrap();
    let whole = rig.root.join("secret/key");
    for path in ["secret/key", "out/../secret/key", "out/relative/key", "out/absolute/key", from_root(&whole)] {
        rig.assert_refused(changes(path).into_iter().chain([read(path), stat(path)])).await;
    }
    // Whether `secret` exists is not the guest's to learn.
    rig.assert_refused([read("out/../secret/../out/own"), FileCall::List { path: "out/..".into() }]).await;
}

#[tokio::test]
async fn a_link_does_not_widen_a_narrowed_grant() {
    let mut rig = Rig::new(&[(Write, ".")]);
    symlink("../secret", rig.root.join("out/way")).unwrap();
    let whole = rig.grants.files.clone();
    for keep in ["out", "out/way"] {
        rig.grants.files = narrow(&whole, &[(Write, keep)]);
        rig.assert_refused([read("out/way/key"), replace("out/way/key")]).await;
    }
    rig.grants.files = narrow(&whole, &[(Write, "out/new")]);
    assert_eq!(rig.call(FileCall::MakeDirectory { path: "out/new".into() }).await.unwrap(), FileReply::Done);
}

#[tokio::test]
async fn a_single_file_can_be_granted() {
    let rig = Rig::new(&[(Write, "data/x")]);
    rig.put("data/y", "other");
    rig.call(write("data/x", Position::End, "!")).await.unwrap();
    assert_eq!(rig.read("data/x").await.unwrap(), "data!");
    rig.assert_refused([read("data/y"), FileCall::List { path: "data".into() }, rename("data/x", "data/z")]).await;
}

#[tokio::test]
async fn homes_are_out_of_reach_by_every_route() {
    let rig = Rig::new(&[(Write, ".")]);
    rig.put("out/own", "own");
    rig.put("far/other/plane.db", "store");
    rig.put("far/other/vault/token", "token");
    symlink("deep/home", rig.root.join("way")).unwrap();
    for path in
        ["deep/home/token", "way/token", "out/../deep/home/token", "far/other/plane.db", "far/other/vault/token"]
    {
        rig.assert_refused(changes(path).into_iter().chain([read(path), stat(path)])).await;
    }
    fs::hard_link(rig.root.join("deep/home/token"), rig.root.join("out/hard")).unwrap();
    rig.assert_refused([read("out/hard"), replace("out/hard"), replace("deep/home/new")]).await;
    rig.assert_refused(["deep", "deep/home", "far", "far/other"].map(|path| rename(path, "moved"))).await;
    rig.assert_refused([replace("out/plane.db"), rename("out/own", "out/PLANE.DB")]).await;
    for path in ["deep", "far"] {
        assert_eq!(rig.call(FileCall::List { path: path.into() }).await.unwrap(), FileReply::Entries(Vec::new()));
    }
    Rig::new(&[(Read, "deep/home")]).assert_refused([read("deep/home/token")]).await;
}

#[tokio::test]
async fn the_link_that_a_home_is_known_by_stays() {
    let mut rig = Rig::new(&[(Write, ".")]);
    symlink("deep/home", rig.root.join("known")).unwrap();
    rig.session = Files::new(vec![rig.root.join("known")]).session();
    let remove = FileCall::RemoveFile { path: "known".into() };
    rig.assert_refused([remove, rename("data/x", "known"), read("deep/home/token")]).await;
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_hosts_own_process_is_out_of_reach() {
    let rig = Rig::new(&[(Read, "/proc::/proc"), (Read, "data")]);
    rig.put("data/1", "only a number");
    rig.assert_refused([stat("proc/self/environ"), stat(&format!("proc/{}/mem", std::process::id()))]).await;
    assert!(rig.read("proc/version").await.unwrap().starts_with("Linux"));
    assert_eq!(rig.read("data/1").await.unwrap(), "only a number");
}

#[tokio::test]
async fn a_refusal_names_the_flag() {
    let rig = Rig::new(&[(Read, "data")]);
    let whole = rig.root.join("secret");
    for (call, flag) in [
        (read("secret/key"), "--allow-read secret".into()),
        (read("notes.txt"), "--allow-read notes.txt".into()),
        (read("../beside/x"), "--allow-read ../beside".into()),
        (read(from_root(&whole.join("key"))), format!("--allow-read {}", whole.display())),
        (read("it's; here/x"), r"--allow-read 'it'\''s; here'".into()),
        (FileCall::List { path: "secret/sub".into() }, "--allow-read secret/sub".into()),
        (replace("data/x"), "--allow-write data".into()),
        (replace("report.txt"), "--allow-write .".into()),
    ] {
        assert_eq!(rig.hint(call).await, format!("allow it with `{flag}`"));
    }
}

#[tokio::test]
async fn a_path_with_two_meanings_is_never_guessed() {
    let rig = Rig::new(&[(Write, ".")]);
    let whole = rig.root.join("data/x");
    assert_eq!(rig.read(from_root(&whole)).await.unwrap(), "data");
    rig.put(from_root(&whole), "nested");
    assert!(rig.hint(stat(from_root(&whole))).await.contains(".::/"));
}

#[tokio::test]
async fn a_change_repeated_after_a_crash_is_made_once() {
    let exclusive = OpenMode { write: true, create: true, exclusive: true, ..OpenMode::default() };
    let postponed =
        |first, at| FileCall::Write { file: handle("data/new"), at, data: "text".into(), first: Some(first) };
    let calls = [
        open("data/new", exclusive),
        replace("data/x"),
        write("data/x", Position::End, "data"),
        write("data/x", Position::At(2), "text"),
        postponed(Postponed::Create, Position::End),
        postponed(Postponed::Replace, Position::End),
        FileCall::Resize { file: handle("data/x"), size: 2 },
        FileCall::MakeDirectory { path: "data/new".into() },
        FileCall::RemoveDirectory { path: "out".into() },
        FileCall::RemoveFile { path: "data/x".into() },
        FileCall::Symlink { target: "x".into(), path: "data/new".into() },
        rename("data/x", "secret/key"),
        rename("data", "out"),
        // Once these are made, their own paths lead nowhere.
        rename("data/../data", "out"),
        FileCall::RemoveDirectory { path: "out/../out".into() },
        link("data/x", "data/new"),
    ];
    for call in calls {
        let uncrashed = Rig::new(&[(Write, ".")]);
        let expected = uncrashed.call(call.clone()).await.unwrap();
        assert!(
            matches!(expected, FileReply::Done | FileReply::DoneAt(_) | FileReply::Opened(_)),
            "{call:?}: {expected:?}"
        );
        for happened in [false, true] {
            let rig = Rig::new(&[(Write, ".")]);
            let before = rig.tree();
            let permit = rig.check(&rig.session, &call, None).await.unwrap();
            let intent = permit.intent.as_ref().unwrap();
            assert!(intent.class == Class::Idempotent && rig.tree() == before, "{call:?}");
            let prior = intent.prior.clone();
            if happened {
                act(permit).await;
            } else {
                drop(permit);
            }
            let reply = act(rig.check(&rig.files.session(), &call, Some(prior)).await.unwrap()).await;
            assert_eq!(std::mem::discriminant(&reply), std::mem::discriminant(&expected), "{call:?}: {reply:?}");
            assert_eq!(rig.tree(), uncrashed.tree(), "{call:?}");
        }
    }
}

#[tokio::test]
async fn an_interrupted_append_is_completed() {
    for (found, expected) in [("datamo", "datamore"), ("datamore+", "datamore+"), ("data+", "data+more")] {
        let rig = Rig::new(&[(Write, "data")]);
        let call = write("data/x", Position::End, "more");
        let prior = rig.check(&rig.session, &call, None).await.unwrap().intent.unwrap().prior;
        rig.put("data/x", found);
        act(rig.check(&rig.files.session(), &call, Some(prior)).await.unwrap()).await;
        assert_eq!(rig.text("data/x"), expected);
    }
}

#[tokio::test]
async fn siblings_take_turns() {
    let rig = std::sync::Arc::new(Rig::new(&[(Write, "out")]));
    rig.put("out/log", "");
    let mut siblings = tokio::task::JoinSet::new();
    for sibling in 0..16 {
        let rig = rig.clone();
        siblings.spawn(async move {
            let session = rig.files.session();
            let append = rig.check(&session, &write("out/log", Position::End, &format!("{sibling:02}\n")), None).await;
            let append = append.unwrap();
            let prior = append.intent.as_ref().unwrap().prior.clone();
            act(append).await;
            let claim = open("out/lock", OpenMode { create: true, exclusive: true, ..OpenMode::default() });
            let claim = rig.check(&session, &claim, None).await.unwrap();
            let intended = claim.intent.is_some();
            assert_eq!(matches!(act(claim).await, FileReply::Opened(_)), intended);
            (prior, intended)
        });
    }
    let (priors, claims): (std::collections::HashSet<_>, Vec<_>) = siblings.join_all().await.into_iter().unzip();
    assert_eq!((priors.len(), claims.iter().filter(|won| **won).count()), (16, 1));
    let mut lines: Vec<u32> = rig.text("out/log").lines().map(|line| line.parse().unwrap()).collect();
    lines.sort_unstable();
    assert_eq!(lines, Vec::from_iter(0..16));
}

#[tokio::test]
async fn asking_leaves_a_file_whole_until_its_new_bytes_are_approved() {
    let mut rig = Rig::new(&[(Write, "."), (Write, "data")]);
    rig.grants.files[1].ask = true;
    let opening = rig.check(&rig.session, &replace("data/x"), None).await.unwrap();
    assert!(!opening.ask && opening.intent.is_none());
    assert!(matches!(act(opening).await, FileReply::Opened(opened) if opened.postponed == Some(Postponed::Replace)));
    assert_eq!(rig.text("data/x"), "data");
    rig.put("out/own", "own");
    for call in changes("data/x").into_iter().skip(1).chain([rename("data", "moved")]) {
        assert!(rig.check(&rig.session, &call, None).await.unwrap().ask, "{call:?}");
    }
    for call in [read("data/x"), replace("out/own"), FileCall::MakeDirectory { path: "data".into() }] {
        assert!(!rig.check(&rig.session, &call, None).await.unwrap().ask, "{call:?}");
    }
}

#[tokio::test]
async fn holes_count_against_the_disk() {
    let rig = Rig::new(&[(Write, "data")]);
    for call in [write("data/x", Position::At(1000), "four"), FileCall::Resize { file: handle("data/x"), size: 1004 }] {
        assert_eq!(rig.check(&rig.session, &call, None).await.unwrap().intent.unwrap().disk_bytes, 1000);
    }
}

#[tokio::test]
async fn a_pipe_is_listed_but_never_opened() {
    let rig = Rig::new(&[(Write, "out")]);
    assert!(std::process::Command::new("mkfifo").arg(rig.root.join("out/pipe")).status().unwrap().success());
    for call in [open("out/pipe", OpenMode::default()), replace("out/pipe"), read("out/pipe")] {
        assert_eq!(rig.call(call).await.unwrap(), FileReply::Error(FileError::Unsupported));
    }
    assert!(matches!(rig.call(stat("out/pipe")).await, Ok(FileReply::Stat(stat)) if stat.kind == FileKind::Special));
}

#[tokio::test]
async fn few_files_stay_open_and_a_removed_one_is_among_them() {
    let rig = Rig::new(&[(Write, "data")]);
    rig.call(open("data/x", OpenMode::default())).await.unwrap();
    assert!(!rig.session.holds_open());
    rig.call(FileCall::RemoveFile { path: "data/x".into() }).await.unwrap();
    rig.put("data/y", "other");
    let other = |number| FileCall::Read { file: Handle { number, ..handle("data/y") }, offset: 0, len: 9 };
    for number in (1..2000).chain([1]) {
        assert_eq!(rig.call(other(number)).await.unwrap(), FileReply::Data("other".into()));
    }
    if cfg!(target_os = "linux") {
        let targets = fs::read_dir("/proc/self/fd").unwrap().filter_map(|fd| fs::read_link(fd.ok()?.path()).ok());
        assert!((1..=256).contains(&targets.filter(|target| target.starts_with(&rig.root)).count()));
    }
    let removed = FileCall::Read { file: Handle { removed: true, ..handle("data/x") }, offset: 0, len: 9 };
    assert_eq!(rig.call(removed).await.unwrap(), FileReply::Data("data".into()));
    assert!(rig.session.holds_open());
}
