use std::{
    collections::BTreeSet,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::id;
use crate::support::{Response, TestHome, TestServer, full, guest, repository, wait_for};

fn paid(server: &TestServer) -> Vec<String> {
    server.requests().iter().map(|request| request.json()["id"].as_str().unwrap().into()).collect()
}

/// Approves what is asked, and settles each doubt from the server's own list. Gives the number of doubts.
fn attend(home: &TestHome, server: &TestServer) -> usize {
    let items = home.json(&["pending"]);
    // A request may still be on its way from a runtime that has been killed.
    let paid: BTreeSet<String> = wait_for("the server to be quiet", || {
        let before = paid(server).len();
        std::thread::sleep(Duration::from_millis(100));
        Some(paid(server)).filter(|paid| paid.len() == before).map(BTreeSet::from_iter)
    });
    let (mut approve, mut happened, mut again) =
        (vec!["approve"], vec!["resolve", "--happened"], vec!["resolve", "--again"]);
    for item in items.as_array().unwrap() {
        match item["label"].as_str() {
            _ if item["kind"] == "approval" => approve.push(id(item)),
            Some(payment) if paid.contains(payment) => happened.push(id(item)),
            _ => again.push(id(item)),
        }
    }
    let doubts = happened.len() + again.len() - 4;
    for (command, words) in [(approve, 1), (happened, 2), (again, 2)] {
        if command.len() > words {
            home.plane(&command).ok();
        }
    }
    doubts
}

/// Runs an implementation of `examples/payouts` through SIGKILLs at random moments.
fn each_row_is_paid_once(home: &TestHome, plugin: &str, rows: usize, kills: usize) {
    // The server answers only a share of the payments for each kill, so that the run outlasts them all.
    let (received, quota) = (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicUsize::new(0)));
    let server = TestServer::start({
        let (received, quota) = (received.clone(), quota.clone());
        move |_| if received.fetch_add(1, SeqCst) < quota.load(SeqCst) { Response::ok("") } else { Response::Stall }
    });
    let ids = Vec::from_iter((0..rows).map(|row| format!("p{row:05}")));
    let lines = String::from_iter(ids.iter().map(|id| format!("{id},someone,1.25,EUR\n")));
    let (file, url) = (home.write("payouts.csv", format!("id,payee,amount,currency\n{lines}")), server.url("/pay"));
    let run =
        home.detach(&[plugin, "--file", &file, "--url", &url, "--allow-read", &file, "--allow-net", &server.host()]);

    let (mut random, mut doubts) = (StdRng::seed_from_u64(1), 0);
    for kill in 0..kills {
        quota.store(kill * rows / (kills + 1), SeqCst);
        home.plane(&["runtime", "start"]).ok();
        if kill % 4 == 0 {
            // These fall while rows are being checked, or the run is being recovered.
            std::thread::sleep(Duration::from_millis(random.random_range(0..40)));
        } else {
            let moment = random.random_range(received.load(SeqCst).min(quota.load(SeqCst))..=quota.load(SeqCst));
            let mut attended = Instant::now();
            while received.load(SeqCst) < moment.max(1) {
                std::thread::sleep(Duration::from_micros(200));
                if attended.elapsed() > Duration::from_millis(500) {
                    doubts += attend(home, &server);
                    assert_ne!(home.json(&["show", &run])["status"], "failed");
                    attended = Instant::now();
                }
            }
        }
        assert!(home.kill_runtime());
    }
    assert!(received.load(SeqCst) < rows, "the run ended before the last kill");
    quota.store(usize::MAX, SeqCst);
    let result = loop {
        let followed = home.plane(&["follow", &run, "--no-wait"]);
        if followed.code != Some(3) {
            break followed.ok().json();
        }
        doubts += attend(home, &server);
    };
    let mut paid = paid(&server);
    paid.sort();
    assert!(paid == ids, "{} payments for {rows} rows", paid.len());
    assert_eq!(result["paid"], rows);
    assert!(doubts > 0, "no kill fell on a payment");
    home.plane(&["replay", &run]).ok();
    home.plane(&["verify", &run]).ok();
    println!("{rows} rows were paid once each, through {kills} kills and {doubts} doubts");
}

#[test]
fn rust_payouts_survive_kills() {
    let (rows, kills) = if full() { (5000, 50) } else { (1000, 8) };
    each_row_is_paid_once(&TestHome::new(), guest("payouts"), rows, kills);
}

#[test]
fn python_and_typescript_payouts_survive_kills() {
    if !full() {
        return eprintln!("skipped without `--full`, as it builds two snapshots");
    }
    for example in ["examples/payouts-py", "examples/payouts-ts"] {
        let home = TestHome::new();
        let wasm = home.work.join("payouts.wasm").display().to_string();
        home.plane(&["build", repository().join(example).to_str().unwrap(), "-o", &wasm]).ok();
        each_row_is_paid_once(&home, &wasm, 5000, 50);
    }
}
