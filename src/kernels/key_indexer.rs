//! Assigns dense indices to a panel's symbols or columns, so that its tables stay compact.

use rustc_hash::FxHashMap;

/// Maps each inserted key to an index, starting at 1. All other keys map to 0.
pub struct KeyIndexer {
    direct: Vec<u32>,
    hashed: FxHashMap<usize, u32>,
    count: u32,
}

impl KeyIndexer {
    /// Keys below `direct_key_count` are looked up in an array, which is faster than hashing.
    pub fn new(direct_key_count: usize) -> Self {
        Self { direct: vec![0; direct_key_count], hashed: FxHashMap::default(), count: 0 }
    }

    /// Returns the index of `key`. A new key gets the next unused index.
    #[inline]
    pub fn get_or_insert(&mut self, key: usize) -> usize {
        let index = match self.direct.get_mut(key) {
            Some(index) => index,
            None => self.hashed.entry(key).or_default(),
        };
        if *index == 0 {
            self.count += 1;
            *index = self.count;
        }
        *index as usize
    }

    #[inline(always)]
    pub fn get(&self, key: usize) -> usize {
        match self.direct.get(key) {
            Some(&index) => index as usize,
            None => self.get_hashed(key),
        }
    }

    /// Out of line, so that the loops around [`Self::get`] keep their registers.
    #[inline(never)]
    #[cold]
    fn get_hashed(&self, key: usize) -> usize {
        self.hashed.get(&key).map_or(0, |&index| index as usize)
    }
}
