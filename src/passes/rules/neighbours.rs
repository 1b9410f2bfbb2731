//! Steps from a node to the nodes and numbers next to it.

use crate::ir::{Node, Op, Use, Value};
use crate::ops::numbers::only_number;

/// A rule that looks at all readers of a value gives up beyond this many, so that work stays linear.
pub(crate) const MOST_READERS: usize = 64;

/// The node of the reader's own graph whose first output is the input in `slot`.
pub(crate) fn feeder<'m>(reader: Node<'m>, slot: usize) -> Option<Node<'m>> {
    let value = reader.input(slot)?;
    value.producer().filter(|node| node.graph() == reader.graph() && node.output(0) == Some(value))
}

/// [`feeder`], if it is of this operator.
pub(crate) fn fed_by<'m>(reader: Node<'m>, slot: usize, op: Op) -> Option<Node<'m>> {
    feeder(reader, slot).filter(|node| node.op() == op)
}

/// The only reader of the node's first output, if it is of this operator.
pub(crate) fn followed_by(node: Node<'_>, op: Op) -> Option<Node<'_>> {
    node.output(0)?.sole_reader().filter(|reader| reader.op() == op)
}

/// The other of a binary node's two inputs.
pub(crate) fn other_operand<'m>(node: Node<'m>, one: Value<'m>) -> Option<Value<'m>> {
    let (left, right) = (node.input(0)?, node.input(1)?);
    if left == one { Some(right) } else { (right == one).then_some(left) }
}

pub(crate) fn is_read(value: Option<Value>) -> bool {
    value.is_some_and(|value| !value.uses().is_empty())
}

/// Whether the value has few uses, all by nodes that pass the test.
pub(crate) fn is_read_only_by<'m>(value: Value<'m>, test: impl Fn(Node<'m>) -> bool) -> bool {
    let passes = |site: &Use| matches!(site, &Use::Input(node, _) if test(value.model().node(node)));
    value.uses().len() <= MOST_READERS && value.uses().iter().all(passes)
}

/// The number in `slot` of a binary node, if broadcasting it adds no axis to the other operand.
pub(crate) fn number_in(node: Node, slot: usize) -> Option<f64> {
    let (constant, other) = (node.input(slot)?, node.input(1 - slot)?);
    if node.inputs().len() != 2 || constant.rank() > other.rank().or(Some(0)) {
        return None;
    }
    only_number(constant.constant()?)
}

/// A commutative node as the slot of its variable operand, and the number in the other.
pub(crate) fn with_number(node: Node) -> Option<(usize, f64)> {
    [1, 0].into_iter().find_map(|slot| Some((1 - slot, number_in(node, slot)?)))
}
