//! Copies some nodes of the main graph into a model of their own.

use rustc_hash::{FxHashMap, FxHashSet};

use crate::ir::{
    Attribute, Attributes, Declaration, Def, ForeignOp, Function, Graph, GraphHeader, GraphId, Header, Model,
    Node, NodeId, NodeSpec, Notes, Text, Value, ValueId,
};

/// Nodes of the main graph, and the interface that they get.
pub(crate) struct Part<'m> {
    pub name: Text,
    /// In order, and without `Constant`s, which come along like other weights.
    pub nodes: Vec<Node<'m>>,
    /// All that the nodes read from outside, but weights.
    pub inputs: Vec<(Value<'m>, Declaration)>,
    pub outputs: Vec<(Value<'m>, Declaration)>,
}

impl Model {
    /// A model with the part's nodes, and with only the weights and functions that they need. It shares the
    /// weights with this one. Constraints to nodes outside the part are dropped.
    pub(crate) fn copy_part(&self, part: &Part) -> Model {
        let mut header = Header { had_external_data: false, ..self.header.clone() };
        // Several parts may be given one value.
        header.assumptions.donate_inputs = false;
        header.training_info.clear();
        let notes = Notes { carried: Vec::new(), ..self.main().header().notes.clone() };
        let (values, nodes, called, to_define) = Default::default();
        let to = Model::new(header, GraphHeader { name: part.name.clone(), notes });
        let mut copier = Copier { from: self, to, values, nodes, called, to_define };
        for (input, declaration) in &part.inputs {
            let copy = copier.value(Model::MAIN, *input, Def::Input);
            *copier.to.declaration_mut(copy) = Some(Box::new(declaration.clone()));
            copier.to.inputs_mut(Model::MAIN).push(copy);
        }
        part.nodes.iter().for_each(|&node| copier.node(Model::MAIN, node));
        for (output, declaration) in &part.outputs {
            let copy = copier.read(*output);
            *copier.to.declaration_mut(copy) = Some(Box::new(declaration.clone()));
            copier.to.push_output(Model::MAIN, copy);
        }
        copier.functions();
        copier.to
    }
}

struct Copier<'m> {
    from: &'m Model,
    to: Model,
    values: FxHashMap<ValueId, ValueId>,
    nodes: FxHashMap<NodeId, NodeId>,
    called: FxHashSet<&'m ForeignOp>,
    to_define: Vec<&'m ForeignOp>,
}

impl<'m> Copier<'m> {
    fn value(&mut self, graph: GraphId, value: Value, def: Def) -> ValueId {
        let copy = self.to.add_value(graph, value.name().clone(), def);
        self.to.set_facts(copy, value.facts().clone());
        *self.to.declaration_mut(copy) = value.declared().cloned().map(Box::new);
        self.values.insert(value.id(), copy);
        copy
    }

    /// The copy of a value. A weight of the main graph is copied when it is first read.
    fn read(&mut self, value: Value) -> ValueId {
        if let Some(&copy) = self.values.get(&value.id()) {
            return copy;
        }
        if let Some(constant) = value.producer() {
            self.node(Model::MAIN, constant);
            return self.values[&value.id()];
        }
        let copy = self.value(Model::MAIN, value, value.def().clone());
        let is_listed = match value.def() {
            Def::Sparse(_) => self.from.main().inputs().any(|input| input == value),
            def => matches!(def, Def::Overridable(_)),
        };
        self.to.inputs_mut(Model::MAIN).extend(is_listed.then_some(copy));
        copy
    }

    fn node(&mut self, graph: GraphId, node: Node) {
        let inputs: Vec<_> = node.inputs().map(|input| input.map(|input| self.read(input))).collect();
        let attributes = self.attributes(node.attributes());
        let copy = self.to.add_node(graph, NodeSpec { attributes, ..node.spec().clone() });
        self.to.set_inputs(copy, inputs);
        for (slot, output) in node.outputs().enumerate() {
            let output = output.map(|output| self.value(graph, output, Def::Nothing));
            self.to.set_output(copy, slot, output);
        }
        for edge in node.after() {
            if let Some(&first) = self.nodes.get(&edge.node) {
                self.to.add_order_edge(first, copy, edge.why);
            }
        }
        self.nodes.insert(node.id(), copy);
        if let Some((name, _)) = node.foreign().and_then(|name| self.from.functions().get_key_value(name)) {
            self.to_define.extend(self.called.insert(name).then_some(name));
        }
    }

    fn attributes(&mut self, attributes: &Attributes) -> Attributes {
        let mut copies = attributes.clone();
        for attribute in &mut copies.0 {
            let graphs = match &mut attribute.value {
                Attribute::Graph(graph) => std::slice::from_mut(graph),
                Attribute::Graphs(graphs) => graphs,
                _ => continue,
            };
            graphs.iter_mut().for_each(|graph| *graph = self.graph(self.from.graph(*graph)));
        }
        copies
    }

    fn graph(&mut self, graph: Graph) -> GraphId {
        let copy = self.to.add_graph(graph.header().clone(), graph.opset());
        for value in graph.values().filter(|value| value.producer().is_none()) {
            self.value(copy, value, value.def().clone());
        }
        *self.to.inputs_mut(copy) = graph.inputs().map(|input| self.values[&input.id()]).collect();
        graph.nodes().for_each(|node| self.node(copy, node));
        for output in graph.outputs() {
            let output = self.read(output);
            self.to.push_output(copy, output);
        }
        copy
    }

    /// Defines what was called, and what that calls, in the order of the original.
    fn functions(&mut self) {
        let mut defined = Vec::new();
        while let Some(name) = self.to_define.pop() {
            let Some((index, _, function)) = self.from.functions().get_full(name) else { continue };
            let (body, defaults) =
                (self.graph(self.from.graph(function.body)), self.attributes(&function.defaults));
            defined.push((index, name, Function { body, defaults, ..function.clone() }));
        }
        defined.sort_by_key(|&(index, ..)| index);
        defined.into_iter().for_each(|(_, name, function)| self.to.add_function(name.clone(), function));
    }
}
