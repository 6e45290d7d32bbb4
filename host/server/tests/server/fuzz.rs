//! The configuration, cases, schedules, schemas and addresses, when they are spoiled.

use std::path::Path;

use plane_engine::TraceContext;
use plane_fuzz::{Shape, fuzz, manual_blocks};
use plane_graph::{Time, seal::Tip};
use plane_server::{a2ui::Form, cases::Case, config::Config, schedule::Calendar};
use plane_store::Address;
use serde_json::{Value, json};

#[test]
fn a_mistake_in_any_configuration_names_its_place() {
    let parse = |text: &str| Config::parse(Path::new("/home/config.toml"), text);
    let mut seeds = manual_blocks("toml");
    seeds.retain(|block| parse(block).is_ok());
    assert!(seeds.len() >= 8, "the manual has only {} configurations", seeds.len());
    fuzz("configuration", 1500, Shape::Toml, &seeds, |input| match parse(&String::from_utf8_lossy(input)) {
        Ok(config) => {
            let _ = (config.rows(), config.throttles(), config.host_limits());
            true
        }
        Err(failure) => {
            assert!(failure.message.contains("config.toml:"), "{failure}");
            false
        }
    });
}

#[test]
fn any_case_is_read_or_refused() {
    let mut seeds = manual_blocks("json");
    seeds.retain(|block| Case::parse(block.as_bytes()).is_ok());
    fuzz("cases", 1000, Shape::Json, &seeds, |input| Case::parse(input).is_ok());
}

#[test]
fn any_schedule_moves_forward() {
    const BEFORE_CLOCKS_CHANGE: Time = Time(1_774_742_400_000_000);
    let seeds =
        ["30 2 * * mon-fri", "*/15 0-6/2 1,15 jan-jun *", "0 0 1 L * *", "0 9 * * 5#3", "0 9 15W * *", "@daily"];
    fuzz("schedules", 1000, Shape::Bytes, &seeds, |input| {
        let Ok(calendar) = Calendar::new(&String::from_utf8_lossy(input), "Europe/Berlin") else { return false };
        if let Some(next) = calendar.next_after(BEFORE_CLOCKS_CHANGE) {
            assert!(next > BEFORE_CLOCKS_CHANGE);
            assert_eq!(calendar.latest_by(next), Some(next));
        }
        true
    });
}

/// A guest chooses the schemas of its nodes and questions.
#[test]
fn any_schema_makes_a_form() {
    let schema = json!({
        "type": "object",
        "required": ["name", "size"],
        "properties": {
            "name": { "type": "string", "title": "Name", "maxLength": 9, "default": "a" },
            "count": { "type": ["integer", "null"], "minimum": 1, "maximum": 5 },
            "size": { "$ref": "#/$defs/Size" },
            "sizes": { "type": "array", "items": { "$ref": "#/$defs/Size" }, "default": ["small"] },
            "day": { "type": "string", "format": "date" },
            "next": { "anyOf": [{ "$ref": "#" }, { "type": "null" }] },
            "more": { "type": "object", "properties": { "on": { "type": "boolean" } }, "additionalProperties": true },
        },
        "$defs": { "Size": { "oneOf": [{ "const": "small" }, { "enum": ["large", "huge"] }] } },
    });
    fuzz("forms", 500, Shape::Json, &[schema.to_string()], |input| {
        let Ok(schema) = serde_json::from_slice::<Value>(input) else { return false };
        let form = Form::new(Some(schema), None);
        let message = form.message("form", "Send");
        let _ = form.read(&message["createSurface"]["dataModel"].as_object().cloned().unwrap_or_default());
        true
    });
}

#[test]
fn any_address_head_or_trace_context_is_read_or_refused() {
    let head = Tip::default().to_string();
    let seeds = [
        "postgres://me@db.example.com:5432/plane?sslmode=require&application_name=a%20b",
        "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
        &head,
    ];
    fuzz("addresses", 2000, Shape::Bytes, &seeds, |input| {
        let text = String::from_utf8_lossy(input);
        let head = text.parse::<Tip>().map(|tip| assert_eq!(tip.to_string().parse(), Ok(tip)));
        head.is_ok() | Address::parse(&text, Some("password")).is_ok() | TraceContext::parse(&text).is_some()
    });
}
