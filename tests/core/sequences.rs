//! Tests string, series and set distances against naive implementations, on every instruction set.

use std::sync::Arc;

use kentroid::internals::distance::{BitMatrix, SetDistance, Sets};
use kentroid::internals::kernels::overlaps::Denominator;
use kentroid::internals::runtime::Random;
use kentroid::{
    Block, BoolMatrix, Dense, DtwParams, KMedoids, Launch, Metric, Order, Rows, Sequences, Series,
    Strings,
};

use crate::distances::{check_dissimilarity, compute_naive_matrix};
use crate::support::*;

fn build_spans(lengths: impl Iterator<Item = usize>) -> Vec<[usize; 2]> {
    let span = |end: &mut usize, length: usize| {
        *end += length;
        Some([*end - length, *end])
    };
    lengths.scan(0, span).collect()
}

fn compute_edit_distance(a: &[u32], b: &[u32]) -> f64 {
    let mut table = vec![vec![0; b.len() + 1]; a.len() + 1];
    for i in 0..=a.len() {
        for j in 0..=b.len() {
            table[i][j] = if i == 0 || j == 0 {
                i + j
            } else {
                let substituted = table[i - 1][j - 1] + usize::from(a[i - 1] != b[j - 1]);
                substituted.min(table[i - 1][j] + 1).min(table[i][j - 1] + 1)
            };
        }
    }
    table[a.len()][b.len()] as f64
}

fn compute_dtw_distance(
    a: &[f64],
    b: &[f64],
    DtwParams { channel_count: channels, window }: DtwParams,
) -> f64 {
    let [row_count, column_count] = [a.len() / channels, b.len() / channels];
    let mut table = vec![vec![f64::INFINITY; column_count + 1]; row_count + 1];
    table[0][0] = 0.0;
    for (i, a) in a.chunks(channels).enumerate() {
        for (j, b) in b.chunks(channels).enumerate() {
            let is_in_window = |window: usize| {
                i <= j + window + row_count.saturating_sub(column_count)
                    && j <= i + window + column_count.saturating_sub(row_count)
            };
            if window.is_none_or(is_in_window) {
                let before = table[i][j].min(table[i][j + 1]).min(table[i + 1][j]);
                table[i + 1][j + 1] = before + compute_squared_distance(a, b);
            }
        }
    }
    table[row_count][column_count].sqrt()
}

#[test]
fn levenshtein_matches_dynamic_programming() {
    let random = &mut Random::new(1);
    // The lengths straddle each machine word boundary. The last two symbols are hashed.
    for max_length in [1, 33, 70, 130] {
        let spans = build_spans((0..70).map(|row| max_length - row % (max_length + 1)));
        let alphabet = [0, 97, 98, 0x8a9e, 0x1f600];
        let symbols: Vec<u32> = (0..spans[69][1]).map(|_| alphabet[random.next_index(5)]).collect();
        let strings = Strings::from_symbols(&symbols, &spans).unwrap();
        let expected = build_matrix(70, 70, |a, b| {
            compute_edit_distance(strings.get_symbols(a), strings.get_symbols(b))
        });
        let rows = Sequences::Strings { queries: strings.clone(), references: strings };
        for_each_instruction_set(|runtime| {
            check_dissimilarity(
                runtime,
                &*rows.create_dissimilarity(runtime)?,
                &expected,
                "strings",
            )
        });
    }
}

#[test]
fn dtw_matches_dynamic_programming() {
    for (channels, min_length, length_range) in [(1, 1, 22), (1, 27, 1), (3, 8, 5)] {
        let spans =
            build_spans((0..37).map(|row| channels * (min_length + 7 * row % length_range)));
        let numbers =
            map_values(&generate_uniform(spans[36][1], 1, 2), |value| 1e6 + value).into_values();
        let get_series = |row: usize| &numbers[spans[row][0]..spans[row][1]];
        let take_series =
            |count| Series::from_numbers(numbers[..].into(), &spans[..count]).unwrap();
        for window in [None, Some(0), Some(2), Some(9)] {
            let warping = DtwParams { channel_count: channels, window };
            for [query_count, reference_count] in [[37, 5], [3, 37]] {
                let expected = build_matrix(query_count, reference_count, |a, b| {
                    compute_dtw_distance(get_series(a), get_series(b), warping)
                });
                let rows = Sequences::Series {
                    queries: take_series(query_count),
                    references: take_series(reference_count),
                    warping,
                };
                let case = format!("{warping:?}");
                for_each_instruction_set(|runtime| {
                    check_dissimilarity(
                        runtime,
                        &*rows.create_dissimilarity(runtime)?,
                        &expected,
                        &case,
                    )
                });
            }
        }
    }
}

#[test]
fn set_distances_match_formulas() {
    // The widest rows overflow an 8-bit counter, both as bitsets and as sparse sets.
    for (row_count, column_count, threshold) in
        [(5, 1, 0.0), (40, 67, 0.0), (130, 70, 0.9), (9, 1100, -0.99)]
    {
        let data = map_values(&generate_uniform(row_count, column_count, 3), |value| {
            f64::from(value > threshold)
        });
        let by_row: Vec<u8> = data.values().iter().map(|&value| 7 * value as u8).collect();
        let by_column: Vec<u8> = (0..row_count * column_count)
            .map(|index| data[index % row_count][index / row_count] as u8)
            .collect();
        let csr = Csr::from_dense(&data);
        let denominators = [Denominator::Union, Denominator::Columns(column_count as u32)];
        for (metric, denominator) in
            [Metric::Jaccard, Metric::Hamming].into_iter().zip(denominators)
        {
            let expected = compute_naive_matrix(metric, &data, &data);
            for_each_instruction_set(|runtime| {
                let make_bool_matrix =
                    |values, order| BoolMatrix::new(values, row_count, column_count, order);
                let packed = [
                    BitMatrix::from_bool_matrix(
                        runtime,
                        &make_bool_matrix(&by_row, Order::RowMajor)?,
                    )?,
                    BitMatrix::from_bool_matrix(
                        runtime,
                        &make_bool_matrix(&by_column, Order::ColumnMajor)?,
                    )?,
                    BitMatrix::from_dense(runtime, &Dense::from_matrix(&data), true)?,
                ];
                let packed = packed.map(|bits| Sets::Bits(Arc::new(bits.unwrap())));
                for sets in packed.into_iter().chain([Sets::Sparse(csr.view())]) {
                    let dissimilarity = SetDistance::new(sets.clone(), sets, denominator)?;
                    check_dissimilarity(
                        runtime,
                        &dissimilarity,
                        &expected,
                        &format!("{metric:?}, {column_count}"),
                    )?;
                }
                Ok(())
            });
        }
    }
}

#[test]
fn public_api_clusters_strings() -> kentroid::Result<()> {
    let words = ["cat", "cart", "carts", "moon", "moons", "morons"];
    let symbols: Vec<u32> = words.concat().chars().map(u32::from).collect();
    let spans = build_spans(words.iter().map(|word| word.len()));
    let strings = Strings::from_symbols(&symbols, &spans)?;
    let rows =
        Rows::Sequences(Sequences::Strings { queries: strings.clone(), references: strings });
    let fit = KMedoids::new(2).fit(&Launch::default(), &Block::new(rows, None)?)?;
    assert_eq!(fit.cost, 4.0);
    assert!(Strings::from_symbols(&symbols[1..], &spans).is_err());
    Ok(())
}
