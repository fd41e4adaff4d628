//! The exact cost of sparse rows at every center.

use super::center_cache::SparseCenterCache;
use super::exact::CANCELLATION_THRESHOLD;
use super::space::{CHUNK_ROWS, SparseSpace};
use crate::centers::{Centers, ExactCostSpace, Geometry, Space};
use crate::constraints::CenterCosts;
use crate::data::{DenseMatrix, SparseRow};
use crate::error::Result;
use crate::kernels::MAX_LANES;
use crate::kernels::rows::compute_sparse_keys;
use crate::runtime::Runtime;
use crate::sampling::RowCosts;

struct SparseCosts<'a> {
    space: &'a SparseSpace<'a>,
    centers: &'a DenseMatrix<f64>,
    /// The center cache to use if the space has none for `centers`.
    local_cache: SparseCenterCache,
    /// Whether to use column-major centers. That is faster for many rows, but rounds differently.
    uses_transposed: bool,
}

impl SparseSpace<'_> {
    /// The distance from every row to every center: Euclidean, or 1 − cosine.
    pub fn compute_distances(
        &self,
        runtime: &Runtime,
        centers: &DenseMatrix<f64>,
        out: &mut [f64],
    ) -> Result<()> {
        let costs = SparseCosts::new(runtime, self, centers, self.should_transpose())?;
        let center_count = centers.row_count();
        runtime.map(out.chunks_mut(CHUNK_ROWS * center_count).enumerate(), |(chunk, out)| {
            costs.write_costs(
                runtime,
                (chunk * CHUNK_ROWS..).zip(out.chunks_exact_mut(center_count)),
            )?;
            if self.projection.geometry == Geometry::Euclidean {
                out.iter_mut().for_each(|cost| *cost = cost.sqrt());
            }
            Ok(())
        })?;
        Ok(())
    }
}

impl ExactCostSpace for SparseSpace<'_> {
    fn create_center_costs<'a>(
        &'a self,
        runtime: &Runtime,
        centers: &'a Centers,
    ) -> Result<impl CenterCosts + 'a> {
        SparseCosts::new(runtime, self, &centers.numbers, true)
    }
}

impl<'a> SparseCosts<'a> {
    fn new(
        runtime: &Runtime,
        space: &'a SparseSpace,
        centers: &'a DenseMatrix<f64>,
        uses_transposed: bool,
    ) -> Result<Self> {
        let costs =
            Self { space, centers, local_cache: SparseCenterCache::default(), uses_transposed };
        // Fill the cache now, so that the tasks do not all initialize it concurrently.
        costs.write_costs(runtime, std::iter::empty()).map(|()| costs)
    }

    /// Writes the costs of each row to its slice.
    fn write_costs<'o>(
        &self,
        runtime: &Runtime,
        rows: impl Iterator<Item = (usize, &'o mut [f64])>,
    ) -> Result<()> {
        let Self { space, centers, .. } = *self;
        let cache = space.get_center_cache(centers).unwrap_or(&self.local_cache);
        let exact = cache.get_exact_centers(runtime, centers)?;
        let by_column = self.uses_transposed.then(|| cache.get_transposed_f64(runtime, centers));
        let by_column = by_column.transpose()?;
        let mut norms: Vec<f64> = exact.norms.iter().map(|norm| norm.squared).collect();
        norms.resize(centers.row_count().next_multiple_of(MAX_LANES), 0.0);
        let mut keys = vec![f64::NAN; norms.len()];
        let mut entries = SparseRow::new();
        let mut compact_entries = Vec::new();
        for (row, out) in rows {
            space.read_row(row, &mut entries);
            let norm: f64 = entries.iter().map(|(_, value)| value * value).sum();
            if let Some(by_column) = by_column {
                compact_entries.clear();
                compact_entries
                    .extend(entries.iter().map(|&(column, value)| (column as u32, value)));
                compute_sparse_keys(
                    runtime.simd,
                    &compact_entries,
                    norm,
                    by_column,
                    &norms,
                    &mut keys,
                );
            }
            for (center, (out, &key)) in out.iter_mut().zip(&keys).enumerate() {
                *out = match key > CANCELLATION_THRESHOLD * (norm + norms[center])
                    && !entries.is_empty()
                {
                    true => space.projection.distance_to_cost(key),
                    false => space.compute_cost(&exact, &entries, center),
                };
            }
        }
        Ok(())
    }
}

impl CenterCosts for SparseCosts<'_> {
    fn row_count(&self) -> usize {
        self.space.weights().row_count()
    }

    fn cluster_count(&self) -> usize {
        self.centers.row_count()
    }

    fn work_per_cost(&self) -> usize {
        8 + 2 * self.space.row_work()
    }

    fn fill_costs(&self, runtime: &Runtime, rows: &[usize], out: &mut [f64]) -> Result<()> {
        let outputs =
            out.chunks_exact_mut(self.stride()).map(|output| &mut output[..self.cluster_count()]);
        self.write_costs(runtime, rows.iter().copied().zip(outputs))
    }
}
