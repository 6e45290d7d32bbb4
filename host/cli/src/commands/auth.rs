//! `plane auth`. Logins are files in the home, which the runtime reads for each request.

use plane_effects::tools::{LoginStatus, ToolServer};
use plane_graph::Failure;
use serde_json::json;

use super::tools::config;
use crate::context::{Context, Error, Result, labelled, say};

/// Log in to MCP servers, and out again
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Log in through a browser, and keep the tokens for nodes that are granted the server
    Login {
        /// Its name in `config.toml`
        server: String,
        /// Ask for this scope too, beside those of the last login
        #[arg(long)]
        scope: Vec<String>,
        /// Only print the address to visit
        #[arg(long)]
        no_browser: bool,
    },
    /// Show the logins, without their tokens
    Status {
        /// Only this server's. The exit status is 1 if there is none
        server: Option<String>,
    },
    /// Forget a login, and have its issuer revoke it
    Logout {
        /// Its name in `config.toml`
        server: String,
    },
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let (config, home) = (config(context)?, context.client.home().path());
        let named = |name: &str| config.tool_server(name).map_err(Error::Usage);
        match self.action.unwrap_or(Action::Status { server: None }) {
            Action::Login { server, scope, no_browser } => {
                let server = named(&server)?;
                let login = server.begin_login(home, &scope).await?;
                say(&labelled("visit", login.url.as_str()));
                if !no_browser {
                    // The address has been printed, for wherever no browser opens.
                    _ = open::that_detached(login.url.as_str());
                }
                login.finish().await?;
                show(context, &[server])
            }
            Action::Status { server: None } => {
                show(context, &Vec::from_iter(config.tool_servers().iter().filter(|it| it.login_address().is_some())))
            }
            Action::Status { server: Some(name) } => match named(&name)? {
                server if server.login_status(home)?.is_some() => show(context, &[server]),
                _ => Err(Failure::error(format!("there is no login to `{name}`"))
                    .hint(format!("make one with `plane auth login {name}`"))
                    .into()),
            },
            Action::Logout { server } => {
                let was_in = named(&server)?.log_out(home).await?;
                let text = if was_in { "logged out" } else { "was not logged in" };
                context.print(&json!({ "server": server, "logged_out": was_in }), || [format!("{server}: {text}")])
            }
        }
    }
}

fn show(context: &Context, servers: &[&ToolServer]) -> Result {
    if servers.is_empty() && !context.json {
        say("no server in config.toml takes a login");
    }
    let logins = servers.iter().map(|server| Ok((&server.name, server.login_status(context.client.home().path())?)));
    let logins: Vec<_> = logins.collect::<Result<_>>()?;
    let rows = Vec::from_iter(logins.iter().map(|(server, login)| json!({ "server": server, "login": login })));
    context.print(&rows, || {
        logins
            .iter()
            .map(|(server, login)| format!("{server}: {}", login.as_ref().map_or("not logged in".into(), describe)))
    })
}

fn describe(LoginStatus { issuer, scopes, expires, renews }: &LoginStatus) -> String {
    let scopes = if scopes.is_empty() { String::new() } else { format!(" for {}", scopes.join(" ")) };
    let lasts = match expires {
        _ if *renews => ", renewed as needed".into(),
        Some(time) => format!(", until {time}"),
        None => String::new(),
    };
    format!("logged in at {issuer}{scopes}{lasts}")
}
