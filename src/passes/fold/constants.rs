//! Turns values that are the same on every run into weights, unless the file would suffer.

use bytes::Bytes;

use crate::analysis::filled::filler;
use crate::edit::Patch;
use crate::ir::{Attributes, Bounds, ElementType, Facts, Node, Notes, Op, Tensor, Text, Value};
use crate::ops;
use crate::passes::rules::{Action, MOST_COPIED_BYTES, Rule, Site};

/// A larger result is written only in place of as many bytes.
const DEFAULT_LIMIT: u64 = 1 << 20;
/// A larger weight was stored in a narrow type on purpose.
const LARGEST_WIDENED_WEIGHT: u64 = 1 << 10;

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "constant",
        summary: "A dense `Constant` becomes a weight",
        action: Action::Exact(&[Op::Constant], constant),
    },
    Rule {
        name: "evaluate",
        summary: "A result that follows from weights and shapes becomes a weight",
        action: Action::Exact(&[], evaluate),
    },
    Rule {
        name: "fill",
        summary: "Elementwise work on scalars and a `ConstantOfShape`, or an expanded weight, is done before broadcasting",
        action: Action::Exact(&[], fill),
    },
];

fn constant(site: &Site) -> Option<Patch> {
    let (node, output) = (site.node, site.node.output(0)?);
    site.require(node.attribute("sparse_value").is_none(), "it is sparse")?;
    let mut tensor = output.constant().cloned().or_else(|| ops::evaluate(&site.call(), u64::MAX)?.pop())?;
    if let Some(of_node) = &node.spec().notes {
        let mut notes = tensor.label().map_or_else(Notes::default, |(_, own)| own.clone());
        if notes.doc.is_empty() {
            notes.doc = of_node.doc.clone();
        }
        if notes.metadata.is_empty() {
            notes.metadata = of_node.metadata.clone();
        }
        tensor = tensor.labelled(Text::EMPTY, notes);
    }
    Some(as_weights(node, vec![(output, tensor)]))
}

fn evaluate(site: &Site) -> Option<Patch> {
    let node = site.node;
    let read = || node.outputs().flatten().filter(|output| !output.uses().is_empty());
    let has_weights_only = node.inputs().flatten().all(is_fixed_weight) && !node.has_subgraphs();
    if !has_weights_only && read().all(|output| known(output).is_none())
        || matches!(node.op(), Op::Constant | Op::DeviceCopy | Op::Other)
        || read().next().is_none()
    {
        return None;
    }
    site.require(ops::is_pure(node), "it is random, or holds an unknown operator")?;
    if let Some(patch) = forward_weight(node) {
        return Some(patch);
    }
    require_weights_stay_narrow(site)?;
    let (allowance, too_large) = allowance(node, site.options.fold_limit.unwrap_or(DEFAULT_LIMIT));
    let results: Vec<(Value, Tensor)> = if !has_weights_only || read().all(|output| known(output).is_some()) {
        read().filter_map(|output| Some((output, known(output)?))).collect()
    } else {
        let sizes = node.outputs().flatten().filter_map(|output| output.ty().max_bytes(&Bounds::new()));
        site.require(sizes.fold(0, u64::saturating_add) <= allowance, too_large)?;
        let tensors = site.need(ops::evaluate(&site.call(), allowance), "no kernel computes it exactly")?;
        node.outputs().zip(tensors).filter_map(|(output, tensor)| Some((output?, tensor))).collect()
    };
    site.require(results.iter().map(|(_, tensor)| tensor.byte_size()).sum::<u64>() <= allowance, too_large)?;
    let tensors: Vec<Tensor> = results.iter().map(|(_, tensor)| tensor.clone()).collect();
    let mut patch = as_weights(node, results);
    if has_weights_only && !ops::runtimes_agree_on(&site.call(), &tensors) {
        patch.change_rounding();
    }
    Some(patch)
}

/// The most bytes that the node's results may have as weights, and why no more.
fn allowance(node: Node, limit: u64) -> (u64, &'static str) {
    let is_large_and_stays =
        |weight: Value| weight.stored_bytes() > MOST_COPIED_BYTES && freed_share(weight).is_none();
    let freed = node.inputs().flatten().filter_map(freed_share).sum();
    if node.inputs().flatten().any(is_large_and_stays) {
        return (
            MOST_COPIED_BYTES.min(limit).max(freed),
            "it would store a weight twice that is needed elsewhere",
        );
    }
    (limit.max(freed), "the result is over --fold-limit, and larger than the weights that it would replace")
}

fn fill(site: &Site) -> Option<Patch> {
    let node = site.node;
    let mut tensors =
        node.inputs().flatten().filter(|&input| !is_fixed_weight(input) || input.rank() != Some(0));
    let spreader = tensors.next()?.producer().filter(|spreader| spreader.graph() == node.graph())?;
    let pattern = spread_by(spreader)?;
    if tensors.next().is_some()
        || !ops::is_elementwise(node.op())
        || !ops::is_pure(node)
        || node.outputs().len() != 1
    {
        return None;
    }
    require_weights_stay_narrow(site)?;
    let operand = Facts::from(pattern);
    let mut call = site.call();
    let slot = node.inputs().position(|input| input == spreader.output(0))?;
    // The second input of a `CastLike` lends only its type.
    if slot > 0 && !ops::broadcasts(node.op()) {
        return None;
    }
    call.inputs[slot] = Some(&operand);
    let result = ops::evaluate(&call, MOST_COPIED_BYTES)?.pop()?;
    let mut patch = site.replacing(&[node, spreader]);
    if !ops::runtimes_agree_on(&call, std::slice::from_ref(&result)) {
        patch.change_rounding();
    }
    let filled = if spreader.op() == Op::Expand {
        let result = patch.add_constant(result);
        patch.add(Op::Expand, [result, spreader.input(1)?.into()], Attributes::default())
    } else {
        let attributes = Attributes::default().with("value", result);
        patch.add(Op::ConstantOfShape, [spreader.input(0)?.into()], attributes)
    };
    site.giving(patch, filled)
}

/// The small tensor that a `ConstantOfShape` or an `Expand` broadcasts.
fn spread_by(node: Node) -> Option<Tensor> {
    match node.op() {
        Op::ConstantOfShape => filler(node.output(0)?)?.reshaped(&[1]),
        Op::Expand if is_fixed_weight(node.input(0)?) => {
            let weight = node.input(0)?.constant()?;
            (weight.byte_size() <= MOST_COPIED_BYTES).then(|| weight.clone())
        }
        _ => None,
    }
}

fn is_fixed_weight(value: Value) -> bool {
    value.is_weight() && value.constant().is_some()
}

/// The contents that inference found, or those of a tensor without elements.
fn known(value: Value) -> Option<Tensor> {
    value.constant().cloned().or_else(|| {
        value.shape()?.iter().find(|size| **size == 0)?;
        Tensor::from_bytes(value.element()?, &value.ty().fixed_shape()?, Bytes::new())
    })
}

/// A copy of a weight is the weight itself, unless it needs a name of its own.
fn forward_weight(node: Node) -> Option<Patch> {
    let (weight, copy) = (node.input(0).filter(|input| input.is_weight())?, node.output(0)?);
    (node.op() == Op::Identity && !copy.is_output()).then(|| {
        let mut patch = Patch::replacing(node);
        patch.redirect(copy, weight);
        patch
    })
}

fn require_weights_stay_narrow(site: &Site) -> Option<()> {
    let node = site.node;
    match node.op() {
        Op::Shape | Op::Size => return Some(()),
        Op::QuantizeLinear
        | Op::DynamicQuantizeLinear
        | Op::DequantizeLinear
        | Op::DequantizePacked
        | Op::Unpack => return site.refuse("quantized weights stay quantized"),
        Op::Cast | Op::CastLike => {
            site.require(!widens_narrow_weight(node), "it widens a weight that is stored in a narrow type")?
        }
        _ => {}
    }
    // Inference sees through a node that had to stay. Folding its readers would remove it after all.
    let is_held_back = |input: Value| input.constant().is_some() && !input.is_weight();
    (!node.inputs().flatten().any(is_held_back)).then_some(())
}

fn widens_narrow_weight(cast: Node) -> bool {
    let Some(weight) = cast.input(0).and_then(Value::constant) else { return false };
    let widths = weight.element().bits().zip(cast.output(0).and_then(|wide| wide.element()?.bits()));
    widths.is_some_and(|(from, to)| from <= 16 && to > from)
        && weight.element() != ElementType::Bool
        && weight.byte_size() > LARGEST_WIDENED_WEIGHT
}

/// Each reader's share of a weight that goes once all its readers are folded.
fn freed_share(weight: Value) -> Option<u64> {
    const MOST_SHARERS: usize = 64;
    let may_fold =
        |reader: Node| reader.op() != Op::Other && reader.reads().all(|input| input.constant().is_some());
    let (size, uses) = (weight.constant()?.byte_size(), weight.uses().len());
    let is_worth_a_look = uses <= MOST_SHARERS && size > LARGEST_WIDENED_WEIGHT;
    let goes = uses == 1 || is_worth_a_look && !weight.is_output() && weight.readers().all(may_fold);
    goes.then(|| size.div_ceil(uses as u64))
}

fn as_weights(node: Node, results: Vec<(Value, Tensor)>) -> Patch {
    let mut patch = Patch::replacing(node);
    for (output, tensor) in results {
        let weight = patch.add_constant(tensor);
        patch.write(weight, output);
    }
    patch
}
