//! Follows rows through a reshape, which may merge their axis with others, or part it from them again.

use super::demand::{Demand, Rows};
use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, Dim, ElementType, Node, Op};
use crate::ops::numbers::tensor_of;
use crate::ops::{Call, Target};
use crate::passes::rules::moves::Move;

/// How the part gets its shape.
pub(super) enum NewTarget {
    Constant(Move),
    /// The node's own target has a -1 for the axis.
    Same,
    /// The node's own target, with the size of the axis changed during the run. So a size is 0 only where it
    /// was, and the target means what it meant.
    Limited,
}

/// The rows of the node's input, and its new target.
pub(super) fn through(node: Node, wanted: &Demand) -> Option<(Demand, NewTarget)> {
    let (input, output) = (node.input(0)?, node.output(0)?);
    let (from, to) = (input.shape()?, output.shape()?);
    let before = Dim::product(&to[..wanted.axis]) * &wanted.outer;
    let after = Dim::product(&to[wanted.axis + 1..]) * &wanted.inner;
    let need = (0..from.len()).find_map(|axis| {
        let outer = quotient(&before, &Dim::product(&from[..axis]))?;
        let inner = quotient(&after, &Dim::product(&from[axis + 1..]))?;
        (&outer * &wanted.length * &inner == from[axis]).then(|| Demand {
            axis,
            outer,
            inner,
            ..wanted.clone()
        })
    })?;
    let constant = Move::reshaping(Some(&need.shape_of(input)?), &wanted.shape_of(output)?);
    let target = constant.map(NewTarget::Constant).or_else(|| own_target(node, wanted, &need))?;
    Some((need, target))
}

fn quotient(whole: &Dim, part: &Dim) -> Option<Dim> {
    let quotient = whole.floor_div(part);
    (&quotient * part == *whole).then_some(quotient)
}

fn own_target(node: Node, wanted: &Demand, need: &Demand) -> Option<NewTarget> {
    if node.op() != Op::Reshape {
        return None;
    }
    let target = Call::of(node).partly_known_list("shape")?;
    // A 0 there would copy the size of the part into another axis.
    if need.axis != wanted.axis && target.get(need.axis).is_some_and(|size| *size == 0 || size.is_unknown()) {
        return None;
    }
    match &target[wanted.axis] {
        size if *size == -1 => Some(NewTarget::Same),
        size if wanted.is_plain() && *size == wanted.length => Some(NewTarget::Limited),
        _ => None,
    }
}

impl NewTarget {
    /// Adds what takes the place of the node, for this part of its input.
    pub fn emit(&self, patch: &mut Patch, node: Node, part: Wire, wanted: &Demand) -> Option<Wire> {
        let target = match self {
            NewTarget::Constant(reshape) => {
                patch.replace(node);
                return Some(reshape.emit(patch, part));
            }
            NewTarget::Same => node.input(1)?.into(),
            NewTarget::Limited => limited_target(patch, node, wanted)?,
        };
        Some(patch.rebuild(node, [Some(part), Some(target)]).output(0))
    }
}

fn limited_target(patch: &mut Patch, node: Node, wanted: &Demand) -> Option<Wire> {
    let (target, axes) = (node.input(1)?, 0..node.output(0)?.rank()?);
    let (is_longer, sizes) = if let Rows::First(most) | Rows::Last(most) = wanted.rows {
        let limits: Vec<i64> = axes.map(|axis| if axis == wanted.axis { most } else { i64::MAX }).collect();
        let limits = patch.add_ints(limits);
        if Target::of(node.graph()).takes(Op::Min, target) {
            return Some(patch.add(Op::Min, [target.into(), limits], Attributes::default()));
        }
        (patch.add(Op::Less, [limits, target.into()], Attributes::default()), limits)
    } else {
        let is_sliced: Vec<f64> = axes.map(|axis| f64::from(axis == wanted.axis)).collect();
        let is_sliced = tensor_of(ElementType::Bool, &[is_sliced.len() as u64], &is_sliced)?;
        (patch.add_constant(is_sliced), patch.add_ints([wanted.size().known()?]))
    };
    Some(patch.add(Op::Where, [is_longer, sizes, target.into()], Attributes::default()))
}
