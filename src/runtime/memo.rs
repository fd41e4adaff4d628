//! A cache that takes no lock, so that a `fork` can never leave it locked.

use once_cell::race::OnceBox;

use crate::error::Result;

/// One value per key, for a small number of keys. Racing threads may each compute a value, and one
/// is kept.
pub struct Memo<K, T>(OnceBox<Entry<K, T>>);

struct Entry<K, T> {
    key: K,
    value: OnceBox<T>,
    next: Memo<K, T>,
}

impl<K, T> Default for Memo<K, T> {
    fn default() -> Self {
        Self(OnceBox::new())
    }
}

impl<K: Copy + PartialEq, T> Memo<K, T> {
    /// Returns the value for `key`, computing it with `init` on first use.
    pub fn get_or_try_init(&self, key: K, init: impl FnOnce() -> Result<T>) -> Result<&T> {
        let new_entry = || Box::new(Entry { key, value: OnceBox::new(), next: Self::default() });
        let mut entry = self.0.get_or_init(new_entry);
        while entry.key != key {
            entry = entry.next.0.get_or_init(new_entry);
        }
        entry.value.get_or_try_init(|| init().map(Box::new))
    }
}
