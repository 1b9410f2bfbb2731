//! The formula of attention: `Softmax(scores) × values`.

use std::sync::LazyLock;

use super::causal::is_causal;
use super::masks::{self, Masking};
use super::scores::Scores;
use super::sizes::{expand, is_cut_to, usual_shape};
use crate::analysis::filled::is_filled_with;
use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, Dim, ElementType, Node, Op, Value};
use crate::ops::forms::{Form, Softmax};
use crate::ops::numbers::Precision;
use crate::ops::{Lack, Target};
use crate::passes::rules::pattern::{Capture, Match, Pattern, binary, cast, reshape, unary};
use crate::passes::rules::{Site, neighbours::is_read_only_by};

const SCORES: Capture = Capture("scores");
const WIDENED: Capture = Capture("widened");
const SOFTMAX: Capture = Capture("softmax");
const WEIGHTS: Capture = Capture("weights");
const RESHAPED: Capture = Capture("reshaped");
const ZERO: Capture = Capture("zero");
const VALUES: Capture = Capture("values");

/// A model of 16 bits computes the `Softmax` in 32.
fn weights() -> Pattern {
    let softmax = |scores: Pattern| unary(Op::Softmax, scores).named(SOFTMAX);
    (cast(softmax(cast(SCORES).named(WIDENED))) | softmax(SCORES.into())).named(WEIGHTS)
}

/// PyTorch gives zeros for a row whose scores are all minus infinity, as `Attention` does.
static GUARDED_WEIGHTS: LazyLock<Pattern> = LazyLock::new(|| {
    Pattern::Node(Op::Where, vec![unary(Op::IsNaN, weights()), ZERO.into(), WEIGHTS.into()])
});

static ATTENTION: LazyLock<Pattern> = LazyLock::new(|| {
    let weights = GUARDED_WEIGHTS.clone() | weights();
    binary(Op::MatMul, reshape(weights.clone()).named(RESHAPED) | weights, VALUES)
});

/// The scores of a match, if its `Softmax` is over the keys and its guard does no more than put in zeros.
fn scores_of<'m>(found: &Match<'m>) -> Option<Scores<'m>> {
    let softmax = found.node(SOFTMAX)?;
    let Softmax { axes, rank, .. } = Softmax::of(softmax)?;
    if axes != (rank.checked_sub(1)?..rank) {
        return None;
    }
    if let Some(zero) = found.get(ZERO)
        && !(is_filled_with(zero, 0.0) && stretches(zero, found[WEIGHTS]))
    {
        return None;
    }
    Scores::read_by(found.node(WIDENED).unwrap_or(softmax))
}

/// Whether broadcasting one value to the other leaves the other's shape as it is.
fn stretches(from: Value, to: Value) -> bool {
    let Some((from, to)) = usual_shape(from).zip(usual_shape(to)) else { return false };
    from.len() <= to.len()
        && from.iter().rev().zip(to.iter().rev()).all(|(from, to)| *from == 1 || from == to)
}

pub(super) fn nan_guard(site: &Site) -> Option<Patch> {
    let found = site.matches(&GUARDED_WEIGHTS)?;
    let (scores, element) = (scores_of(&found)?, found[SCORES].element()?);
    // In half precision an ordinary score can take the lowest float over the edge.
    let largest = Precision::of(element)?.largest;
    let limit = if element == ElementType::Float16 { largest / 2.0 } else { largest };
    let range = masks::finite_range(&scores.masks, element);
    let is_finite = range.is_some_and(|range| -limit <= range.low && range.high <= limit);
    let shows_first_key = matches!(*scores.masks, [Masking::Added(mask)] if is_causal(mask));
    site.require(is_finite || shows_first_key, "the mask may make all scores of a row infinite")?;
    site.forwarding(found[WEIGHTS])
}

pub(super) fn attention(site: &Site) -> Option<Patch> {
    let found = site.matches(&ATTENTION)?;
    let mut scores = scores_of(&found)?;
    if let Some(reshape) = found.node(RESHAPED) {
        scores = scores.reshaped_by(reshape)?;
    }
    site.require(Target::of(site.node.graph()).has(Op::Attention), Lack::Operator(Op::Attention))?;
    let (product, values) = (scores.product()?, found[VALUES]);
    site.require_unquantized(product)?;
    site.require_unquantized(site.node)?;
    let element = scores.queries().element()?;
    site.require(values.element() == Some(element), "the queries and the values differ in type")?;
    site.require(masks::can_be_added(&scores.masks, element), "a fill is too high to hide a key")?;
    let sizes = Sizes::of(site, &scores, values)?;
    let attributes = attributes(site, &scores, found[SOFTMAX], &sizes)?;

    let nodes: Vec<Node> = found.nodes.iter().chain(&scores.nodes).copied().collect();
    // The keys may have other readers, but the scores must not be computed twice.
    for node in nodes.iter().filter(|node| node.position() >= product.position() && **node != site.node) {
        let result = node.output(0)?;
        let is_private = is_read_only_by(result, |reader| nodes.contains(&reader));
        site.require(is_private, format_args!("{result} is needed elsewhere"))?;
    }
    let mut patch = site.replacing(&nodes);
    let queries = scores.emit(&mut patch, scores.queries())?;
    let mut inputs = vec![queries, scores.emit_keys(&mut patch)?, scores.emit(&mut patch, values)?];
    if !scores.masks.is_empty() {
        let mask = masks::emit_additive(&mut patch, &scores, element)?;
        inputs.push(sizes.fit_mask(site, &mut patch, mask, &scores)?);
    }
    let result = patch.add(Op::Attention, inputs, attributes);
    let Some(merged) = scores.merged else { return site.giving(patch, result) };
    merged.redirect(&mut patch, site.node, result)?;
    Some(patch)
}

fn attributes(site: &Site, scores: &Scores, softmax: Value, sizes: &Sizes) -> Option<Attributes> {
    let is_usable = |number: f32| number.is_normal() && number > 0.0;
    let (scale, cap) = (scores.scale() as f32, scores.cap().map(|cap| cap as f32));
    site.require(is_usable(scale) && cap.is_none_or(is_usable), "the operator takes only positive scales")?;
    let mut attributes = Attributes::default().with("scale", scale);
    if let Some(cap) = cap {
        attributes.set("softcap", cap);
    }
    let precision = softmax.element()?;
    if Some(precision) != scores.queries().element() {
        site.require(precision == ElementType::Float, "the Softmax is in an unusual type")?;
        attributes.set("softmax_precision", precision.code());
    }
    if sizes.has_one_head() {
        attributes = attributes.with("q_num_heads", 1).with("kv_num_heads", 1);
    }
    Some(attributes)
}

/// The sizes of the two products. `MatMul` broadcasts where `Attention` does not.
struct Sizes<'m> {
    /// Batch, heads unless there is only one, queries and keys.
    scores: Vec<Dim>,
    values: Value<'m>,
    /// Whether as many values as keys are proved. Then no mask can stretch the keys in a run that succeeds.
    has_value_per_key: bool,
}

impl<'m> Sizes<'m> {
    fn of(site: &Site, scores: &Scores, values: Value<'m>) -> Option<Self> {
        let product = scores.product()?;
        let [q, k, v] =
            [product.input(0)?, product.input(1)?, values].map(|operand| scores.shape_of(operand));
        let (q, k, v) = site.need(q.zip(k).zip(v).map(|((q, k), v)| (q, k, v)), "a shape is not known")?;
        let rank = q.len();
        let is_even = |product: Node| product.input(0).map(Value::rank) == product.input(1).map(Value::rank);
        let is_usable = rank == 4 || rank == 3 && scores.merged.is_none();
        let has_right_ranks =
            is_usable && k.len() == rank && v.len() == rank && is_even(product) && is_even(site.node);
        site.require(has_right_ranks, "the operator takes three axes or four")?;
        site.require(q[0] == k[0] && q[0] == v[0], "the queries, keys and values may differ in batch size")?;
        let has_right_heads = rank == 3 || k[1] == v[1] && (k[1] == q[1] || k[1] == 1);
        site.require(has_right_heads, "the queries, keys and values may differ in heads")?;
        let is_empty = [&q, &k, &v].into_iter().flatten().any(|size| *size == 0);
        site.require(!is_empty, "the operator fails if an axis is empty")?;
        let mut scores = q;
        scores[rank - 1] = k[rank - 1].clone();
        Some(Sizes { scores, values, has_value_per_key: k[rank - 1] == v[rank - 2] })
    }

    fn has_one_head(&self) -> bool {
        self.scores.len() == 3
    }

    /// Whether a mask that has this size on an axis of the scores is proved not to stretch them.
    fn covers(&self, mask: Value, axis: usize, size: &Dim) -> bool {
        let own = &self.scores[axis];
        let is_no_larger = size.broadcast(own).as_ref() == Some(own) || size.is_at_most(own);
        match self.scores.len() - 1 - axis {
            _ if is_no_larger => true,
            0 if self.has_value_per_key => true,
            from_end @ (0 | 1) => is_cut_to(mask, from_end, own) == Some(true),
            _ => false,
        }
    }

    /// ONNX Runtime broadcasts a mask over the batch and the heads, but not over the queries or the keys.
    fn fit_mask(&self, site: &Site, patch: &mut Patch, mut mask: Wire, scores: &Scores<'m>) -> Option<Wire> {
        let rank = self.scores.len();
        let (query_axis, key_axis) = (rank - 2, rank - 1);
        let (mut is_whole, mut mask_rank) = (vec![false; rank], 0);
        for step in &scores.masks {
            let shape = scores.shape_of(step.operand()).filter(|shape| shape.len() <= rank);
            let shape = site.need(shape, "the mask may have more axes than the scores")?;
            mask_rank = mask_rank.max(shape.len());
            for (axis, size) in (rank - shape.len()..).zip(&shape) {
                site.require(
                    self.covers(step.operand(), axis, size),
                    "the mask may be larger than the scores",
                )?;
                is_whole[axis] |= *size == self.scores[axis];
            }
        }
        if !is_whole[query_axis] || !is_whole[key_axis] {
            let tokens = |operand: Value<'m>| Some((operand, operand.rank()?.checked_sub(2)?));
            let queries = if is_whole[query_axis] { None } else { Some(tokens(scores.queries())?) };
            let keys = if is_whole[key_axis] { None } else { Some(tokens(self.values)?) };
            mask = expand(patch, mask, &[queries, keys])?;
        }
        if self.has_one_head() && mask_rank == 3 {
            mask = patch.unsqueeze(mask, &[1]);
        }
        Some(mask)
    }
}
