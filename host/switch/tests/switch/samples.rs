//! Real files of each source, with the totals that they should give. They lie outside the repository.

use std::{fs, path::Path};

use plane_switch::import::Format;
use serde_json::{Value, json};

use crate::support::Rig;

#[test]
fn every_sample_gives_its_expected_totals_and_a_second_import_changes_nothing() {
    let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/traces/samples");
    let Ok(expected) = fs::read(samples.join("expected.json")) else {
        return eprintln!("skipped: there are no samples in ../shared/traces");
    };
    let (expected, mut wrong): (Value, _) = (serde_json::from_slice(&expected).unwrap(), Vec::new());
    for (name, expected) in expected["samples"].as_object().unwrap() {
        let format: Format = serde_json::from_value(json!(name.split('/').next())).unwrap();
        let rig = Rig::new();
        let mut found = rig.import(format, &samples.join(name));
        let before = rig.snapshot();
        assert_eq!(rig.import(format, &samples.join(name))["new_records"], 0, "{name}");
        assert!(before == rig.snapshot(), "{name}");

        let approximate = plane_switch::profile::profile(&rig.state).unwrap().approximate;
        found["approximate_input_tokens"] = json!(approximate.input_tokens);
        found["approximate_output_tokens"] = json!(approximate.output_tokens);
        found["calls_with_unknown_input"] = found["unknown_usage_calls"].clone();
        for (field, wanted) in expected.as_object().unwrap() {
            if let Some(found) = found.get(field).filter(|found| *found != wanted) {
                wrong.push(format!("{name}: {field} is {found}, not {wanted}"));
            }
        }
        let is_replayable =
            found["model_calls"].as_u64() > Some(0) && !matches!(format, Format::Aider | Format::Cursor);
        if rig.cases().is_empty() == is_replayable {
            wrong.push(format!("{name}: its cases are {:?}", rig.cases()));
        }
    }
    assert!(wrong.is_empty(), "{wrong:#?}");
}
