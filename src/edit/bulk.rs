//! What a patch of thousands of nodes needs: names in runs, shared constants, and its nodes as a list.

use rustc_hash::FxHashMap;

use super::patch::{Source, Wire};
use super::{Applied, NodeRef, Patch};
use crate::ir::{Annotations, NodeId, NodeSpec, Tensor, Text};

impl Patch {
    /// How many nodes have been added.
    pub(crate) fn node_count(&self) -> usize {
        self.nodes.len()
    }

    /// Names each unnamed node from the `first` added on, after `stem` and its operator.
    pub(crate) fn name_from(&mut self, first: usize, stem: &Text) {
        for node in self.nodes.iter_mut().skip(first).filter(|node| node.spec.name.is_empty()) {
            node.spec.name = stem.with_suffix(&format!("/{}", node.spec.op.name()));
        }
    }

    /// Gives these annotations to each new node that has none of its own.
    pub(crate) fn annotate(&mut self, annotations: &Annotations) {
        if !annotations.is_empty() {
            for node in &mut self.nodes {
                node.spec.annotations.get_or_insert_with(|| Box::new(annotations.clone()));
            }
        }
    }

    /// Adds a node. If there are `constants`, each with its slot, they take the place of all inputs but the first.
    pub(crate) fn add_with_constants(
        &mut self,
        spec: NodeSpec,
        mut inputs: Vec<Option<Wire>>,
        constants: Option<Vec<(usize, Tensor)>>,
    ) -> NodeRef {
        let Some(constants) = constants else { return self.add_spec(spec, inputs) };
        inputs.truncate(1);
        let node = self.add_spec(spec, inputs);
        for (slot, tensor) in constants {
            let constant = self.add_constant(tensor);
            self.connect(constant, node, slot);
        }
        node
    }

    /// Keeps one of each set of equal constants. Wires from before the call are of no use after it.
    pub(crate) fn share_constants(&mut self) {
        let all = std::mem::take(&mut self.constants);
        let (mut firsts, mut kept_as) = (FxHashMap::default(), Vec::new());
        for (index, constant @ (_, tensor)) in all.iter().enumerate() {
            let contents = tensor.bytes().ok_or(index);
            kept_as.push(*firsts.entry((tensor.element().code(), tensor.dims(), contents)).or_insert_with(
                || {
                    self.constants.push(constant.clone());
                    self.constants.len() - 1
                },
            ));
        }
        let edges = self.edges.iter_mut().map(|edge| &mut edge.from);
        let handovers = self.handovers.iter_mut().map(|handover| &mut handover.to);
        for wire in edges.chain(handovers).chain(&mut self.new_outputs) {
            if let Wire(Source::Constant(index)) = wire {
                *index = kept_as[*index];
            }
        }
    }
}

impl Applied {
    /// The new nodes, in the order in which the patch added them.
    pub(crate) fn added(&self) -> &[NodeId] {
        &self.nodes
    }
}
