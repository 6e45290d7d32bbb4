//! What takes credentials out of replies, on spoiled replies.

use plane_fuzz::{Shape, fuzz};

use super::{
    Scrubber,
    capture::{Format, TokenFields, cookie_value},
};

/// What a filter gives for `input` in one piece, which it must also give for small ones.
fn filtered<F: FnMut(&[u8], bool) -> Vec<u8>>(input: &[u8], new: impl Fn() -> F) -> Vec<u8> {
    let whole = new()(input, true);
    for size in [1 + input.len() / 200, 7 + input.len() / 20] {
        let mut push = new();
        let mut output = Vec::from_iter(input.chunks(size).flat_map(|piece| push(piece, false)));
        output.extend(push(b"", true));
        assert_eq!(output.escape_ascii().to_string(), whole.escape_ascii().to_string(), "in pieces of {size}");
    }
    whole
}

#[test]
fn token_fields_are_found_however_a_reply_is_cut_and_nothing_else_changes() {
    let seeds = [
        r#"{"access_token" : "a\"bé", "x": {"refresh_token":"r1"}, "id_token": null, "my_token": "id_token"}"#,
        "access_token=a%20b&scope=x&refresh_token=r1&id_token=&my_token=1\r\n",
    ];
    fuzz("token-fields", 500, Shape::Bytes, &seeds, |input| {
        let with = |format, stand_in: Option<&'static str>| {
            filtered(input, || {
                let mut fields = TokenFields::new(format);
                move |piece: &[u8], is_last| fields.push(piece, is_last, |_, _| stand_in.map(String::from))
            })
        };
        [Format::Json, Format::Form].into_iter().any(|format| {
            assert_eq!(with(format, None), input);
            with(format, Some("(token)")) != input
        })
    });
}

#[test]
fn no_echo_is_left_however_a_reply_is_cut() {
    // The first overlaps itself, and the second the first.
    const VALUES: [&str; 2] = ["ab/ab/ab", "x-key\"ab/ab"];
    let seeds = [r#"ab/ab/ab/ab/ab x-key"ab/ab/ab/ab/ab"#, r#"{"k": "x-key\"ab\/ab"} ab%2Fab%2Fab YWIvYWIvYWI="#];
    fuzz("echoes", 200, Shape::Bytes, &seeds, |input| {
        let output = filtered(input, || {
            let mut scrubber = Scrubber::default();
            VALUES.iter().chain(&[""]).for_each(|value| scrubber.watch(value.as_bytes(), b"(secret)"));
            move |piece: &[u8], is_last| {
                let mut output = Vec::new();
                scrubber.push(piece, is_last, &mut output);
                output
            }
        });
        let text = String::from_utf8_lossy(&output);
        assert!(VALUES.iter().all(|value| !text.contains(value)), "{text}");
        output != input
    });
}

#[test]
fn all_of_a_cookies_value_is_found() {
    let seeds = ["session=0f3a9c77; HttpOnly; Path=/", "id = \"a=b\" ;Secure", "nameless"];
    fuzz("cookies", 1000, Shape::Bytes, &seeds, |header| {
        let Some((value, _)) = cookie_value(header) else { return false };
        let mut after = header[value.end..].iter().take_while(|&&byte| byte != b';');
        assert!(after.all(|byte| *byte == b'"' || byte.is_ascii_whitespace()));
        true
    });
}
