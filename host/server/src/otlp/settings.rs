//! Reads OpenTelemetry's standard variables from the runtime's environment.

use std::time::Duration;

use percent_encoding::percent_decode_str;
use plane_graph::{Blob, Failure, grants::Target};

use super::messages::{Attribute, Encoding};
use crate::runtime::variable;

const USUAL_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Settings {
    pub target: Target,
    pub encoding: Encoding,
    pub headers: Vec<(String, Blob)>,
    pub timeout: Duration,
}

/// The exporter's setting for traces, or else the one for all signals.
fn exporter(name: &str) -> Option<String> {
    variable(&format!("OTEL_EXPORTER_OTLP_TRACES_{name}")).or_else(|| variable(&format!("OTEL_EXPORTER_OTLP_{name}")))
}

/// Reads `NAME=VALUE,NAME=VALUE`.
fn pairs(text: Option<String>) -> Vec<(String, String)> {
    let decoded = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let pairs = text.iter().flat_map(|text| text.split(',')).filter_map(|pair| pair.split_once('='));
    pairs.map(|(name, value)| (decoded(name), decoded(value))).collect()
}

pub fn resource() -> Vec<Attribute> {
    const SERVICE: &str = "service.name";
    let mut all = std::collections::BTreeMap::from([(SERVICE.to_owned(), "plane".to_owned())]);
    all.extend(pairs(variable("OTEL_RESOURCE_ATTRIBUTES")));
    all.extend(variable("OTEL_SERVICE_NAME").map(|name| (SERVICE.into(), name)));
    all.into_iter().map(|(name, value)| Attribute::text(name, value)).collect()
}

impl Settings {
    /// None unless an endpoint is set: spans go nowhere that nobody named.
    pub fn from_environment() -> Result<Option<Self>, Failure> {
        let lower = |name| variable(name).map(|value| value.to_lowercase());
        let is_off = lower("OTEL_SDK_DISABLED").is_some_and(|value| value == "true")
            || lower("OTEL_TRACES_EXPORTER").is_some_and(|names| names.split(',').all(|name| name.trim() != "otlp"));
        let general =
            || variable("OTEL_EXPORTER_OTLP_ENDPOINT").map(|url| format!("{}/v1/traces", url.trim_end_matches('/')));
        let Some(url) = variable("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT").or_else(general).filter(|_| !is_off) else {
            return Ok(None);
        };
        let encoding = match exporter("PROTOCOL").map(|name| name.to_lowercase()).as_deref() {
            None | Some("http/protobuf") => Encoding::Protobuf,
            Some("http/json") => Encoding::Json,
            Some(other) => {
                let fix = "use `http/protobuf` or `http/json`, usually on port 4318";
                return Err(Failure::invalid(format!("plane does not speak the OTLP protocol `{other}`; {fix}")));
            }
        };
        let kind = if encoding == Encoding::Json { "application/json" } else { "application/x-protobuf" };
        let headers = pairs(exporter("HEADERS")).into_iter().chain([("content-type".into(), kind.into())]);
        let timeout = exporter("TIMEOUT").and_then(|millis| millis.parse().ok()).filter(|&millis| millis > 0);
        Ok(Some(Self {
            target: Target::new("POST", &url).map_err(|failure| failure.context("the OTLP endpoint"))?,
            encoding,
            headers: headers.map(|(name, value)| (name, value.into())).collect(),
            timeout: timeout.map_or(USUAL_TIMEOUT, Duration::from_millis),
        }))
    }
}
