//! `plane install` and `plane uninstall`.
//!
//! Invariant: nothing on the shelf changes until the pack has been checked, compiled and agreed to.

use std::path::{Path, PathBuf};

use plane_graph::{Failure, description::Description};
use plane_pack::{
    consent::{Consent, lost_ask},
    first_party, keys,
    manifest::name_from,
    pack::PackFile,
    remote::Location,
    request::{Kind, Request},
    shelf::{Installed, Label},
};
use plane_server::packs::ChangePack;

use super::{
    app, command,
    consent::{self, Answers},
    inspect, list,
    open::{compile, fetch},
    publish,
};
use crate::{
    context::{Context, Error, Result, directory, labelled, say},
    remote, target,
};

/// Install or update a pack, once you have agreed to what it asks for
#[derive(clap::Args)]
pub struct Install {
    /// A pack file, a `.wasm`, a source directory, an HTTPS URL, `REGISTRY/NAME:TAG`, or one of
    /// plane's own packs: agent, deliver, linkcheck, script, tables
    source: String,
    /// Agree without being asked
    #[arg(short, long)]
    yes: bool,
    /// Refuse any file but this one
    #[arg(long, value_name = "sha256:HEX")]
    digest: Option<String>,
    /// Refuse any signer but this one: a public key, or its name in `plane key list`
    #[arg(long, value_name = "KEY")]
    signer: Option<String>,
    /// What to call a lone `.wasm`
    #[arg(long)]
    name: Option<String>,
    /// Add a command of the pack's name, with runs and configuration of its own
    #[arg(long)]
    command: bool,
    /// Where that command goes [default: ~/.local/bin]
    #[arg(long, value_name = "DIR", env = "PLANE_BIN_DIR")]
    bin_dir: Option<PathBuf>,
    #[command(flatten)]
    answers: Answers,
}

impl Install {
    pub async fn run(self, context: &Context) -> Result {
        if self.command {
            remote::refuse("`--command`")?;
        }
        let (source, mut file) = self.fetch(context).await?;
        self.check_pins(context, &file)?;
        let mut plugins = compile(context, &file.pack, true).await?;
        let mut label = Label::of(&file);
        if let (None, [plugin]) = (file.signer, &mut plugins[..]) {
            let own = Some(name_from(&plugin.description.name)).filter(|_| !plugin.description.name.is_empty());
            file = PackFile::read(file.bytes, self.name.as_ref().or(own.as_ref()).unwrap_or(&label.about.name))?;
            label = label_of_plugin(&file, &plugin.description);
            plugin.pin.name = label.about.name.as_str().into();
        } else if self.name.is_some() {
            return Err(Error::Usage(
                Failure::invalid("a pack keeps the name that was signed").hint("leave out `--name`"),
            ));
        }
        let name = label.about.name.clone();
        let earlier = context.find_pack(&name).await?;
        let command = match earlier.as_ref().and_then(|earlier| earlier.command.clone()) {
            None if self.command => Some(command::place(&name, self.bin_dir.as_deref(), context)?),
            kept => kept,
        };
        let consents = self.agree(context, &label, earlier.as_ref())?;

        let pins = plugins.into_iter().map(|plugin| plugin.pin).collect();
        let installed = Installed { label, source, pins, consents, command };
        let (now, file) = (Some(installed.clone()), Some(file.bytes.into()));
        context.change_pack(ChangePack { name: name.clone(), earlier, now, file }).await?;
        if let Some(path) = own_command(&installed).filter(|path| self.command || path.exists()) {
            command::write(path, &name, context)?;
        }
        let how =
            if installed.command.is_some() { format!("{name} --help") } else { format!("plane run {name} --help") };
        let done = format!("installed {}; see `{how}`", installed.label.about.title());
        context.print(&list::row(context, &installed)?, || [done])
    }

    /// Also gives where it came from.
    async fn fetch(&self, context: &Context) -> Result<(String, PackFile)> {
        let source = self.source.trim();
        if first_party::NAMES.contains(&source) {
            let pack = first_party::build(source, &target::cache(context)).await?;
            return Ok(("plane".into(), pack.sign(&context.keys().own(keys::DEFAULT)?)?));
        }
        let location = Location::parse(source, &directory()?)?;
        let file = match &location {
            Location::File(path) if path.is_dir() => publish::build(context, path, keys::DEFAULT).await?,
            _ => fetch(&location).await?,
        };
        Ok((location.to_string(), file))
    }

    fn check_pins(&self, context: &Context, file: &PackFile) -> Result {
        let refuse =
            |why: String| Err(Failure::invalid(why).hint("check where it came from; nothing was installed").into());
        let digits = |digest: &str| digest.trim().to_ascii_lowercase().replace("sha256:", "");
        if self.digest.as_ref().is_some_and(|pinned| digits(pinned) != digits(&file.digest)) {
            return refuse(format!("its digest is {}, not the one that you gave", file.digest));
        }
        match self.signer.as_ref().map(|key| context.keys().find(key)).transpose().map_err(Error::Usage)? {
            Some(pinned) if file.signer != Some(pinned) => {
                refuse(format!("its signer is {}, not the one that you gave", inspect::signer(context, file.signer)?))
            }
            _ => Ok(()),
        }
    }

    fn agree(&self, context: &Context, label: &Label, earlier: Option<&Installed>) -> Result<Vec<Consent>> {
        let (by, name) = (context.client.user(), &label.about.name);
        let before = earlier.map(|earlier| &earlier.consents[..]).unwrap_or_default();
        let (mut consents, mut new, mut is_more) = (Vec::new(), Vec::new(), earlier.is_none());
        for request in label.about.grants.iter().flatten() {
            let carried = Consent::carried_over(before, request);
            new.push(earlier.is_some() && carried.is_none());
            is_more |= carried.is_none() && !request.optional;
            consents.push(carried.unwrap_or_else(|| Consent::offered(request, by)));
        }
        self.answers.apply(&mut consents, by)?;

        let mut lines = inspect::heading(context, label)?;
        lines.extend(earlier.map(|earlier| format!("Replaces: {}", earlier.label.about.title())));
        lines.extend(inspect::requests(&consents, &new));
        let dropped = before.iter().filter(|old| consents.iter().all(|it| !it.request.covers(&old.request)));
        lines.extend(dropped.map(|old| format!("It no longer asks to: {}", old.request.words())));
        if let Some(unasked) = lost_ask(before, &consents) {
            lines.push(format!("DANGER: You would no longer be asked each time before it may: {}", unasked.words()));
            is_more = true;
        }
        let former_signer = earlier.and_then(|earlier| earlier.label.signer).filter(|key| Some(*key) != label.signer);
        if let Some(key) = former_signer {
            lines.push(format!("DANGER: The installed version has another signer: {key}."));
            lines.push("This one would take over its grants and configuration.".into());
        } else if earlier.is_none() && app::home_of(context.client.home().path(), name).exists() {
            lines.push(format!("It takes over the configuration that an earlier `{name}` left."));
        }
        consent::show(lines);

        if !is_more && earlier.is_some_and(|earlier| earlier.label.has_source_of(label)) {
            return Ok(consents);
        }
        let is_trusted = label.signer.map(|key| context.keys().knows(key)).transpose()?.flatten().is_some();
        let refusal = match (self.yes, consent::has_terminal()) {
            (true, _) if former_signer.is_some() && self.signer.is_none() && !is_trusted => {
                Failure::invalid(format!("`{name}` was signed by another key until now, which `--yes` does not cover"))
                    .hint("if you expect the new key, name it with `--signer KEY`, or `plane key trust` it")
            }
            (true, _) => return Ok(consents),
            (false, true) if consent::confirm(&mut consents, &new, by) => return Ok(consents),
            (false, true) => Failure::error("nothing was installed"),
            (false, false) => {
                Failure::invalid(format!("installing `{name}` needs your consent, and there is no terminal"))
                    .hint("agree with `--yes`; `--deny`, `--ask` and `--narrow` allow less")
            }
        };
        Err(refusal.into())
    }
}

/// The command of a server's pack is a path on the server.
fn own_command(installed: &Installed) -> Option<&Path> {
    installed.command.as_deref().filter(|_| !remote::is_chosen())
}

/// A lone plugin's description stands in for a manifest.
fn label_of_plugin(file: &PackFile, description: &Description) -> Label {
    let request = |written: &String| {
        let (key, what) = written.split_once('=')?;
        let kind = Kind::ALL.into_iter().find(|kind| kind.key() == key)?;
        let request = Request { kind, what: what.into(), reason: "none given".into(), optional: false };
        request.check().is_ok().then_some(request)
    };
    let mut label = Label::of(file);
    let short = |text: &Option<String>, most| text.as_ref().map(|text| plane_graph::text::shorten(text, most));
    (label.about.version, label.about.description) =
        (short(&description.version, 60), short(&description.description, 1000));
    label.about.grants = description.grants.as_ref().map(|grants| grants.iter().filter_map(request).collect());
    label
}

/// Remove a pack, its consent and its command. Its runs stay readable and resumable
#[derive(clap::Args)]
pub struct Uninstall {
    name: String,
}

impl Uninstall {
    pub async fn run(self, context: &Context) -> Result {
        let installed = context.get_pack(&self.name).await?;
        if let Some(path) = own_command(&installed) {
            command::remove(path, &self.name, context)?;
        }
        let (name, earlier) = (self.name.clone(), Some(installed.clone()));
        context.change_pack(ChangePack { name, earlier, now: None, file: None }).await?;
        let home = app::home_of(context.client.home().path(), &self.name);
        if home.exists() && !remote::is_chosen() {
            let home = plane_graph::text::shell_word(&Path::to_string_lossy(&home));
            say(&labelled("note", &format!("its command's runs are kept: `PLANE_HOME={home} plane ls`")));
        }
        context.print(&list::row(context, &installed)?, || [format!("uninstalled {}", installed.label.about.title())])
    }
}
