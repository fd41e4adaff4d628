//! End-to-end calls on one thread, on groups that any correct fit recovers.

mod support;

use criterion::{Criterion, criterion_group, criterion_main};
use kentroid::PrototypeKind;
use kentroid::Result;
use kentroid::internals::centers::Geometry;
use kentroid::internals::centers::dense::DenseSpace;
use kentroid::internals::centers::table::TableSpace;
use kentroid::internals::centers::{self, FitPlan, Init, Space};
use kentroid::internals::data::{
    CategoricalColumn, Codes, Dense, DenseMatrix, NumericColumn, Table, Values, Weights,
};
use kentroid::internals::distance::{DenseDistance, Metric, compute_pairwise, find_nearest};
use kentroid::internals::medoids::{self, Method};
use kentroid::internals::runtime::{Launch, Runtime};
use kentroid::internals::scores::compute_silhouettes;
use support::{assert_close, compute_squared_distance, configure_criterion, generate_uniform};

const GROUPS: usize = 10;
const COLUMNS: usize = 32;

/// Runs `job` once and validates its result with `check`, then times it.
fn bench_job<T: Send>(
    criterion: &mut Criterion,
    name: &str,
    job: impl Fn(&Runtime) -> Result<T> + Sync,
    check: impl FnOnce(T),
) {
    let run = || Launch::with_threads(1).run(&job).expect("the input is valid");
    check(run());
    criterion.bench_function(name, |timer| timer.iter(run));
}

/// Row `i` lies near the center of group `i % GROUPS`.
fn generate_blobs(row_count: usize) -> DenseMatrix<f64> {
    let centers = generate_uniform(GROUPS, COLUMNS, 1);
    let mut data = generate_uniform(row_count, COLUMNS, 2);
    for (row, values) in data.rows_mut().enumerate() {
        let center = &centers[row % GROUPS];
        values.iter_mut().zip(center).for_each(|(value, center)| *value = center + 0.2 * *value);
    }
    data
}

fn assert_groups_recovered(labels: Vec<u32>) {
    assert!((0..GROUPS as u32).all(|label| labels[..GROUPS].contains(&label)));
    assert!(labels.iter().enumerate().all(|(row, &label)| label == labels[row % GROUPS]));
}

fn fit_with_defaults(runtime: &Runtime, space: &impl Space) -> Result<Vec<u32>> {
    let plan = FitPlan {
        strategy: Default::default(),
        cluster_count: GROUPS,
        init: Init::PlusPlus,
        start_count: None,
        max_iterations: 300,
        tolerance: 1e-4,
        refine: true,
        seed: 0,
    };
    Ok(centers::fit(runtime, space, &plan)?.labels)
}

fn build_euclidean<'a>(runtime: &Runtime, data: &'a DenseMatrix<f64>) -> Result<DenseDistance<'a>> {
    DenseDistance::new(
        runtime.simd,
        Dense::from_matrix(data),
        Dense::from_matrix(data),
        Metric::Euclidean,
        None,
    )
}

fn bench_k_means(criterion: &mut Criterion) {
    let data = generate_blobs(50_000);
    let fit = |runtime: &Runtime| {
        let weights = Weights::uniform(data.row_count());
        let space =
            DenseSpace::new(runtime, Dense::from_matrix(&data), weights, Geometry::Euclidean)?;
        fit_with_defaults(runtime, &space)
    };
    bench_job(criterion, "k-means", fit, assert_groups_recovered);
}

fn bench_k_modes_and_prototypes(criterion: &mut Criterion) {
    let data = generate_blobs(50_000);
    let column_values = |column: usize| data.values()[column..].iter().step_by(COLUMNS).copied();
    for (name, numeric_count) in [("k-modes", 0), ("k-prototypes", 8)] {
        let numbers = (0..numeric_count).map(|column| NumericColumn {
            values: Values::F64(column_values(column).collect()),
            center: 0.6,
            scale: 3.4,
            transform: None,
        });
        let categories = (numeric_count..COLUMNS).map(|column| CategoricalColumn {
            codes: Codes::Bytes(
                column_values(column).map(|value| 1 + (4.0 * value) as u8).collect(),
            ),
            category_count: 5,
            mode: 1,
            weight: 1.0,
        });
        let table = Table::new(data.row_count(), numbers.collect(), categories.collect());
        let table = table.expect("the columns have equal lengths");
        let space = TableSpace::new(
            table,
            Weights::uniform(data.row_count()),
            f64::from(numeric_count > 0),
            PrototypeKind::Modes,
        );
        // Binning loses information, so a few rows may be nearer to another group's modes.
        bench_job(
            criterion,
            name,
            |runtime| fit_with_defaults(runtime, &space),
            |labels| {
                let mislabeled =
                    (0..labels.len()).filter(|&row| labels[row] != labels[row % GROUPS]);
                assert!(mislabeled.count() < labels.len() / 100);
                assert_groups_recovered(labels[..GROUPS].to_vec());
            },
        );
    }
}

fn bench_k_medoids(criterion: &mut Criterion) {
    for (method, row_count) in
        [(Method::FasterPam, 2000), (Method::Pam, 1000), (Method::Sampled, 50_000)]
    {
        let data = generate_blobs(row_count);
        let plan = medoids::MedoidPlan {
            strategy: Default::default(),
            cluster_count: GROUPS,
            method,
            init: medoids::Init::Auto,
            start_count: None,
            max_iterations: 300,
            max_stored_bytes: 1 << 28,
            seed: 0,
        };
        let fit = |runtime: &Runtime| {
            let source = build_euclidean(runtime, &data)?;
            let fitted =
                medoids::fit_medoids(runtime, &source, &Weights::uniform(row_count), &plan)?;
            Ok(find_nearest::<f64>(runtime, &source, &fitted.medoids)?.0)
        };
        bench_job(criterion, &format!("k-medoids/{method:?}"), fit, assert_groups_recovered);
    }
}

fn bench_pairwise(criterion: &mut Criterion) {
    const ROWS: usize = 2000;
    let data = generate_blobs(ROWS);
    let rows: Vec<usize> = (0..ROWS).collect();
    let from_first = |row: usize| compute_squared_distance(&data[0], &data[row]).sqrt();
    let distances = |runtime: &Runtime| {
        let mut out = vec![0.0_f64; ROWS * ROWS];
        compute_pairwise::<f64, _>(
            runtime,
            &build_euclidean(runtime, &data)?,
            None,
            &rows,
            &mut out,
        )?;
        Ok(out)
    };
    bench_job(criterion, "pairwise", distances, |out| {
        assert_close(out[ROWS - 1], from_first(ROWS - 1))
    });

    let labels: Vec<u32> = (0..ROWS).map(|row| (row % GROUPS) as u32).collect();
    let total = |group: usize| (group..ROWS).step_by(GROUPS).map(from_first).sum::<f64>();
    let size = (ROWS / GROUPS) as f64;
    let between = (1..GROUPS).map(total).fold(f64::MAX, f64::min) / size;
    bench_job(
        criterion,
        "silhouette",
        |runtime| {
            compute_silhouettes::<f32>(runtime, &build_euclidean(runtime, &data)?, &rows, &labels)
        },
        |scores| assert_close(scores[0], 1.0 - total(0) / (size - 1.0) / between),
    );
}

criterion_group! {
    name = algorithms;
    config = configure_criterion();
    targets = bench_k_means, bench_k_modes_and_prototypes, bench_k_medoids, bench_pairwise
}
criterion_main!(algorithms);
