//! Connections to the database, and what their errors mean.
//!
//! Invariant: each statement is a whole transaction and does no harm if it is made twice, so one
//! whose connection broke is made again.

use std::{
    error::Error as _,
    time::{Duration, Instant},
};

use deadpool_postgres::{Hook, HookError, Manager, Pool, PoolError};
use tokio_postgres::{
    Error, Row,
    error::SqlState,
    types::{FromSql, ToSql},
};
use tokio_postgres_rustls::MakeRustlsConnect;

use super::Address;
use crate::StoreError;

/// How long a statement is tried for: enough for a restart of the database.
const PATIENCE: Duration = Duration::from_secs(5);
pub const PAUSE: Duration = Duration::from_millis(100);

/// Plans are made once, perhaps while the tables are empty, so they must not depend on statistics.
/// A server that does not sync its commits would let effects leave before their intents are safe.
pub const SESSION: &str = "
    SET search_path = plane; SET client_min_messages = error; SET default_transaction_isolation = 'read committed';
    SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET jit = off;
    SET idle_in_transaction_session_timeout = '10s';
    SELECT set_config('synchronous_commit', 'on', false) WHERE current_setting('synchronous_commit') = 'off';
";

pub type Values<'a> = &'a [&'a (dyn ToSql + Sync)];

#[derive(Clone)]
pub struct Link(Pool);

impl Link {
    /// Connects when it is first used.
    pub fn new(address: &Address, tls: MakeRustlsConnect, connections: usize) -> Result<Self, StoreError> {
        let prepare = Hook::async_fn(|client, _| {
            Box::pin(async move { client.batch_execute(SESSION).await.map_err(HookError::Backend) })
        });
        let pool = Pool::builder(Manager::new(address.config.clone(), tls)).max_size(connections).post_create(prepare);
        pool.build().map(Self).map_err(|error| StoreError::Other(error.to_string()))
    }

    pub async fn rows(&self, sql: &str, values: Values<'_>) -> Result<Vec<Row>, StoreError> {
        let (began, mut pause) = (Instant::now(), Duration::ZERO);
        loop {
            match self.attempt(sql, values).await {
                Err(StoreError::Away(_)) if began.elapsed() < PATIENCE => {
                    tokio::time::sleep(std::mem::replace(&mut pause, PAUSE)).await;
                }
                outcome => return outcome,
            }
        }
    }

    pub async fn run(&self, sql: &str, values: Values<'_>) -> Result<(), StoreError> {
        self.rows(sql, values).await.map(drop)
    }

    /// The first column of the first row.
    pub async fn first<T: for<'a> FromSql<'a>>(&self, sql: &str, values: Values<'_>) -> Result<Option<T>, StoreError> {
        Ok(self.rows(sql, values).await?.first().map(|row| row.try_get::<_, Option<T>>(0)).transpose()?.flatten())
    }

    pub async fn all<T>(
        &self,
        sql: &str,
        values: Values<'_>,
        read: impl Fn(&Row) -> Result<T, StoreError>,
    ) -> Result<Vec<T>, StoreError> {
        self.rows(sql, values).await?.iter().map(read).collect()
    }

    async fn attempt(&self, sql: &str, values: Values<'_>) -> Result<Vec<Row>, StoreError> {
        let client = self.0.get().await.map_err(|error| match error {
            PoolError::Backend(error) | PoolError::PostCreateHook(HookError::Backend(error)) => error.into(),
            error => StoreError::Other(error.to_string()),
        })?;
        let rows = async { client.query(&client.prepare_cached(sql).await?, values).await }.await;
        // After a failover, the connection may lead to a server that has become a standby.
        if rows.as_ref().is_err_and(|error| error.code() == Some(&SqlState::READ_ONLY_SQL_TRANSACTION)) {
            drop(deadpool_postgres::Client::take(client));
        }
        Ok(rows?)
    }
}

/// A server's details may quote stored values, so only its message is kept.
pub fn explain(error: &Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl From<Error> for StoreError {
    fn from(error: Error) -> Self {
        let is_broken = error.is_closed() || error.source().is_some_and(|cause| cause.is::<std::io::Error>());
        match error.code().map(SqlState::code) {
            Some("53100") => Self::Full,
            Some("XX001" | "XX002" | "42P01") => Self::Damaged(explain(&error)),
            // Too many connections, a standby, or a lock that was not to be had.
            Some("53300" | "25006" | "55P03") => Self::Away(explain(&error)),
            // The connection failed, the transaction lost to another, or the server is stopping or starting.
            Some(code) if ["08", "40", "57P"].iter().any(|class| code.starts_with(class)) => {
                Self::Away(explain(&error))
            }
            None if is_broken => Self::Away(explain(&error)),
            _ => Self::Other(explain(&error)),
        }
    }
}
