//! Text on its way to whoever follows.

use std::io::{Read, Write};

use serde_json::json;

use super::{HeldProvider, ending, events, granted, home_with, run, say, says, total, used, words};
use crate::support::{TestHome, TestServer};

/// Starts a run whose reply has begun with `Once upon`, and gives it with the provider's end of the connection.
fn half_way(home: &TestHome) -> (String, std::net::TcpStream) {
    let provider = HeldProvider::start();
    home.configure(&provider.section());
    (home.detach(&granted("model_say", &["--text", "a story"])), provider.begin_reply())
}

#[test]
fn a_follower_gets_the_text_so_far_and_then_the_rest_and_only_the_whole_is_recorded() {
    let home = TestHome::new();
    let (id, mut socket) = half_way(&home);
    let early = home.spawn(&["follow", &id]);
    early.wait_for("Once upon");
    let late = home.spawn(&["follow", &id]);
    late.wait_for("Once upon");
    assert!(!home.plane(&["events", &id, "--json"]).stdout.contains("Once"));
    write!(socket, "{}{}{}", words(" a time"), ending("stop"), used(3, 4)).unwrap();
    drop(socket);
    for follower in [early, late] {
        assert_eq!(follower.finish().ok().says(" a time\n").json(), "Once upon a time");
    }
    assert_eq!(events(&home, &id, "used")[0]["value"]["partial"], json!(null));
}

#[test]
fn a_cancelled_stream_keeps_its_text_as_partial_and_its_usage_is_unknown() {
    for force in [&[][..], &["--force"]] {
        let home = TestHome::new();
        let (id, mut socket) = half_way(&home);
        home.spawn(&["follow", &id]).wait_for("Once upon");
        home.plane(&[&["cancel", &id], force].concat()).ok();
        let shown = home.wait_for_status(&id, "cancelled");
        assert_eq!(socket.read(&mut [0]).unwrap_or(0), 0, "the provider is told to stop");
        let reading = events(&home, &id, "used").remove(0);
        assert_eq!(
            (&reading["value"]["partial"], &reading["detail"]["usage"]),
            (&json!("Once upon"), &json!("unknown"))
        );
        assert!(home.plane(&["events", &id]).stdout.contains("partial text: Once upon"));
        assert_eq!([&shown["nodes"][0]["usage"]["unknown_calls"], &total(&home, &id)["unknown_calls"]], [1, 1]);
        assert!(home.plane(&["usage"]).stdout.contains("1 call of unknown usage"));
    }
}

#[test]
fn replies_side_by_side_are_printed_whole_and_stay_text() {
    let home = TestHome::new();
    let file = home.write("script.json", r#"[{"text": "on {last} I have much to say", "delay_ms": 2}]"#);
    home.configure(&format!("[models.default]\nprovider = 'scripted'\nfile = '{file}'"));
    let output = run(&home, "model_fan_out", &["--n", "3"]).ok();
    // Another node's ending may break a line, which then goes on under the same name.
    let said_by = |node: usize| {
        let label = format!("#{node} model_say: ");
        String::from_iter(
            output.stderr.lines().filter_map(|line| line.strip_prefix(&label)).filter(|it| !it.starts_with("done")),
        )
    };
    (0..3).for_each(|item| assert_eq!(said_by(item + 1), format!("on item {item} I have much to say")));

    let server = TestServer::start(|_| says("\u{1b}[2Jclear\nerror: forged"));
    let printed = say(&home_with(&server, ""), "hi").ok().stderr;
    assert!(!printed.contains('\u{1b}') && printed.contains("\n  error: forged"), "{printed}");
}
