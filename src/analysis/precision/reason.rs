//! Why something stays `float32`.

use std::fmt;

use crate::ir::Op;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Reason {
    Constant,
    Mask,
    Epsilon,
    Square,
    LongSum,
    Exponential,
    Inverse,
    Position,
    Size,
    Logarithm,
    Probability,
    Sample,
    Preparation,
    Quantized,
    Random,
    Training,
    Container,
    Opaque,
    Untyped,
    Caller,
    Excluded,
    /// The operator takes the narrow type only from this opset on, if ever.
    Opset(Op, Option<i64>),
    Runtime(Op),
    Casts,
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = match self {
            Reason::Constant => "constants out of range",
            Reason::Mask => "masks out of range",
            Reason::Epsilon => "epsilons",
            Reason::Square => "squares and their sums",
            Reason::LongSum => "long sums",
            Reason::Exponential => "exponentials",
            Reason::Inverse => "reciprocals",
            Reason::Position => "positions, counts and angles",
            Reason::Size => "floats that become sizes, indices or conditions",
            Reason::Logarithm => "logarithms of what may be tiny",
            Reason::Probability => "probabilities that are outputs",
            Reason::Sample => "values out of range on the samples",
            Reason::Preparation => "arithmetic on inputs, before the first layer",
            Reason::Quantized => "quantized operators",
            Reason::Random => "random operators",
            Reason::Training => "statistics that training updates",
            Reason::Container => "sequences and optionals",
            Reason::Opaque => "operators whose meaning is not known",
            Reason::Untyped => "values whose type is not known",
            Reason::Caller => "types or values that a function's caller chooses",
            Reason::Excluded => "excluded by onnxprep.exclude",
            Reason::Opset(op, Some(opset)) => {
                return write!(f, "{} takes the type only from --opset {opset}", op.name());
            }
            Reason::Opset(op, None) => return write!(f, "{} does not take the type", op.name()),
            Reason::Runtime(op) => return write!(f, "ONNX Runtime has no {} for the type", op.name()),
            Reason::Casts => "too little work to pay for its Casts",
        };
        f.write_str(text)
    }
}
