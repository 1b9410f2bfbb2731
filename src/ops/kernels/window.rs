//! Kernels that slide a window: convolutions and pools.
//!
//! A tap pairs an element of the kernel with the input element under it. Padding has no taps:
//!
//! ```text
//! input    . . a b c d      kernel 3, dilation 2, 2 of padding
//! kernel   0   1   2        the taps of output 0: (1, a), (2, c)
//! ```

use super::rows::pooled;
use super::{Wanted, finite, product, within_work};
use crate::ir::{Op, Tensor};
use crate::ops::{Call, WindowAxis};

/// The first opset that says on which side a `ConvTranspose` crops an odd element as runtimes do.
const CROPS_AS_RUNTIMES: i64 = 11;

/// Element numbers, within one channel of the kernel and of the input.
#[derive(Clone, Copy, Default)]
struct Tap {
    kernel: usize,
    input: usize,
}

/// One spatial axis, with its pads filled in.
struct Slide {
    window: WindowAxis,
    input: i64,
    output: i64,
    is_transposed: bool,
}

impl Slide {
    fn all_of(call: &Call, wanted: &Wanted) -> Option<Vec<Slide>> {
        let window = call.window()?;
        let states_pads = call.attributes.ints("pads").is_some_and(|pads| pads.iter().any(|&pad| pad != 0));
        if states_pads && window.auto_pad != "NOTSET" {
            return None;
        }
        let sizes = call.constant(0)?.dims().get(2..)?.iter().zip(&wanted.dims[2..]);
        let mut slides = Vec::new();
        for (axis, (&own, (&input, &output))) in window.axes.iter().zip(sizes).enumerate() {
            let is_transposed = call.op == Op::ConvTranspose;
            let mut slide = Slide { window: own, input: input as i64, output: output as i64, is_transposed };
            let states_output = is_transposed && call.attributes.get("output_shape").is_some();
            if states_output || window.auto_pad.starts_with("SAME") {
                let total = slide.padding_needed(call, axis)?;
                let before = if window.auto_pad == "SAME_UPPER" { total / 2 } else { total - total / 2 };
                (slide.window.pad_before, slide.window.pad_after) = (before, total - before);
            }
            slides.push(slide);
        }
        Some(slides)
    }

    /// The padding on both sides that gives the output its size. Runtimes differ where it is negative.
    fn padding_needed(&self, call: &Call, axis: usize) -> Option<i64> {
        let covered =
            |count: i64| (count - 1).checked_mul(self.window.stride)?.checked_add(self.window.extent());
        if !self.is_transposed {
            // One element too many is left over at the end by all.
            let total = covered(self.output)? - self.input;
            return (total >= -1).then_some(total.max(0));
        }
        let added = call.attributes.ints("output_padding").and_then(|added| added.get(axis));
        let total = covered(self.input)?.checked_add(*added.unwrap_or(&0))?.checked_sub(self.output)?;
        (total >= 0 && (total % 2 == 0 || call.opset >= CROPS_AS_RUNTIMES)).then_some(total)
    }

    /// The index in the kernel and in the input of each tap of this output.
    fn taps(&self, output: i64) -> Vec<(i64, i64)> {
        let WindowAxis { kernel, stride, dilation, pad_before, .. } = self.window;
        if self.is_transposed {
            let spread = (0..kernel).map(|index| (index, output + pad_before - index * dilation));
            let hits = spread.filter(|(_, at)| at % stride == 0 && (0..self.input).contains(&(at / stride)));
            return hits.map(|(index, at)| (index, at / stride)).collect();
        }
        let start = output * stride - pad_before;
        let inside = self.taps_before(output, 0)..self.taps_before(output, self.input);
        inside.map(|index| (index, start + index * dilation)).collect()
    }

    /// How many elements of this output's window lie before the input index `end`.
    fn taps_before(&self, output: i64, end: i64) -> i64 {
        let WindowAxis { kernel, stride, dilation, pad_before, .. } = self.window;
        let distance = end - (output * stride - pad_before);
        (distance + dilation - 1).div_euclid(dilation).clamp(0, kernel)
    }
}

/// Calls `visit` with the number of each spatial position of the output, its index, and its taps.
fn each_window(slides: &[Slide], mut visit: impl FnMut(usize, &[i64], &[Tap]) -> Option<()>) -> Option<()> {
    let mut index = vec![0; slides.len()];
    for position in 0..slides.iter().map(|slide| slide.output).product::<i64>() {
        let mut rest = position;
        for (index, slide) in index.iter_mut().zip(slides).rev() {
            (*index, rest) = (rest % slide.output, rest / slide.output);
        }
        let mut taps = vec![Tap::default()];
        for (slide, &index) in slides.iter().zip(&index) {
            let along = slide.taps(index);
            let extend = |outer: Tap| {
                along.iter().map(move |&(kernel, input)| Tap {
                    kernel: outer
                        .kernel
                        .wrapping_mul(slide.window.kernel as usize)
                        .wrapping_add(kernel as usize),
                    input: outer.input * slide.input as usize + input as usize,
                })
            };
            taps = taps.into_iter().flat_map(extend).collect();
        }
        visit(position as usize, &index, &taps)?;
    }
    Some(())
}

/// `Conv` and `ConvTranspose`.
pub fn convolve(call: &Call, wanted: &Wanted) -> Option<Tensor> {
    let (input, weights, slides) = (call.constant(0)?, call.constant(1)?, Slide::all_of(call, wanted)?);
    let is_transposed = call.op == Op::ConvTranspose;
    let (channels, filters) = (input.dims()[1] as usize, wanted.dims[1] as usize);
    let groups @ 1.. = usize::try_from(call.int("group", 1)).ok()? else { return None };
    let (group_channels, group_filters) = (channels / groups, filters / groups);
    let leading = if is_transposed { [channels, group_filters] } else { [filters, group_channels] };
    let kernel_dims = slides.iter().map(|slide| slide.window.kernel as usize);
    let weights_fit =
        weights.dims().iter().map(|&size| size as usize).eq(leading.into_iter().chain(kernel_dims));
    if !weights_fit || channels % groups != 0 || filters % groups != 0 {
        return None;
    }
    let [kernel_size, input_size, output_size] =
        [weights.dims(), input.dims(), &wanted.dims].map(|dims| product(&dims[2..]));
    within_work([wanted.count(), group_channels, kernel_size])?;
    let bias = match call.input(2) {
        Some(bias) => finite(bias.constant().filter(|bias| bias.dims() == [filters as u64])?)?,
        None => vec![0.0; filters],
    };
    let (input, weights, mut result) = (finite(input)?, finite(weights)?, vec![0.0; wanted.count()]);
    each_window(&slides, |position, _, taps| {
        for (plane, output) in result.chunks_exact_mut(output_size).enumerate() {
            let (sample, filter) = (plane / filters, plane % filters);
            let mut sum = bias[filter];
            for member in 0..group_channels {
                let channel = filter / group_filters * group_channels + member;
                let kernel = match is_transposed {
                    true => channel * group_filters + filter % group_filters,
                    false => filter * group_channels + member,
                };
                let kernel = &weights[kernel * kernel_size..];
                let image = &input[(sample * channels + channel) * input_size..];
                sum += taps.iter().map(|tap| kernel[tap.kernel] * image[tap.input]).sum::<f64>();
            }
            output[position] = sum;
        }
        Some(())
    })?;
    wanted.of_numbers(&result)
}

pub fn pool(call: &Call, outputs: &[Wanted]) -> Option<Vec<Tensor>> {
    let (input, wanted) = (call.constant(0)?, outputs.first()?);
    let gives_indices = outputs.len() > 1;
    if wanted.count() == 0 || gives_indices && (call.op != Op::MaxPool || call.flag("storage_order")) {
        return None;
    }
    let slides = Slide::all_of(call, wanted)?;
    let most_taps = slides.iter().map(|slide| slide.window.kernel.min(slide.input) as usize);
    within_work(most_taps.chain([wanted.count()]))?;
    let counts_padding = call.op == Op::AveragePool && call.flag("count_include_pad");
    let (input_size, output_size) = (product(&input.dims()[2..]), product(&wanted.dims[2..]));
    let (input, mut window) = (finite(input)?, Vec::new());
    let (mut result, mut indices) = (vec![0.0; wanted.count()], vec![0i128; wanted.count()]);
    each_window(&slides, |position, index, taps| {
        // With `ceil_mode` a window may reach past the padding, and that part does not count.
        let padded = |(slide, &index): (&Slide, &i64)| {
            slide.taps_before(index, slide.input + slide.window.pad_after) as f64
        };
        let share = match counts_padding {
            true => taps.len() as f64 / slides.iter().zip(index).map(padded).product::<f64>(),
            false => 1.0,
        };
        for (plane, image) in input.chunks_exact(input_size).enumerate() {
            window.clear();
            window.extend(taps.iter().map(|tap| image[tap.input]));
            let place = plane * output_size + position;
            result[place] = pooled(call, &window)? * share;
            if gives_indices {
                let chosen = window.iter().position(|&x| x == result[place])?;
                indices[place] = (plane * input_size + taps[chosen].input) as i128;
            }
        }
        Some(())
    })?;
    let indices = outputs[1..].iter().map(|wanted| wanted.of_numbers(&indices));
    std::iter::once(wanted.of_numbers(&result)).chain(indices).collect()
}
