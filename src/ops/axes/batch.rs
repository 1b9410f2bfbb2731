//! The batch axes of operators that have no axis map, or whose map speaks only of their first output.

use crate::ir::{Node, Op, Value};
use crate::ops::forms::{Extent, Form, Resize};
use crate::ops::{Call, axis_in};

/// Axes along which a node works on each position by itself.
pub(crate) struct BatchAxes {
    /// Slots and their axes. All positions share the other inputs.
    pub inputs: Vec<(usize, usize)>,
    /// An axis for each output slot.
    pub outputs: Vec<usize>,
}

/// ONNX Runtime's operators whose first input and output lead with the batch.
const IN_MICROSOFT_DOMAIN: &[&str] = &[
    "BiasGelu",
    "FastGelu",
    "FusedConv",
    "Gelu",
    "MatMulNBits",
    "QLinearAveragePool",
    "QLinearConv",
    "QLinearGlobalAveragePool",
    "QLinearLeakyRelu",
    "QLinearSigmoid",
    "QuickGelu",
];

pub(crate) fn batch_axes(node: Node) -> Option<BatchAxes> {
    let call = Call::of(node);
    let leading = |slots: &[usize]| {
        let inputs = slots.iter().map(|&slot| (slot, 0)).collect();
        Some(BatchAxes { inputs, outputs: vec![0; node.outputs().len()] })
    };
    let has_rows = node.output(0).and_then(Value::rank) >= Some(2);
    let leads_like_result = |slot: usize| {
        let (own, result) = (call.shape(slot), node.output(0).and_then(Value::shape));
        own.zip(result)
            .is_some_and(|(own, result)| own.len() == result.len() && own.first() == result.first())
    };
    match node.op() {
        Op::GRU | Op::LSTM | Op::RNN if call.flag("layout") => leading(&[0, 4, 5, 6]),
        Op::GRU | Op::LSTM | Op::RNN => {
            Some(BatchAxes { inputs: vec![(0, 1), (4, 0), (5, 1), (6, 1)], outputs: vec![2, 1, 1] })
        }
        Op::Col2Im | Op::Multinomial | Op::STFT => leading(&[0]),
        Op::GridSample => leading(&[0, 1]),
        Op::DeformConv => leading(&[0, 2, 4]),
        Op::TopK if call.axis(-1)? > 0 => leading(&[0]),
        Op::Tile if call.list("repeats")??.first().is_some_and(|times| *times == 1) => leading(&[0]),
        Op::GatherElements if call.axis(0)? > 0 && leads_like_result(0) => leading(&[0, 1]),
        Op::MeanVarianceNormalization if !call.axes(call.shape(0)?.len())??.contains(&0) => leading(&[0]),
        Op::Resize if leads_like_result(0) && keeps_first_axis(&Resize::read(&call)?) => leading(&[0]),
        Op::Other if has_rows => {
            let name = &node.foreign().filter(|foreign| foreign.domain == "com.microsoft")?.name;
            match &*name.to_string_lossy() {
                "FusedConv" if call.input(3).is_some() => leading(&[0, 3]),
                "QGemm" if !call.flag("transA") && call.shape(6).is_none_or(|bias| bias.len() < 2) => {
                    leading(&[0])
                }
                "QLinearAdd" | "QLinearMul" => {
                    let rank = node.output(0)?.rank()?;
                    let full: Vec<usize> =
                        [0, 3].into_iter().filter(|&slot| leads_like_result(slot)).collect();
                    let is_short = |slot: usize| call.shape(slot).is_some_and(|shape| shape.len() < rank);
                    let lines_up = [0, 3].into_iter().all(|slot| full.contains(&slot) || is_short(slot));
                    if lines_up { leading(&full) } else { None }
                }
                "QLinearConcat" if axis_in(call.int("axis", 0), call.shape(2)?.len())? > 0 => {
                    leading(&Vec::from_iter((2..call.inputs.len()).step_by(3)))
                }
                name if IN_MICROSOFT_DOMAIN.contains(&name) => leading(&[0]),
                _ => None,
            }
        }
        _ => None,
    }
}

/// Whether position `i` of the first axis reads position `i`, given that the size stays.
fn keeps_first_axis(resize: &Resize) -> bool {
    let index = resize.axes.iter().position(|&axis| axis == 0);
    let has_unit_scale = match (&resize.extent, index) {
        (_, None) => return true,
        (Extent::Scales(scales), Some(index)) => scales[index] == 1.0,
        (Extent::Sizes(_), _) => resize.policy() == "stretch",
        (Extent::Unknown, _) => false,
    };
    let is_in_place = match resize.coordinates() {
        "tf_crop_and_resize" => false,
        // It looks half a position further.
        "tf_half_pixel_for_nn" => resize.mode() == "nearest" && resize.rounding().ends_with("floor"),
        _ => true,
    };
    has_unit_scale && is_in_place
}
