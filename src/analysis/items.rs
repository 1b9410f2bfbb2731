//! Where the items of a batch lie in a value, and which inputs of a model for one item get them.

use super::typical::{is_batch_name, is_convolved};
use crate::error::{Error, Location, Result, listing};
use crate::ir::{Dim, Model, Value};

/// For a value that is `[2, 3]` for one item, in a batch of `N`:
///
/// ```text
/// Shared [2, 3]      Along(0) [N*2, 3]      Along(1) [2, N*3]      Stacked [N, 2, 3]
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Items {
    /// All items have the same value, which is there once.
    Shared,
    /// One after another along this axis.
    Along(usize),
    /// On a new first axis.
    Stacked,
}

impl Items {
    /// Where a caller finds them in an output of this shape.
    pub fn in_output(shape: &[Dim]) -> Items {
        first_single_axis(shape).map_or(Items::Stacked, Items::Along)
    }
}

fn first_single_axis(shape: &[Dim]) -> Option<usize> {
    shape.iter().position(|size| *size == 1)
}

/// The inputs that get a batch, each with its axis. All items share the others.
pub(crate) fn batched_inputs(model: &Model) -> Result<Vec<(Value<'_>, usize)>> {
    let inputs = || model.main().inputs().filter(|input| !input.is_initializer());
    let mut batched = Vec::new();
    for input in inputs() {
        let fault =
            |cause: &str| Err(Error::unmet(input.location(), format!("it is {}, {cause}", input.ty())));
        let Some(shape) = input.shape() else {
            return fault("so --batch cannot find its axis; give a tensor's shape with --input-shape");
        };
        let Some(axis) = first_single_axis(shape) else { continue };
        if axis > 0 && (is_convolved(input) || shape[0].label().is_some_and(is_batch_name)) {
            return fault("and its first axis is a batch already; change that with --input-shape");
        }
        batched.push((input, axis));
    }
    if batched.is_empty() {
        let types: Vec<String> = inputs().map(|input| format!("{} {}", input.name(), input.ty())).collect();
        let cause = format!(
            "--batch is for a model that takes one item, and no input has an axis of size 1: they are {}. \
             A batch that is open can be fixed or named with --input-shape",
            listing(&types)
        );
        return Err(Error::unmet(Location::NOWHERE, cause));
    }
    Ok(batched)
}
