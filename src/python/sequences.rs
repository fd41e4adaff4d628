//! Strings and time series from Python.

use numpy::PyReadonlyArray2;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::Array;
use crate::data::{NumericValue, Series, Strings, with_floats};
use crate::kernels::dtw::DtwParams;
use crate::model::{MedoidSequences, SequenceValues};

/// Mirrors `kentroid._adapters.sequences.Ragged`.
#[derive(FromPyObject)]
struct Ragged<'py> {
    values: Array<'py>,
    spans: PyReadonlyArray2<'py, usize>,
    channel_count: usize,
}

impl Ragged<'_> {
    fn view_spans(&self) -> PyResult<&[[usize; 2]]> {
        Ok(self.spans.as_slice()?.as_chunks().0)
    }

    /// `None` if the values are numbers.
    fn view_strings(&self) -> PyResult<Option<Strings<'_>>> {
        let Array::U32(symbols) = &self.values else { return Ok(None) };
        Ok(Some(Strings::from_symbols(symbols.as_slice()?, self.view_spans()?)?))
    }

    fn view_series(&self) -> PyResult<Series<'_>> {
        Ok(Series::from_numbers(self.values.view_floats()?, self.view_spans()?)?)
    }
}

/// Mirrors `kentroid._adapters.sequences.Sequences`.
#[derive(FromPyObject)]
pub struct Sequences<'py> {
    ragged: Ragged<'py>,
    ragged_references: Option<Ragged<'py>>,
    window: Option<usize>,
}

impl Sequences<'_> {
    pub fn view(&self) -> PyResult<crate::Sequences<'_>> {
        let queries = &self.ragged;
        let references = self.ragged_references.as_ref().unwrap_or(queries);
        if let Some((queries, references)) = queries.view_strings()?.zip(references.view_strings()?)
        {
            return Ok(crate::Sequences::Strings { queries, references });
        }
        if queries.channel_count != references.channel_count {
            return Err(PyValueError::new_err(format!(
                "Series of {} channel(s) cannot be compared with series of {}. The shape of several \
                 series is (series, steps, channels).",
                queries.channel_count, references.channel_count
            )));
        }
        Ok(crate::Sequences::Series {
            queries: queries.view_series()?,
            references: references.view_series()?,
            warping: DtwParams { channel_count: queries.channel_count, window: self.window },
        })
    }

    /// Copies the queries, for a model to keep.
    pub fn copy_queries(&self) -> PyResult<MedoidSequences> {
        let (ragged, mut spans) = (&self.ragged, Vec::new());
        // Validates the spans.
        self.view()?;
        for &[start, end] in ragged.view_spans()? {
            let offset = spans.last().map_or(0, |span: &[usize; 2]| span[1]);
            spans.push([offset, offset + end - start]);
        }
        let indices = ragged.view_spans()?.iter().flat_map(|&[start, end]| start..end);
        let values = match &ragged.values {
            Array::U32(symbols) => {
                let symbols = symbols.as_slice()?;
                SequenceValues::Strings(indices.map(|index| symbols[index]).collect())
            }
            numbers => SequenceValues::Series {
                numbers: with_floats!(&numbers.view_floats()?, all => indices.map(|it| all[it].to_f64()).collect()),
                is_float32: numbers.is_float32(),
                channel_count: ragged.channel_count,
                window: self.window,
            },
        };
        Ok(MedoidSequences { values, spans })
    }
}
