//! Nodes on which a runtime gives up: those that cannot run, and those whose sizes it infers wrongly.

use super::forms::{Fill, Form, Pad};
use super::shapes::matrix::einsum_widens;
use super::{Call, axis_in, infer};
use crate::ir::{Dim, Node, Op, Value};

/// Larger constants are not searched for a bad element.
const LARGEST_SEARCHED: u64 = 1 << 16;

/// Why the call fails whenever it runs, if that can be told.
pub(crate) fn failure(call: &Call) -> Option<String> {
    let outputs = match infer(call) {
        Ok(outputs) => outputs,
        Err(cause) => return Some(cause),
    };
    let result = outputs.first().and_then(|facts| facts.ty.shape());
    let cause = match call.op {
        Op::Div | Op::Mod if integers(call, 1)?.contains(&0) => "it divides an integer by 0",
        Op::Gather | Op::GatherElements | Op::ScatterElements if indexes_outside(call)? => {
            "an index is out of range"
        }
        Op::TopK if takes_too_many(call, result?)? => "it takes more elements than there are",
        Op::Conv | Op::ConvInteger | Op::QLinearConv if is_too_short(call)? => {
            "its input is shorter than its window"
        }
        Op::Conv | Op::ConvTranspose if differ(call.shape(2)?.first()?, result?.get(1)?) => {
            "its bias does not have one element for each channel"
        }
        Op::BatchNormalization | Op::InstanceNormalization
            if differ(call.shape(1)?.first()?, result?.get(1)?) =>
        {
            "its scale does not have one element for each channel"
        }
        Op::Gemm if !stretches(call.shape(2)?, result?) => "its bias does not broadcast to its result",
        Op::LayerNormalization | Op::RMSNormalization if !stretches(call.shape(1)?, result?) => {
            "its scale does not broadcast to its input"
        }
        Op::Max | Op::Mean | Op::Min | Op::Sum if call.opset < 8 && broadcasts(call, result?) => {
            "its inputs differ in shape, and it broadcasts only from opset 8"
        }
        Op::Pad if pads_from_nothing(call)? => "it repeats the elements of an empty axis",
        _ => return None,
    };
    Some(cause.to_owned())
}

fn integers(call: &Call, slot: usize) -> Option<Vec<i64>> {
    call.constant(slot).filter(|tensor| tensor.count() <= LARGEST_SEARCHED)?.ints()
}

fn differ(a: &Dim, b: &Dim) -> bool {
    a.known().zip(b.known()).is_some_and(|(a, b)| a != b)
}

fn stretches(from: &[Dim], to: &[Dim]) -> bool {
    let mut pairs = from.iter().rev().zip(to.iter().rev());
    from.len() <= to.len() && pairs.all(|(from, to)| *from == 1 || !differ(from, to))
}

fn broadcasts(call: &Call, result: &[Dim]) -> bool {
    let mut shapes = (0..call.inputs.len()).filter_map(|slot| call.shape(slot));
    shapes.any(|shape| shape.len() != result.len() || shape.iter().zip(result).any(|(a, b)| differ(a, b)))
}

fn indexes_outside(call: &Call) -> Option<bool> {
    let length = call.shape(0)?[call.axis(0)?].size()?;
    Some(integers(call, 1)?.into_iter().any(|index| axis_in(index, length as usize).is_none()))
}

fn takes_too_many(call: &Call, result: &[Dim]) -> Option<bool> {
    let axis = call.axis(-1)?;
    Some(result[axis].known()? > call.shape(0)?[axis].known()?)
}

fn is_too_short(call: &Call) -> Option<bool> {
    let (window, sizes) = (call.window()?, call.shape(0)?.get(2..)?);
    let mut axes = window.axes.iter().zip(sizes);
    Some(
        !window.auto_pad.starts_with("SAME")
            && axes.any(|(axis, size)| size.known().is_some() && !axis.fits(size)),
    )
}

fn pads_from_nothing(call: &Call) -> Option<bool> {
    let Pad { amounts, fill: Fill::Input(_) } = Pad::read(call)? else { return None };
    let mut axes = call.shape(0)?.iter().zip(amounts);
    Some(axes.any(|(size, (before, after))| *size == 0 && (before + after).is_at_least(1)))
}

/// Whether ONNX's shape inference, which runtimes apply when they load a model, may find a size for the
/// result that a run does not give.
pub(crate) fn misleads_onnx(node: Node) -> bool {
    if node.op() == Op::If {
        // Before opset 11, ONNX takes what either branch gives to be true of both.
        return node.opset() < 11 && branches_differ(node);
    }
    let Some(result) = node.output(0).map(Value::facts) else { return false };
    let call = &Call::of(node);
    let is_disputed = || {
        let mut axes = call.shape(0).into_iter().flatten().zip(result.ty.shape().into_iter().flatten());
        axes.any(|(before, after)| before.known().is_some() && after.known().is_none())
    };
    let has_constant_operands =
        || call.inputs.iter().skip(1).flatten().all(|facts| facts.constant().is_some());
    match call.op {
        // It takes a letter's first size, even if that is 1.
        Op::Einsum => einsum_widens(call),
        // It rounds up beside `auto_pad` too.
        Op::AveragePool | Op::LpPool | Op::MaxPool => {
            let pads_itself = call.attributes.string("auto_pad").is_some_and(|mode| mode != "NOTSET");
            let is_fixed = |shape: &[Dim]| shape.iter().skip(2).any(|size| size.known().is_some());
            is_disputed() || pads_itself && call.flag("ceil_mode") && call.shape(0).is_some_and(is_fixed)
        }
        // It refuses a -1 beside a 0, which ONNX Runtime runs.
        Op::Reshape if call.flag("allowzero") => {
            let target = call.partly_known_list("shape").unwrap_or_default();
            target.contains(&Dim::from(-1)) && target.contains(&Dim::from(0))
        }
        // It keeps the axis beside a `split`, where ONNX Runtime drops it.
        Op::SplitToSequence => {
            let has_one_length = call.input(1).is_some() && call.shape(1).is_none_or(<[Dim]>::is_empty);
            has_one_length && call.int("keepdims", 1) == 0
        }
        Op::ConvTranspose => is_disputed() && call.window().is_some(),
        Op::Resize | Op::Slice | Op::Upsample => is_disputed() && has_constant_operands(),
        Op::Range => {
            call.constant(0).is_some() && has_constant_operands() && result.ty.fixed_shape().is_none()
        }
        _ => false,
    }
}

/// Whether the branches of an `If` give different shapes.
pub(crate) fn branches_differ(node: Node) -> bool {
    let Some((then, otherwise)) = node.subgraph("then_branch").zip(node.subgraph("else_branch")) else {
        return false;
    };
    then.outputs().zip(otherwise.outputs()).any(|(a, b)| !look_alike(a.shape(), b.shape()))
}

/// Whether two shapes have the same rank and the same numbers.
fn look_alike(a: Option<&[Dim]>, b: Option<&[Dim]>) -> bool {
    let numbers = |shape: &[Dim]| shape.iter().map(Dim::known).collect::<Vec<_>>();
    a.map(numbers) == b.map(numbers)
}
