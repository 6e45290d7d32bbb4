//! Langfuse's observations: a trace's download, an export of its table, or pages of its API.

use super::{
    Standalone,
    chat::{self, Exchange},
    doc::Doc,
    input::{Input, Layout, Ration, WRAPS, unreadable},
    shard::Shard,
};
use crate::record::{Key, Kind, Record, Usage, sum};

#[derive(Default)]
pub struct Reader {
    /// The id and the name of the latest trace.
    trace: (String, Option<String>),
}

impl Standalone for Reader {
    const LAYOUT: Layout = Layout { containers: &["trace", "observations", "data"], unwanted: &[] };

    fn take(&mut self, doc: &Doc, shard: &mut Shard) {
        let (own, trace) = (doc["id"].str(), doc.any(&["traceId", "trace_id"]).str());
        if doc[WRAPS].exists() || !doc["type"].exists() && doc["timestamp"].exists() {
            if !own.is_empty() {
                self.trace = (own.into(), doc["name"].name());
            }
            return shard.bookkeeping += u64::from(!doc[WRAPS].exists());
        }
        if own.is_empty() {
            return shard.skip("a record that is not an observation");
        }
        let key = Key::of(&[trace, own]);
        let parent = doc.any(&["parentObservationId", "parent_observation_id"]).name();
        shard.spans.extend(parent.map(|parent| (key, Key::of(&[trace, &parent]))));
        let kind = doc["type"].str().trim().to_ascii_uppercase();
        match &*kind {
            "GENERATION" | "EMBEDDING" | "TOOL" => {}
            "AGENT" | "CHAIN" | "RETRIEVER" | "EVALUATOR" | "GUARDRAIL" | "SPAN" | "EVENT" => {
                return shard.bookkeeping += 1;
            }
            _ => return shard.skip_unknown(&doc["type"]),
        }
        let time = doc.any(&["startTime", "start_time"]).time();
        let problem = doc.any(&["statusMessage", "status_message"]).name();
        let record = Record {
            id: key,
            session: trace.into(),
            time,
            latency_ms: chat::milliseconds(time, doc.any(&["endTime", "end_time"]).time()),
            error: doc["level"].str().eq_ignore_ascii_case("ERROR").then(|| problem.unwrap_or("failed".into())),
            ..Record::default()
        };
        if kind == "TOOL" {
            return chat::store_execution(record, doc["name"].str(), &doc["input"], &doc["output"], shard);
        }
        let (metadata, output) = (doc["metadata"].opened(), doc["output"].opened());
        let attributes = metadata["attributes"].opened();
        let mut exchange = Exchange::default();
        if kind == "GENERATION" {
            exchange.read_request(&doc["input"]);
            exchange.read_reply(&doc["output"]);
            exchange.read_parameters(&doc.any(&["modelParameters", "model_parameters"]).opened());
            exchange.read_tools(attributes["gen_ai.tool.definitions"].or(&metadata["tools"]));
            if exchange.system.is_empty() {
                exchange.read_system(&attributes["gen_ai.system_instructions"].opened());
            }
        }
        let provider =
            attributes.any(&["gen_ai.provider.name", "gen_ai.system", "llm.system"]).or(&metadata["ls_provider"]);
        let trace_name = self.trace.1.clone().filter(|_| self.trace.0 == trace);
        let cost = doc.any(&["costDetails", "cost_details"]).opened()["total"].float();
        let record = Record {
            id: chat::response_key(attributes["gen_ai.response.id"].or(&output["id"]).str())
                .filter(|_| attributes["gen_ai.response.id"].exists() || output["model"].exists())
                .unwrap_or(key),
            kind: Kind::Call,
            provider: provider.name(),
            model: doc.any(&["model", "providedModelName", "provided_model_name"]).name(),
            label: doc.any(&["promptName", "prompt_name", "traceName", "trace_name"]).name().or(trace_name),
            usage: usage(&doc.any(&["usageDetails", "usage_details", "usage"]).opened()),
            cost: cost
                .or(doc.any(&["totalCost", "total_cost", "calculatedTotalCost"]).float())
                .filter(|cost| *cost > 0.0),
            span: Some(key),
            ..record
        };
        exchange.store(record, shard);
    }
}

fn usage(details: &Doc) -> Usage {
    let add = |is_wanted: &dyn Fn(&str) -> bool| {
        sum(details.fields().iter().filter(|(key, _)| is_wanted(key)).map(|(_, value)| value.count()))
    };
    let side = |name: &str| add(&|key| key == name || key.strip_prefix(name).is_some_and(|rest| rest.starts_with('_')));
    let is_write = |key: &str| key.contains("cache") && (key.contains("creation") || key.contains("write"));
    let usage = Usage {
        input_tokens: side("input").or(details["prompt_tokens"].count()),
        output_tokens: side("output").or(details["completion_tokens"].count()),
        cache_read_tokens: add(&|key| key.contains("cache") && !is_write(key)),
        cache_write_tokens: add(&is_write),
        reasoning_tokens: add(&|key| key.contains("reasoning")),
    };
    // Other instrumentation's keys may stand beside `input` or be a part of it. The total tells which.
    let foreign = add(&|key| key.contains("cache") && !key.starts_with("input"));
    match details["total"].count() {
        Some(0) if usage.total().unwrap_or(0) == 0 => Usage::default(),
        total if foreign.is_some() && total == sum([usage.total(), foreign]) => {
            Usage { input_tokens: sum([usage.input_tokens, foreign]), ..usage }
        }
        _ => usage,
    }
}

/// What separates the columns, if `head` starts with the header of an exported table.
pub fn delimiter(head: &[u8]) -> Option<u8> {
    let header = head
        .trim_ascii_start()
        .split(|&byte| byte == b'\n')
        .next()
        .filter(|line| !matches!(line, [b'{' | b'[', ..]))?;
    b",;\t".iter().copied().find(|delimiter| {
        let mut names = header.split(|byte| byte == delimiter).map(|name| column(&String::from_utf8_lossy(name)));
        names.any(|name| name == "traceId" || name == "trace_id")
    })
}

/// A column's name as the JSON exports spell it, whatever a spreadsheet has done to its case.
fn column(name: &str) -> String {
    const MIXED_CASE: &str = "traceId parentObservationId startTime endTime statusMessage modelParameters \
        providedModelName promptName traceName usageDetails costDetails totalCost";
    let name = name.trim().trim_matches('"').to_lowercase();
    MIXED_CASE.split(' ').find(|known| known.eq_ignore_ascii_case(&name)).map_or(name, String::from)
}

pub fn read_table(input: Input, delimiter: u8, shard: &mut Shard) {
    let ration = Ration::default();
    let mut table =
        csv::ReaderBuilder::new().delimiter(delimiter).flexible(true).from_reader(input.into_reader(&ration));
    let names: Vec<_> = table.headers().into_iter().flatten().map(column).collect();
    let mut reader = Reader::default();
    for (row, number) in table.byte_records().zip(2..) {
        ration.renew();
        shard.position = ("row", number);
        match row {
            Ok(row) if row.iter().all(|cell| cell.trim_ascii().is_empty()) => {}
            Ok(row) if row.len() == names.len() => {
                let cells = names
                    .iter()
                    .zip(row.iter().map(<[u8]>::trim_ascii))
                    .filter(|(_, cell)| !matches!(*cell, b"" | b"null"));
                let fields = cells.map(|(name, cell)| (name.into(), Doc::Text(String::from_utf8_lossy(cell))));
                reader.feed(&Doc::Map(fields.collect()), shard);
            }
            Err(error) if error.is_io_error() => return shard.skip(unreadable(error)),
            _ => shard.skip("a row with too few or too many cells"),
        }
    }
}
