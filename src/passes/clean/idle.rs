//! Removes nodes that hand their input on unchanged, and parts of nodes that do nothing.

use crate::edit::{Patch, Wire};
use crate::ir::{ElementType, Node, Op, Value};
use crate::ops::forms::{Extent, Form, Resize};
use crate::ops::{Call, axis_in};
use crate::passes::rules::neighbours::is_read;
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "identity",
        summary: "An `Identity` goes, unless an output needs it for its name",
        action: Action::Exact(&[Op::Identity], |site| site.forwarding(site.node.input(0)?)),
    },
    Rule {
        name: "dropout",
        summary: "A `Dropout` goes if it is not in training mode",
        action: Action::Exact(&[Op::Dropout], dropout),
    },
    Rule {
        name: "same-type",
        summary: "A `Cast` to the type that its input has goes",
        action: Action::Exact(&[Op::Cast, Op::CastLike], same_type),
    },
    Rule {
        name: "same-shape",
        summary: "A reshape, `Expand`, `Tile` or plain reduction that keeps the shape goes",
        action: Action::Exact(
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
        action: Action::Exact(&[Op::Transpose, Op::Slice, Op::Gather, Op::Pad], |site| {
            forward_if(site, keeps_order(site)?)
        }),
    },
    Rule {
        name: "single",
        summary: "A `Split` into one part goes, and so does a `Concat`, `Sum`, `Mean`, `Min` or `Max` of one",
        action: Action::Exact(&[Op::Split, Op::Concat, Op::Sum, Op::Mean, Op::Min, Op::Max], single),
    },
    Rule {
        name: "unit-window",
        summary: "A pool over single elements goes",
        action: Action::Exact(&[Op::MaxPool, Op::AveragePool], unit_window),
    },
    Rule {
        name: "unit-scale",
        summary: "A `Resize` or `Upsample` by a factor of 1 goes",
        action: Action::Exact(&[Op::Resize, Op::Upsample], unit_scale),
    },
    Rule {
        name: "twice",
        summary: "Two `Not` or `Neg` cancel, and a second `Relu`, `Abs`, `Sign` or rounding goes",
        action: Action::Exact(
            &[Op::Not, Op::Neg, Op::Relu, Op::Abs, Op::Sign, Op::Ceil, Op::Floor, Op::Round],
            twice,
        ),
    },
    Rule {
        name: "empty-part",
        summary: "A `Concat` loses its inputs of length 0",
        action: Action::Exact(&[Op::Concat], empty_parts),
    },
];

fn forward_if(site: &Site, is_idle: bool) -> Option<Patch> {
    if is_idle { site.forwarding(site.node.input(0)?) } else { None }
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
    let all = |name, holds: fn(i64) -> bool| Some(call.int_list(name)?.into_iter().flatten().all(holds));
    Some(match call.op {
        Op::Transpose => call.permutation()?.is_sorted(),
        Op::Pad => call.list("pads")??.iter().all(|amount| *amount == 0),
        Op::Gather => takes_all_in_order(&call)?,
        _ if keeps_shape(site.node) => all("steps", |step| step > 0)?,
        _ => {
            all("starts", |start| start == 0)?
                && all("ends", |end| end == i64::MAX)?
                && all("steps", |step| step == 1)?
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
    if axes.iter().any(|axis| (axis.kernel, axis.stride, axis.pad_before, axis.pad_after) != (1, 1, 0, 0)) {
        return None;
    }
    site.require(!is_read(site.node.output(1)), "its indices are read")?;
    forward_if(site, true)
}

fn unit_scale(site: &Site) -> Option<Patch> {
    let resize = Resize::of(site.node)?;
    let is_unit = match &resize.extent {
        Extent::Scales(scales) => scales.iter().all(|&scale| scale == 1.0),
        Extent::Sizes(_) => keeps_shape(site.node) && resize.policy() == "stretch",
        Extent::Unknown => false,
    };
    site.require(
        !(is_unit && resize.coordinates().starts_with("tf_")),
        "its coordinates are cropped or shifted",
    )?;
    forward_if(site, is_unit)
}

fn twice(site: &Site) -> Option<Patch> {
    let once = site.node.input(0)?;
    let first = once.produced_by(site.node.op())?;
    if !matches!(first.op(), Op::Not | Op::Neg) {
        return site.forwarding(once);
    }
    site.require(!first.annotations().excludes("clean"), "the first of the two excludes this pass")?;
    site.forwarding(first.input(0)?)
}

fn empty_parts(site: &Site) -> Option<Patch> {
    let (node, axis) = (site.node, site.node.attributes().int("axis")?);
    let is_empty = |part: &Value| {
        part.shape().is_some_and(|shape| axis_in(axis, shape.len()).is_some_and(|axis| shape[axis] == 0))
    };
    node.inputs().flatten().find(is_empty)?;
    let mut parts: Vec<Value> = node.inputs().flatten().filter(|part| !is_empty(part)).collect();
    if parts.len() <= 1 {
        return site.forwarding(parts.pop().or(node.input(0))?);
    }
    let mut patch = Patch::new(node.graph());
    let concat = patch.rebuild(node, parts.into_iter().map(|part| Some(Wire::from(part))));
    patch.redirect(node.output(0)?, concat.output(0));
    Some(patch)
}
