//! Moves scales and shifts by constants into the weights and biases of the layers next to them.

use super::activations::ends_gelu;
use super::affine::{Affine, Channels, is_inference, variable_of};
use super::matching::{feeder, fusing, giving, is_read_only_by, require_smooth_readers, require_unquantized};
use super::norms::ends_norm;
use super::weights::Striping;
use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, Node, Op, Text, Value};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "affine-after",
        summary: "`BatchNormalization`, and `Mul`, `Div`, `Add` or `Sub` by a constant for each channel, go \
                  into the convolution, matrix product or normalization before them",
        action: Action::Propose(&[Op::BatchNormalization, Op::Mul, Op::Div, Op::Add, Op::Sub], affine_after),
    },
    Rule {
        name: "scale-before",
        summary: "`Mul` or `Div` by a constant for each channel goes into the convolution or matrix \
                  product after it",
        action: Action::Propose(&[Op::Conv, Op::ConvTranspose, Op::Gemm, Op::MatMul], scale_before),
    },
];

/// The most that the copies of one shared weight may add to the file.
const MOST_COPIED_BYTES: u64 = 64 << 10;
/// A scalar is spread over the channels, so their number is limited where no stored tensor vouches for it.
const MOST_CHANNELS: usize = 1 << 20;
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
                (Some(input).filter(|_| !flag("transA")), output)
            }
            (Op::MatMul, &[first, second]) => {
                let (input, output) = sides(first, second, 1, &[], rank?)?;
                (Some(input), output)
            }
            (Op::BatchNormalization, _) if !is_inference(node) => return None,
            (Op::BatchNormalization | Op::InstanceNormalization, &[count]) => {
                (None, vector_side(count, rank?.checked_sub(2)?, rank?))
            }
            (Op::LayerNormalization, &[count]) if node.outputs().flatten().count() == 1 => {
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

    /// The layer again, with these first three inputs.
    fn rebuild(&self, patch: &mut Patch, x: Wire, weights: Wire, bias: Option<Wire>) -> Wire {
        let rest = self.node.inputs().skip(3).map(|input| input.map(Wire::from));
        let is_bare = self.node.op() == Op::MatMul;
        let inputs = [Some(x), Some(weights), bias.filter(|_| !is_bare)].into_iter().chain(rest);
        let node = patch.rebuild(self.node, inputs);
        if self.node.attribute("beta").is_some() && bias != self.node.input(2).map(Wire::from) {
            patch.set_attribute(node, "beta", 1.0);
        }
        match bias.filter(|_| is_bare) {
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
    // A first bias costs a MatMul a node, unless the two can become a Gemm.
    let is_bare = layer.node.op() == Op::MatMul && bias.is_none();
    if is_bare && affine.shift.is_some() && (affine.scale.is_none() || channels.rank != 2) {
        return None;
    }
    require_unquantized(site, layer.node)?;
    if affine.scale.is_some() && site.node.op() != Op::BatchNormalization {
        require_smooth_readers(site)?;
    }
    let mut patch = fusing(site, &[layer.node, source, site.node])?;

    let new_bias = if bias.is_some() || affine.shift.is_some() {
        let numbers = bias.map_or(Some(vec![0.0; channels.count]), |bias| layer.bias_numbers(bias));
        let numbers = site.need(numbers, "the bias is not a constant for each channel")?;
        let tensor = site.need(affine.apply(numbers, layer.weights.element()?), OUT_OF_RANGE)?;
        let name = bias.map_or(layer.weights.name().with_suffix("_bias"), fused_name);
        Some(patch.add_named_constant(name, tensor))
    } else {
        None
    };
    let is_alike = |twin: Node| {
        let next = twin.output(0).and_then(Value::sole_reader).filter(|_| twin.op() == layer.node.op());
        let its_affine = next.and_then(|next| Affine::of(next, variable_of(next)?.0, channels));
        twin == layer.node || its_affine.is_some_and(|other| other.scale == affine.scale)
    };
    let weights = match &affine.scale {
        Some(factors) => layer.scaled_weights(site, &mut patch, (layer.output, factors), is_alike)?,
        None => layer.weights.into(),
    };
    let result = layer.rebuild(&mut patch, layer.node.input(0)?.into(), weights, new_bias);
    giving(patch, site.node, result)
}

/// A shift stays outside: padding would not get it, and centring the input is what keeps the sums precise.
fn scale_before(site: &Site) -> Option<Patch> {
    let scaling = feeder(site.node, 0).filter(|node| matches!(node.op(), Op::Mul | Op::Div))?;
    let layer = Layer::of(site.node).filter(|layer| layer.weights.constant().is_some())?;
    let side = layer.input?;
    let (slot, factors) =
        (0..2).find_map(|slot| Some((slot, Affine::of(scaling, slot, side.channels)?.scale?)))?;
    let x = scaling.input(slot)?;
    site.require(
        x.shape().is_some() && x.shape() == scaling.output(0)?.shape(),
        "the scale may enlarge the input",
    )?;
    // A transformer's Gelu also takes in the bias before it. Between convolutions its fusion gains little.
    let is_claimed =
        ends_gelu(scaling) && site.node.op() != Op::Conv || feeder(scaling, slot).is_some_and(ends_norm);
    site.require(!is_claimed, "the scale is part of a formula that runtimes fuse")?;
    require_unquantized(site, scaling)?;
    require_unquantized(site, site.node)?;
    let mut patch = fusing(site, &[scaling, site.node])?;
    let weights = layer.scaled_weights(site, &mut patch, (side, &factors), |_| false)?;
    let result = layer.rebuild(&mut patch, x.into(), weights, site.node.input(2).map(Wire::from));
    giving(patch, site.node, result)
}
