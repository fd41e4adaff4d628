//! Completes the model of a fit with its schema and its training summary.

use std::sync::Arc;

use super::Fit;
use crate::error::Result;
use crate::model::{NO_CLUSTER, Rows, TrainingSummary};
use crate::runtime::Launch;
use crate::schema::Schema;
use crate::source::Block;

impl Fit {
    /// Attaches `schema` to the model. `rows` are the labeled rows, if they were in memory.
    pub fn with_schema(mut self, schema: Arc<Schema>, rows: Option<&Rows>) -> Result<Self> {
        self.model = self.model.with_schema(schema)?;
        // A row that was counted towards a size limit keeps its label.
        if let (Some(rows), Some(labels), []) = (rows, &mut self.labels, self.model.offsets()) {
            self.model.mark_redacted_rows(rows, labels)?;
        }
        Ok(self)
    }

    /// Attaches the summary of a fit of `row_count` rows, whose total weight is `weight`.
    pub(crate) fn with_training(self, row_count: usize, weight: f64) -> Self {
        let training = TrainingSummary {
            cost: self.cost,
            iteration_count: self.iteration_count,
            method: self.method,
            mean_row_weight: weight / row_count.max(1) as f64,
            mean_cost: if weight > 0.0 { self.cost / weight } else { 0.0 },
            unweighted_label_cost: None,
        };
        Self { model: self.model.with_training(training), ..self }
    }

    /// Completes a fit of `block` with the schema, every label and the training summary.
    pub(crate) fn finish_block(
        self,
        launch: &Launch,
        schema: Arc<Schema>,
        block: &Block,
    ) -> Result<Self> {
        let mut fit = self.with_schema(schema, Some(&block.rows))?;
        let labels = match fit.labels.take() {
            Some(labels) => labels,
            None => {
                fit.cost = fit.model.score(launch, &block.rows, &block.weights)?;
                fit.model.predict(launch, &block.rows)?
            }
        };
        let row_count = match block.rows {
            Rows::Table(_) => labels.iter().filter(|&&label| label != NO_CLUSTER).count(),
            _ => labels.len(),
        };
        let weight = fit.model.sizes().iter().sum();
        let mut fit = fit.with_training(row_count, weight);
        if let (Some(&training), [_, ..]) = (fit.model.training(), fit.model.offsets()) {
            let mut cost = fit.cost;
            if block.weights.uniform_weight() != Some(1.0) {
                let valid_labels =
                    Vec::from_iter(labels.iter().map(|&it| if it == NO_CLUSTER { 0 } else { it }));
                let costs = fit.model.compute_costs(launch, &block.rows, &valid_labels)?;
                cost =
                    costs.iter().zip(&labels).filter(|it| *it.1 != NO_CLUSTER).map(|it| it.0).sum();
            }
            fit.model = fit
                .model
                .with_training(TrainingSummary { unweighted_label_cost: Some(cost), ..training });
        }
        Ok(Self { labels: Some(labels), ..fit })
    }
}
