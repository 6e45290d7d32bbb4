//! Properties of the two parsers.

use std::ffi::OsString;

use clap::{Arg, ArgAction, Args, Command, FromArgMatches};
use proptest::{collection::vec, prelude::*, sample::select, test_runner::RngSeed};
use serde_json::{Value, json};

use super::{
    Schema, help, parse,
    words::{Words, set_apart},
};

fn schemas() -> impl Strategy<Value = Value> {
    let types = select(vec!["string", "integer", "number", "boolean", "null", "object"]);
    let leaf = prop_oneof![
        types.prop_map(|name| json!({ "type": name })),
        select(vec![json!({ "$ref": "#" }), json!({ "$ref": "#/properties/a" }), json!({ "enum": [] }), json!(7)]),
    ];
    leaf.prop_recursive(4, 16, 2, |inner| {
        prop_oneof![
            inner.clone().prop_map(|item| json!({ "type": "array", "items": item })),
            vec(inner.clone(), 0..3).prop_map(|branches| json!({ "anyOf": branches })),
            (inner.clone(), inner).prop_map(|(a, b)| json!({ "properties": { "a": a, "b": b }, "required": ["a"] })),
        ]
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn values_arrive_as_they_were_typed(text: String, count: i64, ratio in -1e12..1e12, on: bool, tags in vec("[a-z ]*", 1..4)) {
        let schema = json!({ "properties": {
            "text": { "type": "string" },
            "inner": { "properties": { "count": { "type": "integer" } } },
            "ratio": { "type": "number" },
            "is_on": { "type": "boolean" },
            "tags": { "type": "array", "items": { "type": "string" } },
        }});
        let switch = if on { "--is-on" } else { "--no-is-on" };
        let mut words = vec![format!("--text={text}"), "--inner.count".into(), count.to_string(), switch.into()];
        words.extend([format!("--ratio={ratio:e}"), "--tags".into()].into_iter().chain(tags.clone()));
        let input = parse(Schema::new(Some(&schema)), &words, None, &[])?.parse()?;
        prop_assert_eq!(input, json!({ "text": text, "inner": { "count": count }, "ratio": ratio, "is_on": on, "tags": tags }));
    }

    #[test]
    fn any_words_give_json_or_an_error(schema in schemas(), words in vec("(--(no-)?[ab.é]{0,4}=?)?[1\\[\\]{}é]{0,2}", 0..4)) {
        let schema = Schema::new(Some(&schema));
        help::table(schema);
        match parse(schema, &words, None, &[]) {
            Ok(input) => prop_assert!(input.parse().is_ok()),
            Err(failure) => prop_assert!(!failure.message.is_empty()),
        }
    }

    #[test]
    fn the_plugin_gets_its_words_wherever_planes_own_stand(
        flags in vec((select(vec!["--own=1", "--own 1", "-d", ""]), "--[a-c]{1,3}", "-?[a-z0-9 =]{0,3}"), 0..5),
    ) {
        let own = Arg::new("own").long("own").action(ArgAction::Append);
        let command = Command::new("plane").args([Arg::new("target"), own, Arg::new("d").short('d').action(ArgAction::Count)]);
        let command = Words::augment_args(command);
        let (mut line, mut theirs) = (vec!["plane", "target"], Vec::new());
        for (own, flag, value) in &flags {
            line.extend(own.split_whitespace().chain([flag.as_str(), value]));
            theirs.extend([flag.clone(), value.clone()]);
        }
        let matches = command.clone().try_get_matches_from(set_apart(&command, line.iter().map(OsString::from)))?;
        prop_assert_eq!(Words::from_arg_matches(&matches)?.mixed, theirs);
        prop_assert_eq!(usize::from(matches.get_count("d")), flags.iter().filter(|(own, ..)| *own == "-d").count());
    }
}
