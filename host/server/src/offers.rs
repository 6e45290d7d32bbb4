//! What anyone with the role `run` may start: installed packs, and the plugins that `config.toml` exposes.
//!
//! Invariant: nothing in a caller's input, directory or environment adds to an offer's grants. They are
//! a pack's consents, or a plugin's standing grants.

use std::{
    collections::{BTreeSet, HashMap},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use plane_effects::Supplies;
use plane_engine::LoadedPlugin;
use plane_graph::{
    Digest, Failure, Json, RunId,
    description::NodeType,
    event::{Pin, Settings},
    grants::Grants,
    pack,
    text::{shorten, suggest},
};
use plane_pack::{
    consent::{self, Consent, Occasion},
    shelf::{Installed, Shelf},
};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Runtime,
    access::{Identity, admins_only},
    api::{Caller, Request, Role, Start},
    config::Exposure,
    packs::Agreed,
    runtime::complain,
};

/// [`Start::offered`] starts one.
#[derive(Clone, Debug, Serialize, Deserialize, JsonSchema)]
pub struct Offer {
    pub name: String,
    pub version: Option<String>,
    pub description: Option<String>,
    /// Of its main plugin.
    pub digest: Digest,
    /// The nodes that can be started, with their schemas.
    pub nodes: Vec<NodeType>,
    /// The one that starts if none is named.
    pub entry: Option<String>,
    /// A plain command, whose input is the array of its arguments.
    pub command: bool,
    /// The `mcp` table of its default configuration, which names its prompts and resources.
    pub mcp: serde_json::Value,
}

/// For each exposed file, a state of it, and its digest and real path in that state.
#[derive(Default)]
pub(crate) struct ExposedFiles(Mutex<HashMap<PathBuf, (FileState, Digest, PathBuf)>>);

/// The inode, the size and the time of the last change.
type FileState = [i64; 4];

struct Opened {
    name: String,
    /// The main one first.
    plugins: Vec<(Pin, Arc<LoadedPlugin>)>,
    exposure: Exposure,
    installed: Option<Installed>,
    source: Option<PathBuf>,
}

impl Opened {
    /// Each with the position of its plugin. The first of a name counts.
    fn nodes(&self) -> impl Iterator<Item = (usize, &NodeType)> {
        let own = self.plugins.iter().enumerate().filter(|(_, (pin, _))| !pack::is_dependency(&pin.name));
        let entries = own.flat_map(|(index, (_, plugin))| {
            let description = plugin.description();
            description.nodes.iter().filter(|node| description.is_entry(&node.name)).map(move |node| (index, node))
        });
        let mut seen = BTreeSet::new();
        entries.filter(move |&(index, node)| {
            self.exposure.has(&node.name, self.is_entry(index, &node.name)) && seen.insert(&node.name)
        })
    }

    /// Whether it is meant to be started, given that its pack's terms let it be.
    fn is_entry(&self, plugin: usize, node: &str) -> bool {
        let main = self.plugins[0].1.description();
        match &main.entry {
            _ if main.pack.as_ref().is_some_and(|terms| terms.entries.is_some()) => true,
            Some(entry) => plugin == 0 && entry == node,
            None => self.installed.is_some() || main.nodes.len() == 1,
        }
    }

    fn entry(&self) -> Option<&str> {
        let (declared, is_alone) =
            (self.plugins.first()?.1.description().entry.as_ref(), self.nodes().nth(1).is_none());
        self.nodes().map(|(_, node)| &node.name).find(|&name| is_alone || declared == Some(name)).map(String::as_str)
    }

    fn offer(&self) -> Offer {
        let main = self.plugins.first().map(|(_, plugin)| plugin.description());
        let about = self.installed.as_ref().map(|installed| &installed.label.about);
        Offer {
            name: self.name.clone(),
            version: about.and_then(|it| it.version.clone()).or_else(|| main?.version.clone()),
            description: about.and_then(|it| it.description.clone()).or_else(|| main?.description.clone()),
            digest: self.plugins.first().map(|(pin, _)| pin.digest).unwrap_or_default(),
            nodes: self.nodes().map(|(_, node)| node.clone()).collect(),
            entry: self.entry().map(String::from),
            command: main.is_some_and(|main| main.command),
            mcp: main.map(crate::mcp::declared).unwrap_or_default(),
        }
    }

    /// Gives `start` its plugins and, before any grants of its own, what the pack was allowed.
    fn fill(&self, start: &mut Start) -> Result<(), Failure> {
        let named = if start.node.is_empty() { self.entry().unwrap_or_default() } else { &start.node };
        let alike = || self.nodes().find(|(_, node)| node.name.replace('-', "_") == named.replace('-', "_"));
        let (main, node) = self.nodes().find(|(_, node)| node.name == named).or_else(alike).ok_or_else(|| {
            let problem = match named {
                "" => format!("`node`: `{}` offers several, so name one", self.name),
                named => format!("`node`: `{}` offers no node `{}`", self.name, shorten(named, 100)),
            };
            Failure::invalid(problem).hint(suggest(named, self.nodes().map(|(_, node)| node.name.as_str())))
        })?;
        start.plugins = self.plugins.iter().map(|(pin, _)| pin.clone()).collect();
        start.plugins.swap(0, main);
        (start.node, start.source, start.directory, start.agreed) =
            (node.name.clone(), self.source.clone(), None, None);
        let Some(Installed { label, consents, .. }) = &self.installed else { return Ok(()) };

        let consents = Vec::from_iter(consents.iter().filter(|consent| stands_alone(consent)).cloned());
        let variable = |name: &str| std::env::var(name).ok();
        let occasion = Occasion { input: &serde_json::Value::Null, directory: Path::new("/"), variable: &variable };
        let (mut grants, _) = consent::grants(&consents, &occasion)?;
        start.supplies.secrets.extend(Supplies::from_variables(&grants)?.secrets);
        grants.extend(std::mem::take(&mut start.permissions.grants));
        start.permissions.grants = grants;
        start.agreed = Some(Agreed { pack: self.name.clone(), consents });
        start.labels.extend(label.digest.iter().map(|digest| ("pack".into(), format!("{}@{digest:.19}", self.name))));
        Ok(())
    }
}

/// Whether it means the same whatever the input, and wherever a run is started.
fn stands_alone(consent: &Consent) -> bool {
    let request = consent.granted();
    request.parameter().is_none() && (!request.kind.is_files() || request.what.starts_with(['/', '~']))
}

impl Runtime {
    fn offered_names(&self) -> Result<BTreeSet<String>, Failure> {
        let (config, installed) = (self.config()?, Shelf::of(self.home.path()).names());
        let installed = installed.into_iter().filter(|name| config.exposure(name) != Some(&Exposure::Nothing));
        Ok(installed.chain(config.exposed().map(String::from)).collect())
    }

    async fn open_offer(&self, name: &str) -> Result<Opened, Failure> {
        let (config, installed) = (self.config()?, Shelf::of(self.home.path()).find(name)?);
        let exposure = config.exposure(name).cloned().or(installed.is_some().then_some(Exposure::Entries));
        let Some(exposure) = exposure.filter(|exposure| *exposure != Exposure::Nothing) else {
            let hint = match self.offered_names()? {
                names if names.is_empty() => {
                    "its operator can install a pack, or `expose` a plugin in config.toml".into()
                }
                names => suggest(name, names.iter().map(String::as_str)),
            };
            return Err(Failure::missing(format!("there is no `{}` on offer here", shorten(name, 100))).hint(hint));
        };
        let (pins, source) = match (&installed, config.exposed_file(name)) {
            (Some(installed), _) => (self.open_installed(installed).await?, None),
            (None, Some(path)) => {
                let (digest, source) = self.read_exposed(path).await?;
                (vec![Pin { name: name.into(), digest }], Some(source))
            }
            (None, None) => {
                return Err(Failure::error(format!("`{name}` is exposed, but is not installed and has no `path`"))
                    .hint(format!("in config.toml, under `[plugins.{name}]`, add `path = \"/its/file.wasm\"`")));
            }
        };
        let mut plugins = Vec::new();
        for pin in pins {
            plugins.push((pin.clone(), self.engine.plugin(pin.digest).await?));
        }
        let opened = Opened { name: name.into(), plugins, exposure, installed, source };
        if opened.nodes().next().is_none() {
            let failure = Failure::error(format!("`{name}` has no entry node, nor one that its `expose` names"));
            return Err(failure.hint(format!("in config.toml, under `[plugins.{name}]`, write `expose = [\"NODE\"]`")));
        }
        Ok(opened)
    }

    /// Adds the file to the store if it has changed, and gives its real path too.
    async fn read_exposed(&self, path: &Path) -> Result<(Digest, PathBuf), Failure> {
        let unreadable = |error| {
            Failure::error(format!("cannot read the exposed plugin {}: {error}", path.display()))
                .hint("its `path` in config.toml must name a `.wasm` file")
        };
        let file = path.metadata().map_err(unreadable)?;
        let state = [file.ino().cast_signed(), file.size().cast_signed(), file.ctime(), file.ctime_nsec()];
        let known = self.exposed_files.0.lock().get(path).cloned().filter(|(was, ..)| *was == state);
        if let Some((_, digest, real)) = known
            && self.store.keep_plugin(digest).await?
        {
            return Ok((digest, real));
        }
        let real = path.canonicalize().map_err(unreadable)?;
        let wasm = tokio::fs::read(&real).await.map_err(unreadable)?;
        let digest = self.engine.add_plugin(wasm.into()).await?.pin("").digest;
        self.exposed_files.0.lock().insert(path.into(), (state, digest, real.clone()));
        Ok((digest, real))
    }

    /// Fills in a start that names an offer.
    pub(crate) async fn fill_offered(&self, start: &mut Start) -> Result<(), Failure> {
        match start.offer.take() {
            Some(name) => self.open_offer(&name).await?.fill(start),
            None => Ok(()),
        }
    }

    /// Refuses to let anyone but an admin steer a run that they could not have started as it is, or set
    /// `limits` above its own. They can supply no secret, so this gives those that a start of it would get.
    pub(crate) async fn check_steering(
        &self,
        run: RunId,
        by: &Identity,
        limits: &[String],
    ) -> Result<Supplies, Failure> {
        if by.is_admin() {
            return Ok(Supplies::default());
        }
        let outline = self.engine.outline(self.top_of(run).await?, true).await?;
        let (summary, latest) = (&outline.facts.summary, outline.facts.configurations.last());
        let mut own: Settings = outline.log.value(latest.copied().unwrap_or_default()).await?;
        let mut start = Start::offered(pack::owner(&summary.plugin), &*summary.node, Json::null());
        let is_offered = self.fill_offered(&mut start).await.is_ok() && start.plugins[0].name == summary.plugin;
        if !is_offered {
            return Err(admins_only("run", "steer a run of something that is not on offer"));
        }
        let mut standing = self.settings_for(&start).await?;
        [&mut own, &mut standing].into_iter().for_each(|settings| settings.grants.set_umask(None));
        let has_more = own.grants != standing.grants && own.grants != Grants::default();
        if has_more || own.limits.min(&standing.limits) != own.limits {
            return Err(admins_only("run", "steer a run whose grants or limits are not the standing ones"));
        }
        by.check_limits(&own.limits, limits).map(|()| start.supplies)
    }
}

/// One that cannot be opened is left out and logged, so that it hides no other.
#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct ListOffers;

impl Request for ListOffers {
    const NAME: &str = "list-offers";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Vec<Offer>;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Vec<Offer>, Failure> {
        let mut offers = Vec::new();
        for name in runtime.offered_names()? {
            match runtime.open_offer(&name).await {
                Ok(opened) => offers.push(opened.offer()),
                Err(why) => complain(format_args!("`{name}` is not on offer: {why}")),
            }
        }
        Ok(offers)
    }
}

#[derive(Debug, Serialize, Deserialize, JsonSchema)]
pub struct FindOffer {
    pub name: String,
}

impl Request for FindOffer {
    const NAME: &str = "find-offer";
    const ROLE: Role = Role::View;
    const REPEATABLE: bool = true;
    type Item = ();
    type Reply = Offer;

    async fn serve(self, runtime: &Arc<Runtime>, _: &mut Caller<'_, ()>) -> Result<Offer, Failure> {
        Ok(runtime.open_offer(&self.name).await?.offer())
    }
}
