//! Plain commands and preview 1 modules.

use plane_graph::{
    FailureKind, Json,
    call::{Call, Note, Reply},
    effect::{Effect, EffectReply},
    limits::Limit,
    seam::{Exit, Halt, Job},
};
use serde_json::json;

use crate::support::{FakeHost, command, done, failure, job, limited, load, run};

fn cat() -> Vec<u8> {
    command(
        "",
        "(loop $more
            (i32.store (i32.const 16) (i32.const 1024)) (i32.store (i32.const 20) (i32.const 1000))
            (drop (call $fd_read (i32.const 0) (i32.const 16) (i32.const 1) (i32.const 24)))
            (if (i32.load (i32.const 24))
                (then (call $print (i32.const 1) (i32.const 1024) (i32.load (i32.const 24))) (br $more))))",
    )
}

fn printing(text: &str, length: usize) -> Vec<u8> {
    command(
        &format!(r#"(data (i32.const 100) "{text}")"#),
        &format!("(call $print (i32.const 1) (i32.const 100) (i32.const {length}))"),
    )
}

#[tokio::test]
async fn a_module_with_nothing_but_a_start_runs() {
    let wasm = wat::parse_str(r#"(module (func (export "_start")))"#).unwrap();
    assert!(load(&wasm).await.description().command);
    let (exit, host) = run(&wasm, job()).await;
    assert_eq!((exit, host.calls()), (done("null"), vec![]));
}

#[tokio::test]
async fn an_exit_status_survives_with_the_last_lines_of_stderr() {
    let wasm = command(
        r#"(data (i32.const 100) "no such region\n")"#,
        "(call $print (i32.const 2) (i32.const 100) (i32.const 15)) (call $proc_exit (i32.const 42))",
    );
    let failure = failure(run(&wasm, job()).await.0);
    assert_eq!(failure.data, Some(json!({"exit": 42}).into()));
    assert_eq!(failure.message, "exited with status 42, after printing:\nno such region");
    assert_eq!(run(&command("", "(call $proc_exit (i32.const 0)) unreachable"), job()).await.0, done("null"));
}

#[tokio::test]
async fn an_attached_command_has_arguments_and_streams() {
    let arguments = "(drop (call $args_get (i32.const 32) (i32.const 100)))
        (call $print (i32.const 1) (i32.const 100) (i32.const 12))";
    let (_, host) = run(&command("", arguments), Job { input: json!(["a b", "é"]).into(), ..job() }).await;
    assert_eq!(host.stdout(), "test\0a b\0é\0".as_bytes());

    let mut chunks = ["one ", "two", ""].into_iter();
    let host = FakeHost::new(move |call| {
        (*call == Effect::Stdin.into()).then(|| Ok(Reply::Effect(EffectReply::Stdin(chunks.next().unwrap().into()))))
    });
    assert_eq!(load(&cat()).await.run(job(), host.clone()).await, done("null"));
    assert_eq!(host.stdout(), b"one two");
}

#[tokio::test]
async fn a_write_of_nothing_still_checks_its_descriptor() {
    for (descriptor, exit) in [(1, None), (77, Some(json!({"exit": 8}).into()))] {
        let write = format!("(call $fd_write (i32.const {descriptor}) (i32.const 0) (i32.const 0) (i32.const 8))");
        match run(&command("", &format!("(call $proc_exit {write})")), job()).await.0 {
            Exit::Done(_) => assert_eq!(exit, None),
            other => assert_eq!(failure(other).data, exit),
        }
    }
}

#[tokio::test]
async fn a_child_command_turns_its_input_into_its_result() {
    let child = |input: &str| Job { attached: false, input: Json(input.into()), ..job() };
    let (exit, host) = run(&cat(), child("{\"n\": 1}\r\n")).await;
    assert_eq!((exit, host.calls()), (done("{\"n\": 1}"), vec![]));
    assert_eq!(run(&printing("hi\\n", 3), child("0")).await.0, done(r#""hi\n""#));
    assert_eq!(failure(run(&printing("\\ff", 1), child("0")).await.0).kind, FailureKind::Invalid);

    let endless = command("", "(loop $more (call $print (i32.const 1) (i32.const 100) (i32.const 4000)) (br $more))");
    let job = Job { attached: false, ..limited(Limit::Value, 100_000) };
    assert_eq!(failure(run(&endless, job).await.0), Limit::Value.exceeded(100_000));
}

#[tokio::test]
async fn a_long_text_is_one_note_and_a_line_is_never_held_back() {
    let (_, host) = run(&printing("", 15 * 4096), job()).await;
    assert_eq!(host.calls(), [Note::Stdout(vec![0; 15 * 4096].into()).into()]);

    // The host stops the guest at the note, so this ends only if the note comes before the loop.
    let line_then_spin = command(
        r#"(data (i32.const 100) "started\n")"#,
        "(call $print (i32.const 1) (i32.const 100) (i32.const 8)) (loop $spin (br $spin))",
    );
    let host = FakeHost::new(|call| (*call == Call::from(Note::Stdout("started\n".into()))).then_some(Err(Halt)));
    assert_eq!(load(&line_then_spin).await.run(job(), host).await, Exit::Halted);
}

/// As Go's runtime does, it takes all of its memory, and expects each new page to be zero.
#[tokio::test]
async fn a_module_owns_all_the_memory_that_it_can_see() {
    let items = r#"
        (func $all_are (param $byte i32) (param $at i32)
            (loop $next
                (if (i32.ne (i32.load8_u (local.get $at)) (local.get $byte)) (then unreachable))
                (local.set $at (i32.add (local.get $at) (i32.const 1)))
                (br_if $next (i32.lt_u (local.get $at) (i32.shl (memory.size) (i32.const 16))))))
        (func $claim (param $pages i32) (local $size i32)
            (local.set $size (memory.size))
            (if (i32.ne (memory.grow (local.get $pages)) (local.get $size)) (then unreachable))
            (if (local.get $pages) (then (call $all_are (i32.const 0) (i32.shl (local.get $size) (i32.const 16)))))
            (memory.fill (i32.const 16) (i32.const 120) (i32.sub (i32.shl (memory.size) (i32.const 16)) (i32.const 16)))
            (call $print (i32.const 1) (i32.const 16) (memory.size))
            (call $all_are (i32.const 120) (i32.const 16)))"#;
    let main = "(call $claim (i32.const 0)) (call $claim (i32.const 1)) (call $claim (i32.const 2))
        (if (i32.ne (memory.grow (i32.const 70000)) (i32.const -1)) (then unreachable))
        (call $claim (i32.const 5))";
    let (exit, host) = run(&command(items, main), job()).await;
    assert_eq!(exit, done("null"));
    assert_eq!(host.stdout(), [b'x'; 1 + 2 + 4 + 9]);
}
