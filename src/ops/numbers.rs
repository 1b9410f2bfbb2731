//! Single numbers in tensors, and the limits of the floating-point types.

use half::{bf16, f16};

use super::kernels::Wanted;
use crate::ir::{ElementType, Tensor};

/// The limits of a floating-point type.
pub(crate) struct Precision {
    pub epsilon: f64,
    pub least_normal: f64,
    pub largest: f64,
}

impl Precision {
    pub fn of(element: ElementType) -> Option<Precision> {
        macro_rules! of {
            ($float:ty) => {
                Precision {
                    epsilon: <$float>::EPSILON.into(),
                    least_normal: <$float>::MIN_POSITIVE.into(),
                    largest: <$float>::MAX.into(),
                }
            };
        }
        Some(match element {
            ElementType::Float => of!(f32),
            ElementType::Double => of!(f64),
            ElementType::Float16 => of!(f16),
            ElementType::Bfloat16 => of!(bf16),
            _ => return None,
        })
    }
}

/// Whether `found` is `exact` but for the rounding of this type.
pub(crate) fn is_rounded(found: f64, exact: f64, element: ElementType) -> bool {
    let epsilon = Precision::of(element).map_or(0.0, |limits| limits.epsilon);
    (found - exact).abs() <= epsilon * exact.abs()
}

/// The number in a tensor of one element, if an `f64` holds it exactly.
pub(crate) fn only_number(tensor: &Tensor) -> Option<f64> {
    if tensor.count() != 1 {
        return None;
    }
    if tensor.element().is_float() {
        return tensor.floats()?.pop();
    }
    let integer = tensor.ints()?.pop()?;
    (integer.unsigned_abs() <= 1 << f64::MANTISSA_DIGITS).then_some(integer as f64)
}

/// These numbers as a `Cast` converts them, unless one does not fit an integer type.
pub(crate) fn tensor_of(element: ElementType, dims: &[u64], numbers: &[f64]) -> Option<Tensor> {
    Wanted { element, dims: dims.to_vec() }.of_numbers(numbers)
}
