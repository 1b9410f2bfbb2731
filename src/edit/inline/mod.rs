//! Replaces each call of a local function by a copy of the function's body.

mod survey;

use rustc_hash::FxHashMap;

use super::{Editor, infer_types};
use crate::error::{Error, Result};
use crate::ir::{
    Attribute, Attributes, Def, GraphId, Model, NamedAttribute, Node, NodeId, NodeSpec, Op, Text, Type,
    Value, ValueId, Why,
};
use crate::ops::Target;

/// Each node and value of a function's body, with what stands for it in one call.
#[derive(Default)]
pub(crate) struct Copies {
    pub nodes: Vec<(NodeId, NodeId)>,
    /// `None` for an input that the call omits.
    pub values: Vec<(ValueId, Option<ValueId>)>,
}

impl Model {
    /// Inlines every call, in subgraphs too, and removes the functions.
    pub(crate) fn inline_functions(&mut self) -> Result<()> {
        self.inline_functions_traced().map(drop)
    }

    /// The same, and says what became of the bodies.
    pub(crate) fn inline_functions_traced(&mut self) -> Result<Copies> {
        let mut copies = Copies::default();
        if self.functions().is_empty() {
            return Ok(copies);
        }
        let opsets = survey::survey(self)?;
        self.set_opsets(opsets);
        self.clear_aliases();
        self.remove_shadowing();
        let nodes = self.main().with_subgraphs().into_iter().flat_map(|graph| graph.nodes());
        let mut calls: Vec<NodeId> = nodes.filter(|node| node.callee().is_some()).map(Node::id).collect();
        calls.reverse();
        let mut editor = self.edit();
        while let Some(call) = calls.pop() {
            calls.extend(editor.inline_call(call, &mut copies)?.into_iter().rev());
        }
        self.retain_functions(|_| false);
        infer_types(self);
        Ok(copies)
    }
}

impl Editor<'_> {
    /// Returns the calls that the body brings along.
    fn inline_call(&mut self, id: NodeId, copies: &mut Copies) -> Result<Vec<NodeId>> {
        let call = self.model.node(id);
        let Some(function) = call.callee() else { return Ok(Vec::new()) };
        let (body, home, previous) =
            (self.model.graph(function.body), call.graph().id(), call.previous().map(Node::id));
        let arguments =
            Attributes(call.attributes().iter().chain(function.defaults.iter()).cloned().collect());
        let passed =
            body.inputs().enumerate().map(|(slot, formal)| (formal.id(), call.input(slot).map(Value::id)));
        let mut values: FxHashMap<ValueId, Option<ValueId>> = passed.collect();
        // The first result that a node of the body gives is computed under the call's own name.
        let mut indirect = Vec::new();
        for (outer, inner) in
            call.outputs().zip(body.outputs()).filter_map(|(outer, inner)| Some((outer?, inner)))
        {
            if inner.producer().is_some() && !values.contains_key(&inner.id()) {
                values.insert(inner.id(), Some(outer.id()));
            } else if *outer.ty() == Type::Unknown || Target::of(call.graph()).takes(Op::Identity, outer) {
                indirect.push((inner.id(), outer.id()));
            } else {
                let cause = format!("inlined, {outer} would need an Identity, which does not take its type");
                return Err(Error::unmet(call.location(), cause));
            }
        }
        let stem = if call.name().is_empty() { call.op_type() } else { call.name().clone() };
        let (body, inherited, at) = (body.id(), call.annotations().clone(), call.location());
        let lacking =
            || Error::invalid(at.clone(), "it omits an input that its function gives as a result; pass it");

        let mut copier = Copier { model: self.model, stem, arguments, values, calls: Vec::new(), copies };
        let mut nodes = copier.contents(body, home, previous).ok_or_else(lacking)?;
        let Copier { values, calls, .. } = copier;
        for (inner, outer) in indirect {
            nodes.push(self.copy_before(
                id,
                values.get(&inner).copied().flatten().ok_or_else(lacking)?,
                outer,
            ));
        }
        copies.values.extend(values);
        self.hand_constraints_on(id, &nodes);
        self.model.remove_node(id);
        nodes.into_iter().for_each(|node| self.inherit_annotations(node, &inherited));
        Ok(calls)
    }
}

/// Copies one body for one call. It gives `None` where a subgraph's result is an omitted input.
struct Copier<'m> {
    model: &'m mut Model,
    /// What the new names start with.
    stem: Text,
    arguments: Attributes,
    /// What stands for each value of the body. `None` for an omitted input.
    values: FxHashMap<ValueId, Option<ValueId>>,
    calls: Vec<NodeId>,
    copies: &'m mut Copies,
}

impl Copier<'_> {
    /// Copies the weights of `source` to `target`, and its nodes to after `previous`.
    fn contents(
        &mut self,
        source: GraphId,
        target: GraphId,
        mut previous: Option<NodeId>,
    ) -> Option<Vec<NodeId>> {
        for weight in self.model.graph(source).weights().map(Value::id).collect::<Vec<_>>() {
            self.value(weight, target);
        }
        let originals = self.model.graph(source).node_ids();
        let mut copies: FxHashMap<NodeId, NodeId> = FxHashMap::default();
        for &original in &originals {
            let copy = self.node(original, target, previous)?;
            for edge in self.model.node(original).after().to_vec() {
                self.model.add_order_edge(*copies.get(&edge.node)?, copy, Why::User);
            }
            copies.insert(original, copy);
            previous = Some(copy);
        }
        Some(originals.iter().map(|original| copies[original]).collect())
    }

    fn node(&mut self, original: NodeId, target: GraphId, previous: Option<NodeId>) -> Option<NodeId> {
        let spec = self.spec(original, target)?;
        let node = self.model.node(original);
        let inputs: Vec<_> = node.inputs().map(|input| *self.values.get(&input?.id())?).collect();
        let outputs: Vec<_> = node.outputs().map(|output| output.map(Value::id)).collect();
        let copy = self.model.insert_node(target, previous, spec);
        self.model.unshare_node_name(copy);
        self.model.set_inputs(copy, inputs);
        for (slot, output) in outputs.into_iter().enumerate() {
            let value = output.and_then(|output| self.value(output, target));
            self.model.set_output(copy, slot, value);
        }
        self.calls.extend(self.model.node(copy).callee().map(|_| copy));
        self.copies.nodes.push((original, copy));
        Some(copy)
    }

    fn spec(&mut self, original: NodeId, target: GraphId) -> Option<NodeSpec> {
        let (node, opset) = (self.model.node(original), self.model.graph(target).opset());
        let mut spec =
            NodeSpec { attributes: node.attributes().resolved(&self.arguments), ..node.spec().clone() };
        // A standard operator was opaque for as long as the caller had a say in its attributes.
        let standard = node
            .foreign()
            .filter(|name| name.domain.is_empty() && name.overload.is_empty() && node.callee().is_none());
        if let Some(op) = standard.and_then(|name| Op::resolve(name.name.as_bytes(), opset)) {
            (spec.op, spec.foreign) = (op, None);
        }
        if !spec.name.is_empty() {
            spec.name = self.name(&spec.name);
        }
        for NamedAttribute { value, .. } in &mut spec.attributes.0 {
            match value {
                Attribute::Graph(body) => *body = self.subgraph(*body, opset)?,
                Attribute::Graphs(bodies) => {
                    *bodies = bodies.iter().map(|&body| self.subgraph(body, opset)).collect::<Option<_>>()?;
                }
                _ => {}
            }
        }
        Some(spec)
    }

    fn subgraph(&mut self, source: GraphId, opset: i64) -> Option<GraphId> {
        let graph = self.model.graph(source);
        let inputs: Vec<ValueId> = graph.inputs().map(Value::id).collect();
        let outputs: Vec<ValueId> = graph.outputs().map(Value::id).collect();
        let copy = self.model.add_graph(graph.header().clone(), opset);
        *self.model.inputs_mut(copy) =
            inputs.into_iter().map(|input| self.value(input, copy)).collect::<Option<_>>()?;
        self.contents(source, copy, None)?;
        for output in outputs {
            self.model.push_output(copy, (*self.values.get(&output)?)?);
        }
        Some(copy)
    }

    /// The value that stands for `original`, which is made on first use.
    fn value(&mut self, original: ValueId, target: GraphId) -> Option<ValueId> {
        if let Some(&known) = self.values.get(&original) {
            return known;
        }
        let value = self.model.value(original);
        let (name, declared) = (self.name(value.name()), value.declared().cloned().map(Box::new));
        let def = if value.producer().is_some() { Def::Nothing } else { value.def().clone() };
        let name = self.model.fresh_value_name(name);
        let copy = self.model.add_value(target, name, def);
        *self.model.declaration_mut(copy) = declared;
        self.values.insert(original, Some(copy));
        Some(copy)
    }

    fn name(&self, inner: &Text) -> Text {
        self.stem.with_suffix(&format!("/{}", inner.to_string_lossy()))
    }
}
