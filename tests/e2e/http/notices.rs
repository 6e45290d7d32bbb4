//! The runs that tell people of what waits for them.

use serde_json::Value;

use super::{HOSTILE, id};
use crate::support::{Response, TestHome, TestServer, guest, wait_for};

/// Oldest first, once they cover `items` in all.
fn notices(home: &TestHome, items: u64, count_of: impl Fn(&Value) -> u64) -> Vec<Value> {
    wait_for("notices", || {
        let listed = home.json(&["ls", "--label", "hook=ops"]);
        let shown = Vec::from_iter(listed.as_array().unwrap().iter().rev().map(|run| home.json(&["show", id(run)])));
        (shown.iter().map(&count_of).sum::<u64>() >= items).then_some(shown)
    })
}

#[test]
fn each_item_is_told_of_once_with_its_link_also_across_crashes() {
    let (home, chat) = (TestHome::new(), TestServer::start(|_| Response::ok("")));
    home.configure("server.url = 'https://plane.example'");
    let ask =
        |flags: &[&str]| home.detach(&[&[guest("guests"), "seek_approvals", "--action", HOSTILE], flags].concat());
    ask(&[]);
    home.wait_for_pending(1);
    let add = ["hook", "notify", "ops", guest("guests"), "net_send", "--method", "POST", "--allow-net", &chat.host()];
    home.plane(&add).exits(1).says("url");
    home.plane(&[&add[..], &["--url", &chat.url("/{count}"), "--body", "{text}"]].concat()).ok();
    let count_of =
        |notice: &Value| notice["input"]["url"].as_str().unwrap().rsplit('/').next().unwrap().parse().unwrap();

    ask(&[]);
    let item = home.wait_for_pending(2).remove(1);
    let text = chat.wait_for_requests(1)[0].text();
    let (sentence, link) = text.split_once('\n').unwrap();
    assert_eq!(link, format!("https://plane.example/inbox/{}", id(&item)));
    assert!(sentence.contains("{link}") && !sentence.contains(['\u{1b}', '\r', '\u{202e}']), "{sentence:?}");

    ask(&["--count", "30"]);
    home.wait_for_pending(32);
    home.kill_runtime();
    notices(&home, 31, count_of);
    home.kill_runtime();
    // Once the next has been told of, the runtime has looked at the others.
    let last = ask(&[]);
    let all = wait_for("the last notice", || {
        Some(notices(&home, 32, count_of)).filter(|all| all.iter().any(|it| it["labels"]["notice"] == last))
    });
    assert_eq!(all.iter().map(count_of).sum::<u64>(), 32);
}

#[test]
fn no_notice_is_about_a_notice() {
    let home = TestHome::new();
    home.plane(&["hook", "notify", "ops", guest("guests"), "seek_approval_in_child_run"]).ok();
    let mut asked = Vec::new();
    for round in 1..=3 {
        asked.push(home.detach(&[guest("guests"), "interview"]));
        home.wait_for_pending(2 * round);
    }
    let all = notices(&home, 3, |notice| notice["parent"].is_null().into());
    let about = all
        .iter()
        .filter(|notice| notice["parent"].is_null())
        .map(|notice| notice["labels"]["notice"].as_str().unwrap());
    assert_eq!(Vec::from_iter(about), asked);
}

#[test]
fn a_notice_outlasts_a_purge_while_its_item_waits() {
    let home = TestHome::new();
    home.plane(&["hook", "notify", "ops", guest("guests"), "measure_text"]).ok();
    home.detach(&[guest("guests"), "seek_approvals", "--action", "pay"]);
    let notice = notices(&home, 1, |_| 1).remove(0);
    home.wait_for_status(id(&notice), "done");
    home.plane(&["purge", "--yes"]).ok();
    home.plane(&["show", id(&notice)]).ok();
}
