//! Rewrites a statistic over a whole image into a form that can be taken piece by piece.
//!
//! ```text
//! unrolled    GlobalAveragePool(x)   becomes   ReduceMean over H (ReduceMean over W (x))
//! in a loop   GlobalAveragePool(x)   becomes   ReduceMean over H and W (x), which the loop sums as it goes
//! ```
//!
//! A normalization becomes such statistics and an elementwise formula. Its variance is that within the lines or
//! channels plus that between them, which loses no digits to a large mean.

use crate::analysis::sizes::Sizes;
use crate::edit::{Applied, Editor, Patch, Wire};
use crate::ir::{Attributes, Dim, ElementType, Graph, Model, Node, NodeId, Op, Tensor, Value, ValueId};
use crate::ops::forms::{Form, Reduce};
use crate::ops::numbers::tensor_of;
use crate::ops::tiling;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::passes::tile) enum Summing {
    /// Along the last axis first, in a node that can be split like any other and leaves a small result.
    ByLines,
    /// Along all axes at once.
    InALoop,
}

/// The nodes that read the image, after the rewrite.
#[derive(Clone)]
pub(in crate::passes::tile) struct Statistic {
    /// The node that it was made from.
    pub original: NodeId,
    pub nodes: Vec<NodeId>,
    pub input: ValueId,
    pub reduce: Reduce,
    pub result: ValueId,
    /// Around the result, if that is a mean.
    pub variance: Option<ValueId>,
}

/// A [`Statistic`] in a patch.
struct Draft {
    patch: Patch,
    input: Wire,
    reduce: Reduce,
    /// The output of each node. The first is the result, and a later last one the variance.
    outputs: Vec<Wire>,
}

/// `GroupNormalization` or `InstanceNormalization`, perhaps between two `Reshape`s that make the groups.
struct Normalization<'m> {
    node: Node<'m>,
    input: Value<'m>,
    output: Value<'m>,
    channels: i64,
    groups: i64,
}

/// The nodes that take statistics of a large image.
pub(in crate::passes::tile) fn large(model: &Model, sizes: &Sizes, summing: Summing) -> Vec<NodeId> {
    let nodes = || model.main().with_subgraphs().into_iter().flat_map(Graph::nodes);
    let bytes = |value: Option<Value>| value.and_then(|value| sizes.bytes_of_type(value.ty())).unwrap_or(0);
    let largest = nodes().map(|node| bytes(node.output(0))).max().unwrap_or(0);
    let is_large = |node: &Node| bytes(node.input(0)) > largest / summing.large_share();
    let is_statistic =
        |&node: &Node| reduction(node, summing).is_some() || Normalization::of(node, summing).is_some();
    nodes().filter(is_statistic).filter(is_large).map(Node::id).collect()
}

/// A node that the editor refuses to rewrite stays as it is.
pub(super) fn rewrite(editor: &mut Editor, nodes: &[NodeId], summing: Summing) -> Vec<Statistic> {
    let mut rewrite = |original: NodeId| {
        let node = editor.model().get_node(original)?;
        let Draft { mut patch, input, reduce, outputs } = match Normalization::of(node, summing) {
            Some(normalization) => normalization.draft(summing)?,
            None => draft_reduction(node, summing)?,
        };
        patch.change_rounding();
        let applied: Applied = editor.apply(patch).ok()?;
        let outputs: Vec<ValueId> = outputs.iter().map(|&wire| applied.value(wire)).collect::<Option<_>>()?;
        let producer = |&value: &ValueId| Some(editor.model().value(value).producer()?.id());
        let nodes = outputs.iter().map(producer).collect::<Option<_>>()?;
        let (input, result, variance) = (applied.value(input)?, outputs[0], outputs[1..].last().copied());
        Some(Statistic { original, nodes, input, reduce, result, variance })
    };
    nodes.iter().filter_map(|&node| rewrite(node)).collect()
}

impl Summing {
    /// A statistic matters if its input has this share of the bytes of the largest value. A loop must sum even
    /// those of the coarsest images, since they too grow with the input.
    fn large_share(self) -> u64 {
        if self == Summing::ByLines { 8 } else { 4096 }
    }
}

impl Draft {
    /// Starts to replace `node` with a reduction of `image` along `axes`, or along the last of them that is long.
    fn new(node: Node, image: Value, op: Op, axes: &[usize], summing: Summing) -> Option<Draft> {
        let mut patch = Patch::replacing(node);
        let mut input = widened(&mut patch, image);
        let mut axes = axes.to_vec();
        let is_computed_in_pieces =
            |producer: Node| tiling::obstacle(producer).is_none() && producer.op() != Op::DequantizeLinear;
        if summing == Summing::ByLines {
            axes = vec![long_axes(image, &axes).last().or(axes.last().copied())?];
        } else if !is_half(image) && !image.producer().is_some_and(is_computed_in_pieces) {
            // A loop sums only what one of its nodes gives.
            input = patch.add(Op::Identity, [input], Attributes::default());
        }
        let reduce = Reduce { op, axes, keeps_axes: true };
        let outputs = vec![patch.spell(&reduce, input).output(0)];
        Some(Draft { patch, input, reduce, outputs })
    }

    /// Adds the variance around the mean.
    fn add_variance(&mut self) -> Wire {
        let deviations = self.patch.add(Op::Sub, [self.input, self.outputs[0]], Attributes::default());
        let squares = self.patch.add(Op::Mul, [deviations, deviations], Attributes::default());
        let variance = self.patch.spell(&self.reduce, squares).output(0);
        self.outputs.extend([deviations, squares, variance]);
        variance
    }
}

fn is_float(value: Value) -> bool {
    value.element().is_some_and(ElementType::is_float)
}

fn is_half(value: Value) -> bool {
    matches!(value.element(), Some(ElementType::Float16 | ElementType::Bfloat16))
}

/// Statistics of 16-bit floats are taken in `float`, as kernels take them: sums and squares would overflow.
fn widened(patch: &mut Patch, value: Value) -> Wire {
    if !is_half(value) {
        return value.into();
    }
    patch.add(Op::Cast, [value.into()], Attributes::default().with("to", ElementType::Float.code()))
}

/// Gives a result of [`widened`] operands as `output`.
fn write_rounded(patch: &mut Patch, mut result: Wire, output: Value) {
    if let Some(element) = output.element().filter(|_| is_half(output)) {
        result = patch.add(Op::Cast, [result], Attributes::default().with("to", element.code()));
    }
    patch.write(result, output);
}

/// What the node reduces, if that can be done piece by piece and is no part of a quantized group.
fn reduction(node: Node, summing: Summing) -> Option<Reduce> {
    let of_image =
        |op: Op| Some(Reduce { op, axes: (2..node.input(0)?.rank()?).collect(), keeps_axes: true });
    let reduce = match node.op() {
        Op::GlobalAveragePool => of_image(Op::ReduceMean)?,
        Op::GlobalMaxPool => of_image(Op::ReduceMax)?,
        Op::ReduceMax | Op::ReduceMean | Op::ReduceMin | Op::ReduceSum => Reduce::of(node)?,
        _ => return None,
    };
    let input = node.input(0)?;
    let is_plain = is_float(input) && input.produced_by(Op::DequantizeLinear).is_none();
    (is_plain && can_be_summed(input, &reduce.axes, summing)).then_some(reduce)
}

/// Along a single axis, only a loop has anything to gain, and only if the axis grows.
fn can_be_summed(input: Value, axes: &[usize], summing: Summing) -> bool {
    let is_open = |axis: usize| input.shape().is_some_and(|shape| shape[axis].known().is_none());
    long_axes(input, axes).count() > 1 || summing == Summing::InALoop && long_axes(input, axes).any(is_open)
}

fn long_axes(input: Value, axes: &[usize]) -> impl Iterator<Item = usize> {
    axes.iter().copied().filter(move |&axis| input.shape().is_some_and(|shape| shape[axis] != 1))
}

fn draft_reduction(node: Node, summing: Summing) -> Option<Draft> {
    let reduce = reduction(node, summing)?;
    let mut draft = Draft::new(node, node.input(0)?, reduce.op, &reduce.axes, summing)?;
    let result = match summing {
        Summing::ByLines => draft.patch.spell(&reduce, draft.outputs[0]).output(0),
        Summing::InALoop if reduce.keeps_axes => draft.outputs[0],
        Summing::InALoop => draft.patch.squeeze(draft.outputs[0], &reduce.axes),
    };
    write_rounded(&mut draft.patch, result, node.output(0)?);
    Some(draft)
}

impl<'m> Normalization<'m> {
    fn of(node: Node<'m>, summing: Summing) -> Option<Self> {
        if !matches!(node.op(), Op::GroupNormalization | Op::InstanceNormalization) {
            return None;
        }
        let (mut input, mut output) = (node.input(0)?, node.output(0)?);
        let mut groups = input.shape()?.get(1)?.known()?;
        if node.op() == Op::GroupNormalization {
            groups = node.attributes().int("num_groups")?;
        } else if let Some(image) = ungrouped(input, output) {
            (input, output) = image;
        }
        let [_, channels, _, ..] = input.shape()? else { return None };
        let spatial: Vec<usize> = (2..input.rank()?).collect();
        let channels = channels.known()?;
        let is_sound = groups > 0 && channels % groups == 0 && is_float(input);
        (is_sound && can_be_summed(input, &spatial, summing)).then_some(Normalization {
            node,
            input,
            output,
            channels,
            groups,
        })
    }

    fn draft(&self, summing: Summing) -> Option<Draft> {
        let spatial: Vec<usize> = (2..self.input.rank()?).collect();
        let mut draft = Draft::new(self.node, self.input, Op::ReduceMean, &spatial, summing)?;
        let (line_means, line_variances) = (draft.outputs[0], draft.add_variance());
        let mut patch = draft.patch;
        patch.replace(self.output.producer()?);
        let mean = |patch: &mut Patch, data: Wire, axis: usize| {
            patch.spell(&Reduce { op: Op::ReduceMean, axes: vec![axis], keeps_axes: true }, data).output(0)
        };
        let apply = |patch: &mut Patch, op: Op, inputs: &[Wire]| {
            patch.add(op, inputs.iter().copied(), Attributes::default())
        };

        // From here on each value has a few numbers for each item and group.
        let line_means = patch.reshape(line_means, &[0, self.groups, -1]);
        let line_variances = patch.reshape(line_variances, &[0, self.groups, -1]);
        let group_mean = mean(&mut patch, line_means, 2);
        let offsets = apply(&mut patch, Op::Sub, &[line_means, group_mean]);
        let between = apply(&mut patch, Op::Mul, &[offsets, offsets]);
        let spreads = apply(&mut patch, Op::Add, &[line_variances, between]);
        let variance = mean(&mut patch, spreads, 2);
        let epsilon = self.node.attributes().float("epsilon").unwrap_or(1e-5);
        let element = if is_half(self.input) { ElementType::Float } else { self.input.element()? };
        let epsilon = patch.add_constant(tensor_of(element, &[], &[epsilon.into()])?);
        let padded = apply(&mut patch, Op::Add, &[variance, epsilon]);
        let deviation = apply(&mut patch, Op::Sqrt, &[padded]);

        let deviation = self.per_channel(&mut patch, deviation, 1, self.groups)?;
        let group_mean = self.per_channel(&mut patch, group_mean, 1, self.groups)?;
        let [scale, bias] = [1, 2].map(|slot| {
            let vector = self.node.input(slot)?;
            let numbers = widened(&mut patch, vector);
            self.per_channel(&mut patch, numbers, 0, vector.shape()?.first()?.known()?)
        });
        let factor = apply(&mut patch, Op::Div, &[scale?, deviation]);
        let moved = apply(&mut patch, Op::Mul, &[group_mean, factor]);
        let shift = apply(&mut patch, Op::Sub, &[bias?, moved]);
        // A Cast of its own, so that the image waits for the statistics in 16 bits.
        let x = widened(&mut patch, self.input);
        let scaled = apply(&mut patch, Op::Mul, &[x, factor]);
        let result = apply(&mut patch, Op::Add, &[scaled, shift]);
        write_rounded(&mut patch, result, self.output);
        Some(Draft { patch, ..draft })
    }

    /// Turns `count` numbers along `axis`, for groups or for channels, into a shape that broadcasts to the image.
    fn per_channel(&self, patch: &mut Patch, mut numbers: Wire, axis: usize, count: i64) -> Option<Wire> {
        if count != self.channels {
            if count != self.groups {
                return None;
            }
            let group_of = (0..self.channels).map(|channel| channel / (self.channels / self.groups));
            let indices = patch.add_constant(Tensor::vector(group_of.collect()));
            numbers =
                patch.add(Op::Gather, [numbers, indices], Attributes::default().with("axis", axis as i64));
        }
        let mut shape = vec![1; self.input.rank()?];
        shape[..2].copy_from_slice(&[if axis == 0 { 1 } else { 0 }, self.channels]);
        Some(patch.reshape(numbers, &shape))
    }
}

/// The image before a `Reshape` that keeps its batch, and the one after a `Reshape` back.
fn ungrouped<'m>(grouped: Value<'m>, normalized: Value<'m>) -> Option<(Value<'m>, Value<'m>)> {
    let image = grouped.produced_by(Op::Reshape)?.input(0)?;
    let back = normalized.sole_reader().filter(|reader| reader.op() == Op::Reshape)?.output(0)?;
    let batch = |value: Value<'m>| -> Option<&'m Dim> { value.shape()?.first() };
    (image.ty() == back.ty() && batch(image)? == batch(grouped)?).then_some((image, back))
}
