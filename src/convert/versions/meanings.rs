//! The changes between versions that the schemas do not show.

use super::{Change, resize};
use crate::convert::expansions::{PADS_ITS_MASK, key_count, whole_mask};
use crate::convert::obstacle::{Obstacle, Outcome, require};
use crate::convert::operation::Operation;
use crate::convert::shaping::listed;
use crate::convert::term::Term;
use crate::ir::{Dim, ElementType, Op, Tensor};
use crate::ops::forms::{Fill, Form, Pad, Reduce, Softmax, Split};
use crate::ops::numbers::only_number;

type KeepMeaning = fn(&mut Operation, Change) -> Outcome<()>;

pub(super) fn of(op: Op) -> Option<KeepMeaning> {
    Some(match op {
        Op::Attention => attention,
        Op::AveragePool | Op::LpPool | Op::MaxPool => pool,
        Op::BatchNormalization => batch_normalization,
        Op::BitShift => bit_shift,
        Op::Clip => clip,
        Op::DFT => dft,
        Op::DequantizeLinear | Op::QuantizeLinear => quantization,
        Op::Dropout => dropout,
        Op::Gemm => gemm,
        Op::GridSample => grid_sample,
        Op::GroupNormalization => group_normalization,
        Op::HammingWindow => hamming_window,
        Op::Hardmax | Op::LogSoftmax | Op::Softmax => softmax,
        Op::Max | Op::Mean | Op::Min | Op::Sum => variadic,
        Op::Mod => modulo,
        Op::OneHot => one_hot,
        Op::Pad => pad,
        Op::Pow => power,
        Op::Reshape => reshape,
        Op::Resize => resize::resize,
        Op::RoiAlign => roi_align,
        Op::Scatter => |_, change| require(change.to < 11, DEPRECATED),
        Op::Slice => slice,
        Op::Split => split,
        Op::TopK => top_k,
        Op::Upsample => resize::upsample,
        _ if Reduce::OPS.contains(&op) => reduce,
        _ => return None,
    })
}

pub(super) const DEPRECATED: Obstacle = Obstacle::Feature("the operator is deprecated in this opset");

/// From opset 24 a short mask is padded, where before its last axis was broadcast.
fn attention(it: &mut Operation, change: Change) -> Outcome<()> {
    if change.falls_below(PADS_ITS_MASK)
        && let Some(mask) = whole_mask(it)?
    {
        it.set_input(3, mask);
    } else if change.reaches(PADS_ITS_MASK)
        && let Some(mask) = it.optional(3)
        && mask.dims().is_ok_and(|dims| dims.last().is_none_or(|size| *size == 1))
    {
        it.set_input(3, mask.expand(key_count(it)?));
    }
    Ok(())
}

fn pool(it: &mut Operation, change: Change) -> Outcome<()> {
    require(
        ceil_mode_holds(it, change),
        Obstacle::Feature("its ceil_mode means something else in this opset"),
    )
}

/// From opset 22 a window that would start in the padding is left out.
fn ceil_mode_holds(pool: &Operation, change: Change) -> bool {
    let call = pool.call();
    let Some(window) = call.window() else { return true };
    let may_start_in_padding = window.axes.iter().any(|axis| axis.pad_after + axis.stride > axis.extent());
    !(window.ceil_mode && change.falls_below(22) && may_start_in_padding)
}

/// Before opset 14 further outputs meant training, and before 15 the parameters had the input's type.
fn batch_normalization(it: &mut Operation, change: Change) -> Outcome<()> {
    let trains = it.flag("training_mode") || it.results.len() > 1;
    require(!(trains && change.crosses(14)), Obstacle::Feature("it is in training mode"))?;
    let mut elements = it.all_inputs().filter_map(|input| input.element().ok());
    let first = elements.next();
    let is_uniform = elements.all(|element| Some(element) == first);
    require(is_uniform || !change.falls_below(15), Obstacle::Feature("its inputs differ in type"))
}

/// Before opset 28 a shift by the width of the type, or more, had no defined result.
fn bit_shift(it: &mut Operation, change: Change) -> Outcome<()> {
    if !change.falls_below(28) {
        return Ok(());
    }
    let [x, amount] = it.operands()?;
    let width = x.element()?.bits().ok_or_else(Obstacle::malformed)?;
    let amounts = amount.facts.constant().and_then(Tensor::ints);
    if amounts.is_some_and(|amounts| amounts.iter().all(|amount| (0..width.into()).contains(amount))) {
        return Ok(());
    }
    require(!x.element()?.is_signed_integer(), Obstacle::Feature("it shifts signed integers"))?;
    let is_within = amount.less(f64::from(width)).cast_like(x);
    it.inputs = vec![Some(x * is_within), Some(amount * is_within)];
    Ok(())
}

fn clip(it: &mut Operation, change: Change) -> Outcome<()> {
    let x = it.input(0)?;
    for (slot, name) in [(1, "min"), (2, "max")] {
        if change.reaches(11)
            && let Some(limit) = it.attributes.float(name)
        {
            it.attributes.remove(name);
            it.set_input(slot, it.builder.input_beside(x, limit));
        } else if change.falls_below(11)
            && let Some(limit) = it.take_input(slot)
        {
            it.attributes.set(name, as_attribute(limit, name)?);
        }
    }
    // Where the limits cross the upper one wins, but as attributes they must not cross.
    if let Some((low, high)) = it.attributes.float("min").zip(it.attributes.float("max"))
        && low > high
    {
        it.attributes.set("min", high);
    }
    Ok(())
}

fn as_attribute(scalar: Term, name: &'static str) -> Outcome<f32> {
    let number = scalar.facts.constant().and_then(only_number).ok_or(Obstacle::Computed(name))?;
    let is_exact = f64::from(number as f32) == number || number.is_nan();
    require(is_exact, Obstacle::Feature("an attribute cannot hold its constant"))?;
    Ok(number as f32)
}

/// The axis became an input in opset 20, with another default.
fn dft(it: &mut Operation, change: Change) -> Outcome<()> {
    if change.reaches(20) {
        let axis = it.int("axis", 1);
        it.attributes.remove("axis");
        it.set_input(2, it.builder.constant(Tensor::scalar(axis)));
    } else {
        let axis = it.ints("axis")?.and_then(|mut axis| axis.pop()).unwrap_or(-2);
        it.take_input(2);
        it.attributes.set("axis", axis);
    }
    Ok(())
}

/// Scales came per axis in opset 13, and with a type of their own in 23.
fn quantization(it: &mut Operation, change: Change) -> Outcome<()> {
    let [x, scale] = it.operands()?;
    if change.falls_below(13) {
        let is_single = scale.dims()?.iter().all(|size| *size == 1);
        require(is_single, Obstacle::Feature("it has a scale for each channel"))?;
        it.attributes.remove("axis");
    }
    if change.falls_below(23) {
        let real = if it.op == Op::QuantizeLinear { x.element()? } else { result_element(it)? };
        let precision = it.int("precision", 0);
        let is_uniform = real == scale.element()? && (precision == 0 || precision == real.code());
        require(is_uniform, Obstacle::Feature("it computes in another type than its scale has"))?;
        it.attributes.remove("precision");
        if it.op == Op::DequantizeLinear {
            it.attributes.remove("output_dtype");
        }
    }
    // A zero point can say the type too.
    if change.falls_below(21) && it.attributes.remove("output_dtype").is_some() && it.optional(2).is_none() {
        let zero = it.builder.numbers(result_element(it)?, &[], &[0.0]);
        it.set_input(2, zero.expand(scale.shape()));
    }
    Ok(())
}

fn result_element(it: &Operation) -> Outcome<ElementType> {
    it.results[0].ty.element().ok_or(Obstacle::UnknownType)
}

/// The ratio counts only in training, which came with opset 12. So did a mask with defined contents.
fn dropout(it: &mut Operation, change: Change) -> Outcome<()> {
    if change.crosses(10) || change.crosses(12) {
        require(it.results.len() == 1, Obstacle::Feature("its mask differs in this opset"))?;
    }
    if change.reaches(12) {
        let ratio = it.float("ratio", 0.5);
        it.attributes.remove("ratio");
        it.set_input(1, it.builder.constant(Tensor::scalar(ratio as f32)));
    } else if change.falls_below(12) {
        require(
            it.ints("training_mode")?.is_none_or(|mode| mode == [0]),
            Obstacle::Feature("it is in training mode"),
        )?;
        it.inputs.truncate(1);
        it.attributes.remove("seed");
    }
    Ok(())
}

fn gemm(it: &mut Operation, change: Change) -> Outcome<()> {
    let a = it.input(0)?;
    if change.falls_below(29) {
        require(a.rank()? == 2, Obstacle::Feature("its first input is no matrix"))?;
    }
    if change.falls_below(11) && it.optional(2).is_none() {
        it.set_input(2, it.builder.numbers(a.element()?, &[1], &[0.0]));
    }
    Ok(())
}

/// Opset 20 renamed the modes, when it went beyond two dimensions.
fn grid_sample(it: &mut Operation, change: Change) -> Outcome<()> {
    if change.falls_below(20) {
        require(it.input(0)?.rank()? == 4, Obstacle::Feature("it samples more than two dimensions"))?;
    }
    for (old, new) in [("bilinear", "linear"), ("bicubic", "cubic")] {
        if [old, new].contains(&it.string("mode", "")) {
            it.attributes.set("mode", if change.to < 20 { old } else { new });
        }
    }
    Ok(())
}

/// Before opset 21 it had a scale and a bias for each group, and not for each channel.
fn group_normalization(it: &mut Operation, change: Change) -> Outcome<()> {
    require(change.reaches(21), DEPRECATED)?;
    let [x, scale, bias] = it.operands()?;
    require(scale.rank()? == 1 && bias.rank()? == 1, Obstacle::malformed())?;
    let group_size = x.size(1) / it.int("num_groups", 1).max(1) as f64;
    it.set_input(1, scale.repeat(0, group_size, true));
    it.set_input(2, bias.repeat(0, group_size, true));
    Ok(())
}

/// Opset 29 names the coefficients, and has other defaults.
fn hamming_window(it: &mut Operation, change: Change) -> Outcome<()> {
    for (name, old) in [("alpha", 25.0 / 46.0), ("beta", 21.0 / 46.0)] {
        if change.reaches(29) {
            it.attributes.set(name, old);
        } else {
            require(it.attributes.float(name) == Some(old), Obstacle::Feature("its coefficients are new"))?;
            it.attributes.remove(name);
        }
    }
    Ok(())
}

/// Before opset 13 it works on all axes from `axis` on.
fn softmax(it: &mut Operation, change: Change) -> Outcome<()> {
    if !change.crosses(13) {
        return Ok(());
    }
    // The last axis means the same in both, whatever the rank.
    if it.int("axis", if change.from < 13 { 1 } else { -1 }) == -1 {
        it.attributes.set("axis", -1);
        return Ok(());
    }
    let Softmax { axes, rank, .. } = it.form("axis")?;
    let dims = it.input(0)?.dims()?;
    let is_alone = dims[axes.start + 1..rank].iter().all(|size| *size == 1);
    require(is_alone, Obstacle::Feature("it works on other axes in this opset"))?;
    it.attributes.set("axis", axes.start as i64);
    Ok(())
}

fn variadic(it: &mut Operation, change: Change) -> Outcome<()> {
    if !change.falls_below(8) {
        return Ok(());
    }
    let first = it.input(0)?.dims()?;
    let has_one_shape = it.all_inputs().all(|input| input.dims() == Ok(first));
    require(has_one_shape, Obstacle::Feature("it broadcasts"))
}

fn modulo(it: &mut Operation, change: Change) -> Outcome<()> {
    let is_new = change.falls_below(28) && !it.flag("fmod") && it.input(0)?.element()?.is_float();
    require(!is_new, Obstacle::Feature("in this opset it needs fmod for floats"))
}

fn one_hot(it: &mut Operation, change: Change) -> Outcome<()> {
    let indices = it.input(0)?.facts.constant().and_then(Tensor::ints);
    let is_natural = indices.is_some_and(|indices| indices.iter().all(|&index| index >= 0));
    require(is_natural || !change.falls_below(11), Obstacle::Feature("its indices may be negative"))
}

fn pad(it: &mut Operation, change: Change) -> Outcome<()> {
    let x = it.input(0)?;
    require(
        !change.falls_below(19) || it.string("mode", "") != "wrap",
        Obstacle::Feature("it wraps around"),
    )?;
    if change.falls_below(18) && it.optional(3).is_some() {
        let rank = x.rank()?;
        let axes = it.call().axes(rank).flatten().ok_or(Obstacle::Computed("axes"))?;
        // A zero after the amounts serves the axes that are not named.
        let amounts = it.builder.concat([it.input(1)?, it.builder.size(0)], 0);
        let place = |side: usize, axis: usize| {
            axes.iter()
                .position(|&named| named == axis)
                .map_or(2 * axes.len(), |index| side * axes.len() + index)
        };
        let places = (0..2).flat_map(|side| (0..rank).map(move |axis| (side, axis)));
        it.set_input(
            1,
            amounts.gather(it.builder.ints(listed(places.map(|(side, axis)| place(side, axis)))), 0),
        );
        it.take_input(3);
    }
    if change.reaches(11)
        && let Some(value) = it.attributes.float("value")
    {
        it.attributes.remove("value");
        if value != 0.0 {
            it.set_input(2, it.builder.input_beside(x, value));
        }
    } else if change.falls_below(11) {
        let is_unused = matches!(Pad::read(&it.call()), Some(Pad { fill: Fill::Zero | Fill::Input(_), .. }));
        if let Some(value) = it.take_input(2)
            && !is_unused
        {
            it.attributes.set("value", as_attribute(value, "constant_value")?);
        }
    }
    Ok(())
}

/// Before opset 12 the exponent has the type of the base.
fn power(it: &mut Operation, change: Change) -> Outcome<()> {
    let [base, exponent] = it.operands()?;
    if change.falls_below(12) && base.element()? != exponent.element()? {
        let is_wide = matches!(base.element()?, ElementType::Float | ElementType::Double);
        require(is_wide, Obstacle::Feature("its exponent has another type than its base"))?;
        it.set_input(1, exponent.cast_like(base));
    }
    Ok(())
}

fn reduce(it: &mut Operation, change: Change) -> Outcome<()> {
    let axes_became_an_input = if it.op == Op::ReduceSum { 13 } else { 18 };
    if change.falls_below(axes_became_an_input) && it.flag("noop_with_empty_axes") {
        let has_axes = it.ints("axes")?.is_some_and(|axes| !axes.is_empty());
        require(has_axes, Obstacle::Feature("it reduces no axis"))?;
        it.attributes.remove("noop_with_empty_axes");
    }
    Ok(())
}

fn reshape(it: &mut Operation, change: Change) -> Outcome<()> {
    if change.falls_below(14) && copying_zeros_is_harmless(it) {
        it.attributes.remove("allowzero");
    }
    Ok(())
}

/// Whether a `Reshape` does the same with and without `allowzero`.
pub fn copying_zeros_is_harmless(reshape: &Operation) -> bool {
    let call = reshape.call();
    let Some(target) = call.partly_known_list("shape") else { return false };
    // With `allowzero`, no size beside a -1 may be 0.
    if target.iter().any(|size| *size == -1) {
        return true;
    }
    let is_harmless = |(axis, size): (usize, &Dim)| {
        size.is_at_least(1) || call.shape(0).and_then(|input| input.get(axis)) == Some(size)
    };
    target.iter().enumerate().all(is_harmless)
}

/// Opset 16 shifts the boxes by half a pixel, unless told not to.
fn roi_align(it: &mut Operation, change: Change) -> Outcome<()> {
    const MODE: &str = "coordinate_transformation_mode";
    if change.reaches(16) {
        it.attributes.set(MODE, "output_half_pixel");
    } else if change.falls_below(16) {
        require(it.string(MODE, "") == "output_half_pixel", Obstacle::Feature("it shifts by half a pixel"))?;
        it.attributes.remove(MODE);
    }
    Ok(())
}

fn slice(it: &mut Operation, change: Change) -> Outcome<()> {
    if change.falls_below(10) {
        let has_steps = it.ints("steps")?.is_some_and(|steps| steps.iter().any(|&step| step != 1));
        require(!has_steps, Obstacle::Feature("it has steps"))?;
        it.take_input(4);
    } else if change.falls_below(11) && it.ints("axes")?.is_some_and(|axes| axes.iter().any(|&axis| axis < 0))
    {
        let axes = it.call().axes(it.input(0)?.rank()?).flatten().ok_or_else(Obstacle::malformed)?;
        it.set_input(3, it.builder.ints(listed(axes)).cast_like(it.input(1)?));
    }
    Ok(())
}

/// From opset 18 equal parts must be counted, and the last may be smaller.
fn split(it: &mut Operation, change: Change) -> Outcome<()> {
    let count = it.results.len() as i64;
    if change.reaches(18) && it.ints("split").is_ok_and(|sizes| sizes.is_none_or(|sizes| sizes.is_empty())) {
        it.take_input(1);
        it.attributes.set("num_outputs", count);
    } else if change.falls_below(18) && it.attributes.int("num_outputs").is_some() {
        let is_even = |Split { sizes, .. }: Split| sizes.iter().all(|size| *size == sizes[0]);
        if !Split::read(&it.call()).is_some_and(is_even) {
            let length = it.input(0)?.size(it.axis(0)?);
            let part = (length + (count - 1) as f64) / count as f64;
            let sizes = (1..count).map(|_| part).chain([length - part * (count - 1) as f64]);
            it.set_input(1, it.builder.concat(sizes, 0));
        }
        it.attributes.remove("num_outputs");
    }
    Ok(())
}

fn top_k(it: &mut Operation, change: Change) -> Outcome<()> {
    if change.falls_below(11) {
        // A sorted result serves also where any order would.
        it.attributes.remove("sorted");
    }
    if change.reaches(10) {
        let k = it.attributes.int("k").ok_or_else(Obstacle::malformed)?;
        it.attributes.remove("k");
        it.set_input(1, it.builder.size(k));
    } else if change.falls_below(10) {
        let k = it.ints("K")?.and_then(|mut k| k.pop()).ok_or_else(Obstacle::malformed)?;
        it.take_input(1);
        it.attributes.set("k", k);
    }
    Ok(())
}
