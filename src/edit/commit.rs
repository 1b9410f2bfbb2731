//! Carries out a patch that has passed every check.

use rustc_hash::{FxHashMap, FxHashSet};

use super::editor::{Applied, Editor};
use super::order::Run;
use super::patch::{NodeKey, Source};
use super::resolve::Resolved;
use crate::analysis::shapes::Strict;
use crate::ir::{Attributes, Declaration, Def, Model, NodeId, NodeSpec, Op, Text, Use, ValueId, Why};

/// The ids that a patch's nodes and values were given.
struct Made {
    nodes: Vec<NodeId>,
    values: FxHashMap<Source, ValueId>,
}

impl Made {
    fn node(&self, target: NodeKey) -> NodeId {
        match target {
            NodeKey::New(index) => self.nodes[index],
            NodeKey::Existing(id) => id,
        }
    }

    fn value(&self, source: Source) -> ValueId {
        if let Source::Value(id) = source { id } else { self.values[&source] }
    }
}

impl Editor<'_> {
    pub(super) fn commit(&mut self, mut patch: Resolved, runs: Vec<Run>) -> Applied {
        // Taken first: the patch's own nodes go on reading a redirected value.
        let moving: Vec<Vec<Use>> =
            patch.redirected.iter().map(|&(old, _)| self.model.value(old).uses().to_vec()).collect();
        let vacated: Vec<(ValueId, Def)> =
            patch.written.iter().map(|&(old, _)| (old, self.model.value(old).def().clone())).collect();
        let names = take_names(self.model, &mut patch);
        let mut made = Made { nodes: lay_out(self.model, &mut patch, &runs), values: FxHashMap::default() };
        make_values(self.model, &mut patch, &names, &mut made);

        let mut released: Vec<ValueId> =
            (0..patch.constants.len()).map(|index| made.value(Source::Constant(index))).collect();
        for (&node, inputs) in made.nodes.iter().zip(&patch.inputs) {
            self.model.set_inputs(node, inputs.iter().map(|input| input.map(|source| made.value(source))));
        }
        for (&(old, to), uses) in patch.redirected.iter().zip(moving) {
            self.move_uses(old, made.value(to), &uses);
            released.push(old);
        }
        for &(node, slot, source) in &patch.rewired {
            released.extend(self.model.node(node).input(slot).map(|old| old.id()));
            self.model.set_input(node, slot, Some(made.value(source)));
            self.mark_stale(node);
        }
        for &source in &patch.new_outputs {
            self.model.push_output(patch.graph, made.value(source));
        }
        let heirs = patch.written.iter().map(|&(value, _)| value).collect::<Vec<_>>();
        heirs.iter().for_each(|&value| self.mark_readers_stale(value));

        let order: Vec<NodeId> = runs[0]
            .nodes
            .iter()
            .filter(|node| matches!(node, NodeKey::New(_)))
            .map(|&node| made.node(node))
            .collect();
        order.iter().for_each(|&node| self.infer(node));
        for &source in &patch.new_outputs {
            declare(self.model, made.value(source));
        }
        let legacy = patch.replaced.first().map(|&id| (id, self.model.node(id).spec().notes.clone()));
        let constrained: FxHashSet<NodeId> =
            patch.constraints.iter().flat_map(|&(a, b)| [made.node(a), made.node(b)]).collect();
        self.remove_dead(&patch.replaced, released, &constrained);
        refill_outputs(self.model, &vacated, self.strict.as_ref());
        for (&node, name) in made.nodes.iter().zip(names) {
            self.model.rename_node(node, name);
            self.model.unshare_node_name(node);
        }
        if let Some(((_, Some(notes)), &last)) =
            legacy.filter(|(id, _)| !self.model.has_node(*id)).zip(made.nodes.last())
        {
            self.model.notes_mut(last).get_or_insert(notes);
        }
        for &(first, second) in &patch.constraints {
            self.model.add_order_edge(made.node(first), made.node(second), Why::User);
        }
        Applied { nodes: made.nodes, values: made.values, order }
    }

    fn move_uses(&mut self, old: ValueId, new: ValueId, uses: &[Use]) {
        self.mark_readers_stale(old);
        if self.model.value(old).is_output() {
            let (name, spare) = (self.model.value(old).name().clone(), self.model.value(new).name().clone());
            self.model.rename_value(new, name);
            self.model.rename_value(old, spare);
            *self.model.declaration_mut(new) = self.model.declaration_mut(old).take();
        }
        uses.iter().for_each(|&site| self.model.set_use(site, new));
    }
}

/// Each new node's name: its own, or one from the first replaced node, whose name the last new node gets.
fn take_names(model: &Model, patch: &mut Resolved) -> Vec<Text> {
    let stem = patch.replaced.first().map_or(Text::EMPTY, |&id| model.node(id).name().clone());
    let count = patch.nodes.len();
    let name = |(index, spec): (usize, &mut NodeSpec)| match std::mem::take(&mut spec.name) {
        own if !own.is_empty() || stem.is_empty() => own,
        _ if index + 1 == count => stem.clone(),
        _ => stem.with_suffix(&format!("/{}", spec.op.name())),
    };
    patch.nodes.iter_mut().map(|node| &mut node.spec).enumerate().map(name).collect()
}

fn lay_out(model: &mut Model, patch: &mut Resolved, runs: &[Run]) -> Vec<NodeId> {
    let mut made = vec![None; patch.nodes.len()];
    for Run { graph, previous, nodes } in runs {
        let mut previous = *previous;
        for &target in nodes {
            previous = Some(match target {
                NodeKey::Existing(node) => {
                    model.move_node(node, *graph, previous);
                    node
                }
                NodeKey::New(index) => {
                    let blank = NodeSpec::new(Op::Identity, Attributes::default());
                    let spec = std::mem::replace(&mut patch.nodes[index].spec, blank);
                    *made[index].insert(model.insert_node(*graph, previous, spec))
                }
            });
        }
    }
    made.into_iter().flatten().collect()
}

fn make_values(model: &mut Model, patch: &mut Resolved, node_names: &[Text], made: &mut Made) {
    made.values.extend(patch.written.iter().map(|&(value, source)| (source, value)));
    let mut value_for = |model: &mut Model, source: Source, name: &dyn Fn() -> Text| {
        *made.values.entry(source).or_insert_with(|| {
            let name = model.fresh_value_name(name());
            model.add_value(patch.graph, name, Def::Nothing)
        })
    };
    for (index, (name, tensor)) in patch.constants.iter().enumerate() {
        let value = value_for(model, Source::Constant(index), &|| name.clone());
        model.define(value, Def::Weight(tensor.clone()));
    }
    for (index, &node) in made.nodes.iter().enumerate() {
        let stem = Some(node_names[index].clone())
            .filter(|name| !name.is_empty())
            .unwrap_or(model.node(node).op_type());
        for slot in 0..patch.nodes[index].output_count {
            let value = value_for(model, Source::Output(NodeKey::New(index), slot), &|| {
                stem.with_suffix(&format!("_{slot}"))
            });
            model.set_output(node, slot, Some(value));
        }
    }
}

/// A replaced node that is still read gets unread values for the outputs that it gave away.
fn refill_outputs(model: &mut Model, vacated: &[(ValueId, Def)], strict: Option<&Strict>) {
    for (value, def) in vacated {
        let &Def::Node(node, slot) = def else { continue };
        if let Some(graph) = model.get_node(node).map(|node| node.graph().id()) {
            let name = model.fresh_value_name(model.value(*value).name().clone());
            let spare = model.add_value(graph, name, Def::Nothing);
            model.set_output(node, slot as usize, Some(spare));
            super::retype::infer_more(model, node, strict);
        }
    }
}

/// States the inferred type of a value that has become an output. What the file said may be stale.
pub(super) fn declare(model: &mut Model, value: ValueId) {
    let is_input = matches!(model.value(value).def(), Def::Input | Def::Overridable(_));
    if let Some(ty) = model.value(value).ty().to_declared().filter(|_| !is_input) {
        model.declaration_mut(value).get_or_insert_with(|| Box::new(Declaration::default())).ty = Some(ty);
    }
}
