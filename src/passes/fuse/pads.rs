//! Moves a `Pad` into the convolution, pool or `Pad` after it.

use std::sync::LazyLock;

use super::clamps::is_never_negative;
use crate::analysis::filled::filler;
use crate::edit::{Patch, Wire};
use crate::ir::{Node, NodeSpec, Op};
use crate::ops::forms::{Fill, Form, Pad};
use crate::ops::numbers::only_number;
use crate::ops::{self, Call, Window, flat_pads};
use crate::passes::rules::formulas::X;
use crate::passes::rules::neighbours::{fed_by, is_read_only_by};
use crate::passes::rules::pattern::{Capture, Pattern, pad};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "pad-window",
        summary: "A `Pad` becomes the `pads` of the convolution, `AveragePool` or `MaxPool` after it, \
                  where that is the same",
        action: Action::Exact(
            &[Op::Conv, Op::ConvInteger, Op::QLinearConv, Op::AveragePool, Op::MaxPool],
            pad_into_window,
        ),
    },
    Rule {
        name: "pad-pad",
        summary: "Two `Pad`s with one constant become one",
        action: Action::Exact(&[Op::Pad], merge_pads),
    },
];

/// The amounts of a `Pad` that is known not to crop.
pub(super) fn growth(pad: Node) -> Option<Vec<(i64, i64)>> {
    let amounts = Pad::of(pad)?.fixed_amounts()?;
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
    site.require(
        fills_alike(node, pad, &window) == Some(true),
        "the operator's own padding would give other results",
    )?;
    for (axis, &(before, after)) in window.axes.iter_mut().zip(&amounts[2..]) {
        axis.pad_before += before;
        axis.pad_after += after;
    }
    let is_narrow = window.axes.iter().all(|axis| axis.pad_before.max(axis.pad_after) < axis.kernel);
    site.require(
        ops::multiplies(node.op()) || is_narrow,
        "a pool's padding must be narrower than its kernel",
    )?;
    let sizes = &pad.input(0)?.shape()?[2..];
    let runs_on_padding =
        window.axes.iter().zip(sizes).any(|(axis, size)| axis.least_size() <= 0 && !size.is_at_least(1));
    site.require(ops::multiplies(node.op()) || !runs_on_padding, "a pool fails if an axis is empty")?;
    let padded = pad.output(0)?;
    let is_freed =
        is_read_only_by(padded, |reader| reader.op() == node.op() && reader.input(0) == Some(padded));
    site.require(is_freed, format_args!("{padded} is needed elsewhere"))?;
    site.require_unquantized(node)?;

    let mut spec = NodeSpec { annotations: None, ..node.spec().clone() };
    let amounts: Vec<_> = window.axes.iter().map(|axis| (axis.pad_before, axis.pad_after)).collect();
    spec.attributes.remove("auto_pad");
    spec.attributes.set("pads", flat_pads(&amounts));
    if node.op() == Op::AveragePool {
        spec.attributes.set("count_include_pad", 1);
    }
    let mut patch = site.replacing(&[node, pad]);
    // A sum over more terms may be grouped otherwise.
    if ops::sums(node) {
        patch.change_rounding();
    }
    let inputs = std::iter::once(pad.input(0)).chain(node.inputs().skip(1));
    let result = patch.add_spec(spec, inputs.map(|input| input.map(Wire::from))).output(0);
    site.giving(patch, result)
}

/// Whether the node treats its own padding as it treats what `pad` adds.
fn fills_alike(node: Node, pad: Node, window: &Window) -> Option<bool> {
    let fill = Pad::of(pad)?.fill;
    Some(match node.op() {
        Op::AveragePool => {
            fill == Fill::Zero && (window.is_unpadded() || Call::of(node).flag("count_include_pad"))
        }
        Op::MaxPool => {
            let never_wins = fill.number() == Some(f64::NEG_INFINITY)
                || fill == Fill::Zero && is_never_negative(pad.input(0)?);
            // A dilated window can step over all of the data, and indices count the padding.
            never_wins && node.output(1).is_none() && window.axes.iter().all(|axis| axis.dilation == 1)
        }
        // They pad with the code that stands for 0.
        Op::ConvInteger | Op::QLinearConv => {
            let zero_point = node.input(2).map_or(Some(0.0), |point| only_number(&filler(point)?))?;
            fill.number() == Some(zero_point)
        }
        _ => fill == Fill::Zero,
    })
}

const INNER: Capture = Capture("inner");

static PADS: LazyLock<Pattern> = LazyLock::new(|| pad(pad(X).named(INNER)));

fn merge_pads(site: &Site) -> Option<Patch> {
    let found = site.matches(&PADS)?;
    let inner = found.node(INNER)?;
    let (first, second) = site.need(growth(inner).zip(growth(site.node)), NO_GROWTH)?;
    let fill = Pad::of(inner)?.fill;
    let is_one_constant = matches!(fill, Fill::Zero | Fill::Constant(_)) && fill == Pad::of(site.node)?.fill;
    site.require(is_one_constant, "the Pads do not fill with one constant")?;
    let amounts: Vec<_> = first.iter().zip(second).map(|(a, b)| (a.0 + b.0, a.1 + b.1)).collect();
    let mut patch = site.fusing(&found.nodes)?;
    let result = patch.spell(&Pad { fill, ..Pad::with_zeros(&amounts) }, found[X]);
    site.giving(patch, result.output(0))
}
