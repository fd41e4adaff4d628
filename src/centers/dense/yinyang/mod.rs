//! Yinyang k-means (Ding et al., 2015): bounds on groups of centers prune most distances.
//!
//! This file builds the groups and distributes the chunks of rows. `chunk` searches one chunk, and
//! `drift` updates the bounds between passes.

mod chunk;
mod drift;

use std::borrow::Cow;
use std::mem::discriminant;

use super::assignment::{ChunkTask, allocate_move_list};
use super::center_groups::{CenterGroups, Grouping};
use super::coarse_bound::CoarseBound;
use super::rows::ReadBuffers;
use super::space::DenseSpace;
use crate::centers::Move;
use crate::data::DenseMatrix;
use crate::error::Result;
use crate::kernels::bytes::Operand;
use crate::runtime::Runtime;
use crate::strategy::assignment::Assignment;
use chunk::{ChunkBounds, ChunkSearch, YinyangScratch};
pub use drift::YinyangBounds;

/// The maximum number of cached projections (about 40 MB). With more rows, the PCA bound is used
/// only in a pass that has no bounds from an earlier one.
const MAX_CACHED_PROJECTIONS: usize = 1 << 19;

impl DenseSpace<'_> {
    pub(super) fn assign_yinyang(
        &self,
        runtime: &Runtime,
        plan: Assignment,
        centers: &DenseMatrix<f64>,
        tasks: Vec<ChunkTask>,
        bounds: Option<&mut Option<YinyangBounds>>,
    ) -> Result<Vec<Vec<Move>>> {
        let simd = runtime.simd;
        let keeps_bounds = bounds.is_some();
        let pca = if plan.pca_bound { self.get_pca_bound(runtime)? } else { None };
        let is_first_pass = !matches!(bounds, Some(Some(_)));
        let bytes =
            (plan.byte_bound && (is_first_pass || plan.caches_bytes)).then_some(CoarseBound::Bytes);
        let coarse = pca.map(CoarseBound::Pca).or(bytes);
        let has_coarse_groups = pca.is_some() || bytes.is_some() && !keeps_bounds;
        let group_size = if has_coarse_groups { plan.coarse_group_size } else { plan.group_size };
        let grouping = Grouping { group_size, by_proximity: keeps_bounds || pca.is_some() };
        let new_groups = || CenterGroups::new(runtime, &self.quantizer, coarse, centers, grouping);
        // The PCA bound is fitted to this call's rows, so groups that use it cannot be cached.
        let cache = self.get_center_cache(centers).filter(|_| pca.is_none());
        let (groups, drifts, chunk_bounds) = match (bounds, cache) {
            (Some(Some(bounds)), _) => {
                let drifts = bounds.move_centers(runtime, &self.quantizer, coarse, centers)?;
                (&bounds.groups, Some(drifts), &mut bounds.chunks[..])
            }
            (Some(unset), _) => {
                let centers = centers.clone_parallel(runtime)?;
                let bounds = unset.insert(YinyangBounds::new(new_groups()?, centers, tasks.len()));
                (&bounds.groups, None, &mut bounds.chunks[..])
            }
            (None, Some(cache)) => {
                let key = (discriminant(&simd), grouping.group_size, bytes.is_some());
                (cache.groups.get_or_try_init(key, new_groups)?, None, &mut [][..])
            }
            (None, None) => (&new_groups()?, None, &mut [][..]),
        };
        let chunk_bounds = chunk_bounds.iter_mut().map(Some).chain(std::iter::repeat_with(|| None));
        let tasks = tasks.into_iter().zip(chunk_bounds);
        self.select_runtime(runtime, centers.row_count()).map_with_scratch(
            tasks,
            |scratch, (task, bounds)| {
                let (scratch, buffers): &mut (YinyangScratch, ReadBuffers) = scratch;
                let ChunkTask { rows, labels, costs } = task;
                let chunk = self.get_chunk(simd, &rows, keeps_bounds, buffers)?;
                let coarse_rows = coarse.and_then(|bound| {
                    let coarsen = || bound.coarsen_rows(simd, &chunk.rows, Operand::Rows);
                    let cached = match bound {
                        CoarseBound::Pca(_) if self.rows.row_count() <= MAX_CACHED_PROJECTIONS => {
                            &chunk.projections
                        }
                        CoarseBound::Bytes if plan.caches_bytes => &chunk.bytes,
                        _ => return is_first_pass.then(coarsen).map(Cow::Owned),
                    };
                    Some(Cow::Borrowed(cached.get_or_init(coarsen)))
                });
                let mut moves = allocate_move_list(keeps_bounds, labels);
                let exact_nearest = |row, candidates: &[u32]| {
                    let candidates = candidates.iter().copied();
                    self.find_exact_nearest_two(
                        simd,
                        rows.start + row,
                        centers,
                        candidates,
                        buffers,
                    )[0]
                    .0
                };
                let on_move = |moved: Move| {
                    if keeps_bounds {
                        moves.push(Move { row: rows.start as u32 + moved.row, ..moved });
                    }
                };
                let mut local_bounds = ChunkBounds::default();
                let mut search = ChunkSearch {
                    simd,
                    groups,
                    rows: &chunk.rows,
                    coarse: coarse.zip(coarse_rows.as_deref()),
                    bounds: bounds.unwrap_or(&mut local_bounds),
                };
                search.assign_rows(drifts.as_ref(), labels, scratch, exact_nearest, on_move);
                self.fill_costs(simd, centers, rows, labels, costs);
                Ok(moves)
            },
        )
    }
}
