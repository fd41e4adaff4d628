//! The SIMD loops. Each is written once and compiled for every instruction set.
//!
//! A public function takes the instruction set as a value, `simd`. Inside `dispatch!` the same name
//! is bound to that set's type-level token, which is passed to an `#[inline(always)]` body. Bodies
//! use plain loops, because a closure that is not inlined loses the target features.
//!
//! A *panel* is a block of rows stored transposed, so that each SIMD lane holds one of them. A
//! slice is *lane-padded* if its length is a multiple of the lane count.
#![allow(clippy::needless_range_loop, reason = "register tiles read best as indexed loops")]

pub mod bitmaps;
pub mod bounds;
pub mod bytes;
pub mod columns;
mod dots;
pub mod dtw;
pub mod duals;
pub mod edit_distance;
pub mod frequencies;
mod key_indexer;
pub mod nearest_two;
pub mod overlaps;
pub mod panel;
pub mod quantize;
pub mod quantize_panel;
mod real;
pub mod rows;
pub mod screen;
pub mod spread;
pub mod swaps;
pub mod tiles;

use aligned_vec::{AVec, ConstAlign};
pub use fearless_simd::Level as InstructionSet;
use fearless_simd::{Simd, SimdBase, dispatch};
pub use real::Real;

/// Maximum number of 32-bit lanes in any instruction set.
pub const MAX_LANES: usize = 16;

/// Cache line size in bytes.
pub const CACHE_LINE: usize = 64;

/// A buffer that starts on a cache line, so that no vector load straddles two.
pub type Aligned<T> = AVec<T, ConstAlign<CACHE_LINE>>;

/// An aligned buffer of `len` copies of `value`.
pub fn allocate_aligned<T: Clone>(value: T, len: usize) -> Aligned<T> {
    let mut buffer = Aligned::new(CACHE_LINE);
    buffer.resize(len, value);
    buffer
}

/// The number of 32-bit lanes in a vector.
pub fn get_lane_count(simd: InstructionSet) -> usize {
    dispatch!(simd, simd => get_lane_count_for::<f32, _>(simd))
}

/// The number of values of `T` in a vector.
#[inline(always)]
fn get_lane_count_for<T: Real, S: Simd>(_: S) -> usize {
    T::Native::<S>::LEN
}

/// Compiles plain loops for `simd`. The closure must be `#[inline(always)]`.
#[inline(always)]
pub fn run_vectorized<T>(simd: InstructionSet, loops: impl FnOnce() -> T) -> T {
    dispatch!(simd, _simd => loops())
}

/// The instruction sets that this machine supports, by name, fastest first.
#[cfg(any(feature = "python", feature = "internals"))]
pub fn list_instruction_sets() -> Vec<(&'static str, InstructionSet)> {
    let best = InstructionSet::new();
    #[cfg(target_arch = "x86_64")]
    let sets = [
        ("avx512", best.as_avx512().map(InstructionSet::Avx512)),
        ("avx2", best.as_avx2().map(InstructionSet::Avx2)),
        ("sse4.2", best.as_sse4_2().map(InstructionSet::Sse4_2)),
        ("sse2", best.as_sse2().map(InstructionSet::Sse2)),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let sets = [(if cfg!(target_arch = "aarch64") { "neon" } else { "scalar" }, Some(best))];
    sets.into_iter().filter_map(|(name, simd)| Some((name, simd?))).collect()
}

/// Prefetches `values` into the cache.
#[inline(always)]
pub fn prefetch<T>(values: &[T]) {
    for value in values.iter().step_by(CACHE_LINE / size_of::<T>()) {
        prefetch_line(value);
    }
}

/// Prefetches the cache line at `address` for reading.
#[inline(always)]
fn prefetch_line<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has SSE, and a prefetch neither reads nor faults.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    // Other architectures rely on the hardware prefetcher.
    _ = address;
}

/// The vector at the start of `slice`.
#[inline(always)]
fn load<S: Simd, V: SimdBase<S>>(simd: S, slice: &[V::Element]) -> V {
    V::from_slice(simd, &slice[..V::LEN])
}

/// Writes `vector` to the start of `slice`.
#[inline(always)]
fn store<S: Simd, V: SimdBase<S>>(vector: V, slice: &mut [V::Element]) {
    vector.store_slice(&mut slice[..V::LEN]);
}
