//! Lifts one graph: its inputs, weights, outputs and declarations, and the scope of its names.

use std::collections::hash_map::Entry;
use std::sync::Arc;

use bytes::Bytes;
use rustc_hash::FxHashMap;

use super::{Lifter, carry, declaration, in_model, notes, order};
use crate::error::{Error, Location, Result};
use crate::ir::{Declaration, Def, GraphId, NodeId, Text, ValueId};
use crate::onnx::MOST_NESTING;
use crate::onnx::wire::proto::GraphProto;
use crate::onnx::wire::{decode, field, text};

pub(super) struct Scope {
    pub graph: GraphId,
    pub values: FxHashMap<Text, ValueId>,
    /// The node whose inputs or subgraphs are being resolved. `None` for the graph's outputs.
    pub reader: Option<NodeId>,
    /// Whether a node stands before one that it needs.
    pub is_unsorted: bool,
}

impl Lifter<'_> {
    pub(super) fn subgraph(&mut self, graph: GraphId, encoded: Bytes) -> Result<()> {
        if self.scopes.len() > MOST_NESTING {
            return Err(in_model(format!(
                "subgraphs are nested more than {MOST_NESTING} deep. Flatten the control flow"
            )));
        }
        self.graph(graph, decode(self.source, encoded).map_err(in_model)?)
    }

    pub(super) fn graph(&mut self, graph: GraphId, proto: GraphProto) -> Result<()> {
        let header = self.model.graph_header_mut(graph);
        header.name = text(proto.name);
        header.notes = notes(proto.doc_string, proto.metadata_props);
        carry(&mut header.notes, field::graph::QUANTIZATION_ANNOTATION, proto.quantization_annotation);

        let mut values = FxHashMap::default();
        values.reserve(proto.node.len() + proto.initializer.len());
        self.scopes.push(Scope { graph, values, reader: None, is_unsorted: false });
        self.weights(proto.initializer, proto.sparse_initializer).map_err(in_model)?;
        self.inputs(proto.input)?;
        self.nodes(proto.node)?;
        self.scope().reader = None;
        self.outputs(proto.output)?;
        self.value_infos(proto.value_info)?;
        if self.scopes.pop().is_some_and(|scope| scope.is_unsorted) {
            order::sort(&mut self.model, graph)?;
        }
        Ok(())
    }

    pub(super) fn scope(&mut self) -> &mut Scope {
        self.scopes.last_mut().expect("a graph is being lifted")
    }

    /// Adds a value to the innermost graph. The error is the value that has the name already.
    pub(super) fn define(&mut self, name: Text, def: Def) -> Result<ValueId, ValueId> {
        let scope = self.scopes.last_mut().expect("a graph is being lifted");
        match scope.values.entry(name.clone()) {
            Entry::Occupied(taken) => Err(*taken.get()),
            Entry::Vacant(free) => Ok(*free.insert(self.model.add_value(scope.graph, name, def))),
        }
    }

    /// The innermost value of this name. It notes a graph whose reader stands before the producer.
    pub(super) fn resolve(&mut self, name: &[u8]) -> Option<ValueId> {
        let (value, scope) =
            self.scopes.iter_mut().rev().find_map(|scope| Some((*scope.values.get(name)?, scope)))?;
        // The identifiers of one graph's nodes rise in the file's order.
        if let (Some(producer), Some(reader)) = (self.model.value(value).producer(), scope.reader) {
            scope.is_unsorted |= producer.id() >= reader;
        }
        Some(value)
    }

    fn weights(&mut self, dense: Vec<Bytes>, sparse: Vec<Bytes>) -> Result<(), String> {
        for encoded in dense {
            let (name, tensor) = self.tensors.named(encoded)?;
            self.weight(name, Def::Weight(tensor))?;
        }
        for encoded in sparse {
            let tensor = self.tensors.sparse(encoded)?;
            let name = tensor.values.label().map_or(Text::EMPTY, |(name, _)| name.clone());
            self.weight(name, Def::Sparse(Arc::new(tensor)))?;
        }
        Ok(())
    }

    /// Of two initializers of one name the last counts, as in ONNX Runtime.
    fn weight(&mut self, name: Text, def: Def) -> Result<(), String> {
        if name.is_empty() {
            return Err("an initializer has no name".to_owned());
        }
        if let Err(first) = self.define(name, def.clone()) {
            self.model.define(first, def);
        }
        Ok(())
    }

    fn inputs(&mut self, encoded: Vec<Bytes>) -> Result<()> {
        let graph = self.scope().graph;
        let mut listed = rustc_hash::FxHashSet::default();
        for encoded in encoded {
            let (name, declared) = self.declaration(encoded)?;
            if name.is_empty() || !listed.insert(name.clone()) {
                return Err(self.graph_fault(format!("the input {name:?} needs a name of its own")));
            }
            let value = self.define(name, Def::Input).unwrap_or_else(|weight| weight);
            if let Def::Weight(tensor) = self.model.value(value).def() {
                // IR 3 makes a file list every weight, so there the entry says nothing.
                if self.model.header.ir_version < 4 {
                    if !declared.notes.is_empty() {
                        self.declare(value, declared);
                    }
                    continue;
                }
                self.model.define(value, Def::Overridable(tensor.clone()));
                self.model.set_facts(value, Default::default());
            }
            self.model.inputs_mut(graph).push(value);
            self.declare(value, declared);
        }
        Ok(())
    }

    fn outputs(&mut self, encoded: Vec<Bytes>) -> Result<()> {
        let graph = self.scope().graph;
        for encoded in encoded {
            let (name, declared) = self.declaration(encoded.clone())?;
            let Some(id) = self.resolve(name.as_bytes()) else {
                return Err(
                    self.graph_fault(format!("nothing defines the output {name:?}. Export the model again"))
                );
            };
            let value = self.model.value(id);
            let is_own =
                value.graph().id() == graph && !matches!(value.def(), Def::Input | Def::Overridable(_));
            if is_own && value.declared().is_none() {
                self.declare(id, declared);
            } else if declared != Declaration::default() && value.declared() != Some(&declared) {
                // A value has room for one declaration, so the graph carries any other.
                carry(&mut self.model.graph_header_mut(graph).notes, field::graph::OUTPUT, [encoded]);
            }
            self.model.push_output(graph, id);
        }
        Ok(())
    }

    /// An entry for a name that the graph does not define is dropped.
    fn value_infos(&mut self, encoded: Vec<Bytes>) -> Result<()> {
        for encoded in encoded {
            let (name, declared) = self.declaration(encoded)?;
            let value = self.scope().values.get(&name).copied();
            if let Some(value) = value.filter(|&value| self.model.value(value).declared().is_none()) {
                self.declare(value, declared);
            }
        }
        Ok(())
    }

    fn declaration(&self, encoded: Bytes) -> Result<(Text, Declaration)> {
        decode(self.source, encoded).map(declaration).map_err(in_model)
    }

    fn declare(&mut self, value: ValueId, declared: Declaration) {
        if declared != Declaration::default() {
            *self.model.declaration_mut(value) = Some(Box::new(declared));
        }
    }

    fn graph_fault(&mut self, cause: String) -> Error {
        let graph = self.scope().graph;
        Error::invalid(Location::item(self.model.graph(graph)), cause)
    }
}
