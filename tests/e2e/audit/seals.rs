use plane_graph::{
    chain::{self, Batch, Head},
    event::{Actor, Event},
    key::Key,
    seal::Seal,
};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use rusqlite::{Connection, params, types::Value};

use super::{CUSTOMER, child_of, list, order, store, text};
use crate::support::{TestHome, full, guest, wait_until};

/// The flaws that `plane verify` must find.
#[track_caller]
fn flaws(home: &TestHome, args: &[&str]) -> String {
    home.plane(&[&["verify"], args].concat()).exits(1).stdout
}

fn seal_count(db: &Connection) -> i64 {
    db.query_one("SELECT count(*) FROM seals", [], |row| row.get(0)).unwrap()
}

fn batches(db: &Connection, run: &str) -> Vec<(i64, Batch)> {
    let sql = "SELECT b.number, first, len, hash, bytes FROM batches b JOIN logs ON logs.number = run WHERE id = ? ORDER BY len";
    let read = |row: &rusqlite::Row| {
        let head = Head { len: row.get::<_, i64>(2)? as u64, hash: plane_graph::Digest(row.get(3)?) };
        Ok((row.get(0)?, Batch { first: row.get::<_, i64>(1)? as u64, head, bytes: row.get::<_, Vec<u8>>(4)?.into() }))
    };
    db.prepare(sql).unwrap().query_map([run], read).unwrap().map(Result::unwrap).collect()
}

fn delete_run(db: &Connection, run: &str) {
    for table in ["batches", "runs"] {
        db.execute(&format!("DELETE FROM {table} WHERE run = (SELECT number FROM logs WHERE id = ?)"), [run]).unwrap();
    }
    db.execute("DELETE FROM logs WHERE id = ?", [run]).unwrap();
}

#[test]
fn runs_are_sealed_unasked_as_they_end_or_park() {
    let home = TestHome::new();
    let waiting = home.detach(&[guest("shop"), "order", "--customer", "Bo", "--confirm"]);
    home.wait_for_status(&waiting, "waiting");
    let done = home.detach(&[guest("hello")]);
    home.wait_for_status(&done, "done");
    let db = store(&home);
    wait_until("both runs to be sealed", || {
        let mut select = db.prepare("SELECT bytes FROM seals").unwrap();
        let seals = select.query_map([], |row| row.get::<_, Vec<u8>>(0)).unwrap();
        let sealed: Vec<_> = seals.flat_map(|bytes| Seal::read(&bytes.unwrap()).unwrap().runs).collect();
        [&waiting, &done]
            .iter()
            .all(|run| sealed.contains(&(run.parse().unwrap(), batches(&db, run).pop().unwrap().1.head)))
    });
    let (latest, verified) = (home.json(&["store", "head"]), home.json(&["verify"]));
    assert_eq!(
        (&verified["head"], &verified["signers"][0], &verified["runs"]),
        (&latest["head"], &latest["key"], &2.into())
    );
    home.plane(&["verify", "--key", &text(&latest["key"]), "--head", &text(&latest["head"])]).ok();
    assert!(flaws(&home, &["--key", &"ab".repeat(32)]).contains("signed by another key"));
    home.plane(&["verify", "--head", "7"]).exits(2).says("is not a head");
}

#[test]
fn a_deleted_run_shows_and_a_purged_one_leaves_a_tombstone() {
    let home = TestHome::new();
    let keyed = || home.run(&[guest("hello"), "--key", "k"]);
    keyed();
    home.plane(&["purge", "last"]).ok();
    keyed();
    let verified = home.json(&["verify"]);
    assert_eq!((&verified["runs"], &verified["purged"]), (&1.into(), &1.into()));

    let (db, run) = (store(&home), text(&home.json(&["show", "last"])["id"]));
    let head = text(&home.json(&["store", "head"])["head"]);
    home.plane(&["runtime", "stop"]).ok();
    delete_run(&db, &run);
    assert!(flaws(&home, &[]).contains(&format!("run {run}: it was sealed, and is gone without a tombstone")));

    // Only a head that was kept elsewhere shows that the end of the chain went too.
    home.plane(&["runtime", "stop"]).ok();
    db.execute("DELETE FROM seals WHERE number = ?", [seal_count(&db) - 1]).unwrap();
    home.plane(&["verify"]).ok();
    assert!(flaws(&home, &["--head", &head]).contains("are left"));
    keyed();
    assert!(flaws(&home, &["--head", &head]).contains("is not the one"));
}

#[test]
fn a_log_that_is_rewritten_with_fresh_hashes_fails_without_the_key() {
    let home = TestHome::new();
    home.run(&[guest("hello")]);
    let (db, run) = (store(&home), text(&home.json(&["show", "last"])["id"]));
    home.plane(&["runtime", "stop"]).ok();
    let mut events: Vec<Event> = batches(&db, &run).iter().flat_map(|(_, batch)| chain::open(batch).unwrap()).collect();
    events[0].actor = Actor::Person("someone else".into());
    let Batch { head, bytes, .. } = chain::seal(Head::default(), &events).batch;
    db.execute("DELETE FROM batches WHERE first > 0", []).unwrap();
    db.execute("UPDATE batches SET len = ?, hash = ?, bytes = ?", params![head.len as i64, head.hash.0, &bytes[..]])
        .unwrap();
    db.execute("UPDATE runs SET hash = ?", [head.hash.0]).unwrap();
    assert!(flaws(&home, &[&run]).contains("is not what was recorded"));
    home.plane(&["export", &run, "-o", "run.plane"]).exits(1).says("signs only what verifies");

    // Nor does it help to rewrite the seal, and have the runtime add a true one after it.
    home.plane(&["runtime", "stop"]).ok();
    let first: Vec<u8> = db.query_one("SELECT bytes FROM seals WHERE number = 0", [], |row| row.get(0)).unwrap();
    let forged = Seal { runs: vec![(run.parse().unwrap(), head)], ..Seal::read(&first).unwrap() };
    db.execute("DELETE FROM seals", []).unwrap();
    db.execute("INSERT INTO seals VALUES (0, ?)", [&forged.sign(&Key::from_seed(&[7; 32]))[..]]).unwrap();
    home.run(&[guest("hello")]);
    assert!(flaws(&home, &[]).contains("the signature of seal 0 is false"));
    home.plane(&["export", "last", "-o", "run.plane"]).exits(1).says("--force");
    home.plane(&["export", "last", "-o", "run.plane", "--force"]).ok();
}

#[test]
fn a_value_that_is_taken_out_without_a_record_is_named() {
    let home = TestHome::new();
    let (run, db) = (order(&home, CUSTOMER, None), store(&home));
    let (number, batch) = batches(&db, &run).into_iter().find(|(_, batch)| batch.head.len > 3).unwrap();
    let blanked = chain::erase(&batch, &[3]).unwrap();
    db.execute("UPDATE batches SET bytes = ? WHERE number = ?", params![&blanked.bytes[..], number]).unwrap();
    assert!(flaws(&home, &[]).contains(&format!("run {run}: event 3: its value is gone, and no erasure names it")));
    home.plane(&["verify", &child_of(&home, &run)]).ok();
}

#[test]
fn any_change_to_what_carries_meaning_in_the_store_is_caught() {
    const COLUMNS: [(&str, &[&str]); 6] = [
        ("batches", &["bytes", "bytes", "hash", "first", "len", "run"]),
        ("chunks", &["bytes", "digest"]),
        ("plugins", &["wasm", "digest"]),
        ("seals", &["bytes"]),
        ("logs", &["id"]),
        ("runs", &["hash", "len"]),
    ];
    let home = TestHome::new();
    let runs = [order(&home, CUSTOMER, None), order(&home, "Ann", None)];
    let (db, mut random) = (store(&home), StdRng::seed_from_u64(6));
    let head = text(&home.json(&["store", "head"])["head"]);
    let all_runs = Vec::from_iter(runs.iter().flat_map(|run| [run.clone(), child_of(&home, run)]));
    let meaning =
        || Vec::from_iter(all_runs.iter().flat_map(|run| batches(&db, run)).map(|(_, it)| chain::open(&it).ok()));
    let whole = meaning();
    let places = COLUMNS.iter().flat_map(|(table, columns)| columns.iter().map(move |column| (table, column)));
    for (table, column) in places.cycle().take(if full() { 1400 } else { 56 }) {
        let mut select = db.prepare(&format!("SELECT rowid, {column} FROM {table}")).unwrap();
        let rows: Vec<(i64, Value)> = select.query_map([], |row| row.try_into()).unwrap().map(Result::unwrap).collect();
        let (row, old) = &rows[random.random_range(0..rows.len())];
        let new = match old.clone() {
            Value::Blob(mut bytes) => {
                let at = random.random_range(0..bytes.len());
                bytes[at] ^= 1 << random.random_range(0..8);
                Value::Blob(bytes)
            }
            Value::Integer(number) => Value::Integer(number + 1000),
            _ => Value::Text(plane_graph::RunId(random.random()).to_string()),
        };
        let set = |value: &Value| {
            db.execute(&format!("UPDATE {table} SET {column} = ? WHERE rowid = ?"), params![value, row])
        };
        set(&new).unwrap();
        let verified = home.plane(&["verify", "--json", "--head", &head]);
        // Compression can spell the same events in two ways.
        let is_harmless = (*table, *column) == ("batches", "bytes") && meaning() == whole;
        if !(is_harmless && verified.code == Some(0)) {
            assert!(!list(&verified.exits(1).json()["flaws"]).is_empty(), "{table}.{column} of row {row}");
        }
        set(old).unwrap();
    }
    home.plane(&["verify", "--head", &head]).ok();
    for (table, _) in COLUMNS {
        db.execute_batch(&format!("CREATE TEMP TABLE gone AS SELECT * FROM {table} LIMIT 1")).unwrap();
        db.execute(&format!("DELETE FROM {table} WHERE rowid = (SELECT min(rowid) FROM {table})"), []).unwrap();
        flaws(&home, &["--head", &head]);
        db.execute_batch(&format!("INSERT INTO {table} SELECT * FROM gone; DROP TABLE gone")).unwrap();
    }
    home.plane(&["verify", "--head", &head]).ok();
}

#[test]
fn retention_purges_ended_runs_by_age_and_status() {
    let home = TestHome::new();
    home.run(&[guest("hello")]);
    home.plane(&["run", guest("shop"), "find_discount", "--customer", "Ann"]).exits(1);
    let waiting = home.detach(&[guest("shop"), "order", "--customer", "Bo", "--confirm"]);
    home.wait_for_status(&waiting, "waiting");
    home.configure("[retention]\nfinished = \"1d\"\n");
    home.plane(&["config"]).exits(1).says("retention.finished");
    home.configure("[retention]\ndone = \"1ms\"\nfailed = \"30d\"\n");
    home.plane(&["runtime", "stop"]).ok();
    let statuses = || Vec::from_iter(list(&home.json(&["ls"])).iter().map(|run| text(&run["status"])));
    wait_until("the old run to go", || statuses().len() == 2);
    assert_eq!(statuses(), ["waiting", "failed"]);
    assert_eq!(home.json(&["verify"])["purged"], 1);
}
