use super::{
    CUSTOMER, all_events, approve_next, child_of, file_holds, list, order, order_args, store_holds, text, words,
};
use crate::support::{Response, TestHome, TestServer, guest};

/// In every spelling of the customer's address.
const DOMAIN: &str = "customer.example";

#[test]
fn erased_values_leave_the_store_and_the_chain_still_verifies() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("paid")));
    let run = order(&home, CUSTOMER, Some(&server));
    let child = child_of(&home, &run);
    home.run(&[guest("shop"), "receipt", "--customer", "Ann"]);
    let (other, head) = (all_events(&home, &["last"]), text(&home.json(&["store", "head"])["head"]));
    assert_eq!(list(&home.json(&["ls", "--error", CUSTOMER])).len(), 1);

    let erase = ["store", "erase", "--containing", "Zoe@customer.example", "--reason", "request 17"];
    assert!(home.plane(&[&erase[..], &["--dry-run"]].concat()).ok().stdout.contains("would erase"));
    assert!(store_holds(&home, DOMAIN));
    assert_eq!(list(&home.json(&erase)["runs"]).len(), 2);
    assert!(!store_holds(&home, DOMAIN));
    assert!(!all_events(&home, &[&run]).contains(DOMAIN) && !all_events(&home, &[&child]).contains(DOMAIN));
    assert_eq!(all_events(&home, &["last"]), other);
    assert!(list(&home.json(&["ls", "--error", CUSTOMER])).is_empty());
    assert_eq!(list(&home.json(&["ls", "--file", "notes.txt"])).len(), 1);

    let last = home.plane(&["events", &run, "--json"]).ok().json_lines().pop().unwrap();
    assert_eq!([&last["kind"], &last["actor"], &last["value"]], ["erased", "person:tester", "request 17"]);
    assert!(home.json(&["verify", "--head", &head])["erased"].as_u64().unwrap() > 5);
    home.plane(&["replay", &run]).exits(1).says("lacks: #0 order: the value of event 3").says("all else was the same");
    for view in ["show", "why", "graph"] {
        assert!(home.plane(&[view, &run]).ok().stdout.contains("erased"));
    }
    assert!(home.plane(&erase).ok().stdout.contains("nothing to erase"));
    home.plane(&["store", "erase", &run, "--all"]).ok();
    for more in [&["export", &run, "-o", "run.plane"][..], &["verify", "run.plane"], &["logs", &run], &["clear", &run]]
    {
        home.plane(more).ok();
    }
}

#[test]
fn what_another_run_shares_stays_and_what_cannot_be_erased_is_reported() {
    let home = TestHome::new();
    let (first, second) = (order(&home, "Ann", None), order(&home, "Bo", None));
    home.plane(&["store", "erase", &first, "--node", "notes"]).ok();
    home.plane(&["replay", &second]).ok();
    home.plane(&["verify"]).ok();

    let live = home.detach(&words(&order_args(&home, "Cyrus", None), &["--confirm", "--label", "for=Cyrus"]));
    home.wait_for_pending(1);
    let erase = ["store", "erase", "--containing", "cyrus"];
    assert!(home.plane(&erase).exits(1).stdout.contains(&format!("run {live}: NOT erased: run {live} has not ended")));
    approve_next(&home);
    home.wait_for_status(&live, "done");
    assert!(home.plane(&erase).exits(1).stdout.contains("stays in a label"));

    home.plane(&["run", guest("shop"), "find_discount", "--customer", "Di"]).exits(1);
    home.plane(&["store", "erase", "last", "--event", "3"]).ok();
    home.plane(&["retry", "last"]).exits(1).says("have been erased");
    home.plane(&["store", "erase", "last", "--event", "99"]).exits(1).says("no event 99");
    home.plane(&["store", "erase", "--all"]).exits(2);
}

#[test]
fn values_are_erased_from_an_export_under_the_erasers_signature() {
    let (home, other) = (TestHome::new(), TestHome::new());
    let (run, file) = (order(&home, CUSTOMER, None), other.work.join("order.plane"));
    let exporter = text(&home.json(&["export", &run, "-o", file.to_str().unwrap()])["signer"]);
    assert!(file_holds(&file, DOMAIN));
    other.plane(&["store", "erase", "order.plane", "--containing", CUSTOMER]).ok();
    assert!(!file_holds(&file, DOMAIN) && !all_events(&other, &["order.plane"]).contains(DOMAIN));
    assert!(!all_events(&other, &["order.plane", "--child", &child_of(&home, &run)]).contains(DOMAIN));

    let eraser = text(&other.json(&["store", "head"])["key"]);
    other.plane(&["verify", "order.plane", "--key", &exporter, "--key", &eraser]).ok();
    other.plane(&["verify", "order.plane", "--key", &exporter]).exits(1);
    other.plane(&["replay", "order.plane"]).exits(1).says("has been erased");
}

#[test]
fn a_schedule_that_holds_the_text_is_reported() {
    let (home, erase) = (TestHome::new(), ["store", "erase", "--containing", CUSTOMER]);
    home.plane(&["schedule", "add", "thanks", "@yearly", guest("shop"), "receipt", "--customer", CUSTOMER]).ok();
    assert!(home.plane(&erase).exits(1).stdout.contains("schedule thanks: NOT erased"));
    home.plane(&["schedule", "rm", "thanks"]).ok();
    home.plane(&erase).ok();
    assert!(!store_holds(&home, DOMAIN));
}

#[test]
fn a_hook_that_holds_the_text_is_reported() {
    let (home, erase) = (TestHome::new(), ["store", "erase", "--containing", CUSTOMER]);
    home.plane(&["hook", "start", "thanks", guest("shop"), "receipt", "--customer", CUSTOMER]).ok();
    assert!(home.plane(&erase).exits(1).stdout.contains("hook thanks: NOT erased"));
    home.plane(&["hook", "rm", "thanks"]).ok();
    home.plane(&erase).ok();
    assert!(!store_holds(&home, DOMAIN));
}
