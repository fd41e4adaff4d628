//! Numbers as text: with currency signs, digit groups, decimal commas or a unit.
//!
//! Every function takes text from `clean_text`.

use serde::{Deserialize, Serialize};

use super::normalize::is_letter;

/// Currencies that are written in letters. A longer form comes before its prefix.
#[rustfmt::skip]
const CURRENCY_NAMES: [&str; 36] = [
    "USD", "EUR", "GBP", "CHF", "JPY", "CNY", "RMB", "INR", "CAD", "AUD", "NZD", "SEK", "NOK",
    "DKK", "PLN", "CZK", "HUF", "BRL", "MXN", "ZAR", "KRW", "HKD", "SGD",
    "Kr.", "kr.", "Fr.", "Rs.", "Kr", "kr", "Fr", "Rs", "zł", "Kč", "Ft", "円", "元",
];
const MAX_UNIT_LENGTH: usize = 12;

/// The character before the fractional digits.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum DecimalSeparator {
    /// `1,200.5`
    Point,
    /// `1.200,5`
    Comma,
}

/// Parses an amount such as `-1.5e3`, `$1,200.50`, `12,5 %` or `(12)`.
pub fn parse_number(text: &str, separator: DecimalSeparator) -> Option<f64> {
    let mut rest = text.strip_prefix('\'').unwrap_or(text);
    let mut signs = String::new();
    let mut take_sign = |rest: &mut &str, allowed: &[char]| {
        signs.extend(rest.chars().next().filter(|first| allowed.contains(first)));
        *rest = rest.strip_prefix(allowed).unwrap_or(rest);
    };
    take_sign(&mut rest, &['(']);
    rest = skip_space(rest);
    take_sign(&mut rest, &['-', '+']);
    rest = skip_space(skip_currency(skip_space(rest)));
    take_sign(&mut rest, &['-', '+', '(']);
    let (digits, after_digits) = split_digits(rest)?;
    let (exponent, after_exponent) = split_exponent(after_digits);
    rest = skip_currency(skip_space(after_exponent));
    take_sign(&mut rest, &['-']);
    if signs.len() > 1 || skip_space(rest) != if signs == "(" { ")" } else { "" } {
        return None;
    }
    let magnitude: f64 = (remove_groups(digits, separator)? + exponent).parse().ok()?;
    Some(if signs == "-" || signs == "(" { -magnitude } else { magnitude })
}

/// Whether `text` is a number with either decimal separator.
pub fn is_number(text: &str) -> bool {
    let separators = [DecimalSeparator::Point, DecimalSeparator::Comma];
    separators.into_iter().any(|separator| parse_number(text, separator).is_some())
}

/// Splits text such as `70.3 kg` into a number and its lowercase, singular unit.
///
/// The unit of a bare number is empty.
pub fn split_unit(text: &str) -> Option<(&str, String)> {
    if is_number(text) {
        return Some((text, String::new()));
    }
    let is_power = ["m2", "m3"].iter().any(|suffix| text.ends_with(suffix));
    let searched = &text[..text.len() - usize::from(is_power)];
    let (number, unit) = text.split_at(searched.rfind(|it: char| it.is_ascii_digit())? + 1);
    let unit = skip_space(unit);
    let is_unit = match is_power {
        true => matches!(&unit[..unit.len() - 1], "m" | "cm" | "km"),
        false => {
            unit.starts_with(|first| first == '°' || is_letter(first))
                && unit.chars().count() <= MAX_UNIT_LENGTH
                && unit.chars().all(|it| is_letter(it) || "°/.^ ".contains(it))
        }
    };
    if !is_unit || !is_number(number) {
        return None;
    }
    let unit = unit.to_lowercase();
    // "years" is the plural of "year", but "ms" is not the plural of "m".
    let is_stem = |stem: &&str| stem.chars().count() > 1 && stem.ends_with(char::is_alphabetic);
    Some((number, unit.strip_suffix('s').filter(is_stem).unwrap_or(&unit).to_owned()))
}

/// Whether `text` is digits with a leading zero, as codes are and amounts are not.
pub fn has_leading_zero(text: &str) -> bool {
    text.len() > 1 && text.starts_with('0') && is_digits(text)
}

/// Whether every character of `text` is an ASCII digit.
pub fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn skip_space(text: &str) -> &str {
    text.strip_prefix(' ').unwrap_or(text)
}

/// Skips a currency or a percent sign. A symbol may follow a country code, as in `US$`.
fn skip_currency(text: &str) -> &str {
    let Some(first) = text.bytes().next().filter(|first| !matches!(first, b'0'..=b'9' | b'-'))
    else {
        return text;
    };
    let mut names = CURRENCY_NAMES.iter().filter(|name| name.as_bytes()[0] == first);
    let code_length = text.bytes().take(2).take_while(u8::is_ascii_uppercase).count();
    let is_symbol = |it| matches!(it, '$' | '¢'..='¥' | '₠'..='\u{20c0}' | '฿' | '%' | '‰');
    text[code_length..]
        .strip_prefix(is_symbol)
        .or_else(|| names.find_map(|name| text.strip_prefix(name)))
        .unwrap_or(text)
}

/// Splits `text` after its leading digits and separators.
fn split_digits(text: &str) -> Option<(&str, &str)> {
    let is_digit = |character: char| character.is_ascii_digit();
    if !text.strip_prefix(['.', ',']).unwrap_or(text).starts_with(is_digit) {
        return None;
    }
    let run_end = text.find(|it| !is_digit(it) && !".,' ".contains(it)).unwrap_or(text.len());
    let digits_end = text[..run_end].rfind(is_digit)? + 1;
    Some(text.split_at(digits_end + usize::from(text[digits_end..].starts_with(['.', ',']))))
}

/// Splits `text` after a leading exponent such as `e-3`, which may be empty.
fn split_exponent(text: &str) -> (&str, &str) {
    let Some(signed) = text.strip_prefix(['e', 'E']) else { return ("", text) };
    let unsigned = signed.strip_prefix(['-', '+']).unwrap_or(signed);
    let rest = unsigned.trim_start_matches(|character: char| character.is_ascii_digit());
    text.split_at(if rest.len() < unsigned.len() { text.len() - rest.len() } else { 0 })
}

/// Rewrites `digits` without groups and with a decimal point, if the groups are valid.
fn remove_groups(digits: &str, separator: DecimalSeparator) -> Option<String> {
    let (decimal_mark, group_mark) = match separator {
        DecimalSeparator::Point => ('.', ','),
        DecimalSeparator::Comma => (',', '.'),
    };
    let (integer, fraction) = digits.split_once(decimal_mark).unwrap_or((digits, ""));
    let groups = Vec::from_iter(integer.split([group_mark, '\'', ' ']));
    // Indian notation has groups of two digits before the last.
    let are_valid = match groups[..] {
        [first, ref middle @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && middle.iter().all(|group| (2..=3).contains(&group.len()))
                && last.len() == 3
        }
        _ => true,
    };
    (are_valid && is_digits(fraction)).then(|| groups.concat() + "." + fraction)
}

#[cfg(test)]
mod tests {
    use super::DecimalSeparator::{Comma, Point};
    use super::*;

    #[test]
    fn amounts_are_parsed() {
        let cases = [
            ("-.5", Point, -0.5),
            ("1,5E-2", Comma, 0.015),
            ("$-4", Point, -4.0),
            ("12,34,567", Point, 1_234_567.0),
            ("1.234,50 €", Comma, 1234.5),
            ("Fr. 2'000", Point, 2000.0),
            ("R$ 1.200,00", Comma, 1200.0),
            ("$ (6.00)", Point, -6.0),
            ("3.5-", Point, -3.5),
            ("7.5 %", Point, 7.5),
            ("7 EUR", Point, 7.0),
        ];
        for (text, separator, expected) in cases {
            assert_eq!(parse_number(text, separator), Some(expected), "{text}");
        }
    }

    #[test]
    fn other_text_is_not_a_number() {
        for text in
            ["", "A12", "18-25", "1.2.3", "10+", "(12", "12)", "--5", "10^", "0,125.5", "1e"]
        {
            assert!(!is_number(text), "{text}");
        }
    }

    #[test]
    fn units_are_lowercase_and_singular() {
        let cases =
            [("3 Years", "year"), ("5ms", "ms"), ("2,5 m2", "m2"), ("9 °C", "°c"), ("4", "")];
        for (text, expected) in cases {
            assert_eq!(split_unit(text).map(|(_, unit)| unit).as_deref(), Some(expected));
        }
        assert_eq!(split_unit("10+ years"), None);
    }
}
