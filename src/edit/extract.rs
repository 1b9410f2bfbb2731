//! Cuts the part between given values out of the main graph.

use indexmap::IndexSet;
use rustc_hash::FxHashSet;

use super::infer_types;
use crate::error::{Error, Result};
use crate::ir::{DeclaredType, Def, Model, Node, NodeId, Type, Value, ValueId};

impl Model {
    /// Makes the named values the first inputs, and the outputs, and removes all that these outputs do not
    /// need. Without `outputs` the model keeps its own. Other inputs stay if they are still needed.
    pub(crate) fn extract(&mut self, inputs: &[String], outputs: &[String]) -> Result<()> {
        if inputs.is_empty() && outputs.is_empty() {
            return Ok(());
        }
        let (inputs, named_outputs) = (self.named_values(inputs)?, self.named_values(outputs)?);
        let old_inputs: IndexSet<ValueId> = self.main().inputs().map(Value::id).collect();
        let outputs: Vec<ValueId> = match named_outputs.is_empty() {
            true => self.main().outputs().map(Value::id).collect(),
            false => named_outputs.into_iter().collect(),
        };
        let needed = self.needed_for(&outputs, &inputs);
        let new_inputs: Vec<ValueId> = inputs.difference(&old_inputs).copied().collect();
        if let Some(&idle) = new_inputs.iter().find(|input| !needed.contains(input)) {
            let cause =
                "no output is computed from it, so it cannot be an input; name a value before the outputs";
            return Err(Error::unmet(self.value(idle).location(), cause));
        }
        let new_outputs =
            outputs.iter().filter(|&&id| !self.value(id).is_output() && !old_inputs.contains(&id));
        for id in new_outputs.chain(&new_inputs).copied().collect::<Vec<_>>() {
            self.declaration_mut(id).get_or_insert_default().ty = Some(interface_type(self.value(id))?);
        }

        // Aliases were chosen to protect other inputs and outputs.
        self.clear_aliases();
        self.set_outputs(Model::MAIN, &outputs);
        new_inputs.iter().for_each(|&input| self.make_input(input));
        self.remove_all_but(&needed, &inputs);
        let still_needed = old_inputs.into_iter().filter(|input| needed.contains(input));
        *self.inputs_mut(Model::MAIN) =
            inputs.into_iter().chain(still_needed).collect::<IndexSet<_>>().into_iter().collect();
        infer_types(self);
        Ok(())
    }

    fn named_values(&self, names: &[String]) -> Result<IndexSet<ValueId>> {
        names.iter().map(|name| self.main_value(name).map(Value::id)).collect()
    }

    /// The values that `outputs` are computed from, going back no further than `inputs`.
    fn needed_for(&self, outputs: &[ValueId], inputs: &IndexSet<ValueId>) -> FxHashSet<ValueId> {
        let (mut needed, mut visited, mut pending) =
            (FxHashSet::default(), FxHashSet::default(), outputs.to_vec());
        while let Some(value) = pending.pop() {
            if needed.insert(value) && !inputs.contains(&value) {
                let producer = self.value(value).producer().filter(|node| visited.insert(node.id()));
                pending.extend(producer.into_iter().flat_map(Node::reads).map(Value::id));
            }
        }
        needed
    }

    /// The old producer gets an unread value for the slot, since its other outputs may be needed.
    fn make_input(&mut self, value: ValueId) {
        let old = self.value(value).def().clone();
        self.define(value, Def::Input);
        if let Def::Node(node, slot) = old {
            let name = self.fresh_value_name(self.value(value).name().clone());
            let spare = self.add_value(Model::MAIN, name, Def::Nothing);
            self.set_output(node, slot as usize, Some(spare));
        }
    }

    fn remove_all_but(&mut self, needed: &FxHashSet<ValueId>, inputs: &IndexSet<ValueId>) {
        let is_needed = |value: Value| needed.contains(&value.id()) || inputs.contains(&value.id());
        let idle = self.main().nodes().filter(|node| !node.outputs().flatten().any(is_needed));
        let nodes: Vec<NodeId> = idle.map(Node::id).collect();
        nodes.into_iter().rev().for_each(|node| self.remove_node(node));
        let idle = self.main().values().filter(|&value| value.producer().is_none() && !is_needed(value));
        for value in idle.map(Value::id).collect::<Vec<_>>() {
            self.define(value, Def::Nothing);
        }
    }
}

/// An input or output must state its element type and rank.
fn interface_type(value: Value) -> Result<DeclaredType> {
    let is_complete = |ty: &DeclaredType| {
        let ty = Type::from_declared(ty);
        ty != Type::Unknown && (ty.element().is_none() || ty.shape().is_some()) && !ty.contradicts(value.ty())
    };
    let stated = value.declared().and_then(|declared| declared.ty.clone());
    value.ty().to_declared().into_iter().chain(stated).find(is_complete).ok_or_else(|| {
        let cause = "its type or rank is unknown, so the model cannot be cut there; declare it in value_info";
        Error::unmet(value.location(), cause)
    })
}
