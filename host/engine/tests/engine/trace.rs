//! Reading a `traceparent`.

use plane_engine::TraceContext;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

#[test]
fn only_a_valid_traceparent_is_taken() {
    let mut random = ChaCha8Rng::seed_from_u64(0);
    for _ in 0..500 {
        let (trace, parent): (u128, u64) = random.random();
        let text = format!("00-{trace:032x}-{parent:016x}-01");
        let context = TraceContext::parse(&text).unwrap();
        assert_eq!((context.trace, context.parent), (trace.to_be_bytes(), Some(parent.to_be_bytes())));
        assert_eq!(TraceContext::parse(&format!(" {}\r\n", text.to_uppercase())), Some(context));
        assert_eq!(TraceContext::parse(&format!("01{}-later", &text[2..])), Some(context));

        let at = random.random_range(0..text.len());
        for wrong in [
            format!("{}{}", &text[..at], &text[at + 1..]),
            format!("{}é{}", &text[..at], &text[at + 1..]),
            format!("{text}-later"),
            format!("ff{}", &text[2..]),
            format!("00-{:032x}-{parent:016x}-01", 0),
            format!("00-{trace:032x}-{:016x}-01", 0),
        ] {
            assert_eq!(TraceContext::parse(&wrong), None, "{wrong}");
        }
    }
}
