//! `plane serve --serverless`.

use std::time::Duration;

use plane_graph::limits::parse_duration;
use plane_server::{
    fleet::check_queue,
    serverless::{Serverless, Settings},
    signalled,
};
use tokio::signal::unix::SignalKind;

use crate::context::{Context, Error, Result, program};

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Serverless")]
pub struct Flags {
    /// Work only during requests, which Cloud Tasks sends. It listens on `$PORT`, on every interface
    #[arg(long, requires_all = ["tasks", "account"])]
    pub serverless: bool,
    /// The Cloud Tasks queue
    #[arg(long, value_name = "projects/P/locations/L/queues/Q", requires = "serverless")]
    tasks: Option<String>,
    /// The service account that tasks come from
    #[arg(long, value_name = "EMAIL", requires = "serverless")]
    account: Option<String>,
    /// How long a task's request may last. The service's own timeout must be no shorter
    #[arg(long, value_name = "DURATION", default_value = "5m", value_parser = parse_duration)]
    deadline: Duration,
    /// How often a task looks for work that nothing has announced
    #[arg(long, value_name = "DURATION", default_value = "1m", value_parser = parse_duration)]
    sweep: Duration,
    /// A queue of runs to serve
    #[arg(long, value_name = "NAME", default_value = plane_store::DEFAULT_QUEUE)]
    queue: Vec<String>,
    /// How long after a process dies its runs are taken over
    #[arg(long, value_name = "DURATION", default_value = "15s", value_parser = parse_duration)]
    lease: Duration,
    #[arg(long, value_name = "URL", default_value = "https://cloudtasks.googleapis.com", hide = true)]
    tasks_api: String,
    #[arg(long, value_name = "URL", default_value = "https://www.googleapis.com/oauth2/v3/certs", hide = true)]
    tasks_keys: String,
}

impl Flags {
    pub async fn serve(self, context: &Context, listen: Option<String>) -> Result {
        let Self { deadline, sweep, queue: queues, lease, tasks_api: api, tasks_keys: keys, .. } = self;
        queues.iter().try_for_each(|queue| check_queue(queue)).map_err(Error::Usage)?;
        let (tasks, account) = (self.tasks.unwrap_or_default(), self.account.unwrap_or_default());
        let settings = Settings { tasks, account, deadline, sweep, api, keys, queues, lease };
        let port = std::env::var("PORT").map(|port| format!("0.0.0.0:{port}"));
        let listen = listen.or(port.ok()).unwrap_or_else(|| "8080".into());
        let service = Serverless::start(context.client.home().clone(), program()?, settings, listen).await?;
        let printed = context.print(&service.listening, || [format!("listening on {}", service.listening.url)]);
        tokio::select! {
            () = signalled(SignalKind::terminate()) => {}
            () = signalled(SignalKind::interrupt()) => {}
        }
        service.stop().await;
        printed
    }
}
