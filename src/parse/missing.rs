//! Text that represents a missing value. Every function takes text from `clean_text`.

/// What programs write for a missing value.
const BLANKS: [&str; 8] = ["", "nan", "na", "n/a", "#n/a", "<na>", "null", "none"];
/// What people and spreadsheets write for a missing value, and never for an amount.
#[rustfmt::skip]
const MISSING_WORDS: [&str; 38] = [
    "unknown", "unk", "missing", "undefined", "unspecified", "refused", "declined", "tbd",
    "not available", "not applicable", "not known", "not recorded", "not reported", "not given",
    "not stated", "no data", "no answer", "don't know", "n.a.", "n.a", "n.d.", "nat", "\\n",
    "(blank)", "(missing)", "(null)", "?", "??", "???", ".", "..", "...",
    "#div/0!", "#value!", "#ref!", "#num!", "#null!", "#name?",
];

/// Whether `text` is empty, or what a program writes for a missing value.
pub fn is_blank(text: &str) -> bool {
    BLANKS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Whether `text` is blank or a word for missing. A dash is not, since in accounts it means zero.
pub fn is_missing_word(text: &str) -> bool {
    is_blank(text) || MISSING_WORDS.iter().any(|word| word.eq_ignore_ascii_case(text))
}

/// Whether `text` is missing in a column that does not hold amounts.
pub fn is_missing_word_or_dash(text: &str) -> bool {
    is_missing_word(text) || matches!(text, "-" | "--" | "---")
}

/// Whether `text` is a symbol such as `?`, `-` or `#DIV/0!`, which may mean zero or missing.
pub fn is_placeholder(text: &str) -> bool {
    let error_name = text.strip_prefix('#').and_then(|rest| rest.strip_suffix(['!', '?']));
    text.bytes().all(|byte| b"-?.*_ ".contains(&byte))
        || error_name.is_some_and(|name| {
            name.bytes().all(|byte| matches!(byte, b'A'..=b'Z' | b'/' | b'0'..=b'9'))
        })
}
