//! Changes to a model's inputs and outputs that options ask for.

mod batch;
mod convert;
mod ends;
mod input_value;
mod item_by_item;
mod lookup;
mod relations;
mod rename;
mod resize;
mod shapes;
mod slice;

use super::commit::declare;
use super::infer_types;
use crate::error::{Error, Result};
use crate::ir::{Def, Model, Value, ValueId};

impl Model {
    /// Makes the named value of the main graph an output.
    pub(crate) fn keep(&mut self, name: &str) -> Result<()> {
        let value = self.main_value(name)?;
        if value.ty().to_declared().is_none() && value.declared().is_none_or(|declared| declared.ty.is_none())
        {
            return Err(Error::unmet(
                value.location(),
                "its type is unknown, so it cannot be an output; declare it in value_info",
            ));
        }
        let id = value.id();
        if !value.is_output() {
            self.push_output(Model::MAIN, id);
            declare(self, id);
        }
        Ok(())
    }

    /// Turns the inputs that have defaults into constants.
    pub(crate) fn freeze_initializers(&mut self) {
        let frozen: Vec<(ValueId, Def)> = self
            .main()
            .inputs()
            .filter(|input| input.is_initializer())
            .map(|input| (input.id(), input.def().clone()))
            .collect();
        if frozen.is_empty() {
            return;
        }
        *self.inputs_mut(Model::MAIN) =
            self.main().inputs().filter(|input| !input.is_initializer()).map(Value::id).collect();
        for (value, def) in frozen {
            if let Def::Overridable(tensor) = def {
                self.define(value, Def::Weight(tensor));
            }
        }
        infer_types(self);
    }
}
