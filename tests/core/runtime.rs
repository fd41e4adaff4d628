//! Results do not depend on the thread count, and cancelled or panicking jobs return errors.

use std::fmt::Debug;
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::mpsc::channel;
use std::time::Duration;

use kentroid::PrototypeKind;
use kentroid::internals::centers::Geometry;
use kentroid::internals::centers::dense::DenseSpace;
use kentroid::internals::centers::one_dim::compute_optimal_means;
use kentroid::internals::centers::sparse::SparseSpace;
use kentroid::internals::centers::table::TableSpace;
use kentroid::internals::centers::{FitPlan, fit};
use kentroid::internals::data::{Dense, Weights};
use kentroid::internals::distance::Metric;
use kentroid::internals::medoids::{self, Init, Method};
use kentroid::internals::runtime::{Launch, Runtime};
use kentroid::internals::scores::compute_silhouettes;
use kentroid::{Error, Result};

use crate::medoids::{build_pairwise_vectors, make_medoid_plan};
use crate::support::*;
use crate::tables::generate_table;

fn assert_thread_count_invariant<T: Debug + Send>(job: impl Fn(&Runtime) -> Result<T> + Sync) {
    // Floats print with every digit, so equal text means equal bits.
    let [one, two, five, many] = [1, 2, 5, 64]
        .map(|thread_count| format!("{:?}", Launch::with_threads(thread_count).run(&job).unwrap()));
    assert!(one == two && one == five && one == many);
}

fn generate_fractional_weights(row_count: usize) -> Weights<'static> {
    Weights::from_vec(map_values(&generate_uniform(row_count, 1, 1), f64::abs).into_values())
}

#[test]
fn kmeans_is_bit_identical_for_any_thread_count() {
    let dense = generate_blobs(20_000, 11, 30, 0.5, 2);
    let csr = Csr::from_dense(&generate_mostly_zeros(3000, 40, 3));
    assert_thread_count_invariant(|runtime| {
        let weights = generate_fractional_weights(20_000);
        let space =
            DenseSpace::new(runtime, Dense::from_matrix(&dense), weights, Geometry::Euclidean)?;
        fit(runtime, &space, &FitPlan { max_iterations: 10, ..make_search_plan(70) })
    });
    assert_thread_count_invariant(|runtime| {
        let space =
            SparseSpace::new(csr.view(), generate_fractional_weights(3000), Geometry::Cosine)?;
        fit(runtime, &space, &FitPlan { max_iterations: 10, ..make_search_plan(5) })
    });
    let column = generate_uniform(70_000, 1, 4);
    assert_thread_count_invariant(|runtime| {
        compute_optimal_means(
            runtime,
            &Dense::from_matrix(&column),
            &generate_fractional_weights(70_000),
            5,
        )
    });
}

#[test]
fn table_fit_is_bit_identical_for_any_thread_count() {
    for numeric_count in [0, 3] {
        let table =
            generate_table(12_000, numeric_count, &[(4, 1.0), (9, 1.0), (400, 0.7), (3, 1.0)]);
        let space =
            TableSpace::new(table, generate_fractional_weights(12_000), 1.0, PrototypeKind::Modes);
        let plan = FitPlan { max_iterations: 10, ..make_search_plan(6) };
        assert_thread_count_invariant(|runtime| fit(runtime, &space, &plan));
    }
}

#[test]
fn medoids_and_silhouettes_are_bit_identical_for_any_thread_count() {
    use Method::{Alternate, FasterPam, Pam, Sampled};
    for (method, row_count) in [(FasterPam, 600), (Pam, 400), (Alternate, 2500), (Sampled, 5000)] {
        let data = generate_uniform(row_count, 5, 5);
        let plan = make_medoid_plan(6, method, Init::Auto);
        assert_thread_count_invariant(|runtime| {
            let source = build_pairwise_vectors(runtime, &data, Metric::Euclidean)?;
            medoids::fit_medoids(runtime, &source, &generate_fractional_weights(row_count), &plan)
        });
    }
    let data = generate_uniform(900, 5, 6);
    let labels = (0..900).map(|row| row % 4).collect::<Vec<u32>>();
    assert_thread_count_invariant(|runtime| {
        compute_silhouettes::<f32>(
            runtime,
            &build_pairwise_vectors(runtime, &data, Metric::Cosine)?,
            &list_indices(900),
            &labels,
        )
    });
}

#[test]
fn cancellation_interrupts_fit_and_next_job_succeeds() {
    let data = generate_uniform(2000, 4, 7);
    for thread_count in [1, 2] {
        let launch = Launch { on_progress: &|_| false, ..Launch::with_threads(thread_count) };
        let unbounded_plan =
            FitPlan { refine: false, start_count: Some(usize::MAX), ..make_search_plan(5) };
        let result = launch.run(|runtime| {
            let weights = Weights::uniform(2000);
            let space =
                DenseSpace::new(runtime, Dense::from_matrix(&data), weights, Geometry::Euclidean)?;
            fit(runtime, &space, &unbounded_plan)
        });
        assert!(matches!(result, Err(Error::Interrupted)));
        let doubled = Launch::with_threads(thread_count)
            .run(|runtime| runtime.map(0..4, |item| Ok(2 * item)));
        assert_eq!(doubled.unwrap(), [0, 2, 4, 6]);
    }
}

#[test]
fn progress_callback_receives_max_progress_on_caller_thread() {
    for thread_count in [1, 2] {
        let caller = std::thread::current().id();
        let is_expected_call = AtomicBool::new(false);
        let progress_callback = |progress: f32| {
            is_expected_call
                .store(progress == 0.5 && std::thread::current().id() == caller, Relaxed);
            progress == 0.0
        };
        let result: Result<()> =
            Launch { on_progress: &progress_callback, ..Launch::with_threads(thread_count) }.run(
                |runtime| {
                    runtime.report_progress(0.5);
                    runtime.report_progress(0.25);
                    loop {
                        runtime.check_interrupt()?;
                        std::thread::yield_now();
                    }
                },
            );
        assert!(matches!(result, Err(Error::Interrupted)) && is_expected_call.load(Relaxed));
    }
}

#[test]
fn job_completes_while_other_jobs_block_their_threads() {
    // The timeout only turns a hang into a failure.
    const TIMEOUT: Duration = Duration::from_secs(60);
    let lock = &RwLock::new(());
    std::thread::scope(|scope| {
        let _write_guard = lock.write().unwrap();
        // There are more jobs than pools, so the last ones run on their callers' threads.
        for _ in 0..7 {
            let (start_sender, start_receiver) = channel();
            scope.spawn(move || {
                let wait = |_| {
                    _ = start_sender.send(());
                    Ok(lock.read().is_ok())
                };
                Launch::with_threads(2).run(|runtime| runtime.map(0..2, wait))
            });
            start_receiver
                .recv_timeout(TIMEOUT)
                .expect("a blocking job did not start before the timeout");
            let (result_sender, result_receiver) = channel();
            let short_job = |runtime: &Runtime| runtime.map(0..4, |item| Ok(2 * item));
            scope.spawn(move || result_sender.send(Launch::with_threads(2).run(short_job)));
            let doubled = result_receiver
                .recv_timeout(TIMEOUT)
                .expect("a short job did not finish before the timeout");
            assert_eq!(doubled.unwrap(), [0, 2, 4, 6]);
        }
    });
}

#[test]
fn task_panic_is_returned_as_error() {
    for thread_count in [1, 2] {
        let task = |item| if item == 5 { panic!("task {item} failed") } else { Ok(item) };
        let result = Launch::with_threads(thread_count).run(|runtime| runtime.map(0..8, task));
        assert!(matches!(result, Err(Error::Internal(text)) if text == "task 5 failed"));
    }
}

#[test]
fn map_returns_results_and_first_error_in_item_order() {
    for thread_count in [1, 2, 7] {
        let launch = Launch::with_threads(thread_count);
        for item_count in [0, 1, 2, 3, 1000] {
            // `filter` hides the length, and `String` detects an item that is dropped twice.
            let items = || (0..item_count).filter(|_| true).map(|item| item.to_string());
            let actual = launch.run(|runtime| runtime.map(items(), Ok)).unwrap();
            assert_eq!(actual, items().collect::<Vec<_>>());
        }
        let task = |item: usize| match item % 100 {
            37 => Err(Error::Invalid(item.to_string())),
            _ => Ok(item),
        };
        let result = launch.run(|runtime| runtime.map(0..1000, task));
        assert!(matches!(result, Err(Error::Invalid(text)) if text == "37"));
    }
}

#[test]
fn parallel_sort_matches_sequential_sort() {
    let mut values =
        map_values(&generate_uniform(100_001, 1, 8), |element| (1e3 * element).round())
            .into_values();
    let mut expected = values.clone();
    expected.sort_by(f64::total_cmp);
    Launch::with_threads(2)
        .run(|runtime| runtime.sort_by_key(&mut values, |&value| value as i64))
        .unwrap();
    assert!(values == expected);
}
