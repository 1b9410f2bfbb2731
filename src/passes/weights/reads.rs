//! Finds the nodes that read a weight, also through a `Transpose` or a `Cast`, and what it is to each.
//!
//! Only learned weights bear rounding. A grid of anchors or a mask does not, so a weight must have one of the
//! roles here for every reader.

use super::refusal::Refusal;
use crate::ir::{ElementType, GraphId, Node, NodeId, Op, Use, Value};
use crate::ops::Call;

pub(super) struct Read {
    pub node: NodeId,
    pub graph: GraphId,
    pub slot: usize,
    /// The type in which the node gets the weight.
    pub element: ElementType,
    /// Whether the node gets the transpose of the weight, which is then a matrix.
    pub is_transposed: bool,
    pub role: Role,
    /// The axis of the stored weight whose slices may each have a scale.
    pub channel_axis: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// The matrix of a `MatMul` or a `Gemm`. The channels are the axis that is not summed.
    Product,
    /// The table of a `Gather`. The channels are its rows.
    Lookup,
    /// Any other weight of a layer.
    Layer,
}

/// Whether floats may have been quantized to this type.
pub(super) fn holds_codes(element: ElementType) -> bool {
    element != ElementType::Bool && element.bits().is_some_and(|bits| bits <= 8)
}

/// In the order of the nodes within each graph.
pub(super) fn all_of(weight: Value) -> Result<Vec<Read>, Refusal> {
    let model = weight.model();
    let (mut reads, mut views) = (Vec::new(), vec![(weight, false)]);
    while let Some((view, is_transposed)) = views.pop() {
        for &site in view.uses() {
            let Use::Input(reader, slot) = site else { return Err(Refusal::Output) };
            let (node, slot) = (model.node(reader), slot as usize);
            match view_made_by(node) {
                Some((next, transposes)) => views.push((next, is_transposed != transposes)),
                None => reads.push(read(node, slot, is_transposed)?),
            }
        }
    }
    reads.sort_by_key(|read| (read.graph, model.node(read.node).position()));
    // Rewriting a node for one of its reads would lose the other.
    match reads.windows(2).find(|pair| pair[0].node == pair[1].node) {
        Some(pair) => Err(unknown_role(model.node(pair[0].node))),
        None => Ok(reads),
    }
}

/// The node's result if that is the same weight in another form, and whether it is transposed.
fn view_made_by(node: Node<'_>) -> Option<(Value<'_>, bool)> {
    let result = node.output(0)?;
    match node.op() {
        Op::Identity => Some((result, false)),
        Op::Cast if result.element()?.is_float() => Some((result, false)),
        Op::Transpose if Call::of(node).permutation()? == [1, 0] => Some((result, true)),
        _ => None,
    }
}

fn read(node: Node, slot: usize, is_transposed: bool) -> Result<Read, Refusal> {
    if node.callee().is_some() {
        return Err(Refusal::Call);
    }
    let is_quantizer = |node: Node| matches!(node.op(), Op::QuantizeLinear | Op::DequantizeLinear);
    let looks_up_scales = node.op() == Op::Gather && node.successors().any(is_quantizer);
    if is_quantizer(node) || looks_up_scales {
        return Err(Refusal::Quantized);
    }
    let element = node.input(slot).and_then(Value::element);
    let ((role, axis), element) = role(node, slot).zip(element).ok_or_else(|| unknown_role(node))?;
    if role == Role::Lookup && is_transposed {
        return Err(unknown_role(node));
    }
    let channel_axis = if is_transposed { 1 - axis } else { axis };
    Ok(Read { node: node.id(), graph: node.graph().id(), slot, element, is_transposed, role, channel_axis })
}

fn unknown_role(node: Node) -> Refusal {
    Refusal::Reader(node.op_type().to_string())
}

/// With the channel axis of the input in that slot.
fn role(node: Node, slot: usize) -> Option<(Role, usize)> {
    let (call, rank) = (Call::of(node), node.input(slot)?.rank()?);
    let (last, rows) = (rank - 1, rank - 2);
    Some(match (node.op(), slot) {
        (Op::MatMul, 1) if rank == 2 => (Role::Product, 1),
        (Op::MatMul, 1) => (Role::Layer, last),
        (Op::MatMul, 0) if rank == 2 && is_plain_data(node.input(1)?) => (Role::Product, 0),
        (Op::MatMul, 0) => (Role::Layer, rows),
        (Op::Gemm, 1) if rank == 2 => (Role::Product, usize::from(!call.flag("transB"))),
        (Op::Gemm, 0) if rank == 2 => {
            let role = if is_plain_data(node.input(1)?) { Role::Product } else { Role::Layer };
            (role, usize::from(call.flag("transA")))
        }
        (Op::Gather, 0) => (Role::Lookup, call.axis(0)?),
        (Op::Conv | Op::DeformConv, 1) => (Role::Layer, 0),
        (Op::ConvTranspose, 1) => (Role::Layer, 1),
        (Op::LSTM | Op::GRU | Op::RNN, 1 | 2) => (Role::Layer, 1),
        (Op::Einsum, _) if node.inputs().len() > 1 => (Role::Layer, kept_axis(node, slot).unwrap_or(last)),
        (Op::Add, _) if adds_positions(node) => (Role::Layer, rows),
        _ => return None,
    })
}

/// Whether the right operand of a product can change sides with the weight on the left.
fn is_plain_data(operand: Value) -> bool {
    operand.rank().is_some() && !operand.is_weight() && operand.produced_by(Op::DequantizeLinear).is_none()
}

/// The last axis of an `Einsum`'s operand that is not summed.
fn kept_axis(einsum: Node, slot: usize) -> Option<usize> {
    let equation = einsum.attributes().string("equation")?.replace(' ', "");
    let (operands, result) = equation.split_once("->")?;
    let letters = operands.split(',').nth(slot)?;
    if Some(letters.len()) != einsum.input(slot)?.rank() {
        return None;
    }
    letters.rfind(|letter| result.contains(letter))
}

/// A position embedding is added just before a normalization.
fn adds_positions(add: Node) -> bool {
    let normalizes = |node: Node| matches!(node.op(), Op::LayerNormalization | Op::RMSNormalization);
    add.successors().any(normalizes)
}
