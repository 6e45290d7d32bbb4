//! What holds for every reader.

use plane_switch::import::Format;
use proptest::{prelude::*, sample::Index};
use serde_json::{Value, json};

use crate::{
    sources::{claude_code_session, codex_session, copilot_session, gemini_session, span},
    support::{Rig, call, lines, seeded, totals},
};

pub fn sessions() -> Vec<(Format, Vec<Value>)> {
    let usage = [json!({ "key": "gen_ai.usage.input_tokens", "value": { "intValue": "3" } })];
    let spans = (0..4)
        .map(|id| json!({ "spanId": format!("s{id}"), "parentSpanId": format!("s{}", id / 2), "attributes": usage }));
    let attributes = json!({
        "gen_ai.operation.name": "chat", "gen_ai.usage.output_tokens": 5, "gen_ai.prompt.0.role": "user",
        "gen_ai.prompt.0.content": "Hi", "gen_ai.completion.0.tool_calls.0.name": "find",
    });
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
        (Format::Otlp, spans.chain([span("chat", "", attributes)]).collect()),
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
}
