//! Lays out a database, or brings its layout up to date.
//!
//! Invariant: everything is in the schema `plane`, and is made in one transaction under a lock, so
//! any number of processes may start at once. Checked by `many_processes_lay_out_one_database`.

use tokio_postgres::Client;

use crate::StoreError;

/// The statements that take a store from each format to the next.
const STEPS: &[&str] = &[concat!(
    include_str!("sql/tables.sql"),
    include_str!("sql/logs.sql"),
    include_str!("sql/fleet.sql"),
    include_str!("sql/budgets.sql")
)];
const KNOWN: i64 = STEPS.len() as i64;

/// Gives a number that tells this store from any other.
pub async fn migrate(client: &Client) -> Result<u64, StoreError> {
    if format(client).await? != KNOWN {
        client.batch_execute("BEGIN; SELECT pg_advisory_xact_lock(1886151022, 0)").await?;
        let found = format(client).await?;
        if found == 0 {
            client.batch_execute(FOUNDING).await?;
        }
        for step in &STEPS[found as usize..] {
            client.batch_execute(step).await?;
        }
        client.batch_execute(&format!("UPDATE plane.store SET format = {KNOWN}; COMMIT")).await?;
    }
    Ok(client.query_one("SELECT identity FROM plane.store", &[]).await?.try_get::<_, i64>(0)?.cast_unsigned())
}

/// An administrator may have made the schema for a user who cannot.
const FOUNDING: &str = "
    DO $$ BEGIN
        IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'plane') THEN CREATE SCHEMA plane; END IF;
    END $$;
    CREATE TABLE plane.store AS SELECT 0::bigint AS format, (random() * 9e18)::bigint AS identity;
";

async fn format(client: &Client) -> Result<i64, StoreError> {
    let tables =
        "SELECT count(*), count(*) FILTER (WHERE tablename = 'store') FROM pg_tables WHERE schemaname = 'plane'";
    let counts = client.query_one(tables, &[]).await?;
    match (counts.try_get::<_, i64>(0)?, counts.try_get::<_, i64>(1)?) {
        (0, _) => Ok(0),
        (_, 0) => Err(StoreError::Other("its schema `plane` holds another program's tables".into())),
        _ => match client.query_one("SELECT format FROM plane.store", &[]).await?.try_get(0)? {
            found @ 1..=KNOWN => Ok(found),
            found => Err(StoreError::Newer { found, known: KNOWN }),
        },
    }
}
