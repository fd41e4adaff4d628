//! Rousseeuw's silhouette, streamed: each thread holds only one tile of distances at a time.

use crate::data::DenseMatrix;
use crate::distance::{BLOCK_ROWS, Dissimilarity, MIN_SYMMETRY_WORK, PANEL_WIDTH, QueryBlocks};
use crate::error::{Result, require};
use crate::kernels::Real;
use crate::kernels::swaps::add_by_group;
use crate::runtime::{Runtime, split_range};

/// Number of rows scored between progress reports.
const ROWS_PER_BATCH: usize = 128 * PANEL_WIDTH;
/// Number of rows that stay in the L2 cache while all later rows are streamed against them.
const ROWS_PER_STRIP: usize = 2 * BLOCK_ROWS;
/// Maximum number of tasks for the rows after a strip. Each has partial sums to merge.
const MAX_TASKS_PER_STRIP: usize = 128;

/// The silhouette of each of `rows` within that subset, given their zero-based `labels`.
///
/// A row in a singleton cluster scores 0.
pub fn compute_silhouettes<T: Real>(
    runtime: &Runtime,
    dissimilarity: &dyn Dissimilarity<T>,
    rows: &[usize],
    labels: &[u32],
) -> Result<Vec<f64>> {
    let (query_count, reference_count) = dissimilarity.shape();
    require!(
        rows.len() == labels.len()
            && rows.iter().all(|&row| row < query_count.min(reference_count)),
        "labels must have one value for each row of X; got {} labels for {} row indices (maximum \
         {}) and distances of shape ({query_count}, {reference_count}).",
        labels.len(),
        rows.len(),
        rows.iter().max().unwrap_or(&0)
    );
    let mut sizes = vec![0.0; labels.iter().max().map_or(0, |&max_label| max_label as usize + 1)];
    labels.iter().for_each(|&label| sizes[label as usize] += 1.0);
    let blocks = QueryBlocks::new(runtime, dissimilarity, rows)?;
    let compute_means = |index: usize, sum: &dyn Fn(usize) -> f64| {
        let own_cluster = labels[index] as usize;
        let others =
            (0..sizes.len()).filter(|&cluster| cluster != own_cluster && sizes[cluster] > 0.0);
        let between =
            others.map(|cluster| sum(cluster) / sizes[cluster]).fold(f64::INFINITY, f64::min);
        (
            if sizes[own_cluster] > 1.0 {
                sum(own_cluster) / (sizes[own_cluster] - 1.0)
            } else {
                between
            },
            between,
        )
    };
    let mut mean_distances = Vec::with_capacity(rows.len());
    // Computing each pair once requires a rows × clusters matrix of sums. The last condition keeps
    // that matrix no larger than the input.
    if dissimilarity.is_symmetric()
        && dissimilarity.work_per_distance() >= MIN_SYMMETRY_WORK
        && sizes.len() <= dissimilarity.work_per_distance()
    {
        let sums = sum_symmetric_distances(runtime, &blocks, rows, labels, sizes.len())?;
        mean_distances
            .extend((0..rows.len()).map(|row| compute_means(row, &|cluster| sums[row][cluster])));
    }
    while mean_distances.len() < rows.len() {
        let first = mean_distances.len();
        let group_and_weight = |row: usize| (labels[row] as usize, 1.0);
        let batch = &rows[first..rows.len().min(first + ROWS_PER_BATCH)];
        mean_distances.extend(blocks.sum_by_group(
            runtime,
            batch,
            sizes.len(),
            group_and_weight,
            |index, sum| compute_means(first + index, sum),
        )?);
        runtime.report_progress(mean_distances.len() as f64 / rows.len() as f64);
    }
    // Each score is divided by its own row's distances, so even the smallest must be precise.
    let divisors = mean_distances.iter().map(|&(within, between)| within.max(between));
    dissimilarity.check_precision(divisors.fold(f64::INFINITY, f64::min))?;
    let scores = mean_distances
        .into_iter()
        .map(|(within, between)| (between - within) / within.max(between));
    Ok(scores.map(|score| if score.is_nan() { 0.0 } else { score }).collect())
}

/// Each row's distances summed by cluster, with each pair computed only once.
///
/// Each strip of rows is compared with itself and all later rows. Each distance is added to the
/// sums of both of its rows.
fn sum_symmetric_distances<T: Real>(
    runtime: &Runtime,
    blocks: &QueryBlocks<T>,
    rows: &[usize],
    labels: &[u32],
    cluster_count: usize,
) -> Result<DenseMatrix<f64>> {
    let mut sums = DenseMatrix::zeros(rows.len(), cluster_count);
    for strip in split_range(rows.len(), ROWS_PER_STRIP) {
        let panels = runtime.map(rows[strip.clone()].chunks(PANEL_WIDTH), |rows| {
            blocks.dissimilarity.pack_panel(runtime.simd, rows)
        })?;
        let task_rows =
            ((rows.len() - strip.start) / MAX_TASKS_PER_STRIP + 1).next_multiple_of(BLOCK_ROWS);
        let tasks = sums.values_mut()[strip.start * cluster_count..]
            .chunks_mut(task_rows * cluster_count)
            .enumerate();
        let parts = runtime.map_with_scratch(tasks, |tile, (task, later_sums)| {
            let start = strip.start + task * task_rows;
            let mut parts = vec![[0.0; PANEL_WIDTH]; panels.len() * cluster_count];
            for (first, later_sums) in
                (start..).step_by(BLOCK_ROWS).zip(later_sums.chunks_mut(BLOCK_ROWS * cluster_count))
            {
                let lane_labels = labels[strip.clone()].chunks(PANEL_WIDTH);
                for ((panel, lane_labels), part) in
                    panels.iter().zip(lane_labels).zip(parts.chunks_mut(cluster_count))
                {
                    blocks.scan_panel(runtime, first..first + 1, panel, tile, |block, tile| {
                        let groups_and_weights = block.map(|row| (labels[row] as usize, 1.0));
                        add_by_group(runtime.simd, tile, groups_and_weights, part);
                        if first >= strip.end {
                            add_by_lane_label(tile, lane_labels, later_sums, cluster_count);
                        }
                    })?;
                }
            }
            Ok(parts)
        })?;
        for (parts, (index, row)) in
            parts.iter().flat_map(|parts| std::iter::repeat(parts).zip(strip.clone().enumerate()))
        {
            let part = &parts[index / PANEL_WIDTH * cluster_count..];
            sums[row]
                .iter_mut()
                .zip(part)
                .for_each(|(sum, lanes)| *sum += lanes[index % PANEL_WIDTH]);
        }
        runtime.report_progress(1.0 - (1.0 - strip.end as f64 / rows.len() as f64).powi(2));
    }
    Ok(sums)
}

/// Adds each lane of `tile` to its row's sum for the cluster given by `lane_labels`.
fn add_by_lane_label<T: Real>(
    tile: &[T],
    lane_labels: &[u32],
    sums: &mut [f64],
    cluster_count: usize,
) {
    for (lane, &label) in lane_labels.iter().enumerate() {
        let pairs = sums.chunks_exact_mut(cluster_count).zip(tile.chunks_exact(PANEL_WIDTH));
        pairs.for_each(|(sums, distances)| sums[label as usize] += distances[lane].into());
    }
}
