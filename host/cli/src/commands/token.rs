//! `plane token`.

use plane_server::access::{CreateToken, ListTokens, RevokeToken, Role, TokenRow};

use crate::context::{Context, Result};

/// Make, list and revoke the tokens of the HTTP API
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a token and print it, which is the only time that it is shown
    #[command(visible_alias = "add")]
    Create {
        /// The actor of the events that its holder causes
        name: String,
        /// view, run, approve or admin. Each includes view, and admin includes all
        #[arg(long, value_delimiter = ',', default_value = "view")]
        role: Vec<Role>,
        /// How long it lasts, such as 30d [default: until it is revoked]
        #[arg(long, value_name = "DURATION")]
        expires: Option<String>,
    },
    /// List the tokens
    #[command(visible_alias = "list")]
    Ls,
    /// Revoke a token at once, ending its open streams
    #[command(visible_alias = "rm")]
    Revoke { name: String },
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        match self.action.unwrap_or(Action::Ls) {
            Action::Create { name, role, expires } => {
                let new = context.call(&CreateToken { name, roles: role, expires }).await?;
                context.print(&new, || [new.token.clone()])
            }
            Action::Ls => {
                let rows = context.call(&ListTokens).await?;
                let none = "there are no tokens; make one with `plane token create NAME --role ROLE`";
                let width = rows.iter().map(|row| row.name.len()).max().unwrap_or_default();
                context.list(&rows, none, |row| [line(row, width)])
            }
            Action::Revoke { name } => {
                context.call(&RevokeToken { name: name.clone() }).await?;
                context.confirm("revoked", &name)
            }
        }
    }
}

fn line(TokenRow { name, roles, by, created, expires }: &TokenRow, width: usize) -> String {
    let roles = Vec::from_iter(roles.iter().map(|role| role.name())).join(",");
    let until = expires.map(|end| format!(", until {}", end.0)).unwrap_or_default();
    format!("{name:width$}  {roles:11}  made by {by} at {}{until}", created.0)
}
