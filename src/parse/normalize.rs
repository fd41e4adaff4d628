//! Normal forms of text: one for parsing, and one that all spellings of a category share.
//!
//! White space, letters and case folding follow Python's definitions, by which stored models
//! matched their categories.

use std::borrow::Cow;

use caseless::Caseless;
use unicode_normalization::UnicodeNormalization;
use unicode_properties::{GeneralCategory, GeneralCategoryGroup, UnicodeGeneralCategory};

/// Case is significant in shorter words: `Aa` and `aa` are genotypes, and `mW` is not `MW`.
const MIN_FOLDED_LETTERS: usize = 3;
/// Short words whose case is folded if the text also has a longer word.
const FUNCTION_WORDS: [&str; 21] = [
    "an", "as", "at", "by", "da", "de", "di", "do", "du", "el", "in", "is", "la", "le", "no", "of",
    "on", "or", "st", "to", "up",
];

fn trim(text: &str) -> &str {
    text.trim_matches(|character: char| {
        matches!(character, '\x1c'..='\x1f') || character.is_whitespace()
    })
}

/// Whether `character` is a letter, or a numeral other than a decimal digit.
pub fn is_letter(character: char) -> bool {
    if character.is_ascii() {
        return character.is_ascii_alphabetic();
    }
    character.general_category_group() == GeneralCategoryGroup::Letter
        || matches!(
            character.general_category(),
            GeneralCategory::LetterNumber | GeneralCategory::OtherNumber
        )
}

/// Returns `text` without padding or repeated spaces, and with ASCII signs and digits.
pub fn clean_text(text: &str) -> Cow<'_, str> {
    let text = trim(text);
    if text.is_ascii() && !text.as_bytes().windows(2).any(|pair| pair == b"  ") {
        return text.into();
    }
    // NFKC would turn "10²" into 102.
    let mark_scripts = |character| match character {
        '¹' | '²' | '³' | '⁰'..='₉' => '^',
        other => other,
    };
    let mut cleaned = String::with_capacity(text.len());
    for character in text.chars().map(mark_scripts).nfkc().filter_map(to_ascii_equivalent) {
        if character != ' ' || !cleaned.ends_with(' ') {
            cleaned.push(character);
        }
    }
    trim(&cleaned).to_owned().into()
}

/// Maps typographic signs and Arabic and Devanagari digits to ASCII, and drops invisible marks.
fn to_ascii_equivalent(character: char) -> Option<char> {
    let to_digit = |zero: char| char::from_digit(character as u32 - zero as u32, 10);
    match character {
        '−' | '–' | '—' => Some('-'),
        '’' => Some('\''),
        '\u{66b}' => Some('.'),
        '\u{66c}' => Some(','),
        '\u{660}'..='\u{669}' => to_digit('\u{660}'),
        '\u{6f0}'..='\u{6f9}' => to_digit('\u{6f0}'),
        '\u{966}'..='\u{96f}' => to_digit('\u{966}'),
        '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{feff}' => None,
        other => Some(other),
    }
}

/// Returns the key of `text`, ignoring padding, Unicode form, letter case and a final full stop.
pub fn normalize_spelling(text: &str) -> String {
    let text: Cow<str> = match trim(text) {
        ascii if ascii.is_ascii() => ascii.into(),
        other => other.nfkc().collect(),
    };
    let is_long = |word: &str| word.chars().nth(MIN_FOLDED_LETTERS - 1).is_some();
    if !text.split(|character| !is_letter(character)).any(is_long) {
        // "No" belongs with "Yes", whose case is folded.
        let is_no = ["no", "no."].iter().any(|word| word.eq_ignore_ascii_case(&text));
        return if is_no { "no".into() } else { text.into_owned() };
    }
    let mut key = String::with_capacity(text.len());
    for piece in text.split_inclusive(|character| !is_letter(character)) {
        let word = piece.trim_end_matches(|character| !is_letter(character));
        let is_folded =
            is_long(word) || FUNCTION_WORDS.iter().any(|other| other.eq_ignore_ascii_case(word));
        match is_folded {
            true if word.is_ascii() => key.extend(word.chars().map(|it| it.to_ascii_lowercase())),
            true => key.extend(word.chars().default_case_fold()),
            false => key.push_str(word),
        }
        key.push_str(&piece[word.len()..]);
    }
    key.truncate(key.strip_suffix('.').unwrap_or(&key).len());
    key
}

/// Splits a column name such as `CustomerID` or `order_no` into lowercase ASCII words.
pub fn split_name(name: &str) -> Vec<String> {
    let bytes = name.as_bytes();
    let count_run = |start: usize, is_member: fn(&u8) -> bool| {
        bytes[start..].iter().take_while(|byte| is_member(byte)).count()
    };
    let mut words = Vec::new();
    let mut start = 0;
    while start < bytes.len() {
        let upper_count = count_run(start, u8::is_ascii_uppercase);
        let lower_count = count_run(start + upper_count, u8::is_ascii_lowercase);
        let is_plural = lower_count == 1 && bytes[start + upper_count] == b's';
        // In "HTTPServer", the last capital starts the next word. In "IDs" it does not.
        let length = match upper_count > 1 && lower_count > 0 && !is_plural {
            true => upper_count - 1,
            false => upper_count + lower_count,
        };
        words.extend((length > 0).then(|| name[start..][..length].to_ascii_lowercase()));
        start += length.max(1);
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_share_a_key() {
        let cases = [
            (" Café\u{1c}", "cafe\u{301}."),
            ("STRASSE", "straße"),
            ("Not-In-Family", "not-in-family"),
            ("NO.", "no"),
            ("Dial UP", "dial up"),
        ];
        for (first, second) in cases {
            assert_eq!(normalize_spelling(first), normalize_spelling(second));
        }
    }

    #[test]
    fn short_words_keep_their_case() {
        for (first, second) in [("Aa", "aa"), ("type Aa", "type aa"), ("5 mW", "5 MW")] {
            assert_ne!(normalize_spelling(first), normalize_spelling(second));
        }
    }

    #[test]
    fn cleaned_text_has_ascii_digits_and_single_spaces() {
        assert_eq!(clean_text("\u{200e} −１\u{a0} ٢ "), "-1 2");
        assert_eq!(clean_text("10²"), "10^");
    }

    #[test]
    fn names_split_into_words() {
        assert_eq!(split_name("HTTPServer_userIDs: 0 é"), ["http", "server", "user", "ids"]);
    }
}
