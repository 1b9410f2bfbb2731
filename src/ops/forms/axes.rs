//! Operators that take a list of axes, and `Softmax`, whose one axis stood for several.

use std::ops::Range;

use super::{Form, Spelling};
use crate::ir::{Dim, Op};
use crate::ops::{Call, Lack};

/// Before this opset, `Softmax` and its kin work on all axes from `axis` on, as if they were one.
const SOFTMAX_HAS_ONE_AXIS: i64 = 13;

/// Any of the `Reduce` operators.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Reduce {
    pub op: Op,
    /// Sorted. Empty only if nothing is reduced.
    pub axes: Vec<usize>,
    /// Whether the reduced axes stay, with a size of 1.
    pub keeps_axes: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Squeeze {
    /// Axes of the input.
    pub axes: Vec<usize>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Unsqueeze {
    /// Axes of the output.
    pub axes: Vec<usize>,
}

/// `Softmax`, `LogSoftmax` or `Hardmax`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Softmax {
    pub op: Op,
    /// The axes whose elements share one sum.
    pub axes: Range<usize>,
    pub rank: usize,
}

impl Reduce {
    /// The shape of the result.
    pub fn shape_from(&self, input: &[Dim]) -> Vec<Dim> {
        let size = |(axis, size): (usize, &Dim)| match self.axes.contains(&axis) {
            true => self.keeps_axes.then(|| 1.into()),
            false => Some(size.clone()),
        };
        input.iter().enumerate().filter_map(size).collect()
    }
}

impl Form for Reduce {
    const OPS: &[Op] = &[
        Op::ReduceL1,
        Op::ReduceL2,
        Op::ReduceLogSum,
        Op::ReduceLogSumExp,
        Op::ReduceMax,
        Op::ReduceMean,
        Op::ReduceMin,
        Op::ReduceProd,
        Op::ReduceSum,
        Op::ReduceSumSquare,
    ];

    fn parse(call: &Call) -> Option<Self> {
        let rank = call.shape(0)?.len();
        let mut axes = call.axes(rank)?.unwrap_or_default();
        if axes.is_empty() && !call.flag("noop_with_empty_axes") {
            axes.extend(0..rank);
        }
        axes.sort_unstable();
        Some(Reduce { op: call.op, axes, keeps_axes: call.int("keepdims", 1) != 0 })
    }

    fn spell(&self, opset: i64) -> Result<Spelling, Lack> {
        let mut spelling = Spelling::new(self.op, opset)?;
        if self.axes.is_empty() {
            spelling.attributes.set("noop_with_empty_axes", 1);
        } else {
            spelling.set_axes(self.axes.iter().copied())?;
        }
        if !self.keeps_axes {
            spelling.attributes.set("keepdims", 0);
        }
        Ok(spelling)
    }
}

impl Form for Squeeze {
    const OPS: &[Op] = &[Op::Squeeze];

    fn parse(call: &Call) -> Option<Self> {
        let input = call.shape(0)?;
        let may_be_one = |size: &Dim| *size != 0 && !size.is_at_least(2);
        let axes = match call.axes(input.len())? {
            // To ONNX Runtime an empty list means all axes, and to the standard none.
            Some(axes) if axes.is_empty() && input.iter().any(may_be_one) => return None,
            Some(axes) => axes,
            None if input.iter().any(|size| *size != 1 && may_be_one(size)) => return None,
            None => (0..input.len()).filter(|&axis| input[axis] == 1).collect(),
        };
        Some(Squeeze { axes })
    }

    fn spell(&self, opset: i64) -> Result<Spelling, Lack> {
        with_axes(Op::Squeeze, &self.axes, opset)
    }
}

impl Form for Unsqueeze {
    const OPS: &[Op] = &[Op::Unsqueeze];

    fn parse(call: &Call) -> Option<Self> {
        let rank = call.shape(0)?.len() + call.list("axes")??.len();
        let mut axes = call.axes(rank)??;
        axes.sort_unstable();
        Some(Unsqueeze { axes })
    }

    fn spell(&self, opset: i64) -> Result<Spelling, Lack> {
        with_axes(Op::Unsqueeze, &self.axes, opset)
    }
}

fn with_axes(op: Op, axes: &[usize], opset: i64) -> Result<Spelling, Lack> {
    let mut spelling = Spelling::new(op, opset)?;
    spelling.set_axes(axes.iter().copied())?;
    Ok(spelling)
}

impl Form for Softmax {
    const OPS: &[Op] = &[Op::Softmax, Op::LogSoftmax, Op::Hardmax];

    fn parse(call: &Call) -> Option<Self> {
        let rank = call.shape(0)?.len();
        let axes = if call.opset < SOFTMAX_HAS_ONE_AXIS {
            call.axis(1)?..rank
        } else {
            let axis = call.axis(-1)?;
            axis..axis + 1
        };
        Some(Softmax { op: call.op, axes, rank })
    }

    fn spell(&self, opset: i64) -> Result<Spelling, Lack> {
        let fits =
            if opset < SOFTMAX_HAS_ONE_AXIS { self.axes.end == self.rank } else { self.axes.len() == 1 };
        if !fits {
            return Err(Lack::Spelling("the operator cannot work on just these axes in this opset"));
        }
        let mut spelling = Spelling::new(self.op, opset)?;
        spelling.attributes.set("axis", self.axes.start as i64);
        Ok(spelling)
    }
}
