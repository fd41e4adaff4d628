//! Exact arithmetic along one row.

use fearless_simd::{Level as InstructionSet, dispatch, prelude::*};

use super::{Real, load, prefetch, store};
use crate::data::DenseMatrix;

/// Σ(a − b)². Dense k-means defines "nearest" by this value.
pub fn compute_squared_distance<T: Real>(simd: InstructionSet, a: &[T], b: &[T]) -> T {
    dispatch!(simd, simd => sum_squares::<T, T, _, true>(simd, a, b))
}

/// Σa².
pub fn compute_squared_norm<T: Real>(simd: InstructionSet, a: &[T]) -> T {
    dispatch!(simd, simd => sum_squares::<T, T, _, false>(simd, a, a))
}

/// Computes the squared distance for each `(row index, center index)` of `pairs`.
pub fn compute_assigned_distances<T: Real>(
    simd: InstructionSet,
    rows: &[T],
    centers: &DenseMatrix<f64>,
    pairs: impl Iterator<Item = (usize, u32)>,
    out: &mut [f64],
) {
    dispatch!(simd, simd => {
        for (out, (row, label)) in out.iter_mut().zip(pairs) {
            let row = &rows[row * centers.column_count()..][..centers.column_count()];
            *out = sum_squares::<T, f64, _, true>(simd, row, &centers[label as usize]);
        }
    });
}

#[inline(always)]
fn sum_squares<A: Real, T: Real, S: Simd, const DIFFERENCE: bool>(simd: S, a: &[A], b: &[T]) -> T {
    const ACCUMULATORS: usize = 4;
    let lane_count = T::Native::<S>::LEN;
    let b = &b[..a.len()];
    let mut offset = 0;
    let mut total = T::from_f64(0.0);
    if a.len() >= lane_count {
        let mut sums = [T::Native::<S>::splat(simd, T::from_f64(0.0)); ACCUMULATORS];
        while a.len() - offset >= ACCUMULATORS * lane_count {
            let a = &a[offset..][..ACCUMULATORS * lane_count];
            let b = &b[offset..][..ACCUMULATORS * lane_count];
            for accumulator in 0..ACCUMULATORS {
                let index = accumulator * lane_count;
                sums[accumulator] = add_squares::<A, T, S, DIFFERENCE>(
                    simd,
                    sums[accumulator],
                    &a[index..],
                    &b[index..],
                );
            }
            offset += ACCUMULATORS * lane_count;
        }
        while a.len() - offset >= lane_count {
            sums[0] = add_squares::<A, T, S, DIFFERENCE>(simd, sums[0], &a[offset..], &b[offset..]);
            offset += lane_count;
        }
        total = ((sums[0] + sums[1]) + (sums[2] + sums[3])).reduce_sum();
    }
    for (&a, &b) in a[offset..].iter().zip(&b[offset..]).take(lane_count - 1) {
        let value = if DIFFERENCE { T::from_f64(a.into()) - b } else { b };
        total += value * value;
    }
    total
}

#[inline(always)]
fn add_squares<A: Real, T: Real, S: Simd, const DIFFERENCE: bool>(
    simd: S,
    sum: T::Native<S>,
    a: &[A],
    b: &[T],
) -> T::Native<S> {
    let b: T::Native<S> = load(simd, b);
    let value = if DIFFERENCE { load_converted::<A, T, S>(simd, a) - b } else { b };
    value.mul_add(value, sum)
}

/// Moved rows are scattered in memory, so each is prefetched this many moves ahead.
const PREFETCH_DISTANCE: usize = 4;

/// A row that is subtracted from one sum and added to another.
#[derive(Clone, Copy)]
pub struct RowMove {
    /// The index of the row.
    pub row_index: usize,
    /// The weight of the row.
    pub weight: f64,
    /// The index of the sum to subtract from. An out-of-range index means none.
    pub from: usize,
    /// The index of the sum to add to. An out-of-range index means none.
    pub to: usize,
}

/// Moves `weight × (row − origin)` between rows of `sums`, for each of `moves`.
pub fn move_rows<T: Real>(
    simd: InstructionSet,
    rows: &[T],
    origin: &[f64],
    moves: impl Iterator<Item = RowMove> + Clone,
    sums: &mut [f64],
) {
    let column_count = origin.len();
    let sum_count = sums.len() / origin.len();
    dispatch!(simd, simd => {
        let mut upcoming = moves.clone().skip(PREFETCH_DISTANCE);
        for RowMove { row_index, weight, from, to } in moves {
            if let Some(next_move) = upcoming.next() {
                prefetch(&rows[next_move.row_index * column_count..][..column_count]);
            }
            let row = &rows[row_index * column_count..][..column_count];
            if to < sum_count {
                add_row(simd, row, origin, weight, &mut sums[to * column_count..]);
            }
            if from < sum_count {
                add_row(simd, row, origin, -weight, &mut sums[from * column_count..]);
            }
        }
    });
}

#[inline(always)]
fn add_row<T: Real, S: Simd>(simd: S, row: &[T], origin: &[f64], weight: f64, sums: &mut [f64]) {
    let lane_count = S::f64s::LEN;
    let column_count = row.len();
    let origin = &origin[..column_count];
    let sums = &mut sums[..column_count];
    let mut index = 0;
    while column_count - index >= lane_count {
        let shifted = load_converted::<T, f64, S>(simd, &row[index..])
            - load::<S, S::f64s>(simd, &origin[index..]);
        store(shifted * weight + load::<S, S::f64s>(simd, &sums[index..]), &mut sums[index..]);
        index += lane_count;
    }
    for index in (index..column_count).take(lane_count - 1) {
        sums[index] += (row[index].into() - origin[index]) * weight;
    }
}

/// Loads the start of `values` as a vector of `T`.
#[inline(always)]
fn load_converted<A: Real, T: Real, S: Simd>(simd: S, values: &[A]) -> T::Native<S> {
    let values = &values[..T::Native::<S>::LEN];
    let mut lane_values = [T::from_f64(0.0); super::MAX_LANES];
    for lane in 0..values.len() {
        lane_values[lane] = T::from_f64(values[lane].into());
    }
    load(simd, &lane_values)
}

/// Scales `row` to norm 1 at any magnitude. Returns false for a zero row, which is unchanged.
pub fn normalize_row(simd: InstructionSet, row: &mut [f64]) -> bool {
    let mut squared = compute_squared_norm(simd, row);
    if !(1e-200..1e200).contains(&squared) && !squared.is_nan() {
        let max_magnitude =
            row.iter().fold(0.0, |max_magnitude, value| value.abs().max(max_magnitude));
        if max_magnitude == 0.0 {
            return false;
        }
        row.iter_mut().for_each(|value| *value /= max_magnitude);
        squared = compute_squared_norm(simd, row);
    }
    let factor = squared.sqrt().recip();
    row.iter_mut().for_each(|value| *value *= factor);
    true
}

/// ‖x‖² − 2x·c + ‖c‖² for the `entries` of a sparse row of squared `norm`, against dense centers.
///
/// `by_column` holds the centers in column-major order. A column has the length of `norms` and
/// `keys`, a multiple of [`super::MAX_LANES`]. Returns the minimum key.
pub fn compute_sparse_keys<T: Real>(
    simd: InstructionSet,
    entries: &[(u32, T)],
    norm: T,
    by_column: &[T],
    norms: &[T],
    keys: &mut [T],
) -> T {
    dispatch!(simd, simd => compute_sparse_keys_simd(simd, entries, norm, by_column, norms, keys))
}

#[inline(always)]
fn compute_sparse_keys_simd<T: Real, S: Simd>(
    simd: S,
    entries: &[(u32, T)],
    norm: T,
    by_column: &[T],
    norms: &[T],
    keys: &mut [T],
) -> T {
    let lane_count = T::Native::<S>::LEN;
    let stride = keys.len();
    let mut first = 0;
    while first < stride {
        let by_column = &by_column[first..];
        let dots = &mut keys[first..];
        first += match dots.len() / lane_count {
            1 => compute_sparse_dots::<T, S, 1>(simd, entries, by_column, stride, dots),
            2 => compute_sparse_dots::<T, S, 2>(simd, entries, by_column, stride, dots),
            3 => compute_sparse_dots::<T, S, 3>(simd, entries, by_column, stride, dots),
            _ => compute_sparse_dots::<T, S, 4>(simd, entries, by_column, stride, dots),
        };
    }
    let mut minimum = T::Native::<S>::splat(simd, T::from_f64(f64::INFINITY));
    for (keys, norms) in keys.chunks_exact_mut(lane_count).zip(norms.chunks_exact(lane_count)) {
        let key = load::<S, T::Native<S>>(simd, keys)
            .mul_add(T::from_f64(-2.0), load::<S, T::Native<S>>(simd, norms) + norm);
        store(key, keys);
        minimum = minimum.min(key);
    }
    minimum.reduce_min()
}

/// Sums `VECTORS` vectors of dot products in registers. Returns the number of values written.
#[inline(always)]
fn compute_sparse_dots<T: Real, S: Simd, const VECTORS: usize>(
    simd: S,
    entries: &[(u32, T)],
    by_column: &[T],
    stride: usize,
    dots: &mut [T],
) -> usize {
    let lane_count = T::Native::<S>::LEN;
    // Two sets of accumulators alternate, to hide the latency of addition.
    let [mut sums, mut other_sums] = [[T::Native::<S>::splat(simd, T::from_f64(0.0)); VECTORS]; 2];
    for &(column, value) in entries {
        let centers = &by_column[column as usize * stride..][..VECTORS * lane_count];
        for vector in 0..VECTORS {
            let sum = load::<S, T::Native<S>>(simd, &centers[vector * lane_count..])
                .mul_add(value, sums[vector]);
            sums[vector] = other_sums[vector];
            other_sums[vector] = sum;
        }
    }
    for vector in 0..VECTORS {
        store(sums[vector] + other_sums[vector], &mut dots[vector * lane_count..]);
    }
    VECTORS * lane_count
}
