//! One column of fixed-size values, at any stride and any alignment.

use std::marker::PhantomData;

/// Fixed-size values, `stride` bytes apart.
///
/// The bytes between two values belong to other columns, which another thread may be writing. So
/// only single values are borrowed, never the span that contains them.
#[derive(Clone, Copy)]
pub struct Strided<'a> {
    first: *const u8,
    stride: isize,
    item_size: usize,
    row_count: usize,
    lifetime: PhantomData<&'a [u8]>,
}

// SAFETY: it only gives out shared references to bytes, as a `&[u8]` does.
unsafe impl Send for Strided<'_> {}
// SAFETY: as above.
unsafe impl Sync for Strided<'_> {}

impl<'a> Strided<'a> {
    /// Views `row_count` values of `item_size` bytes, starting at `first`.
    ///
    /// # Safety
    ///
    /// Every value must be in one allocation, and stay readable and unchanged for `'a`.
    pub unsafe fn new(first: *const u8, stride: isize, item_size: usize, row_count: usize) -> Self {
        Self { first, stride, item_size, row_count, lifetime: PhantomData }
    }

    /// Views `bytes` as consecutive values of `item_size` bytes.
    pub fn from_bytes(bytes: &'a [u8], item_size: usize) -> Self {
        // SAFETY: every value lies within `bytes`, which is borrowed for `'a`.
        unsafe { Self::new(bytes.as_ptr(), item_size as isize, item_size, bytes.len() / item_size) }
    }

    /// Views a slice.
    pub fn from_slice<T: bytemuck::Pod>(values: &'a [T]) -> Self {
        Self::from_bytes(bytemuck::cast_slice(values), size_of::<T>())
    }

    /// The values as a slice, if they are contiguous and aligned values of type `T`.
    pub fn as_slice<T: bytemuck::Pod>(&self) -> Option<&'a [T]> {
        let is_slice = self.item_size == size_of::<T>()
            && self.stride == size_of::<T>() as isize
            && self.row_count > 0
            && self.first.cast::<T>().is_aligned();
        // SAFETY: the values are adjacent, so they cover the span, and any bytes are a valid `T`.
        is_slice.then(|| unsafe { std::slice::from_raw_parts(self.first.cast(), self.row_count) })
    }

    /// The number of values.
    pub fn row_count(&self) -> usize {
        self.row_count
    }

    /// The size of a value in bytes.
    pub fn item_size(&self) -> usize {
        self.item_size
    }

    /// Whether other bytes lie between the values.
    pub fn is_interleaved(&self) -> bool {
        self.stride.unsigned_abs() > self.item_size
    }

    /// The bytes of the value in `row`.
    #[inline(always)]
    pub fn get(&self, row: usize) -> &'a [u8] {
        assert!(row < self.row_count);
        // SAFETY: `row < row_count`, and `new` requires every value to be readable for `'a`.
        unsafe {
            std::slice::from_raw_parts(
                self.first.offset(row as isize * self.stride),
                self.item_size,
            )
        }
    }
}
