//! Merges `Transpose`s, and finds the ones that move blocks between channels and space.

use std::sync::LazyLock;

use crate::edit::Patch;
use crate::ir::{Attributes, Dim, Op};
use crate::ops::Call;
use crate::passes::rules::formulas::X;
use crate::passes::rules::moves::permuted;
use crate::passes::rules::neighbours::is_read_only_by;
use crate::passes::rules::pattern::{Capture, Pattern, reshape, transpose};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "transposes",
        summary: "Two `Transpose`s become one, or none",
        action: Action::Exact(&[Op::Transpose], merge_transposes),
    },
    Rule {
        name: "depth-space",
        summary: "A `Transpose` between two `Reshape`s becomes `DepthToSpace` or `SpaceToDepth`",
        action: Action::Exact(&[Op::Reshape], depth_space),
    },
];

const BETWEEN: Capture = Capture("between");
const BLOCKS: Capture = Capture("blocks");

static TRANSPOSES: LazyLock<Pattern> = LazyLock::new(|| transpose(transpose(X).named(BETWEEN)));

static SHUFFLE: LazyLock<Pattern> =
    LazyLock::new(|| reshape(transpose(reshape(X).named(BLOCKS)).named(BETWEEN)));

fn merge_transposes(site: &Site) -> Option<Patch> {
    let found = site.matches(&TRANSPOSES)?;
    let (first, second) = (Call::of(found.node(BETWEEN)?).permutation()?, site.call().permutation()?);
    if first.len() != second.len() {
        return None;
    }
    let order = permuted(&first, &second);
    let is_freed = is_read_only_by(found[BETWEEN], |reader| reader.op() == Op::Transpose);
    site.require(order.is_sorted() || is_freed, format_args!("{} is needed elsewhere", found[BETWEEN]))?;
    let mut patch = site.replacing(&found.nodes);
    let result = patch.transpose(found[X].into(), &order);
    site.giving(patch, result)
}

fn depth_space(site: &Site) -> Option<Patch> {
    let found = site.matches(&SHUFFLE)?;
    let (x, order) = (found[X], Call::of(found.node(BETWEEN)?).permutation()?);
    let [n, c, h, w] = x.shape()? else { return None };
    let blocks: &[Dim; 6] = found[BLOCKS].shape()?.try_into().ok()?;
    let expanded = |depth: &Dim, size: &Dim| [n.clone(), depth.clone(), h * size, w * size];
    let (op, mode, size, shape) = match (order.as_slice(), blocks) {
        ([0, 3, 4, 1, 5, 2], [_, a, b, depth, y, x]) if (a, y, x) == (b, h, w) && a * b * depth == *c => {
            (Op::DepthToSpace, None, a, expanded(depth, a))
        }
        ([0, 1, 4, 2, 5, 3], [_, depth, a, b, y, x]) if (a, y, x) == (b, h, w) && a * b * depth == *c => {
            (Op::DepthToSpace, Some("CRD"), a, expanded(depth, a))
        }
        ([0, 3, 5, 1, 2, 4], [_, depth, y, a, x, b])
            if (a, depth) == (b, c) && y * a == *h && x * a == *w =>
        {
            (Op::SpaceToDepth, None, a, [n.clone(), c * a * a, y.clone(), x.clone()])
        }
        _ => return None,
    };
    let size = size.known().filter(|&size| size > 1 && blocks[0] == *n)?;
    site.node.output(0)?.shape().filter(|&found| found == shape)?;
    let attributes = Attributes::default().with("blocksize", size);
    let attributes = mode.into_iter().fold(attributes, |attributes, mode| attributes.with("mode", mode));
    let mut patch = site.fusing(&found.nodes)?;
    let result = patch.add(op, [x.into()], attributes);
    site.giving(patch, result)
}
