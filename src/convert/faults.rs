//! The one error that lists every operator which cannot be converted.

use std::fmt::Write;

use indexmap::IndexMap;

use super::node;
use super::obstacle::Obstacle;
use crate::error::{Error, Location, Result};
use crate::ir::{NEWEST_OPSET, Node, OLDEST_OPSET, Op, Text, Toolchain};
use crate::ops::Lack;

/// By operator.
#[derive(Default)]
pub(super) struct Faults(IndexMap<Text, Fault>);

struct Fault {
    op: Option<Op>,
    /// The first node, and what stands in its way.
    node: String,
    obstacle: Obstacle,
    count: usize,
    /// The next higher opset that all the nodes convert to.
    opset: Option<i64>,
}

impl Faults {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// `opset` is the one that the node was written for.
    pub fn add(&mut self, node: Node, opset: i64, toolchain: Toolchain, obstacle: Obstacle) {
        // A trial of another opset does not ask the editor.
        let may_yield = !matches!(obstacle, Obstacle::Refused(_));
        let fault = self.0.entry(node.op_type()).or_insert_with(|| Fault {
            op: node::standard_op(node),
            node: node.label(),
            obstacle,
            count: 0,
            opset: may_yield.then(|| OLDEST_OPSET.max(toolchain.opset.unwrap_or(opset) + 1)),
        });
        let converts = |&higher: &i64| {
            node::conversion(node, opset, Toolchain { opset: Some(higher), ..toolchain }).is_ok()
        };
        fault.count += 1;
        fault.opset = fault.opset.and_then(|least| (least..=NEWEST_OPSET).find(converts));
    }

    pub fn into_result(self, toolchain: Toolchain) -> Result<()> {
        if self.is_empty() {
            return Ok(());
        }
        let mut text = match toolchain.opset {
            Some(opset) if toolchain.avoided.is_empty() => format!("cannot convert to opset {opset}"),
            Some(opset) => format!("cannot convert to opset {opset} without the avoided operators"),
            None => "cannot do without the avoided operators".to_owned(),
        };
        for (name, fault) in &self.0 {
            let others =
                if fault.count > 1 { format!(" and {} more", fault.count - 1) } else { String::new() };
            let _ = write!(text, ". {name} (node {:?}{others}): {}", fault.node, fault.obstacle);
            let remedies = fault.remedies(toolchain);
            if !remedies.is_empty() {
                let _ = write!(text, "; {}", remedies.join(", or "));
            }
        }
        Err(Error::unmet(Location::NOWHERE, text))
    }
}

impl Fault {
    fn remedies(&self, toolchain: Toolchain) -> Vec<String> {
        let mut remedies = Vec::new();
        if self.obstacle.yields_to_fixed_shapes() {
            remedies.push("try fixed shapes (--input-shape, --dim)".to_owned());
        }
        remedies.extend(self.opset.map(|opset| format!("use --opset {opset}")));
        let needed = if let Obstacle::Lack(Lack::Avoided(op)) = self.obstacle { Some(op) } else { None };
        let own = self.op.filter(|&op| toolchain.avoided.contains(op) && Some(op) != needed);
        remedies.extend(needed.into_iter().chain(own).map(|op| format!("take {} out of --avoid", op.name())));
        remedies
    }
}
