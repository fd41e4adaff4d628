//! The order of an ordered categorical column whose chunks each declare their own categories.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::error::{Error, Result};
use crate::table::Value;

/// The number of categories that an error message lists.
const MAX_LISTED_CATEGORIES: usize = 9;

/// Why several orders do not determine one.
#[derive(Debug, PartialEq)]
pub enum OrderConflict {
    Contradictory,
    Undetermined,
}

/// Returns the one order that agrees with all `orders`.
pub fn merge_orders(
    orders: &[Vec<Value<'static>>],
) -> std::result::Result<Vec<Value<'static>>, OrderConflict> {
    let mut indices = FxHashMap::default();
    let mut values = Vec::new();
    let mut edges = FxHashSet::default();
    for order in orders {
        let mut seen = FxHashSet::default();
        let distinct = order.iter().filter(|value| !value.is_missing() && seen.insert(*value));
        let path = Vec::from_iter(distinct.map(|value| {
            *indices.entry(value).or_insert_with(|| {
                values.push(value.clone());
                values.len() - 1
            })
        }));
        edges.extend(path.windows(2).map(|pair| (pair[0], pair[1])));
    }
    let mut successors = vec![Vec::new(); values.len()];
    let mut predecessor_counts = vec![0; values.len()];
    for (lower, higher) in edges {
        successors[lower].push(higher);
        predecessor_counts[higher] += 1;
    }
    let mut ready = Vec::from_iter((0..values.len()).filter(|&it| predecessor_counts[it] == 0));
    let (mut merged, mut is_unique) = (Vec::new(), true);
    while let Some(index) = ready.pop() {
        is_unique &= ready.is_empty();
        merged.push(values[index].clone());
        for &higher in &successors[index] {
            predecessor_counts[higher] -= 1;
            ready.extend((predecessor_counts[higher] == 0).then_some(higher));
        }
    }
    if merged.len() < values.len() {
        return Err(OrderConflict::Contradictory);
    }
    // A library sorts categories whose order was never stated, so their union is sorted too.
    let is_sorted =
        |order: &Vec<Value>| order.is_sorted_by(|a, b| a.compare(b).is_some_and(|it| it.is_le()));
    if !is_unique {
        let are_comparable = merged.iter().all(|value| value.compare(&merged[0]).is_some());
        if !(are_comparable && orders.iter().all(is_sorted)) {
            return Err(OrderConflict::Undetermined);
        }
        merged.sort_by(|a, b| a.compare(b).unwrap_or(std::cmp::Ordering::Equal));
    }
    Ok(merged)
}

/// As [`merge_orders`], with an error that names the column.
pub fn require_one_order(
    name: &Value,
    orders: &[Vec<Value<'static>>],
) -> Result<Vec<Value<'static>>> {
    merge_orders(orders).map_err(|conflict| {
        let [first, last] = [0, orders.len() - 1].map(|index| format_order(&orders[index]));
        Error::Invalid(match conflict {
            OrderConflict::Contradictory => {
                format!("Column {name} is ordered as {first} in some rows and as {last} in others.")
            }
            OrderConflict::Undetermined => format!(
                "Column {name} has the ordered categories {first} in some rows and {last} in \
                 others, which does not determine their order. Give it one type that lists all of \
                 them."
            ),
        })
    })
}

pub fn format_order(order: &[Value]) -> String {
    let listed = order.iter().take(MAX_LISTED_CATEGORIES).map(Value::to_string);
    format!("[{}]", Vec::from_iter(listed).join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn merge(orders: &[&'static str]) -> std::result::Result<String, OrderConflict> {
        let to_order = |text: &&'static str| text.split(' ').map(Value::from).collect();
        let merged = merge_orders(&Vec::from_iter(orders.iter().map(to_order)))?;
        Ok(merged.iter().map(Value::to_text).collect())
    }

    #[test]
    fn partial_orders_merge_only_if_they_determine_one() {
        assert_eq!(merge(&["s l", "m l", "s m"]), Ok("sml".into()));
        assert_eq!(merge(&["a d", "b c"]), Ok("abcd".into()));
        assert_eq!(merge(&["s l", "m l"]), Err(OrderConflict::Undetermined));
        assert_eq!(merge(&["s l", "l s"]), Err(OrderConflict::Contradictory));
    }
}
