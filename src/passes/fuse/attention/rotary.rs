//! Rotary position embeddings, which turn each pair of a head's features by an angle.
//!
//! ```text
//! first  = x_first  * cos - x_second * sin
//! second = x_second * cos + x_first  * sin
//! ```

use super::SWAP_HEADS_AND_TOKENS;
use super::angles::{self, Factors};
use super::heads::swaps_heads_and_tokens;
use super::lanes::{Element, Lane, Rows, Term, Tracer};
use super::sizes::expand;
use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, Dim, Node, Op, Value};
use crate::ops::{Call, Target};
use crate::passes::rules::Site;
use crate::passes::rules::moves::is_reshaping;
use crate::passes::rules::neighbours::feeder;

/// How the leading axes of the features stand to those that the operator takes.
#[derive(Clone, Copy, PartialEq)]
enum Layout {
    /// `[batch, heads, tokens]`
    HeadsFirst,
    /// `[batch, tokens, heads]`
    TokensFirst,
    /// `[batch, tokens]`
    OneHead,
}

impl Layout {
    fn head_axis(self) -> Option<usize> {
        match self {
            Layout::HeadsFirst => Some(1),
            Layout::TokensFirst => Some(2),
            Layout::OneHead => None,
        }
    }

    fn token_axis(self) -> usize {
        if self == Layout::HeadsFirst { 2 } else { 1 }
    }

    /// Brings data into the operator's layout, or back from it.
    fn emit_swap(self, patch: &mut Patch, data: Wire) -> Wire {
        if self == Layout::TokensFirst { patch.transpose(data, &SWAP_HEADS_AND_TOKENS) } else { data }
    }
}

struct Rotation<'m> {
    x: Rows<'m>,
    is_interleaved: bool,
    cosines: Factors<'m>,
    sines: Factors<'m>,
}

impl<'m> Rotation<'m> {
    /// The rotation of `x`, which holds these features, that gives these lanes.
    fn of(x: Rows<'m>, features: &[Element<'m>], lanes: &[Lane<'m>], is_interleaved: bool) -> Option<Self> {
        let pairs = lanes.len() / 2;
        if features.len() != lanes.len() || lanes.len() != 2 * pairs {
            return None;
        }
        let (mut cosines, mut sines) = (Factors::default(), Factors::default());
        for pair in 0..pairs {
            let places = if is_interleaved { [2 * pair, 2 * pair + 1] } else { [pair, pairs + pair] };
            for side in 0..2 {
                let (own, partner) = (places[side], places[1 - side]);
                let (cosine, sine) =
                    cosine_and_sine(&lanes[own], features[own], features[partner], side == 0)?;
                cosines[side].push(cosine);
                sines[side].push(sine);
            }
        }
        Some(Rotation { x, is_interleaved, cosines, sines })
    }

    /// The heads are on the axis that the angles are broadcast over.
    fn layout(&self) -> Option<Layout> {
        let tables = [self.table_sizes(&self.cosines)?, self.table_sizes(&self.sines)?];
        let is_shared = |axis: usize| tables.iter().all(|sizes| sizes[axis] == 1);
        match self.x.leading {
            2 => Some(Layout::OneHead),
            _ if is_shared(1) => Some(Layout::HeadsFirst),
            _ => is_shared(2).then_some(Layout::TokensFirst),
        }
    }

    /// The leading sizes of a table, with the axes that broadcasting adds.
    fn table_sizes(&self, factors: &Factors) -> Option<Vec<Dim>> {
        let sizes = angles::source_of(factors)?.leading_sizes()?;
        Some(std::iter::repeat_n(Dim::from(1), self.x.leading - sizes.len()).chain(sizes).collect())
    }

    /// A table of `[batch, tokens, pairs]`, which ONNX Runtime does not broadcast.
    fn emit_table(&self, site: &Site, patch: &mut Patch, factors: &Factors, layout: Layout) -> Option<Wire> {
        let table = angles::emit_per_pair(patch, site.node.graph(), factors);
        let mut table = site.need(table, "the two features of a pair may differ in angle")?;
        let missing_axes: Vec<usize> = (0..self.x.leading - angles::source_of(factors)?.leading).collect();
        if !missing_axes.is_empty() {
            table = patch.unsqueeze(table, &missing_axes);
        }
        if let Some(axis) = layout.head_axis() {
            table = patch.squeeze(table, &[axis]);
        }
        let (own, wanted) = (self.table_sizes(factors)?, self.x.leading_sizes()?);
        let stretched = |axis: usize| (own[axis] != wanted[axis]).then_some((self.x.value, axis));
        match [stretched(0), stretched(layout.token_axis())] {
            [None, None] => Some(table),
            [batch, tokens] => expand(patch, table, &[batch, tokens, None]),
        }
    }
}

/// Reads a lane as `own * cosine ± partner * sine`.
fn cosine_and_sine<'m>(
    lane: &Lane<'m>,
    own: Element<'m>,
    partner: Element<'m>,
    subtracts: bool,
) -> Option<(Element<'m>, Element<'m>)> {
    let factor = |term: &Term<'m>, feature: Element<'m>, is_negated: bool| match *term.factors {
        [a, b] | [b, a] if a == feature && term.is_negated == is_negated => Some(b),
        _ => None,
    };
    let [a, b] = lane.as_slice() else { return None };
    let read = |along, across| factor(along, own, false).zip(factor(across, partner, subtracts));
    read(a, b).or_else(|| read(b, a))
}

/// The node's result as rows of a head's features, if the opset has the operator.
fn heads_given_by(node: Node<'_>) -> Option<Rows<'_>> {
    let value = node.output(0)?;
    let leading = match value.rank()? {
        ..3 => return None,
        3 => 2,
        _ => 3,
    };
    Target::of(node.graph()).has(Op::RotaryEmbedding).then_some(Rows { value, leading })
}

pub(super) fn rotary(site: &Site) -> Option<Patch> {
    let result = heads_given_by(site.node)?;
    // With one head that has no axis, a pair's own axis makes the fourth.
    let (result, tracer, rotation) =
        [result, Rows { leading: 2, ..result }].into_iter().find_map(|result| {
            let mut tracer = Tracer::new(site.node.graph());
            let rotation = find_rotation(&mut tracer, result)?;
            Some((result, tracer, rotation))
        })?;
    let layout = site.need(rotation.layout(), "the heads do not share their angles")?;

    let mut patch = Patch::replacing(site.node);
    tracer.nodes.iter().filter(|&&node| node != site.node).for_each(|&node| patch.replace(node));
    let cosines = rotation.emit_table(site, &mut patch, &rotation.cosines, layout)?;
    let sines = rotation.emit_table(site, &mut patch, &rotation.sines, layout)?;
    let mut attributes = Attributes::default();
    if rotation.is_interleaved {
        attributes.set("interleaved", 1);
    }
    if layout == Layout::OneHead {
        attributes.set("num_heads", 1);
    }
    let x = rotation.x.emit_flat(&mut patch)?;
    let x = layout.emit_swap(&mut patch, x);
    let rotated = patch.add(Op::RotaryEmbedding, [x, cosines, sines], attributes);
    let rotated = layout.emit_swap(&mut patch, rotated);
    let rotated = result.emit_unflattened(&mut patch, rotated)?;
    site.giving(patch, rotated)
}

fn find_rotation<'m>(tracer: &mut Tracer<'m>, result: Rows<'m>) -> Option<Rotation<'m>> {
    let lanes = tracer.sums(result)?;
    let leading_sizes = result.leading_sizes();
    let mut candidates = tracer.holders.iter().filter(|(x, _)| x.leading_sizes() == leading_sizes);
    candidates.find_map(|(x, features)| {
        let rotation = |is_interleaved| Rotation::of(*x, features, &lanes, is_interleaved);
        rotation(false).or_else(|| rotation(true))
    })
}

/// A `RotaryEmbedding` of whole heads, with the `Transpose`s around it if it has those.
struct Rotated<'m> {
    node: Node<'m>,
    layout: Layout,
    input: Value<'m>,
    output: Value<'m>,
}

impl<'m> Rotated<'m> {
    fn ending_in(last: Node<'m>) -> Option<Self> {
        let is_swapped = swaps_heads_and_tokens(last);
        let node = if is_swapped { feeder(last, 0)? } else { last };
        let call = Call::of(node);
        if call.op != Op::RotaryEmbedding || call.flag("rotary_embedding_dim") {
            return None;
        }
        let (layout, first) = match call.shape(0)?.len() {
            4 if is_swapped => {
                (Layout::TokensFirst, feeder(node, 0).filter(|&it| swaps_heads_and_tokens(it))?)
            }
            4 => (Layout::HeadsFirst, node),
            3 if call.int("num_heads", 0) == 1 => (Layout::OneHead, node),
            _ => return None,
        };
        Some(Rotated { node, layout, input: first.input(0)?, output: last.output(0)? })
    }
}

/// `Concat(RotaryEmbedding(x[..., :n]), x[..., n:])`
pub(super) fn partial_rotary(site: &Site) -> Option<Patch> {
    let result = heads_given_by(site.node)?.value;
    let mut last = feeder(site.node, 0)?;
    if last.op() != Op::Transpose && is_reshaping(last) {
        last = feeder(last, 0)?;
    }
    let rotated = Rotated::ending_in(last)?;
    let front = Rows::along_last(rotated.output)?;
    let result = Rows { value: result, ..front };

    // Without the rotation, the lanes must be those of a tensor that is there.
    let mut tracer = Tracer::new(site.node.graph());
    let mut lanes = tracer.elements(result)?;
    let unrotated = tracer.elements(Rows { value: rotated.input, ..front })?;
    let count = unrotated.len();
    if !(0..count).map(|index| Element { source: front, index }).eq(lanes.iter().take(count).copied()) {
        return None;
    }
    lanes[..count].copy_from_slice(&unrotated);
    let (x, _) = tracer.holders.iter().find(|(_, features)| *features == lanes)?;
    site.require(lanes.len() % 2 == 0, "the operator takes only heads of even size")?;
    for value in [rotated.node.output(0)?, rotated.output] {
        site.require(value.sole_reader().is_some(), format_args!("{value} is needed elsewhere"))?;
    }

    let mut patch = site.replacing(&[rotated.node, last]);
    tracer.nodes.iter().for_each(|&node| patch.replace(node));
    let x = x.emit_flat(&mut patch)?;
    let x = rotated.layout.emit_swap(&mut patch, x);
    let tables = rotated.node.inputs().skip(1).map(|input| input.map(Wire::from));
    let whole = patch.rebuild(rotated.node, [Some(x)].into_iter().chain(tables));
    patch.set_attribute(whole, "rotary_embedding_dim", count as i64);
    let whole = rotated.layout.emit_swap(&mut patch, whole.output(0));
    let whole = result.emit_unflattened(&mut patch, whole)?;
    site.giving(patch, whole)
}
