//! Turns sequences of known length into plain values. A known sequence is first spelled as one
//! `SequenceConstruct`, whose readers then look through it.

use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, Node, Op, Tensor, Use, Value};
use crate::ops::{Call, axis_in};
use crate::passes::rules::moves::Move;
use crate::passes::rules::{Action, Rule, Site};

/// A longer sequence is better left as one.
const MOST_ITEMS: usize = 4096;

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "sequence-split",
        summary: "A `SplitToSequence` into a known number of parts becomes a `Split`",
        action: Action::Exact(&[Op::SplitToSequence], split),
    },
    Rule {
        name: "sequence-edit",
        summary: "Insertions and erasures at known places become one `SequenceConstruct`",
        action: Action::Exact(&[Op::SequenceInsert, Op::SequenceErase], edit),
    },
    Rule {
        name: "sequence-item",
        summary: "A `SequenceAt` of a known sequence becomes the item, and a `SequenceLength` a weight",
        action: Action::Exact(&[Op::SequenceAt, Op::SequenceLength], item),
    },
    Rule {
        name: "sequence-concat",
        summary: "A `ConcatFromSequence` of a known sequence becomes a `Concat`",
        action: Action::Exact(&[Op::ConcatFromSequence], concat),
    },
];

fn split(site: &Site) -> Option<Patch> {
    let (node, call) = (site.node, site.call());
    let (data, sequence, axis) = (node.input(0)?, node.output(0)?, call.axis(0)?);
    let sizes =
        site.need(part_sizes(node, data.shape()?[axis].size()), "the parts are not known, or too many")?;
    let drops_axis = node.attributes().int("keepdims") == Some(0);
    site.require(!drops_axis || node.input(1).is_none(), "runtimes differ on `keepdims` beside `split`")?;
    site.require(dissolves(sequence), "it is still needed as a sequence")?;
    let needs_node_for_each =
        |reader: Node| reader.op() == Op::ConcatFromSequence && Call::of(reader).flag("new_axis");
    let is_read_whole = |reader: Node| !matches!(reader.op(), Op::SequenceAt | Op::SequenceLength);
    let grows =
        sequence.readers().any(|reader| needs_node_for_each(reader) || drops_axis && is_read_whole(reader));
    site.require(!grows, "it would take a node for each part")?;
    let mut patch = Patch::replacing(node);
    let parts = patch.split(data.into(), axis, &sizes);
    let item =
        |slot| if drops_axis { patch.squeeze(parts.output(slot), &[axis]) } else { parts.output(slot) };
    let items: Vec<Wire> = (0..sizes.len()).map(item).collect();
    let whole = patch.add(Op::SequenceConstruct, items, Attributes::default());
    patch.redirect(sequence, whole);
    Some(patch)
}

fn part_sizes(split: Node, length: Option<u64>) -> Option<Vec<i64>> {
    let evenly = |step: u64| {
        let length = length.filter(|length| step > 0 && length.div_ceil(step) <= MOST_ITEMS as u64)?;
        Some((0..length.div_ceil(step)).map(|part| step.min(length - part * step) as i64).collect())
    };
    let sizes: Vec<i64> = match split.input(1) {
        None => evenly(1)?,
        Some(step) if step.rank()? == 0 => evenly(u64::try_from(*step.ints()?.first()?).ok()?)?,
        Some(sizes) => sizes.ints()?,
    };
    (1..=MOST_ITEMS).contains(&sizes.len()).then_some(sizes)
}

/// Whether the other rules will remove every reader of the sequence, once it is known.
fn dissolves(mut sequence: Value) -> bool {
    while let Some(longer) =
        sequence.sole_reader().filter(|&reader| is_known_edit(reader)).and_then(|edit| edit.output(0))
    {
        sequence = longer;
    }
    sequence.uses().iter().all(|&place| {
        let Use::Input(reader, 0) = place else { return false };
        let reader = sequence.model().node(reader);
        matches!(reader.op(), Op::SequenceLength | Op::ConcatFromSequence)
            || reader.op() == Op::SequenceAt && position(reader, 1).is_some()
    })
}

fn position(node: Node, slot: usize) -> Option<i64> {
    node.input(slot)?.constant().filter(|index| index.count() == 1)?.ints()?.pop()
}

fn is_known_edit(node: Node) -> bool {
    let slot = match node.op() {
        Op::SequenceInsert => 2,
        Op::SequenceErase => 1,
        _ => return false,
    };
    node.input(slot).is_none() || position(node, slot).is_some()
}

/// Acts at the last of a chain of edits, so that the items are listed once.
fn edit(site: &Site) -> Option<Patch> {
    let result = site.node.output(0)?;
    if !is_known_edit(site.node) || result.sole_reader().is_some_and(is_known_edit) {
        return None;
    }
    let (mut edits, mut start) = (vec![site.node], site.node.input(0)?);
    while let Some(earlier) =
        start.producer().filter(|&edit| is_known_edit(edit) && start.sole_reader().is_some())
    {
        edits.push(earlier);
        start = earlier.input(0)?;
    }
    let mut items: Vec<Wire> = match start.producer()? {
        empty if empty.op() == Op::SequenceEmpty => Vec::new(),
        _ => known_items(start)?.map(Wire::from).collect(),
    };
    site.require(items.len() + edits.len() <= MOST_ITEMS, "the sequence is too long")?;
    let mut patch = Patch::replacing(site.node);
    for &edit in edits.iter().rev() {
        patch.replace(edit);
        if edit.op() == Op::SequenceErase {
            items.remove(axis_in(position(edit, 1).unwrap_or(-1), items.len())?);
        } else {
            let index = position(edit, 2).filter(|&index| index != items.len() as i64);
            let place = index.map_or(Some(items.len()), |index| axis_in(index, items.len()))?;
            items.insert(place, edit.input(1)?.into());
        }
    }
    site.require(!items.is_empty(), "the sequence is empty")?;
    let whole = patch.add(Op::SequenceConstruct, items, Attributes::default());
    patch.redirect(result, whole);
    Some(patch)
}

fn known_items(sequence: Value<'_>) -> Option<impl Iterator<Item = Value<'_>>> {
    Some(sequence.produced_by(Op::SequenceConstruct)?.inputs().flatten())
}

fn item(site: &Site) -> Option<Patch> {
    let construct = site.node.input(0)?.produced_by(Op::SequenceConstruct)?;
    let length = construct.inputs().len();
    if site.node.op() == Op::SequenceAt {
        let index = site.need(position(site.node, 1), "the position is known only at run time")?;
        return site.forwarding(construct.input(axis_in(index, length)?)?);
    }
    let mut patch = Patch::replacing(site.node);
    let length = patch.add_constant(Tensor::scalar(length as i64));
    patch.redirect(site.node.output(0)?, length);
    Some(patch)
}

fn concat(site: &Site) -> Option<Patch> {
    let (sequence, axis) = (site.node.input(0)?, site.node.attributes().int("axis")?);
    let items: Vec<Value> = known_items(sequence)?.collect();
    let parts = items.iter().map(|&item| Wire::from(item));
    let mut patch = Patch::replacing(site.node);
    if !site.call().flag("new_axis") {
        let joined = patch.add(Op::Concat, parts, Attributes::default().with("axis", axis));
        return site.giving(patch, joined);
    }
    // Stacking is joining along the next axis, and then parting that. All items have one shape.
    let item = items.iter().find_map(|item| item.shape())?;
    let axis = axis_in(axis, item.len() + 1)?;
    if let [only] = items[..] {
        let lifted = patch.unsqueeze(only.into(), &[axis]);
        return site.giving(patch, lifted);
    }
    let (mut joined, mut stacked) = (item.to_vec(), item.to_vec());
    stacked.insert(axis, (items.len() as i64).into());
    let reshape = joined.get_mut(axis).map(|size| *size = &*size * items.len() as i64);
    let reshape = reshape.and_then(|()| Move::reshaping(Some(&joined), &stacked));
    let reshape = site.need(reshape, "it would take a node for each part")?;
    site.require(sequence.uses().len() == 1, format_args!("{sequence} is needed elsewhere"))?;
    let joined = patch.concat(parts, axis);
    let result = reshape.emit(&mut patch, joined);
    site.giving(patch, result)
}
