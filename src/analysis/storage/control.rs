//! The control flow whose subgraphs are laid out in the arena.

use crate::analysis::filled;
use crate::ir::{Graph, Node, Op, Use, Value};

/// A well-formed `If` or `Loop`. Any other node with subgraphs is one kernel.
#[derive(Clone, Copy)]
pub(crate) enum Control<'m> {
    /// The `then` branch and the `else` branch.
    If([Graph<'m>; 2]),
    Loop {
        body: Graph<'m>,
        /// The number of carried values. The node's later outputs are scans.
        carried: usize,
    },
}

impl<'m> Control<'m> {
    pub fn of(node: Node<'m>) -> Option<Self> {
        let outputs = node.outputs().len();
        match node.op() {
            Op::If => {
                let branches = [node.subgraph("then_branch")?, node.subgraph("else_branch")?];
                let fits = |branch: &Graph| branch.inputs().len() == 0 && branch.outputs().len() >= outputs;
                branches.iter().all(fits).then_some(Control::If(branches))
            }
            Op::Loop => {
                let (body, carried) = (node.subgraph("body")?, node.inputs().len().saturating_sub(2));
                let fits = body.inputs().len() == carried + 2 && body.outputs().len() > outputs.max(carried);
                fits.then_some(Control::Loop { body, carried })
            }
            _ => None,
        }
    }
}

/// How a branch's result gets to the `If`'s output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    /// It is computed there, or the output is omitted.
    None,
    Copy,
    Zero,
}

/// Whether the result is a weight of zeros, or a `ConstantOfShape` of zeros that only its branch gives.
pub(super) fn is_zeros(result: Value, branch: Graph) -> bool {
    let is_only_given = |site: &Use| matches!(*site, Use::Output(graph, _) if graph == branch.id());
    let is_private_fill = result.produced_by(Op::ConstantOfShape).is_some_and(|fill| fill.graph() == branch)
        && result.uses().iter().all(is_only_given);
    (result.is_weight() || is_private_fill) && filled::is_zeros(result)
}
