//! Columns that arrive through Arrow's C interface.

use std::borrow::Cow;

use arrow_array::ArrayReader;
use arrow_array::ffi_stream::{ArrayStreamReader, FFI_ArrowArrayStream};
use arrow_data::ArrayData;
use arrow_schema::{ArrowError, DataType, TimeUnit};

use super::texts::{TextChunk, TextLayout, Texts};
use super::{FixedArray, FixedType, NANOSECONDS_PER_DAY, RawColumn, Strided, TimeKind, Value};
use crate::error::{Error, Result};

/// Owns the buffers of one Arrow column, and any copy that a [`RawColumn`] needs.
pub struct ArrowColumn(Storage);

enum Storage {
    Texts(Vec<ArrayData>),
    Fixed(FixedBuffer),
    Dictionary {
        indices: FixedBuffer,
        /// The distinct dictionaries of the chunks, concatenated.
        dictionary: Box<Storage>,
        /// For an ordered type, the length of each of those dictionaries.
        order_lengths: Vec<usize>,
    },
}

struct FixedBuffer {
    fixed_type: FixedType,
    item_size: usize,
    items: Items,
    mask: Vec<bool>,
}

enum Items {
    /// The only chunk, which is read in place.
    Chunk(ArrayData),
    Copied(Vec<u8>),
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        Self::Invalid(format!("An Arrow column of X cannot be imported: {error}"))
    }
}

impl ArrowColumn {
    /// Imports all chunks of `stream`. Returns `None` if no raw column has their data type.
    pub fn import(stream: FFI_ArrowArrayStream) -> Result<Option<Self>> {
        // arrow-rs rejects the schema of a type that only the producer knows.
        let Ok(reader) = ArrayStreamReader::try_new(stream) else { return Ok(None) };
        let field = reader.field().clone();
        // An empty column checks the type first. arrow-rs cannot import the null arrays of polars.
        let is_supported = Storage::new(field.data_type(), Vec::new(), false).is_some();
        if !is_supported || field.extension_type_name().is_some() {
            return Ok(None);
        }
        let chunks = reader.map(|array| Ok(array?.to_data())).collect::<Result<_>>()?;
        let is_ordered = field.dict_is_ordered() == Some(true);
        Ok(Storage::new(field.data_type(), chunks, is_ordered).map(Self))
    }

    pub fn view(&self) -> RawColumn<'_> {
        self.0.view()
    }
}

impl Storage {
    fn new(data_type: &DataType, chunks: Vec<ArrayData>, is_ordered: bool) -> Option<Self> {
        let DataType::Dictionary(index_type, value_type) = data_type else {
            return match data_type {
                DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => {
                    Some(Self::Texts(chunks))
                }
                _ => FixedBuffer::new(data_type, chunks).map(Self::Fixed),
            };
        };
        let mut dictionaries: Vec<ArrayData> = Vec::new();
        let mut offsets = Vec::new();
        let mut offset = 0;
        for dictionary in chunks.iter().map(|chunk| &chunk.child_data()[0]) {
            let last = dictionaries.last();
            if !last.is_some_and(|last| last.ptr_eq(dictionary) || last == dictionary) {
                offset += last.map_or(0, ArrayData::len);
                dictionaries.push(dictionary.clone());
            }
            offsets.push(offset);
        }
        let lengths = Vec::from_iter(chunks.iter().map(ArrayData::len));
        let mut indices = FixedBuffer::new(index_type, chunks)?;
        if dictionaries.len() > 1 {
            let row_offsets = lengths.into_iter().zip(offsets);
            indices = indices.add_offsets(
                row_offsets.flat_map(|(length, offset)| std::iter::repeat_n(offset, length)),
            );
        }
        let order_lengths =
            dictionaries.iter().map(ArrayData::len).filter(|_| is_ordered).collect();
        let dictionary = Self::new(value_type, dictionaries, false)?.into();
        Some(Self::Dictionary { indices, dictionary, order_lengths })
    }

    fn view(&self) -> RawColumn<'_> {
        match self {
            Self::Texts(chunks) => {
                RawColumn::from_texts(Texts::new(chunks.iter().map(view_text_chunk).collect()))
            }
            Self::Fixed(buffer) => RawColumn::from_array(buffer.view()),
            Self::Dictionary { indices, dictionary, order_lengths } => {
                let dictionary = dictionary.view();
                let mut values = (0..).map(|index| dictionary.get_value(index).into_owned());
                let read_order = |&length| values.by_ref().take(length).collect::<Vec<Value>>();
                let orders = order_lengths.iter().map(read_order).collect();
                RawColumn::from_indices(indices.view(), dictionary).with_categorical_type(orders)
            }
        }
    }
}

impl FixedBuffer {
    fn new(data_type: &DataType, mut chunks: Vec<ArrayData>) -> Option<Self> {
        let fixed_type = convert_type(data_type)?;
        let item_size = data_type.primitive_width().unwrap_or(1);
        let mut mask = Vec::new();
        if chunks.iter().any(|chunk| chunk.null_count() > 0) {
            for chunk in &chunks {
                match chunk.nulls() {
                    Some(validity) => mask.extend(validity.iter().map(|is_valid| !is_valid)),
                    None => mask.resize(mask.len() + chunk.len(), false),
                }
            }
        }
        let items = match (chunks.len(), fixed_type) {
            (0 | 2.., _) | (_, FixedType::Boolean) => {
                let parts = chunks.iter().map(|chunk| get_item_bytes(chunk, item_size));
                Items::Copied(Vec::from_iter(parts).concat())
            }
            _ => Items::Chunk(chunks.pop()?),
        };
        Some(Self { fixed_type, item_size, items, mask })
    }

    /// Converts indices into separate dictionaries to indices into their concatenation.
    fn add_offsets(&self, offsets: impl Iterator<Item = usize>) -> Self {
        let indices = self.view();
        let mut bytes = Vec::new();
        for (row_index, offset) in offsets.enumerate() {
            let index = match indices.get_value(row_index) {
                Value::Integer(index) => index as i64 + offset as i64,
                _ => -1,
            };
            bytes.extend(index.to_ne_bytes());
        }
        Self {
            fixed_type: FixedType::Signed,
            item_size: 8,
            items: Items::Copied(bytes),
            mask: vec![],
        }
    }

    fn view(&self) -> FixedArray<'_> {
        let bytes = match &self.items {
            Items::Chunk(chunk) => slice_items(chunk, self.item_size),
            Items::Copied(bytes) => bytes,
        };
        FixedArray::new(self.fixed_type, Strided::from_bytes(bytes, self.item_size), &self.mask)
    }
}

fn convert_type(data_type: &DataType) -> Option<FixedType> {
    let to_nanoseconds = |unit: &TimeUnit| match unit {
        TimeUnit::Second => 1_000_000_000,
        TimeUnit::Millisecond => 1_000_000,
        TimeUnit::Microsecond => 1_000,
        TimeUnit::Nanosecond => 1,
    };
    Some(match data_type {
        DataType::Boolean => FixedType::Boolean,
        _ if data_type.is_signed_integer() => FixedType::Signed,
        _ if data_type.is_unsigned_integer() => FixedType::Unsigned,
        _ if data_type.is_floating() => FixedType::Float,
        DataType::Decimal32(_, scale)
        | DataType::Decimal64(_, scale)
        | DataType::Decimal128(_, scale) => FixedType::Decimal(*scale),
        DataType::Date32 => FixedType::Date(NANOSECONDS_PER_DAY as i64),
        DataType::Date64 => FixedType::Date(1_000_000),
        DataType::Timestamp(unit, None) => {
            FixedType::Time(TimeKind::DateTime, to_nanoseconds(unit))
        }
        DataType::Timestamp(unit, _) => FixedType::Time(TimeKind::Instant, to_nanoseconds(unit)),
        DataType::Duration(unit) => FixedType::Time(TimeKind::Duration, to_nanoseconds(unit)),
        _ => return None,
    })
}

/// Returns the items of `chunk`, with a byte for each bit of a boolean array.
fn get_item_bytes(chunk: &ArrayData, item_size: usize) -> Cow<'_, [u8]> {
    if *chunk.data_type() != DataType::Boolean {
        return slice_items(chunk, item_size).into();
    }
    let bitmap = chunk.buffers()[0].as_slice();
    let bits = chunk.offset()..chunk.offset() + chunk.len();
    bits.map(|bit| bitmap[bit / 8] >> (bit % 8) & 1).collect()
}

fn slice_items(chunk: &ArrayData, item_size: usize) -> &[u8] {
    &chunk.buffers()[0].as_slice()[chunk.offset() * item_size..][..chunk.len() * item_size]
}

fn view_text_chunk(chunk: &ArrayData) -> TextChunk<'_> {
    let buffers = Vec::from_iter(chunk.buffers()[1..].iter().map(|buffer| buffer.as_slice()));
    let layout = match chunk.data_type() {
        DataType::Utf8 => TextLayout::Offsets(chunk.buffer(0), buffers[0]),
        DataType::LargeUtf8 => TextLayout::LargeOffsets(chunk.buffer(0), buffers[0]),
        _ => TextLayout::Views(slice_items(chunk, 16).as_chunks().0, buffers),
    };
    let nulls = chunk.nulls().filter(|nulls| nulls.null_count() > 0);
    let validity = nulls.map(|nulls| (nulls.validity(), nulls.offset()));
    TextChunk { layout, row_count: chunk.len(), validity }
}
