//! Center data that a fitted model caches between calls, to reduce the latency of small batches.

use std::mem::Discriminant;

use super::brute_force::BruteForceCenters;
use super::center_groups::CenterGroups;
use crate::kernels::InstructionSet;
use crate::kernels::quantize::Quantizer;
use crate::runtime::Memo;

/// The parts of a dense assignment that depend only on the centers. Each is computed lazily.
///
/// A cache is valid for one set of centers: see
/// [`DenseSpace::with_fixed_centers`](super::DenseSpace::with_fixed_centers).
#[derive(Default)]
pub struct DenseCenterCache {
    pub(super) quantizer: Memo<(), Quantizer>,
    pub(super) brute_force: Memo<Discriminant<InstructionSet>, BruteForceCenters>,
    /// Keyed by instruction set (which fixes the layout), group size, and use of the 8-bit bound.
    pub(super) groups: Memo<(Discriminant<InstructionSet>, usize, bool), CenterGroups>,
}
