//! Selects the algorithm that finds the nearest centers of dense rows.
//!
//! Every algorithm gives the same labels, so these rules affect only time and memory.

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::kernels::{MAX_LANES, bytes, get_lane_count, quantize_panel};
use crate::runtime::Runtime;

/// Instructions per pair of row and center, in addition to the dot product.
const PAIR_OVERHEAD: usize = 7;
/// Up to this many instructions per vector of rows, brute force is faster than maintaining bounds.
const MAX_BRUTE_FORCE_WORK: usize = 1500;
/// In a fit, brute force keeps a second, transposed copy of the quantized rows. This limit on its
/// 32-bit words (24 MiB) trades some speed on large inputs for lower peak memory.
const MAX_TRANSPOSED_WORDS: usize = 6 << 20;
/// Memory budget for lower bounds: a count per row, plus a count shared by all rows.
const BOUNDS_PER_ROW: usize = 6;
const SHARED_BOUNDS: usize = 8 << 20;
/// Minimum words per lane in a group, to amortize the fixed overhead of visiting the group.
const MIN_GROUP_WORDS: usize = 192;
/// With short rows, a larger group saves too few visits to compensate for its looser bound.
const MAX_SHORT_ROW_GROUP_SIZE: usize = 128;
/// The indices in a larger group would take too many of a key's bits.
const MAX_GROUP_SIZE: usize = 512;
/// Number of center values that fit in the L2 cache.
const MAX_CACHED_VALUES: usize = 1 << 17;
/// Projecting a row costs about as much as its distances to this many centers, with a margin.
const MIN_PCA_CENTERS: usize = 160;
/// Number of columns of a projection, which a pass processes instead of the row's columns.
const PCA_COLUMNS: usize = 32;
/// With fewer rows, fitting the PCA bound is too large a part of a fit.
const MIN_PCA_ROWS: usize = 2048;
/// The same threshold for a single pass, in pairs of a row and a center.
const MIN_PCA_PAIRS: usize = 1 << 22;
/// With fewer centers or columns, the groups that the 8-bit bound does not prune cancel its gain.
const MIN_BYTE_CENTERS: usize = 256;
const MIN_BYTE_COLUMNS: usize = 128;
/// Cached 8-bit rows are quantized once for many passes, so they need fewer centers to be faster.
const MIN_CACHED_BYTE_CENTERS: usize = 96;
/// Maximum number of values that are also cached in 8 bits.
const MAX_CACHED_BYTES: usize = 64 << 20;
/// Target number of groups in a single pass under a coarse bound, which prunes most of them.
const COARSE_GROUP_COUNT: usize = 32;
/// The PCA bound prunes little unless it explains this fraction of a typical row's squared norm.
const MIN_PCA_EXPLAINED_FRACTION: f64 = 0.65;

/// The inputs of [`Assignment::choose`].
#[derive(Clone, Copy, Debug)]
pub struct AssignmentShape {
    /// The number of rows.
    pub row_count: usize,
    /// The number of columns.
    pub column_count: usize,
    /// The number of centers.
    pub center_count: usize,
    /// Whether quantized rows are cached for later passes: true in a fit, false in a prediction.
    pub caches_rows: bool,
    /// Whether this pass stores bounds for the next.
    pub caches_bounds: bool,
}

/// The algorithm that finds nearest centers.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AssignmentMethod {
    /// Compares every row with every center, with one row in each SIMD lane.
    BruteForce,
    /// Prunes groups of centers by their bounds, with one center in each SIMD lane.
    Yinyang,
}

/// The plan of one pass. Its inspector key is `"assignment"`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Assignment {
    /// The algorithm.
    pub method: AssignmentMethod,
    /// For Yinyang, the number of centers per group. It is rounded up to whole vectors.
    pub group_size: usize,
    /// The group size under the PCA bound, and in a single pass that starts in 8 bits.
    pub coarse_group_size: usize,
    /// For Yinyang, whether to fit a PCA bound. It is used if [`Self::is_pca_bound_tight`].
    pub pca_bound: bool,
    /// For Yinyang, whether a pass that has no PCA bound starts in 8 bits.
    pub byte_bound: bool,
    /// Whether 8-bit rows are cached. If not, only a pass without earlier bounds starts in 8 bits.
    pub caches_bytes: bool,
}

impl Assignment {
    /// Chooses the plan for a pass of this `shape`.
    pub fn choose(runtime: &Runtime, shape: AssignmentShape) -> Result<Self> {
        let AssignmentShape { row_count, column_count, center_count, .. } = shape;
        let amortizes_pca = if shape.caches_rows {
            row_count >= MIN_PCA_ROWS
        } else {
            row_count * center_count >= MIN_PCA_PAIRS
        };
        let saved_work = center_count * column_count.saturating_sub(PCA_COLUMNS);
        let pca_bound = amortizes_pca
            && column_count >= 2 * PCA_COLUMNS
            && saved_work >= MIN_PCA_CENTERS * column_count;
        let caches_bytes = shape.caches_rows
            && shape.caches_bounds
            && row_count * column_count <= MAX_CACHED_BYTES;
        let byte_bound = bytes::is_native(runtime.simd)
            && center_count
                >= if caches_bytes { MIN_CACHED_BYTE_CENTERS } else { MIN_BYTE_CENTERS }
            && (MIN_BYTE_COLUMNS..=bytes::MAX_COLUMNS).contains(&column_count);
        let lane_count = get_lane_count(runtime.simd);
        let (group_size, coarse_group_size) = if shape.caches_bounds {
            let size = choose_bounded_group_size(shape, lane_count);
            // Projections are short, so a visit needs two vectors of centers to be worthwhile.
            (size, size.next_multiple_of(2 * lane_count))
        } else {
            // Without bounds, the only purpose of groups is to keep centers in the cache.
            let cached = (MAX_CACHED_VALUES / column_count).clamp(2 * MAX_LANES, MAX_GROUP_SIZE);
            let coarse = (center_count / COARSE_GROUP_COUNT)
                .clamp(2 * lane_count, MAX_SHORT_ROW_GROUP_SIZE.min(cached));
            (cached, coarse.next_multiple_of(2 * lane_count))
        };
        let method = choose_method(shape);
        let plan =
            Self { method, group_size, coarse_group_size, pca_bound, byte_bound, caches_bytes };
        runtime.resolve_choice("assignment", plan)
    }

    /// Whether to use a PCA bound that has `explained_fraction` of a typical row's squared norm.
    ///
    /// Its inspector key is `"pca_bound_is_tight"`.
    pub fn is_pca_bound_tight(runtime: &Runtime, explained_fraction: f64) -> Result<bool> {
        runtime
            .resolve_choice("pca_bound_is_tight", explained_fraction >= MIN_PCA_EXPLAINED_FRACTION)
    }
}

fn choose_method(shape: AssignmentShape) -> AssignmentMethod {
    // A word holds two quantized values.
    let words_per_row = shape.column_count.div_ceil(2);
    // Brute force needs transposed rows. A single pass amortizes that only for short rows. A fit
    // transposes once, so its rows may be twice as long.
    let should_transpose = if shape.caches_rows {
        // Each row also has a scale and a norm.
        shape.column_count <= 2 * quantize_panel::MAX_COLUMNS
            && shape.row_count * (words_per_row + 2) <= MAX_TRANSPOSED_WORDS
    } else {
        shape.column_count <= quantize_panel::MAX_COLUMNS
    };
    if should_transpose
        && shape.center_count * (words_per_row + PAIR_OVERHEAD) <= MAX_BRUTE_FORCE_WORK
    {
        AssignmentMethod::BruteForce
    } else {
        AssignmentMethod::Yinyang
    }
}

/// Small groups are pruned more often, but each needs a bound per row and has a fixed overhead.
fn choose_bounded_group_size(shape: AssignmentShape, lane_count: usize) -> usize {
    let max_groups = BOUNDS_PER_ROW + SHARED_BOUNDS / shape.row_count;
    let vector_count = MIN_GROUP_WORDS.div_ceil(shape.column_count.div_ceil(2));
    let min_size = (vector_count * lane_count).min(MAX_SHORT_ROW_GROUP_SIZE);
    let size = shape.center_count.div_ceil(max_groups).max(min_size);
    // The kernel takes a single vector of centers, or pairs of them.
    if size <= lane_count { lane_count } else { size.next_multiple_of(2 * lane_count) }
}
