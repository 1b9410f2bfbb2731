//! Merges `Concat`s and `Expand`s with their neighbours.

use std::sync::LazyLock;

use crate::edit::{Patch, Wire};
use crate::ir::{Dim, Node, Op};
use crate::ops::Call;
use crate::passes::rules::formulas::X;
use crate::passes::rules::neighbours::fed_by;
use crate::passes::rules::pattern::{Capture, Pattern, binary};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "concats",
        summary: "`Concat`s along one axis become one",
        action: Action::Exact(&[Op::Concat], merge_concats),
    },
    Rule {
        name: "split-concat",
        summary: "A `Concat` of all outputs of a `Split`, in order, reads the input of the `Split`",
        action: Action::Exact(&[Op::Concat], rejoin),
    },
    Rule {
        name: "expands",
        summary: "Two `Expand`s to constant shapes become one",
        action: Action::Exact(&[Op::Expand], merge_expands),
    },
];

/// Each merge copies the inner list, so a long chain is merged in stretches.
const MOST_INNER_PARTS: usize = 256;

/// Whether two nodes work on the same axis of tensors of one rank.
fn share_axis(a: Node, b: Node) -> bool {
    let (as_written, resolved) =
        (|node: Node| node.attributes().int("axis").unwrap_or(0), |node| Call::of(node).axis(0));
    as_written(a) == as_written(b) || resolved(a).is_some() && resolved(a) == resolved(b)
}

fn merge_concats(site: &Site) -> Option<Patch> {
    let inner_at = |slot| {
        let inner =
            fed_by(site.node, slot, Op::Concat).filter(|inner| inner.inputs().len() <= MOST_INNER_PARTS)?;
        (inner.output(0)?.uses().len() == 1 && share_axis(inner, site.node)).then_some(inner)
    };
    let slots = 0..site.node.inputs().len();
    slots.clone().find_map(inner_at)?;
    let (mut patch, mut parts) = (Patch::replacing(site.node), Vec::new());
    for slot in slots {
        match inner_at(slot) {
            Some(inner) => {
                patch.replace(inner);
                parts.extend(inner.inputs());
            }
            None => parts.push(site.node.input(slot)),
        }
    }
    let result = patch.rebuild(site.node, parts.into_iter().map(|part| part.map(Wire::from))).output(0);
    site.giving(patch, result)
}

fn rejoin(site: &Site) -> Option<Patch> {
    let split_at = |slot| {
        let split = fed_by(site.node, slot, Op::Split).filter(|&split| share_axis(split, site.node))?;
        split
            .outputs()
            .enumerate()
            .all(|(index, part)| part.is_some() && site.node.input(slot + index) == part)
            .then_some(split)
    };
    let count = site.node.inputs().len();
    (0..count).find_map(split_at)?;
    let (mut patch, mut parts, mut slot) = (Patch::replacing(site.node), Vec::new(), 0);
    while slot < count {
        let split = split_at(slot);
        split.into_iter().for_each(|split| patch.replace(split));
        parts.push(Wire::from(split.map_or(site.node.input(slot), |split| split.input(0))?));
        slot += split.map_or(1, |split| split.outputs().len());
    }
    let result = match *parts.as_slice() {
        [whole] => whole,
        _ => patch.rebuild(site.node, parts.into_iter().map(Some)).output(0),
    };
    site.giving(patch, result)
}

const FIRST: Capture = Capture("first");
const SECOND: Capture = Capture("second");

static EXPANDS: LazyLock<Pattern> =
    LazyLock::new(|| binary(Op::Expand, binary(Op::Expand, X, FIRST), SECOND));

fn merge_expands(site: &Site) -> Option<Patch> {
    let found = site.matches(&EXPANDS)?;
    let (mut long, mut short) = (found[FIRST].ints()?, found[SECOND].ints()?);
    if long.len() < short.len() {
        std::mem::swap(&mut long, &mut short);
    }
    for (size, &other) in long.iter_mut().rev().zip(short.iter().rev()) {
        *size = Dim::from(*size).broadcast(&other.into())?.known()?;
    }
    let mut patch = site.fusing(&found.nodes)?;
    let shape = patch.add_ints(long);
    let result = patch.rebuild(site.node, [Some(found[X].into()), Some(shape)]).output(0);
    site.giving(patch, result)
}
