//! Keeps `Split`s of one value apart that differ only in their number of outputs.
//!
//! ONNX Runtime takes them for duplicates, and then cannot load the model. Merging what they read can bring that about.

use crate::edit::Patch;
use crate::ir::{Node, Op};
use crate::ops::Call;
use crate::ops::forms::{Form, Split};
use crate::passes::rules::neighbours::MOST_READERS;
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[Rule {
    name: "split-sizes",
    summary: "A `Split` states its sizes if another of the same value has a different number of parts",
    action: Action::Exact(&[Op::Split], state_sizes),
}];

fn leaves_sizes_unsaid(node: Node) -> bool {
    node.op() == Op::Split
        && Call::of(node).int_list("split") == Some(None)
        && node.attribute("num_outputs").is_none()
}

fn state_sizes(site: &Site) -> Option<Patch> {
    let (node, source) = (site.node, site.node.input(0)?);
    let is_lookalike =
        |other: Node| leaves_sizes_unsaid(other) && other.outputs().len() != node.outputs().len();
    if !leaves_sizes_unsaid(node) || !source.readers().take(MOST_READERS).any(is_lookalike) {
        return None;
    }
    let split = Split::of(node).filter(|split| split.sizes.iter().all(|size| size.known().is_some()))?;
    let mut patch = Patch::new(node.graph());
    let new = patch.respell(node, &split, source.into());
    for (slot, output) in node.outputs().enumerate() {
        patch.redirect(output?, new.output(slot));
    }
    Some(patch)
}
