//! Packs as targets: installed, in a file, or still in their source directory.
//!
//! Invariant: a pack's requests grant nothing until a person has agreed to them. Only a source
//! directory, whose build has run unconfined anyway, gets what is tied to its parameters unasked.

use std::{collections::BTreeMap, fs::File, io::Read, path::Path};

use plane_graph::{
    Digest, Failure,
    description::NodeType,
    event::Pin,
    pack::{self, Terms},
    text::{shorten, suggest},
};
use plane_pack::{
    Project, Purpose, archive,
    carried::Files,
    consent::{self, Consent, Occasion},
    pack::{Pack, PackFile, is_wasm},
    remote::Location,
    shelf::Label,
};
use plane_server::{
    api::{AddPlugin, FindPlugin, Plugin, Start},
    packs::{Agreed, OpenPack},
    permissions::Permissions,
};

use super::app;
use crate::{
    context::{Context, Error, Result, directory, labelled, say},
    target::{self, Target},
    views::text::safe,
};

pub struct Packed {
    pub label: Label,
    pub consents: Vec<Consent>,
    pub is_installed: bool,
}

fn note(text: &str) {
    say(&labelled("note", text));
}

impl Target {
    /// None for a lone `.wasm`, and for a project that needs nothing of a pack.
    pub async fn load_pack(context: &Context, path: &Path) -> Result<Option<Self>> {
        let (text, shelf) = (path.to_string_lossy(), context.shelf());
        let is_own = app::current().is_some_and(|app| app.name == text);
        if let Some(installed) =
            if is_own { Some(shelf.get(&text)?) } else { shelf.find(&text)? }.filter(|_| !crate::remote::is_chosen())
        {
            if !is_own && path.exists() {
                note(&format!("this is the installed pack `{text}`; for the one here, write `./{text}`"));
            }
            let plugins = context.call(&OpenPack::of(&installed)).await?;
            return Self::of(
                plugins,
                Packed { label: installed.label, consents: installed.consents, is_installed: true },
            );
        }
        if path.is_dir() {
            return Self::load_project(context, &Project::open(path)?).await;
        }
        let mut start = [0; 2];
        let may_be_pack = path.extension().is_none_or(|extension| extension != "wasm") && path.is_file();
        let is_pack = may_be_pack && File::open(path).and_then(|mut it| it.read_exact(&mut start)).is_ok();
        if !(is_pack && archive::is_pack(&start) || text.contains("://")) {
            return Ok(None);
        }
        let file = fetch(&Location::parse(&text, &directory()?)?).await?;
        let name = &file.pack.about.name;
        if shelf.find(name)?.is_some_and(|installed| !installed.label.has_source_of(&Label::of(&file))) {
            let message = format!("it takes the name of the installed pack `{name}`, and is not by the same signer");
            let hint = format!("it would get that pack's configuration; `plane uninstall {name}` frees the name");
            return Err(Failure::invalid(message).hint(hint).into());
        }
        let plugins = compile(context, &file.pack, false).await?;
        Self::of(plugins, Packed { label: Label::of(&file), consents: Vec::new(), is_installed: false })
    }

    async fn load_project(context: &Context, project: &Project) -> Result<Option<Self>> {
        if project.manifest.only_names() {
            return Ok(None);
        }
        let mut pack = Pack::assemble(project, Purpose::Quick, &target::cache(context)).await?;
        // An author may try any node.
        pack.about.entry.clear();
        let tied = pack.requests().iter().filter(|request| request.parameter().is_some());
        let consents = tied.map(|request| Consent::offered(request, "")).collect();
        let dependencies = pack.dependencies.iter().map(Label::of).collect();
        let label = Label { about: pack.about.clone(), digest: None, signer: None, dependencies };
        let target = Self::of(compile(context, &pack, false).await?, Packed { label, consents, is_installed: false })?;
        let place = target::cache(context).directory().join(project.slot("members"));
        let members = pack.members()?.into_iter().map(|(name, wasm)| (format!("{name}.wasm"), Vec::from(wasm).into()));
        let members = Files(members.collect());
        members.write_into(&place)?;
        let files = members.0.iter().map(|(name, _)| place.join(name)).collect();
        Ok(target.map(|target| Self { files, ..target }))
    }

    fn of(plugins: Vec<Plugin>, pack: Packed) -> Result<Option<Self>> {
        let mut plugins = plugins.into_iter();
        let main = plugins.next().ok_or_else(|| Failure::invalid("the pack has no plugin"))?;
        Ok(Some(Self { main, others: plugins.collect(), files: Vec::new(), pack: Some(pack), is_offered: false }))
    }

    pub fn plugins(&self) -> impl Iterator<Item = &Plugin> {
        [&self.main].into_iter().chain(&self.others)
    }

    /// The nodes that a person may start.
    pub fn entries(&self) -> impl Iterator<Item = (&Plugin, &NodeType)> {
        self.plugins().filter(|plugin| !pack::is_dependency(&plugin.pin.name)).flat_map(|plugin| {
            let nodes = plugin.description.nodes.iter().filter(|node| plugin.description.is_entry(&node.name));
            nodes.map(move |node| (plugin, node))
        })
    }

    /// Makes the plugin of the entry node `name` the main one, and gives the node's own name.
    pub fn turn_to(&mut self, name: Option<&str>) -> Result<Option<String>> {
        let Some(pack) = &self.pack else { return Ok(name.map(String::from)) };
        let (entries, title) = (Vec::from_iter(self.entries()), &pack.label.about.name);
        let is_meant = |(plugin, node): &&(&Plugin, &NodeType)| match name.map(|name| name.replace('-', "_")) {
            Some(name) => [&node.name, &qualified(plugin, node)].iter().any(|it| it.replace('-', "_") == name),
            None => {
                entries.len() == 1 || plugin.pin.name == *title && plugin.description.entry.as_ref() == Some(&node.name)
            }
        };
        let Some((plugin, node)) = entries.iter().find(is_meant) else {
            let failure = match name {
                Some(name) => Failure::invalid(format!("`{title}` has no entry node `{}`", shorten(name, 100))),
                None => Failure::invalid(format!("`{title}` has several entry nodes; name the one to run")),
            };
            let known = entries.iter().map(|(_, node)| node.name.as_str());
            return Err(Error::Usage(failure.hint(suggest(name.unwrap_or_default(), known))));
        };
        let (pin, node) = (plugin.pin.clone(), node.name.clone());
        if let Some(other) = self.others.iter_mut().find(|other| other.pin == pin) {
            std::mem::swap(other, &mut self.main);
        }
        Ok(Some(node))
    }

    /// Adds what was agreed to for the pack to the grants of `start`, and says whose run it is.
    pub fn apply_consent(&self, start: &mut Start) -> Result {
        let Some(Packed { label, consents, is_installed }) = &self.pack else { return Ok(()) };
        let flags = &start.permissions.grants;
        if let Some(terms) = &self.main.description.pack {
            warn_of_useless(terms, &start.permissions, &label.about.name)?;
        }
        let is_given = |consent: &&Consent| {
            let is_secret = consent.request.kind == plane_pack::request::Kind::Secret;
            is_secret
                && consent.request.secret().is_ok_and(|it| flags.secrets.iter().any(|given| given.name == it.name))
        };
        let consents = Vec::from_iter(consents.iter().filter(|consent| !is_given(consent)).cloned());
        let is_tied = consents.iter().any(|consent| consent.request.parameter().is_some());
        let input = if is_tied { start.input.parse()? } else { serde_json::Value::Null };
        let occasion = Occasion { input: &input, directory: &directory()?, variable: &|name| std::env::var(name).ok() };
        let (mut grants, left_out) = consent::grants(&consents, &occasion).map_err(Error::Usage)?;
        left_out.iter().for_each(|why| note(why));
        if label.digest.is_some() && !is_installed && label.about.grants.iter().flatten().any(|it| !it.optional) {
            note("a pack that is not installed gets only what flags grant it");
        }
        grants.extend(std::mem::take(&mut start.permissions.grants));
        start.permissions.grants = grants;
        if let Some(digest) = &label.digest {
            start.agreed = Some(Agreed { pack: label.about.name.clone(), consents });
            start.labels.extend(BTreeMap::from([("pack".into(), format!("{}@{digest:.19}", label.about.name))]));
        }
        Ok(())
    }
}

/// As in `plugin/node`.
pub fn qualified(plugin: &Plugin, node: &NodeType) -> String {
    format!("{}/{}", plugin.pin.name.rsplit(':').next().unwrap_or_default(), node.name)
}

fn warn_of_useless(terms: &Terms, flags: &Permissions, name: &str) -> Result {
    let (given, kept) = (&flags.grants, terms.limit(&flags.grants)?);
    let files = given.files.iter().filter(|it| !kept.files.iter().any(|part| part.host.starts_with(&it.host)));
    let net = given.net.iter().filter(|it| kept.net.iter().all(|part| part.scope.intersect(&it.scope).is_none()));
    let env = given.env.iter().filter(|it| !kept.env.contains(it)).map(|it| it.name.clone());
    let secrets = given.secrets.iter().filter(|it| !kept.secrets.contains(it)).map(|it| it.name.clone());
    let (files, net) = (files.map(|it| it.host.display().to_string()), net.map(|it| it.scope.to_string()));
    for what in files.chain(net).chain(env).chain(secrets) {
        note(&format!("`{name}` does not ask for `{what}`, so it does not get it"));
    }
    Ok(())
}

pub async fn fetch(location: &Location) -> Result<PackFile> {
    let read = PackFile::read(location.fetch().await?, &location.stem());
    Ok(read.map_err(|failure| failure.context(format_args!("`{location}`")))?)
}

/// Gives the runtime the pack's plugins, and checks the manifest against what they offer.
pub async fn compile(context: &Context, pack: &Pack, shows_progress: bool) -> Result<Vec<Plugin>> {
    let (members, mut plugins) = (pack.members()?, Vec::new());
    for (number, (name, wasm)) in members.iter().enumerate() {
        let placed = |failure: Failure| failure.context(format_args!("the plugin `{name}`"));
        if !is_wasm(wasm) {
            return Err(placed(Failure::invalid("it is not WebAssembly")).into());
        }
        let (digest, file_stem) = (Digest::of(wasm), String::new());
        let plugin = match context.call(&FindPlugin { digest, file_stem: file_stem.clone() }).await? {
            Some(plugin) => plugin,
            None => {
                if shows_progress {
                    say(&safe(&format!(
                        "[{}/{}] compiling {name} ({} KiB)",
                        number + 1,
                        members.len(),
                        wasm.len() >> 10
                    )));
                }
                let added = context.client.call(&AddPlugin { wasm: wasm.clone().into(), file_stem }).await;
                added.map_err(|error| placed(error.into()))?
            }
        };
        let description = &plugin.description;
        let mut entries = description.pack.iter().flat_map(|terms| terms.entries.iter().flatten());
        if let Some(entry) = entries.find(|entry| description.node(entry).is_none()) {
            let failure = Failure::invalid(format!("it has no node `{}` to be an entry", shorten(entry, 100)));
            return Err(placed(failure.hint(suggest(entry, description.nodes.iter().map(|it| &*it.name)))).into());
        }
        plugins.push(Plugin { pin: Pin { name: name.into(), digest }, ..plugin });
    }
    Ok(plugins)
}
