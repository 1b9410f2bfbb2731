//! Applies the options that change a model's inputs and outputs, in their order, before any pass runs.

use crate::error::Result;
use crate::ir::Model;
use crate::options::{InterfaceOptions, RewriteOptions};

/// What was done to the interface.
pub(super) struct Changes {
    /// Sentences for the summary.
    pub notes: Vec<String>,
    /// Whether the model's file no longer takes and gives the same, so that a check cannot compare with it.
    pub departs_from_file: bool,
}

impl Model {
    /// Settles which part of the model is wanted, and for which sizes.
    pub(super) fn select(&mut self, options: &RewriteOptions) -> Result<Changes> {
        let mut shapes = options.shapes.clone();
        let batch = options.interface.batch.as_ref();
        if options.inline_functions {
            self.inline_functions()?;
        } else if batch.is_some() && !self.functions().is_empty() {
            // Each call may have the items in other places. One that stays is refused only if they reach it.
            let mut inlined = self.clone();
            if inlined.inline_functions().is_ok() {
                *self = inlined;
            }
        }
        self.extract(&self.names_in(&options.inputs), &self.names_in(&options.outputs))?;
        if options.freeze_initializers {
            self.freeze_initializers();
        }
        if let Some(batch) = batch {
            self.take_batch_bound(batch, &mut shapes);
        }
        let open = shapes.fixes_sizes().then(|| self.clone());
        let mut notes = self.resize_inputs(&shapes)?;
        let is_cut =
            !(options.inputs.is_empty() && options.outputs.is_empty() && options.input_values.is_empty());
        let departs_from_file = is_cut || !notes.is_empty();
        self.fix_inputs(&options.input_values)?;
        if let Some(open) = open {
            self.require_defaults_to_fit()?;
            notes.extend(self.drop_unsuited_branches(&open));
        }
        self.names_in(&options.keep).iter().try_for_each(|name| self.keep(name))?;
        Ok(Changes { notes, departs_from_file })
    }

    /// Gives the inputs and outputs the parts, types, layouts and names that the caller wants.
    pub(super) fn suit_caller(&mut self, options: &InterfaceOptions, changes: &mut Changes) -> Result<()> {
        let mut notes = self.slice_outputs(&options.slices)?;
        notes.extend(self.convert_interface(options)?);
        notes.extend(self.rename(&options.renames)?);
        options.batch.iter().try_for_each(|batch| self.require_free_name(batch))?;
        changes.departs_from_file |= !notes.is_empty() || options.batch.is_some();
        changes.notes.extend(notes);
        Ok(())
    }
}
