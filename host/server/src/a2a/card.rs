//! The agent card of a pack: each node that callers may start is a skill.

use a2a::{
    AgentCapabilities, AgentCard, AgentExtension, AgentInterface, AgentSkill, HttpAuthSecurityScheme, SecurityScheme,
    TRANSPORT_PROTOCOL_JSONRPC,
};
use serde_json::json;

use crate::{callers::Entry, offers::Offer};

/// A card has no place of its own for a skill's schemas.
const SCHEMAS: &str = "urn:plane:skill-schemas:1";
const SCHEME: &str = "token";

pub(super) fn card(offer: &Offer, entries: &[Entry], url: String) -> AgentCard {
    let modes = || vec!["text/plain".to_owned(), "application/json".into()];
    let schemas = |entry: &Entry| {
        (entry.node.name.clone(), json!({ "input": entry.input_schema(), "output": entry.node.output }))
    };
    let schemas = AgentExtension {
        uri: SCHEMAS.into(),
        description: Some("The JSON Schemas of each skill. A message names its skill in `metadata.skill`.".into()),
        required: None,
        params: Some(entries.iter().map(schemas).collect()),
    };
    let bearer = HttpAuthSecurityScheme {
        scheme: "Bearer".into(),
        description: Some("A token from `plane token`".into()),
        bearer_format: None,
    };
    let skill = |entry: &Entry| AgentSkill {
        id: entry.node.name.clone(),
        name: entry.node.name.clone(),
        description: entry.describe(),
        tags: vec![offer.name.clone()],
        examples: None,
        input_modes: None,
        output_modes: None,
        security_requirements: None,
    };
    AgentCard {
        name: offer.name.clone(),
        description: offer.description.clone().unwrap_or_else(|| format!("The workflows of {}", offer.name)),
        version: offer.version.clone().unwrap_or_else(|| "0.0.0".into()),
        supported_interfaces: vec![AgentInterface::new(url, TRANSPORT_PROTOCOL_JSONRPC)],
        capabilities: AgentCapabilities {
            streaming: Some(true),
            push_notifications: Some(false),
            extensions: Some(vec![schemas]),
            extended_agent_card: None,
        },
        default_input_modes: modes(),
        default_output_modes: modes(),
        skills: entries.iter().map(skill).collect(),
        provider: None,
        documentation_url: None,
        icon_url: None,
        security_schemes: Some([(SCHEME.into(), SecurityScheme::HttpAuth(bearer))].into()),
        security_requirements: Some(vec![[(SCHEME.into(), Vec::new())].into()]),
        signatures: None,
    }
}
