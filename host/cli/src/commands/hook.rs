//! `plane hook`.

use std::path::PathBuf;

use plane_graph::{Failure, limits::parse_duration};
use plane_server::{
    api::FindRun,
    hooks::{Action as Does, AddHook, Addressee, Door, HookRow, ListHooks, RemoveHook, Scheme},
};

use super::{run::Plan, schedule::check_secrets};
use crate::context::{Context, Error, Result, labelled, say};

/// Have webhooks start runs or wake nodes, and tell people when something waits for them
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Start a run for each delivery. After the name, it takes what `plane run` does; the body gives the other parameters
    #[command(visible_alias = "add")]
    Start {
        #[command(flatten)]
        name: Name,
        #[command(flatten)]
        plan: Box<Plan>,
        /// Give each run a key from the body, such as 'order-{order.id}'. Deliveries with one key start one run
        #[arg(long, value_name = "TEMPLATE")]
        key: Option<String>,
        #[command(flatten)]
        door: DoorFlags,
    },
    /// Send a command to a run for each delivery
    #[command(group = clap::ArgGroup::new("addressee").required(true))]
    Send {
        #[command(flatten)]
        name: Name,
        /// The command, whose input is the body
        command: String,
        /// A run's id, the start of one, or `last`
        #[arg(long, value_name = "RUN", group = "addressee")]
        to: Option<String>,
        /// The run whose key the body gives, such as 'order-{order.id}'
        #[arg(long, value_name = "TEMPLATE", group = "addressee")]
        to_key: Option<String>,
        #[command(flatten)]
        door: DoorFlags,
    },
    /// Start a run when something waits for a person. In its parameters, {text}, {summary} and {link} are filled in
    Notify {
        #[command(flatten)]
        name: Name,
        #[command(flatten)]
        plan: Box<Plan>,
    },
    /// List the hooks
    #[command(visible_alias = "list")]
    Ls,
    /// Remove a hook. Its runs carry on
    #[command(visible_alias = "remove")]
    Rm { name: String },
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct Name {
    name: String,
    /// Take the place of the hook of this name, if there is one, and keep its secret
    #[arg(long)]
    replace: bool,
}

#[derive(clap::Args)]
#[command(about = None, long_about = None)]
struct DoorFlags {
    /// How deliveries are signed
    #[arg(long, value_enum, ignore_case = true, default_value_t = Signature::Standard)]
    signature: Signature,
    /// A file on the server with the sender's secret, or several on a line each [default: make one]
    #[arg(long, value_name = "FILE")]
    signature_key: Option<PathBuf>,
    /// How far a delivery's signed time may be from the server's [default: 5m]
    #[arg(long, value_name = "DURATION")]
    window: Option<String>,
    /// Give the whole body to this one parameter
    #[arg(long, value_name = "FIELD")]
    body_as: Option<String>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Signature {
    /// Standard Webhooks, and Svix
    Standard,
    /// X-Hub-Signature-256
    Github,
}

impl DoorFlags {
    fn resolve(self) -> Result<Door> {
        let window = match (self.signature, self.window) {
            (Signature::Github, Some(_)) => Err(Failure::invalid("GitHub signs no time").hint("leave the flag out")),
            (_, window) => parse_duration(window.as_deref().unwrap_or("5m")),
        };
        let window = window.map_err(|failure| Error::Usage(failure.context("`--window`")))?;
        let scheme = match self.signature {
            Signature::Standard => Scheme::Standard,
            Signature::Github => Scheme::Github,
        };
        // A link stays one, since that is how a mounted secret is changed.
        let secret_file = self.signature_key.map(|file| crate::context::directory().map(|here| here.join(file)));
        Ok(Door { scheme, window, secret_file: secret_file.transpose()?, body_as: self.body_as })
    }
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let prepare = async |plan: Box<Plan>| {
            let start = plan.prepare_part(context).await?;
            start.iter().try_for_each(check_secrets).map(|()| start)
        };
        let (Name { name, replace }, action) = match self.action.unwrap_or(Action::Ls) {
            Action::Start { name, plan, key, door } => {
                let (door, Some(mut start)) = (door.resolve()?, prepare(plan).await?) else { return Ok(()) };
                start.key = key;
                (name, Does::Start { start, door })
            }
            Action::Notify { name, plan } => {
                let Some(start) = prepare(plan).await? else { return Ok(()) };
                (name, Does::Notify { start })
            }
            Action::Send { name, command, to, to_key, door } => {
                let to = match to {
                    Some(run) => Addressee::Run(context.call(&FindRun(run)).await?),
                    None => Addressee::Key(to_key.unwrap_or_default()),
                };
                (name, Does::Send { command, to, door: door.resolve()? })
            }
            Action::Rm { name } => {
                context.call(&RemoveHook { name: name.clone() }).await?;
                return context.confirm("removed", &name);
            }
            Action::Ls => {
                let none = "there are no hooks; add one with `plane hook start`, `send` or `notify`";
                return context.list(&context.call(&ListHooks).await?, none, lines);
            }
        };
        let added = context.call(&AddHook { name, action, replace }).await?;
        let secret = added.secret.as_ref().map(|secret| format!("  secret  {secret}"));
        context.print(&added, || lines(&added.hook).chain(secret))?;
        if added.secret.is_some() && !context.json {
            say(&labelled(
                "note",
                "give the sender the URL and the secret; deliveries arrive while `plane serve` runs",
            ));
        }
        Ok(())
    }
}

fn lines(row: &HookRow) -> impl Iterator<Item = String> {
    [format!("{}: {}", row.name, row.does)].into_iter().chain(row.url.as_ref().map(|url| format!("  url     {url}")))
}
