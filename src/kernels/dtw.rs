//! Dynamic time warping (Sakoe and Chiba, 1978) of one series against one in each SIMD lane.
//!
//! A table entry depends on its neighbors, so the kernel vectorizes across pairs of series.

use fearless_simd::{Level as InstructionSet, dispatch, prelude::*};

use super::{Aligned, Real, allocate_aligned, get_lane_count_for, load, store};

/// Number of table rows that advance together in registers, to hide instruction latency.
const STRIP_ROWS: usize = 6;

type Vector<T, S> = <T as SimdFloatElement>::Native<S>;

/// Parameters of dynamic time warping.
#[derive(Clone, Copy, Debug)]
pub struct DtwParams {
    /// The number of values per time step.
    pub channel_count: usize,
    /// Maximum deviation of a path from the diagonals through its two ends. `None` is unlimited.
    pub window: Option<usize>,
}

/// Up to one series per SIMD lane.
pub struct SeriesLanes<T> {
    /// A vector for each channel of each step. Shorter series are padded with zeros.
    values: Aligned<T>,
    lengths: Vec<usize>,
}

impl<T: Real> SeriesLanes<T> {
    /// Returns the maximum number of series.
    pub fn get_capacity(simd: InstructionSet) -> usize {
        dispatch!(simd, simd => get_lane_count_for::<T, _>(simd))
    }

    /// Each of `series` must have at least one step of `channel_count` values.
    pub fn new(simd: InstructionSet, series: &[&[T]], channel_count: usize) -> Self {
        let lane_count = Self::get_capacity(simd);
        let max_length = series.iter().map(|values| values.len()).max().unwrap_or(0);
        let mut values = allocate_aligned(T::default(), max_length * lane_count);
        for (lane, series) in series.iter().enumerate() {
            values
                .chunks_exact_mut(lane_count)
                .zip(*series)
                .for_each(|(out, &value)| out[lane] = value);
        }
        Self { values, lengths: series.iter().map(|values| values.len() / channel_count).collect() }
    }
}

/// Buffers that are reused between calls of [`compute_dtw`].
pub struct Scratch<T> {
    /// The last finished row of the table, after one vector for the column before the first.
    row: Aligned<T>,
    /// For each diagonal, 0 in the lanes whose window holds it, and infinity in the others.
    penalties: Aligned<T>,
}

impl<T: Real> Default for Scratch<T> {
    fn default() -> Self {
        Self {
            row: allocate_aligned(T::default(), 0),
            penalties: allocate_aligned(T::default(), 0),
        }
    }
}

/// Writes the distance from `series` to each of `others`: the root of the minimum sum of squares.
pub fn compute_dtw<T: Real>(
    simd: InstructionSet,
    params: DtwParams,
    series: &[T],
    others: &SeriesLanes<T>,
    scratch: &mut Scratch<T>,
    out: &mut [T],
) {
    dispatch!(simd, simd => match params.channel_count {
        // A constant removes the innermost loop.
        1 => compute_dtw_simd(simd, DtwParams { channel_count: 1, ..params }, series, others, scratch, out),
        _ => compute_dtw_simd(simd, params, series, others, scratch, out),
    });
}

/// The table entries that are in the window of any lane.
#[derive(Clone, Copy)]
struct Band {
    /// The numbers of diagonals below and above the main diagonal.
    below: usize,
    above: usize,
    column_count: usize,
}

impl Band {
    /// The band of one pair. It widens by the difference in length, so that a path always exists.
    #[inline(always)]
    fn from_lengths(row_count: usize, column_count: usize, window: Option<usize>) -> Self {
        let window = window.unwrap_or(usize::MAX);
        Self {
            below: window.saturating_add(row_count.saturating_sub(column_count)).min(row_count),
            above: window.saturating_add(column_count.saturating_sub(row_count)).min(column_count),
            column_count,
        }
    }
}

#[inline(always)]
fn compute_dtw_simd<T: Real, S: Simd>(
    simd: S,
    DtwParams { channel_count, window }: DtwParams,
    series: &[T],
    others: &SeriesLanes<T>,
    scratch: &mut Scratch<T>,
    out: &mut [T],
) {
    let lane_count = Vector::<T, S>::LEN;
    let row_count = series.len() / channel_count;
    let infinity = T::from_f64(f64::INFINITY);
    let mut band = Band { below: 0, above: 0, column_count: 0 };
    // Each lane's window, as the minimum and maximum of column − row.
    let mut min_diagonal = Vector::<T, S>::splat(simd, T::from_f64(0.0));
    let mut max_diagonal = min_diagonal;
    for (lane, &length) in others.lengths.iter().enumerate() {
        let lane_band = Band::from_lengths(row_count, length, window);
        min_diagonal[lane] = T::from_f64(-(lane_band.below as f64));
        max_diagonal[lane] = T::from_f64(lane_band.above as f64);
        band.below = band.below.max(lane_band.below);
        band.above = band.above.max(lane_band.above);
        band.column_count = band.column_count.max(length);
    }
    scratch.penalties.resize((band.below + band.above + 2 * STRIP_ROWS) * lane_count, infinity);
    let zero = Vector::<T, S>::splat(simd, T::from_f64(0.0));
    let blocked = Vector::<T, S>::splat(simd, infinity);
    let mut diagonal = zero - T::from_f64((band.below + STRIP_ROWS) as f64);
    for penalty in scratch.penalties.chunks_exact_mut(lane_count) {
        store(
            (diagonal.simd_ge(min_diagonal) & diagonal.simd_le(max_diagonal)).select(zero, blocked),
            penalty,
        );
        diagonal += T::from_f64(1.0);
    }
    scratch.row.resize((band.column_count + 1) * lane_count, infinity);
    scratch.row.fill(infinity);
    store(zero, &mut scratch.row);

    let mut first = 0;
    while first < row_count {
        let steps = &series[first * channel_count..];
        let strip = Strip { band, first, channel_count, steps, others: &others.values };
        first += match row_count - first {
            STRIP_ROWS.. => strip.advance_rows::<S, STRIP_ROWS>(simd, scratch),
            2.. => strip.advance_rows::<S, 2>(simd, scratch),
            _ => strip.advance_rows::<S, 1>(simd, scratch),
        };
    }
    for (lane, (out, &length)) in out.iter_mut().zip(&others.lengths).enumerate() {
        *out = T::from_f64(scratch.row[length * lane_count + lane].into().sqrt());
    }
}

/// Consecutive rows of the table, starting at row `first`.
struct Strip<'a, T> {
    band: Band,
    first: usize,
    channel_count: usize,
    /// The series' values, starting at that row.
    steps: &'a [T],
    others: &'a [T],
}

impl<T: Real> Strip<'_, T> {
    /// Moves the finished row down by `ROWS`, and returns that number.
    #[inline(always)]
    fn advance_rows<S: Simd, const ROWS: usize>(self, simd: S, scratch: &mut Scratch<T>) -> usize {
        let Self { band, first, channel_count, .. } = self;
        let lane_count = Vector::<T, S>::LEN;
        let infinity = Vector::<T, S>::splat(simd, T::from_f64(f64::INFINITY));
        let start = first.saturating_sub(band.below);
        let end = (first + ROWS + band.above).min(band.column_count);
        let steps = &self.steps[..ROWS * channel_count];
        let mut leading = [infinity; ROWS];
        for row in 0..ROWS {
            leading[row] = Vector::<T, S>::splat(simd, steps[row * channel_count]);
        }
        let (before, finished) =
            scratch.row[start * lane_count..(end + 1) * lane_count].split_at_mut(lane_count);
        let mut corner = load::<S, Vector<T, S>>(simd, before);
        store(infinity, before);
        let others = &self.others[start * channel_count * lane_count..];
        // The penalties of a column's entries are ordered from its last row to its first.
        let penalties =
            &scratch.penalties[(start + band.below + STRIP_ROWS + 1 - first - ROWS) * lane_count..];
        let mut left = [infinity; ROWS];
        for column in 0..end - start {
            let entry = &mut finished[column * lane_count..][..lane_count];
            let other =
                &others[column * channel_count * lane_count..][..channel_count * lane_count];
            let penalties = &penalties[column * lane_count..][..ROWS * lane_count];
            let mut costs = [infinity; ROWS];
            for row in 0..ROWS {
                let difference = leading[row] - load::<S, Vector<T, S>>(simd, other);
                let penalty =
                    load::<S, Vector<T, S>>(simd, &penalties[(ROWS - 1 - row) * lane_count..]);
                costs[row] = difference.mul_add(difference, penalty);
            }
            for channel in 1..channel_count {
                let other = load::<S, Vector<T, S>>(simd, &other[channel * lane_count..]);
                for row in 0..ROWS {
                    let difference = other - steps[row * channel_count + channel];
                    costs[row] = difference.mul_add(difference, costs[row]);
                }
            }
            let mut above = load::<S, Vector<T, S>>(simd, entry);
            let mut diagonal = std::mem::replace(&mut corner, above);
            for row in 0..ROWS {
                above = costs[row] + diagonal.min(left[row]).min(above);
                diagonal = std::mem::replace(&mut left[row], above);
            }
            store(above, entry);
        }
        ROWS
    }
}
