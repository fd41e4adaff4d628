//! Categories, column names and arrays of floats as JSON.

use base64::Engine;
use base64::engine::general_purpose::STANDARD as BASE64;
use serde::{Deserialize, Deserializer};
use serde_json::{Value as Json, json};

use super::make_format_error;
use crate::error::Result;
use crate::table::{TimeKind, Value};

/// Larger integers lose digits in a parser that reads every number as a double.
const MAX_EXACT_INTEGER: u128 = 1 << 53;
const TIME_TAGS: [(&str, TimeKind); 3] = [
    ("datetime", TimeKind::DateTime),
    ("instant", TimeKind::Instant),
    ("duration", TimeKind::Duration),
];

pub fn encode_all(values: &[Value<'static>], objects: &mut Vec<Value<'static>>) -> Vec<Json> {
    values.iter().map(|value| encode(value, objects)).collect()
}

pub fn decode_all(values: &[Json], objects: &[Value<'static>]) -> Result<Vec<Value<'static>>> {
    let decode = |json| {
        decode(json, objects).ok_or_else(|| make_format_error(format!("{json} is not a value")))
    };
    values.iter().map(decode).collect()
}

fn encode(value: &Value<'static>, objects: &mut Vec<Value<'static>>) -> Json {
    match value {
        Value::Missing => Json::Null,
        Value::Boolean(boolean) => json!(boolean),
        Value::Integer(integer) if integer.unsigned_abs() <= MAX_EXACT_INTEGER => {
            json!(*integer as i64)
        }
        Value::Integer(integer) => json!({"integer": integer.to_string()}),
        Value::Float(float) if float.is_finite() => json!(float),
        Value::Float(float) => json!({"float": float.to_string()}),
        Value::Decimal(unscaled, scale) => json!({"decimal": unscaled.to_string(), "scale": scale}),
        Value::Text(text) => json!(text),
        Value::Bytes(bytes) => json!({"bytes": BASE64.encode(bytes)}),
        Value::Date(days) => json!({"date": days}),
        Value::Time(kind, nanoseconds) => {
            let tag = TIME_TAGS.iter().find(|entry| entry.1 == *kind).map_or("", |entry| entry.0);
            json!({tag: nanoseconds.to_string()})
        }
        Value::Redacted(hash) => json!({"hash": hash.map(|hash| format!("{hash:012x}"))}),
        Value::Object(object) => {
            objects.push(value.clone());
            let mut json = json!({"object": objects.len() - 1});
            if let Some(alias) = object.alias() {
                json["equals"] = encode(alias, objects);
            }
            json
        }
    }
}

fn decode(json: &Json, objects: &[Value<'static>]) -> Option<Value<'static>> {
    let members = match json {
        Json::Null => return Some(Value::Missing),
        Json::Bool(boolean) => return Some(Value::Boolean(*boolean)),
        Json::Number(number) => {
            return number.as_i128().map(Value::Integer).or(number.as_f64().map(Value::Float));
        }
        Json::String(text) => return Some(Value::Text(text.clone().into())),
        Json::Array(_) => return None,
        Json::Object(members) => members,
    };
    let get_integer = |tag: &str| json[tag].as_str()?.parse::<i128>().ok();
    let decode_member = |(tag, member): (&String, &Json)| match tag.as_str() {
        "integer" => get_integer(tag).map(Value::Integer),
        "float" => member.as_str()?.parse::<f64>().ok().map(Value::from),
        "decimal" => {
            Some(Value::Decimal(get_integer(tag)?, json["scale"].as_i64()?.try_into().ok()?))
        }
        "bytes" => Some(Value::Bytes(BASE64.decode(member.as_str()?).ok()?.into())),
        "date" => member.as_i64().map(Value::Date),
        "hash" if member.is_null() => Some(Value::Redacted(None)),
        "hash" => Some(Value::Redacted(Some(u64::from_str_radix(member.as_str()?, 16).ok()?))),
        // Outside its host language, an object matches only the value that it equals.
        "object" => objects.get(member.as_u64()? as usize).cloned().or_else(|| {
            members.get("equals").map_or(Some(Value::Redacted(None)), |it| decode(it, objects))
        }),
        _ => Some(Value::Time(TIME_TAGS.iter().find(|entry| entry.0 == tag)?.1, get_integer(tag)?)),
    };
    members.iter().find_map(decode_member)
}

/// JSON has no infinity, so an infinite cost is written as `null`.
pub fn deserialize_cost<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<f64, D::Error> {
    Ok(Option::deserialize(deserializer)?.unwrap_or(f64::INFINITY))
}

/// Encodes `floats` as Base64 of little-endian values, of 4 bytes each if `is_float32`.
pub fn encode_floats(floats: &[f64], is_float32: bool) -> String {
    BASE64.encode(match is_float32 {
        true => Vec::from_iter(floats.iter().flat_map(|&float| (float as f32).to_le_bytes())),
        false => Vec::from_iter(floats.iter().flat_map(|float| float.to_le_bytes())),
    })
}

pub fn decode_floats(text: &str, is_float32: bool) -> Result<Vec<f64>> {
    let bytes = BASE64.decode(text).map_err(make_format_error)?;
    Ok(match is_float32 {
        true => bytes.as_chunks().0.iter().map(|&it| f32::from_le_bytes(it).into()).collect(),
        false => bytes.as_chunks().0.iter().map(|&it| f64::from_le_bytes(it)).collect(),
    })
}
