//! Tells whether a tensor is filled with one constant, also where its shape is known only at run time.

use crate::ir::{Op, Tensor, Value};
use crate::ops::numbers::only_number;
use crate::ops::{self, AliasRule};

/// How many nodes are looked through.
const MOST_STEPS: usize = 48;

/// The scalar that every element of the value is. An empty constant has none.
pub(crate) fn filler(mut value: Value) -> Option<Tensor> {
    for _ in 0..MOST_STEPS {
        if let Some(tensor) = value.constant() {
            return tensor.repeated_element();
        }
        let node = value.producer()?;
        if node.op() == Op::ConstantOfShape {
            return node
                .attributes()
                .tensor("value")
                .map_or(Some(Tensor::scalar(0f32)), Tensor::repeated_element);
        }
        if !picks_elements(node.op()) {
            return None;
        }
        value = node.input(0)?;
    }
    None
}

/// Whether each element of the operator's results is one of its first input.
pub(crate) fn picks_elements(op: Op) -> bool {
    matches!(op, Op::Expand | Op::Tile)
        || matches!(ops::alias_rule(op), AliasRule::Reshapes | AliasRule::Selects | AliasRule::Splits)
}

/// The number that every element of the value is.
pub(crate) fn filling_number(value: Value) -> Option<f64> {
    only_number(&filler(value)?)
}

pub(crate) fn is_filled_with(value: Value, number: f64) -> bool {
    filling_number(value) == Some(number)
}

/// Whether all bits are 0, which those of -0.0 are not.
pub(crate) fn is_zeros(value: Value) -> bool {
    filler(value)
        .is_some_and(|scalar| scalar.bytes().is_some_and(|bytes| bytes.iter().all(|&byte| byte == 0)))
}
