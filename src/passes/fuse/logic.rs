//! Takes a `Not` into the operator next to it.

use std::sync::LazyLock;

use crate::edit::Patch;
use crate::ir::{Attributes, Op};
use crate::passes::rules::neighbours::{feeder, is_read_only_by};
use crate::passes::rules::pattern::{Capture, Pattern, not};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "not-where",
        summary: "A `Not` before a `Where` swaps its choices",
        action: Action::Exact(&[Op::Where], not_where),
    },
    Rule {
        name: "comparison",
        summary: "A negated comparison of integers becomes the opposite one",
        action: Action::Exact(&[Op::Not], opposite_comparison),
    },
];

const CONDITION: Capture = Capture("condition");
const NEGATED: Capture = Capture("negated");
const YES: Capture = Capture("yes");
const NO: Capture = Capture("no");

static NOT_WHERE: LazyLock<Pattern> =
    LazyLock::new(|| Pattern::Node(Op::Where, vec![not(CONDITION).named(NEGATED), YES.into(), NO.into()]));

fn not_where(site: &Site) -> Option<Patch> {
    let found = site.matches(&NOT_WHERE)?;
    let is_freed = is_read_only_by(found[NEGATED], |reader| reader.op() == Op::Where);
    site.require(is_freed, format_args!("{} is needed elsewhere", found[NEGATED]))?;
    let mut patch = site.replacing(&found.nodes);
    let result = patch.rebuild(site.node, [CONDITION, NO, YES].map(|name| Some(found[name].into())));
    site.giving(patch, result.output(0))
}

fn opposite_comparison(site: &Site) -> Option<Patch> {
    let comparison = feeder(site.node, 0)?;
    let opposite = match comparison.op() {
        Op::Less => Op::GreaterOrEqual,
        Op::Greater => Op::LessOrEqual,
        Op::LessOrEqual => Op::Greater,
        Op::GreaterOrEqual => Op::Less,
        _ => return None,
    };
    let (left, right) = (comparison.input(0)?, comparison.input(1)?);
    site.require(!left.element()?.is_float(), "a NaN fails both comparisons")?;
    let mut patch = site.fusing(&[comparison, site.node])?;
    let result = patch.add(opposite, [left.into(), right.into()], Attributes::default());
    site.giving(patch, result)
}
