//! Numbers of 8 or 16 bits, which are widened in small blocks of rows.

use half::slice::HalfFloatSliceExt;
use half::{bf16, f16};

/// The values of a matrix whose type is narrower than `f32`.
#[derive(Clone, Copy)]
pub enum Narrow<'a> {
    /// Half precision.
    F16(&'a [f16]),
    /// The top half of single precision.
    Bf16(&'a [bf16]),
    /// Signed bytes.
    I8(&'a [i8]),
    /// Unsigned bytes.
    U8(&'a [u8]),
}

/// A type that a dense matrix can hold.
pub(super) trait Element: Copy + Into<f64> {
    /// Converts consecutive values.
    #[inline(always)]
    fn widen_slice(values: &[Self], out: &mut [f64]) {
        for (out, &value) in out.iter_mut().zip(values) {
            *out = value.into();
        }
    }
}

impl Element for f64 {}
impl Element for f32 {}
impl Element for i8 {}
impl Element for u8 {}

impl Element for f16 {
    #[inline(always)]
    fn widen_slice(values: &[Self], out: &mut [f64]) {
        values.convert_to_f64_slice(&mut out[..values.len()]);
    }
}

impl Element for bf16 {
    /// The conversion through `f32` is a shift, which vectorizes.
    #[inline(always)]
    fn widen_slice(values: &[Self], out: &mut [f64]) {
        for (out, &value) in out.iter_mut().zip(values) {
            *out = value.to_f32().into();
        }
    }
}
