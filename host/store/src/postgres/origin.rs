//! Notices that a database has been restored from a dump, and so may lack what its runs did since.
//!
//! Invariant: it counts as restored until one process has dealt with that in full, and meanwhile
//! every other that opens it waits.

use super::Postgres;
use crate::StoreError;

const IS_RESTORED: &str = "SELECT is_restored FROM restored";

impl Postgres {
    pub async fn is_restored(&self) -> Result<bool, StoreError> {
        Ok(self.link.first::<bool>(IS_RESTORED, &[]).await? == Some(true))
    }

    /// Has `work` done, unless another process was first. The runs that it claims are let go.
    pub async fn after_restore<E: From<StoreError>>(&self, work: impl Future<Output = Result<(), E>>) -> Result<(), E> {
        // The lock lasts as long as this connection.
        let line = self.presence.connect().await.map_err(StoreError::from)?;
        line.client.batch_execute("SELECT pg_advisory_lock(1886151022, 3)").await.map_err(StoreError::from)?;
        if self.is_restored().await? {
            work.await?;
            // The members in the dump are gone, and any that wait for the lock join anew.
            let settle = "SELECT dismiss(id) FROM members; SELECT accept_origin()";
            line.client.batch_execute(settle).await.map_err(StoreError::from)?;
        }
        Ok(())
    }
}
