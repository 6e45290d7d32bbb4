//! The synthetic traces of `examples/switch`, built in so that the demo works from any directory.
//!
//! Invariant: synthetic and real records never share a state directory.

use std::{fs, path::Path};

use plane_graph::Failure;

use crate::{
    State,
    import::{Format, Given},
    state::{IMPORT, cannot},
};

/// Its presence says that the state is the demo's.
const MARK: &str = "internal/demo";

/// The state for an import. The demo's is renamed to make way for a real one.
pub fn state_for(directory: &Path, is_demo: bool) -> Result<State, Failure> {
    let mark = directory.join(MARK);
    if is_demo && !mark.exists() && directory.join(IMPORT).exists() {
        return Err(Failure::invalid(format!("`{}` holds real traces", directory.display()))
            .hint("give the demo a `--state-dir` of its own"));
    }
    if !is_demo && mark.exists() {
        let real = directory.canonicalize().map_err(cannot("read", directory))?;
        let aside = (1_u64..).map(|number| real.with_added_extension(format!("demo-{number}"))).find(|it| !it.exists());
        fs::rename(&real, aside.unwrap_or_default()).map_err(cannot("set aside the demo in", directory))?;
    }
    let state = State::create(directory)?;
    if is_demo {
        fs::write(&mark, "").map_err(cannot("write", &mark))?;
    }
    Ok(state)
}

pub fn sources() -> Vec<Given> {
    let files = [
        (Format::Jsonl, "demo/traces.jsonl", include_str!("../../../examples/switch/traces.jsonl")),
        (Format::AppConfig, "demo/app.json", include_str!("../../../examples/switch/app.json")),
    ];
    files.map(|(format, name, text)| Given { format, name: name.into(), text: text.into() }).into()
}
