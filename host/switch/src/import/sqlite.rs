//! Opens an agent's database without changing it.

use std::{path::Path, time::Duration};

use rusqlite::{Connection, ErrorCode, OpenFlags, Result};

use super::{Format, input::unreadable, shard::Shard};

fn open(path: &Path) -> Result<Connection> {
    let connection = Connection::open_with_flags(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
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
