//! When an operator's result is one contiguous range of its input, and where that range starts.

use super::{Call, SliceRange};
use crate::ir::{Dim, Op};
use crate::ops::forms::{Form, Pad, Slice};

/// A `Gather` with more indices than this is not examined, so that large weights stay untouched.
const MOST_INDICES: u64 = 1 << 16;

/// What is taken from one axis, and whether neighbours stay neighbours.
struct Selection {
    range: SliceRange,
    is_dense: bool,
}

impl Call<'_> {
    /// The element of input 0 at which output 0 starts, if output 0 is provably one range of it.
    pub fn view_offset(&self) -> Option<Dim> {
        let start = Dim::from(0);
        self.element(0)?;
        match self.op {
            Op::Identity | Op::Reshape | Op::Flatten | Op::Squeeze | Op::Unsqueeze => Some(start),
            Op::Slice => range_start(self.shape(0)?, &self.sliced()?),
            Op::Gather => range_start(self.shape(0)?, &[self.gathered()?]),
            _ => self.keeps_its_input()?.then_some(start),
        }
    }

    /// Whether the outputs of a `Split`, or the inputs of a `Concat`, are consecutive ranges of the whole.
    pub fn parts_are_ranges(&self) -> bool {
        let parts = match self.op {
            Op::Split => self.output_count,
            Op::Concat => self.inputs.len(),
            _ => return false,
        };
        let leading = self.shape(0).zip(self.axis(0)).map(|(shape, axis)| &shape[..axis]);
        parts == 1 || leading.is_some_and(|leading| leading.iter().all(is_at_most_one))
    }

    fn sliced(&self) -> Option<Vec<(usize, Selection)>> {
        let shape = self.shape(0)?;
        let select = |slice: super::SliceAxis| {
            let range = slice.range(shape.get(slice.axis)?);
            let is_dense = slice.step == 1 || is_at_most_one(&range.count);
            Some((slice.axis, Selection { range, is_dense }))
        };
        Slice::read(self)?.axes.into_iter().map(select).collect()
    }

    fn gathered(&self) -> Option<(usize, Selection)> {
        let axis = self.axis(0)?;
        let size = &self.shape(0)?[axis];
        self.input(1)?.ty.count()?.size().filter(|&count| count <= MOST_INDICES)?;
        let from_front = |index: Dim| match index.known() {
            Some(..0) => Some(size + index),
            _ => Dim::from(0).is_at_most(&index).then_some(index),
        };
        let indices: Vec<Dim> =
            self.input(1)?.elements()?.into_iter().map(from_front).collect::<Option<_>>()?;
        let (first, last) = (indices.first()?, indices.last()?);
        let is_outside = first.is_at_most(&(-1).into()) || size.is_at_most(last);
        let is_dense = indices.windows(2).all(|pair| &pair[0] + 1 == pair[1]);
        let range = SliceRange { first: first.clone(), count: (indices.len() as i64).into() };
        (!is_outside).then_some((axis, Selection { range, is_dense }))
    }

    /// Whether output 0 has the bytes of input 0, for operators that mostly give others.
    fn keeps_its_input(&self) -> Option<bool> {
        let keeps_count = || {
            let result = super::infer(self).ok()?.into_iter().next()?;
            Some(result.ty.count()? == self.input(0)?.ty.count()?)
        };
        match self.op {
            Op::Transpose => {
                let shape = self.shape(0)?;
                Some(
                    self.permutation()?.into_iter().filter(|&axis| !is_at_most_one(&shape[axis])).is_sorted(),
                )
            }
            Op::Cast => Some(self.attributes.int("to")? == self.element(0)?.code()),
            Op::CastLike => Some(self.element(1)? == self.element(0)?),
            Op::Expand | Op::Tile => keeps_count(),
            Op::Pad => Some(Pad::read(self)?.fixed_amounts()?.iter().all(|&amounts| amounts == (0, 0))),
            Op::Sum | Op::Max | Op::Min | Op::Mean => Some(self.inputs.len() == 1),
            Op::Dropout if self.output_count == 1 => match self.input(2) {
                Some(training) => Some(training.constant()?.ints()? == [0]),
                None => Some(true),
            },
            _ => None,
        }
    }
}

fn is_at_most_one(size: &Dim) -> bool {
    size.is_at_most(&1.into())
}

/// A selection is one range if it takes single elements of the outer axes, then a dense run of one axis,
/// then all of the inner axes.
fn range_start(shape: &[Dim], selections: &[(usize, Selection)]) -> Option<Dim> {
    let (mut start, mut is_inner) = (Dim::from(0), false);
    for (axis, size) in shape.iter().enumerate() {
        start = start * size;
        let Some((_, Selection { range, is_dense })) = selections.iter().find(|(own, _)| *own == axis) else {
            is_inner |= !is_at_most_one(size);
            continue;
        };
        let is_whole = range.count == *size;
        if !is_dense || is_inner && !is_whole {
            return None;
        }
        if !is_whole {
            start = start + &range.first;
        }
        is_inner |= !is_at_most_one(&range.count);
    }
    (!start.is_unknown()).then_some(start)
}

#[test]
fn views_start_where_their_range_does() {
    let offset = |node: &str| {
        let model = crate::ir::Model::parse(&format!(
            r#"<ir_version: 10, opset_import: ["": 18]> main (float[1,4,N,3] x) => (float y)
            <int64[1] one = {{1}}, int64[1] two = {{2}}, int64[1] three = {{3}}, int64 last = {{-1}},
             int64[2] pair = {{1, 2}}, int64[2] gap = {{1, 3}}> {{ y = {node} }}"#
        ));
        Call::of(model.unwrap().main().last_node().unwrap())
            .view_offset()
            .map(|start| start.substitute(&|_| Some(5.into())))
    };
    assert_eq!(offset("Slice(x, one, three, one)"), Some(15.into()));
    assert_eq!(offset("Gather<axis = 1>(x, pair)"), Some(15.into()));
    assert_eq!(offset("Gather<axis = 1>(x, last)"), Some(45.into()));
    assert_eq!(offset("Transpose<perm = [1, 2, 0, 3]>(x)"), Some(0.into()));
    assert_eq!(offset("Cast<to = 1>(x)"), Some(0.into()));
    for scattered in [
        "Slice(x, one, two, three)",
        "Slice(x, one, three, two)",
        "Gather<axis = 1>(x, gap)",
        "Transpose<perm = [0, 2, 1, 3]>(x)",
        "Cast<to = 6>(x)",
    ] {
        assert_eq!(offset(scattered), None, "{scattered}");
    }
}
