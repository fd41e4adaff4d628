//! The checksum of a model file. It depends on the values, and not on how JSON spells them.

use serde_json::Value as Json;

const CHECKSUM_BYTES: usize = 16;

pub fn compute_checksum(document: &Json) -> String {
    let mut state = blake2b_simd::Params::new().hash_length(CHECKSUM_BYTES).to_state();
    hash_value(document, &mut state);
    state.finalize().to_hex().to_string()
}

fn hash_value(value: &Json, state: &mut blake2b_simd::State) {
    match value {
        Json::Null => hash_header(b'n', 0, state),
        Json::Bool(boolean) => hash_header(b'b', u64::from(*boolean), state),
        // Adding 0 turns −0 into 0.
        Json::Number(number) => {
            hash_header(b'd', number.as_f64().map_or(0, |it| (it + 0.0).to_bits()), state);
        }
        Json::String(text) => hash_text(text, state),
        Json::Array(elements) => {
            hash_header(b'a', elements.len() as u64, state);
            elements.iter().for_each(|element| hash_value(element, state));
        }
        Json::Object(members) => {
            hash_header(b'o', members.len() as u64, state);
            let mut members = Vec::from_iter(members);
            members.sort_by_key(|&(key, _)| key);
            for (key, member) in members {
                hash_text(key, state);
                hash_value(member, state);
            }
        }
    }
}

fn hash_text(text: &str, state: &mut blake2b_simd::State) {
    hash_header(b's', text.len() as u64, state);
    state.update(text.as_bytes());
}

fn hash_header(tag: u8, word: u64, state: &mut blake2b_simd::State) {
    state.update(&[tag]).update(&word.to_le_bytes());
}
