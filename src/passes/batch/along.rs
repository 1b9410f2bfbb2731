//! Leaves a node as it is, with the items along an axis whose positions it keeps apart.

use super::builder::{Builder, Results};
use crate::analysis::items::Items;
use crate::edit::Wire;
use crate::ir::{Dim, Node, Op, Value};
use crate::ops::forms::{Extent, Form, Resize};
use crate::ops::{self, Follows};

/// Where a node needs the items of each input slot, and leaves those of each output slot.
struct Places {
    inputs: Vec<Items>,
    outputs: Vec<Items>,
}

/// Takes an axis on which some input has its items already. No large value is repeated for it.
pub(super) fn where_they_are(builder: &mut Builder) -> Option<Results> {
    let (node, state) = (builder.node(), builder.state);
    if works_on_elements(node) && node.inputs().skip(1).flatten().all(|input| !state.is_batched(input)) {
        let items =
            Some(state.items(node.input(0)?)).filter(|&own| own != Items::Shared).unwrap_or(Items::Stacked);
        let copy = builder.rebuild(|slot, _| if slot == 0 { items } else { Items::Shared })?;
        return Some(builder.all_outputs(copy, items));
    }
    let is_cheap = |places: &Places| {
        let inputs = || node.inputs().zip(&places.inputs).filter_map(|(input, &place)| Some((input?, place)));
        let repeats_much = |(input, place): (Value, Items)| match (state.items(input), place) {
            (Items::Shared, Items::Along(axis)) => input.shape().is_none_or(|shape| shape[axis] != 1),
            _ => false,
        };
        let stays = |(input, place): (Value, Items)| place != Items::Shared && state.items(input) == place;
        inputs().any(stays) && !inputs().any(repeats_much)
    };
    let places = choices(builder).into_iter().find(is_cheap)?;
    build(builder, &places)
}

pub(super) fn any_axis(builder: &mut Builder) -> Option<Results> {
    let places = choices(builder).into_iter().next()?;
    build(builder, &places)
}

/// Whether the node works on each element of its first input by itself, whatever the shape.
fn works_on_elements(node: Node) -> bool {
    match node.op() {
        Op::Bernoulli | Op::CastLike | Op::Dropout | Op::RandomNormalLike | Op::RandomUniformLike => true,
        Op::QuantizeLinear | Op::DequantizeLinear => {
            let scales = node.input(1).and_then(Value::shape);
            scales.is_some_and(|shape| shape.len() < 2 && Dim::product(shape) == 1)
                && node.attribute("block_size").is_none()
        }
        op => ops::is_elementwise(op) && node.inputs().skip(1).flatten().all(|other| other.rank() == Some(0)),
    }
}

fn choices(builder: &Builder) -> Vec<Places> {
    let (node, state) = (builder.node(), builder.state);
    let rank = node.output(0).and_then(Value::rank).unwrap_or(0);
    let mapped = (0..rank).filter_map(|axis| by_axis_map(builder, axis));
    let has_all_items = |places: &Places| {
        let mut inputs = node.inputs().zip(&places.inputs);
        inputs.all(|(input, &place)| {
            place != Items::Shared || input.is_none_or(|input| !state.is_batched(input))
        })
    };
    by_definition(node).into_iter().chain(mapped).filter(has_all_items).collect()
}

fn by_definition(node: Node) -> Option<Places> {
    let axes = ops::batch_axes(node)?;
    let place =
        |slot| axes.inputs.iter().find(|it| it.0 == slot).map_or(Items::Shared, |it| Items::Along(it.1));
    let inputs = (0..node.inputs().len()).map(place).collect();
    Some(Places { inputs, outputs: axes.outputs.iter().map(|&axis| Items::Along(axis)).collect() })
}

/// With the items along this axis of the first output.
fn by_axis_map(builder: &Builder, axis: usize) -> Option<Places> {
    let node = builder.node();
    let output = node.output(0)?;
    let is_single = output.shape()?[axis] == 1;
    let outputs_are_alike = match node.op() {
        Op::Split | Op::LayerNormalization => true,
        Op::Attention if axis == 0 => true,
        _ => node.outputs().flatten().count() == 1,
    };
    // The target of an `Expand` holds the size, and only a 1 there suits any other.
    if !outputs_are_alike
        || ops::alias_rule(node.op()) == ops::AliasRule::Reshapes
        || node.op() == Op::Expand && !is_single
    {
        return None;
    }
    let place = |(slot, follows): (usize, Follows)| match follows {
        Follows::Whole | Follows::Broadcast(_) => Some(Items::Shared),
        Follows::Same(_)
            if is_single && is_broadcast(node, slot) && !builder.state.is_batched(node.input(slot)?) =>
        {
            Some(Items::Shared)
        }
        Follows::Same(axis) => Some(Items::Along(axis)),
        _ => None,
    };
    let inputs: Vec<Items> =
        ops::follows(output, axis).ok()?.into_iter().enumerate().map(place).collect::<Option<_>>()?;
    Some(Places { inputs, outputs: vec![Items::Along(axis); node.outputs().len()] })
}

/// Whether an axis of size 1 in this input serves every position of the output's.
fn is_broadcast(node: Node, slot: usize) -> bool {
    match node.op() {
        Op::MatMul => true,
        Op::PRelu | Op::LayerNormalization | Op::RMSNormalization => slot > 0,
        Op::Gemm => slot == 2,
        Op::Attention => slot == 3,
        Op::Max | Op::Mean | Op::Min | Op::Sum => ops::forms::variadics_broadcast(node),
        op => ops::broadcasts(op),
    }
}

fn build(builder: &mut Builder, places: &Places) -> Option<Results> {
    let node = builder.node();
    let mut inputs = builder.inputs(|slot, _| places.inputs[slot])?;
    if let (Some(resize), Items::Along(axis)) = (Resize::of(node), places.outputs[0])
        && let Some(index) = resize.axes.iter().position(|&named| named == axis)
        && let Extent::Sizes(_) = resize.extent
    {
        if let Some(scaling) = by_whole_factors(node, &resize) {
            let copy = builder.patch.respell(node, &scaling, inputs[0]?);
            return Some(builder.all_outputs(copy, places.outputs[0]));
        }
        let sizes: &mut Option<Wire> = inputs.get_mut(ops::Call::of(node).slot_named("sizes")?)?;
        let factors = builder.count_among_ones(resize.axes.len(), index);
        *sizes = Some(builder.op(Op::Mul, [(*sizes)?, factors]));
    }
    let copy = builder.patch.rebuild(node, inputs);
    Some(places.outputs.iter().enumerate().map(|(slot, &items)| (copy.output(slot), items)).collect())
}

/// The same `Resize` with scales in place of sizes, which then needs no count of the items.
fn by_whole_factors(node: Node, resize: &Resize) -> Option<Resize> {
    let (from, to) = (node.input(0)?.shape()?, node.output(0)?.shape()?);
    let factor = |&axis: &usize| {
        let (from, to) = (from[axis].size()?, to[axis].size()?);
        (from > 0 && to.is_multiple_of(from) && to < 1 << f32::MANTISSA_DIGITS).then(|| (to / from) as f32)
    };
    let scales = resize.axes.iter().map(factor).collect::<Option<_>>()?;
    Some(Resize { extent: Extent::Scales(scales), ..resize.clone() })
}
