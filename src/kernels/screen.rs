//! Approximate squared distances between quantized rows and quantized centers.
//!
//! Each SIMD lane holds one center, and a row's words are broadcast to all lanes. So the scattered
//! rows that bounds have not pruned are processed at full speed, without a copy.
//!
//! A *key* is such a squared distance whose lowest bits are replaced by the center's index. One
//! `min` then finds both the distance and the center.

use std::ops::Range;

use fearless_simd::{Level as InstructionSet, dispatch, prelude::*};

use super::dots::{DotProduct, Int16Dot, compute_tile};
use super::panel::{EMPTY_SLOT_DISTANCE, QuantizedPanel};
use super::quantize::{QuantizedRow, QuantizedRows};
use super::{MAX_LANES, get_lane_count_for, store};

/// Returns the mask of the low key bits that hold an index in `0..slot_count`.
pub fn compute_slot_mask(slot_count: usize) -> u32 {
    slot_count.next_power_of_two() as u32 - 1
}

/// Output buffers for the smallest and the second smallest key of each row.
pub struct TwoSmallest<'a> {
    /// The smallest keys.
    pub first: &'a mut [f32],
    /// The second smallest keys.
    pub second: &'a mut [f32],
}

/// For each of `row_indices`, finds the row's two smallest keys among `slots` of `panel`.
///
/// The `mask` bits of a key are its slot's offset in `slots`. `slots` and `out` are lane-padded.
pub fn find_two_smallest(
    simd: InstructionSet,
    rows: &QuantizedRows,
    row_indices: &[u32],
    panel: &QuantizedPanel,
    slots: Range<usize>,
    mask: u32,
    out: TwoSmallest,
) {
    dispatch!(simd, simd => find_two_smallest_simd::<_, Int16Dot, _, true>(
        simd,
        row_indices,
        #[inline(always)]
        |&item| rows.row(item as usize),
        panel,
        slots,
        mask,
        out,
    ));
}

/// Like [`find_two_smallest`], for rows from any buffer.
pub fn find_two_smallest_for_rows(
    simd: InstructionSet,
    rows: &[QuantizedRow],
    panel: &QuantizedPanel,
    slots: Range<usize>,
    mask: u32,
    out: TwoSmallest,
) {
    dispatch!(simd, simd => find_two_smallest_simd::<_, Int16Dot, _, true>(
        simd,
        rows,
        #[inline(always)]
        |&row| row,
        panel,
        slots,
        mask,
        out,
    ));
}

#[inline(always)]
fn find_two_smallest_simd<'a, S: Simd, D: DotProduct, Item, const KEYS: bool>(
    simd: S,
    items: &[Item],
    get_row: impl Fn(&Item) -> QuantizedRow<'a>,
    panel: &QuantizedPanel,
    slots: Range<usize>,
    mask: u32,
    out: TwoSmallest,
) {
    // Eight sums stay in registers: four rows by two vectors of centers, or eight rows by one.
    if slots.len() == S::f32s::LEN && S::f32s::LEN >= 8 {
        find_two_smallest_tiled::<S, D, Item, 8, 1, KEYS>(
            simd, items, get_row, panel, slots, mask, out,
        );
    } else {
        find_two_smallest_tiled::<S, D, Item, 4, 2, KEYS>(
            simd, items, get_row, panel, slots, mask, out,
        );
    }
}

/// For each of `row_indices`, finds the row's smallest squared distance to `slots` of `panel`.
pub fn find_smallest(
    simd: InstructionSet,
    rows: &QuantizedRows,
    row_indices: &[u32],
    panel: &QuantizedPanel,
    slots: Range<usize>,
    out: &mut [f32],
) {
    dispatch!(simd, simd => find_smallest_simd::<_, Int16Dot>(simd, rows, row_indices, panel, slots, out));
}

#[inline(always)]
pub(super) fn find_smallest_simd<S: Simd, D: DotProduct>(
    simd: S,
    rows: &QuantizedRows,
    row_indices: &[u32],
    panel: &QuantizedPanel,
    slots: Range<usize>,
    first: &mut [f32],
) {
    find_two_smallest_simd::<S, D, u32, false>(
        simd,
        row_indices,
        #[inline(always)]
        |&item| rows.row(item as usize),
        panel,
        slots,
        0,
        TwoSmallest { first, second: &mut [] },
    );
}

/// Like [`find_two_smallest`], but with one row in each lane, against all `centers`.
///
/// The length of the outputs is a multiple of 2 × [`MAX_LANES`].
pub fn find_two_smallest_transposed(
    simd: InstructionSet,
    centers: &QuantizedRows,
    rows: &QuantizedPanel,
    mask: u32,
    out: TwoSmallest,
) {
    dispatch!(simd, simd => find_two_smallest_transposed_simd(simd, centers, rows, mask, out));
}

#[inline(always)]
fn find_two_smallest_transposed_simd<S: Simd>(
    simd: S,
    centers: &QuantizedRows,
    rows: &QuantizedPanel,
    mask: u32,
    TwoSmallest { first, second }: TwoSmallest,
) {
    const CENTERS: usize = 4;
    let lane_count = S::f32s::LEN;
    let centers: Vec<QuantizedRow> =
        (0..centers.row_count()).map(|center| centers.row(center)).collect();
    let (batches, rest) = centers.as_chunks::<CENTERS>();
    for offset in (0..first.len()).step_by(2 * lane_count) {
        let mut running = RunningMinima::<S, 2>::new(simd, mask, S::u32s::splat(simd, 0), 1);
        for batch in batches {
            running.update::<_, true>(transpose_array(compute_tile::<S, Int16Dot, CENTERS, 2>(
                simd, batch, None, rows, offset,
            )));
        }
        for &center in rest {
            running.update::<_, true>(transpose_array(compute_tile::<S, Int16Dot, 1, 2>(
                simd,
                &[center],
                None,
                rows,
                offset,
            )));
        }
        for vector in 0..2 {
            store(running.first[vector], &mut first[offset + vector * lane_count..]);
            store(running.second[vector], &mut second[offset + vector * lane_count..]);
        }
    }
}

#[inline(always)]
fn transpose_array<T: Copy, const ROWS: usize, const COLUMNS: usize>(
    values: [[T; COLUMNS]; ROWS],
) -> [[T; ROWS]; COLUMNS] {
    let mut result = [[values[0][0]; ROWS]; COLUMNS];
    for row in 0..ROWS {
        for column in 0..COLUMNS {
            result[column][row] = values[row][column];
        }
    }
    result
}

/// Computes the squared distances from each of `rows` to all `slots`, which are lane-padded.
///
/// The results of consecutive rows are `stride` apart in `out`.
pub fn compute_distances(
    simd: InstructionSet,
    rows: &[QuantizedRow],
    panel: &QuantizedPanel,
    slots: Range<usize>,
    out: &mut [f32],
    stride: usize,
) {
    dispatch!(simd, simd => match get_lane_count_for::<f32, _>(simd) {
        MAX_LANES => compute_distances_simd::<_, 8>(simd, rows, panel, slots, out, stride),
        _ => compute_distances_simd::<_, 4>(simd, rows, panel, slots, out, stride),
    });
}

#[inline(always)]
fn compute_distances_simd<S: Simd, const ROWS: usize>(
    simd: S,
    rows: &[QuantizedRow],
    panel: &QuantizedPanel,
    slots: Range<usize>,
    out: &mut [f32],
    stride: usize,
) {
    for slot in slots.clone().step_by(S::f32s::LEN) {
        for (batch, rows) in rows.chunks(ROWS).enumerate() {
            let mut padded = [rows[0]; ROWS];
            for row in 1..ROWS {
                padded[row] = rows[row.min(rows.len() - 1)];
            }
            let squares = compute_tile::<S, Int16Dot, ROWS, 1>(simd, &padded, None, panel, slot);
            for row in 0..rows.len() {
                let offset = (batch * ROWS + row) * stride + slot - slots.start;
                store(squares[row][0], &mut out[offset..]);
            }
        }
    }
}

/// [`find_two_smallest`] for one tile shape. Without `KEYS`, it finds only the smallest distances.
#[inline(always)]
fn find_two_smallest_tiled<
    'a,
    S: Simd,
    D: DotProduct,
    Item,
    const ROWS: usize,
    const VECTORS: usize,
    const KEYS: bool,
>(
    simd: S,
    items: &[Item],
    get_row: impl Fn(&Item) -> QuantizedRow<'a>,
    panel: &QuantizedPanel,
    slots: Range<usize>,
    mask: u32,
    out: TwoSmallest,
) {
    let Some(first_item) = items.first() else { return };
    let lane_count = S::f32s::LEN;
    let last = items.len() - 1;
    let mut next = [get_row(first_item); ROWS];
    for row in 1..ROWS {
        next[row] = get_row(&items[last.min(row)]);
    }
    // A vector for each row of a batch, which has as many rows as there are lanes.
    let mut first = [S::f32s::splat(simd, EMPTY_SLOT_DISTANCE); MAX_LANES];
    let mut second = first;
    for batch in (0..items.len()).step_by(lane_count) {
        for start in (0..lane_count.min(items.len() - batch)).step_by(ROWS) {
            let rows = next;
            for row in 0..ROWS {
                next[row] = get_row(&items[last.min(batch + start + ROWS + row)]);
            }
            let offsets = S::u32s::from_fn(simd, |lane| lane as u32);
            let mut running = RunningMinima::<S, ROWS>::new(simd, mask, offsets, lane_count as u32);
            let mut slot = slots.start;
            while VECTORS > 1 && slot + VECTORS * lane_count <= slots.end {
                let next = (slot == slots.start).then_some(&next);
                running.update::<_, KEYS>(compute_tile::<S, D, ROWS, VECTORS>(
                    simd, &rows, next, panel, slot,
                ));
                slot += VECTORS * lane_count;
            }
            if slot < slots.end {
                let next = (VECTORS == 1).then_some(&next);
                running.update::<_, KEYS>(compute_tile::<S, D, ROWS, 1>(
                    simd, &rows, next, panel, slot,
                ));
            }
            first[start..][..ROWS].copy_from_slice(&running.first);
            if KEYS {
                second[start..][..ROWS].copy_from_slice(&running.second);
            }
        }
        // Each round halves the lanes that a row occupies and doubles the rows in a vector.
        for round in 1..=lane_count.ilog2() {
            for pair in 0..lane_count >> round {
                let (even, odd) = first[2 * pair].deinterleave(first[2 * pair + 1]);
                first[pair] = even.min(odd);
                if KEYS {
                    let (even_next, odd_next) = second[2 * pair].deinterleave(second[2 * pair + 1]);
                    second[pair] = even.max(odd).min(even_next.min(odd_next));
                }
            }
        }
        store(first[0], &mut out.first[batch..]);
        if KEYS {
            store(second[0], &mut out.second[batch..]);
        }
    }
}

/// The two smallest keys so far, per lane, for each of `ROWS` rows.
struct RunningMinima<S: Simd, const ROWS: usize> {
    first: [S::f32s; ROWS],
    second: [S::f32s; ROWS],
    /// The indices of the next vector's centers, which increase by `step` with each vector.
    offsets: S::u32s,
    step: u32,
    /// The bits of a squared distance that stay in its key.
    distance_mask: S::u32s,
}

impl<S: Simd, const ROWS: usize> RunningMinima<S, ROWS> {
    #[inline(always)]
    fn new(simd: S, mask: u32, offsets: S::u32s, step: u32) -> Self {
        let empty = [S::f32s::splat(simd, EMPTY_SLOT_DISTANCE); ROWS];
        Self {
            first: empty,
            second: empty,
            offsets,
            step,
            distance_mask: S::u32s::splat(simd, !mask),
        }
    }

    #[inline(always)]
    fn update<const VECTORS: usize, const KEYS: bool>(
        &mut self,
        squares: [[S::f32s; VECTORS]; ROWS],
    ) {
        for vector in 0..VECTORS {
            for row in 0..ROWS {
                if !KEYS {
                    self.first[row] = self.first[row].min(squares[row][vector]);
                    continue;
                }
                let bits =
                    squares[row][vector].bitcast::<S::u32s>() & self.distance_mask | self.offsets;
                let key: S::f32s = bits.bitcast();
                self.second[row] = self.second[row].min(self.first[row].max(key));
                self.first[row] = self.first[row].min(key);
            }
            self.offsets += self.step;
        }
    }
}
