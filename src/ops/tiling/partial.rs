//! The node that computes some rows of an operator's output from just the rows that those need.

use super::{Obstacle, Reach, Rows, UNKNOWN_OPERANDS};
use crate::ir::{Attributes, Dim, Node, Op, Tensor, Value};
use crate::ops::forms::{Extent, Fill, Form, Pad, Resize, Slice};
use crate::ops::{self, AliasRule, Call, Follows, WindowAxis, flat_pads};

pub(crate) struct PartialNode {
    pub op: Op,
    pub attributes: Attributes,
    /// Constants by slot, which take the place of all inputs but the first. `None` if the inputs stay.
    pub operands: Option<Vec<(usize, Tensor)>>,
    /// The rows to keep, if the node gives more than were asked for.
    pub crop: Option<Rows>,
}

/// What differs between a partial node and the whole one.
#[derive(Clone, Debug)]
pub(super) enum Change {
    Nothing,
    /// The pads of a convolution or a pool. It holds the window along each spatial axis.
    Window(Vec<WindowAxis>),
    TransposedWindow(Vec<WindowAxis>),
    Resize(Resize),
    Pad(Pad),
    Slice(Slice),
    /// The target of a `Reshape` or an `Expand`.
    Target(Op, Vec<i64>),
}

impl Change {
    /// `follows` is how the axis follows input 0.
    pub fn of(node: Node, axis: usize, follows: &Follows) -> Result<Change, Obstacle> {
        let call = Call::of(node);
        let output = node.output(0).ok_or(UNKNOWN_OPERANDS)?;
        let shape = output.shape().ok_or(UNKNOWN_OPERANDS)?;
        let change = match (call.op, follows) {
            (Op::SpaceToDepth, _) => Some(Change::Nothing),
            (_, Follows::Window { .. }) => Some(Change::Window(windows(output)?)),
            (_, Follows::TransposedWindow { .. }) => Some(Change::TransposedWindow(windows(output)?)),
            (_, Follows::Padded { .. }) => Pad::read(&call).filter(is_fixed_pad).map(Change::Pad),
            (_, Follows::Offset { .. }) => Slice::read(&call).filter(is_fixed_slice).map(Change::Slice),
            (Op::Resize | Op::Upsample, _) => Resize::read(&call).filter(is_fixed_resize).map(Change::Resize),
            (Op::Expand, _) => expand_target(&call, shape).map(|target| Change::Target(Op::Expand, target)),
            _ if needs_a_target(node) => {
                Some(Change::Target(Op::Reshape, reshape_target(&call, shape, axis, follows)?))
            }
            _ => Some(Change::Nothing),
        };
        change.ok_or(UNKNOWN_OPERANDS)
    }

    /// The node for these rows of `axis`, whose cut inputs hold the rows `read`.
    pub fn apply(
        &self,
        node: Node,
        axis: usize,
        reach: &Reach,
        rows: &Rows,
        read: &Rows,
    ) -> Result<PartialNode, Obstacle> {
        let mut partial = PartialNode::like(node);
        let reached = reach.of(rows);
        let (before, after) = (read.start - reached.start, reached.end - read.end);
        match self.clone() {
            Change::Nothing => {}
            Change::Window(axes) => {
                partial.set_pads(&axes, axis, (before, after.min(axes[axis - 2].pad_after)))
            }
            Change::TransposedWindow(axes) => partial.crop_by_pads(&axes, axis, rows, read),
            Change::Resize(mut resize) => {
                let given = read.start * reach.over..read.end * reach.over;
                let index = resize.axes.iter().position(|&named| named == axis);
                if let (Extent::Sizes(sizes), Some(index)) = (&mut resize.extent, index) {
                    sizes[index] = (given.end - given.start).into();
                    partial = PartialNode::spelling(&resize, node)?;
                }
                partial.crop = (given != *rows).then(|| rows.start - given.start..rows.end - given.start);
            }
            Change::Pad(mut pad) => {
                pad.amounts[axis] = (before.into(), after.into());
                partial = PartialNode::spelling(&pad, node)?;
            }
            Change::Slice(mut slice) => {
                for along in slice.axes.iter_mut().filter(|along| along.axis == axis) {
                    (along.start, along.end) = (0.into(), (read.end - read.start).into());
                }
                partial = PartialNode::spelling(&slice, node)?;
            }
            Change::Target(op, mut target) => {
                // Along a bounded axis, the target takes the size that the piece turns out to have.
                if node.output(0).and_then(Value::shape).is_some_and(|shape| shape[axis].known().is_some()) {
                    target[axis] = rows.end - rows.start;
                }
                let operands = Some(vec![(1, Tensor::vector(target))]);
                partial = PartialNode { op, attributes: Attributes::default(), operands, crop: None };
            }
        }
        Ok(partial)
    }
}

impl PartialNode {
    /// The node as it is.
    pub fn like(node: Node) -> PartialNode {
        PartialNode { op: node.op(), attributes: node.attributes().clone(), operands: None, crop: None }
    }

    /// The form, in the opset of `node`.
    pub(super) fn spelling(form: &impl Form, node: Node) -> Result<PartialNode, Obstacle> {
        let spelling = form.spell(node.opset()).map_err(|_| UNKNOWN_OPERANDS)?;
        let operands = Some(spelling.constants);
        Ok(PartialNode { op: spelling.op, attributes: spelling.attributes, operands, crop: None })
    }

    fn set_pads(&mut self, axes: &[WindowAxis], axis: usize, own: (i64, i64)) {
        let mut amounts: Vec<_> = axes.iter().map(|axis| (axis.pad_before, axis.pad_after)).collect();
        amounts[axis - 2] = own;
        self.attributes.remove("auto_pad");
        self.attributes.set("pads", flat_pads(&amounts));
    }

    /// A transposed convolution's pads crop its result, and `output_padding` extends it.
    fn crop_by_pads(&mut self, axes: &[WindowAxis], axis: usize, rows: &Rows, read: &Rows) {
        let along = axes[axis - 2];
        let first = read.start * along.stride - along.pad_before;
        let end = (read.end - 1) * along.stride - along.pad_before + along.extent();
        self.set_pads(axes, axis, (rows.start - first, (end - rows.end).max(0)));
        let mut extension = self.attributes.ints("output_padding").unwrap_or_default().to_vec();
        extension.resize(axes.len(), 0);
        extension[axis - 2] = (rows.end - end).max(0);
        self.attributes.set("output_padding", extension);
    }
}

/// Whether the node reshapes in a way that depends on the sizes, so that a piece needs a `Reshape` of its own.
pub(crate) fn needs_a_target(node: Node) -> bool {
    let reshapes = ops::alias_rule(node.op()) == AliasRule::Reshapes && !ops::is_elementwise(node.op());
    let names_axes = || Call::of(node).int_list("axes").flatten().is_some_and(|axes| !axes.is_empty());
    reshapes && !(matches!(node.op(), Op::Squeeze | Op::Unsqueeze) && names_axes())
}

/// The window along each spatial axis.
fn windows(output: Value) -> Result<Vec<WindowAxis>, Obstacle> {
    let window = |axis| match ops::follows(output, axis)?.first() {
        Some(Follows::Window { window, .. } | Follows::TransposedWindow { window, .. }) => Ok(*window),
        Some(Follows::Mixed { reason, .. }) => Err(*reason),
        _ => Err(super::NOT_FIXED),
    };
    (2..output.rank().unwrap_or(0)).map(window).collect()
}

fn is_fixed_pad(pad: &Pad) -> bool {
    pad.fixed_amounts().is_some() && pad.fill != Fill::Computed
}

fn is_fixed_slice(slice: &Slice) -> bool {
    slice.axes.iter().all(|along| along.start.known().is_some() && along.end.known().is_some())
}

fn is_fixed_resize(resize: &Resize) -> bool {
    match &resize.extent {
        Extent::Sizes(sizes) => sizes.iter().all(|size| size.known().is_some()),
        extent => *extent != Extent::Unknown,
    }
}

fn expand_target(call: &Call, output: &[Dim]) -> Option<Vec<i64>> {
    let input = call.shape(0)?;
    let given = |axis: usize| input.get((axis + input.len()).checked_sub(output.len())?);
    let entry = |(axis, size): (usize, &Dim)| size.known().or((given(axis) == Some(size)).then_some(1));
    output.iter().enumerate().map(entry).collect()
}

/// A target that needs no shape arithmetic, and that holds for an empty piece too: there a -1 beside
/// a dimension of 0 would be ambiguous.
fn reshape_target(
    call: &Call,
    output: &[Dim],
    split: usize,
    follows: &Follows,
) -> Result<Vec<i64>, Obstacle> {
    let input = call.shape(0).ok_or(UNKNOWN_OPERANDS)?;
    let entry = |(axis, size): (usize, &Dim)| match size.known() {
        Some(size) => size,
        None if input.get(axis) == Some(size) && (Some(axis) == follows.axis()) == (axis == split) => 0,
        None => -1,
    };
    let target: Vec<i64> = output.iter().enumerate().map(entry).collect();
    let open = target.iter().filter(|&&entry| entry <= 0).count();
    if open > 1 && target.contains(&-1) {
        return Err("the shape of its pieces would have to be computed during the run");
    }
    Ok(target)
}
