//! Attention whose products see the batch and the heads as one axis, while its masks see two.
//!
//! ```text
//! q × kᵀ [batch * heads, n, t]  Reshape  [batch, heads, n, t]  + mask  Reshape  [batch * heads, n, t]  Softmax
//! ```
//!
//! `Attention` gets all operands with the two axes apart, so that a mask need not be copied for each head.

use super::sizes::usual_shape;
use crate::edit::{Patch, Wire};
use crate::ir::{Dim, Node, Op, Value};
use crate::passes::rules::neighbours::followed_by;

#[derive(Clone, Copy, PartialEq)]
pub(super) struct MergedHeads {
    heads: i64,
}

impl MergedHeads {
    /// If the node is a `Reshape` that merges the first two of four axes, or parts them, and does no more.
    pub fn by(node: Node) -> Option<Self> {
        if node.op() != Op::Reshape {
            return None;
        }
        let (from, to) = (usual_shape(node.input(0)?)?, usual_shape(node.output(0)?)?);
        let (parted, merged) = if from.len() == 4 { (from, to) } else { (to, from) };
        if parted.len() != 4 || merged.len() != 3 || parted[2..] != merged[1..] {
            return None;
        }
        let heads = parted[1].known().filter(|&heads| heads > 1)?;
        Some(MergedHeads { heads })
    }

    /// The shape of an operand with the two axes apart. One that is broadcast over both stays as it is.
    pub fn parted_shape(self, value: Value) -> Option<Vec<Dim>> {
        let mut shape = usual_shape(value)?;
        if is_merged(&shape) {
            let (both, heads) = (shape[0].clone(), Dim::from(self.heads));
            let batch = both.floor_div(&heads);
            if &batch * &heads != both {
                return None;
            }
            shape.splice(..1, [batch, heads]);
        }
        Some(shape)
    }

    /// The operand in the shape that [`Self::parted_shape`] gives.
    pub fn emit_parted(self, patch: &mut Patch, value: Value) -> Option<Wire> {
        if !is_merged(&usual_shape(value)?) {
            return Some(value.into());
        }
        if let Some(merge) = value.producer().filter(|&node| MergedHeads::by(node) == Some(self)) {
            return merge.input(0).map(Wire::from);
        }
        let with_axis = patch.unsqueeze(value.into(), &[1]);
        Some(patch.reshape(with_axis, &[-1, self.heads, 0, 0]))
    }

    /// Puts a result of four axes in the place of the last product's, which may have three.
    pub fn redirect(self, patch: &mut Patch, product: Node, result: Wire) -> Option<()> {
        let old = product.output(0)?;
        let parting = followed_by(product, Op::Reshape).filter(|&next| MergedHeads::by(next) == Some(self));
        if old.rank()? == 4 {
            patch.redirect(old, result);
        } else if let Some(parting) = parting {
            patch.replace(parting);
            patch.redirect(parting.output(0)?, result);
        } else {
            let with_axis = patch.reshape(result, &[-1, 1, 0, 0]);
            let merged = patch.squeeze(with_axis, &[1]);
            patch.redirect(old, merged);
        }
        Some(())
    }
}

fn is_merged(shape: &[Dim]) -> bool {
    shape.len() == 3 && shape[0] != 1
}
