//! The allocation of rows to clusters. A row of more than one unit may be split across clusters.

use std::collections::BTreeMap;

/// The label of a row that is split.
const SPLIT_LABEL: u32 = u32::MAX;

/// The units of one row in one cluster.
#[derive(Clone, Copy)]
pub struct RowPart {
    pub cluster: usize,
    pub amount: i64,
}

/// The cluster or clusters of each row, for rows with the given `amounts`.
pub struct Allocation<'a> {
    labels: &'a mut [u32],
    amounts: &'a [i64],
    split_rows: BTreeMap<u32, Vec<RowPart>>,
}

impl<'a> Allocation<'a> {
    /// Allocates every row entirely to its cluster in `labels`.
    pub fn new(labels: &'a mut [u32], amounts: &'a [i64]) -> Self {
        Self { labels, amounts, split_rows: BTreeMap::new() }
    }

    /// The number of units of `row` in `cluster`.
    #[inline]
    pub fn get_amount(&self, row: u32, cluster: usize) -> i64 {
        match self.labels[row as usize] {
            SPLIT_LABEL => {
                let part = self.split_rows[&row].iter().find(|part| part.cluster == cluster);
                part.map_or(0, |part| part.amount)
            }
            label if label as usize == cluster => self.amounts[row as usize],
            _ => 0,
        }
    }

    /// The rows that have any units in `cluster`.
    pub fn list_members(&self, cluster: usize) -> Vec<usize> {
        let mut rows = Vec::new();
        // Most chunks contain no member, and the test for that vectorizes.
        for (first, labels) in (0..).step_by(16).zip(self.labels.chunks(16)) {
            if labels.iter().fold(false, |any, &label| any | (label == cluster as u32)) {
                let matching = (first..).zip(labels).filter(|&(_, &label)| label == cluster as u32);
                rows.extend(matching.map(|(row, _)| row).filter(|&row| self.amounts[row] > 0));
            }
        }
        let split_members =
            self.split_rows.keys().filter(|&&row| self.get_amount(row, cluster) > 0);
        rows.extend(split_members.map(|&row| row as usize));
        rows
    }

    /// Moves units of `row` out of cluster `from`. Returns whether the row is new to
    /// `moved.cluster`.
    pub fn move_units(&mut self, row: u32, from: usize, moved: RowPart) -> bool {
        let row_amount = self.amounts[row as usize];
        let label = &mut self.labels[row as usize];
        if moved.amount == row_amount {
            *label = moved.cluster as u32;
            return true;
        }
        let parts = self
            .split_rows
            .entry(row)
            .or_insert_with(|| vec![RowPart { cluster: from, amount: row_amount }]);
        let is_new = parts.iter().all(|part| part.cluster != moved.cluster);
        parts.extend(is_new.then_some(RowPart { amount: 0, ..moved }));
        parts.retain_mut(|part| {
            part.amount += if part.cluster == moved.cluster { moved.amount } else { 0 };
            part.amount -= if part.cluster == from { moved.amount } else { 0 };
            part.amount > 0
        });
        *label = SPLIT_LABEL;
        if parts.len() == 1 {
            *label = moved.cluster as u32;
            self.split_rows.remove(&row);
        }
        is_new
    }

    /// Labels each split row by its largest part. Returns those rows, with parts by descending
    /// size.
    pub fn round_to_labels(mut self) -> BTreeMap<u32, Vec<RowPart>> {
        for (&row, parts) in &mut self.split_rows {
            parts.sort_by_key(|part| -part.amount);
            self.labels[row as usize] = parts[0].cluster as u32;
        }
        self.split_rows
    }
}
