//! Edits that know no format.

use crate::Edit;

/// Edits do not make an input larger than this.
const LARGEST: usize = 256 << 10;

const NUMBERS: &str = "0 1 -1 00 7 32 60 255 65535 65536 2147483648 4294967295 4294967296 9223372036854775807 \
                       18446744073709551615 18446744073709551616 1e308 1e-400 0.0000000001 NaN inf";
/// Among them are letters whose length changes with their case, and digits and spaces that are not ASCII.
const WORDS: &str = "é İ ß K ٣ 😀 \u{a0} \u{2003} \u{202e} \u{feff} \0 \x1b \r \n \r\n \t \\ \\\" \\u \\ud83d \" ' ` \
                     % %2e %2F %00 %3B * ** . .. ../ / // : :: ; = , @ # ? & - + _ ~ $ ${ { } [ ] ( ) < > \
                     null true [] {} xn-- 0x7f";

fn word(list: &'static str, edit: Edit) -> &'static [u8] {
    edit.choice.get::<&str>(&Vec::from_iter(list.split(' '))).as_bytes()
}

/// `donor` is another input of the same kind.
pub fn edit(input: &mut Vec<u8>, edit: Edit, donor: &[u8]) {
    let at = edit.at.index(input.len() + 1);
    let near = at..input.len().min(at + 1 + edit.other.index(16));
    let one = at..input.len().min(at + 1);
    let is_word = |byte: &&u8| byte.is_ascii_alphanumeric();
    let word_around =
        at - input[..at].iter().rev().take_while(is_word).count()..at + input[at..].iter().take_while(is_word).count();
    let (place, new) = match edit.kind % 12 {
        0 => (one.clone(), input[one].iter().map(|byte| byte ^ (1 << edit.choice.index(8))).collect()),
        1 => (one, vec![*edit.choice.get(&[0, 1, b' ', 0x7f, 0x80, 0xc1, 0xcf, 0xdd, 0xfe, 0xff])]),
        2 => (near, Vec::new()),
        3 => (at..input.len(), Vec::new()),
        4 | 5 => (at..at, word(WORDS, edit).into()),
        6 => (word_around, word(WORDS, edit).into()),
        7 | 8 => (word_around, word(NUMBERS, edit).into()),
        9 => (at..at, donor[edit.other.index(donor.len() + 1)..].iter().copied().take(24).collect()),
        10 => (at..input.len(), donor[edit.other.index(donor.len() + 1)..].into()),
        _ => (at..at, input[near].repeat(*edit.choice.get(&[1, 1, 1, 2, 2, 3, 10, 40, 300, 5000]))),
    };
    if input.len() + new.len() <= LARGEST {
        input.splice(place, new);
    }
}
