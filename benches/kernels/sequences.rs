//! The kernels of distances between strings, series and sets.

use criterion::Criterion;
use kentroid::internals::kernels::InstructionSet;
use kentroid::internals::kernels::dtw::{DtwParams, Scratch, SeriesLanes, compute_dtw};
use kentroid::internals::kernels::edit_distance::{self, Patterns};
use kentroid::internals::kernels::overlaps::{self, Denominator, Membership, WORD_BITS};
use kentroid::internals::kernels::tiles::PANEL_WIDTH;

use crate::support::assert_close;
use crate::{ROWS, bench_kernel, generate_f32};

pub fn bench_edit_distances(criterion: &mut Criterion) {
    for length in [10, 100] {
        // All symbols differ, so a shift by one takes two edits.
        let symbols: Vec<u32> = (0..=length).collect();
        let patterns = Patterns::new(&[&symbols[1..]; PANEL_WIDTH]);
        let texts = std::iter::repeat(&symbols[..length as usize]);
        bench_kernel(
            criterion,
            &format!("edits/{length}"),
            vec![[0.0_f32; PANEL_WIDTH]; ROWS],
            |simd, out| edit_distance::fill_distances(simd, texts.clone(), &patterns, out),
            |out| assert_eq!(out[0][0], 2.0),
        );
    }
}

pub fn bench_dtw(criterion: &mut Criterion) {
    const STEPS: usize = 128;
    let simd = InstructionSet::new();
    let lane_count = SeriesLanes::<f32>::get_capacity(simd);
    for (name, channel_count, window) in
        [("full", 1, None), ("window", 1, Some(12)), ("3d", 3, None)]
    {
        // Against a constant series, no path is cheaper than the diagonal.
        let series = generate_f32(STEPS, channel_count, 1);
        let zeros = vec![0.0; series.len()];
        let others = SeriesLanes::new(simd, &vec![&zeros[..]; lane_count], channel_count);
        let length = series.iter().map(|&value| f64::from(value).powi(2)).sum::<f64>().sqrt();
        let params = DtwParams { channel_count, window };
        let mut scratch = Scratch::default();
        bench_kernel(
            criterion,
            &format!("warping/{name}"),
            vec![0.0; lane_count],
            |simd, out| compute_dtw(simd, params, &series, &others, &mut scratch, out),
            |out| assert_close(out[0], length),
        );
    }
}

pub fn bench_set_overlaps(criterion: &mut Criterion) {
    const COLUMNS: usize = 2048;
    const WORDS: usize = COLUMNS / WORD_BITS;
    let booleans: Vec<u8> = (0..COLUMNS).map(|column| u8::from(column % 2 == 0)).collect();
    bench_kernel(
        criterion,
        "overlaps/pack_flags",
        [0; WORDS],
        |simd, words| overlaps::pack_bits(simd, &booleans, words),
        |words| assert_eq!(words[0], 0x5555_5555),
    );
    let words = vec![0x5555_5555; ROWS * WORDS];
    let panel = vec![[0xffff; PANEL_WIDTH]; WORDS];
    bench_kernel(
        criterion,
        "overlaps/shared_bits",
        vec![[0; PANEL_WIDTH]; ROWS],
        |simd, out| overlaps::count_shared_bits(simd, words.chunks(WORDS), &panel, out),
        |out| assert_eq!(out[0][0] as usize, COLUMNS / 4),
    );
    let sets: Vec<Vec<usize>> =
        (0..ROWS).map(|row| (row % PANEL_WIDTH..COLUMNS).step_by(PANEL_WIDTH).collect()).collect();
    let rows = || sets.iter().map(Vec::as_slice);
    let membership = Membership::new(rows().take(PANEL_WIDTH), COLUMNS);
    bench_kernel(
        criterion,
        "overlaps/shared_members",
        vec![[0; PANEL_WIDTH]; ROWS],
        |simd, out| overlaps::count_shared_members(simd, rows(), &membership, out),
        |out| assert_eq!(out[0][..2], [(COLUMNS / PANEL_WIDTH) as u32, 0]),
    );
    let shared = vec![[2; PANEL_WIDTH]; ROWS];
    bench_kernel(
        criterion,
        "overlaps/distances",
        vec![[0.0_f32; PANEL_WIDTH]; ROWS],
        |simd, out| {
            overlaps::compute_distances(
                simd,
                Denominator::Union,
                &shared,
                &[5; ROWS],
                &[5; PANEL_WIDTH],
                out,
            )
        },
        |out| assert_eq!(out[0][0], 0.75),
    );
}
