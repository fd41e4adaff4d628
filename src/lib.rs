//! k-means, k-medoids, k-modes and k-prototypes.
//!
//! An estimator fits a [`Block`] of rows and returns a [`Model`], which labels new rows and is
//! serializable with serde. A [`Launch`] sets the thread count, which never changes a result.
//!
//! ```
//! use kentroid::{Block, KMeans, Launch, Model, Rows};
//!
//! let launch = Launch::default();
//! let values = [0.0, 0.0, 0.0, 1.0, 9.0, 9.0, 9.0, 8.0];
//! let fit = KMeans::new(2).fit(&launch, &Block::new(Rows::dense(&values, 2)?, None)?)?;
//! assert_eq!(fit.cost, 1.0);
//!
//! let model: Model = serde_json::from_str(&serde_json::to_string(&fit.model)?)?;
//! let label = model.predict(&launch, &Rows::dense(&[8.0, 8.0], 2)?)?[0];
//! assert_eq!(model.centers()[label as usize], [9.0, 8.5]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! A table has numeric columns and columns of category codes, which start at 1.
//!
//! ```
//! use kentroid::{Block, Codes, Column, Columns, KPrototypes, Launch, Rows, Values};
//!
//! let ages = Column::Numbers(Values::I32(&[20, 24, 60, 70]));
//! let homes = Column::Codes(Codes::Bytes(vec![1, 1, 2, 2].into()));
//! let rows = Rows::Table(Columns::new(4, vec![ages, homes])?);
//! let fit = KPrototypes::new(2).fit(&Launch::default(), &Block::new(rows, None)?)?;
//! assert_eq!(fit.model.sizes(), [2.0, 2.0]);
//! # Ok::<(), kentroid::Error>(())
//! ```
//!
//! A [`RawTable`] has named columns of any type, which a fit infers. Its model scores raw records,
//! and a [`ModelFile`] stores it in the format that Python's `save` and `load` use.
//!
//! ```
//! use kentroid::{KPrototypes, Launch, ModelFile, RawColumn, RawTable, Value};
//!
//! let launch = Launch::default();
//! let texts = |texts: &[&'static str]| {
//!     RawColumn::from_values(Vec::from_iter(texts.iter().map(|&text| Value::from(text))))
//! };
//! let masses = texts(&["60 kg", "62 kg", "90 kg", "95 kg"]);
//! let table = RawTable::new([("mass", masses), ("home", texts(&["rent", "rent", "own", "own"]))])?;
//! let (fit, _diagnostics) = KPrototypes::new(2).fit_table(&launch, &table, None)?;
//!
//! let json = ModelFile { model: fit.model, stream: None }.to_json()?;
//! let record = RawTable::new([("home", texts(&["OWN"])), ("mass", texts(&["88 kg"]))])?;
//! let (labels, _) = ModelFile::from_json(&json)?.model.predict_table(&launch, &record)?;
//! assert_eq!(labels, fit.labels.unwrap()[3..]);
//! # Ok::<(), kentroid::Error>(())
//! ```
//!
//! For rows that are not all in memory, implement [`Source`] and call [`fit`], or use a [`Stream`].

// Some crate-private items are used only by the Python bindings.
#![cfg_attr(not(feature = "python"), allow(dead_code, unused_imports))]

// Each module uses only those declared before it. The blank lines keep rustfmt from sorting them.

mod error;

mod runtime;

mod data;

mod kernels;

mod strategy;

mod sampling;

mod constraints;

mod centers;

mod distance;

mod medoids;

mod scores;

mod table;

mod parse;

mod schema;

mod model;

mod outliers;

mod params;

mod source;

mod fit;

mod stream;

mod format;

mod estimators;

#[cfg(feature = "python")]
mod python;

pub use centers::Geometry;
pub use centers::table::PrototypeKind;
pub use constraints::SizeLimits;
pub use data::{
    BoolMatrix, Codes, Column, Columns, Csr, Dense, DenseMatrix, Floats, Indices, Narrow, Order,
    Ragged, RobustTransform, RowBuffer, Series, Sparse, Strings, Values, Weights,
};
pub use distance::{Callable, Metric, RawDistanceMatrix, Sequences, Storage};
pub use error::{Error, Result};
pub use estimators::{KMeans, KMedoids, KModes, KPrototypes};
pub use fit::{Fit, fit};
pub use format::ModelFile;
pub use kernels::dtw::DtwParams;
pub use medoids::Method;
pub use model::{
    Assignment, DistanceOutput, Model, NO_CLUSTER, NO_INDEX, Objective, Rows, Scale, TableOptions,
    TrainingSummary,
};
pub use params::{CenterSet, Constraints, Init, Params};
pub use runtime::Launch;
pub use schema::{
    ColumnOptions, DeclaredType, Diagnostic, Inference, Note, Schema, SchemaBuilder, SchemaOptions,
    Usage,
};
pub use source::{Block, Extent, Pass, Sample, Source, Summary};
pub use strategy::Effort;
pub use stream::{EncodedBatch, Stream};
pub use table::{RawColumn, RawTable, TimeKind, Value};

/// The private modules, exported for this crate's tests and benchmarks. They are not a stable API.
#[cfg(feature = "internals")]
#[doc(hidden)]
pub mod internals {
    macro_rules! reexport_modules {
        ($($layer:ident),*) => {$(
            pub mod $layer {
                pub use crate::$layer::*;
            }
        )*};
    }
    reexport_modules!(
        runtime,
        data,
        kernels,
        strategy,
        sampling,
        constraints,
        centers,
        distance,
        medoids,
        scores,
        outliers
    );
    pub use crate::model::Direction;
    pub use crate::schema::NumericStatistics;
    pub use crate::table::{Keys, Strided, factorize};
}
