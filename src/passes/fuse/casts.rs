//! Skips a `Cast` that loses nothing before another, or before nodes that need none.

use std::sync::LazyLock;

use crate::edit::{Patch, Wire};
use crate::ir::{ElementType, Op, Use, Value};
use crate::passes::rules::formulas::X;
use crate::passes::rules::moves::RESHAPING;
use crate::passes::rules::neighbours::{MOST_READERS, followed_by};
use crate::passes::rules::pattern::{Capture, Pattern, cast};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "casts",
        summary: "A `Cast` that loses nothing and the `Cast` after it become one, or none",
        action: Action::Exact(&[Op::Cast], merge_casts),
    },
    Rule {
        name: "widening",
        summary: "A `Cast` to a wider integer goes if that serves only as indices, for its shape, or to be cast again",
        action: Action::Exact(&[Op::Cast], skip_widening),
    },
];

const BETWEEN: Capture = Capture("between");

static CASTS: LazyLock<Pattern> = LazyLock::new(|| cast(cast(X).named(BETWEEN)));

/// The bits of magnitude that the type holds exactly.
fn digits(element: ElementType) -> Option<u32> {
    Some(match element {
        ElementType::Bool => 1,
        ElementType::Bfloat16 => 8,
        ElementType::Float16 => 11,
        ElementType::Float => 24,
        ElementType::Double => 53,
        _ => element.bits()? - u32::from(element.is_signed_integer()),
    })
}

/// Whether `wide` has every value of `narrow`.
fn holds(wide: ElementType, narrow: ElementType) -> bool {
    match narrow {
        _ if narrow.is_float() => wide == narrow || wide.is_float() && wide.bits() > narrow.bits(),
        _ if narrow.is_signed_integer() && !wide.is_signed_integer() && !wide.is_float() => false,
        _ => digits(wide) >= digits(narrow),
    }
}

fn merge_casts(site: &Site) -> Option<Patch> {
    let found = site.matches(&CASTS)?;
    let x = found[X];
    let (from, through, to) = (x.element()?, found[BETWEEN].element()?, site.node.output(0)?.element()?);
    if ![from, through, to].into_iter().all(ElementType::is_ordinary) {
        return None;
    }
    site.require(holds(through, from), format_args!("{through} does not hold every {from}"))?;
    // Out of range, an integer wraps and a float does not.
    let changes_wrapping = from.is_integer() && through.is_float() && to.is_integer() && !holds(to, from);
    site.require(!changes_wrapping, format_args!("{to} does not hold every {from}"))?;
    let mut patch = site.replacing(&found.nodes);
    let result = if from == to { x.into() } else { patch.rebuild(site.node, [Some(x.into())]).output(0) };
    site.giving(patch, result)
}

fn skip_widening(site: &Site) -> Option<Patch> {
    let (narrow, wide) = (site.node.input(0)?, site.node.output(0)?);
    let (from, to) = (narrow.element()?, wide.element()?);
    if !from.is_integer() || !to.is_integer() || from == to || !holds(to, from) || wide.uses().is_empty() {
        return None;
    }
    // Two in a row are for the rule above.
    if followed_by(site.node, Op::Cast).is_some() {
        return None;
    }
    let mut patch = Patch::replacing(site.node);
    let (mut pending, mut visits) = (vec![(wide, Wire::from(narrow))], 0);
    while let Some((value, narrow)) = pending.pop() {
        visits += value.uses().len();
        if visits > MOST_READERS {
            return None;
        }
        for &place in value.uses() {
            pending.extend(read_narrow(&mut patch, value, place, (narrow, from))?);
        }
    }
    Some(patch)
}

/// Makes one reader of `wide` read the narrow integers. One that only moves them gives a new such pair.
fn read_narrow<'m>(
    patch: &mut Patch,
    wide: Value<'m>,
    place: Use,
    (narrow, element): (Wire, ElementType),
) -> Option<Option<(Value<'m>, Wire)>> {
    let Use::Input(reader, slot) = place else { return None };
    let reader = Some(wide.model().node(reader)).filter(|reader| reader.graph() == wide.graph())?;
    match (reader.op(), slot) {
        (Op::Shape | Op::Size, 0) => {}
        (Op::Cast, 0) if reader.output(0)?.element()?.is_ordinary() => {}
        (Op::Gather | Op::GatherElements, 1) if element == ElementType::Int32 => {}
        (op, 0) if RESHAPING.contains(&op) || matches!(op, Op::Expand | Op::Slice) => {
            let others = reader.inputs().skip(1).map(|input| input.map(Wire::from));
            let moved = patch.rebuild(reader, [Some(narrow)].into_iter().chain(others));
            return Some(Some((reader.output(0)?, moved.output(0))));
        }
        _ => return None,
    }
    patch.reconnect(narrow, reader, slot as usize);
    Some(None)
}

#[cfg(test)]
mod tests {
    use super::ElementType::*;
    use super::holds;

    #[test]
    fn a_type_holds_another_only_with_its_range_and_its_digits() {
        for (wide, narrow) in
            [(Int16, Uint8), (Float16, Int8), (Float, Bfloat16), (Double, Int32), (Int8, Bool)]
        {
            assert!(holds(wide, narrow) && !holds(narrow, wide), "{wide} and {narrow}");
        }
        for (a, b) in [(Int8, Uint8), (Uint64, Int8), (Float16, Bfloat16), (Float, Int32), (Double, Int64)] {
            assert!(!holds(a, b) && !holds(b, a), "{a} and {b}");
        }
    }
}
