//! Tests of the public API: estimators, partitioned sources, streams and model serialization.

use std::sync::Arc;

use kentroid::{
    Block, Codes, Column, Columns, DenseMatrix, Extent, Fit, Geometry, Init, KMeans, KMedoids,
    KModes, KPrototypes, Launch, Model, Objective, Params, Pass, Result, Rows, Source, Stream,
    Summary, Values, fit,
};
use serde::Serialize;
use serde::de::DeserializeOwned;

/// Generates two-column rows that cycle through groups at (0, 0), (10, 0) and (20, 0).
fn generate_three_groups(row_count: usize) -> Vec<f64> {
    let noise = |seed: usize| (seed as f64).sin();
    (0..row_count).flat_map(|row| [10.0 * (row % 3) as f64 + noise(row), noise(7 * row)]).collect()
}

fn make_block(values: &[f64]) -> Result<Block<'_>> {
    Block::new(Rows::dense(values, 2)?, None)
}

fn make_kmeans_objective() -> Arc<Objective> {
    Objective::Means { geometry: Geometry::Euclidean, is_float32: false }.into()
}

fn round_trip_json<T: Serialize + DeserializeOwned>(value: &T) -> T {
    serde_json::from_str(&serde_json::to_string(value).unwrap()).unwrap()
}

/// A source of several blocks, whose passes and summaries are round-tripped through JSON.
struct PartitionedSource<'a> {
    values: &'a [f64],
    pass_count: usize,
}

impl Source for PartitionedSource<'_> {
    fn extent(&self) -> Extent {
        let row_count = self.values.len() / 2;
        Extent { row_count, column_count: 2, weight: row_count as f64, is_in_memory: false }
    }

    fn run_pass(&mut self, launch: &Launch, pass: &Pass) -> Result<Summary> {
        const BLOCK_ROWS: usize = 30_000;
        self.pass_count += 1;
        let pass = round_trip_json(pass);
        let mut summary =
            round_trip_json(&pass.apply(launch, &make_block(&self.values[..2 * BLOCK_ROWS])?)?);
        for (index, values) in self.values.chunks(2 * BLOCK_ROWS).enumerate().skip(1) {
            let block = make_block(values)?.with_first_row_index(index * BLOCK_ROWS);
            summary.merge(&round_trip_json(&pass.apply(launch, &block)?));
        }
        Ok(summary)
    }

    fn gather_rows(
        &mut self,
        callback: &mut (dyn FnMut(&Block) -> Result<()> + Send),
    ) -> Result<()> {
        callback(&make_block(self.values)?)
    }
}

/// Checks that `fit` recovered the three groups, and that its deserialized model gives equal
/// labels.
fn assert_three_groups(fit: &Fit, rows: &Rows) -> Result<()> {
    let labels = round_trip_json(&fit.model).predict(&Launch::with_threads(1), rows)?;
    assert_eq!(fit.labels.as_ref(), Some(&labels));
    assert!(labels.iter().zip(&labels[3..]).all(|(label, later)| label == later));
    assert_eq!(fit.model.sizes(), [20.0; 3]);
    Ok(())
}

#[test]
fn estimators_recover_groups_and_models_round_trip() -> Result<()> {
    let launch = &Launch::with_threads(1);
    let data = generate_three_groups(60);
    let numbers = Rows::dense(&data, 2)?;
    assert_three_groups(&KMeans::new(3).fit(launch, &make_block(&data)?)?, &numbers)?;
    assert_three_groups(&KMedoids::new(3).fit(launch, &make_block(&data)?)?, &numbers)?;

    let codes = Column::Codes(Codes::Bytes((0..60).map(|row| 1 + row % 3).collect()));
    let values = Column::Numbers(Values::F64(data.iter().copied().step_by(2).collect()));
    let table = Rows::Table(Columns::new(60, vec![codes.clone()])?);
    assert_three_groups(&KModes::new(3).fit(launch, &Block::new(table.clone(), None)?)?, &table)?;
    let table = Rows::Table(Columns::new(60, vec![values, codes])?);
    let mixed = Block::new(table.clone(), None)?;
    assert_three_groups(&KPrototypes::new(3).fit(launch, &mixed)?, &table)?;
    assert_three_groups(&KMedoids::new(3).fit(launch, &mixed)?, &table)?;
    assert!(KModes::new(3).fit(launch, &mixed).is_err());
    Ok(())
}

#[test]
fn partitioned_source_matches_in_memory_cost() -> Result<()> {
    let launch = &Launch::with_threads(1);
    let values = generate_three_groups(70_000);
    let init = Init::Centers(vec![DenseMatrix::new(3, 2, values[..6].to_vec())]);
    for params in [Params::new(3), Params { init, refine: false, ..Params::new(3) }] {
        let expected = fit(launch, &mut &make_block(&values)?, make_kmeans_objective(), &params)?;
        let mut source = PartitionedSource { values: &values, pass_count: 0 };
        let actual = fit(launch, &mut source, make_kmeans_objective(), &params)?;
        assert!(source.pass_count > 0 && actual.labels.is_none());
        assert!((actual.cost / expected.cost - 1.0).abs() < 1e-9);
    }
    Ok(())
}

#[test]
fn deserialized_stream_resumes_bit_identically() -> Result<()> {
    let values = generate_three_groups(9000);
    let objective = make_kmeans_objective();
    let run_stream = |serializes: bool| -> Result<Model> {
        let mut stream = Stream::default();
        let mut model = None;
        for batch in values.chunks(2000) {
            let updated = stream.update(
                &Launch::with_threads(1),
                model.as_ref(),
                &objective,
                make_block(batch)?,
                &Params::new(3),
            );
            let (next, fit) = updated?.expect("the batch has positive weight");
            stream = if serializes { round_trip_json(&next) } else { next };
            model = Some(fit.model);
        }
        Ok(model.expect("the stream has at least one batch"))
    };
    let model = run_stream(true)?;
    assert_eq!(model.sizes(), [3000.0; 3]);
    assert_eq!(model.centers(), run_stream(false)?.centers());
    Ok(())
}

#[test]
fn corrupted_model_fails_to_deserialize() -> Result<()> {
    let model = KMeans::new(3)
        .fit(&Launch::with_threads(1), &make_block(&generate_three_groups(60))?)?
        .model;
    for pointer in ["/sizes", "/centers/numbers/values"] {
        let mut serialized = serde_json::to_value(&model).unwrap();
        serialized.pointer_mut(pointer).unwrap().as_array_mut().unwrap().pop();
        assert!(serde_json::from_value::<Model>(serialized).is_err(), "{pointer}");
    }
    Ok(())
}
