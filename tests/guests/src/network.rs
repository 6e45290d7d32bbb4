//! Nodes that send requests and read their variables and configuration.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader},
    time::Duration,
};

use plane::{Result, Value, http, json, spawn, step};

/// Sends one request, with each `$NAME` in its parts replaced by that variable.
#[plane::node]
fn net_send(
    url: String,
    #[plane(default = "GET")] method: String,
    #[plane(default)] header: Vec<String>,
    #[plane(default)] body: String,
) -> Result<Value> {
    let expand = |text: &str| {
        std::env::vars().fold(text.into(), |text: String, (name, it)| text.replace(&format!("${name}"), &it))
    };
    let headers = header.iter().filter_map(|line| line.split_once(": "));
    let request = http::request(&method, expand(&url)).body(expand(&body)).any_status();
    let response = headers.fold(request, |request, (name, value)| request.header(name, expand(value))).send()?;
    let headers: BTreeMap<String, String> = response.headers().map(|(name, it)| (name.into(), it.into())).collect();
    let (status, body) = (response.status(), response.text()?);
    println!("{headers:?} {body}");
    // Scrubbing what leaves a node would hide a value that the node had seen. Nothing undoes this.
    Ok(json!({ "status": status, "headers": headers, "body": body, "reversed": String::from_iter(body.chars().rev()) }))
}

#[plane::node]
fn net_get(url: String) -> Result<String> {
    http::get(url).send()?.text()
}

/// Gets `url` in `n` children at once.
#[plane::node]
fn net_fan_out(url: String, n: usize) -> Result<usize> {
    Ok(plane::all((0..n).map(|_| spawn(net_get, &url)).collect::<Result<Vec<_>>>()?)?.len())
}

/// Posts to `url` from each of `n` child runs, and gives the length of all the replies together.
#[plane::node]
fn net_many_runs(url: String, n: usize) -> Result<usize> {
    let post = |number| step(net_post_number, (&url, number)).own_run().spawn();
    Ok(plane::all((0..n).map(post).collect::<Result<Vec<_>>>()?)?.iter().sum())
}

#[plane::node]
fn net_post_number(url: String, number: usize) -> Result<usize> {
    Ok(http::post(url).json(number).send()?.text()?.len())
}

/// Gets `url` in a child that keeps only `keep` of the grants.
#[plane::node]
fn net_narrowed(url: String, keep: Vec<String>) -> Result<String> {
    step(net_get, &url).grants(keep).call()
}

/// Reads the lines of a reply as they come, printing each and resting after it.
#[plane::node]
fn net_lines(url: String, method: String, #[plane(default)] rest_ms: u64) -> Result<Vec<String>> {
    let read = |line: std::io::Result<String>| {
        let line = line?;
        println!("got {line}");
        plane::sleep(Duration::from_millis(rest_ms))?;
        Ok(line)
    };
    BufReader::new(http::request(&method, url).send()?).lines().map(read).collect()
}

#[plane::node]
fn net_variables() -> BTreeMap<String, String> {
    std::env::vars().collect()
}

#[plane::data]
struct Mail {
    #[plane(default = "localhost")]
    server: String,
    #[plane(default = 25)]
    port: u16,
    #[plane(default = "plane")]
    sender: String,
}

#[plane::config]
struct Settings {
    #[plane(default = "hello")]
    greeting: String,
    mail: Mail,
}

#[plane::node]
fn settings() -> Result<Settings> {
    plane::config()
}
