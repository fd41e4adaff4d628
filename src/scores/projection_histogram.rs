//! Histograms of rows projected onto the line between two centers, to detect a density minimum.

use crate::data::DenseMatrix;
use crate::error::{Result, require};
use crate::runtime::Runtime;

/// Number of bins between the two centers. Half as many lie beyond each center.
const BINS_BETWEEN_CENTERS: usize = 16;
const BIN_COUNT: usize = 2 * BINS_BETWEEN_CENTERS;
/// A third center is collinear if its squared distance from the line is below this fraction of the
/// smallest squared distance from either endpoint to another center.
const COLLINEARITY_TOLERANCE: f64 = 0.2;

/// The line between two distinct centers, and the uncertainty of a projection onto it.
#[derive(Clone, Copy, Debug)]
pub struct ProjectionAxis {
    /// The center at coordinate 0.
    pub from: usize,
    /// The center at coordinate 1.
    pub to: usize,
    /// Each projection is shifted by this value × its row's jitter.
    pub jitter_scale: f64,
}

/// For each of `axes`, a histogram of its rows' projections over the range −½ to 1½.
///
/// `squared_distances` holds the squared Euclidean distance from each row to each center, and
/// `center_distances` that between each pair of centers. An axis includes the rows that, in the
/// subspace orthogonal to it, are nearer to the axis than to any off-axis center. That region has a
/// constant cross-section, whereas the two Voronoi cells narrow where they meet, which would
/// produce a spurious density minimum.
pub fn compute_projection_histograms(
    runtime: &Runtime,
    squared_distances: &DenseMatrix<f64>,
    center_distances: &DenseMatrix<f64>,
    axes: &[ProjectionAxis],
    jitter: &[f64],
) -> Result<DenseMatrix<u32>> {
    let center_count = squared_distances.column_count();
    require!(
        jitter.len() == squared_distances.row_count()
            && (center_distances.row_count(), center_distances.column_count())
                == (center_count, center_count)
            && axes.iter().all(|axis| axis.from.max(axis.to) < center_count),
        "Distances of shape ({}, {center_count}) require one jitter value per row, a square center \
         distance matrix and center indices below {center_count}; got {} jitter values, shape {:?} \
         and maximum index {}.",
        squared_distances.row_count(),
        jitter.len(),
        (center_distances.row_count(), center_distances.column_count()),
        axes.iter().map(|axis| axis.from.max(axis.to)).max().unwrap_or(0)
    );
    let by_center =
        DenseMatrix::from_fn(center_count, squared_distances.row_count(), |center, row| {
            squared_distances[row][center]
        });
    let counts = runtime
        .map(axes, |axis| Ok(axis.compute_histogram(&by_center, center_distances, jitter)))?;
    Ok(DenseMatrix::new(counts.len(), BIN_COUNT, counts.into_flattened()))
}

impl ProjectionAxis {
    fn compute_histogram(
        &self,
        by_center: &DenseMatrix<f64>,
        center_distances: &DenseMatrix<f64>,
        jitter: &[f64],
    ) -> [u32; BIN_COUNT] {
        let (from_distance, to_distance) = (&by_center[self.from], &by_center[self.to]);
        let squared_length = center_distances[self.from][self.to];
        let project = |from_distance: f64, to_distance: f64| {
            0.5 + 0.5 * (from_distance - to_distance) / squared_length
        };
        let mut projections: Vec<f64> =
            from_distance.iter().zip(to_distance).map(|(&a, &b)| project(a, b)).collect();
        let neighbors = center_distances[self.from].iter().chain(&center_distances[self.to]);
        let min_spacing =
            neighbors.filter(|&&distance| distance > 0.0).fold(squared_length, |a, &b| a.min(b));
        for third in 0..center_distances.row_count() {
            let third_distance = center_distances[self.from][third];
            let third_projection = project(third_distance, center_distances[self.to][third]);
            let squared_offset =
                third_distance - third_projection * third_projection * squared_length;
            if squared_offset < COLLINEARITY_TOLERANCE * min_spacing
                || !(-0.5..1.5).contains(&third_projection)
            {
                continue;
            }
            // The law of cosines gives twice the dot product of the row's and the center's offsets.
            for ((projection, from_distance), other) in
                projections.iter_mut().zip(from_distance).zip(&by_center[third])
            {
                let product = from_distance + third_distance
                    - other
                    - *projection * (2.0 * third_projection * squared_length);
                *projection = if product > squared_offset { f64::NAN } else { *projection };
            }
        }
        let mut counts = [0; BIN_COUNT];
        for (projection, jitter) in projections.iter().zip(jitter) {
            let bin = (projection + self.jitter_scale * jitter + 0.5) * BINS_BETWEEN_CENTERS as f64;
            if (0.0..BIN_COUNT as f64).contains(&bin) {
                counts[bin as usize] += 1;
            }
        }
        counts
    }
}
