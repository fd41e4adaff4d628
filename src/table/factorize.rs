//! Assigns codes to the distinct values of a column in order of first appearance.

use std::ops::Range;

use rustc_hash::FxHashMap;

use super::Strided;
use super::texts::Texts;
use crate::data::{Codes, ROWS_PER_TASK};
use crate::error::{Result, require_memory};
use crate::runtime::{Runtime, split_range};

/// Columns that one task reads together: in a row-major array they share cache lines.
const COLUMNS_PER_TASK: usize = 8;
/// Rows read from one column before the next, few enough that those lines stay in cache.
const ROWS_PER_BLOCK: usize = 256;
/// Number of leading rows whose categories get codes before the other rows are looked up.
const HEAD_ROWS: usize = 16 * ROWS_PER_BLOCK;
/// Rows per lookup task, and the number of blocks with new categories after which a task stops.
const LOOKUP_ROWS: usize = 64 * ROWS_PER_BLOCK;
const MAX_PENDING_BLOCKS: usize = 8;
/// Integers below this are looked up directly instead of hashed.
const DIRECT_KEY_COUNT: usize = 512;

/// A column's codes, and for each category the row where it first appears.
pub struct Factorization {
    /// Codes start at 1.
    pub codes: Codes<'static>,
    /// One row index per category.
    pub first_rows: Vec<usize>,
}

/// Collects codes as bytes, and widens them when the category count exceeds a byte.
struct CodeWriter {
    bytes: Vec<u8>,
    words: Vec<u32>,
    first_rows: Vec<usize>,
}

impl CodeWriter {
    /// Creates a writer that overwrites `bytes`, which has one element per row.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, words: Vec::new(), first_rows: Vec::new() }
    }

    /// Returns the code of a new category that first appears in `row`.
    pub fn add_category(&mut self, row: usize) -> u32 {
        self.first_rows.push(row);
        self.first_rows.len() as u32
    }

    /// Writes the codes of the rows from `first` on.
    pub fn write_codes(&mut self, first: usize, codes: &[u32]) {
        if self.first_rows.len() <= Codes::MAX_BYTE_CATEGORIES {
            return narrow_codes(codes, &mut self.bytes[first..]);
        }
        if self.words.is_empty() {
            self.words = std::mem::take(&mut self.bytes).into_iter().map(u32::from).collect();
        }
        self.words[first..][..codes.len()].copy_from_slice(codes);
    }

    /// Returns the written codes.
    pub fn finish(self) -> Factorization {
        let codes = match self.words.is_empty() {
            true => Codes::Bytes(self.bytes.into()),
            false => Codes::Words(self.words.into()),
        };
        Factorization { codes, first_rows: self.first_rows }
    }
}

fn narrow_codes(codes: &[u32], bytes: &mut [u8]) {
    bytes.iter_mut().zip(codes).for_each(|(byte, &code)| *byte = code as u8);
}

/// The values of one column. Two are equal when their bytes are.
pub enum Keys<'a> {
    /// Fixed-size values.
    Fixed(Strided<'a>),
    /// Strings.
    Texts(&'a Texts<'a>),
}

/// A lookup key. Short values are stored as integers, which hash and compare in one step.
#[derive(Clone, Copy)]
enum Key<'a> {
    Short(u64),
    Long(&'a [u8]),
}

impl<'a> Keys<'a> {
    fn is_interleaved(&self) -> bool {
        matches!(self, Self::Fixed(values) if values.is_interleaved())
    }

    /// Sets `codes[i]` to `code(row, key)` for row `first + i`.
    #[inline(always)]
    fn map_keys(
        &self,
        first: usize,
        codes: &mut [u32],
        mut code: impl FnMut(usize, Key<'a>) -> u32,
    ) {
        #[inline(always)]
        fn to_short_key<const SIZE: usize>(value: &[u8]) -> Key<'_> {
            let mut key = [0; 8];
            key[..SIZE].copy_from_slice(value);
            Key::Short(u64::from_le_bytes(key))
        }
        let rows = (first..).zip(codes.iter_mut());
        match self {
            &Self::Fixed(values) => match values.item_size() {
                1 => {
                    rows.for_each(|(row, out)| *out = code(row, to_short_key::<1>(values.get(row))))
                }
                2 => {
                    rows.for_each(|(row, out)| *out = code(row, to_short_key::<2>(values.get(row))))
                }
                4 => {
                    rows.for_each(|(row, out)| *out = code(row, to_short_key::<4>(values.get(row))))
                }
                8 => {
                    rows.for_each(|(row, out)| *out = code(row, to_short_key::<8>(values.get(row))))
                }
                _ => rows.for_each(|(row, out)| *out = code(row, Key::Long(values.get(row)))),
            },
            Self::Texts(texts) => {
                texts.for_each(first..first + codes.len(), |row, text, prefix| {
                    let key = match text.len() {
                        // The length goes in the highest byte, since a string may end in zeros.
                        length @ ..8 => {
                            Key::Short(prefix & !(!0 << (8 * length)) | (length as u64) << 56)
                        }
                        _ => Key::Long(text),
                    };
                    codes[row - first] = code(row, key);
                })
            }
        }
    }
}

/// The code of each key seen so far. Any other key has code 0.
struct Dictionary<'a> {
    direct: [u32; DIRECT_KEY_COUNT],
    short: FxHashMap<u64, u32>,
    long: FxHashMap<&'a [u8], u32>,
}

impl<'a> Dictionary<'a> {
    #[inline(always)]
    fn get(&self, key: Key) -> u32 {
        match key {
            Key::Short(key) if key < DIRECT_KEY_COUNT as u64 => self.direct[key as usize],
            Key::Short(key) => self.short.get(&mix_bits(key)).copied().unwrap_or(0),
            Key::Long(key) => self.long.get(key).copied().unwrap_or(0),
        }
    }

    #[inline(always)]
    fn entry(&mut self, key: Key<'a>) -> &mut u32 {
        match key {
            Key::Short(key) if key < DIRECT_KEY_COUNT as u64 => &mut self.direct[key as usize],
            Key::Short(key) => self.short.entry(mix_bits(key)).or_default(),
            Key::Long(key) => self.long.entry(key).or_default(),
        }
    }
}

/// Mixes a key's high bits into its low bits, since floats and strings may differ only in those.
#[inline(always)]
fn mix_bits(key: u64) -> u64 {
    key ^ key >> 32
}

struct Encoder<'a> {
    keys: &'a Keys<'a>,
    dictionary: Dictionary<'a>,
    writer: CodeWriter,
}

impl Encoder<'_> {
    /// Writes the codes of a block of `rows`, and assigns codes to new categories.
    fn encode_block(&mut self, rows: Range<usize>) {
        let codes = &mut [0; ROWS_PER_BLOCK][..rows.len()];
        self.keys.map_keys(rows.start, codes, |row, key| {
            let code = self.dictionary.entry(key);
            if *code == 0 {
                *code = self.writer.add_category(row);
            }
            *code
        });
        self.writer.write_codes(rows.start, codes);
    }
}

/// Encodes columns of `row_count` values each.
///
/// Codes must be assigned in order, but most columns have all their categories in the first rows.
/// The other rows are looked up in parallel, and only blocks with a new category are encoded
/// sequentially.
pub fn factorize(
    runtime: &Runtime,
    columns: &[Keys],
    row_count: usize,
) -> Result<Vec<Factorization>> {
    require_memory(row_count.saturating_mul(columns.len()))?;
    let interleaved = columns.iter().any(Keys::is_interleaved);
    let groups = columns.chunks(if interleaved { COLUMNS_PER_TASK } else { 1 });
    let factors = runtime.map(groups, |group| {
        let mut encoders =
            runtime.with_parallelism(row_count > ROWS_PER_TASK).map(group, |keys| {
                let dictionary = Dictionary {
                    direct: [0; DIRECT_KEY_COUNT],
                    short: FxHashMap::default(),
                    long: FxHashMap::default(),
                };
                Ok(Encoder {
                    keys,
                    dictionary,
                    writer: CodeWriter::new(runtime.fill_vec(row_count, 0)?),
                })
            })?;
        let head_row_count = row_count.min(HEAD_ROWS);
        for encoder in &mut encoders {
            split_range(head_row_count, ROWS_PER_BLOCK)
                .for_each(|block| encoder.encode_block(block));
        }
        let pending_blocks = look_up_codes(runtime, &mut encoders, head_row_count..row_count)?;
        let block_runtime =
            runtime.with_parallelism(pending_blocks.iter().any(|blocks| blocks.len() > 1));
        block_runtime.map(
            encoders.into_iter().zip(pending_blocks),
            |(mut encoder, block_starts)| {
                for first in block_starts {
                    runtime.check_interrupt()?;
                    encoder.encode_block(first..row_count.min(first + ROWS_PER_BLOCK));
                }
                Ok(encoder.writer.finish())
            },
        )
    })?;
    Ok(factors.into_iter().flatten().collect())
}

/// Writes the codes that are known for `rows`. For each encoder, it returns the first row of every
/// block that is still to be encoded.
fn look_up_codes(
    runtime: &Runtime,
    encoders: &mut [Encoder],
    rows: Range<usize>,
) -> Result<Vec<Vec<usize>>> {
    let encoder_count = encoders.len();
    let mut columns =
        Vec::from_iter(encoders.iter_mut().map(|Encoder { keys, dictionary, writer }| {
            // A column that has exceeded byte codes is likely to have more new categories.
            let bytes = writer.bytes.get_mut(rows.clone()).unwrap_or_default();
            (*keys, &*dictionary, bytes.chunks_mut(LOOKUP_ROWS))
        }));
    let tasks = rows.clone().step_by(LOOKUP_ROWS).map(|first| {
        let parts =
            columns.iter_mut().map(|(keys, dictionary, bytes)| (*keys, *dictionary, bytes.next()));
        (first..rows.end.min(first + LOOKUP_ROWS), Vec::from_iter(parts))
    });
    let parts = runtime.map(tasks, |(rows, mut columns)| {
        let mut pending_blocks = vec![Vec::new(); encoder_count];
        let mut codes = [0; ROWS_PER_BLOCK];
        for block in split_range(rows.len(), ROWS_PER_BLOCK) {
            let first = rows.start + block.start;
            let codes = &mut codes[..block.len()];
            for ((keys, dictionary, bytes), pending) in columns.iter_mut().zip(&mut pending_blocks)
            {
                let Some(bytes) = bytes.as_mut().filter(|_| pending.len() < MAX_PENDING_BLOCKS)
                else {
                    pending.push(first);
                    continue;
                };
                keys.map_keys(first, codes, |_, key| dictionary.get(key));
                narrow_codes(codes, &mut bytes[block.clone()]);
                pending.extend(bytes[block.clone()].contains(&0).then_some(first));
            }
        }
        Ok(pending_blocks)
    })?;
    let collect_column =
        |column| parts.iter().flat_map(|part: &Vec<Vec<_>>| &part[column]).copied().collect();
    Ok((0..encoder_count).map(collect_column).collect())
}
