//! Source files at the end of an interpreter.

use plane_graph::source::{Source, interpreter};
use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

/// A component with one custom section, named `a`.
const INTERPRETER: &[u8] = b"\0asm\x0d\0\x01\0\0\x03\x01ab";

#[test]
fn a_plugin_without_source_has_no_interpreter() {
    assert_eq!(interpreter(INTERPRETER), None);
    assert_eq!(Source::of(INTERPRETER), Ok(Source::default()));
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 64,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn files_come_back_whole_or_not_at_all(files in vec((".*", vec(any::<u8>(), 0..20_000)), 0..4), cut in 1..15_usize) {
        let mut source = Source::default();
        files.into_iter().for_each(|(path, content)| source.insert(path, content));
        let wasm = source.attach_to(INTERPRETER.to_vec());
        prop_assert_eq!(interpreter(&wasm), Some(INTERPRETER));
        prop_assert_eq!(Source::of(&wasm), Ok(source));
        prop_assert_eq!(interpreter(&wasm[..wasm.len() - cut]), None);
    }
}
