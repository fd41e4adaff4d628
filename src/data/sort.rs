//! A stable sort by a float key that is compiled once.
//!
//! `slice::sort_by` compiles to about 7 kB of code for each closure. `sort_by_cached_key` sorts
//! pairs of a key and an index, so all callers with `i64` keys share one instantiation.

use super::to_ordered_bits;

/// Adds [`Self::sort_by_float_key`] to slices.
pub(crate) trait SortByFloatKey<T> {
    /// Sorts stably by `get_key`, in the order of [`f64::total_cmp`].
    fn sort_by_float_key(&mut self, get_key: impl Fn(&T) -> f64);
}

impl<T> SortByFloatKey<T> for [T] {
    fn sort_by_float_key(&mut self, get_key: impl Fn(&T) -> f64) {
        sort_by_dyn_key(self, &get_key);
    }
}

fn sort_by_dyn_key<T>(items: &mut [T], get_key: &dyn Fn(&T) -> f64) {
    items.sort_by_cached_key(|item| to_ordered_bits(get_key(item)));
}
