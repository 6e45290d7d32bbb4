//! The map, the cases and the report.

use plane_switch::{
    Edits,
    cases::{self, Cases, Step, checks::Verdict},
    demo,
    import::{Format, Sources, import},
    map,
    replay::{Attempt, Cause, Replay, Setup, Trouble},
    report::{self, Rate},
    status::status,
};
use serde_json::{Value, json};

use crate::support::{Rig, call};

fn demo() -> Rig {
    let rig = Rig::new();
    import(&rig.state, &Sources::default(), demo::sources().into_iter().map(Ok)).unwrap();
    rig.cases();
    rig
}

fn field<'a>(list: &'a Value, name: &str) -> Vec<&'a Value> {
    list.as_array().unwrap().iter().map(|entry| &entry[name]).collect()
}

#[test]
fn prompts_that_differ_only_in_their_variables_are_one_workflow() {
    let record = |number: usize| {
        let day = ["Monday", "Friday", "Sunday"][number % 3];
        let prompt = match number % 2 {
            0 => format!(
                "You are a travel planner. Today is {day} {number}. Suggest trains first, and keep to the budget."
            ),
            _ => format!("You are a code reviewer. Point out bugs in change {number}, and never comment on style."),
        };
        call(number, &prompt, "Go", json!("Done"))
    };
    let rig = Rig::new();
    rig.import_lines(Format::Jsonl, &Vec::from_iter((0..41).map(record)));
    let found = json!(map::map(&rig.state, Edits::Refuse).unwrap().workflows);
    assert_eq!(field(&found, "id"), ["travel-planner", "code-reviewer"]);
    assert_eq!(found[0]["observed"]["totals"]["model_calls"], 21);
}

#[test]
fn prompts_past_two_hundred_workflows_share_one() {
    let word = |number: usize| String::from_iter(format!("{number:04}").bytes().map(|digit| char::from(digit + 49)));
    let prompt = |number: usize| Vec::from_iter((0..8).map(|place| word(number * 8 + place))).join(" ");
    let rig = Rig::new();
    rig.import_lines(Format::Jsonl, &Vec::from_iter((0..205).map(|it| call(it, &prompt(it), "Go", json!("Done")))));
    let found = json!(map::map(&rig.state, Edits::Refuse).unwrap().workflows);
    assert_eq!((field(&found, "id").len(), &found[0]["observed"]["totals"]["model_calls"]), (201, &json!(5)));
}

#[test]
fn a_turn_of_over_2_mib_is_no_case() {
    let rig = Rig::new();
    let asked = ["Go".to_owned(), "Go on. ".repeat(300_000)];
    rig.import_lines(Format::Jsonl, &[0, 1].map(|number| call(number, "Be brief.", &asked[number], json!("Done"))));
    assert_eq!(rig.cases().len(), 1);
}

#[test]
fn edits_of_the_map_are_kept_or_refused_or_copied_and_never_lost() {
    let rig = demo();
    rig.edit("workflows.json", |file| {
        let all = file["workflows"].as_array_mut().unwrap();
        let gone = all.remove(2)["groups"][0].take();
        all[1]["groups"].as_array_mut().unwrap().push(gone);
        all[0]["name"] = json!("Orders");
    });
    rig.import_lines(Format::Jsonl, &[call(1, "Translate into French.", "Hi", json!("Salut"))]);
    assert!(map::map(&rig.state, Edits::Refuse).unwrap_err().hint.unwrap().contains("--keep-edits"));
    for _ in 0..2 {
        let kept = json!(map::map(&rig.state, Edits::Keep).unwrap().workflows);
        assert_eq!(field(&kept, "name"), ["Orders", "ticket-triage", "release-summary", "Translate into French"]);
        assert_eq!(kept[1]["observed"]["totals"]["model_calls"], 16);
        assert!(map::map(&rig.state, Edits::Refuse).is_err());
    }
    assert_eq!(map::map(&rig.state, Edits::Discard).unwrap().workflows.len(), 5);
    assert_eq!(rig.read("workflows.edited-1.json")["workflows"][0]["name"], "Orders");
    map::map(&rig.state, Edits::Refuse).unwrap();
}

#[test]
fn cases_cover_each_kind_of_work_and_keep_their_edits() {
    let rig = demo();
    let all = rig.cases();
    let of =
        |kind: &str| all.iter().find(|case| case["coverage"] == kind && case["workflow"] == "order-support").unwrap();
    assert_eq!(field(&of("rare")["fixtures"], "tool"), ["lookup_order", "issue_refund"]);
    assert_eq!(of("failed")["fixtures"][0]["is_error"], true);
    assert_eq!(field(&of("long")["request"]["tools"], "name"), ["lookup_order", "issue_refund", "escalate"]);
    assert_eq!(of("common")["checks"][0]["arguments"], json!({ "order": "A-1040" }));

    rig.edit("cases.json", |file| {
        file["cases"][0]["checks"] = json!([{ "type": "contains", "text": "shipped" }]);
        file["cases"].as_array_mut().unwrap().remove(1);
    });
    rig.edit("workflows.json", |file| file["workflows"][0]["system_prompt"] = json!("Be quick."));
    assert!(cases::cases(&rig.state, 12, Edits::Refuse).is_err());
    let kept = rig.cases();
    assert_eq!(kept.len(), all.len() - 1);
    assert_eq!([&kept[0]["checks"][0]["text"], &kept[0]["request"]["system"]], ["shipped", "Be quick."]);
}

#[test]
fn a_mistake_in_a_case_is_named() {
    let mistakes = [
        (json!([{ "type": "pattern", "pattern": "(" }]), "unclosed group"),
        (json!([{ "type": "contain", "text": "a" }]), "expected one of `contains`"),
        (json!([{ "type": "json-schema", "schema": { "type": "text" } }]), "its schema"),
    ];
    let rig = demo();
    for (checks, words) in mistakes {
        rig.edit("cases.json", |file| file["cases"][0]["checks"] = checks);
        let failure = Cases::read(&rig.state).unwrap_err();
        assert!(failure.message.contains(words), "{failure}");
    }
}

/// The report on one case with `checks`, to which the target gave each of `rounds`.
fn judged(checks: Value, rounds: Vec<Attempt>) -> (Rig, Value) {
    judged_with(true, checks, rounds)
}

fn judged_with(chain: bool, checks: Value, rounds: Vec<Attempt>) -> (Rig, Value) {
    let rig = Rig::new();
    rig.import_lines(Format::Jsonl, &[call(1, "Answer.", "<script>alert(1)</script>", json!("Paris, I think"))]);
    rig.cases();
    rig.edit("cases.json", |file| file["cases"][0]["checks"] = checks);
    let setup = Setup { chain, max_steps: 8, ..Setup::default() };
    let mut prepared = Replay::prepare(&rig.state, setup, rounds.len() as u32, 1, false).unwrap();
    let case = &prepared.plan.cases[0].0;
    let attempts = rounds.into_iter().zip(1..).map(|(attempt, round)| Attempt {
        case: case.id.clone(),
        digest: case.digest(),
        round,
        ..attempt
    });
    prepared.replay.close(&rig.state, attempts.collect()).unwrap();
    let report = json!(report::report(&rig.state).unwrap());
    (rig, report)
}

fn saying(text: &str) -> Attempt {
    Attempt { steps: vec![Step { text: text.into(), ..Step::default() }], ..Attempt::default() }
}

#[test]
fn only_a_real_check_with_every_fixture_passes() {
    let paris = json!([{ "type": "contains", "text": "paris" }]);
    let misled = |text| Attempt { without_fixture: ["search".into()].into(), ..saying(text) };
    let troubled = |cause| Attempt { trouble: Some(Trouble { cause, message: "no".into() }), ..Attempt::default() };
    let vacuous = json!([{ "type": "contains", "text": "" }, { "type": "pattern", "pattern": ".*" }, { "type": "json-schema", "schema": {} }]);
    let table = [
        (paris.clone(), saying("Paris"), "passed"),
        (paris.clone(), saying("Rome"), "failed"),
        (json!([]), saying("Paris, I think"), "unverified"),
        (vacuous, saying("1"), "unverified"),
        (paris.clone(), misled("Paris"), "unverified"),
        (paris.clone(), misled("Rome"), "unverified"),
        (paris.clone(), troubled(Cause::Context), "failed"),
        (paris, troubled(Cause::Request), "error"),
        (json!([{ "type": "json-schema", "schema": { "required": ["city"] } }]), saying("{}"), "failed"),
        (json!([{ "type": "tool", "name": "search" }]), saying("Paris"), "failed"),
    ];
    for (checks, attempt, outcome) in table {
        let (_, report) = judged(checks.clone(), vec![attempt]);
        assert_eq!(report["workflows"][0]["cases"][0]["outcome"], outcome, "{checks}");
        assert_eq!(report["workflows"][0]["changes"] == json!([]), outcome == "passed");
    }
}

#[test]
fn a_pass_needs_an_answer_that_rests_on_the_right_call() {
    let call = serde_json::from_value(
        json!({ "tool_calls": [{ "id": "c", "name": "search", "arguments": { "q": "France" } }] }),
    );
    let call: Step = call.unwrap();
    let after_call = |text| Attempt { steps: [vec![call.clone()], saying(text).steps].concat(), ..Attempt::default() };
    let loose = Attempt { loose_fixtures: ["search".into()].into(), ..after_call("Paris") };
    let unanswered = Attempt { steps: vec![call.clone()], verdicts: vec![Verdict::Passed], ..Attempt::default() };
    let searches = json!({ "type": "tool", "name": "search", "arguments": { "q": "France" } });
    let table = [
        (true, json!({ "type": "contains", "text": "Paris" }), loose.clone(), "unverified"),
        (true, searches.clone(), loose, "passed"),
        (true, searches, after_call(" "), "failed"),
        (false, json!({ "type": "judge", "plugin": "judge.wasm" }), unanswered, "unverified"),
    ];
    for (chain, check, attempt, outcome) in table {
        let (_, report) = judged_with(chain, json!([check]), vec![attempt]);
        assert_eq!(report["workflows"][0]["cases"][0]["outcome"], outcome, "{check}");
    }
}

#[test]
fn rounds_that_disagree_are_noise_and_the_page_holds_only_text() {
    let (rig, report) =
        judged(json!([{ "type": "contains", "text": "Paris" }]), vec![saying("Paris"), saying("<img src=x>")]);
    assert_eq!([&report["outcomes"]["failed"], &report["outcomes"]["noise"]["count"]], [1, 1]);
    let page = std::fs::read_to_string(rig.state.path("report.html")).unwrap();
    assert!(page.contains("&lt;img src=x&gt;") && !page.contains("<script") && !page.contains("<img"));
    assert_eq!(status(rig.state.directory()).unwrap().next, Some("profile"));
}

#[test]
fn intervals_are_wilsons() {
    let shown = |count, of| Rate::of((0..of).map(|trial| trial < count)).map(|rate| rate.to_string());
    assert_eq!(
        [shown(8, 10), shown(0, 3), shown(0, 0)],
        [Some("80% (49–94%)".into()), Some("0% (0–56%)".into()), None]
    );
}
