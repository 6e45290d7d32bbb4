//! Each of `examples/`, and the benchmark's guest.

pub mod models;
mod payouts;
mod revenue;
mod weather;

use crate::support::{Response, TestHome, TestServer, guest};

#[test]
fn hello_greets() {
    let home = TestHome::new();
    assert_eq!(home.run(&[guest("hello")]), "Hello, World!");
    assert_eq!(home.run(&[guest("hello"), "--name", "plane"]), "Hello, plane!");
}

#[test]
fn each_step_of_a_benchmark_is_a_node() {
    let (home, server) = (TestHome::new(), TestServer::start(|_| Response::ok("")));
    let effects = ["effects", "--url", &server.url("/"), "--allow-net", &server.host()];
    for (workload, result) in [(&["chain"][..], 20), (&["fanout"], 210), (&["payload"], 20), (&effects, 20)] {
        assert_eq!(home.run(&[&[guest("bench")], workload, &["--n", "20"]].concat()), result);
        assert_eq!(home.json(&["show", "last"])["nodes"].as_array().unwrap().len(), 21);
    }
    assert_eq!(Vec::from_iter(server.requests().iter().map(|sent| sent.json())), Vec::from_iter(0..20));
}
