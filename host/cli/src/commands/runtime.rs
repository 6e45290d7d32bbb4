//! `plane runtime`.

use plane_server::{ClientError, Launch, Server, Tenure, api::Status};
use serde_json::json;

use crate::context::{Context, Error, Result, program};

/// Start, stop or look at the process that carries out runs
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start it, if it is not running. It resumes every run
    Start {
        /// Be the runtime until stopped, as under a service manager
        #[arg(long)]
        foreground: bool,
    },
    /// Say whether it is running. The exit status is 1 if not
    Status,
    /// Stop it, once writes under way have ended. Runs carry on when it next starts
    Stop,
}

impl Args {
    pub fn launch(&self) -> Launch {
        match self.action {
            Action::Start { foreground: true } => Launch::Foreground,
            Action::Start { foreground: false } => Launch::Background,
            Action::Status | Action::Stop => Launch::Never,
        }
    }

    pub fn only_looks(&self) -> bool {
        matches!(self.action, Action::Status)
    }

    pub async fn run(self, context: &Context) -> Result {
        match self.action {
            Action::Start { foreground: true } => {
                let server = Server::open_service(context.client.home().clone(), program()?).await?;
                let printed = status(context).await;
                server.stopped(crate::give_memory_back).await;
                printed
            }
            Action::Start { foreground: false } | Action::Status => status(context).await,
            Action::Stop => {
                let stopped = context.client.stop().await?;
                context
                    .print(&json!({ "stopped": stopped }), || [if stopped { "stopped" } else { "not running" }.into()])
            }
        }
    }
}

async fn status(context: &Context) -> Result {
    let vitals = match context.client.call(&Status).await {
        Err(ClientError::Absent) => {
            context.print(&json!({ "running": false, "pid": null }), || ["not running".into()])?;
            return Err(Error::Exit(Error::FAILED));
        }
        vitals => vitals?,
    };
    let mut whole = serde_json::to_value(&vitals).unwrap_or_default();
    (whole["running"], whole["started"]) = (true.into(), vitals.started.to_string().into());
    let tenure = match vitals.tenure {
        Tenure::OnDemand => "on demand",
        Tenure::Foreground => "inside another command",
        Tenure::Service => "as a service",
    };
    context.print(&whole, || {
        [
            format!("running {tenure}, {}", if vitals.idle { "idle" } else { "with runs at work or timers set" }),
            format!("pid      {}", vitals.pid),
            format!("version  {}", vitals.version),
            format!("home     {}", vitals.home.display()),
            format!("since    {}", vitals.started),
        ]
    })
}
