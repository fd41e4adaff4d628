//! Converts a table's rows and centers to the layout of the kernels.

use std::ops::Range;

use super::frequencies::{PrototypeKind, compute_category_costs};
use crate::centers::Centers;
use crate::data::{Codes, MISSING, SortByFloatKey, Table};
use crate::kernels::columns::{
    self, CategoryLayout, MAX_RUN_LENGTH, Prototype, Prototypes, TILE_ROWS, Tile,
};
use crate::kernels::{InstructionSet, run_vectorized};

/// The order of the categorical columns in a tile.
#[derive(Clone)]
pub struct Tiling {
    /// Empty for [`PrototypeKind::Frequencies`], which has no mismatch weights.
    pub layout: CategoryLayout,
    pub kind: PrototypeKind,
    /// The columns of byte codes, and then those of wider ones.
    order: Vec<usize>,
    byte_column_count: usize,
}

impl Tiling {
    pub fn new(table: &Table, kind: PrototypeKind) -> Self {
        let categories = table.categories();
        let (mut bytes, words): (Vec<usize>, Vec<usize>) = (0..categories.len())
            .partition(|&column| matches!(categories[column].codes, Codes::Bytes(_)));
        let weight = |&column: &usize| categories[column].weight;
        bytes.sort_by_float_key(weight);
        let mut layout = CategoryLayout::default();
        if kind == PrototypeKind::Modes {
            layout.word_weights = words.iter().map(weight).collect();
            let mut start = 0;
            let runs = bytes.chunk_by(|a, b| weight(a) == weight(b));
            for run in runs.flat_map(|run| run.chunks(MAX_RUN_LENGTH)) {
                layout.runs.push((start..start + run.len(), weight(&run[0])));
                start += run.len();
            }
        }
        Self { layout, kind, byte_column_count: bytes.len(), order: [bytes, words].concat() }
    }

    pub fn build_prototypes(&self, table: &Table, centers: &Centers) -> Prototypes {
        let has_modes = self.kind == PrototypeKind::Modes;
        let (bytes, words) = match has_modes {
            true => self.order.split_at(self.byte_column_count),
            false => Default::default(),
        };
        let prototype = |center: usize| {
            let numbers = table.numbers().iter().zip(&centers.numbers[center]);
            let codes = &centers.codes[center];
            Prototype {
                numbers: numbers.map(|(column, &value)| column.scale_value(value)).collect(),
                bytes: bytes.iter().map(|&column| codes[column] as u8).collect(),
                words: words.iter().map(|&column| codes[column]).collect(),
            }
        };
        Prototypes {
            prototypes: (0..centers.count()).map(prototype).collect(),
            category_costs: (!has_modes && !self.order.is_empty())
                .then(|| compute_category_costs(table, &self.order, centers)),
        }
    }

    /// Fills `tile` with up to [`TILE_ROWS`] rows. The remaining lanes hold stale values.
    pub fn load_tile(
        &self,
        simd: InstructionSet,
        table: &Table,
        rows: Range<usize>,
        tile: &mut Tile,
    ) {
        tile.numbers.resize(table.numbers().len() * TILE_ROWS, 0.0);
        tile.bytes.resize(self.byte_column_count * TILE_ROWS, MISSING as u8);
        tile.words.resize((self.order.len() - self.byte_column_count) * TILE_ROWS, MISSING);
        tile.has_missing = run_vectorized(
            simd,
            #[inline(always)]
            || {
                let mut has_missing = false;
                for (column, out) in
                    table.numbers().iter().zip(tile.numbers.chunks_exact_mut(TILE_ROWS))
                {
                    let out = &mut out[..rows.len()];
                    column.values.read_values(rows.start, out);
                    for value in &*out {
                        has_missing |= value.is_nan();
                    }
                    column.convert_to_offsets(out, column.scale);
                }
                has_missing
            },
        );
        let mut bytes = tile.bytes.chunks_exact_mut(TILE_ROWS);
        let mut words = tile.words.chunks_exact_mut(TILE_ROWS);
        for &column in &self.order {
            match &table.categories()[column].codes {
                Codes::Bytes(codes) => copy_codes(&codes[rows.clone()], bytes.next()),
                Codes::Words(codes) => copy_codes(&codes[rows.clone()], words.next()),
            }
        }
        columns::count_present(simd, tile, &self.layout);
    }
}

fn copy_codes<T: Copy>(codes: &[T], out: Option<&mut [T]>) {
    out.expect("the tile has one slice per column")[..codes.len()].copy_from_slice(codes);
}
