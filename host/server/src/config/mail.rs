//! `[mail]`: the server that nodes' e-mail goes through.

use plane_effects::MailServer;
use plane_graph::Failure;

use super::{document::Entry, standing::whole_path};

const KEYS: [&str; 4] = ["url", "from", "user", "password"];

pub fn read(table: &Entry) -> Result<MailServer, Failure> {
    let mut values = [const { None }; KEYS.len()];
    for entry in table.table()? {
        let index = KEYS.iter().position(|key| *key == entry.name).ok_or_else(|| entry.unknown(KEYS))?;
        values[index] = Some(entry.read(|text| match text.trim().strip_prefix("file:") {
            Some(path) => Ok(format!("file:{}", whole_path(path)?)),
            None => Ok(text.trim().to_owned()),
        })?);
    }
    let server = match &values {
        [Some(url), Some(from), None, None] => MailServer::new(url, from, None),
        [Some(url), Some(from), Some(user), Some(password)] => MailServer::new(url, from, Some((user, password))),
        _ => Err(Failure::invalid("it needs `url` and `from`, and both or neither of `user` and `password`")),
    };
    server.map_err(|failure| table.blame(failure))
}
