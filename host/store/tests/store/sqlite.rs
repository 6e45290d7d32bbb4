//! The SQLite store's file: refusing others, filling the disk, and giving space back.

use std::{env, fs, path::Path, process::Command};

use futures::future::join_all;
use plane_graph::{Digest, source::Source};
use plane_store::{Records, RunQuery, Sqlite, Store, StoreError};
use rusqlite::{Connection, config::DbConfig};

use crate::fixtures::{Owner, listed, noise};

/// The database and its write-ahead log.
fn contents(path: &Path) -> Vec<u8> {
    [fs::read(path).unwrap(), fs::read(path.with_extension("db-wal")).unwrap_or_default()].concat()
}

async fn store_with_a_run(path: &Path) -> Owner {
    let mut owner = Owner::of("run");
    owner.append(&Sqlite::open(path).unwrap(), &[b"small", &noise(1, 50_000)]).await;
    owner
}

#[tokio::test]
async fn other_files_are_refused_untouched() {
    let directory = tempfile::tempdir().unwrap();
    let path = |name: &str| directory.path().join(name).with_extension("db");
    // As after a crash, the change is left in the write-ahead log.
    let change = |name, sql| {
        let db = Connection::open(path(name)).unwrap();
        db.set_db_config(DbConfig::SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, true).unwrap();
        db.execute_batch(sql).unwrap();
    };
    for name in ["newer", "cut", "emptied", "tableless"] {
        store_with_a_run(&path(name)).await;
    }
    change("newer", "PRAGMA user_version = 2");
    change("foreign", "CREATE TABLE notes (text)");
    change("tableless", "DROP TABLE batches");
    change("emptied", "DELETE FROM runs");
    fs::write(path("emptied"), "").unwrap();
    fs::write(path("cut"), &contents(&path("cut"))[..10_000]).unwrap();
    fs::write(path("text"), "not a database\n".repeat(100)).unwrap();
    fs::write(path("byte"), "\n").unwrap();

    for name in ["newer", "foreign", "tableless", "emptied", "cut", "text", "byte"] {
        let before = contents(&path(name));
        match Sqlite::open(path(name)).err() {
            Some(StoreError::Newer { found: 2, known: 1 }) if name == "newer" => {}
            Some(StoreError::Damaged(why)) if name != "newer" => assert!(why.contains(name), "{why}"),
            other => panic!("{name}: {other:?}"),
        }
        assert!(contents(&path(name)) == before, "{name} was changed");
    }
}

#[tokio::test]
async fn a_lost_index_table_is_noticed() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("plane.db");
    let owner = store_with_a_run(&path).await;
    assert_eq!(Sqlite::open(&path).unwrap().unindexed().await.unwrap(), []);
    Connection::open(&path).unwrap().execute_batch("DROP TABLE labels").unwrap();
    let store = Sqlite::open(&path).unwrap();
    assert_eq!(store.unindexed().await.unwrap(), [owner.run]);
    assert_eq!(owner.values(&store).await[0], "small");
}

#[tokio::test]
async fn a_small_commit_writes_few_pages() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("plane.db");
    let mut owner = store_with_a_run(&path).await;
    let (store, before) = (Sqlite::open(&path).unwrap(), contents(&path).len());
    for _ in 0..100 {
        owner.append(&store, &[&noise(2, 200)]).await;
    }
    let pages = (contents(&path).len() - before) / 4096;
    println!("{pages} pages for 100 commits");
    assert!(pages < 350);
}

#[tokio::test]
async fn purge_leaves_nothing_behind() {
    const RUNS: u64 = 3000;
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("plane.db");
    let store = Sqlite::open(&path).unwrap();
    let empty = contents(&path).len();
    let mut owners: Vec<_> = (0..RUNS).map(Owner::of).collect();
    // Runs share pages, and purging some of them moves the rows of the others.
    for round in 0..2 {
        let commits = (0..).zip(&mut owners).map(|(run, owner)| {
            let mark = format!("MARK{run:04}");
            let size = usize::from(Digest::default().derive(run * 4 + round).0[0]).pow(2) / 60;
            owner.summary.labels.insert("mark".into(), mark.clone());
            store.commit(owner.next(&[&[mark.as_bytes(), &noise(run, size), mark.as_bytes()].concat()]))
        });
        assert!(join_all(commits).await.iter().all(Result::is_ok));
    }
    assert!(contents(&path).len() > 3_000_000);

    let turn = |run: u64| Digest::of(&run.to_le_bytes()).0[0] % 10;
    for now in 0..10 {
        let runs: Vec<_> = (0..RUNS).filter(|&run| turn(run) == now).map(|run| Owner::of(run).run).collect();
        store.purge(&runs).await.unwrap();
        let file = contents(&path);
        let marks =
            file.windows(8).filter_map(|window| str::from_utf8(window.strip_prefix(b"MARK")?).ok()?.parse().ok());
        let left: Vec<u64> = marks.filter(|&run| turn(run) <= now).collect();
        assert_eq!(left, [0; 0]);
    }
    assert!(contents(&path).len() <= empty);
}

/// Runs itself again with a small file system of its own.
#[tokio::test]
async fn a_full_disk_loses_nothing() {
    let Some(disk) = env::var_os("PLANE_TEST_SMALL_DISK") else {
        let directory = tempfile::tempdir().unwrap();
        let on_small_disk = |program: &Path| {
            let script = r#"mount -t tmpfs -o size=2m none "$PLANE_TEST_SMALL_DISK" && exec "$0" a_full_disk"#;
            let mut command = Command::new("unshare");
            command
                .args(["-rm", "sh", "-c", script])
                .arg(program)
                .env("PLANE_TEST_SMALL_DISK", directory.path())
                .output()
        };
        if !on_small_disk("true".as_ref()).is_ok_and(|output| output.status.success()) {
            return eprintln!("skipped: this system lets no user mount a file system");
        }
        let output = on_small_disk(&env::current_exe().unwrap()).unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        return assert!(report.contains("1 passed"), "{report}");
    };
    let (path, ballast) = (Path::new(&disk).join("plane.db"), Path::new(&disk).join("ballast"));
    let mut owner = store_with_a_run(&path).await;
    let store = Sqlite::open(&path).unwrap();
    fs::write(&ballast, vec![1; 1_500_000]).unwrap();

    let large = owner.next(&[&noise(2, 600_000)]);
    let (refused, small) = tokio::join!(store.commit(large.clone()), store.commit(Owner::of("small").next(&[b"fits"])));
    assert!(matches!(refused, Err(StoreError::Full)), "{refused:?}");
    small.unwrap();
    assert_eq!(owner.values(&store).await.len(), 2);

    fs::remove_file(&ballast).unwrap();
    store.commit(large).await.unwrap();
    assert!(owner.values(&store).await[2] == noise(2, 600_000));

    fs::write(&ballast, vec![1; 200_000]).unwrap();
    let mut filler = Owner::of("filler");
    let mut seeds = 3..;
    while store.commit(filler.next(&[&noise(seeds.next().unwrap(), 5_000)])).await.is_ok() {}
    fs::remove_file(ballast).unwrap();
    store.purge(&[owner.run, filler.run]).await.unwrap();
    assert_eq!(listed(&store, RunQuery::default()).await, [Owner::of("small").run]);
    assert!(contents(&path).len() < 200_000);
}

#[tokio::test]
async fn edits_to_a_plugins_source_share_one_stored_interpreter() {
    let directory = tempfile::tempdir().unwrap();
    let path = directory.path().join("plane.db");
    let store = Sqlite::open(&path).unwrap();
    let with_file = |content, start| Source([("main".into(), Vec::into(content))].into()).attach_to(start);
    let interpreter = with_file(noise(1, 1_000_000).to_vec(), b"\0asm\x0d\0\x01\0".to_vec());
    let edits = Vec::from_iter((0..10).map(|edit| with_file(vec![edit], interpreter.clone())));
    let runs = Vec::from_iter((0..10).map(|edit| Owner::of(edit.to_string()).run));
    for (edit, wasm) in edits.iter().enumerate() {
        store.put_plugin(Digest::of(wasm), wasm.clone().into()).await.unwrap();
        let start = Owner::of(edit.to_string()).next(&[b"start"]);
        store.commit(plane_store::Commit { pins: vec![Digest::of(wasm)], ..start }).await.unwrap();
    }
    assert!(contents(&path).len() < 4_000_000);

    store.purge(&runs[1..]).await.unwrap();
    assert!(store.plugin(Digest::of(&edits[0])).await.unwrap().unwrap() == edits[0]);
    store.purge(&runs[..1]).await.unwrap();
    assert!(contents(&path).len() < 500_000);
}
