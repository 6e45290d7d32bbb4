//! Puts the configuration to work in the runtime, and shows it.

use std::{path::PathBuf, sync::Arc};

use plane_engine::LoadedPlugin;
use plane_graph::{
    Failure,
    event::{Pin, Settings},
    grants::Target,
    limits::Limits,
    seam::World,
};
use serde::{Deserialize, Serialize};

use super::{Config, Row, Subject};
use crate::{
    Runtime,
    api::{Caller, Request, Start},
};

impl Runtime {
    /// The file as it is now. Its limits on nodes and hosts take effect at once.
    pub(crate) fn config(&self) -> Result<Arc<Config>, Failure> {
        self.config.refresh(|config| {
            self.engine.set_throttles(config.throttles());
            self.outside.set_host_limits(config.host_limits());
            let public = config.serving.url.as_ref().and_then(|url| Target::new("GET", url.as_str()).ok());
            plane_effects::own::close_origin(public.map(|target| target.origin));
            self.outside.set_tool_servers(config.tools.clone());
            self.outside.set_models(config.catalog());
            self.outside.set_mail_server(config.mail.clone());
        })
    }

    pub(crate) async fn first_plugin(&self, start: &Start) -> Result<Arc<LoadedPlugin>, Failure> {
        self.engine.plugin(start.plugins.first().ok_or_else(|| Failure::invalid("a run needs a plugin"))?.digest).await
    }

    /// The standing grants and limits, and then the run's own.
    pub(crate) async fn settings_for(&self, start: &Start) -> Result<Settings, Failure> {
        let plugin = self.first_plugin(start).await?;
        let subject =
            Subject { pin: &start.plugins[0], description: plugin.description(), source: start.source.as_deref() };
        let mut permissions =
            self.config()?.permissions(&subject, start.directory.as_deref().unwrap_or("/".as_ref()))?;
        if let Some(agreed) = &start.agreed {
            let hint = "add the schedule again, so that it has what is allowed now";
            crate::fleet::sync_packs(&self.home, &*self.store).await?;
            agreed.check(&self.home).map_err(|failure| failure.hint(hint))?;
            permissions.grants = crate::packs::standing_asks(&permissions.grants, &start.permissions.grants)?;
        }
        permissions.extend(start.permissions.clone());
        permissions.grants.check_exposure()?;
        self.outside.check_exposure(&permissions.grants)?;
        permissions.grants.set_umask(start.umask);
        let agreed = start.agreed.as_ref().map(|agreed| serde_json::json!(agreed));
        Ok(Settings { agreed, grants: permissions.grants, limits: Limits::default().with(&permissions.limits)? })
    }
}

/// Without a plugin, all that the file says. With one, what holds for its runs.
#[derive(Debug, Default, Serialize, Deserialize, schemars::JsonSchema)]
pub struct ShowConfig {
    pub plugin: Option<Pin>,
    /// As in [`Start`].
    pub source: Option<PathBuf>,
    pub node: Option<String>,
    /// Whether the plugin comes from a pack, installed or in a file.
    pub is_packed: bool,
}

impl Request for ShowConfig {
    const NAME: &str = "show-config";
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Vec<Row>;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Vec<Row>, Failure> {
        let config = runtime.config()?;
        let Some(mut pin) = self.plugin else { return Ok(config.rows()) };
        if !self.is_packed {
            runtime.set_apart(std::slice::from_mut(&mut pin), self.source.as_deref())?;
        }
        let plugin = runtime.engine.plugin(pin.digest).await?;
        let subject = Subject { pin: &pin, description: plugin.description(), source: self.source.as_deref() };
        config.rows_for(&subject, self.node.as_deref(), self.is_packed)
    }
}
