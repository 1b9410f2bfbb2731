//! Rules for axes along which a row of the output depends on other rows: windows, padding and scaling.

use super::piece::{Form, TargetSizes};
use super::{LARGEST, MIXES_ROWS, Obstacle, Question, Reach, Rule, UNKNOWN_OPERANDS};
use crate::ir::{Dim, Op};
use crate::ops::{Window, WindowAxis, axis_in};

pub(super) const NEEDS_FIXED_SIZE: Obstacle = "its borders along the axis depend on a size that is not fixed";

impl Question<'_> {
    /// The fixed length of an axis of input 0.
    fn length(&self, axis: usize) -> Result<i64, Obstacle> {
        let length = self.input(0)?.get(axis).and_then(Dim::known);
        length.filter(|length| (1..LARGEST).contains(length)).ok_or(NEEDS_FIXED_SIZE)
    }

    fn reaching(&self, reach: Reach, form: Form) -> Rule {
        Rule { reach, form, ..self.along(self.axis) }
    }

    fn geometry(&self) -> Result<Window<'_>, Obstacle> {
        let is_sound = |window: &Window| {
            window.axes.len() + 2 == self.output.len()
                && window.axes.iter().all(|axis| axis.extent() < LARGEST)
        };
        self.call.window().filter(is_sound).ok_or(UNKNOWN_OPERANDS)
    }

    pub(super) fn window(&self) -> Result<Rule, Obstacle> {
        let mut window = self.geometry()?;
        self.spell_out_pads(&mut window)?;
        let (length, along) = (self.length(self.axis)?, window.axes[self.axis - 2]);
        let (stride, high) = (along.stride, along.extent() - 1 - along.pad_before);
        let mut last_border = (length - 1 + along.pad_before) / stride;
        if window.ceil_mode {
            // The last window may hang over the padding, and alone it would be larger than its input.
            last_border = last_border.min(self.size().known().ok_or(NEEDS_FIXED_SIZE)? - 2);
        }
        let first_border = 1 - high.min(0).div_euclid(stride);
        let reach =
            Reach { times: stride, low: -along.pad_before, high, first_border, last_border, ..Reach::SAME };
        Ok(self.reaching(reach, Form::Window(window.axes)))
    }

    fn spell_out_pads(&self, window: &mut Window) -> Result<(), Obstacle> {
        const DISPUTED: Obstacle = "runtimes differ on what its automatic padding means";
        let is_lower = match window.auto_pad {
            "NOTSET" => return Ok(()),
            _ if window.ceil_mode => return Err(DISPUTED),
            "VALID" => return Ok(()),
            "SAME_UPPER" => false,
            "SAME_LOWER" => true,
            _ => return Err(UNKNOWN_OPERANDS),
        };
        for (index, axis) in window.axes.iter_mut().enumerate() {
            let length = self.length(index + 2)?;
            let total = (length - 1) / axis.stride * axis.stride + axis.extent() - length;
            if total < 0 || axis.dilation > 1 {
                return Err(DISPUTED);
            }
            axis.pad_before = (total + i64::from(is_lower)) / 2;
            axis.pad_after = total - axis.pad_before;
        }
        Ok(())
    }

    pub(super) fn transposed_window(&self) -> Result<Rule, Obstacle> {
        let window = self.geometry()?;
        if !matches!(window.auto_pad, "NOTSET" | "VALID")
            || self.call.attributes.get("output_shape").is_some()
        {
            return Err("its padding is derived from the size of its output");
        }
        let along @ WindowAxis { stride, pad_before, .. } = window.axes[self.axis - 2];
        let low = pad_before + (stride - along.extent()).min(0);
        let last_border = self.length(self.axis)? * stride - 1 - low;
        let reach =
            Reach { over: stride, low, high: pad_before, phase: pad_before, last_border, ..Reach::SAME };
        Ok(self.reaching(reach, Form::Spread(window.axes)))
    }

    pub(super) fn blocks(&self) -> Result<Rule, Obstacle> {
        let block = self.call.attributes.int("blocksize").filter(|block| (1..LARGEST).contains(block));
        let block = block.ok_or(UNKNOWN_OPERANDS)?;
        match self.call.op {
            _ if self.axis < 2 => self.within_first(1),
            Op::DepthToSpace => Ok(self.reaching(Reach::blocks(block, 1), Form::Same)),
            _ => Ok(self.reaching(Reach::blocks(1, block), Form::Same)),
        }
    }

    pub(super) fn pad(&self) -> Result<Rule, Obstacle> {
        let amounts = self.call.pad_amounts().ok_or(UNKNOWN_OPERANDS)?;
        if amounts.0.get(self.axis).is_some_and(|(before, after)| *before == 0 && *after == 0) {
            return Ok(self.along(self.axis));
        }
        let amounts = amounts.known().ok_or(UNKNOWN_OPERANDS)?;
        let is_small = |amount: i64| (-LARGEST..LARGEST).contains(&amount);
        let along = amounts.get(self.axis).filter(|(before, after)| is_small(*before) && is_small(*after));
        let &(before, after) = along.ok_or(UNKNOWN_OPERANDS)?;
        // A piece at a border holds all the rows that the padding is made from.
        let (first_rows, last_rows) = match self.call.attributes.string("mode").unwrap_or("constant") {
            "constant" => (1, 1),
            "edge" if before.min(after) >= 0 => (1, 1),
            "reflect" if before.min(after) >= 0 => (before + 1, after + 1),
            _ => return Err(MIXES_ROWS),
        };
        let (first_border, last_border) = (before + first_rows, before + self.length(self.axis)? - last_rows);
        let reach = Reach { low: -before, high: -before, first_border, last_border, ..Reach::SAME };
        Ok(self.reaching(reach, Form::Padded(amounts)))
    }

    pub(super) fn slice(&self) -> Result<Rule, Obstacle> {
        let axes = self.call.slice_axes().ok_or(UNKNOWN_OPERANDS)?;
        let Some(along) = axes.iter().find(|slice| slice.axis == self.axis) else {
            return Ok(self.along(self.axis));
        };
        if !(1..LARGEST).contains(&along.step) {
            return Err("it reverses the axis");
        }
        let first = along.range(&self.length(self.axis)?.into()).first.known().ok_or(UNKNOWN_OPERANDS)?;
        let known = axes.iter().map(|it| Some([it.start.known()?, it.end.known()?, it.axis as i64, it.step]));
        let form = Form::Sliced(known.collect::<Option<_>>().ok_or(UNKNOWN_OPERANDS)?);
        Ok(self.reaching(Reach { times: along.step, low: first, high: first, ..Reach::SAME }, form))
    }

    /// Only a whole factor, under a mapping that is the same at every row, gives each piece the samples that
    /// the whole has.
    pub(super) fn resize(&self) -> Result<Rule, Obstacle> {
        const SHIFTS: Obstacle = "its samples depend on the length of the whole axis";
        let text = |name, default| self.call.attributes.string(name).unwrap_or(default);
        let is_old = self.call.op == Op::Upsample || self.call.opset < 11;
        let mapping =
            if is_old { "asymmetric" } else { text("coordinate_transformation_mode", "half_pixel") };
        let rounding = if is_old { "floor" } else { text("nearest_mode", "round_prefer_floor") };
        let is_antialiased = self.call.attributes.int("antialias").is_some_and(|on| on != 0);
        if !matches!(mapping, "asymmetric" | "half_pixel" | "pytorch_half_pixel" | "align_corners")
            || text("keep_aspect_ratio_policy", "stretch") != "stretch"
            || is_antialiased
        {
            return Err(SHIFTS);
        }
        let (scale, sizes) = self.scale()?;
        let factor = scale as i64;
        if factor as f64 != scale
            || !(1..1 << 10).contains(&factor)
            || factor > 1 && mapping == "align_corners"
        {
            return Err(SHIFTS);
        }
        let halo = match (text("mode", "nearest"), mapping, rounding) {
            _ if factor == 1 => 0,
            ("nearest", "asymmetric", "floor") => 0,
            ("nearest", "half_pixel" | "pytorch_half_pixel", "round_prefer_floor" | "round_prefer_ceil") => 0,
            // Other factors are not exact in floating point, and a tie could then round either way.
            ("nearest", ..) if factor.count_ones() > 1 => return Err(SHIFTS),
            ("nearest" | "linear", ..) => 1,
            ("cubic", ..) => 2,
            _ => return Err(UNKNOWN_OPERANDS),
        };
        let reach = Reach { over: factor, low: -halo * factor, high: halo * factor, ..Reach::SAME };
        Ok(self.reaching(reach, Form::Scaled { sizes }))
    }

    /// The factor along the axis.  The sizes come too, if the node gives them and names the axis.
    fn scale(&self) -> Result<(f64, Option<TargetSizes>), Obstacle> {
        let rank = self.output.len();
        let index = match self.call.attributes.ints("axes") {
            Some(axes) => axes.iter().position(|&axis| axis_in(axis, rank) == Some(self.axis)),
            None => Some(self.axis),
        };
        let Some(index) = index else { return Ok((1.0, None)) };
        let slot = if self.call.op == Op::Upsample || self.call.opset < 11 { 1 } else { 2 };
        let scales = match (self.call.attributes.floats("scales"), self.call.input(slot)) {
            (Some(scales), _) => scales.iter().map(|&scale| f64::from(scale)).collect(),
            (None, Some(scales)) => scales.constant().and_then(|it| it.floats()).ok_or(UNKNOWN_OPERANDS)?,
            (None, None) => Vec::new(),
        };
        if let Some(&scale) = scales.get(index) {
            return Ok((scale, None));
        }
        let sizes = self.call.int_list("sizes", 3).flatten().ok_or(UNKNOWN_OPERANDS)?;
        let scale = *sizes.get(index).ok_or(UNKNOWN_OPERANDS)? as f64 / self.length(self.axis)? as f64;
        Ok((scale, Some((sizes, index))))
    }
}
