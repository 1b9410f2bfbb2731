//! Finds attention masks that may be narrowed, because all that they do is shut elements out of a `Softmax`.
//!
//! ```text
//! scores --> Where --> Add --> Softmax
//!              ^        ^
//!           -3.4e38   padding          each is raised to a floor, so that their sum stays finite
//! ```
//!
//! A mask must not become -inf: a row that is all masked would then be NaN, and so would zero times the mask.

use super::estimate::Origin;
use super::ranges::Ranges;
use crate::ir::{ElementType, Node, NodeId, Op, Use, Value, ValueId};
use crate::ops::numbers::Precision;
use crate::ops::{self, Target};

/// The part of the type's range that the masks of one `Softmax` share. The rest is for the scores.
const SHARE: f64 = 0.75;
const MOST_NODES: usize = 12;
/// Before it, `Max` does not broadcast.
const FIRST_OPSET_WITH_FLOORS: i64 = 8;

/// Nodes that are narrow together or not at all.
pub(super) struct Masking {
    pub nodes: Vec<NodeId>,
    /// The values between them, which fit once the masks do.
    pub values: Vec<ValueId>,
    /// Where masks are read.
    pub masks: Vec<Use>,
    /// The magnitude to which each is limited.
    pub limit: f32,
}

impl Masking {
    /// The masking that ends in this node.
    pub fn of(node: Node, ranges: &Ranges, element: ElementType) -> Option<Masking> {
        let slot = match node.op() {
            Op::Softmax => 0,
            Op::Attention if node.output(3).is_none() => 3,
            _ => return None,
        };
        ranges.misfit(node.input(slot)?)?;
        let room = Precision::of(element)?.largest;
        let mut found = Masking { nodes: vec![node.id()], values: Vec::new(), masks: Vec::new(), limit: 0.0 };
        let added = found.follow(node, slot, ranges, room)?;
        // Scores that come masked from elsewhere are computed in float32 already.
        if node.op() == Op::Softmax && found.nodes.len() == 1 {
            return None;
        }
        let limit = SHARE * room.log2().ceil().exp2() / f64::from(added.max(1));
        Some(Masking { limit: limit as f32, ..found })
    }

    /// How many masks are added up in this input. `None` if anything else in it may be large.
    fn follow(&mut self, reader: Node, slot: usize, ranges: &Ranges, room: f64) -> Option<u32> {
        let value = reader.input(slot)?;
        let Some(estimate) = ranges.get(value) else { return Some(0) };
        if !estimate.is_mask || reader.op() == Op::Gemm && slot < 2 {
            return (ranges.misfit(value).is_none() && estimate.size <= room / 8.0).then_some(0);
        }
        let holds_scores = estimate.origin == Origin::Layers && self.nodes.len() < MOST_NODES;
        let Some(producer) = value.producer().filter(|&producer| holds_scores && only_masks(producer, value))
        else {
            let can_be_raised = value.is_weight() && value.constant().is_some()
                || reader.opset() >= FIRST_OPSET_WITH_FLOORS && Target::of(reader.graph()).has(Op::Max);
            self.masks.push(Use::Input(reader.id(), slot as u32));
            return can_be_raised.then_some(1);
        };
        self.nodes.push(producer.id());
        self.values.push(value.id());
        let mut added = 0;
        for slot in (0..producer.inputs().len()).filter(|&slot| producer.input(slot).is_some()) {
            let more = self.follow(producer, slot, ranges, room)?;
            added = if matches!(producer.op(), Op::Add | Op::Sum) { added + more } else { added.max(more) };
        }
        Some(added)
    }
}

/// Whether the node adds or selects masks, for just one reader.
fn only_masks(producer: Node, result: Value) -> bool {
    let op = producer.op();
    let combines = matches!(op, Op::Add | Op::Sum | Op::Gemm | Op::Where | Op::Max | Op::Cast)
        || ops::alias_rule(op) == ops::AliasRule::Reshapes;
    combines && !result.is_output() && result.readers().filter(|reader| reader.op() != Op::Shape).count() == 1
}

/// Whether all that the model does with an input is add it to scores. Callers fill such a mask with the lowest float.
pub(super) fn is_given_mask(input: Value) -> bool {
    let leads_to_softmax = |sum: Node| {
        let onwards = |node: &Node<'_>| {
            let is_passed = matches!(node.op(), Op::Add | Op::Where | Op::Max | Op::Reshape);
            Some(node.output(0).filter(|_| is_passed)?.sole_reader()?.id())
        };
        let path = std::iter::successors(Some(sum.id()), |&id| onwards(&sum.model().node(id)));
        path.take(MOST_NODES).any(|id| sum.model().node(id).op() == Op::Softmax)
    };
    let (mut pending, mut is_added) = (vec![input], false);
    while let Some(value) = pending.pop() {
        for &site in value.uses() {
            let Use::Input(reader, slot) = site else { return false };
            let reader = input.model().node(reader);
            match (reader.op(), slot) {
                (Op::Shape, _) => {}
                (Op::Attention, 3) => is_added = true,
                (Op::Add, _) if leads_to_softmax(reader) => is_added = true,
                (
                    Op::Expand
                    | Op::Identity
                    | Op::Reshape
                    | Op::Slice
                    | Op::Squeeze
                    | Op::Tile
                    | Op::Unsqueeze,
                    0,
                ) => {
                    pending.extend(reader.output(0));
                }
                _ => return false,
            }
        }
    }
    is_added
}
