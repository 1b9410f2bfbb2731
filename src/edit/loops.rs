//! Builds a new `Loop`: it is opened with an empty body, patches fill that, and closing it gives it outputs.

use super::Editor;
use super::commit::declare;
use crate::ir::{
    Annotations, Attribute, Attributes, Declaration, Def, ElementType, GraphHeader, GraphId, NodeId,
    NodeSpec, Op, Tensor, Text, Type, Use, Value, ValueId,
};

pub(crate) enum Trips {
    Fixed(i64),
    Computed(ValueId),
}

/// A `Loop` that has no outputs yet, and the inputs of its body.
pub(crate) struct OpenLoop {
    pub node: NodeId,
    pub body: GraphId,
    pub counter: ValueId,
    pub condition: ValueId,
    pub carried: Vec<ValueId>,
}

impl Editor<'_> {
    /// Adds a `Loop` at the end of the graph. The values that it carries must keep their types.
    pub(crate) fn open_loop(
        &mut self,
        graph: GraphId,
        name: Text,
        annotations: Annotations,
        trips: Trips,
        initial_values: &[ValueId],
    ) -> OpenLoop {
        let name = self.model.fresh_node_name(name);
        let header = GraphHeader { name: name.with_suffix("/body"), notes: Default::default() };
        let body = self.model.add_graph(header, self.model.graph(graph).opset());
        let trips = match trips {
            Trips::Computed(value) => value,
            Trips::Fixed(count) => self.new_value(graph, &name, "trips", Def::Weight(Tensor::scalar(count))),
        };
        let always =
            Tensor::from_bytes(ElementType::Bool, &[], vec![1].into()).expect("a scalar has one byte");
        let always = self.new_value(graph, &name, "always", Def::Weight(always));

        let counter = self.body_input(body, &name, "trip", Type::fixed(ElementType::Int64, &[]));
        let condition = self.body_input(body, &name, "goes_on", Type::fixed(ElementType::Bool, &[]));
        let mut carried = Vec::new();
        for &initial in initial_values {
            carried.push(self.body_input(body, &name, "carried", self.model.value(initial).ty().clone()));
        }
        let annotations = (!annotations.is_empty()).then(|| Box::new(annotations));
        let attributes = Attributes::default().with("body", Attribute::Graph(body));
        let node =
            self.model.add_node(graph, NodeSpec { name, annotations, ..NodeSpec::new(Op::Loop, attributes) });
        self.model.set_inputs(node, [trips, always].iter().chain(initial_values).copied().map(Some));
        OpenLoop { node, body, counter, condition, carried }
    }

    /// `results` has the body's condition, its carried values and its scan outputs. Returns the node's outputs.
    pub(crate) fn close_loop(&mut self, open: &OpenLoop, results: &[ValueId]) -> Vec<ValueId> {
        self.model.set_outputs(open.body, results);
        results.iter().for_each(|&result| declare(self.model, result));
        let node = self.model.node(open.node);
        let (graph, name) = (node.graph().id(), node.name().clone());
        let mut outputs = Vec::new();
        for slot in 0..results.len() - 1 {
            outputs.push(self.new_value(graph, &name, "result", Def::Nothing));
            self.model.set_output(open.node, slot, Some(outputs[slot]));
        }
        self.infer(open.node);
        outputs
    }

    /// Moves into a body the weights that only its own nodes read. Runtimes prepare only those in advance.
    pub(crate) fn sink_weights(&mut self, body: GraphId) {
        let model = &*self.model;
        let is_inside =
            |site: &Use| matches!(*site, Use::Input(node, _) if model.node(node).graph().id() == body);
        let can_sink =
            |value: &Value| matches!(value.def(), Def::Weight(_)) && value.uses().iter().all(is_inside);
        let read = model.graph(body).nodes().flat_map(|node| node.inputs().flatten());
        for weight in read.filter(can_sink).map(Value::id).collect::<Vec<_>>() {
            self.hoist_weight(weight, body);
        }
    }

    fn new_value(&mut self, graph: GraphId, stem: &Text, role: &str, def: Def) -> ValueId {
        let name = self.model.fresh_value_name(stem.with_suffix(&format!("/{role}")));
        self.model.add_value(graph, name, def)
    }

    fn body_input(&mut self, body: GraphId, stem: &Text, role: &str, ty: Type) -> ValueId {
        let input = self.new_value(body, stem, role, Def::Input);
        let declaration = Declaration { ty: ty.to_declared(), ..Declaration::default() };
        *self.model.declaration_mut(input) = Some(Box::new(declaration));
        self.model.set_facts(input, ty.into());
        self.model.inputs_mut(body).push(input);
        input
    }
}
