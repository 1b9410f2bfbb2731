//! The `pad-sum` pass: adding tensors that were zero-padded into separate places is a concatenation.
//!
//! -0.0 + 0.0 is +0.0, and `Concat` keeps -0.0, so the pass may change the sign of a zero.

mod layout;
mod terms;

use super::pass::PassInfo;
use super::rules::{Action, Rule, Site};
use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, Dim, Op};
use layout::Layout;
use terms::{Padded, Sum, named_shape};

pub(super) const PASS: PassInfo = PassInfo {
    rules: &[&[Rule {
        name: "concat",
        summary: "Zero-padded addends whose data lie apart become one `Concat`",
        action: Action::Exact(&[Op::Add, Op::Sum], concatenate),
    }]],
    ..PassInfo::new("pad-sum", "Turns sums of zero-padded tensors into concatenations")
};

fn concatenate(site: &Site) -> Option<Patch> {
    let sum = Sum::ending_in(site.node)?;
    let padded = sum.terms.iter().enumerate().filter(|(_, term)| term.produced_by(Op::Pad).is_some());
    if padded.clone().count() < 2 {
        return None;
    }
    let shape = &site.need(named_shape(site.node.output(0)?), "the rank of the sum is unknown")?;
    let addends = padded
        .filter_map(|(index, _)| Padded::of(&sum, index).map_err(|reason| site.refuse::<()>(reason)).ok());
    let addends: Vec<Padded> = addends.collect();
    if addends.len() < 2 {
        return None;
    }
    let mut layouts: Vec<Layout> =
        (0..shape.len()).filter_map(|axis| Layout::along(axis, shape, &addends)).collect();
    site.require(!layouts.is_empty(), "no two padded addends are provably apart on any axis")?;
    layouts.sort_by_key(|layout| std::cmp::Reverse(layout.parts.len()));
    let layout = layouts.into_iter().find(|layout| is_worthwhile(&sum, layout, shape));
    build(&sum, &site.need(layout, "it would not lower the bytes written")?)
}

/// A rewrite of the whole sum may write as much as before. A rewrite of a part must write less.
fn is_worthwhile(sum: &Sum, layout: &Layout, shape: &[Dim]) -> bool {
    let others = sum.terms.len() - layout.parts.len();
    let new_sums = if sum.is_variadic() { others.min(1) } else { others };
    let freed_pads =
        layout.parts.iter().filter(|part| sum.terms[part.addend.term].sole_reader().is_some()).count();
    let before = Dim::product(shape) * (sum.nodes.len() + freed_pads) as i64;
    let after = Dim::product(shape) * new_sums as i64 + layout.elements_written(shape);
    after.is_at_most(&before) && (others == 0 || after != before)
}

fn build(sum: &Sum, layout: &Layout) -> Option<Patch> {
    let mut patch = Patch::new(sum.nodes[0].graph());
    sum.nodes.iter().for_each(|&node| patch.replace(node));
    let mut rest: Vec<Option<Wire>> = sum.terms.iter().map(|&term| Some(term.into())).collect();
    let mut parts = Vec::new();
    for part in &layout.parts {
        patch.replace(part.addend.pad);
        rest[part.addend.term] = None;
        parts.push(pad_if_needed(&mut patch, part.addend.data.into(), &part.amounts));
    }
    let joined = patch.concat(parts, layout.axis);
    let joined = pad_if_needed(&mut patch, joined, &layout.outer);
    let rest: Vec<Wire> = rest.into_iter().flatten().collect();
    // Where there are zeros, adding one more term rounds as before. Further terms come in another order.
    if rest.len() > 1 {
        patch.change_rounding();
    }
    let total = if sum.is_variadic() && !rest.is_empty() {
        patch.add(Op::Sum, std::iter::once(joined).chain(rest), Attributes::default())
    } else {
        rest.into_iter().fold(joined, |total, term| patch.add(Op::Add, [total, term], Attributes::default()))
    };
    patch.redirect(sum.nodes[0].output(0)?, total);
    Some(patch)
}

fn pad_if_needed(patch: &mut Patch, data: Wire, amounts: &[(i64, i64)]) -> Wire {
    if layout::is_idle(amounts) { data } else { patch.pad(data, amounts) }
}
