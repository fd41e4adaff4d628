//! Tiles of distances: any number of rows against a panel of [`PANEL_WIDTH`] rows, one per lane.
//!
//! All metrics share one loop. A metric defines only how two values add to a sum: see [`Fold`].

use fearless_simd::{Level as InstructionSet, dispatch, prelude::*};

use super::{Real, get_lane_count_for, load, store};

/// Number of rows per panel, which is the width of a tile.
pub const PANEL_WIDTH: usize = 32;

type Vector<T, S> = <T as SimdFloatElement>::Native<S>;

/// How a metric folds values into a distance.
pub trait Fold<T: Real>: Copy {
    /// Adds the values `a` and `b` of `column` to two accumulators, which start at zero.
    fn add_column<S: Simd>(
        self,
        sums: &mut [Vector<T, S>; 2],
        a: Vector<T, S>,
        b: Vector<T, S>,
        column: usize,
    );

    /// Converts the accumulators to the distance.
    #[inline(always)]
    fn finish_distance<S: Simd>(self, sums: [Vector<T, S>; 2]) -> Vector<T, S> {
        sums[0]
    }
}

/// Σ(a − b)², or its root.
#[derive(Clone, Copy)]
pub struct SquaredDifferences {
    /// Whether to take the root.
    pub root: bool,
}

impl<T: Real> Fold<T> for SquaredDifferences {
    #[inline(always)]
    fn add_column<S: Simd>(
        self,
        sums: &mut [Vector<T, S>; 2],
        a: Vector<T, S>,
        b: Vector<T, S>,
        _: usize,
    ) {
        sums[0] = (a - b).mul_add(a - b, sums[0]);
    }

    #[inline(always)]
    fn finish_distance<S: Simd>(self, sums: [Vector<T, S>; 2]) -> Vector<T, S> {
        if self.root { sums[0].sqrt() } else { sums[0] }
    }
}

/// Σab.
#[derive(Clone, Copy)]
pub struct Products;

impl<T: Real> Fold<T> for Products {
    #[inline(always)]
    fn add_column<S: Simd>(
        self,
        sums: &mut [Vector<T, S>; 2],
        a: Vector<T, S>,
        b: Vector<T, S>,
        _: usize,
    ) {
        sums[0] = a.mul_add(b, sums[0]);
    }
}

/// Σ|a − b|.
#[derive(Clone, Copy)]
pub struct AbsoluteDifferences;

impl<T: Real> Fold<T> for AbsoluteDifferences {
    #[inline(always)]
    fn add_column<S: Simd>(
        self,
        sums: &mut [Vector<T, S>; 2],
        a: Vector<T, S>,
        b: Vector<T, S>,
        _: usize,
    ) {
        sums[0] += (a - b).abs();
    }
}

/// max |a − b|.
#[derive(Clone, Copy)]
pub struct MaxDifference;

impl<T: Real> Fold<T> for MaxDifference {
    #[inline(always)]
    fn add_column<S: Simd>(
        self,
        sums: &mut [Vector<T, S>; 2],
        a: Vector<T, S>,
        b: Vector<T, S>,
        _: usize,
    ) {
        sums[0] = sums[0].max((a - b).abs());
    }
}

/// Σ|a − b| ÷ Σmax(a, b), or 0 between rows of zeros.
#[derive(Clone, Copy)]
pub struct Jaccard;

impl<T: Real> Fold<T> for Jaccard {
    #[inline(always)]
    fn add_column<S: Simd>(
        self,
        sums: &mut [Vector<T, S>; 2],
        a: Vector<T, S>,
        b: Vector<T, S>,
        _: usize,
    ) {
        sums[0] += (a - b).abs();
        sums[1] += a.max(b);
    }

    #[inline(always)]
    fn finish_distance<S: Simd>(self, [differing, union]: [Vector<T, S>; 2]) -> Vector<T, S> {
        union.simd_gt(T::from_f64(0.0)).select(differing / union, union)
    }
}

/// The fraction of columns where a ≠ b.
#[derive(Clone, Copy)]
pub struct Mismatches;

impl<T: Real> Fold<T> for Mismatches {
    #[inline(always)]
    fn add_column<S: Simd>(
        self,
        [differing, column_count]: &mut [Vector<T, S>; 2],
        a: Vector<T, S>,
        b: Vector<T, S>,
        _: usize,
    ) {
        *differing = a.simd_eq(b).select(*differing, *differing + T::from_f64(1.0));
        *column_count += T::from_f64(1.0);
    }

    #[inline(always)]
    fn finish_distance<S: Simd>(
        self,
        [differing, column_count]: [Vector<T, S>; 2],
    ) -> Vector<T, S> {
        differing / column_count
    }
}

/// (Σ|a − b|ᵖ)^(1/p), summed relative to the largest term so that no power overflows.
#[derive(Clone, Copy)]
pub struct Minkowski(pub f64);

impl<T: Real> Fold<T> for Minkowski {
    #[inline(always)]
    fn add_column<S: Simd>(
        self,
        [sum, max_term]: &mut [Vector<T, S>; 2],
        a: Vector<T, S>,
        b: Vector<T, S>,
        _: usize,
    ) {
        let term = (a - b).abs();
        let one = Vector::<T, S>::splat(a.token(), T::from_f64(1.0));
        let low = term.min(*max_term);
        let high = term.max(*max_term);
        let ratio = compute_power::<T, S>(low / high.max(T::from_f64(f64::MIN_POSITIVE)), self.0);
        *sum = term.simd_gt(*max_term).select(sum.mul_add(ratio, one), *sum + ratio);
        *max_term = high;
    }

    #[inline(always)]
    fn finish_distance<S: Simd>(self, [sum, max_term]: [Vector<T, S>; 2]) -> Vector<T, S> {
        max_term * compute_power::<T, S>(sum, self.0.recip())
    }
}

/// Multiples of one half are computed on whole vectors. Other exponents call `powf` for each lane.
#[inline(always)]
fn compute_power<T: Real, S: Simd>(mut base: Vector<T, S>, exponent: f64) -> Vector<T, S> {
    let mut halves = (2.0 * exponent) as u32;
    if f64::from(halves) != 2.0 * exponent {
        for lane in base.as_mut_slice() {
            *lane = T::from_f64((*lane).into().powf(exponent));
        }
        return base;
    }
    let mut result = if halves & 1 == 1 {
        base.sqrt()
    } else {
        Vector::<T, S>::splat(base.token(), T::from_f64(1.0))
    };
    while halves > 1 {
        halves >>= 1;
        if halves & 1 == 1 {
            result *= base;
        }
        base *= base;
    }
    result
}

/// One column's parameters in Gower's distance.
#[derive(Clone, Copy)]
pub struct GowerColumn<T> {
    /// Upper bound on a difference: the weight for a category, infinite for a number.
    pub cap: T,
    /// The column's contribution to the divisor.
    pub weight: T,
    /// The difference where the panel's value is missing. NaN excludes the column.
    pub penalty: T,
}

/// Gower's mean difference over the included columns, or 1 if there are none. NaN is missing.
#[derive(Clone, Copy)]
pub struct Gower<'a, T>(pub &'a [GowerColumn<T>]);

impl<T: Real> Fold<T> for Gower<'_, T> {
    #[inline(always)]
    fn add_column<S: Simd>(
        self,
        [sum, weight]: &mut [Vector<T, S>; 2],
        a: Vector<T, S>,
        b: Vector<T, S>,
        column: usize,
    ) {
        let column = self.0[column];
        // Multiplying by zero carries the NaN of a missing `a` into the penalty.
        let difference =
            b.is_nan().select(a.mul_add(T::from_f64(0.0), column.penalty), (a - b).abs());
        let is_missing = difference.is_nan();
        *sum = is_missing.select(*sum, *sum + difference.min(column.cap));
        *weight = is_missing.select(*weight, *weight + column.weight);
    }

    #[inline(always)]
    fn finish_distance<S: Simd>(self, [sum, weight]: [Vector<T, S>; 2]) -> Vector<T, S> {
        weight.simd_gt(T::from_f64(0.0)).select(sum / weight, weight + T::from_f64(1.0))
    }
}

/// Huang's sum of squared differences, each up to its column's cap. NaN is missing.
#[derive(Clone, Copy)]
pub struct Huang<'a, T>(pub &'a [GowerColumn<T>]);

impl<T: Real> Fold<T> for Huang<'_, T> {
    #[inline(always)]
    fn add_column<S: Simd>(
        self,
        [sum, _]: &mut [Vector<T, S>; 2],
        a: Vector<T, S>,
        b: Vector<T, S>,
        column: usize,
    ) {
        let square = (a - b) * (a - b);
        *sum = square.is_nan().select(*sum, *sum + square.min(self.0[column].cap));
    }
}

/// A borrowed panel: the reference rows of a tile, one in each lane.
#[derive(Clone, Copy)]
pub struct PanelView<'a, T> {
    /// [`PANEL_WIDTH`] values per column.
    pub values: &'a [T],
    /// The number of lanes that hold a row.
    pub used_lane_count: usize,
}

/// Fills `out` with [`PANEL_WIDTH`] distances per row of `rows`. Unused lanes are unspecified.
pub fn fill_tile<T: Real>(
    simd: InstructionSet,
    fold: impl Fold<T>,
    rows: &[T],
    PanelView { values: panel, used_lane_count }: PanelView<T>,
    out: &mut [T],
) {
    dispatch!(simd, simd => {
        if used_lane_count <= get_lane_count_for::<T, _>(simd) {
            fill_tile_simd::<T, _, 8, 1>(simd, fold, rows, panel, used_lane_count, out);
        } else {
            fill_tile_simd::<T, _, 4, 2>(simd, fold, rows, panel, used_lane_count, out);
        }
    });
}

#[inline(always)]
fn fill_tile_simd<T: Real, S: Simd, const ROWS: usize, const VECTORS: usize>(
    simd: S,
    fold: impl Fold<T>,
    rows: &[T],
    panel: &[T],
    used_lane_count: usize,
    out: &mut [T],
) {
    let panel = panel.as_chunks::<PANEL_WIDTH>().0;
    let lane_count = Vector::<T, S>::LEN;
    let column_count = panel.len();
    let zero = Vector::<T, S>::splat(simd, T::from_f64(0.0));
    let row_count = rows.len() / column_count;
    for first in (0..row_count).step_by(ROWS) {
        let mut values = [&rows[..column_count]; ROWS];
        for row in 0..ROWS {
            values[row] = &rows[(first + row).min(row_count - 1) * column_count..][..column_count];
        }
        for lane in (0..PANEL_WIDTH)
            .step_by(VECTORS * lane_count)
            .take(used_lane_count.div_ceil(VECTORS * lane_count))
        {
            let mut sums = [[[zero; 2]; VECTORS]; ROWS];
            for column in 0..column_count {
                let column_values = &panel[column][lane..][..VECTORS * lane_count];
                let mut others = [zero; VECTORS];
                for vector in 0..VECTORS {
                    others[vector] = load(simd, &column_values[vector * lane_count..]);
                }
                for row in 0..ROWS {
                    let value = Vector::<T, S>::splat(simd, values[row][column]);
                    for vector in 0..VECTORS {
                        fold.add_column::<S>(&mut sums[row][vector], value, others[vector], column);
                    }
                }
            }
            for row in 0..ROWS {
                let out = &mut out[(first + row).min(row_count - 1) * PANEL_WIDTH + lane..]
                    [..VECTORS * lane_count];
                for vector in 0..VECTORS {
                    store(
                        fold.finish_distance::<S>(sums[row][vector]),
                        &mut out[vector * lane_count..],
                    );
                }
            }
        }
    }
}

/// A squared distance below this fraction of the two rows' squared norms is computed directly,
/// because the dot product form cancels.
///
/// Losing a quarter of the digits leaves five in `f32` and twelve in `f64`.
#[inline(always)]
pub fn get_cancellation_threshold<T: Real>() -> T {
    T::from_f64(T::EPSILON.sqrt().sqrt())
}

/// Converts a tile of dot products to squared distances, or their roots.
///
/// Where ‖a‖² − 2a·b + ‖b‖² would lose too many digits, it calls `compute_direct(row, lane)` for
/// the squared distance.
pub fn convert_dots_to_distances<T: Real>(
    simd: InstructionSet,
    row_norms: &[T],
    lane_norms: &[T],
    squares: SquaredDifferences,
    tile: &mut [T],
    mut compute_direct: impl FnMut(usize, usize) -> T,
) {
    dispatch!(simd, simd => convert_dots_to_distances_simd(simd, row_norms, lane_norms, squares, tile, &mut compute_direct));
}

#[inline(always)]
fn convert_dots_to_distances_simd<T: Real, S: Simd>(
    simd: S,
    row_norms: &[T],
    lane_norms: &[T],
    squares: SquaredDifferences,
    tile: &mut [T],
    compute_direct: &mut dyn FnMut(usize, usize) -> T,
) {
    let lane_count = Vector::<T, S>::LEN;
    let threshold = get_cancellation_threshold::<T>();
    let mut padded = [T::from_f64(0.0); PANEL_WIDTH];
    padded[..lane_norms.len()].copy_from_slice(lane_norms);
    for (row, (dots, &norm)) in
        tile.as_chunks_mut::<PANEL_WIDTH>().0.iter_mut().zip(row_norms).enumerate()
    {
        for first in (0..lane_norms.len()).step_by(lane_count) {
            let norms = load::<S, Vector<T, S>>(simd, &padded[first..]) + norm;
            let mut square =
                load::<S, Vector<T, S>>(simd, &dots[first..]).mul_add(T::from_f64(-2.0), norms);
            let mut inexact_mask = square.simd_lt(norms * threshold).to_bitmask();
            if inexact_mask != 0 {
                store(square, &mut dots[first..]);
                while inexact_mask != 0 {
                    let lane = first + inexact_mask.trailing_zeros() as usize;
                    dots[lane] = if lane < lane_norms.len() {
                        compute_direct(row, lane)
                    } else {
                        T::from_f64(0.0)
                    };
                    inexact_mask &= inexact_mask - 1;
                }
                square = load(simd, &dots[first..]);
            }
            store(Fold::<T>::finish_distance::<S>(squares, [square; 2]), &mut dots[first..]);
        }
    }
}
