//! The style sheet, the script and the icon, which are part of the binary.

use std::sync::LazyLock;

use axum::{
    extract::Path,
    response::{IntoResponse, Response},
};
use http::{StatusCode, header};
use plane_graph::Digest;

pub(super) const STYLE: &str = concat!(
    include_str!("assets/style/basics.css"),
    include_str!("assets/style/views.css"),
    include_str!("assets/style/a2ui.css"),
    include_str!("assets/style/screens.css"),
);
pub(super) const ICON: &str = include_str!("assets/plane.svg");
/// Each after those whose constants it needs as it loads.
const MODULES: [&str; 16] = [
    include_str!("assets/dom.js"),
    include_str!("assets/morph.js"),
    include_str!("assets/archive.js"),
    include_str!("assets/navigation.js"),
    include_str!("assets/actions.js"),
    include_str!("assets/canvas.js"),
    include_str!("assets/run.js"),
    include_str!("assets/streams.js"),
    include_str!("assets/comforts.js"),
    include_str!("assets/a2ui/dates.js"),
    include_str!("assets/a2ui/values.js"),
    include_str!("assets/a2ui/markdown.js"),
    include_str!("assets/a2ui/displays.js"),
    include_str!("assets/a2ui/inputs.js"),
    include_str!("assets/a2ui/surface.js"),
    include_str!("assets/main.js"),
];

/// The modules as one, since an exported file cannot import any.
pub(super) static SCRIPT: LazyLock<String> = LazyLock::new(|| {
    MODULES.iter().flat_map(|module| module.split_inclusive('\n')).filter(|line| !line.starts_with("import ")).collect()
});

/// Where an asset is. The address changes with the contents, so a browser may keep them for good.
pub(super) fn address(name: &str) -> String {
    static VERSION: LazyLock<Digest> = LazyLock::new(|| Digest::of([STYLE, ICON, &SCRIPT].concat().as_bytes()));
    format!("/assets/{name}?{:.12}", *VERSION)
}

pub(super) async fn serve(Path(name): Path<String>) -> Response {
    let (kind, text) = match &*name {
        "plane.css" => ("text/css; charset=utf-8", STYLE),
        "plane.js" => ("text/javascript; charset=utf-8", SCRIPT.as_str()),
        "plane.svg" => ("image/svg+xml", ICON),
        _ => return StatusCode::NOT_FOUND.into_response(),
    };
    ([(header::CONTENT_TYPE, kind), (header::CACHE_CONTROL, "max-age=31536000, immutable")], text).into_response()
}
