//! Access to rows in any storage. A fit reads the full input only through a [`Source`].
//!
//! A source runs a [`Pass`] on each of its blocks and merges the [`Summary`] values in row order.
//! Both types are serializable, so the blocks may be on other machines.
//!
//! Row order may differ between passes. A row index is then valid only for the pass that returned
//! it, and the fitted centers do not depend on finding the same row at that index again.

mod pass;
mod sample;
mod summary;

pub use pass::Pass;
pub(crate) use pass::{ExtraOutput, Reassignment, Request, SamplingSpec};
pub use sample::Sample;
pub(crate) use summary::HighestCostRows;
pub use summary::Summary;

use crate::data::Weights;
use crate::error::{Result, require};
use crate::model::Rows;
use crate::runtime::Launch;

/// Consecutive rows that are in memory together.
pub struct Block<'a> {
    pub(crate) rows: Rows<'a>,
    pub(crate) weights: Weights<'a>,
    /// The index of the block's first row in the source.
    pub(crate) first_row_index: usize,
}

impl<'a> Block<'a> {
    /// Creates a block. `weights` defaults to 1 for each row.
    pub fn new(rows: Rows<'a>, weights: Option<&'a [f64]>) -> Result<Self> {
        require!(rows.row_count() > 0, "X must have at least 1 row; got 0.");
        Ok(Self { weights: Weights::new(rows.row_count(), weights)?, rows, first_row_index: 0 })
    }

    /// Sets the index of the block's first row in the source.
    pub fn with_first_row_index(self, first_row_index: usize) -> Self {
        Self { first_row_index, ..self }
    }
}

/// The size of a source.
#[derive(Clone, Copy, Debug)]
pub struct Extent {
    /// The number of rows.
    pub row_count: usize,
    /// The number of columns.
    pub column_count: usize,
    /// The total weight of the rows.
    pub weight: f64,
    /// Whether all rows are in one [`Block`] already.
    pub is_in_memory: bool,
}

/// Rows that can be read any number of times.
pub trait Source: Send {
    /// The size of the source.
    fn extent(&self) -> Extent;

    /// Applies `pass` to every block, and merges the results in the order of the rows.
    fn run_pass(&mut self, launch: &Launch, pass: &Pass) -> Result<Summary>;

    /// A weighted random sample, if the source drew one while it counted its rows.
    ///
    /// A source with slow passes provides one, and a fit then minimizes the number of passes.
    fn sample(&self) -> Option<&Sample> {
        None
    }

    /// Calls `callback` once, with all rows in one block. It is used only for small inputs and
    /// exact methods.
    fn gather_rows(
        &mut self,
        callback: &mut (dyn FnMut(&Block) -> Result<()> + Send),
    ) -> Result<()>;
}

/// An in-memory block is a source with one block. Nothing is copied or serialized.
impl Source for &Block<'_> {
    fn extent(&self) -> Extent {
        Extent {
            row_count: self.rows.row_count(),
            column_count: self.rows.column_count(),
            weight: self.weights.total(),
            is_in_memory: true,
        }
    }

    fn run_pass(&mut self, launch: &Launch, pass: &Pass) -> Result<Summary> {
        pass.apply(launch, self)
    }

    fn gather_rows(
        &mut self,
        callback: &mut (dyn FnMut(&Block) -> Result<()> + Send),
    ) -> Result<()> {
        callback(self)
    }
}
