//! Elementwise kernels of one input. They use `libm`, whose results are the same on every machine.

use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

use super::Wanted;
use super::arithmetic::map;
use crate::ir::{ElementType, Op, Tensor};
use crate::ops::Call;
use crate::ops::floats::{of_singles, singles};

pub fn cast(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    match call.constant(0)? {
        same if same.element() == wanted.element => same.reshaped(&wanted.dims),
        floats if is_single_or_half(floats.element()) && is_single_or_half(wanted.element) => {
            of_singles(wanted.element, &wanted.dims, singles(floats)?)
        }
        floats if floats.element().is_float() => map::<f64>(&[floats], wanted, &|x| Some(x[0])),
        integers => map::<i128>(&[integers], wanted, &|x| Some(x[0])),
    }
}

fn is_single_or_half(element: ElementType) -> bool {
    element.is_float() && element != ElementType::Double
}

pub fn unary(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let input = call.constant(0)?;
    if input.element().is_float() {
        let function = on_floats(call)?;
        return map::<f64>(&[input], wanted, &|x| Some(function(x[0])));
    }
    let function: fn(i128) -> i128 = match call.op {
        Op::Not if input.element() == ElementType::Bool => |x| 1 - x,
        Op::Abs => i128::abs,
        Op::BitwiseNot => |x| !x,
        Op::Neg => |x| -x,
        Op::Relu => |x| x.max(0),
        Op::Sign => i128::signum,
        _ => return None,
    };
    map::<i128>(&[input], wanted, &|x| Some(function(x[0])))
}

fn sigmoid(x: f64) -> f64 {
    1.0 / (1.0 + libm::exp(-x))
}

fn softplus(x: f64) -> f64 {
    if x > 0.0 { x + libm::log1p(libm::exp(-x)) } else { libm::log1p(libm::exp(x)) }
}

fn on_floats(call: &Call) -> Option<Box<dyn Fn(f64) -> f64>> {
    let setting = |name: &str, default: f32| f64::from(call.attributes.float(name).unwrap_or(default));
    let alpha = match call.op {
        Op::HardSigmoid => setting("alpha", 0.2),
        Op::LeakyRelu => setting("alpha", 0.01),
        Op::Selu => setting("alpha", 1.673_263_2),
        _ => setting("alpha", 1.0),
    };
    let (beta, gamma) = (setting("beta", 0.5), setting("gamma", 1.050_701));
    let elu = move |x: f64| if x < 0.0 { alpha * libm::expm1(x) } else { x };
    Some(match call.op {
        Op::Celu => Box::new(move |x| if x < 0.0 { alpha * libm::expm1(x / alpha) } else { x }),
        Op::Elu => Box::new(elu),
        Op::HardSigmoid => Box::new(move |x| (alpha * x + beta).clamp(0.0, 1.0)),
        Op::LeakyRelu => Box::new(move |x| if x < 0.0 { alpha * x } else { x }),
        Op::Selu => Box::new(move |x| gamma * elu(x)),
        Op::Shrink => {
            let (bias, limit) = (setting("bias", 0.0), setting("lambd", 0.5));
            Box::new(move |x| match x {
                _ if x < -limit => x + bias,
                _ if x > limit => x - bias,
                _ => 0.0,
            })
        }
        Op::Swish => Box::new(move |x| x * sigmoid(alpha * x)),
        Op::ThresholdedRelu => Box::new(move |x| if x > alpha { x } else { 0.0 }),
        Op::IsInf => {
            let [positive, negative] =
                ["detect_positive", "detect_negative"].map(|name| call.int(name, 1) != 0);
            Box::new(move |x| (x.is_infinite() && if x > 0.0 { positive } else { negative }).into())
        }
        Op::Gelu if call.attributes.string("approximate") == Some("tanh") => {
            Box::new(|x| 0.5 * x * (1.0 + libm::tanh(FRAC_2_PI.sqrt() * (x + 0.044715 * x * x * x))))
        }
        op => Box::new(without_settings(op)?),
    })
}

fn without_settings(op: Op) -> Option<fn(f64) -> f64> {
    Some(match op {
        Op::Abs => f64::abs,
        Op::Acos => libm::acos,
        Op::Acosh => libm::acosh,
        Op::Asin => libm::asin,
        Op::Asinh => libm::asinh,
        Op::Atan => libm::atan,
        Op::Atanh => libm::atanh,
        Op::Ceil => f64::ceil,
        Op::Cos => libm::cos,
        Op::Cosh => libm::cosh,
        Op::Erf => libm::erf,
        Op::Exp => libm::exp,
        Op::Expm1 => libm::expm1,
        Op::Floor => f64::floor,
        Op::Gelu => |x| 0.5 * x * libm::erfc(-x * FRAC_1_SQRT_2),
        Op::HardSwish => |x| x * (x / 6.0 + 0.5).clamp(0.0, 1.0),
        Op::IsNaN => |x| x.is_nan().into(),
        Op::Log => libm::log,
        Op::Log1p => libm::log1p,
        Op::Mish => |x| x * libm::tanh(softplus(x)),
        Op::Neg => |x| -x,
        Op::Reciprocal => f64::recip,
        Op::Relu => |x| if x < 0.0 { 0.0 } else { x },
        Op::Round => f64::round_ties_even,
        Op::Sigmoid => sigmoid,
        Op::Sign => |x| if x == 0.0 { 0.0 } else { x.signum() },
        Op::Sin => libm::sin,
        Op::Sinh => libm::sinh,
        Op::Softplus => softplus,
        Op::Softsign => |x| x / (1.0 + x.abs()),
        Op::Sqrt => f64::sqrt,
        Op::Tan => libm::tan,
        Op::Tanh => libm::tanh,
        _ => return None,
    })
}
