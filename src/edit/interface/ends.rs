//! Puts another value, of another type, in the place of a graph's input or output.

use crate::analysis::shapes;
use crate::edit::{Editor, Patch, Wire};
use crate::error::EditError;
use crate::ir::{DeclaredType, Def, Model, Type, Use, Value, ValueId};

impl Model {
    /// A file may declare an input again as an output. That text is carried unread, so it cannot follow a change.
    pub(crate) fn drop_second_declarations(&mut self) {
        const OUTPUT_FIELD: u32 = 12;
        for graph in self.graphs().into_iter().map(|graph| graph.id()).collect::<Vec<_>>() {
            self.graph_header_mut(graph).notes.carried.retain(|(field, _)| *field != OUTPUT_FIELD);
        }
    }
}

impl Editor<'_> {
    /// Gives the name and the place of an input of the model to a new one of this type. Whoever calls it must
    /// then take the old one's readers away.
    pub(super) fn supersede_input(&mut self, old: ValueId, ty: DeclaredType) -> ValueId {
        let spare = self.model.fresh_value_name(self.model.value(old).name().with_suffix("_converted"));
        let new = self.model.add_value(Model::MAIN, spare, Def::Input);
        self.trade_names(old, new);
        for input in self.model.inputs_mut(Model::MAIN).iter_mut().filter(|input| **input == old) {
            *input = new;
        }
        self.declare_input(new, ty);
        new
    }

    /// The values that are computed from the input keep their facts until they are inferred again.
    pub(super) fn declare_input(&mut self, input: ValueId, ty: DeclaredType) {
        self.set_declared_type(input, Some(ty));
        let facts = shapes::input_facts(self.model.value(input));
        self.model.set_facts(input, facts);
    }

    /// Applies a patch whose `result` becomes this output of its graph. A model's output keeps its name.
    /// The caller declares the type.
    pub(crate) fn replace_output(
        &mut self,
        slot: usize,
        patch: Patch,
        result: Wire,
    ) -> Result<ValueId, EditError> {
        let graph = patch.graph;
        let old = self.model.graph(graph).output(slot).expect("the graph has the output");
        if result == old.into() {
            return Ok(old.id());
        }
        if graph == Model::MAIN && self.model.main().inputs().any(|input| input == old) {
            return Err(EditError::Forbidden(format!("{old} is an input and an output under one name")));
        }
        let old = old.id();
        let new = self.apply(patch)?.value(result).expect("the patch makes its result");
        if graph != Model::MAIN {
            self.model.set_use(Use::Output(graph, slot as u32), new);
            return Ok(new);
        }
        self.trade_names(old, new);
        let outputs: Vec<ValueId> = self.model.main().outputs().map(Value::id).collect();
        let outputs: Vec<ValueId> = outputs.into_iter().map(|id| if id == old { new } else { id }).collect();
        self.model.set_outputs(graph, &outputs);
        Ok(new)
    }

    /// `new` also takes what the file says about `old`.
    pub(super) fn trade_names(&mut self, old: ValueId, new: ValueId) {
        let (name, spare) = (self.model.value(old).name().clone(), self.model.value(new).name().clone());
        self.model.rename_value(new, name);
        self.model.rename_value(old, spare);
        let declared = self.model.declaration_mut(old).take();
        *self.model.declaration_mut(new) = declared;
    }
}

/// The type that a file is to state for an input or an output: its own, unless that lacks the rank or is wrong.
pub(crate) fn stated_type(value: Value) -> Option<DeclaredType> {
    let is_sound = |ty: &DeclaredType| {
        let ty = Type::from_declared(ty);
        ty.shape().is_some() && !ty.contradicts(value.ty())
    };
    let own = value.declared().and_then(|declared| declared.ty.clone());
    own.filter(is_sound).or_else(|| value.ty().to_declared())
}

/// The start of a sentence for the summary. `role` is "input" or "output".
pub(super) fn change_of_type(role: &str, value: Value, old: &Type) -> String {
    let new = stated_type(value).map_or(Type::Unknown, |ty| Type::from_declared(&ty));
    let (name, old, new) =
        (value.name(), old.clone().keeping(|dim| dim.vagueness() < 2).to_string(), new.to_string());
    match old == new {
        true => format!("The {role} {name:?} stays {new}"),
        false => format!("The {role} {name:?} was {old}, and is now {new}"),
    }
}
