//! Which operators can work in another layout, and how they are written there.

use super::layout::Layout;
use crate::edit::{NodeRef, Patch, Wire};
use crate::ir::{Dim, Node, Op, Value};
use crate::ops::forms::{Extent, Fill, Form, Pad, Reduce, Resize, Slice, Split};
use crate::ops::{self, Call, Follows};

/// A node as it is in the new layout.
pub(super) struct Relaid<'m> {
    pub node: Node<'m>,
    /// The slots whose inputs are in the layout too. The others have no axes, or name some.
    data_slots: Vec<usize>,
    form: Operator,
    /// The layout of the results, if the node drops axes.
    pub reduced: Option<Layout>,
}

enum Operator {
    Unchanged,
    Concat(usize),
    Split(Split),
    Slice(Slice),
    Pad(Pad),
    Reduce(Reduce),
    Resize(Resize),
}

impl<'m> Relaid<'m> {
    pub fn of(node: Node<'m>, layout: &Layout) -> Option<Self> {
        let (form, reduced) = Operator::of(node, layout)?;
        let has_rank = |value: Option<Value>| value.and_then(Value::rank) == Some(layout.rank);
        let fits = if reduced.is_some() { has_rank(node.input(0)) } else { node.outputs().all(has_rank) };
        if !fits || !ops::is_pure(node) || is_quantized(node) {
            return None;
        }
        let data_slots = if reduced.is_some() { vec![0] } else { data_slots(node, layout)? };
        Some(Relaid { node, data_slots, form, reduced })
    }

    pub fn data(&self) -> impl Iterator<Item = Value<'m>> {
        self.data_slots.iter().filter_map(|&slot| self.node.input(slot))
    }

    pub fn reads_data(&self, slot: usize) -> bool {
        self.data_slots.contains(&slot)
    }

    /// Whether the floats that it adds up come in another order.
    pub fn changes_rounding(&self) -> bool {
        matches!(&self.form, Operator::Resize(resize) if resize.mode() != "nearest") || ops::sums(self.node)
    }

    /// `laid_out` gives each of [`Relaid::data`] in the new layout.
    pub fn emit(&self, patch: &mut Patch, laid_out: &dyn Fn(Value) -> Wire) -> Option<NodeRef> {
        let node = self.node;
        let input = |(slot, input): (usize, Option<Value>)| {
            input.map(|input| if self.data_slots.contains(&slot) { laid_out(input) } else { input.into() })
        };
        let inputs: Vec<Option<Wire>> = node.inputs().enumerate().map(input).collect();
        let data = (*inputs.first()?)?;
        Some(match &self.form {
            Operator::Unchanged => patch.rebuild(node, inputs),
            Operator::Concat(axis) => {
                let concat = patch.rebuild(node, inputs);
                patch.set_attribute(concat, "axis", *axis as i64);
                concat
            }
            Operator::Split(form) => patch.respell(node, form, data),
            Operator::Slice(form) => patch.respell(node, form, data),
            Operator::Pad(form) => patch.respell(node, form, data),
            Operator::Reduce(form) => patch.respell(node, form, data),
            Operator::Resize(form) => patch.respell(node, form, data),
        })
    }
}

/// The slots that the output's axes follow. Along a regrouped axis, the node must work element by element.
fn data_slots(node: Node, layout: &Layout) -> Option<Vec<usize>> {
    let mut slots = Vec::new();
    for axis in 0..layout.rank {
        for (slot, follows) in ops::follows(node.output(0)?, axis).ok()?.into_iter().enumerate() {
            let is_pointwise = matches!(follows, Follows::Whole | Follows::Same(_) | Follows::Broadcast(_));
            if !is_pointwise && layout.axis(axis).is_none() {
                return None;
            }
            if follows != Follows::Whole && !slots.contains(&slot) {
                slots.push(slot);
            }
        }
    }
    (!slots.is_empty()).then_some(slots)
}

/// Runtimes fuse a node with the `DequantizeLinear` before it and the `QuantizeLinear` after it. Between the
/// two in the other order, the node works on codes.
fn is_quantized(node: Node) -> bool {
    let is_quantizer = |node: Node| matches!(node.op(), Op::QuantizeLinear | Op::DequantizeLinear);
    let producers = node.inputs().flatten().filter_map(Value::producer);
    producers.chain(node.outputs().flatten().flat_map(Value::readers)).any(is_quantizer)
}

impl Operator {
    fn of(node: Node, layout: &Layout) -> Option<(Operator, Option<Layout>)> {
        let renumber = |axis: &mut usize| layout.axis(*axis).map(|new| *axis = new);
        let are_fixed = |sizes: &[Dim]| sizes.iter().all(|size| size.known().is_some());
        let operator = match node.op() {
            Op::Concat => Operator::Concat(layout.axis(Call::of(node).axis(0)?)?),
            Op::Split => {
                let mut split = Split::of(node).filter(|split| are_fixed(&split.sizes))?;
                renumber(&mut split.axis)?;
                Operator::Split(split)
            }
            Op::Slice => {
                let mut slice = Slice::of(node)?;
                for cut in &mut slice.axes {
                    cut.start.known().and(cut.end.known())?;
                    renumber(&mut cut.axis)?;
                }
                Operator::Slice(slice)
            }
            Op::Pad => Operator::Pad(relaid_pad(Pad::of(node)?, layout)?),
            Op::Resize | Op::Upsample => Operator::Resize(relaid_resize(node, layout)?),
            op if Reduce::OPS.contains(&op) => return relaid_reduce(Reduce::of(node)?, layout),
            op if ops::is_elementwise(op) => Operator::Unchanged,
            _ => return None,
        };
        Some((operator, None))
    }
}

fn relaid_pad(pad: Pad, layout: &Layout) -> Option<Pad> {
    let mut amounts = vec![(0, 0); layout.new_rank()];
    for (axis, amount) in pad.fixed_amounts()?.into_iter().enumerate().filter(|(_, amount)| *amount != (0, 0))
    {
        amounts[layout.axis(axis)?] = amount;
    }
    (pad.fill != Fill::Computed).then(|| Pad { fill: pad.fill, ..Pad::with_zeros(&amounts) })
}

fn relaid_reduce(reduce: Reduce, layout: &Layout) -> Option<(Operator, Option<Layout>)> {
    // This is how a normalization starts, which runtimes fuse only along the last axis.
    if reduce.op == Op::ReduceMean && reduce.keeps_axes && reduce.axes == [layout.rank.checked_sub(1)?] {
        return None;
    }
    let mut axes: Vec<usize> = reduce.axes.iter().map(|&axis| layout.axis(axis)).collect::<Option<_>>()?;
    axes.sort_unstable();
    let reduced = (!reduce.keeps_axes).then(|| layout.without(&reduce.axes));
    Some((Operator::Reduce(Reduce { axes, ..reduce }), reduced))
}

fn relaid_resize(node: Node, layout: &Layout) -> Option<Resize> {
    let resize = Resize::of(node).filter(|resize| !resize.crops() && resize.policy() == "stretch")?;
    let (input, output) = (node.input(0)?.shape()?, node.output(0)?.shape()?);
    let mut scales = vec![1.0; layout.new_rank()];
    let extent = match &resize.extent {
        Extent::Scales(given) => {
            for (&axis, &scale) in resize.axes.iter().zip(given).filter(|(_, scale)| **scale != 1.0) {
                scales[layout.axis(axis)?] = scale;
            }
            Extent::Scales(scales.clone())
        }
        Extent::Sizes(_) => {
            for axis in (0..input.len()).filter(|&axis| input[axis] != output[axis]) {
                scales[layout.axis(axis)?] = f32::NAN;
            }
            let sizes = layout.shape(output)?;
            sizes.iter().all(|size| size.known().is_some()).then_some(Extent::Sizes(sizes))?
        }
        Extent::Unknown => return None,
    };
    // Runtimes interpolate only images whose batch and channels come first.
    let is_image = matches!(scales.as_slice(), [1.0, 1.0, _, _]);
    if resize.mode() != "nearest" && !is_image || resize.coordinates() == "tf_half_pixel_for_nn" {
        return None;
    }
    Some(Resize { rank: scales.len(), axes: (0..scales.len()).collect(), extent, ..resize })
}
