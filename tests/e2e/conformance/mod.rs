//! The same scenarios in every language that has an SDK. Their nodes are in `tests/conformance`.

mod children;
mod people;
mod services;
mod values;
mod world;

use serde_json::Value;

use crate::support::{Output, TestHome, guest, wait_for};

/// Adds a language: the path of its built plugin, and the source file that holds `crash`.
macro_rules! suite {
    ($language:ident, $plugin:expr, $crashing_file:literal) => {
        suite! {
            @tests $language, $plugin, $crashing_file,
            values::schemas_come_from_types,
            values::failures_keep_their_parts,
            values::a_crash_names_the_authors_line,
            children::causes_follow_the_code,
            children::joins_give_every_outcome,
            children::a_race_outlives_a_loser_and_a_lost_quorum_fails_at_once,
            children::steps_take_options,
            people::people_answer_across_a_crash,
            people::commands_and_other_runs,
            people::reports_reach_the_log,
            services::a_model_answers_in_text_or_in_the_nodes_type,
            services::a_chat_has_history_tools_and_images,
            services::tools_are_listed_and_called,
            services::an_agent_asks_and_is_answered,
            services::programs_run_and_mail_is_sent,
            world::files_need_grants,
            world::requests_are_checked_and_recorded,
            world::a_declared_class_decides_what_follows_a_lost_reply,
            world::settings_and_variables_arrive,
            world::chance_and_time_are_live_and_replay,
        }
    };
    (@tests $language:ident, $plugin:expr, $file:literal, $($topic:ident::$test:ident,)*) => {
        mod $language {
            use super::*;
            $(
                #[test]
                fn $test() {
                    $topic::$test(&Subject { plugin: $plugin, crashing_file: $file, home: TestHome::new() });
                }
            )*
        }
    };
}

suite!(rust, guest("conformance"), "rust/src/values.rs");
suite!(python, crate::support::python::snapshot("tests/conformance/python"), "python/values.py");
suite!(typescript, crate::js::conformance(), "ts/src/values.ts");

/// One language's plugin, in a home of its own.
struct Subject {
    plugin: &'static str,
    /// Within `tests/conformance`.
    crashing_file: &'static str,
    home: TestHome,
}

impl Subject {
    /// `plane run PLUGIN ARGS`, whatever its exit status.
    #[track_caller]
    fn attempt(&self, args: &[&str]) -> Output {
        self.home.plane(&[&["run", self.plugin], args].concat())
    }

    #[track_caller]
    fn run(&self, args: &[&str]) -> Value {
        self.attempt(args).ok().json()
    }

    #[track_caller]
    fn run_on(&self, node: &str, input: Value) -> Value {
        self.run(&[node, "--input", &input.to_string()])
    }

    /// The failure of a run that must fail.
    #[track_caller]
    fn failure(&self, args: &[&str]) -> Value {
        self.attempt(args).exits(1);
        self.home.json(&["show", "last"])["error"].take()
    }

    #[track_caller]
    fn start(&self, node: &str, input: Value) -> String {
        self.home.detach(&[self.plugin, node, "--input", &input.to_string()])
    }

    #[track_caller]
    fn result(&self, run: &str) -> Value {
        self.home.wait_for_status(run, "done")["result"].take()
    }

    /// The id of the pending item that mentions `text`, once there is one.
    #[track_caller]
    fn pending(&self, text: &str) -> String {
        wait_for(&format!("`{text}` to be pending"), || {
            let items = self.home.json(&["pending"]);
            let item = items.as_array()?.iter().find(|item| item["request"].to_string().contains(text))?;
            Some(item["id"].as_str()?.into())
        })
    }

    #[track_caller]
    fn answer(&self, question: &str, answer: &str) {
        self.home.plane(&["answer", &self.pending(question), answer]).ok();
    }

    /// One field of each node of a run.
    #[track_caller]
    fn column(&self, run: &str, field: &str) -> Value {
        self.home.json(&["show", run])["nodes"].as_array().unwrap().iter().map(|node| node[field].clone()).collect()
    }

    #[track_caller]
    fn replays(&self, run: &str) {
        self.home.plane(&["replay", run]).ok();
    }
}
