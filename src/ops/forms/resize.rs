//! `Resize` and `Upsample`, whose scales stood in three different places.

use super::{Form, NOT_FIXED, Spelling};
use crate::ir::{Attributes, Dim, Op, Tensor};
use crate::ops::{Call, Lack};

/// Before this opset, `Resize` does what `Upsample` does, and has no attributes to say so.
const NAMES_ITS_COORDINATES: i64 = 11;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Resize {
    pub op: Op,
    pub rank: usize,
    /// The axes that `extent` speaks of.
    pub axes: Vec<usize>,
    pub extent: Extent,
    /// Whether output position `i` is at `i / scale` and `nearest` rounds by the rules of `Upsample`.
    pub is_upsample: bool,
    /// The other attributes, which say how it interpolates.
    pub settings: Attributes,
}

/// How large the result is.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Extent {
    Scales(Vec<f32>),
    /// Some may be [`Dim::UNKNOWN`].
    Sizes(Vec<Dim>),
    Unknown,
}

impl Resize {
    /// The slot of its sizes.
    pub const SIZES: usize = 3;

    pub fn mode(&self) -> &str {
        self.settings.string("mode").unwrap_or("nearest")
    }

    /// The `coordinate_transformation_mode`.
    pub fn coordinates(&self) -> &str {
        let default = if self.is_upsample { "asymmetric" } else { "half_pixel" };
        self.settings.string("coordinate_transformation_mode").unwrap_or(default)
    }

    /// The `nearest_mode`.
    pub fn rounding(&self) -> &str {
        let default = if self.is_upsample { "floor" } else { "round_prefer_floor" };
        self.settings.string("nearest_mode").unwrap_or(default)
    }

    /// Whether it reads only a region of interest.
    pub fn crops(&self) -> bool {
        self.coordinates() == "tf_crop_and_resize"
    }

    /// The `keep_aspect_ratio_policy`.
    pub fn policy(&self) -> &str {
        self.settings.string("keep_aspect_ratio_policy").unwrap_or("stretch")
    }
}

impl Extent {
    pub fn read(call: &Call) -> Extent {
        match (call.tensor("scales"), call.partly_known_list("sizes")) {
            (Some(Some(scales)), _) => {
                scales.values().map_or(Extent::Unknown, |all| Extent::Scales(all.to_vec()))
            }
            (_, Some(sizes)) if !sizes.is_empty() => Extent::Sizes(sizes),
            _ => Extent::Unknown,
        }
    }

    fn len(&self) -> Option<usize> {
        match self {
            Extent::Scales(scales) => Some(scales.len()),
            Extent::Sizes(sizes) => Some(sizes.len()),
            Extent::Unknown => None,
        }
    }
}

impl Form for Resize {
    const OPS: &[Op] = &[Op::Resize, Op::Upsample];

    fn parse(call: &Call) -> Option<Self> {
        let extent = Extent::read(call);
        let rank = call.shape(0)?.len();
        let named = call.axes(rank)?.filter(|axes| !axes.is_empty());
        let axes = named.unwrap_or_else(|| (0..rank).collect());
        if extent.len().is_some_and(|length| length != axes.len()) {
            return None;
        }
        let mut settings = call.attributes.clone();
        settings.remove("axes");
        settings.remove("scales");
        let is_upsample = call.op == Op::Upsample || call.opset < NAMES_ITS_COORDINATES;
        Some(Resize { op: call.op, rank, axes, extent, is_upsample, settings })
    }

    fn spell(&self, opset: i64) -> Result<Spelling, Lack> {
        if self.crops() {
            return Err(Lack::Spelling("its region of interest would be lost"));
        }
        if self.is_upsample != (self.op == Op::Upsample || opset < NAMES_ITS_COORDINATES) {
            return Err(Lack::Spelling("it would interpolate otherwise in this opset"));
        }
        let mut spelling = Spelling::new(self.op, opset)?;
        spelling.attributes = self.settings.clone();
        // Listed in the order of the axes, a list for all of them needs no `axes`.
        let mut order: Vec<usize> = (0..self.axes.len()).collect();
        order.sort_by_key(|&index| self.axes[index]);
        if order.len() < self.rank {
            spelling.set_axes(order.iter().map(|&index| self.axes[index]))?;
        }
        match &self.extent {
            Extent::Scales(scales) => {
                let scales: Vec<f32> = order.iter().map(|&index| scales[index]).collect();
                spelling.set("scales", Tensor::vector(scales.clone()), scales)?;
            }
            Extent::Sizes(sizes) => spelling.set_sizes("sizes", order.iter().map(|&index| &sizes[index]))?,
            Extent::Unknown => return Err(NOT_FIXED),
        }
        // Some opsets cannot omit an input, and take an empty one.
        for (number, slot) in spelling.schema.inputs.iter().enumerate().skip(1) {
            if !slot.is_optional && spelling.constants.iter().all(|given| given.0 != number) {
                spelling.constants.push((number, Tensor::vector(Vec::<f32>::new())));
            }
        }
        Ok(spelling)
    }
}
