//! Equal parts that are cut from one axis and then stacked are the same elements in another shape.
//!
//! ```text
//! [2, 48]  ->  16 parts [2, 3]  ->  stacked at axis 1  ->  [2, 16, 3]      a Reshape
//!                                   stacked at axis 0  ->  [16, 2, 3]      a Reshape and a Transpose
//! ```

use crate::edit::{Patch, Wire};
use crate::ir::{Dim, Node, Op, Value};
use crate::ops::forms::{Form, Split, Unsqueeze};
use crate::ops::{Call, axis_in};
use crate::passes::rules::moves::{Move, permuted};
use crate::passes::rules::neighbours::fed_by;
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[Rule {
    name: "stack",
    summary: "Equal parts of an axis that are stacked again become a `Reshape`, a `Transpose`, or both",
    action: Action::Exact(&[Op::ConcatFromSequence, Op::Concat], stack),
}];

/// A tensor that is cut into equal parts along an axis, and stacked.
struct Stack<'m> {
    whole: Value<'m>,
    axis: usize,
    /// The length of a part. `None` if the parts lose the axis.
    length: Option<Dim>,
    /// The axis of the result that counts the parts.
    new_axis: usize,
    nodes: Vec<Node<'m>>,
}

impl<'m> Stack<'m> {
    fn of_sequence(concat: Node<'m>) -> Option<Self> {
        if !Call::of(concat).flag("new_axis") {
            return None;
        }
        let split = fed_by(concat, 0, Op::SplitToSequence)?;
        let call = Call::of(split);
        let (whole, keeps_axis) = (split.input(0)?, call.int("keepdims", 1) != 0);
        // Stacking fails unless all parts are as long as the first.
        let length = match split.input(1) {
            None => keeps_axis.then(|| 1.into()),
            Some(lengths) if keeps_axis => Some(Dim::from(*lengths.ints()?.first()?)),
            Some(_) => return None,
        };
        let new_axis = axis_in(concat.attributes().int("axis")?, whole.rank()? + usize::from(keeps_axis))?;
        Some(Stack { whole, axis: call.axis(0)?, length, new_axis, nodes: vec![concat, split] })
    }

    fn of_split(concat: Node<'m>) -> Option<Self> {
        let split = fed_by(fed_by(concat, 0, Op::Unsqueeze)?, 0, Op::Split)?;
        let (Split { axis, mut sizes }, new_axis) = (Split::of(split)?, Call::of(concat).axis(0)?);
        let mut nodes = vec![concat, split];
        for (slot, part) in split.outputs().enumerate() {
            let lifted = fed_by(concat, slot, Op::Unsqueeze)?;
            if lifted.input(0) != part || Unsqueeze::of(lifted)?.axes != [new_axis] {
                return None;
            }
            nodes.push(lifted);
        }
        let takes_all = concat.inputs().len() == sizes.len();
        takes_all.then_some(Stack { whole: split.input(0)?, axis, length: sizes.pop(), new_axis, nodes })
    }

    fn moves(&self) -> Option<[Move; 2]> {
        let from = self.whole.shape()?;
        let mut parted = from.to_vec();
        if let Some(length) = &self.length {
            let count = from[self.axis].floor_div(length);
            // A part may be longer than the whole axis, which is then the only part.
            if &count * length != from[self.axis] {
                return None;
            }
            parted.splice(self.axis..=self.axis, [count, length.clone()]);
        }
        let mut order: Vec<usize> = (0..parted.len()).filter(|&axis| axis != self.axis).collect();
        order.insert(self.new_axis, self.axis);
        if order.iter().filter(|&&axis| parted[axis] != 1).is_sorted() {
            return Some([Move::reshaping(Some(from), &permuted(&parted, &order))?, Move::Nothing]);
        }
        Some([Move::reshaping(Some(from), &parted)?, Move::transposing(order)])
    }
}

fn stack(site: &Site) -> Option<Patch> {
    let stack = if site.node.op() == Op::Concat {
        Stack::of_split(site.node)
    } else {
        Stack::of_sequence(site.node)
    }?;
    let moves = site.need(stack.moves(), "the number of parts is not known")?;
    let is_one_for_one = moves[0].node_count() + moves[1].node_count() <= 1;
    let mut patch = if is_one_for_one { site.replacing(&stack.nodes) } else { site.fusing(&stack.nodes)? };
    let result = moves.iter().fold(Wire::from(stack.whole), |data, step| step.emit(&mut patch, data));
    site.giving(patch, result)
}
