//! Jaccard and Hamming distances between rows that are sets of columns.

use std::ops::Range;
use std::sync::Arc;

use super::{BitMatrix, Dissimilarity, PANEL_WIDTH, PackedRows, TermVisitor, transpose_to_lanes};
use crate::data::{Sparse, SparseRow};
use crate::error::{Result, require};
use crate::kernels::overlaps::{self, Counts, Denominator, Membership};
use crate::kernels::spread::select_sample_rows;
use crate::kernels::{Aligned, InstructionSet, Real, run_vectorized};

/// Sets with more columns per member than this are compared by member lists instead of bits.
const MIN_COLUMNS_PER_MEMBER: usize = 8;
/// Listing each query's members is only worthwhile with at least this many references.
const MIN_MEMBER_PATH_REFERENCES: usize = 4 * PANEL_WIDTH;

/// Rows, each of which is the set of its true or non-zero columns.
#[derive(Clone)]
pub enum Sets<'a> {
    /// Bit-packed rows.
    Bits(Arc<BitMatrix>),
    /// Sparse rows.
    Sparse(Sparse<'a>),
}

impl Sets<'_> {
    fn shape(&self) -> [usize; 2] {
        match self {
            Self::Bits(bits) => bits.shape(),
            Self::Sparse(matrix) => [matrix.row_count(), matrix.column_count()],
        }
    }

    /// The mean number of members, or an estimate.
    fn estimate_mean_size(&self) -> usize {
        match self {
            Self::Bits(bits) => {
                let rows = select_sample_rows(bits.shape()[0]);
                rows.iter().map(|&row| bits.count_ones(row) as usize).sum::<usize>()
                    / rows.len().max(1)
            }
            Self::Sparse(matrix) => matrix.values().value_count() / matrix.row_count().max(1),
        }
    }

    fn list_members(&self, simd: InstructionSet, rows: &[usize]) -> MemberLists {
        let mut members =
            MemberLists { columns: Vec::new(), sizes: Vec::with_capacity(rows.len()) };
        let mut entries = SparseRow::new();
        run_vectorized(
            simd,
            #[inline(always)]
            || {
                for &row in rows {
                    let start = members.columns.len();
                    match self {
                        Self::Bits(bits) => bits.append_members(row, &mut members.columns),
                        Self::Sparse(matrix) => {
                            matrix.read_row(row, &mut entries);
                            members.columns.extend(entries.iter().map(|&(column, _)| column));
                        }
                    }
                    members.sizes.push((members.columns.len() - start) as u32);
                }
            },
        );
        members
    }
}

/// The sizes of some sets and, unless they are compared as bits, their concatenated members.
struct MemberLists {
    columns: Vec<usize>,
    sizes: Vec<u32>,
}

impl MemberLists {
    fn iter_rows(&self) -> impl Iterator<Item = &[usize]> {
        let mut rest = &self.columns[..];
        self.sizes.iter().filter_map(move |&size| rest.split_off(..size as usize))
    }
}

struct SetPanel<L> {
    sizes: Counts,
    lanes: L,
}

impl<L> SetPanel<L> {
    fn new(sizes: &[u32], lanes: L) -> Self {
        Self { sizes: std::array::from_fn(|lane| sizes.get(lane).copied().unwrap_or(0)), lanes }
    }
}

/// A distance between queries and references that are sets.
pub struct SetDistance<'a> {
    queries: Sets<'a>,
    references: Sets<'a>,
    denominator: Denominator,
    /// Depends only on the references, because a model caches their panels between batches.
    mean_set_size: usize,
}

impl<'a> SetDistance<'a> {
    /// The distance is the size of the symmetric difference, divided by `denominator`.
    pub fn new(queries: Sets<'a>, references: Sets<'a>, denominator: Denominator) -> Result<Self> {
        require!(
            queries.shape()[1] == references.shape()[1],
            "X has {} columns, but the reference rows have {}.",
            queries.shape()[1],
            references.shape()[1]
        );
        Ok(Self {
            mean_set_size: references.estimate_mean_size(),
            queries,
            references,
            denominator,
        })
    }

    /// The queries and the references, if they are compared as bits.
    fn as_bits(&self) -> Option<[&BitMatrix; 2]> {
        let [reference_count, column_count] = self.references.shape();
        let is_sparse = MIN_COLUMNS_PER_MEMBER * self.mean_set_size < column_count
            && reference_count >= MIN_MEMBER_PATH_REFERENCES;
        match (&self.queries, &self.references) {
            (Sets::Bits(queries), Sets::Bits(references)) if !is_sparse => {
                Some([queries, references])
            }
            _ => None,
        }
    }
}

fn compute_set_sizes(simd: InstructionSet, bits: &BitMatrix, rows: &[usize]) -> Vec<u32> {
    let mut sizes = vec![0; rows.len()];
    run_vectorized(
        simd,
        #[inline(always)]
        || {
            for (size, &row) in sizes.iter_mut().zip(rows) {
                *size = bits.count_ones(row);
            }
        },
    );
    sizes
}

impl<T: Real> Dissimilarity<T> for SetDistance<'_> {
    fn shape(&self) -> (usize, usize) {
        (self.queries.shape()[0], self.references.shape()[0])
    }

    fn work_per_distance(&self) -> usize {
        32 + self.as_bits().map_or(self.mean_set_size, |[bits, _]| 4 * bits.words_per_row())
    }

    fn is_symmetric(&self) -> bool {
        true
    }

    fn pack_block(&self, simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        let members = match self.as_bits() {
            Some([bits, _]) => {
                MemberLists { columns: Vec::new(), sizes: compute_set_sizes(simd, bits, rows) }
            }
            None => self.queries.list_members(simd, rows),
        };
        Ok(PackedRows::new(rows, members))
    }

    fn pack_panel(&self, simd: InstructionSet, rows: &[usize]) -> Result<PackedRows> {
        if let Some([_, bits]) = self.as_bits() {
            let words = rows.iter().map(|&row| bits.row(row)).collect::<Vec<_>>().concat();
            let lanes = transpose_to_lanes(&words, bits.words_per_row());
            return Ok(PackedRows::new(
                rows,
                SetPanel::new(&compute_set_sizes(simd, bits, rows), lanes),
            ));
        }
        let members = self.references.list_members(simd, rows);
        let lanes = Membership::new(members.iter_rows(), self.references.shape()[1]);
        Ok(PackedRows::new(rows, SetPanel::new(&members.sizes, lanes)))
    }

    fn fill_tile(
        &self,
        simd: InstructionSet,
        block: &PackedRows,
        panel: &PackedRows,
        tile: &mut [T],
    ) -> Result<()> {
        let queries: &MemberLists = block.downcast_data();
        let mut intersections = vec![[0; PANEL_WIDTH]; block.indices.len()];
        let sizes = if let Some([bits, _]) = self.as_bits() {
            let SetPanel::<Aligned<u32>> { sizes, lanes } = panel.downcast_data();
            let rows = block.indices.iter().map(|&row| bits.row(row));
            overlaps::count_shared_bits(simd, rows, lanes.as_chunks().0, &mut intersections);
            sizes
        } else {
            let SetPanel::<Membership> { sizes, lanes } = panel.downcast_data();
            overlaps::count_shared_members(simd, queries.iter_rows(), lanes, &mut intersections);
            sizes
        };
        let out = tile.as_chunks_mut().0;
        overlaps::compute_distances(
            simd,
            self.denominator,
            &intersections,
            &queries.sizes,
            sizes,
            out,
        );
        Ok(())
    }

    fn visit_column_terms(
        &self,
        simd: InstructionSet,
        queries: Range<usize>,
        references: &[u32],
        visit: TermVisitor,
    ) -> Result<()> {
        let list_difference = |set: &[usize], other: &[usize], amount: f64| -> Vec<(usize, f64)> {
            let difference = set.iter().filter(|column| other.binary_search(column).is_err());
            difference.map(|&column| (column, amount)).collect()
        };
        for (query, &reference) in queries.zip(references) {
            let row = self.queries.list_members(simd, &[query]).columns;
            let center = self.references.list_members(simd, &[reference as usize]).columns;
            let mut terms = list_difference(&row, &center, 1.0);
            // A sparse row has terms only for its stored entries.
            if matches!(self.queries, Sets::Bits(_)) {
                terms.extend(list_difference(&center, &row, -1.0));
                terms.sort_by_key(|&(column, _)| column);
            }
            visit(&terms);
        }
        Ok(())
    }
}
