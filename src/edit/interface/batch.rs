//! The edits that a batch needs, which unlike all others give existing values other shapes.

use super::ends::stated_type;
use super::rename::dim_names;
use crate::analysis::items::Items;
use crate::edit::{Editor, Patch, infer_types, retype};
use crate::error::{EditError, Error, Location, Result};
use crate::ir::{DeclaredSize, DeclaredType, Facts, Model, NodeId, Value, ValueId};
use crate::options::{Batch, ShapeOptions};

impl Model {
    /// Takes the bound of a new batch out of the shapes, since no input has that dimension yet.
    pub(crate) fn take_batch_bound(&mut self, batch: &Batch, shapes: &mut ShapeOptions) {
        let Batch::Named(name) = batch else { return };
        for (_, most) in shapes.max_dims.extract_if(.., |(bounded, _)| bounded == name) {
            self.header.assumptions.max_dims.insert(name.as_str().into(), most);
        }
    }

    /// One name for two dimensions would claim that they are equal.
    pub(crate) fn require_free_name(&self, batch: &Batch) -> Result<()> {
        let Batch::Named(name) = batch else { return Ok(()) };
        let has_name = |input: &Value| dim_names(*input).iter().any(|own| own == name.as_str());
        let Some(input) = self.main().inputs().find(has_name) else { return Ok(()) };
        let cause = format!(
            "the input {:?} is {}, so it has a dimension {name:?} already; give --batch another name",
            input.name(),
            input.ty()
        );
        Err(Error::unmet(Location::NOWHERE, cause))
    }
}

impl Editor<'_> {
    pub(crate) fn declare_batch(&mut self, input: ValueId, items: Items, batch: &Batch) {
        if let Some(ty) = batched_type(self.model.value(input), items, batch) {
            self.declare_input(input, ty);
        }
    }

    /// `alone` is the output as it is for one item.
    pub(crate) fn declare_batch_output(&mut self, slot: usize, alone: Value, items: Items, batch: &Batch) {
        if let Some(output) = self.model.main().output(slot).map(Value::id) {
            self.set_declared_type(output, batched_type(alone, items, batch));
        }
    }

    /// Applies a patch that writes the outputs of the nodes that it replaces, with shapes of its own.
    pub(crate) fn apply_with_new_shapes(&mut self, patch: Patch) -> Result<(), EditError> {
        patch.replaced().iter().for_each(|&node| self.forget_outputs(node));
        self.apply(patch).map(drop)
    }

    /// For a node whose subgraphs give other shapes than they did.
    pub(crate) fn infer_afresh(&mut self, node: NodeId) {
        self.forget_outputs(node);
        retype::infer_afresh(self.model, node, None);
    }

    /// Ends the work, once all nodes and outputs are batched.
    pub(crate) fn finish_batch(&mut self) {
        self.model.drop_second_declarations();
        infer_types(self.model);
    }

    /// States only the element type of a subgraph's result, which is all that it must state.
    pub(crate) fn declare_element(&mut self, value: ValueId) {
        self.set_declared_type(value, self.model.value(value).ty().clone().shapeless().to_declared());
    }

    fn forget_outputs(&mut self, node: NodeId) {
        for output in self.model.node(node).outputs().flatten().map(Value::id).collect::<Vec<_>>() {
            let ty = self.model.value(output).ty().clone().shapeless();
            let is_declared = self.model.value(output).is_output();
            self.set_declared_type(output, ty.to_declared().filter(|_| is_declared));
            self.model.set_facts(output, Facts::from(ty));
        }
    }
}

/// The type that the file is to state for a batch of such values.
pub(super) fn batched_type(alone: Value, items: Items, batch: &Batch) -> Option<DeclaredType> {
    let size = match batch {
        Batch::Named(name) => DeclaredSize::Name(name.as_str().into()),
        Batch::Fixed(count) => DeclaredSize::Number((*count).into()),
    };
    let mut ty = stated_type(alone)?;
    match items {
        Items::Shared => {}
        Items::Along(axis) => ty.dims_mut()?.get_mut(axis)?.size = size,
        Items::Stacked => ty.dims_mut()?.insert(0, size.into()),
    }
    Some(ty)
}
