//! Strings and time series, whose rows vary in length and therefore have no columns.

use super::DynDissimilarity;
use super::dtw::Dtw;
use super::levenshtein::Levenshtein;
use crate::data::{Series, Strings};
use crate::error::Result;
use crate::kernels::dtw::DtwParams;
use crate::runtime::Runtime;

/// Query sequences and the candidate medoids they are compared with. In a fit both are the same.
#[derive(Clone)]
pub enum Sequences<'a> {
    /// Levenshtein distance: the minimum number of insertions, deletions and substitutions.
    Strings {
        /// The rows.
        queries: Strings<'a>,
        /// The candidate medoids.
        references: Strings<'a>,
    },
    /// Dynamic time warping.
    Series {
        /// The rows.
        queries: Series<'a>,
        /// The candidate medoids.
        references: Series<'a>,
        /// The channel count and the window.
        warping: DtwParams,
    },
}

impl Sequences<'_> {
    /// The number of queries.
    pub(crate) fn row_count(&self) -> usize {
        match self {
            Self::Strings { queries, .. } => queries.row_count(),
            Self::Series { queries, .. } => queries.row_count(),
        }
    }

    /// The same queries, with only the references at `indices`.
    pub(crate) fn select_references(&self, indices: &[usize]) -> Result<Self> {
        let mut selected = self.clone();
        match &mut selected {
            Self::Strings { references, .. } => *references = references.select_rows(indices)?,
            Self::Series { references, .. } => *references = references.select_rows(indices)?,
        }
        Ok(selected)
    }

    /// Creates the dissimilarity. One tile of long sequences can take seconds, so it stores
    /// `runtime` to split a tile across threads and to allow cancellation within a tile.
    pub fn create_dissimilarity<'a>(
        &'a self,
        runtime: &Runtime<'a>,
    ) -> Result<Box<dyn DynDissimilarity + 'a>> {
        Ok(match self {
            Self::Strings { queries, references } => {
                Box::new(Levenshtein::new(*runtime, queries, references))
            }
            Self::Series { queries, references, warping } => {
                Box::new(Dtw::new(*runtime, queries, references, *warping)?)
            }
        })
    }
}
