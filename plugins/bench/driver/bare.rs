//! The ceiling of `effects`: a loop of one small commit to SQLite and one POST, with nothing around them.

use std::{path::Path, time::Instant};

use http_body_util::{BodyExt, Full};
use hyper::{Request, body::Bytes, client::conn::http1};
use hyper_util::rt::TokioIo;

use crate::rig::Outcome;

/// Gives the seconds for `n` rounds. It has a thread of its own, as plane has, and the server keeps this one.
pub async fn commit_and_post(directory: &Path, host: &str, n: u64) -> Outcome<f64> {
    let (path, host) = (directory.join("bare.db"), host.to_owned());
    let work =
        move || tokio::runtime::Builder::new_current_thread().enable_io().build()?.block_on(rounds(&path, &host, n));
    Ok(tokio::task::spawn_blocking(move || work().map_err(|error| error.to_string())).await??)
}

async fn rounds(path: &Path, host: &str, n: u64) -> Outcome<f64> {
    let db = rusqlite::Connection::open(path)?;
    db.execute_batch("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE steps (value INTEGER)")?;
    let mut insert = db.prepare("INSERT INTO steps VALUES (?)")?;
    let stream = tokio::net::TcpStream::connect(host).await?;
    stream.set_nodelay(true)?;
    let (mut sender, connection) = http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    let mut pass = async || {
        let began = Instant::now();
        for value in 0..n {
            insert.execute([value.cast_signed()])?;
            let request = Request::post("/").header("host", host).body(Full::<Bytes>::from(value.to_string()))?;
            sender.ready().await?;
            sender.send_request(request).await?.collect().await?;
        }
        Outcome::Ok(began.elapsed().as_secs_f64())
    };
    // The first pass grows the write-ahead log, as plane's warm-up does.
    pass().await?;
    pass().await
}
