//! Maintains each row's two nearest medoids, with one row in each SIMD lane.
//!
//! A *column* is one medoid's distance to every row, and a *medoid index* is an index into the list
//! of medoids. Every slice has one value per row, and is lane-padded.

use fearless_simd::{Level as InstructionSet, dispatch, prelude::*};

use super::swaps::Nearest;
use super::{Real, load, store};

/// Each row's nearest medoid and two smallest distances.
#[derive(Clone)]
pub struct NearestTwo<T> {
    /// The nearest medoid's index, as a float so that one mask selects it and its distance.
    medoid_indices: Vec<T>,
    first: Vec<T>,
    second: Vec<T>,
}

impl<T: Real> NearestTwo<T> {
    /// Creates `row_count` rows with infinite distances.
    pub fn new(row_count: usize) -> Self {
        let infinity = vec![T::from_f64(f64::INFINITY); row_count];
        Self {
            medoid_indices: vec![T::from_f64(0.0); row_count],
            first: infinity.clone(),
            second: infinity,
        }
    }

    /// Returns one row. The second medoid's index is not stored, so the first is repeated.
    #[inline(always)]
    pub fn get_row(&self, row: usize) -> Nearest<T> {
        let medoid_index = self.medoid_indices[row].into() as u32;
        Nearest { medoids: [medoid_index; 2], distances: [self.first[row], self.second[row]] }
    }

    /// Each row's distance from its medoid.
    pub fn distances(&self) -> &[T] {
        &self.first
    }

    /// Copies `other`, and adds each row that differed to `changed`, with its old value.
    pub fn copy_from(
        &mut self,
        simd: InstructionSet,
        other: &Self,
        changed: &mut Vec<(usize, Nearest<T>)>,
    ) {
        dispatch!(simd, simd => self.copy_from_simd(simd, other, changed));
    }

    #[inline(always)]
    fn copy_from_simd<S: Simd>(
        &mut self,
        simd: S,
        other: &Self,
        changed: &mut Vec<(usize, Nearest<T>)>,
    ) {
        for offset in (0..self.first.len()).step_by(T::Native::<S>::LEN) {
            let current = self.load_vectors(simd, offset);
            let new = other.load_vectors(simd, offset);
            let same = current[0].simd_eq(new[0])
                & current[1].simd_eq(new[1])
                & current[2].simd_eq(new[2]);
            let mut changed_mask = (!same).to_bitmask();
            while changed_mask != 0 {
                let row = offset + changed_mask.trailing_zeros() as usize;
                changed.push((row, self.get_row(row)));
                changed_mask &= changed_mask - 1;
            }
            self.store_vectors::<S>(offset, new);
        }
    }

    /// Updates the rows after `columns[medoid_index]` has replaced the column `old`.
    pub fn apply_swap(
        &mut self,
        simd: InstructionSet,
        columns: &[&[T]],
        medoid_index: usize,
        old: &[T],
    ) {
        dispatch!(simd, simd => self.apply_swap_simd(simd, columns, medoid_index, old));
    }

    #[inline(always)]
    fn apply_swap_simd<S: Simd>(
        &mut self,
        simd: S,
        columns: &[&[T]],
        medoid_index: usize,
        old: &[T],
    ) {
        let infinity = T::Native::<S>::splat(simd, T::from_f64(f64::INFINITY));
        for offset in (0..self.first.len()).step_by(T::Native::<S>::LEN) {
            let mut nearest = self.load_vectors(simd, offset);
            let mut scan_range = medoid_index..medoid_index + 1;
            // A row that loses one of its two nearest medoids must rescan all medoids.
            if load_vector(simd, old, offset).simd_le(nearest[2]).any_true() {
                nearest = [infinity; 3];
                scan_range = 0..columns.len();
            }
            let [mut medoid_indices, mut first, mut second] = nearest;
            let mut medoid_index =
                T::Native::<S>::splat(simd, T::from_f64(scan_range.start as f64));
            for column in &columns[scan_range] {
                let distances = load_vector(simd, column, offset);
                medoid_indices = distances.simd_lt(first).select(medoid_index, medoid_indices);
                (first, second) = (first.min(distances), second.min(first.max(distances)));
                medoid_index += T::from_f64(1.0);
            }
            self.store_vectors::<S>(offset, [medoid_indices, first, second]);
        }
    }

    /// Returns the total cost if medoid `medoid_index` were replaced by the one with `column`.
    ///
    /// Equal sets of medoids give bit-identical results.
    pub fn compute_swap_cost(
        &self,
        simd: InstructionSet,
        weights: &[T],
        medoid_index: usize,
        column: &[T],
    ) -> T {
        dispatch!(simd, simd => self.compute_swap_cost_simd(simd, weights, T::from_f64(medoid_index as f64), column))
    }

    #[inline(always)]
    fn compute_swap_cost_simd<S: Simd>(
        &self,
        simd: S,
        weights: &[T],
        medoid_index: T,
        column: &[T],
    ) -> T {
        let [mut sum, mut other_sum] = [T::Native::<S>::splat(simd, T::from_f64(0.0)); 2];
        for offset in (0..self.first.len()).step_by(T::Native::<S>::LEN) {
            let [medoid_indices, first, second] = self.load_vectors(simd, offset);
            let minimum = medoid_indices
                .simd_eq(medoid_index)
                .select(second, first)
                .min(load_vector(simd, column, offset));
            (sum, other_sum) =
                (other_sum, minimum.mul_add(load_vector(simd, weights, offset), sum));
        }
        (sum + other_sum).reduce_sum()
    }

    #[inline(always)]
    fn load_vectors<S: Simd>(&self, simd: S, offset: usize) -> [T::Native<S>; 3] {
        [
            load_vector(simd, &self.medoid_indices, offset),
            load_vector(simd, &self.first, offset),
            load_vector(simd, &self.second, offset),
        ]
    }

    #[inline(always)]
    fn store_vectors<S: Simd>(
        &mut self,
        offset: usize,
        [medoid_indices, first, second]: [T::Native<S>; 3],
    ) {
        store(medoid_indices, &mut self.medoid_indices[offset..]);
        store(first, &mut self.first[offset..]);
        store(second, &mut self.second[offset..]);
    }
}

#[inline(always)]
fn load_vector<T: Real, S: Simd>(simd: S, values: &[T], offset: usize) -> T::Native<S> {
    load(simd, &values[offset..])
}
