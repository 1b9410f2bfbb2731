//! Removes nodes that hand their input on unchanged, and parts of nodes that do nothing.

use super::{forward, is_read};
use crate::edit::{Patch, Wire};
use crate::ir::{Dim, ElementType, Node, Op, Value};
use crate::ops::{Call, axis_in};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "identity",
        summary: "An `Identity` goes, unless an output needs it for its name",
        action: Action::Propose(&[Op::Identity], |site| forward(site, site.node.input(0)?)),
    },
    Rule {
        name: "dropout",
        summary: "A `Dropout` goes if it is not in training mode",
        action: Action::Propose(&[Op::Dropout], dropout),
    },
    Rule {
        name: "same-type",
        summary: "A `Cast` to the type that its input has goes",
        action: Action::Propose(&[Op::Cast, Op::CastLike], same_type),
    },
    Rule {
        name: "same-shape",
        summary: "A reshape, `Expand`, `Tile` or plain reduction that keeps the shape goes",
        action: Action::Propose(
            &[
                Op::Reshape,
                Op::Flatten,
                Op::Squeeze,
                Op::Unsqueeze,
                Op::Expand,
                Op::Tile,
                Op::ReduceSum,
                Op::ReduceMean,
                Op::ReduceProd,
                Op::ReduceMin,
                Op::ReduceMax,
                Op::GlobalAveragePool,
                Op::GlobalMaxPool,
            ],
            |site| forward_if(site, keeps_shape(site.node)),
        ),
    },
    Rule {
        name: "same-order",
        summary: "A `Transpose`, `Slice`, `Gather` or `Pad` that leaves each element in its place goes",
        action: Action::Propose(&[Op::Transpose, Op::Slice, Op::Gather, Op::Pad], |site| {
            forward_if(site, keeps_order(site)?)
        }),
    },
    Rule {
        name: "single",
        summary: "A `Split` into one part goes, and so does a `Concat`, `Sum`, `Mean`, `Min` or `Max` of one",
        action: Action::Propose(&[Op::Split, Op::Concat, Op::Sum, Op::Mean, Op::Min, Op::Max], single),
    },
    Rule {
        name: "unit-window",
        summary: "A pool over single elements goes",
        action: Action::Propose(&[Op::MaxPool, Op::AveragePool], unit_window),
    },
    Rule {
        name: "unit-scale",
        summary: "A `Resize` or `Upsample` by a factor of 1 goes",
        action: Action::Propose(&[Op::Resize, Op::Upsample], unit_scale),
    },
    Rule {
        name: "twice",
        summary: "Two `Not` or `Neg` cancel, and a second `Relu`, `Abs`, `Sign` or rounding goes",
        action: Action::Propose(
            &[Op::Not, Op::Neg, Op::Relu, Op::Abs, Op::Sign, Op::Ceil, Op::Floor, Op::Round],
            twice,
        ),
    },
    Rule {
        name: "empty-part",
        summary: "A `Concat` loses its inputs of length 0",
        action: Action::Propose(&[Op::Concat], empty_parts),
    },
];

fn forward_if(site: &Site, is_idle: bool) -> Option<Patch> {
    forward(site, site.node.input(0).filter(|_| is_idle)?)
}

fn keeps_shape(node: Node) -> bool {
    let [before, after] = [node.input(0), node.output(0)].map(|value| value?.shape());
    before.is_some() && before == after
}

fn dropout(site: &Site) -> Option<Patch> {
    let is_off = |mode: Value| mode.constant().is_some_and(|mode| mode.bytes() == Some(&[0]));
    site.require(site.node.input(2).is_none_or(is_off), "it may be in training mode")?;
    site.require(!is_read(site.node.output(1)), "its mask is read")?;
    forward_if(site, true)
}

fn same_type(site: &Site) -> Option<Patch> {
    let element = site.node.input(0)?.element()?;
    // A cast to an 8-bit float saturates infinities.
    let is_plain = element.bits() != Some(8) || element.is_integer() || element == ElementType::Bool;
    forward_if(site, is_plain && site.node.output(0)?.element() == Some(element))
}

fn keeps_order(site: &Site) -> Option<bool> {
    let call = site.call();
    let all = |name, slot, holds: fn(i64) -> bool| {
        Some(call.int_list(name, slot)?.into_iter().flatten().all(holds))
    };
    Some(match call.op {
        Op::Transpose => call.permutation()?.is_sorted(),
        Op::Pad => call.list("pads", 1)??.iter().all(|amount| *amount == 0),
        Op::Gather => takes_all_in_order(&call)?,
        _ if keeps_shape(site.node) => all("steps", 4, |step| step > 0)?,
        _ => {
            all("starts", 1, |start| start == 0)?
                && all("ends", 2, |end| end == i64::MAX)?
                && all("steps", 4, |step| step == 1)?
        }
    })
}

fn takes_all_in_order(gather: &Call) -> Option<bool> {
    let (length, indices) = (gather.shape(0)?[gather.axis(0)?].size()?, gather.constant(1)?);
    let is_in_place = |(place, index): (usize, i64)| axis_in(index, length as usize) == Some(place);
    Some(indices.dims() == [length] && indices.ints()?.into_iter().enumerate().all(is_in_place))
}

fn single(site: &Site) -> Option<Patch> {
    let node = site.node;
    forward_if(site, if node.op() == Op::Split { node.outputs().len() } else { node.inputs().len() } == 1)
}

fn unit_window(site: &Site) -> Option<Patch> {
    let axes = site.call().window()?.axes;
    axes.iter()
        .all(|axis| (axis.kernel, axis.stride, axis.pad_before, axis.pad_after) == (1, 1, 0, 0))
        .then_some(())?;
    site.require(!is_read(site.node.output(1)), "its indices are read")?;
    forward_if(site, true)
}

fn unit_scale(site: &Site) -> Option<Patch> {
    let (node, attributes) = (site.node, site.node.attributes());
    let scales = node.input(if node.op() == Op::Resize && node.opset() >= 11 { 2 } else { 1 });
    let is_given = |scales: &Value| scales.ty().count() != Some(Dim::from(0));
    let is_unit = match (attributes.floats("scales"), scales.filter(is_given)) {
        (Some(scales), _) => scales.iter().all(|&scale| scale == 1.0),
        (None, Some(scales)) => scales.constant()?.floats()?.iter().all(|&scale| scale == 1.0),
        (None, None) => {
            keeps_shape(node)
                && attributes.string("keep_aspect_ratio_policy").is_none_or(|policy| policy == "stretch")
        }
    };
    let shifts =
        attributes.string("coordinate_transformation_mode").is_some_and(|mode| mode.starts_with("tf_"));
    site.require(!(is_unit && shifts), "its coordinates are cropped or shifted")?;
    forward_if(site, is_unit)
}

fn twice(site: &Site) -> Option<Patch> {
    let once = site.node.input(0)?;
    let first = once.produced_by(site.node.op())?;
    if !matches!(first.op(), Op::Not | Op::Neg) {
        return forward(site, once);
    }
    site.require(!first.annotations().excludes("clean"), "the first of the two excludes this pass")?;
    forward(site, first.input(0)?)
}

fn empty_parts(site: &Site) -> Option<Patch> {
    let (node, axis) = (site.node, site.node.attributes().int("axis")?);
    let is_empty = |part: &Value| {
        part.shape().is_some_and(|shape| axis_in(axis, shape.len()).is_some_and(|axis| shape[axis] == 0))
    };
    node.inputs().flatten().find(is_empty)?;
    let mut parts: Vec<Value> = node.inputs().flatten().filter(|part| !is_empty(part)).collect();
    if parts.len() <= 1 {
        return forward(site, parts.pop().or(node.input(0))?);
    }
    let mut patch = Patch::new(node.graph());
    let concat = patch.rebuild(node, parts.into_iter().map(|part| Some(Wire::from(part))));
    patch.redirect(node.output(0)?, concat.output(0));
    Some(patch)
}
