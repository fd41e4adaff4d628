//! A column of strings in the layouts of Apache Arrow, read in place.

use std::ops::Range;

/// The bytes that represent a missing value. They are not valid UTF-8, so no string has them.
const NULL: &[u8] = &[0xFF];
/// A string view stores a string of at most this many bytes inline.
const MAX_INLINE_LENGTH: usize = 12;

/// Where the strings of a chunk are.
#[derive(Clone)]
pub enum TextLayout<'a> {
    /// The start of each string in one buffer, and then the end of the last.
    Offsets(&'a [i32], &'a [u8]),
    /// As `Offsets`, in 64 bits.
    LargeOffsets(&'a [i64], &'a [u8]),
    /// A view for each string, and the buffers that long strings are in.
    Views(&'a [[u8; 16]], Vec<&'a [u8]>),
}

/// Consecutive strings that share their buffers.
#[derive(Clone)]
pub struct TextChunk<'a> {
    pub layout: TextLayout<'a>,
    pub row_count: usize,
    /// A bitmap with 0 for each missing string, and the index of the first row's bit.
    pub validity: Option<(&'a [u8], usize)>,
}

impl<'a> TextChunk<'a> {
    /// Returns the length of a string, and its buffer from the string's first byte on.
    #[inline(always)]
    fn locate(&self, index: usize) -> (usize, &'a [u8]) {
        if let Some((bitmap, offset)) = self.validity
            && bitmap[(offset + index) / 8] >> ((offset + index) % 8) & 1 == 0
        {
            return (NULL.len(), NULL);
        }
        match self.layout {
            TextLayout::Offsets(offsets, bytes) => {
                ((offsets[index + 1] - offsets[index]) as usize, &bytes[offsets[index] as usize..])
            }
            TextLayout::LargeOffsets(offsets, bytes) => {
                ((offsets[index + 1] - offsets[index]) as usize, &bytes[offsets[index] as usize..])
            }
            TextLayout::Views(views, ref buffers) => {
                let view = &views[index];
                let field = |field: usize| u32::from_le_bytes(view.as_chunks().0[field]) as usize;
                match field(0) {
                    length @ ..=MAX_INLINE_LENGTH => (length, &view[4..]),
                    length => (length, &buffers[field(2)][field(3)..]),
                }
            }
        }
    }
}

/// The chunks of one column.
#[derive(Clone)]
pub struct Texts<'a> {
    chunks: Vec<TextChunk<'a>>,
    /// The first row index of each chunk, and then the row count.
    starts: Vec<usize>,
}

impl<'a> Texts<'a> {
    pub fn new(chunks: Vec<TextChunk<'a>>) -> Self {
        let mut starts = vec![0];
        for (index, chunk) in chunks.iter().enumerate() {
            starts.push(starts[index] + chunk.row_count);
        }
        Self { chunks, starts }
    }

    pub(super) fn row_count(&self) -> usize {
        self.starts[self.chunks.len()]
    }

    /// Returns the bytes of a string, or `None` if it is missing.
    pub(super) fn get(&self, row_index: usize) -> Option<&'a [u8]> {
        let chunk_index = self.find_chunk(row_index);
        let (length, bytes) = self.chunks[chunk_index].locate(row_index - self.starts[chunk_index]);
        Some(&bytes[..length]).filter(|&text| text != NULL)
    }

    /// Calls `visit` with each of `rows`, its string, and a word whose low bytes begin that string.
    #[inline(always)]
    pub(super) fn for_each(&self, rows: Range<usize>, mut visit: impl FnMut(usize, &'a [u8], u64)) {
        let first = self.find_chunk(rows.start);
        let chunks = self.chunks[first..].iter().zip(self.starts[first..].windows(2));
        for (chunk, span) in chunks.take_while(|(_, span)| span[0] < rows.end) {
            for row_index in rows.start.max(span[0])..rows.end.min(span[1]) {
                let (length, bytes) = chunk.locate(row_index - span[0]);
                visit(row_index, &bytes[..length], read_prefix(bytes));
            }
        }
    }

    fn find_chunk(&self, row_index: usize) -> usize {
        self.starts.partition_point(|&start| start <= row_index) - 1
    }
}

/// The first eight of `bytes`, padded with zeros.
#[inline(always)]
fn read_prefix(bytes: &[u8]) -> u64 {
    match bytes.first_chunk() {
        Some(&word) => u64::from_le_bytes(word),
        None => bytes.iter().rev().fold(0, |word, &byte| word << 8 | u64::from(byte)),
    }
}
