//! Adds, lists and removes hooks.
//!
//! Invariant: the store holds where a hook's secret is, and never the secret.

use std::{io::Read, path::PathBuf, sync::Arc};

use plane_effects::Supplies;
use plane_engine::{Clock, PendingId, SystemClock};
use plane_graph::{
    Failure, RunId,
    event::PendingKind,
    text::{decode, shorten, suggest},
};
use plane_store::Document;
use ring::hmac;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Action, Addressee, Door, Hook, KIND, LABEL, Scheme, input, notice::Facts, signature::new_secret};
use crate::{
    Runtime,
    access::check_name,
    api::{Caller, Identity, Request, Role, check_names},
    schema::Schema,
};

const LARGEST_SECRET_FILE: u64 = 16 << 10;

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct HookRow {
    pub name: String,
    /// What it does, in words.
    pub does: String,
    /// Where deliveries go, and how they are signed. None for a hook that sends notices.
    pub url: Option<String>,
    pub signature: Option<Scheme>,
    pub by: Option<String>,
}

impl Runtime {
    fn own_secret_file(&self, hook: &str) -> PathBuf {
        self.home.path().join("hooks").join(hook)
    }

    pub(super) fn hook_keys(&self, hook: &str, door: &Door) -> Result<Vec<hmac::Key>, Failure> {
        let (path, mut bytes) = (door.secret_file.clone().unwrap_or_else(|| self.own_secret_file(hook)), Vec::new());
        let read = match path.is_file() {
            true => {
                std::fs::File::open(&path).and_then(|file| file.take(LARGEST_SECRET_FILE + 1).read_to_end(&mut bytes))
            }
            false => Err(std::io::Error::other("there is no such file on the server")),
        };
        let text = read.map_err(|error| Failure::invalid(error.to_string())).and_then(|length| match length as u64 {
            ..=LARGEST_SECRET_FILE => decode(&bytes),
            _ => {
                Err(Failure::invalid("it is larger than 16 KiB").hint("keep only the secrets in it, one on each line"))
            }
        });
        let keys = text.and_then(|text| door.scheme.keys(&text));
        keys.map_err(|failure| failure.context(format_args!("cannot use {} as a hook's secret", path.display())))
    }

    fn hook_row(&self, name: String, hook: Result<Hook, Failure>) -> HookRow {
        let Ok(Hook { action, by, .. }) = hook else {
            return HookRow { name, does: "nothing, as it is damaged".into(), url: None, signature: None, by: None };
        };
        let what =
            |start: &crate::api::Start| format!("{} {}", start.plugins.first().map_or("", |pin| &pin.name), start.node);
        let does = match &action {
            Action::Start { start, .. } => format!("starts {}", what(start)),
            Action::Notify { start } => format!("starts {} when something waits for a person", what(start)),
            Action::Send { command, to: Addressee::Run(run), .. } => format!("sends {command} to run {run}"),
            Action::Send { command, to: Addressee::Key(key), .. } => {
                format!("sends {command} to the run with the key {key}")
            }
        };
        let signature = action.door().map(|door| door.scheme);
        HookRow {
            url: signature.map(|_| format!("{}/hooks/{name}", self.public_url())),
            name,
            does,
            signature,
            by: Some(by),
        }
    }

    /// A mistake should show now, and not when something comes.
    async fn check_hook(&self, action: &mut Action) -> Result<(), Failure> {
        let (field, is_notice) = (action.door().and_then(|door| door.body_as.clone()), action.door().is_none());
        let secret_file = action.door().and_then(|door| door.secret_file.clone());
        let key = match &*action {
            Action::Start { start, .. } => start.key.as_ref(),
            Action::Send { to: Addressee::Key(key), .. } => Some(key),
            Action::Send { .. } | Action::Notify { .. } => None,
        };
        key.map(|key| input::check_template(key)).transpose()?;
        let Some(start) = action.start() else { return Ok(()) };
        check_names(None, &start.labels)?;
        start.supplies = Supplies::default();
        start.permissions.refuse_variable_secrets()?;
        if start.labels.contains_key(LABEL) {
            return Err(Failure::invalid(format!("a hook sets the label `{LABEL}` itself")).hint("use another"));
        }
        let files = self.settings_for(start).await?.grants.files;
        if let Some(path) = secret_file
            && let Some(grant) = files.iter().find(|grant| grant.exposes(&path))
        {
            let problem =
                format!("`{grant}` would let the plugin reach {}, which holds the hook's secret", path.display());
            return Err(Failure::invalid(problem).hint("move the file out of what is granted"));
        }
        let plugin = self.first_plugin(start).await?;
        let schema = plugin.node(&start.node)?.input.as_ref();
        if let Some(field) = field {
            let (fixed, schema) = (start.input.parse()?, Schema::new(schema));
            let free =
                Vec::from_iter(schema.fields().iter().map(|it| it.name).filter(|name| fixed.get(name).is_none()));
            if !fixed.is_object()
                || !free.contains(&&*field) && (schema.other_fields().is_none() || fixed.get(&field).is_some())
            {
                let problem = format!("`{}` has no free parameter `{}` for the body", start.node, shorten(&field, 80));
                return Err(Failure::invalid(problem).hint(suggest(&field, free)));
            }
        }
        if is_notice {
            let (mut trial, id) = (start.clone(), PendingId { run: RunId::default(), asked: 0 });
            let facts = Facts { id, kind: PendingKind::Approval, plugin: "plugin", summary: "approve", count: 1 };
            let told = self.word_notice(&mut trial, &facts)?;
            let hint = "give it as a flag, in which `{text}`, `{summary}` and `{link}` stand for the notice's";
            let input = input::merge(trial.input.parse()?, told, schema)?;
            plugin.check_input(&start.node, &input).map_err(|failure| failure.hint(hint))?;
        }
        Ok(())
    }
}

#[derive(Debug, Serialize, Deserialize, schemars::JsonSchema)]
pub struct AddHook {
    pub name: String,
    /// A start's nonce and supplies are not used.
    pub action: Action,
    pub replace: bool,
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct AddedHook {
    pub hook: HookRow,
    /// Present if the runtime has just made it. A hook that is replaced keeps its secret.
    pub secret: Option<String>,
}

impl Request for AddHook {
    const NAME: &str = "add-hook";
    const REPEATABLE: bool = false;
    type Item = ();
    type Reply = AddedHook;

    async fn admit(&mut self, runtime: &Arc<Runtime>, by: &Identity) -> Result<(), Failure> {
        match self.action.start() {
            Some(start) => start.admit(runtime, by).await,
            None => Ok(()),
        }
    }

    async fn serve(self, runtime: &Arc<Runtime>, caller: &mut Caller<'_, ()>) -> Result<AddedHook, Failure> {
        let (Self { name, mut action, replace }, store) = (self, &**runtime.engine.store());
        check_name(&name, "a hook")?;
        let _alone = runtime.hooks.changing.lock().await;
        let old = Hook::all(store).await?.into_iter().find(|(taken, _)| taken.eq_ignore_ascii_case(&name));
        if let Some((taken, _)) = old.as_ref().filter(|(taken, _)| !replace || *taken != name) {
            return Err(Failure::error(format!("there is a hook `{taken}` already"))
                .hint("add `--replace`, or choose another name"));
        }
        if let Action::Start { door, .. } | Action::Send { door, .. } = &mut action
            && door.secret_file.is_none()
        {
            door.secret_file = old.as_ref().and_then(|(_, read)| read().ok()?.action.door()?.secret_file.clone());
        }
        runtime.check_hook(&mut action).await?;
        action.tie(store);
        let (own, mut secret) = (runtime.own_secret_file(&name), None);
        if let Some(door) = action.door() {
            if door.secret_file.is_none() && (old.is_none() || !own.exists()) {
                plane_pack::save(&own, format!("{}\n", secret.insert(new_secret())).as_bytes())?;
            }
            runtime.hook_keys(&name, door)?;
        }
        let plugins = action.start().iter().flat_map(|start| &start.plugins).map(|pin| pin.digest).collect();
        let added = old.and_then(|(_, read)| read().ok()).map_or(SystemClock.now(), |old| old.added);
        let hook = Hook { action, by: caller.user.into(), added };
        let body = serde_json::to_vec(&hook).map_err(|error| Failure::invalid(error.to_string()))?.into();
        store.put_document(Document { kind: KIND.into(), name: name.clone(), body, plugins }).await?;
        Ok(AddedHook { hook: runtime.hook_row(name, Ok(hook)), secret })
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListHooks;

impl Request for ListHooks {
    const NAME: &str = "list-hooks";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Vec<HookRow>;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Vec<HookRow>, Failure> {
        let hooks = Hook::all(&**runtime.engine.store()).await?;
        Ok(hooks.into_iter().map(|(name, read)| runtime.hook_row(name, read())).collect())
    }
}

/// The runs that it has started carry on.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct RemoveHook {
    pub name: String,
}

impl Request for RemoveHook {
    const NAME: &str = "remove-hook";
    const REPEATABLE: bool = false;
    type Item = ();
    type Reply = ();

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<(), Failure> {
        let (_alone, store) = (runtime.hooks.changing.lock().await, &**runtime.engine.store());
        let names = Vec::from_iter(Hook::all(store).await?.into_iter().map(|(name, _)| name));
        if !names.contains(&self.name) {
            let unknown = Failure::unknown("hook", &self.name, names.iter().map(String::as_str));
            return Err(Failure { kind: plane_graph::FailureKind::Missing, ..unknown });
        }
        store.delete_document(KIND, &self.name).await?;
        // One that is left opens nothing, and a new hook of this name gets a new one.
        let _ = std::fs::remove_file(runtime.own_secret_file(&self.name));
        Ok(())
    }
}
