//! Skips a `Cast` that loses nothing before another.

use std::sync::LazyLock;

use crate::edit::Patch;
use crate::ir::{ElementType, Op};
use crate::passes::rules::formulas::X;
use crate::passes::rules::pattern::{Capture, Pattern, cast};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[Rule {
    name: "casts",
    summary: "A `Cast` that loses nothing and the `Cast` after it become one, or none",
    action: Action::Exact(&[Op::Cast], merge_casts),
}];

const BETWEEN: Capture = Capture("between");

static CASTS: LazyLock<Pattern> = LazyLock::new(|| cast(cast(X).named(BETWEEN)));

fn is_ordinary(element: ElementType) -> bool {
    element == ElementType::Bool || element.is_integer() || element.is_float()
}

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
    if ![from, through, to].into_iter().all(is_ordinary) {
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
