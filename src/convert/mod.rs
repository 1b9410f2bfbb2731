//! Takes a model to another opset, and away from operators that its toolchain lacks.
//!
//! Each node is read in its own opset, and written in the first of these ways that the target allows:
//!
//! ```text
//! versions      the same operator, as the new opset spells it     ReduceSum<axes>(x) -> ReduceSum(x, axes)
//! workarounds   the same operator, with others around it          Softmax<axis = 1>  -> Transpose, Softmax, Transpose
//! expansions    simpler operators                                 Mish(x)            -> x * Tanh(Softplus(x))
//! ```
//!
//! What a workaround or an expansion writes goes the same way, so none of them knows the target.

mod builder;
mod conclusion;
mod expansions;
mod faults;
mod lowest;
#[cfg(test)]
mod manual;
mod node;
mod obstacle;
mod operation;
mod request;
mod shaping;
mod term;
mod versions;
mod walk;
mod workarounds;

pub(crate) use conclusion::conclude;
pub(crate) use lowest::lowest_opset;
pub(crate) use request::{begin, known_opset, operators_in};
pub(crate) use walk::{convert, expand, inlined};

use crate::edit::Editor;
use crate::error::Result;
use crate::ir::Toolchain;

/// Takes the model up to this opset, unless it is there or beyond. Gives sentences for the summary.
pub(crate) fn raise_opset(editor: &mut Editor, opset: i64) -> Result<Vec<String>> {
    if editor.model().main().opset() >= opset {
        return Ok(Vec::new());
    }
    let toolchain = Toolchain { opset: Some(opset), ..editor.model().header.toolchain };
    Ok(convert(editor, toolchain)?.notes)
}
