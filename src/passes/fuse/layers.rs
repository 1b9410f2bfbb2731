//! Moves scales and shifts by constants into the weights and biases of the layers next to them.

use super::affine::{Affine, Channels, is_inference, variable_of};
use super::weights::Striping;
use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, ElementType, Node, Op, Text, Value};
use crate::ops::Call;
use crate::passes::rules::neighbours::{feeder, is_read_only_by};
use crate::passes::rules::{Action, MOST_COPIED_BYTES, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "affine-after",
        summary: "`BatchNormalization`, and `Mul`, `Div`, `Add` or `Sub` by a constant for each channel, go \
                  into the convolution, matrix product or normalization before them",
        action: Action::Rounds(&[Op::BatchNormalization, Op::Mul, Op::Div, Op::Add, Op::Sub], affine_after),
    },
    Rule {
        name: "scale-before",
        summary: "`Mul` or `Div` by a constant for each channel goes into the convolution or matrix \
                  product after it",
        action: Action::Rounds(&[Op::Conv, Op::ConvTranspose, Op::Gemm, Op::MatMul], scale_before),
    },
    Rule {
        name: "shift-before",
        summary: "`BatchNormalization`, and `Add` or `Sub` of a small constant for each channel, go into the \
                  `Gemm` or unpadded `Conv` after them",
        action: Action::Rounds(&[Op::Conv, Op::Gemm], shift_before),
    },
];

/// A scalar is spread over the channels, so their number is limited where no stored tensor vouches for it.
const MOST_CHANNELS: usize = 1 << 20;
/// Centring an input is what keeps a layer's sums precise, so a larger shift stays before it.
const LARGEST_SHIFT: f64 = 256.0;
/// Moving a shift reads all the weights at once, so their number is limited.
const MOST_SHIFTED_WEIGHTS: u64 = 1 << 22;
const OUT_OF_RANGE: &str = "the new weights would not be finite, or would lose precision";

/// The channels of a layer's input or output, and which of its weights belong to each.
#[derive(Clone, Copy)]
struct Side {
    channels: Channels,
    striping: Striping,
}

/// A node that is linear in its weights (input 1) and adds its bias (input 2).
struct Layer<'m> {
    node: Node<'m>,
    weights: Value<'m>,
    /// `None` where the input cannot be scaled through the weights.
    input: Option<Side>,
    output: Side,
}

impl<'m> Layer<'m> {
    fn of(node: Node<'m>) -> Option<Self> {
        let weights = node.input(1)?;
        let dims = weights.ty().fixed_shape()?;
        let dims: Vec<usize> = dims.into_iter().map(|dim| dim.try_into().ok()).collect::<Option<_>>()?;
        let flag = |name| node.attributes().int(name).is_some_and(|flag| flag != 0);
        let rank = node.input(0)?.rank();
        let (input, output) = match (node.op(), dims.as_slice()) {
            (Op::Conv | Op::ConvTranspose, &[first, second, ref kernel @ ..]) => {
                let groups = usize::try_from(node.attributes().int("group").unwrap_or(1)).ok()?;
                let (outer, inner) = sides(first, second, groups, kernel, dims.len())?;
                if node.op() == Op::Conv { (Some(inner), outer) } else { (Some(outer), inner) }
            }
            (Op::Gemm, &[first, second]) => {
                let (outer, inner) = sides(first, second, 1, &[], 2)?;
                let (input, output) = if flag("transB") { (inner, outer) } else { (outer, inner) };
                ((!flag("transA")).then_some(input), output)
            }
            (Op::MatMul, &[first, second]) => {
                let (input, output) = sides(first, second, 1, &[], rank?)?;
                (Some(input), output)
            }
            (Op::BatchNormalization, _) if !is_inference(node) => return None,
            (Op::BatchNormalization | Op::InstanceNormalization, &[count]) => {
                (None, vector_side(count, rank?.checked_sub(2)?, rank?))
            }
            (Op::LayerNormalization | Op::RMSNormalization, &[count])
                if node.outputs().flatten().count() == 1 =>
            {
                (None, vector_side(count, 0, rank.unwrap_or(1)))
            }
            _ => return None,
        };
        let is_sane = |side: &Side| (1..=MOST_CHANNELS).contains(&side.channels.count);
        let is_usable = weights.element()?.is_float() && is_sane(&output) && input.iter().all(is_sane);
        is_usable.then_some(Layer { node, weights, input, output })
    }

    /// The weights, scaled. `is_alike` tells whether another reader of them will be scaled in the same way.
    fn scaled_weights(
        &self,
        site: &Site,
        patch: &mut Patch,
        (side, factors): (Side, &[f64]),
        is_alike: impl Fn(Node<'m>) -> bool,
    ) -> Option<Wire> {
        let stored = site.need(self.weights.constant(), "the weights are not constant")?;
        let copies = self.weights.uses().len() as u64 - 1;
        let is_small =
            stored.dims().len() == 1 || stored.byte_size().saturating_mul(copies) <= MOST_COPIED_BYTES;
        site.require(
            is_small || is_read_only_by(self.weights, is_alike),
            "the weights are shared, and too large to copy",
        )?;
        let scaled = site.need(side.striping.scale(stored, factors), OUT_OF_RANGE)?;
        Some(patch.add_named_constant(fused_name(self.weights), scaled))
    }

    fn bias_numbers(&self, bias: Value) -> Option<Vec<f64>> {
        let channels = self.output.channels;
        match self.node.op() {
            Op::MatMul => channels.spread(bias),
            Op::Gemm => {
                let beta = f64::from(self.node.attributes().float("beta").unwrap_or(1.0));
                Some(channels.spread(bias)?.into_iter().map(|number| number * beta).collect())
            }
            _ => channels.vector(bias),
        }
    }

    /// The function's value at the old bias, or at 0 if there is none.
    fn new_bias(&self, site: &Site, patch: &mut Patch, old: Option<Value>, affine: &Affine) -> Option<Wire> {
        let numbers = old.map_or(Some(vec![0.0; self.output.channels.count]), |bias| self.bias_numbers(bias));
        let numbers = site.need(numbers, "the bias is not a constant for each channel")?;
        let tensor = site.need(affine.apply(numbers, self.weights.element()?), OUT_OF_RANGE)?;
        Some(
            patch
                .add_named_constant(old.map_or(self.weights.name().with_suffix("_bias"), fused_name), tensor),
        )
    }

    /// The layer again, with these first three inputs.
    fn rebuild(&self, patch: &mut Patch, x: Wire, weights: Wire, bias: Option<Wire>) -> Wire {
        let rest = self.node.inputs().skip(3).map(|input| input.map(Wire::from));
        let is_bare = self.node.op() == Op::MatMul;
        let (own_bias, added_bias) = if is_bare { (None, bias) } else { (bias, None) };
        let inputs = [Some(x), Some(weights), own_bias].into_iter().chain(rest);
        let node = patch.rebuild(self.node, inputs);
        if self.node.attribute("beta").is_some() && bias != self.node.input(2).map(Wire::from) {
            patch.set_attribute(node, "beta", 1.0);
        }
        match added_bias {
            Some(bias) => patch.add(Op::Add, [node.output(0), bias], Attributes::default()),
            None => node.output(0),
        }
    }
}

/// The name for a changed copy of a weight. It stays short however often the weight changes.
fn fused_name(weight: Value) -> Text {
    const MARK: &str = "_fused";
    let name = weight.name().to_string_lossy();
    Text::from(name.rfind(MARK).map_or(&*name, |end| &name[..end])).with_suffix(MARK)
}

/// The channels along the first and the second axis of weights `[first, second, kernel...]`.
fn sides(first: usize, second: usize, groups: usize, kernel: &[usize], rank: usize) -> Option<(Side, Side)> {
    let run = kernel.iter().try_fold(1usize, |run, &size| run.checked_mul(size))?;
    let channels = |count| Channels { count, trailing: kernel.len(), rank };
    let outer = Striping { groups: 1, rows: 1, run: run.checked_mul(second)? };
    let inner = Striping { groups, rows: first.checked_div(groups)?, run };
    Some((
        Side { channels: channels(first), striping: outer },
        Side { channels: channels(second.checked_mul(groups)?), striping: inner },
    ))
}

fn vector_side(count: usize, trailing: usize, rank: usize) -> Side {
    Side { channels: Channels { count, trailing, rank }, striping: Striping { groups: 1, rows: 1, run: 1 } }
}

fn affine_after(site: &Site) -> Option<Patch> {
    let (slot, source) = variable_of(site.node)?;
    // A MatMul's bias is an Add of its own.
    let biased = variable_of(source).filter(|(_, inner)| source.op() == Op::Add && inner.op() == Op::MatMul);
    let layer = Layer::of(biased.map_or(source, |(_, product)| product))?;
    let bias = biased.map_or(layer.node.input(2), |(slot, _)| source.input(1 - slot));
    let channels = layer.output.channels;
    let affine =
        site.need(Affine::of(site.node, slot, channels), "it is no fixed scale and shift for each channel")?;
    if layer.node.op() == Op::RMSNormalization && affine.shift.is_some() {
        return None;
    }
    // A first bias costs a MatMul a node, unless the two can become a Gemm.
    let is_bare = layer.node.op() == Op::MatMul && bias.is_none();
    if is_bare && affine.shift.is_some() && (affine.scale.is_none() || channels.rank != 2) {
        return None;
    }
    site.require_unquantized(layer.node)?;
    let mut patch = site.fusing(&[layer.node, source, site.node])?;

    let has_bias = bias.is_some() || affine.shift.is_some();
    let new_bias = if has_bias { Some(layer.new_bias(site, &mut patch, bias, &affine)?) } else { None };
    let is_alike = |sharer: Node| {
        let next = sharer.output(0).and_then(Value::sole_reader);
        let its_affine = next.and_then(|next| Affine::of(next, variable_of(next)?.0, channels));
        sharer == layer.node
            || sharer.op() == layer.node.op() && its_affine.is_some_and(|other| other.scale == affine.scale)
    };
    let weights = match &affine.scale {
        Some(factors) => layer.scaled_weights(site, &mut patch, (layer.output, factors), is_alike)?,
        None => layer.weights.into(),
    };
    let result = layer.rebuild(&mut patch, layer.node.input(0)?.into(), weights, new_bias);
    site.giving(patch, result)
}

/// An affine function of `x` for each channel, and the layer that reads its result.
struct Before<'m> {
    node: Node<'m>,
    x: Value<'m>,
    affine: Affine,
    layer: Layer<'m>,
    side: Side,
}

impl<'m> Before<'m> {
    fn of(site: &Site<'m>, ops: &[Op]) -> Option<Self> {
        let node = feeder(site.node, 0).filter(|node| ops.contains(&node.op()))?;
        let layer = Layer::of(site.node).filter(|layer| layer.weights.constant().is_some())?;
        let side = layer.input?;
        let (slot, affine) = (0..2).find_map(|slot| Some((slot, Affine::of(node, slot, side.channels)?)))?;
        let x = node.input(slot)?;
        let keeps_shape = x.shape().is_some() && x.shape() == node.output(0)?.shape();
        site.require(keeps_shape, "the constant may enlarge the input")?;
        site.require_unquantized(node)?;
        site.require_unquantized(site.node)?;
        Some(Before { node, x, affine, layer, side })
    }

    /// The layer with the scale in its weights, and with this bias.
    fn fuse(&self, site: &Site, mut patch: Patch, bias: Option<Wire>) -> Option<Patch> {
        let weights = match &self.affine.scale {
            Some(factors) => self.layer.scaled_weights(site, &mut patch, (self.side, factors), |_| false)?,
            None => self.layer.weights.into(),
        };
        let result = self.layer.rebuild(&mut patch, self.x.into(), weights, bias);
        site.giving(patch, result)
    }

    /// What the layer makes of the shift alone, for each of its output channels.
    fn response(&self, shift: &[f64]) -> Option<Vec<f64>> {
        let weights =
            self.layer.weights.constant().filter(|weights| weights.count() <= MOST_SHIFTED_WEIGHTS)?;
        let alpha = f64::from(self.layer.node.attributes().float("alpha").unwrap_or(1.0));
        let channel = |side: Side, element| side.striping.channel(element, side.channels.count);
        let mut response = vec![0.0; self.layer.output.channels.count];
        for (element, weight) in weights.floats()?.into_iter().enumerate() {
            response[channel(self.layer.output, element)] +=
                alpha * weight * shift[channel(self.side, element)];
        }
        Some(response)
    }
}

fn scale_before(site: &Site) -> Option<Patch> {
    let before = Before::of(site, &[Op::Mul, Op::Div])?;
    let patch = site.fusing(&[before.node, site.node])?;
    before.fuse(site, patch, site.node.input(2).map(Wire::from))
}

fn shift_before(site: &Site) -> Option<Patch> {
    let before = Before::of(site, &[Op::Add, Op::Sub, Op::BatchNormalization])?;
    let (layer, shift) = (&before.layer, before.affine.shift.as_ref()?);
    let is_unpadded = site.node.op() == Op::Gemm || Call::of(site.node).window()?.is_unpadded();
    site.require(is_unpadded, "the padding would not get the shift")?;
    let element = layer.weights.element()?;
    let is_wide = matches!(element, ElementType::Float | ElementType::Double);
    let is_small = shift.iter().all(|shift| shift.abs() <= LARGEST_SHIFT);
    site.require(is_wide && is_small, "the sums would lose precision without the shift")?;
    let mut patch = site.fusing(&[site.node, before.node])?;
    let response = site.need(before.response(shift), "the weights are too large")?;
    let bias = layer.new_bias(
        site,
        &mut patch,
        site.node.input(2),
        &Affine { scale: None, shift: Some(response) },
    )?;
    before.fuse(site, patch, Some(bias))
}
