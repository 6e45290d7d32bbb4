//! For compilers that know nothing of components. The host makes a component of a core module that
//! says which world its imports and exports belong to.

use std::{fs, path::Path};

use plane_graph::Failure;
use wit_component::{StringEncoding, embed_component_metadata};
use wit_parser::Resolve;

use crate::io_failure;

const WORLD: &str = "
    package plane:sdk;
    world sdk {
        include plane:node/plugin@0.1.0;
        import plane:node/http@0.1.0;
        import plane:node/model@0.1.0;
    }";

pub fn declare_world(file: &Path) -> Result<(), Failure> {
    let mut module = fs::read(file).map_err(io_failure("read", file))?;
    let mut resolve = Resolve::new();
    let declared = resolve.push_str("node.wit", include_str!("../../../wit/node.wit")).and_then(|_| {
        let package = resolve.push_str("sdk.wit", WORLD)?;
        embed_component_metadata(&mut module, &resolve, resolve.select_world(&[package], None)?, StringEncoding::UTF8)
    });
    declared.map_err(|error| Failure::error(format!("cannot declare the plugin's world: {error:#}")))?;
    fs::write(file, module).map_err(io_failure("write", file))
}
