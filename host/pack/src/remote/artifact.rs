//! How packs and plugins are laid out in a registry. A lone plugin takes the CNCF's Wasm OCI
//! artifact layout, which other tools share.

use plane_graph::Failure;
use serde::Deserialize;
use serde_json::{Value, json};
use wasmparser::{Parser, Payload};

use crate::{
    archive::sha256,
    pack::{PackFile, is_wasm},
};

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
pub const ACCEPTED: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json, application/vnd.docker.distribution.manifest.list.v2+json";
const PACK_CONFIG: &str = "application/vnd.plane.pack.config.v1+json";
const PACK_LAYER: &str = "application/vnd.plane.pack.v1.tar+gzip";
const WASM_CONFIG: &str = "application/vnd.wasm.config.v0+json";
const WASM_LAYER: &str = "application/wasm";

/// A manifest, or an index of them.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Listing {
    layers: Vec<Descriptor>,
    manifests: Vec<Descriptor>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Descriptor {
    media_type: String,
    pub digest: String,
    platform: Value,
}

impl Listing {
    /// The manifest to look in, if this is an index.
    pub fn inner(&self) -> Option<&Descriptor> {
        self.manifests.iter().find(|it| it.platform["architecture"] == "wasm").or(self.manifests.first())
    }

    /// Tools older than the layout have types of their own, which end in `+wasm`.
    pub fn layer(&self) -> Option<&Descriptor> {
        self.layers
            .iter()
            .find(|it| [PACK_LAYER, WASM_LAYER].contains(&&*it.media_type) || it.media_type.ends_with("+wasm"))
    }
}

/// The config and the manifest that go with `file`. They follow from it alone, so that pushing it
/// twice gives one digest.
pub fn describe(file: &PackFile) -> Result<(Vec<u8>, Vec<u8>), Failure> {
    let about = &file.pack.about;
    let (config_type, layer_type, extension, config) = match is_wasm(&file.bytes) {
        true => (WASM_CONFIG, WASM_LAYER, "wasm", wasm_config(file)?),
        false => (PACK_CONFIG, PACK_LAYER, "pack", json!({ "name": about.name, "version": about.version })),
    };
    let config = config.to_string().into_bytes();
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": { "mediaType": config_type, "digest": sha256(&config), "size": config.len() },
        "layers": [{
            "mediaType": layer_type,
            "digest": file.digest,
            "size": file.bytes.len(),
            "annotations": { "org.opencontainers.image.title": format!("{}.{extension}", about.name) },
        }],
    });
    Ok((config, manifest.to_string().into_bytes()))
}

fn wasm_config(file: &PackFile) -> Result<Value, Failure> {
    let is_component = Parser::is_component(&file.bytes);
    let mut config = json!({
        "created": "1970-01-01T00:00:00Z",
        "architecture": "wasm",
        "os": if is_component { "wasip2" } else { "wasip1" },
        "layerDigests": [file.digest],
    });
    if is_component {
        let invalid = |error| Failure::invalid(format!("the `.wasm` is malformed: {error}"));
        config["component"] = interfaces(&file.bytes).map_err(invalid)?;
    }
    Ok(config)
}

/// Those of the outermost component.
fn interfaces(wasm: &[u8]) -> wasmparser::Result<Value> {
    let (mut imports, mut exports, mut depth) = (Vec::new(), Vec::new(), 0);
    for payload in Parser::new(0).parse_all(wasm) {
        match payload? {
            Payload::Version { .. } => depth += 1,
            Payload::End(_) => depth -= 1,
            Payload::ComponentImportSection(section) if depth == 1 => {
                section.into_iter().try_for_each(|import| import.map(|it| imports.push(it.name.name)))?;
            }
            Payload::ComponentExportSection(section) if depth == 1 => {
                section.into_iter().try_for_each(|export| export.map(|it| exports.push(it.name.name)))?;
            }
            _ => {}
        }
    }
    Ok(json!({ "exports": exports, "imports": imports }))
}
