//! What holds for every reader.

use plane_switch::import::Format;
use proptest::{prelude::*, sample::Index};
use serde_json::{Value, json};

use crate::{
    sources::{claude_code_session, codex_session, copilot_session, gemini_session},
    support::{Rig, call, lines, seeded, totals},
};

fn sessions() -> Vec<(Format, Vec<Value>)> {
    let usage = [json!({ "key": "gen_ai.usage.input_tokens", "value": { "intValue": "3" } })];
    let spans = (0..4)
        .map(|id| json!({ "spanId": format!("s{id}"), "parentSpanId": format!("s{}", id / 2), "attributes": usage }));
    let observations = (0..4).map(|id| {
        json!({ "id": format!("o{id}"), "parentObservationId": format!("o{}", id / 2), "type": "GENERATION", "usageDetails": { "input": 3 } })
    });
    let said =
        ["user", "assistant"].map(|role| json!({ "role": role, "message": { "content": "Hi" }, "content": "Hi" }));
    let parts = [
        json!({ "_role": "user", "type": "text", "text": "Hi" }),
        json!({ "_role": "assistant", "type": "step-finish", "tokens": { "input": 3 } }),
    ];
    vec![
        (
            Format::Jsonl,
            (0..4).map(|number| call(number, "S", "Hi", json!({ "role": "assistant", "content": "Hello" }))).collect(),
        ),
        (Format::Otlp, spans.collect()),
        (Format::Langfuse, observations.collect()),
        (Format::ClaudeCode, claude_code_session()),
        (Format::Codex, codex_session("s", 2)),
        (Format::GeminiCli, gemini_session()),
        (Format::CopilotCli, copilot_session()),
        (Format::Cursor, said.to_vec()),
        (Format::Cline, vec![json!({ "sessionId": "s", "version": 1, "messages": said })]),
        (Format::Opencode, parts.to_vec()),
    ]
}

/// Puts `new` somewhere inside `value`.
fn spoil(value: &mut Value, path: &[Index], new: Value) {
    let inner = match value {
        Value::Object(fields) => Vec::from_iter(fields.values_mut()),
        Value::Array(items) => Vec::from_iter(items),
        _ => Vec::new(),
    };
    match path.split_first().filter(|_| !inner.is_empty()) {
        Some((step, rest)) => {
            let at = step.index(inner.len());
            spoil(inner.into_iter().nth(at).unwrap(), rest, new);
        }
        None => *value = new,
    }
}

proptest! {
    #![proptest_config(seeded(60))]

    #[test]
    fn a_file_that_was_imported_while_it_grew_counts_as_if_it_had_been_whole(
        (format, records) in prop::sample::select(sessions()),
        cut: Index,
    ) {
        let (text, rig) = (lines(&records), Rig::new());
        // Too little of it may look like another kind.
        let _ = rig.try_import(format, &rig.write("records.jsonl", &text[..cut.index(text.len())]));
        prop_assert_eq!(totals(&rig.import_lines(format, &records)), totals(&Rig::new().import_lines(format, &records)));
    }

    #[test]
    fn fields_of_the_wrong_type_stop_no_stage(
        (format, mut records) in prop::sample::select(sessions()),
        changes in prop::collection::vec(
            (any::<Index>(), prop::collection::vec(any::<Index>(), 1..5), prop::sample::select(vec![
                json!(null), json!(-1), json!(u64::MAX), json!(1e300), json!(""), json!("é{"), json!([[]]), json!({ "type": 1 }),
            ])),
            1..8,
        ),
    ) {
        for (record, path, new) in changes {
            spoil(record.get_mut(&mut records), &path, new);
        }
        let rig = Rig::new();
        let found = rig.import_lines(format, &records);
        prop_assert_eq!(&found["model_calls"], &json!(plane_switch::profile::profile(&rig.state).unwrap())["model_calls"]);
        prop_assert!(rig.cases().len() as u64 <= found["model_calls"].as_u64().unwrap());
    }
}
