//! Replaces operands that are computed from shapes by constants that mean the same at every size.

use crate::edit::Patch;
use crate::ir::{Attributes, Dim, ElementType, NodeSpec, Op, Tensor, Value};
use crate::ops::forms::{Form, Slice};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "reshape-target",
        summary: "A computed `Reshape` target becomes a constant with 0 and -1",
        action: Action::Exact(&[Op::Reshape], reshape_target),
    },
    Rule {
        name: "expand-target",
        summary: "A computed `Expand` target becomes a constant, with 1 for the sizes that stay",
        action: Action::Exact(&[Op::Expand], expand_target),
    },
    Rule {
        name: "slice-limits",
        summary: "Computed starts and ends of a `Slice` become constants that count from the end",
        action: Action::Exact(&[Op::Slice], slice_limits),
    },
    Rule {
        name: "cast-like",
        summary: "A `CastLike` to a known type becomes a `Cast`",
        action: Action::Exact(&[Op::CastLike], cast_like),
    },
];

/// The elements of a vector that is not constant, with those that inference does not know left unknown.
fn computed(operand: Value) -> Option<Vec<Dim>> {
    const LONGEST: u64 = 64;
    let ([length], None) = (operand.shape()?, operand.constant()) else { return None };
    let length = length.size().filter(|&length| length <= LONGEST)?;
    Some(operand.facts().elements().unwrap_or_else(|| vec![Dim::UNKNOWN; length as usize]))
}

fn with_operand(site: &Site, slot: usize, values: Vec<i64>) -> Patch {
    let mut patch = Patch::new(site.node.graph());
    let constant = patch.add_ints(values);
    patch.reconnect(constant, site.node, slot);
    patch
}

fn reshape_target(site: &Site) -> Option<Patch> {
    let (node, data, output) = (site.node, site.node.input(0)?, site.node.output(0)?);
    let target = computed(node.input(1)?)?;
    let allows_zero = node.attributes().int("allowzero").is_some_and(|flag| flag != 0);
    let spell = |(axis, asked): (usize, &Dim)| {
        let forms = [Some(asked), output.shape().and_then(|shape| shape.get(axis))];
        let old = data.shape().and_then(|shape| shape.get(axis));
        let fixed = forms.iter().find_map(|size| (*size)?.known().filter(|&size| size > 0));
        let is_copied = old.is_some() && forms.contains(&old) || *asked == 0 && !allows_zero;
        fixed.or(is_copied.then_some(0))
    };
    let spelled: Vec<Option<i64>> = target.iter().enumerate().map(spell).collect();
    let open: Vec<&Dim> =
        target.iter().zip(&spelled).filter(|pair| pair.1.is_none()).map(|pair| pair.0).collect();
    site.require(open.len() <= 1, "more than one size is neither fixed nor the input's own")?;
    // A -1 has no meaning beside a size of 0, so it may be new only where the others cannot be 0.
    // With `allowzero`, ONNX Runtime gives it one, which the constant target would lose.
    let may_be_empty = |axis: usize| data.shape().and_then(|shape| shape.get(axis)?.lower_bound()) < Some(1);
    let copies_empty = (0..spelled.len()).any(|axis| spelled[axis] == Some(0) && may_be_empty(axis));
    let is_new = |size: &&Dim| **size != -1 || allows_zero;
    site.require(
        !(copies_empty && open.iter().any(is_new)),
        "a -1 would be ambiguous if another size were 0",
    )?;
    let spelled: Vec<i64> = spelled.into_iter().map(|size| size.unwrap_or(-1)).collect();
    if !allows_zero {
        return Some(with_operand(site, 1, spelled));
    }
    let mut patch = Patch::new(node.graph());
    let constant = patch.add_ints(spelled);
    let reshape = patch.rebuild(node, [Some(data.into()), Some(constant)]);
    patch.set_attribute(reshape, "allowzero", 0);
    patch.redirect(output, reshape.output(0));
    Some(patch)
}

fn expand_target(site: &Site) -> Option<Patch> {
    let (target, own) = (computed(site.node.input(1)?)?, site.node.input(0)?.shape()?);
    let spell = |(from_end, asked): (usize, &Dim)| {
        let old = own.iter().rev().nth(from_end);
        // A fixed size other than 1 cannot be broadcast to another.
        let stays = old.is_some_and(|old| {
            old.known().is_some_and(|old| old != 1) || old.broadcast_apart(asked).as_ref() == Some(old)
        });
        asked.known().or(stays.then_some(1))
    };
    let spelled: Option<Vec<i64>> = target.iter().rev().enumerate().map(spell).collect();
    let mut spelled = site.need(spelled, "a size that it may broadcast to is known only at run time")?;
    spelled.reverse();
    Some(with_operand(site, 1, spelled))
}

fn slice_limits(site: &Site) -> Option<Patch> {
    let node = site.node;
    let slots: Vec<usize> = (1..=2).filter(|&slot| node.input(slot).and_then(computed).is_some()).collect();
    if slots.is_empty() {
        return None;
    }
    let (axes, shape) = (Slice::of(node)?.axes, node.input(0)?.shape()?);
    let spelled = slots.into_iter().find_map(|slot| {
        let limits = axes.iter().map(|slice| {
            let limit = if slot == 1 { &slice.start } else { &slice.end };
            if limit.known().is_some() || slice.step < 0 {
                return limit.known();
            }
            from_the_end(limit, &shape[slice.axis])
        });
        let limits: Vec<i64> = limits.collect::<Option<_>>()?;
        // In 32 bits there is no number that every axis is known to stay below.
        let tensor = match node.input(slot)?.element()? {
            ElementType::Int64 => Tensor::vector(limits),
            _ => Tensor::vector(
                limits.into_iter().map(|limit| i32::try_from(limit).ok()).collect::<Option<_>>()?,
            ),
        };
        Some((slot, tensor))
    });
    let (slot, tensor) = site.need(spelled, "a limit is at no fixed distance from either end")?;
    let mut patch = Patch::new(node.graph());
    let constant = patch.add_constant(tensor);
    patch.reconnect(constant, node, slot);
    Some(patch)
}

/// The constant that stands for `limit` on an axis of this size, in a slice that runs forwards.
fn from_the_end(limit: &Dim, size: &Dim) -> Option<i64> {
    if size.is_at_most(limit) {
        return Some(i64::MAX);
    }
    // On a short axis `size - k` is negative, and wraps. Up to k = 2 it still ends up at the front.
    (limit - size).known().filter(|&back| back >= -2 || Dim::from(0).is_at_most(limit))
}

fn cast_like(site: &Site) -> Option<Patch> {
    let node = site.node;
    let attributes: Attributes = node.attributes().clone().with("to", node.input(1)?.element()?.code());
    let mut patch = Patch::replacing(node);
    let cast = patch.add_spec(NodeSpec::new(Op::Cast, attributes), [Some(node.input(0)?.into())]);
    patch.redirect(node.output(0)?, cast.output(0));
    Some(patch)
}
