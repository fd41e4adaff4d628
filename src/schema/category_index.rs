//! Finds the code of a value among the categories that a model knows.

use std::fmt::Write;

use once_cell::race::OnceBox;
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use super::types::parse_unambiguous_dates;
use crate::data::{Codes, MISSING};
use crate::error::Result;
use crate::parse::normalize::normalize_spelling;
use crate::runtime::Runtime;
use crate::table::{Factorization, RawColumn, TimeKind, Value, ValueKind, format_python_float};

const HASH_BYTES: usize = 6;

/// Categories with codes from 1.
#[derive(Default, Serialize, Deserialize)]
pub struct CategoryIndex {
    values: Vec<Value<'static>>,
    /// Whether all spellings of a category have its code.
    pub merges_spellings: bool,
    #[serde(skip)]
    lookup: OnceBox<Lookup>,
}

#[derive(Clone, Default)]
struct Lookup {
    by_value: FxHashMap<Value<'static>, u32>,
    by_spelling: FxHashMap<String, u32>,
    has_hashes: bool,
}

/// The rows of a column whose values are not among the categories.
pub struct UnseenValues {
    pub row_count: f64,
    /// The number of rows that are not missing.
    pub present_count: f64,
    pub example: Value<'static>,
}

/// A group of types whose values are compared without conversion.
#[derive(Clone, Copy, PartialEq)]
enum Family {
    Text,
    Bytes,
    Time,
    Number,
    Other,
}

impl Clone for CategoryIndex {
    fn clone(&self) -> Self {
        Self { values: self.values.clone(), lookup: self.lookup.clone(), ..*self }
    }
}

impl Lookup {
    fn insert(&mut self, value: &Value<'static>, code: u32, merges_spellings: bool) {
        self.has_hashes |= matches!(value, Value::Redacted(Some(_)));
        if let Some(text) = value.as_text().filter(|_| merges_spellings) {
            self.by_spelling.insert(normalize_spelling(text), code);
        }
        if *value != Value::Redacted(None) {
            self.by_value.entry(value.clone()).or_insert(code);
        }
    }
}

impl CategoryIndex {
    pub fn new(values: Vec<Value<'static>>, merges_spellings: bool) -> Self {
        Self { values, merges_spellings, lookup: OnceBox::new() }
    }

    pub fn values(&self) -> &[Value<'static>] {
        &self.values
    }

    /// The code that all unknown values share.
    pub fn unseen_code(&self) -> u32 {
        self.values.len() as u32 + 1
    }

    fn get_lookup(&self) -> &Lookup {
        self.lookup.get_or_init(|| {
            let mut lookup = Box::<Lookup>::default();
            for (code, value) in (1..).zip(&self.values) {
                lookup.insert(value, code, self.merges_spellings);
            }
            lookup
        })
    }

    /// Finds `value` itself, another spelling of it, or its hash.
    pub fn find_code(&self, value: &Value) -> Option<u32> {
        let lookup = self.get_lookup();
        let by_value: &FxHashMap<Value, u32> = &lookup.by_value;
        let by_spelling = || {
            let text = value.as_text().filter(|_| !lookup.by_spelling.is_empty())?;
            lookup.by_spelling.get(&normalize_spelling(text))
        };
        let by_hash =
            || by_value.get(&Value::Redacted(Some(lookup.has_hashes.then(|| self.hash(value))?)));
        by_value.get(value).or_else(by_spelling).or_else(by_hash).copied()
    }

    /// Returns the 48-bit hash by which a stored model recognizes a category that it omits.
    pub fn hash(&self, value: &Value) -> u64 {
        let value = value.resolve_alias();
        let number = value.to_number().map(format_python_float).unwrap_or_default();
        let text = match (value, value.kind()) {
            (Value::Text(text), _) if self.merges_spellings => {
                quote(normalize_spelling(text).chars())
            }
            (Value::Text(text), _) => quote(text.chars()),
            (Value::Bytes(bytes), _) => format!("b{}", quote(bytes.iter().map(|&it| it.into()))),
            (_, ValueKind::Time(TimeKind::DateTime)) => format!("('date', {number})"),
            (_, ValueKind::Time(TimeKind::Instant)) => format!("('instant', {number})"),
            (_, ValueKind::Time(TimeKind::Duration)) => format!("('duration', {number})"),
            (_, ValueKind::Boolean | ValueKind::Number) => {
                value.to_integer().map_or(number, |integer| integer.to_string())
            }
            _ => value.to_string(),
        };
        let digest = blake2b_simd::Params::new().hash_length(HASH_BYTES).hash(text.as_bytes());
        digest.as_bytes().iter().fold(0, |hash, &byte| hash << 8 | u64::from(byte))
    }

    /// Replaces each of `values` that matches exactly one category of another type by that category.
    ///
    /// With `rounds_floats`, floats also match if they are equal as `f32`.
    pub fn convert_types(&self, runtime: &Runtime, values: &mut [Value], rounds_floats: bool) {
        let is_named = |value: &&Value| !matches!(value, Value::Missing | Value::Redacted(_));
        let known = || self.values.iter().filter(is_named);
        let Some(family) = known().next().map(get_family) else { return };
        let is_candidate = |value: &&mut Value| {
            (rounds_floats || get_family(value) != family)
                && !value.is_missing()
                && self.find_code(value).is_none()
        };
        let candidates = Vec::from_iter(values.iter_mut().filter(is_candidate));
        if candidates.is_empty() || known().any(|value| get_family(value) != family) {
            return;
        }
        let as_times =
            family == Family::Time || candidates.iter().any(|it| get_family(it) == Family::Time);
        let to_keys = |values: Vec<Value>| -> Vec<Value<'static>> {
            let parse =
                |values: &[Value]| as_times.then(|| parse_unambiguous_dates(runtime, values))?;
            // One value that is not a date must not change the label of another row.
            let to_key = |value| match parse(std::slice::from_ref(value)) {
                Some(seconds) => Value::from(seconds[0]),
                None => to_untyped(value, rounds_floats),
            };
            match parse(&values) {
                Some(seconds) => seconds.into_iter().map(Value::from).collect(),
                None => values.iter().map(to_key).collect(),
            }
        };
        let mut by_key = FxHashMap::default();
        for (key, category) in to_keys(known().map(Value::view).collect()).into_iter().zip(known())
        {
            by_key.entry(key).and_modify(|only| *only = None).or_insert(Some(category));
        }
        let keys = to_keys(candidates.iter().map(|value| value.view()).collect());
        for (value, key) in candidates.into_iter().zip(keys) {
            if let Some(&Some(category)) = by_key.get(&key) {
                *value = category.clone();
            } else if family == Family::Text && get_family(value) == Family::Bytes {
                *value = Value::Text(value.to_text().into_owned().into());
            }
        }
    }

    /// Encodes `column`, given its distinct `values` in the order of its factorization.
    pub fn encode(
        &self,
        runtime: &Runtime,
        column: &RawColumn,
        values: &[Value],
        missing_is_category: bool,
    ) -> Result<(Codes<'static>, Option<UnseenValues>)> {
        let Factorization { codes, first_rows } = column.get_factorization(runtime)?;
        let get_code = |value| self.find_code(value).unwrap_or(self.unseen_code());
        let missing_code = if missing_is_category { get_code(&Value::Missing) } else { MISSING };
        let mapping = Vec::from_iter([missing_code].into_iter().chain(values.iter().map(get_code)));
        let mut unseen_codes = (1..mapping.len()).filter(|&it| mapping[it] == self.unseen_code());
        let mut unseen = None;
        if let Some(first) = unseen_codes.next() {
            let row_counts = column.get_row_counts(runtime)?;
            unseen = Some(UnseenValues {
                row_count: row_counts[first] + unseen_codes.map(|it| row_counts[it]).sum::<f64>(),
                present_count: column.row_count() as f64 - row_counts[0],
                example: column.get_value(first_rows[first - 1]).into_owned(),
            });
        }
        Ok((codes.remap(&mapping, self.values.len()), unseen))
    }
}

fn get_family(value: &Value) -> Family {
    match (value.resolve_alias(), value.kind()) {
        (Value::Text(_), _) => Family::Text,
        (Value::Bytes(_), _) => Family::Bytes,
        (_, ValueKind::Time(TimeKind::DateTime | TimeKind::Instant)) => Family::Time,
        (_, ValueKind::Boolean | ValueKind::Number) => Family::Number,
        _ => Family::Other,
    }
}

/// Returns what `value` denotes whatever its type: text that is a number or a boolean becomes one.
fn to_untyped(value: &Value, rounds_floats: bool) -> Value<'static> {
    let mut untyped = value.resolve_alias().clone().into_owned();
    if matches!(untyped, Value::Text(_) | Value::Bytes(_)) {
        let text = value.to_text();
        let word = text.trim().to_ascii_lowercase();
        untyped = (word.parse().map(Value::Boolean).ok())
            .or_else(|| word.parse().map(Value::Integer).ok())
            .or_else(|| word.parse().ok().filter(|it: &f64| !it.is_nan()).map(Value::Float))
            .unwrap_or_else(|| Value::Text(text.into_owned().into()));
    }
    match untyped {
        Value::Float(float) if rounds_floats && (float as f32).is_finite() => {
            Value::Float((float as f32).into())
        }
        other => other,
    }
}

/// Quotes text as Python's `ascii` does. The hashes in stored models depend on this form.
fn quote(characters: impl Iterator<Item = char> + Clone) -> String {
    let contains = |quote| characters.clone().any(|character| character == quote);
    let quote = if contains('\'') && !contains('"') { '"' } else { '\'' };
    let mut quoted = String::from(quote);
    for character in characters {
        _ = match character {
            '\t' | '\n' | '\r' | '\\' => write!(quoted, "{}", character.escape_default()),
            _ if character == quote => write!(quoted, "\\{quote}"),
            ' '..='~' => write!(quoted, "{character}"),
            ..='\u{ff}' => write!(quoted, "\\x{:02x}", character as u32),
            '\u{100}'..='\u{ffff}' => write!(quoted, "\\u{:04x}", character as u32),
            _ => write!(quoted, "\\U{:08x}", character as u32),
        };
    }
    quoted.push(quote);
    quoted
}
