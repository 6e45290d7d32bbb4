//! Requests about the runtime itself.

use std::{path::PathBuf, sync::Arc};

use plane_graph::{Failure, Time};
use serde::{Deserialize, Serialize};

use super::{Caller, Request, Role};
use crate::{Leaving, Runtime, Tenure};

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Status;

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Vitals {
    pub pid: u32,
    pub version: String,
    pub home: PathBuf,
    pub tenure: Tenure,
    pub started: Time,
    /// No run is at work or has a timer, and no schedule will start one.
    pub idle: bool,
}

impl Request for Status {
    const NAME: &str = "status";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Vitals;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Vitals, Failure> {
        Ok(Vitals {
            pid: std::process::id(),
            version: env!("CARGO_PKG_VERSION").into(),
            home: runtime.home.path().into(),
            tenure: runtime.tenure,
            started: runtime.started,
            idle: runtime.is_idle().await,
        })
    }
}

/// [`crate::Client::stop`] also waits for the end.
#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct Stop;

impl Request for Stop {
    const NAME: &str = "stop";
    const REPEATABLE: bool = false;
    type Item = ();
    type Reply = ();

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<(), Failure> {
        runtime.leave(Leaving::Stopped);
        Ok(())
    }
}
