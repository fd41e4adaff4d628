//! Weighted copies of rows that represent a larger set.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::Block;
use crate::data::RowBuffer;
use crate::error::{Result, require};
use crate::model::Objective;
use crate::sampling::Coreset;

/// The rows of a [`Coreset`], copied out of their blocks.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Sample {
    /// The rows.
    pub rows: RowBuffer,
    /// The weight that each row represents.
    pub weights: Vec<f64>,
    /// The index of each row in the source.
    pub row_indices: Vec<usize>,
}

impl Sample {
    /// Copies all rows of `block`, whose indices in the source are `row_indices`.
    pub fn new(block: &Block, row_indices: Vec<usize>) -> Result<Self> {
        require!(
            row_indices.len() == block.rows.row_count(),
            "row_indices has {} values, but the block has {} rows.",
            row_indices.len(),
            block.rows.row_count()
        );
        let rows = block.rows.copy_rows(&Vec::from_iter(0..row_indices.len()));
        Ok(Self { rows, weights: block.weights.iter().collect(), row_indices })
    }

    /// Copies the rows of `coreset` out of `block`.
    pub(crate) fn from_coreset(block: &Block, coreset: Coreset) -> Self {
        let row_indices = coreset.rows.iter().map(|row| block.first_row_index + row).collect();
        Self { rows: block.rows.copy_rows(&coreset.rows), weights: coreset.weights, row_indices }
    }

    /// Concatenates the rows of `samples`.
    pub(crate) fn concatenate(samples: &[Arc<Self>]) -> Result<Self> {
        require!(!samples.is_empty(), "X must have at least 1 row; got 0.");
        let mut combined = Self::clone(&samples[0]);
        for sample in &samples[1..] {
            combined.rows.append(&sample.rows);
            combined.weights.extend_from_slice(&sample.weights);
            combined.row_indices.extend_from_slice(&sample.row_indices);
        }
        Ok(combined)
    }

    /// Pads the sample with zero-weight rows to at least `min_row_count`, so that a search can run.
    pub(crate) fn pad_rows(mut self, min_row_count: usize) -> Self {
        while (1..min_row_count).contains(&self.weights.len()) {
            self.rows.append(&self.rows.clone());
            self.row_indices.extend_from_within(..);
            self.weights.resize(self.row_indices.len(), 0.0);
        }
        self
    }

    /// Returns the rows in the representation that `objective` reads.
    pub(crate) fn to_block(&self, objective: &Objective) -> Result<Block<'_>> {
        let block = Block::new(objective.view_rows(&self.rows)?, Some(&self.weights))?;
        // `Weights::from_vec` detects equal weights, which enable fast paths in several loops.
        Ok(Block { weights: crate::data::Weights::from_vec(self.weights.clone()), ..block })
    }
}
