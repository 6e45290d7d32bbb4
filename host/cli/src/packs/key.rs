//! `plane key`.

use plane_pack::keys::{self, Known};
use serde_json::json;

use crate::{
    context::{Context, Result},
    views::phrases::table,
};

/// Make, list and trust the keys that sign packs
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Make a key to sign with, and print its public half
    New { name: String },
    /// List your keys and those that you trust
    List,
    /// Trust somebody's public key
    Trust {
        key: String,
        /// What to call it
        name: Option<String>,
    },
    /// Stop trusting a key. Its packs stay installed
    Distrust {
        /// The key or its name
        key: String,
    },
}

impl Args {
    pub async fn run(self, context: &Context) -> Result {
        let keys = context.keys();
        match self.action.unwrap_or(Action::List) {
            Action::New { name } => {
                let key = keys.make(&name)?.public();
                context.print(&Known { name, key, own: true }, || [key.to_string()])
            }
            Action::List => {
                let all = keys.own(keys::DEFAULT).and_then(|_| keys.all())?;
                let whose = |known: &Known| if known.own { "yours" } else { "trusted" }.to_owned();
                context.print(&all, || table(all.iter().map(|it| [it.name.clone(), it.key.to_string(), whose(it)])))
            }
            Action::Trust { key, name } => {
                let key = keys.find(&key)?;
                let name = name.unwrap_or_else(|| format!("key-{key:.12}"));
                keys.trust(key, &name)?;
                let line = format!("trusted as `{name}`");
                context.print(&Known { name, key, own: false }, || [line])
            }
            Action::Distrust { key } => {
                let key = keys.find(&key)?;
                keys.distrust(key)?;
                context.print(&json!({ "key": key }), || ["no longer trusted".to_owned()])
            }
        }
    }
}
