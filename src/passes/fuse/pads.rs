//! Moves a `Pad` into the convolution, pool or `Pad` after it.

use super::matching::{fed_by, fusing, giving, is_read_only_by, number, replacing, require_unquantized};
use super::pairs::is_never_negative;
use crate::edit::{Patch, Wire};
use crate::ir::{Node, NodeSpec, Op};
use crate::ops::{Call, Window};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "pad-window",
        summary: "A `Pad` becomes the `pads` of the `Conv`, `AveragePool` or `MaxPool` after it, \
                  where that is the same",
        action: Action::Propose(&[Op::Conv, Op::AveragePool, Op::MaxPool], pad_into_window),
    },
    Rule {
        name: "pad-pad",
        summary: "Two `Pad`s with zeros become one",
        action: Action::Propose(&[Op::Pad], merge_pads),
    },
];

/// The amounts of a `Pad` that is known not to crop.
pub(super) fn growth(pad: Node) -> Option<Vec<(i64, i64)>> {
    let amounts = Call::of(pad).pad_amounts()?.known()?;
    let is_sane = |amount: i64| (0..1 << 30).contains(&amount);
    amounts.iter().all(|&(before, after)| is_sane(before) && is_sane(after)).then_some(amounts)
}

const NO_GROWTH: &str = "the Pad crops, or its amounts are not fixed";

fn pad_into_window(site: &Site) -> Option<Patch> {
    let (node, pad) = (site.node, fed_by(site.node, 0, Op::Pad)?);
    let amounts = site.need(growth(pad), NO_GROWTH)?;
    let mut window = site.call().window().filter(|window| window.axes.len() + 2 == amounts.len())?;
    site.require(amounts[..2] == [(0, 0); 2], "the Pad adds to the batch or the channels")?;
    let is_fixed = matches!(window.auto_pad, "NOTSET" | "VALID") && !window.ceil_mode;
    site.require(is_fixed, "the window's own padding depends on the size of its input")?;
    site.require(fills_alike(node, pad, &window), "the operator's own padding would give other results")?;
    for (axis, &(before, after)) in window.axes.iter_mut().zip(&amounts[2..]) {
        axis.pad_before += before;
        axis.pad_after += after;
    }
    let is_narrow = window.axes.iter().all(|axis| axis.pad_before.max(axis.pad_after) < axis.kernel);
    site.require(node.op() == Op::Conv || is_narrow, "a pool's padding must be narrower than its kernel")?;
    let padded = pad.output(0)?;
    let is_freed =
        is_read_only_by(padded, |reader| reader.op() == node.op() && reader.input(0) == Some(padded));
    site.require(is_freed, format_args!("{padded} is needed elsewhere"))?;
    require_unquantized(site, node)?;

    let mut spec = NodeSpec { annotations: None, ..node.spec().clone() };
    let (befores, afters) =
        (window.axes.iter().map(|a| a.pad_before), window.axes.iter().map(|a| a.pad_after));
    spec.attributes.remove("auto_pad");
    spec.attributes.set("pads", befores.chain(afters).collect::<Vec<_>>());
    if node.op() == Op::AveragePool {
        spec.attributes.set("count_include_pad", 1);
    }
    let mut patch = replacing(&[node, pad], node);
    let inputs = std::iter::once(pad.input(0)).chain(node.inputs().skip(1));
    let result = patch.add_spec(spec, inputs.map(|input| input.map(Wire::from))).output(0);
    giving(patch, node, result)
}

/// Whether the node treats its own padding as it treats what `pad` adds.
fn fills_alike(node: Node, pad: Node, window: &Window) -> bool {
    let with_zero = Call::of(pad).pads_with_zero();
    match node.op() {
        Op::AveragePool => {
            let has_none = window.axes.iter().all(|axis| (axis.pad_before, axis.pad_after) == (0, 0));
            with_zero && (has_none || node.attributes().int("count_include_pad") == Some(1))
        }
        Op::MaxPool => {
            let fill = pad.input(2).map_or(pad.attributes().float("value").map(f64::from), number);
            let is_constant = pad.attributes().string("mode").is_none_or(|mode| mode == "constant");
            let never_wins = is_constant && fill == Some(f64::NEG_INFINITY)
                || with_zero && pad.input(0).is_some_and(is_never_negative);
            // A dilated window can step over all of the data, and indices count the padding.
            never_wins && node.output(1).is_none() && window.axes.iter().all(|axis| axis.dilation == 1)
        }
        _ => with_zero,
    }
}

fn merge_pads(site: &Site) -> Option<Patch> {
    let inner = fed_by(site.node, 0, Op::Pad)?;
    site.require(
        site.call().pads_with_zero() && Call::of(inner).pads_with_zero(),
        "a Pad does not fill with zeros",
    )?;
    let (first, second) = site.need(growth(inner).zip(growth(site.node)), NO_GROWTH)?;
    let amounts: Vec<_> = first.iter().zip(second).map(|(a, b)| (a.0 + b.0, a.1 + b.1)).collect();
    let mut patch = fusing(site, &[inner, site.node])?;
    let result = patch.pad(inner.input(0)?.into(), &amounts);
    giving(patch, site.node, result)
}
