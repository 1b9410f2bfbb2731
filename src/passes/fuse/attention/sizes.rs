//! The sizes that a transformer's tensors have where attention can run at all.
//!
//! Rules see strict facts, which also hold for empty tensors and where axes of one name differ. Those often lack
//! the number of heads, which exporters leave to a -1. But `Attention` takes no empty tensor, and its rules ask
//! only whether sizes broadcast, which equal names answer.

use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, Contents, Dim, Facts, Model, Op, Symbol, Value};
use crate::ops::forms::{Form, Slice};
use crate::ops::{self, Call};

/// How many `Reshape`s a size is followed back through.
const MOST_RESHAPES: usize = 3;
/// How many nodes a mask is followed back through to the `Slice` that cuts it.
const MOST_STEPS: usize = 6;

/// The value's shape if no axis is empty, and equal names mean equal sizes.
pub(super) fn usual_shape(value: Value) -> Option<Vec<Dim>> {
    Some(value.shape()?.iter().map(|size| usual_size(size, value.model(), MOST_RESHAPES)).collect())
}

/// [`usual_shape`], for a tensor of this rank.
pub(super) fn usual_sizes<const RANK: usize>(value: Value) -> Option<[Dim; RANK]> {
    usual_shape(value)?.try_into().ok()
}

fn usual_size(size: &Dim, model: &Model, reshapes_left: usize) -> Dim {
    let resolved = |symbol: &Symbol| {
        let &Symbol::Axis(value, axis) = symbol else { return None };
        reshaped_size(model.get_value(value)?, axis as usize, reshapes_left.checked_sub(1)?)
    };
    size.substitute(&resolved).by_names()
}

/// Infers a `Reshape` again, from the usual sizes of what it reads.
fn reshaped_size(result: Value, axis: usize, reshapes_left: usize) -> Option<Dim> {
    let reshape = result.produced_by(Op::Reshape)?;
    let usual = |size: &Dim| usual_size(size, result.model(), reshapes_left);
    let mut data = Facts::from(reshape.input(0)?.ty().clone());
    for size in data.ty.inner_shape_mut()?.as_mut()? {
        *size = usual(size).as_size();
    }
    let mut target = reshape.input(1)?.facts().clone();
    if let Contents::Symbolic(sizes) = &mut target.contents {
        *sizes = sizes.iter().map(usual).collect();
    }
    let outputs = ops::infer(&Call::of(reshape).with_inputs([Some(&data), Some(&target)])).ok()?;
    let size = outputs.first()?.ty.shape()?.get(axis)?;
    (!size.is_unknown()).then(|| size.clone())
}

/// Whether a `Slice` cuts an axis of the value, counted from the last, to this size or less.
///
/// Decoders take `table[past : past + tokens]` of a stored mask. Its size depends on where the table ends.
pub(super) fn is_cut_to(mut value: Value, from_end: usize, size: &Dim) -> Option<bool> {
    let axis = value.rank()?.checked_sub(from_end + 1)?;
    for _ in 0..MOST_STEPS {
        let node = value.producer()?;
        if node.op() != Op::Slice {
            if !ops::is_elementwise(node.op()) {
                return None;
            }
            value = node.inputs().flatten().find(|input| input.shape() == value.shape())?;
            continue;
        }
        if let Some(cut) = Slice::of(node)?.axes.into_iter().find(|cut| cut.axis == axis) {
            let [start, end] =
                [cut.start, cut.end].map(|limit| usual_size(&limit, value.model(), MOST_RESHAPES));
            let runs_forwards = cut.step > 0 && start.is_at_least(0) && end.is_at_least(0);
            return Some(runs_forwards && (&end - &start).is_at_most(size));
        }
        value = node.input(0)?;
    }
    None
}

/// Expands `data`. Each axis is stretched to the size of a value's axis, or else is left as it is.
pub(super) fn expand(patch: &mut Patch, data: Wire, like: &[Option<(Value, usize)>]) -> Option<Wire> {
    let mut sizes = Vec::new();
    for source in like {
        sizes.push(match *source {
            Some((value, axis)) => read_size(patch, value, axis)?,
            None => patch.add_ints([1]),
        });
    }
    let target = patch.concat(sizes, 0);
    Some(patch.add(Op::Expand, [data, target], Attributes::default()))
}

/// Prefers an input of the graph. Then all layers share the node, and none must be computed only to be measured.
fn read_size(patch: &mut Patch, value: Value, axis: usize) -> Option<Wire> {
    let size = &value.shape()?[axis];
    if let Some(size) = size.known() {
        return Some(patch.add_ints([size]));
    }
    let mut inputs = value.graph().inputs();
    let in_input = inputs.find_map(|input| Some((input, input.shape()?.iter().position(|own| own == size)?)));
    let (source, axis) = in_input.unwrap_or((value, axis));
    let range = Attributes::default().with("start", axis as i64).with("end", axis as i64 + 1);
    Some(patch.add(Op::Shape, [source.into()], range))
}
