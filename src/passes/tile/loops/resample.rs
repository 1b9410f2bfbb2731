//! Writes a [`Resampling`] for one trip, as `Gather`s.
//!
//! ```text
//! before the loop   Resize(0 1 2 3)  =  0  .43  .86  1.29 ...  3     Resizing the rows' own numbers gives the place
//! in a trip         rows 2 and 3     =           .86  1.29           of each sample, rounded as the runtime does.
//! ```

use super::body::Frame;
use super::{Emitter, known};
use crate::edit::Wire;
use crate::ir::{ElementType, NodeSpec, Op, ValueId};
use crate::ops::forms::{Extent, Form, Resize};
use crate::ops::tiling::Resampling;
use crate::passes::tile::builder::Built;
use crate::passes::tile::dataflow::Stage;
use crate::passes::tile::integer::Int;

/// The numbers are resized as one line of an image, which every runtime can.
const RANK: usize = 4;

impl Emitter<'_, '_, '_, '_, '_> {
    pub(super) fn resample(
        &mut self,
        stage: &Stage,
        resampling: &Resampling,
        mut piece: ValueId,
        frame: &Frame,
    ) -> Built<ValueId> {
        // The last axis is the slowest to gather along, so it goes first, before the others have grown.
        for &axis in resampling.axes.iter().rev() {
            let (input, output) = (known(stage.inputs[0])?, stage.outputs[0]);
            let lengths = [input, output].map(|stream| self.whole.shapes[stream][axis].clone());
            let all_places = self.places(stage, &resampling.resize, axis, &lengths)?;

            let rows = self.builder.range(&frame.shape[axis])? + &frame.origin[axis];
            let places = self.builder.gather(all_places, 0, &rows.min(&lengths[1] - 1).max(0))?;
            let below = self.builder.cast(places, ElementType::Int64)?;
            let last_held = Int::Size(piece, axis) - 1;
            let held = |rows: Int| (rows - &frame.input_origin[axis]).min(&last_held).max(0);
            let lower = self.builder.gather(piece, axis, &held(Int::Value(below)))?;
            if resampling.resize.mode() == "nearest" {
                piece = lower;
                continue;
            }
            let upper =
                self.builder.gather(piece, axis, &held((Int::Value(below) + 1).min(&lengths[0] - 1)))?;
            let whole_part = self.builder.cast(below, ElementType::Float)?;
            let weights = self.builder.add(Op::Sub, &[places.into(), whole_part.into()])?;
            let weights = self.builder.cast(weights, known(self.builder.value(piece).element())?)?;
            let weights = self.builder.along_axis(weights, &frame.shape[axis], frame.shape.len() - axis)?;
            let rise = self.builder.add(Op::Sub, &[upper.into(), lower.into()])?;
            let share = self.builder.add(Op::Mul, &[rise.into(), weights.into()])?;
            piece = self.builder.add(Op::Add, &[lower.into(), share.into()])?;
        }
        Ok(piece)
    }

    /// For each row of the whole output, its place in the whole input.
    fn places(&mut self, stage: &Stage, resize: &Resize, axis: usize, lengths: &[Int; 2]) -> Built<ValueId> {
        let first_new = self.builder.values.len();
        let line = |length: &Int| [Int::Fixed(1), Int::Fixed(1), Int::Fixed(1), length.clone()];
        let numbers = self.builder.range(&lengths[0])?;
        let numbers = self.builder.computed(&numbers)?;
        let numbers = self.builder.cast(numbers, ElementType::Float)?;
        let numbers = self.builder.reshape(numbers, &line(&lengths[0]))?;

        let (extent, sizes) = match &resize.extent {
            Extent::Scales(scales) => {
                let scale = scales[known(resize.axes.iter().position(|&named| named == axis))?];
                (Extent::Scales(vec![1.0, 1.0, 1.0, scale]), None)
            }
            _ => (Extent::Sizes(vec![1.into(); RANK]), Some(self.builder.vector(&line(&lengths[1]))?)),
        };
        let of_line = Resize { rank: RANK, axes: (0..RANK).collect(), extent, ..resize.clone() };
        let spelling = known(of_line.spell(stage.step.node.opset()).ok())?;
        let resized = self.builder.add_in(self.builder.scopes[0], |patch| {
            let data: Option<Wire> = Some(numbers.into());
            let node = patch.add_spec(NodeSpec::new(spelling.op, spelling.attributes), [data]);
            for (slot, tensor) in spelling.constants {
                let operand = match &sizes {
                    Some(sizes) if slot == Resize::SIZES => sizes.wire(patch),
                    _ => patch.add_constant(tensor),
                };
                patch.connect(operand, node, slot);
            }
        })?;
        let places = self.builder.reshape(resized[0], &lengths[1..])?;

        // These few numbers for each row are left out of a budget with the input's own.
        let size = &known(self.flow.streams[stage.outputs[0]].value.shape())?[axis];
        if size.upper_bound(&self.region.profile.graph.model().header.assumptions.max_dims).is_none() {
            self.builder.uncounted.extend(self.builder.values[first_new..].to_vec());
        }
        Ok(places)
    }
}
