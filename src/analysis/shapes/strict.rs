//! Takes out of inferred facts whatever some run could prove false.
//!
//! The shape rules describe ordinary runs, which is what estimates of memory need. They are wrong at the
//! edges: where an axis is empty, shorter than a window, or so long that arithmetic on its size rounds or
//! wraps. A pass that changes what a model computes infers strictly, and then such a size is unknown.

use std::cell::Cell;

use super::empty_axes::{self, Case};
use super::without_own_axes;
use crate::ir::{Contents, Dim, ElementType, Facts, Model, Node, Op, Type};
use crate::ops::Call;
use crate::ops::forms::{Extent, Form, Resize};

#[derive(Default)]
pub(crate) struct Strict {
    /// The ways for inputs to be empty in which the model fails anyway.
    impossible: Vec<Case>,
    has_weakened: Cell<bool>,
}

impl Strict {
    pub fn of(model: &Model) -> Self {
        Strict { impossible: empty_axes::impossible_cases(model), has_weakened: Cell::new(false) }
    }

    /// Whether any fact has lost something so far.
    pub fn has_weakened(&self) -> bool {
        self.has_weakened.get()
    }

    /// Whether the facts that the model has for this node may say too much.
    pub fn doubts(&self, node: Node) -> bool {
        if node.has_subgraphs() || node.callee().is_some() {
            return true;
        }
        let call = || Call::of(node);
        node.outputs().flatten().any(|output| {
            let has_doubtful_axes = || !self.doubtful_axes(&call(), &without_own_axes(output)).is_empty();
            may_wrap(output.facts()) || has_edges(node.op()) && has_doubtful_axes()
        })
    }

    pub(super) fn weaken(&self, call: &Call, outputs: &mut [Facts]) {
        for facts in outputs {
            if may_wrap(facts) {
                self.has_weakened.set(true);
                facts.contents = without_wrapping(facts);
            }
            let doubtful = if has_edges(call.op) { self.doubtful_axes(call, &facts.ty) } else { Vec::new() };
            if let Type::Tensor { shape: Some(shape), .. } = &mut facts.ty {
                for axis in doubtful {
                    self.has_weakened.set(true);
                    shape[axis] = Dim::UNKNOWN;
                    facts.contents = Contents::Unknown;
                }
            }
        }
    }

    fn doubtful_axes(&self, call: &Call, result: &Type) -> Vec<usize> {
        let Some(result) = result.shape() else { return Vec::new() };
        let axes = match call.op {
            Op::Reshape => Some(empty_axes::doubtful_axes(call, result, &self.impossible)),
            Op::Resize | Op::Upsample => rounded_axes(call),
            _ => short_axes(call),
        };
        axes.into_iter()
            .flatten()
            .filter(|&axis| result.get(axis).is_some_and(|size| !size.is_unknown()))
            .collect()
    }
}

fn has_edges(op: Op) -> bool {
    matches!(op, Op::Reshape | Op::Resize | Op::Upsample | Op::AveragePool | Op::LpPool | Op::MaxPool)
}

/// Where no window fits, ONNX Runtime rounds the number of a pool's windows towards zero, and not down.
fn short_axes(pool: &Call) -> Option<Vec<usize>> {
    let (window, input) = (pool.window()?, pool.shape(0)?);
    if window.ceil_mode || window.auto_pad.starts_with("SAME") {
        return None;
    }
    let spatial = window.axes.iter().zip(input.iter().enumerate().skip(2));
    let short = spatial.filter(|(window, (_, size))| window.stride > 1 && !window.fits(size));
    Some(short.map(|(_, (axis, _))| axis).collect())
}

/// ONNX Runtime multiplies a size by a scale in single precision.
fn rounded_axes(call: &Call) -> Option<Vec<usize>> {
    let Resize { axes, extent: Extent::Scales(scales), .. } = Resize::read(call)? else { return None };
    let input = call.shape(0)?;
    let scaled =
        axes.into_iter().zip(scales).filter(|&(axis, scale)| scale != 1.0 && input[axis].known().is_none());
    Some(scaled.map(|(axis, _)| axis).collect())
}

fn may_wrap(facts: &Facts) -> bool {
    let Contents::Symbolic(elements) = &facts.contents else { return false };
    elements.iter().any(|element| overflows(element, &facts.ty))
}

fn without_wrapping(facts: &Facts) -> Contents {
    let Contents::Symbolic(elements) = &facts.contents else { return facts.contents.clone() };
    let kept = |element: &Dim| if overflows(element, &facts.ty) { Dim::UNKNOWN } else { element.clone() };
    Contents::Symbolic(elements.iter().map(kept).collect())
}

/// Whether an expression of sizes may leave the integer type that holds it.
fn overflows(element: &Dim, ty: &Type) -> bool {
    /// Products of two sizes up to this fit 64 bits.
    const LONG_AXIS: i64 = 1 << 31;
    if element.known().is_some() || element.is_unknown() {
        return false;
    }
    if ty.element() != Some(ElementType::Int64) {
        return true;
    }
    element.symbol().is_none() && element.substitute(&|_| Some(LONG_AXIS.into())).is_unknown()
}
