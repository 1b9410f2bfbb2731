//! The two types that kernels compute in: `f64` for every float, and `i128` for integers and booleans.
//!
//! A result is rounded, or wrapped, once: when it is written.

use std::ops::Range;

use bytemuck::{Pod, pod_read_unaligned};
use half::{bf16, f16};

use crate::ir::{ElementType, Tensor};

pub(in crate::ops) trait Number: Copy + Default + PartialOrd + From<u8> {
    /// Appends the elements that `bytes` holds.
    fn read(bytes: &[u8], element: ElementType, numbers: &mut Vec<Self>) -> Option<()>;

    /// Appends the numbers as elements of this type, converted as by `Cast`.
    fn write(numbers: &[Self], element: ElementType, bytes: &mut Vec<u8>) -> Option<()>;

    /// For integers, `None` on overflow.
    fn plus(self, other: Self) -> Option<Self>;
    fn times(self, other: Self) -> Option<Self>;

    fn all_of(tensor: &Tensor) -> Option<Vec<Self>> {
        let mut numbers = Vec::new();
        Self::read(tensor.bytes()?, tensor.element(), &mut numbers).map(|()| numbers)
    }
}

/// Whether an integer or boolean type has this value.
pub(in crate::ops) fn holds(element: ElementType, number: i128) -> bool {
    values_of(element).contains(&number)
}

pub(super) fn values_of(element: ElementType) -> Range<i128> {
    let bits = if element == ElementType::Bool { 1 } else { element.bits().unwrap_or(1).min(64) };
    let least = if element.is_signed_integer() { -(1 << (bits - 1)) } else { 0 };
    least..least + (1 << bits)
}

fn decode<T: Pod, N>(bytes: &[u8], numbers: &mut Vec<N>, convert: impl Fn(T) -> N) {
    numbers.extend(bytes.chunks_exact(size_of::<T>()).map(|element| convert(pod_read_unaligned(element))));
}

fn encode<N: Copy, T: Pod>(numbers: &[N], bytes: &mut Vec<u8>, convert: impl Fn(N) -> T) {
    let elements: Vec<T> = numbers.iter().map(|&number| convert(number)).collect();
    bytes.extend_from_slice(bytemuck::cast_slice(&elements));
}

/// Rounds to odd, so that rounding on to a half-precision type is as good as rounding once.
fn to_odd_single(value: f64) -> f32 {
    let nearest = value as f32;
    if !nearest.is_finite() || f64::from(nearest) == value {
        return nearest;
    }
    f32::from_bits((nearest.to_bits() - u32::from(f64::from(nearest).abs() > value.abs())) | 1)
}

impl Number for f64 {
    fn read(bytes: &[u8], element: ElementType, numbers: &mut Vec<f64>) -> Option<()> {
        match element {
            ElementType::Double => decode(bytes, numbers, |x: f64| x),
            ElementType::Float => decode(bytes, numbers, |x: f32| x.into()),
            ElementType::Float16 => decode(bytes, numbers, f16::to_f64),
            ElementType::Bfloat16 => decode(bytes, numbers, bf16::to_f64),
            _ => {
                let mut integers = Vec::new();
                i128::read(bytes, element, &mut integers)?;
                numbers.extend(integers.into_iter().map(|x| x as f64));
            }
        }
        Some(())
    }

    fn write(numbers: &[f64], element: ElementType, bytes: &mut Vec<u8>) -> Option<()> {
        match element {
            ElementType::Double => encode(numbers, bytes, |x| x),
            ElementType::Float => encode(numbers, bytes, |x| x as f32),
            ElementType::Float16 => encode(numbers, bytes, |x| f16::from_f32(to_odd_single(x))),
            ElementType::Bfloat16 => encode(numbers, bytes, |x| bf16::from_f32(to_odd_single(x))),
            ElementType::Bool => encode(numbers, bytes, |x| u8::from(x != 0.0)),
            _ => {
                // A float outside the integer type has no defined result.
                let truncated =
                    |&x: &f64| Some(x as i128).filter(|&whole| !x.is_nan() && holds(element, whole));
                i128::write(&numbers.iter().map(truncated).collect::<Option<Vec<_>>>()?, element, bytes)?;
            }
        }
        Some(())
    }

    fn plus(self, other: f64) -> Option<f64> {
        Some(self + other)
    }

    fn times(self, other: f64) -> Option<f64> {
        Some(self * other)
    }
}

impl Number for i128 {
    fn read(bytes: &[u8], element: ElementType, numbers: &mut Vec<i128>) -> Option<()> {
        match element {
            ElementType::Int64 => decode(bytes, numbers, |x: i64| x.into()),
            ElementType::Int32 => decode(bytes, numbers, |x: i32| x.into()),
            ElementType::Int16 => decode(bytes, numbers, |x: i16| x.into()),
            ElementType::Int8 => decode(bytes, numbers, |x: i8| x.into()),
            ElementType::Uint64 => decode(bytes, numbers, |x: u64| x.into()),
            ElementType::Uint32 => decode(bytes, numbers, |x: u32| x.into()),
            ElementType::Uint16 => decode(bytes, numbers, |x: u16| x.into()),
            ElementType::Uint8 => decode(bytes, numbers, |x: u8| x.into()),
            ElementType::Bool => decode(bytes, numbers, |x: u8| (x != 0).into()),
            _ => return None,
        }
        Some(())
    }

    fn write(numbers: &[i128], element: ElementType, bytes: &mut Vec<u8>) -> Option<()> {
        match element {
            ElementType::Int64 | ElementType::Uint64 => encode(numbers, bytes, |x| x as u64),
            ElementType::Int32 | ElementType::Uint32 => encode(numbers, bytes, |x| x as u32),
            ElementType::Int16 | ElementType::Uint16 => encode(numbers, bytes, |x| x as u16),
            ElementType::Int8 | ElementType::Uint8 => encode(numbers, bytes, |x| x as u8),
            ElementType::Bool => encode(numbers, bytes, |x| u8::from(x != 0)),
            ElementType::Double => encode(numbers, bytes, |x| x as f64),
            ElementType::Float => encode(numbers, bytes, |x| x as f32),
            ElementType::Float16 => encode(numbers, bytes, |x| f16::from_f32(x as f32)),
            ElementType::Bfloat16 => encode(numbers, bytes, |x| bf16::from_f32(x as f32)),
            _ => return None,
        }
        Some(())
    }

    fn plus(self, other: i128) -> Option<i128> {
        self.checked_add(other)
    }

    fn times(self, other: i128) -> Option<i128> {
        self.checked_mul(other)
    }
}
