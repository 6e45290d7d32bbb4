use std::fs;

use super::{CUSTOMER, approve_next, list, order, text};
use crate::support::{Response, TestHome, TestServer, guest};

fn restored(backup: &str) -> TestHome {
    let home = TestHome::new();
    home.plane(&["store", "restore", backup]).ok();
    home
}

#[test]
fn a_restored_run_asks_before_each_write_that_it_may_have_made() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("paid")));
    let (done, backup) = (order(&home, CUSTOMER, None), home.work.join("backup").to_str().unwrap().to_owned());
    let (url, host) = (server.url("/pay"), server.host());
    let run = home.detach(&[guest("shop"), "charge_all", "--url", &url, "--allow-net", &host, "--allow-write", "data"]);
    home.wait_for_pending(1);
    home.configure("[retention]\ndone = \"90d\"\n");
    let head = text(&home.json(&["store", "backup", "backup"])["head"]);
    approve_next(&home);
    home.wait_for_status(&run, "done");
    assert_eq!(server.requests().len(), 3);
    let paid = home.write("data/paid.txt", "changed since");

    let copy = restored(&backup);
    copy.plane(&["verify", "--head", &head]).ok();
    assert_eq!(copy.json(&["show", &done]), home.json(&["show", &done]));
    assert!(copy.path.join("config.toml").exists());
    approve_next(&copy);
    copy.wait_for_pending(3);
    copy.kill_runtime();
    for doubt in copy.wait_for_pending(3) {
        assert!(doubt["kind"] == "in-doubt" && text(&doubt["why"]).contains("backup"), "{doubt}");
    }
    while copy.json(&["show", &run])["status"] != "done" {
        for doubt in list(&copy.json(&["pending"])) {
            copy.plane(&["resolve", &text(&doubt["id"]), "--happened"]).ok();
        }
        assert_ne!(copy.json(&["show", &run])["status"], "failed");
    }
    assert_eq!((server.requests().len(), fs::read_to_string(&paid).unwrap()), (3, "changed since".into()));

    let copy = restored(&backup);
    approve_next(&copy);
    copy.wait_for_pending(3);
    assert_eq!(list(&copy.json(&["store", "release", &run])["released"]).len(), 2);
    copy.wait_for_status(&run, "done");
    assert_eq!((server.requests().len(), fs::read_to_string(&paid).unwrap()), (6, "all".into()));
    copy.plane(&["verify"]).ok();
}

#[test]
fn approving_a_restored_request_does_not_send_it_a_second_time() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("paid")));
    let (url, host) = (server.url("/pay"), server.host());
    let run = home.detach(&[guest("shop"), "charge", "--url", &url, "--customer", "Ann", "--ask-net", &host]);
    home.wait_for_pending(1);
    home.plane(&["store", "backup", "backup"]).ok();

    let copy = restored(home.work.join("backup").to_str().unwrap());
    approve_next(&copy);
    let doubt = &copy.wait_for_pending(1)[0];
    assert_eq!((&doubt["kind"], server.requests().len()), (&"in-doubt".into(), 0));
    copy.plane(&["resolve", &text(&doubt["id"]), "--again"]).ok();
    copy.wait_for_status(&run, "done");
    assert_eq!(server.requests().len(), 1);
}

#[test]
fn backing_up_and_restoring_replace_nothing() {
    let home = TestHome::new();
    home.run(&[guest("hello")]);
    home.write("taken/file", "mine");
    home.plane(&["store", "backup", "taken"]).exits(1).says("exists already");
    home.plane(&["store", "backup", home.path.join("inner").to_str().unwrap()]).exits(1).says("inside plane's home");
    home.plane(&["store", "backup", "backup"]).ok();
    home.plane(&["store", "restore", "backup"]).exits(1).says("has a store");
    home.plane(&["store", "restore", "taken"]).exits(1).says("is not a backup");

    // It holds the home's key, so it is as closed to guests as the home is.
    let read_notes = || home.run(&[guest("shop"), "read_notes", "--allow-read", "."]);
    home.write("data/notes.txt", "private");
    assert_eq!(read_notes(), 7);
    fs::remove_dir_all(home.work.join("data")).unwrap();
    home.plane(&["store", "backup", "data"]).ok();
    home.write("data/notes.txt", "private");
    assert_eq!(read_notes(), 0);

    let (copy, store) = (TestHome::new(), home.work.join("backup/backup.db"));
    fs::write(&store, &fs::read(&store).unwrap()[..3000]).unwrap();
    copy.plane(&["store", "restore", home.work.join("backup").to_str().unwrap()]).exits(1).says("damaged");
    assert!(!copy.path.join("plane.db").exists());
}
