//! Rewrites a statistic over a whole image as one over each line, and then one over those.
//!
//! ```text
//! GlobalAveragePool(x)   becomes   ReduceMean over H (ReduceMean over W (x))
//! ```
//!
//! The first step can be split along H like any other node, and leaves a small result. A normalization becomes
//! such statistics and an elementwise formula. Its variance is that within the lines plus that between them,
//! which loses no digits to a large mean.

use crate::analysis::sizes::Sizes;
use crate::edit::{Editor, Patch, Wire};
use crate::ir::{Attributes, Dim, ElementType, Graph, Model, Node, NodeId, Op, Tensor, Value};
use crate::ops::forms::{Form, Reduce};
use crate::ops::numbers::tensor_of;

/// A statistic matters if its input has this share of the bytes of the largest value.
const LARGE_SHARE: u64 = 8;

/// `GroupNormalization` or `InstanceNormalization`, perhaps between two `Reshape`s that make the groups.
struct Normalization<'m> {
    node: Node<'m>,
    input: Value<'m>,
    output: Value<'m>,
    channels: i64,
    groups: i64,
}

/// The nodes that take statistics of a large image.
pub(super) fn large(model: &Model, sizes: &Sizes) -> Vec<NodeId> {
    let nodes = || model.main().with_subgraphs().into_iter().flat_map(Graph::nodes);
    let bytes = |value: Option<Value>| value.and_then(|value| sizes.bytes(value)).unwrap_or(0);
    let largest = nodes().map(|node| bytes(node.output(0))).max().unwrap_or(0);
    let is_large = |node: &Node| bytes(node.input(0)) > largest / LARGE_SHARE;
    let statistics = nodes().filter(|&node| reduction(node).is_some() || Normalization::of(node).is_some());
    statistics.filter(is_large).map(Node::id).collect()
}

/// Gives each node that it has rewritten, with the nodes in its place.
pub(super) fn take_by_rows(model: &mut Model, nodes: &[NodeId]) -> Vec<(NodeId, Vec<NodeId>)> {
    let mut editor = Editor::keeping_values(model);
    editor.enter_pass("tile");
    let mut rewritten = Vec::new();
    for &id in nodes {
        let Some(node) = editor.model().get_node(id) else { continue };
        let Some(mut patch) = reduce_in_two_steps(node).or_else(|| Normalization::of(node)?.by_rows()) else {
            continue;
        };
        patch.change_rounding();
        // One that the editor refuses stays as it is.
        if let Ok(applied) = editor.apply(patch) {
            rewritten.push((id, applied.added().to_vec()));
        }
    }
    rewritten
}

fn is_wide_float(value: Value) -> bool {
    matches!(value.element(), Some(ElementType::Float | ElementType::Double))
}

/// What the node reduces, if that can be done in two steps and is no part of a quantized group.
fn reduction(node: Node) -> Option<Reduce> {
    let of_image =
        |op: Op| Some(Reduce { op, axes: (2..node.input(0)?.rank()?).collect(), keeps_axes: true });
    let reduce = match node.op() {
        Op::GlobalAveragePool => of_image(Op::ReduceMean)?,
        Op::GlobalMaxPool => of_image(Op::ReduceMax)?,
        Op::ReduceMax | Op::ReduceMean | Op::ReduceMin | Op::ReduceSum => Reduce::of(node)?,
        _ => return None,
    };
    let input = node.input(0)?;
    let is_plain = is_wide_float(input) && input.produced_by(Op::DequantizeLinear).is_none();
    (is_plain && long_axes(input, &reduce).count() > 1).then_some(reduce)
}

fn long_axes(input: Value, reduce: &Reduce) -> impl Iterator<Item = usize> {
    reduce.axes.iter().copied().filter(move |&axis| input.shape().is_some_and(|shape| shape[axis] != 1))
}

fn reduce_in_two_steps(node: Node) -> Option<Patch> {
    let (reduce, input) = (reduction(node)?, node.input(0)?);
    let last = long_axes(input, &reduce).last()?;
    let mut patch = Patch::replacing(node);
    let lines = patch.spell(&Reduce { op: reduce.op, axes: vec![last], keeps_axes: true }, input);
    let all = patch.spell(&reduce, lines.output(0));
    patch.write(all.output(0), node.output(0)?);
    Some(patch)
}

impl<'m> Normalization<'m> {
    fn of(node: Node<'m>) -> Option<Self> {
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
        let [_, channels, _, _, ..] = input.shape()? else { return None };
        let channels = channels.known()?;
        let is_sound = groups > 0 && channels % groups == 0 && is_wide_float(input);
        is_sound.then_some(Normalization { node, input, output, channels, groups })
    }

    fn by_rows(&self) -> Option<Patch> {
        let (x, rank) = (Wire::from(self.input), self.input.rank()?);
        let mut patch = Patch::replacing(self.node);
        patch.replace(self.output.producer()?);
        let mean = |patch: &mut Patch, data: Wire, axis: usize| {
            patch.spell(&Reduce { op: Op::ReduceMean, axes: vec![axis], keeps_axes: true }, data).output(0)
        };
        let apply = |patch: &mut Patch, op: Op, inputs: &[Wire]| {
            patch.add(op, inputs.iter().copied(), Attributes::default())
        };

        let line_means = mean(&mut patch, x, rank - 1);
        let deviations = apply(&mut patch, Op::Sub, &[x, line_means]);
        let squares = apply(&mut patch, Op::Mul, &[deviations, deviations]);
        let line_variances = mean(&mut patch, squares, rank - 1);

        // From here on each value has a few numbers for each item and group.
        let line_means = patch.reshape(line_means, &[0, self.groups, -1]);
        let line_variances = patch.reshape(line_variances, &[0, self.groups, -1]);
        let group_mean = mean(&mut patch, line_means, 2);
        let offsets = apply(&mut patch, Op::Sub, &[line_means, group_mean]);
        let between = apply(&mut patch, Op::Mul, &[offsets, offsets]);
        let spreads = apply(&mut patch, Op::Add, &[line_variances, between]);
        let variance = mean(&mut patch, spreads, 2);
        let epsilon = self.node.attributes().float("epsilon").unwrap_or(1e-5);
        let epsilon = patch.add_constant(tensor_of(self.input.element()?, &[], &[epsilon.into()])?);
        let padded = apply(&mut patch, Op::Add, &[variance, epsilon]);
        let deviation = apply(&mut patch, Op::Sqrt, &[padded]);

        let deviation = self.per_channel(&mut patch, deviation, 1, self.groups)?;
        let group_mean = self.per_channel(&mut patch, group_mean, 1, self.groups)?;
        let [scale, bias] = [1, 2].map(|slot| {
            let vector = self.node.input(slot)?;
            self.per_channel(&mut patch, vector.into(), 0, vector.shape()?.first()?.known()?)
        });
        let factor = apply(&mut patch, Op::Div, &[scale?, deviation]);
        let moved = apply(&mut patch, Op::Mul, &[group_mean, factor]);
        let shift = apply(&mut patch, Op::Sub, &[bias?, moved]);
        let scaled = apply(&mut patch, Op::Mul, &[x, factor]);
        let result = apply(&mut patch, Op::Add, &[scaled, shift]);
        patch.write(result, self.output);
        Some(patch)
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
