//! Takes into an `Attention` what exporters do to its heads before and after it.

use std::sync::LazyLock;

use super::SWAP_HEADS_AND_TOKENS;
use super::sizes::{usual_shape, usual_sizes};
use crate::edit::{Patch, Wire};
use crate::ir::{Dim, Node, Op, Value};
use crate::ops::Call;
use crate::passes::rules::Site;
use crate::passes::rules::formulas::X;
use crate::passes::rules::neighbours::{feeder, followed_by};
use crate::passes::rules::pattern::{Capture, Match, Pattern, reshape, transpose, unary};

const COPIES: Capture = Capture("copies");
const REPEATED: Capture = Capture("repeated");
const TRANSPOSED: Capture = Capture("transposed");

static REPEATED_HEADS: LazyLock<Pattern> = LazyLock::new(|| {
    let copies = (unary(Op::Expand, X) | unary(Op::Tile, X)).named(COPIES);
    let repeated = (reshape(copies.clone()) | copies).named(REPEATED);
    transpose(repeated.clone()).named(TRANSPOSED) | repeated
});

/// Whether the node has four axes, no cache of its own, and one result.
fn is_plain(attention: Node) -> bool {
    attention.input(0).and_then(Value::rank) == Some(4)
        && attention.inputs().skip(4).flatten().next().is_none()
        && attention.outputs().skip(1).flatten().next().is_none()
        && ["q_num_heads", "kv_num_heads"].iter().all(|name| attention.attribute(name).is_none())
}

/// Keys or values in which each head stands several times in a row.
///
/// ```text
/// [batch, heads, 1, tokens, size]  Expand  [batch, heads, n, tokens, size]  Reshape  [batch, heads * n, tokens, size]
/// [batch, 1, tokens, size]         Expand  [batch, n, tokens, size]
/// ```
struct Repetition<'m> {
    found: Match<'m>,
    heads: Dim,
    /// The order of the axes, where a `Transpose` follows.
    order: Vec<usize>,
}

impl<'m> Repetition<'m> {
    fn of(last: Node<'m>) -> Option<Self> {
        let found = REPEATED_HEADS.at(last)?;
        let order = match found.node(TRANSPOSED) {
            Some(transpose) => Call::of(transpose).permutation()?,
            None => (0..4).collect(),
        };
        let [_, head_axis, _, _] = *order else { return None };
        let (mut once, copies) = (usual_shape(found[X])?, usual_shape(found[COPIES])?);
        let mut repeated = usual_sizes::<4>(found[REPEATED])?;
        let copy_axis = if once.len() == 5 { head_axis + 1 } else { head_axis };
        if once.len() != copies.len() || *once.get(copy_axis)? != 1 {
            return None;
        }
        let keeps_other_axes = (0..once.len()).all(|axis| axis == copy_axis || once[axis] == copies[axis]);
        if once.len() == 5 {
            once.remove(copy_axis);
        }
        let heads = once[head_axis].clone();
        let has_all_copies = repeated[head_axis] == &heads * &copies[copy_axis];
        repeated[head_axis] = heads.clone();
        (keeps_other_axes && has_all_copies && once == repeated).then_some(Repetition { found, heads, order })
    }

    fn emit_once(&self, patch: &mut Patch) -> Wire {
        self.found.nodes.iter().for_each(|&node| patch.replace(node));
        let mut once = self.found[X].into();
        if self.found[X].rank() == Some(5) {
            once = patch.squeeze(once, &[self.order[1] + 1]);
        }
        patch.transpose(once, &self.order)
    }
}

pub(super) fn shared_heads(site: &Site) -> Option<Patch> {
    let node = site.node;
    if !is_plain(node) {
        return None;
    }
    let (keys, values) = (Repetition::of(feeder(node, 1)?)?, Repetition::of(feeder(node, 2)?)?);
    site.require(keys.heads == values.heads, "the keys and the values are repeated differently")?;
    let mut patch = Patch::replacing(node);
    let mut inputs: Vec<Option<Wire>> = node.inputs().map(|input| input.map(Wire::from)).collect();
    inputs[1] = Some(keys.emit_once(&mut patch));
    inputs[2] = Some(values.emit_once(&mut patch));
    let attention = patch.rebuild(node, inputs);
    site.giving(patch, attention.output(0))
}

pub(super) fn swaps_heads_and_tokens(node: Node) -> bool {
    node.op() == Op::Transpose
        && Call::of(node).permutation().is_some_and(|order| order == SWAP_HEADS_AND_TOKENS)
}

/// The reshapes that this leaves merge with the exporter's own.
pub(super) fn packed_heads(site: &Site) -> Option<Patch> {
    let node = site.node;
    let before = [feeder(node, 0)?, feeder(node, 1)?, feeder(node, 2)?];
    let after = followed_by(node, Op::Transpose)?;
    if !is_plain(node) || !before.into_iter().chain([after]).all(swaps_heads_and_tokens) {
        return None;
    }
    let mut patch = site.fusing_up_to(after, &[node, after, before[0], before[1], before[2]])?;
    let mut inputs: Vec<Option<Wire>> = node.inputs().map(|input| input.map(Wire::from)).collect();
    let mut sizes = [(0, 0); 3];
    for (slot, transpose) in before.into_iter().enumerate() {
        let unpacked = transpose.input(0)?;
        let [_, _, heads, size] = usual_sizes(unpacked)?;
        let fixed = heads.known().zip(size.known()).filter(|&(heads, size)| heads > 0 && size > 0);
        let (heads, size) = site.need(fixed, "the heads have no fixed number and size")?;
        inputs[slot] = Some(patch.reshape(unpacked.into(), &[0, 0, heads.checked_mul(size)?]));
        sizes[slot] = (heads, size);
    }
    let [(query_heads, _), (key_heads, _), (_, value_size)] = sizes;
    let attention = patch.rebuild(node, inputs);
    patch.set_attribute(attention, "q_num_heads", query_heads);
    patch.set_attribute(attention, "kv_num_heads", key_heads);
    let result = patch.reshape(attention.output(0), &[0, 0, query_heads, value_size]);
    patch.redirect(after.output(0)?, result);
    Some(patch)
}
