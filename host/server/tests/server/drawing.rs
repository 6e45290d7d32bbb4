//! The layout of graphs, and forms made from schemas.

use plane_server::{a2ui::Form, layout::Layout};
use proptest::prelude::*;
use serde_json::{Value, json};

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn boxes_never_overlap(
        sizes in prop::collection::vec((10u8..250, 10u8..80), 1..25),
        edges in prop::collection::btree_set((0usize..25, 0usize..25), 0..60),
    ) {
        let sizes = Vec::from_iter(sizes.into_iter().map(|(width, height)| (f64::from(width), f64::from(height))));
        let edges = Vec::from_iter(edges.into_iter().filter(|&(from, to)| from.max(to) < sizes.len()));
        let Layout { boxes, routes, bounds } = Layout::of(&sizes, &edges);
        for (index, a) in boxes.iter().enumerate() {
            prop_assert!(bounds.left < a.left && a.top + a.height < bounds.top + bounds.height);
            for b in &boxes[..index] {
                let is_beside = a.left + a.width <= b.left || b.left + b.width <= a.left;
                prop_assert!(is_beside || a.top + a.height <= b.top || b.top + b.height <= a.top, "{a:?} {b:?}");
            }
        }
        let mut routed = Vec::from_iter(routes.iter().map(|route| (route.from, route.to)));
        routed.sort();
        prop_assert_eq!(routed, edges);
    }

    /// The second form starts empty, and is given what the first one shows.
    #[test]
    fn what_a_form_shows_reads_back_as_it_was(
        text in ".{1,20}", count: i64, flag: bool, lines in prop::collection::vec("[a-z]{1,5}", 1..4), choice in 0usize..2,
    ) {
        let choice = [json!(1), json!("1")][choice].clone();
        let value = json!({ "a.b": text, "a": { "b": count, "c/d": flag }, "lines": lines, "choice": choice, "any": [text] });
        prop_assert_eq!(read(None, shown(Some(value.clone()))), Ok(value));
    }
}

fn schema() -> Value {
    let inner = json!({ "b": { "type": "integer" }, "c/d": { "type": "boolean" } });
    let properties = json!({
        "a.b": { "type": "string" },
        "a": { "type": "object", "properties": inner, "required": ["b", "c/d"] },
        "lines": { "type": "array", "items": { "type": "string" }, "default": ["usual"] },
        "choice": { "enum": [1, "1"] },
        "any": {},
        "again": { "$ref": "#" },
    });
    json!({ "type": "object", "properties": properties })
}

fn shown(initial: Option<Value>) -> Value {
    Form::new(Some(schema()), initial).message("form", "Send")["createSurface"]["dataModel"].take()
}

fn read(initial: Option<Value>, entries: Value) -> Result<Value, String> {
    let read = Form::new(Some(schema()), initial).read(entries.as_object().unwrap());
    read.and_then(|json| json.parse()).map_err(|failure| failure.message)
}

#[test]
fn only_what_is_touched_changes() {
    let initial = json!({ "lines": ["two\nlines", ""], "unknown": 1, "a.b": "x" });
    let mut entries = shown(Some(initial.clone()));
    assert_eq!(read(Some(initial.clone()), entries.clone()), Ok(initial.clone()));
    entries[r"a\.b"] = "".into();
    assert_eq!(read(Some(initial), entries), Ok(json!({ "lines": ["two\nlines", ""], "unknown": 1 })));
    assert_eq!(read(None, shown(None)), Ok(json!({})));
    assert_eq!(read(None, json!({ "lines": "" })), Ok(json!({ "lines": [] })));
    assert_eq!(read(None, json!({ "lines": "a\r\n\r\nb\r\n" })), Ok(json!({ "lines": ["a", "b"] })));
    assert_eq!(read(None, json!({ "a.b": "1,5" })), Err("`a.b`: `1,5` is not a number".into()));
}

#[test]
fn what_is_too_wide_or_too_deep_is_entered_as_json() {
    let entries = |schema: Value| {
        let mut message = Form::new(Some(schema), None).message("form", "Send");
        Vec::from_iter(message["createSurface"]["dataModel"].as_object_mut().unwrap().keys().cloned())
    };
    let object = |properties: Value| json!({ "type": "object", "properties": properties });
    let wide = |count| object((0..count).map(|name| (format!("f{name}"), json!({ "type": "string" }))).collect());
    assert_eq!([200, 201].map(|count| entries(wide(count)).len()), [200, 1]);
    assert_eq!(entries((0..4).fold(wide(1), |inner, _| object(json!({ "a": inner })))), ["a.a.a"]);
}
