//! Merges `Transpose`s, and finds the ones that move blocks between channels and space.

use super::matching::{fed_by, fusing, giving, is_read_only_by, replacing, require_single_or_half};
use crate::edit::Patch;
use crate::ir::{Attributes, Dim, Op};
use crate::ops::Call;
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "transposes",
        summary: "Two `Transpose`s become one, or none",
        action: Action::Propose(&[Op::Transpose], merge_transposes),
    },
    Rule {
        name: "depth-space",
        summary: "A `Transpose` between two `Reshape`s becomes `DepthToSpace` or `SpaceToDepth`",
        action: Action::Propose(&[Op::Reshape], depth_space),
    },
];

fn merge_transposes(site: &Site) -> Option<Patch> {
    let inner = fed_by(site.node, 0, Op::Transpose)?;
    let (first, second) = (Call::of(inner).permutation()?, site.call().permutation()?);
    let order: Vec<usize> = second.iter().map(|&axis| first.get(axis).copied()).collect::<Option<_>>()?;
    let (x, between) = (inner.input(0).filter(|_| first.len() == second.len())?, inner.output(0)?);
    let mut patch = replacing(&[site.node, inner], site.node);
    if order.is_sorted() {
        return giving(patch, site.node, x);
    }
    let is_freed = is_read_only_by(between, |reader| reader.op() == Op::Transpose);
    site.require(is_freed, format_args!("{between} is needed elsewhere"))?;
    let result = patch.transpose(x.into(), &order);
    giving(patch, site.node, result)
}

fn depth_space(site: &Site) -> Option<Patch> {
    let transpose = fed_by(site.node, 0, Op::Transpose)?;
    let reshape = fed_by(transpose, 0, Op::Reshape)?;
    let x = reshape.input(0)?;
    let [n, c, h, w] = x.shape()? else { return None };
    let blocks: &[Dim; 6] = reshape.output(0)?.shape()?.try_into().ok()?;
    let expanded = |depth: &Dim, size: &Dim| [n.clone(), depth.clone(), h * size, w * size];
    let (op, mode, size, shape) = match (Call::of(transpose).permutation()?.as_slice(), blocks) {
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
    site.require(mode.is_none() || site.node.opset() >= 11, "this order of channels needs opset 11")?;
    require_single_or_half(site, x)?;
    let attributes = Attributes::default().with("blocksize", size);
    let attributes = mode.into_iter().fold(attributes, |attributes, mode| attributes.with("mode", mode));
    let mut patch = fusing(site, &[reshape, transpose, site.node])?;
    let result = patch.add(op, [x.into()], attributes);
    giving(patch, site.node, result)
}
