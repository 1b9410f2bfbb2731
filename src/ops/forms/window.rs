//! The geometry of convolutions and pools.

use crate::ir::{Dim, Op};
use crate::ops::Call;

/// The spatial axes of a convolution or pool.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Window<'a> {
    pub axes: Vec<WindowAxis>,
    /// The `auto_pad` attribute. Under `SAME_UPPER` and `SAME_LOWER`, the axes' pads are not filled in.
    pub auto_pad: &'a str,
    pub ceil_mode: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct WindowAxis {
    pub kernel: i64,
    pub stride: i64,
    pub dilation: i64,
    pub pad_before: i64,
    pub pad_after: i64,
}

impl Window<'_> {
    pub fn is_unpadded(&self) -> bool {
        let has_no_pads = |axis: &WindowAxis| (axis.pad_before, axis.pad_after) == (0, 0);
        let needs_no_pads = |axis: &WindowAxis| axis.kernel == 1 || !self.auto_pad.starts_with("SAME");
        self.axes.iter().all(|axis| has_no_pads(axis) && needs_no_pads(axis))
    }
}

impl WindowAxis {
    /// The distance from the first tap to just past the last.
    pub fn extent(&self) -> i64 {
        (self.kernel - 1) * self.dilation + 1
    }

    /// The least size of an axis that holds one window, with its padding.
    pub fn least_size(&self) -> i64 {
        self.extent() - self.pad_before - self.pad_after
    }

    /// Whether an axis of this size is sure to hold one window.
    pub fn fits(&self, size: &Dim) -> bool {
        size.is_at_least(self.least_size())
    }
}

impl<'a> Call<'a> {
    /// Whether this is the operator, or its namesake in another domain.
    fn is_named(&self, op: Op) -> bool {
        self.op == op || self.foreign.is_some_and(|foreign| foreign.name == op.name())
    }

    /// The geometry of a convolution or a pool. Its numbers are small enough to multiply.
    pub fn window(&self) -> Option<Window<'a>> {
        const LARGEST: i64 = 1 << 30;
        let kernel: Vec<i64> = match self.attributes.ints("kernel_shape") {
            Some(kernel) => kernel.to_vec(),
            None => {
                let weights = self.shape(if self.is_named(Op::QLinearConv) { 3 } else { 1 })?;
                weights.get(2..)?.iter().map(Dim::known).collect::<Option<_>>()?
            }
        };
        let rank = kernel.len();
        let per_axis = |name, count: usize, least: i64| match self.attributes.ints(name) {
            None | Some([]) => Some(vec![least; count]),
            Some(given) => (given.len() == count && given.iter().all(|n| (least..LARGEST).contains(n)))
                .then(|| given.to_vec()),
        };
        let auto_pad = self.attributes.string("auto_pad").filter(|mode| !mode.is_empty()).unwrap_or("NOTSET");
        let (strides, dilations) = (per_axis("strides", rank, 1)?, per_axis("dilations", rank, 1)?);
        let pads = if auto_pad == "NOTSET" { per_axis("pads", 2 * rank, 0)? } else { vec![0; 2 * rank] };
        let axis = |i: usize| WindowAxis {
            kernel: kernel[i],
            stride: strides[i],
            dilation: dilations[i],
            pad_before: pads[i],
            pad_after: pads[rank + i],
        };
        let ceil_mode = self.attributes.int("ceil_mode").is_some_and(|mode| mode != 0);
        let is_sound = kernel.iter().all(|size| (1..LARGEST).contains(size));
        is_sound.then(|| Window { axes: (0..rank).map(axis).collect(), auto_pad, ceil_mode })
    }
}
