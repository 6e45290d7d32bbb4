//! Opens an agent's database without changing it.

use std::{fs::File, io::Read, path::Path, time::Duration};

use rusqlite::{Connection, ErrorCode, OpenFlags, Result};

use super::{Format, input::unreadable, shard::Shard};

/// Even a reader would make the files of a write-ahead log, and leave them. If there are none, no
/// program has the database open, and it is read as a plain file.
fn address_if_closed(path: &Path) -> Option<String> {
    let (path, mut header) = (path.canonicalize().ok()?, [0; 19]);
    File::open(&path).ok()?.read_exact(&mut header).ok()?;
    let path = path.to_str().filter(|path| header[18] == 2 && !Path::new(&format!("{path}-wal")).exists())?;
    Some(format!("file:{}?immutable=1", path.replace('%', "%25").replace('?', "%3f").replace('#', "%23")))
}

fn open(path: &Path) -> Result<Connection> {
    let flags = OpenFlags::SQLITE_OPEN_READ_ONLY;
    let connection = match address_if_closed(path) {
        Some(address) => Connection::open_with_flags(address, flags | OpenFlags::SQLITE_OPEN_URI),
        None => Connection::open_with_flags(path, flags),
    }?;
    connection.busy_timeout(Duration::from_millis(500))?;
    // One snapshot, however the agent writes meanwhile.
    connection.execute_batch("BEGIN")?;
    Ok(connection)
}

pub fn has_table(connection: &Connection, name: &str) -> Result<bool> {
    connection.prepare("SELECT 1 FROM sqlite_schema WHERE name = ?")?.exists([name])
}

pub fn owner(path: &Path) -> Result<Option<Format>> {
    let connection = open(path)?;
    Ok(match (has_table(&connection, "part")?, has_table(&connection, "blobs")?) {
        (true, _) => Some(Format::Opencode),
        (_, true) => Some(Format::Cursor),
        _ => None,
    })
}

pub fn read(path: &Path, shard: &mut Shard, reader: fn(&Connection, &mut Shard) -> Result<()>) {
    if let Err(error) = open(path).and_then(|connection| reader(&connection, shard)) {
        shard.skip(match error.sqlite_error_code() {
            Some(ErrorCode::DatabaseBusy | ErrorCode::DatabaseLocked) => {
                "a database that is in use; close the program and import again".into()
            }
            _ => unreadable(error),
        });
    }
}
