//! Reads the values of flags that several commands have.

use std::{io::Read, time::Duration};

use plane_graph::{Failure, Json, limits::parse_duration};

use crate::context::{Error, Result};

pub fn timeout(text: Option<&str>) -> Result<Option<Duration>> {
    text.map(parse_duration).transpose().map_err(|failure| Error::Usage(failure.context("`--timeout`")))
}

pub fn label(text: &str) -> Result<(String, String)> {
    match text.split_once('=') {
        Some((name, value)) if !name.trim().is_empty() => Ok((name.trim().into(), value.trim().into())),
        _ => Err(Error::Usage(Failure::invalid(format!("`{text}` is not a label")).hint("write it like `team=ops`"))),
    }
}

/// The bytes that `TEXT`, `@FILE` or `-` stands for.
pub fn contents(given: &str) -> Result<Vec<u8>, Failure> {
    const MOST: u64 = 1 << 30;
    let read = |source: &mut dyn Read| {
        let mut bytes = Vec::new();
        match source.take(MOST + 1).read_to_end(&mut bytes)? as u64 {
            ..=MOST => Ok(bytes),
            _ => Err(std::io::Error::other("it is larger than 1 GiB")),
        }
    };
    match given.strip_prefix('@') {
        Some(path) => std::fs::File::open(path)
            .and_then(|mut file| read(&mut file))
            .map_err(|error| Failure::invalid(format!("cannot read `{path}`: {error}"))),
        None if given == "-" => read(&mut std::io::stdin())
            .map_err(|error| Failure::invalid(format!("cannot read standard input: {error}"))),
        None => Ok(given.into()),
    }
}

/// The JSON that `JSON`, `@FILE` or `-` stands for.
pub fn document(given: &str) -> Result<Json, Failure> {
    let json = Json(plane_graph::text::decode(&contents(given)?)?.trim().into());
    let hint = match std::path::Path::new(given).is_file() {
        true => format!("to read the file, write `@{given}`"),
        false => "give JSON, in single quotes in a shell, or `@FILE`, or `-` for standard input".into(),
    };
    json.parse().map_err(|failure| failure.hint(hint))?;
    Ok(json)
}
