//! The node that computes some rows of an operator's output from just the rows that those need.

use super::{Obstacle, Rows, Tiling, UNKNOWN_OPERANDS};
use crate::ir::{Attributes, Dim, Node, Op, Value};
use crate::ops::forms::{self, Form as _};
use crate::ops::{self, AliasRule, Call, Follows, WindowAxis, axis_in, flat_pads};

/// The sizes that a `Resize` gives, and the index of the split axis among them.
pub(super) type TargetSizes = (Vec<i64>, usize);

/// How a piece differs from the whole node.
#[derive(Clone, Debug)]
pub(super) enum Form {
    Same,
    /// A convolution or a pool, with every pad spelled out.
    Window(Vec<WindowAxis>),
    /// A transposed convolution.
    Spread(Vec<WindowAxis>),
    /// A `Resize`, with its sizes, unless it has scales.
    Scaled {
        sizes: Option<TargetSizes>,
    },
    /// The amounts before and after each axis.
    Padded(Vec<(i64, i64)>),
    /// The start, end, axis and step of each cut.
    Sliced(Vec<[i64; 4]>),
    /// The target shape.
    Reshaped(Vec<i64>),
    /// The target shape.
    Expanded(Vec<i64>),
}

impl Form {
    /// `follows` is how the axis follows input 0.
    pub fn of(node: Node, axis: usize, follows: &Follows) -> Result<Form, Obstacle> {
        let call = Call::of(node);
        let output = node.output(0).ok_or(UNKNOWN_OPERANDS)?;
        let shape = output.shape().ok_or(UNKNOWN_OPERANDS)?;
        let is_reshape = ops::alias_rule(call.op) == AliasRule::Reshapes && !ops::is_elementwise(call.op);
        let form = match (call.op, follows) {
            (Op::SpaceToDepth, _) => Some(Form::Same),
            (_, Follows::Window { .. }) => Some(Form::Window(windows(output)?)),
            (_, Follows::TransposedWindow { .. }) => Some(Form::Spread(windows(output)?)),
            (_, Follows::Padded { .. }) => {
                forms::Pad::read(&call).and_then(|it| it.fixed_amounts()).map(Form::Padded)
            }
            (_, Follows::Offset { .. }) => slices(&call).map(Form::Sliced),
            (Op::Resize | Op::Upsample, _) => Some(Form::Scaled { sizes: target_sizes(&call, axis)? }),
            (Op::Expand, _) => expand_target(&call, shape).map(Form::Expanded),
            (Op::Squeeze | Op::Unsqueeze, _) if names_axes(&call) => Some(Form::Same),
            _ if is_reshape => Some(Form::Reshaped(reshape_target(&call, shape, axis, follows)?)),
            _ => Some(Form::Same),
        };
        form.ok_or(UNKNOWN_OPERANDS)
    }
}

/// The window along each spatial axis.
fn windows(output: Value) -> Result<Vec<WindowAxis>, Obstacle> {
    let window = |axis| match ops::follows(output, axis)?.first() {
        Some(Follows::Window { window, .. } | Follows::TransposedWindow { window, .. }) => Ok(*window),
        Some(Follows::Mixed { reason, .. }) => Err(*reason),
        _ => Err(UNKNOWN_OPERANDS),
    };
    (2..output.rank().unwrap_or(0)).map(window).collect()
}

fn slices(call: &Call) -> Option<Vec<[i64; 4]>> {
    let axes = forms::Slice::read(call)?.axes;
    axes.iter().map(|it| Some([it.start.known()?, it.end.known()?, it.axis as i64, it.step])).collect()
}

fn names_axes(call: &Call) -> bool {
    call.int_list("axes").flatten().is_some_and(|axes| !axes.is_empty())
}

/// `None` if the node gives scales, or leaves the axis alone.
fn target_sizes(call: &Call, axis: usize) -> Result<Option<TargetSizes>, Obstacle> {
    let rank = call.shape(0).ok_or(UNKNOWN_OPERANDS)?.len();
    let index = match call.attributes.ints("axes") {
        Some(axes) => axes.iter().position(|&named| axis_in(named, rank) == Some(axis)),
        None => Some(axis),
    };
    let Some(index) = index else { return Ok(None) };
    let sizes = call.int_list("sizes").ok_or(UNKNOWN_OPERANDS)?.unwrap_or_default();
    Ok((index < sizes.len()).then_some((sizes, index)))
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

pub(crate) struct Piece {
    pub op: Op,
    pub attributes: Attributes,
    /// Input slots that get these integers, or nothing, in place of the whole node's input.
    pub operands: Vec<(usize, Option<Vec<i64>>)>,
    /// The rows to keep, if the node gives more than were asked for.
    pub crop: Option<Rows>,
}

impl Tiling {
    /// The node for these rows of `axis`, whose cut inputs hold the rows that [`Tiling::needs`] names.
    pub fn piece(&self, node: Node, axis: usize, rows: &Rows) -> Piece {
        let attributes = node.attributes().clone();
        let mut piece = Piece { op: node.op(), attributes, operands: Vec::new(), crop: None };
        let read = self.needs(rows);
        let overhang = (read.start - self.reach.start(rows.start), self.reach.end(rows.end) - read.end);
        let sized = |target: &[i64]| {
            let mut target = target.to_vec();
            if !self.is_bounded {
                target[axis] = rows.end - rows.start;
            }
            Some(target)
        };
        match &self.form {
            Form::Same => {}
            Form::Window(axes) => {
                piece.set_pads(axes, axis, (overhang.0, overhang.1.min(axes[axis - 2].pad_after)));
            }
            Form::Spread(axes) => piece.spread(axes, axis, rows, &read),
            Form::Scaled { sizes } => {
                let given = read.start * self.reach.over..read.end * self.reach.over;
                if let Some((mut sizes, index)) = sizes.clone() {
                    sizes[index] = given.end - given.start;
                    piece.operands.push((3, Some(sizes)));
                }
                piece.crop = (given != *rows).then(|| rows.start - given.start..rows.end - given.start);
            }
            Form::Padded(amounts) => {
                let mut amounts = amounts.clone();
                amounts[axis] = overhang;
                piece.set_list(node.opset() < 11, "pads", 1, flat_pads(&amounts));
                piece.operands.push((3, None));
            }
            Form::Sliced(cuts) => {
                let own = |&cut: &[i64; 4]| match cut {
                    [.., along, step] if along == axis as i64 => [0, read.end - read.start, along, step],
                    _ => cut,
                };
                let is_old = node.opset() < 10;
                let names = ["starts", "ends", "axes", "steps"].into_iter().take(if is_old { 3 } else { 4 });
                for (index, name) in names.enumerate() {
                    piece.set_list(is_old, name, index + 1, cuts.iter().map(|cut| own(cut)[index]).collect());
                }
            }
            Form::Reshaped(target) => {
                (piece.op, piece.attributes) = (Op::Reshape, Attributes::default());
                piece.operands.push((1, sized(target)));
            }
            Form::Expanded(target) => piece.operands.push((1, sized(target))),
        }
        piece
    }
}

impl Piece {
    fn set_list(&mut self, is_attribute: bool, name: &str, slot: usize, list: Vec<i64>) {
        if is_attribute {
            self.attributes.set(name, list);
        } else {
            self.attributes.remove(name);
            self.operands.push((slot, Some(list)));
        }
    }

    fn set_pads(&mut self, axes: &[WindowAxis], axis: usize, own: (i64, i64)) {
        let mut amounts: Vec<_> = axes.iter().map(|axis| (axis.pad_before, axis.pad_after)).collect();
        amounts[axis - 2] = own;
        self.attributes.remove("auto_pad");
        self.attributes.set("pads", flat_pads(&amounts));
    }

    /// A transposed convolution's pads crop its result, and `output_padding` extends it.
    fn spread(&mut self, axes: &[WindowAxis], axis: usize, rows: &Rows, read: &Rows) {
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
