//! The low-level mutators. Each keeps use lists and mirrored edges right, and checks nothing else:
//! scopes, order and types are the caller's to keep. Only `edit` and lifting call them.

use smallvec::SmallVec;

use super::model::{GraphData, NodeData, Operand, ValueData};
use super::{
    Alias, Annotations, Attributes, Declaration, Def, Facts, ForeignOp, Function, GraphHeader, GraphId,
    Model, NodeId, NodeSpec, Notes, Opset, OrderEdge, Owner, Text, Type, Use, Value, ValueId, Why,
};

/// Graphs and functions.
impl Model {
    /// A graph that belongs to nobody until a node's attribute or a function names it.
    pub(crate) fn add_graph(&mut self, header: GraphHeader, opset: i64) -> GraphId {
        let (inputs, outputs, weights) = Default::default();
        self.graphs.push(GraphData { header, owner: Owner::Nobody, opset, inputs, outputs, weights })
    }

    /// Sets the model's imports. A graph for which the default domain was not imported now follows it.
    pub(crate) fn set_opsets(&mut self, opsets: Vec<Opset>) {
        let version = opsets.iter().find(|opset| opset.domain.is_empty()).map_or(0, |opset| opset.version);
        self.graphs.values_mut().filter(|graph| graph.opset == 0).for_each(|graph| graph.opset = version);
        self.header.opsets = opsets;
    }

    /// Makes the model and all its functions import this version of the default domain.
    pub(crate) fn set_default_opset(&mut self, version: i64) {
        let of_functions = self.functions.values_mut().map(|function| &mut function.opsets);
        for opsets in of_functions.chain([&mut self.header.opsets]) {
            match opsets.iter_mut().find(|opset| opset.domain.is_empty()) {
                Some(default) => default.version = version,
                None => opsets.push(Opset { domain: Text::EMPTY, version }),
            }
        }
        self.graphs.values_mut().for_each(|graph| graph.opset = version);
    }

    pub(crate) fn graph_header_mut(&mut self, graph: GraphId) -> &mut GraphHeader {
        &mut self.graphs[graph].header
    }

    pub(crate) fn add_function(&mut self, name: ForeignOp, function: Function) {
        self.graphs[function.body].owner = Owner::Function;
        self.functions.insert(name, function);
    }

    pub(crate) fn retain_functions(&mut self, keep: impl Fn(&ForeignOp) -> bool) {
        let dropped = self.functions.iter().filter(|(name, _)| !keep(name));
        for body in dropped.map(|(_, function)| function.body).collect::<Vec<_>>() {
            self.remove_graph(body);
        }
        self.functions.retain(|name, _| keep(name));
    }

    /// The list of formal inputs. Each value in it needs a matching [`Def`].
    pub(crate) fn inputs_mut(&mut self, graph: GraphId) -> &mut Vec<ValueId> {
        &mut self.graphs[graph].inputs
    }

    pub(crate) fn push_output(&mut self, graph: GraphId, value: ValueId) {
        let operand = self.link(value, Use::Output(graph, self.graphs[graph].outputs.len() as u32));
        self.graphs[graph].outputs.push(operand);
    }

    pub(crate) fn set_outputs(&mut self, graph: GraphId, values: &[ValueId]) {
        while let Some(&operand) = self.graphs[graph].outputs.last() {
            self.unlink(operand);
            self.graphs[graph].outputs.pop();
        }
        values.iter().for_each(|&value| self.push_output(graph, value));
    }

    /// Removes all that the graph holds, and with that its uses of outer values.
    pub(crate) fn remove_graph(&mut self, graph: GraphId) {
        self.set_outputs(graph, &[]);
        while let Some(node) = self.layout.last(graph) {
            self.remove_node(node);
        }
        let data = &mut self.graphs[graph];
        data.owner = Owner::Nobody;
        for value in [std::mem::take(&mut data.inputs), std::mem::take(&mut data.weights)].concat() {
            if self.values[value].graph == graph {
                self.define(value, Def::Nothing);
            }
        }
    }
}

/// Values.
impl Model {
    /// Give it [`Def::Nothing`] if a node is to produce it: [`Model::set_output`] then defines it.
    pub(crate) fn add_value(&mut self, graph: GraphId, name: Text, def: Def) -> ValueId {
        self.value_names.claim(&name);
        let (facts, declared, uses, output_uses) = Default::default();
        let value = self.values.push(ValueData {
            name,
            graph,
            def: Def::Nothing,
            facts,
            declared,
            uses,
            output_uses,
        });
        self.define(value, def);
        value
    }

    /// Changes where a value comes from, and takes it from its old producer. A weight gets its facts.
    pub(crate) fn define(&mut self, value: ValueId, def: Def) {
        let data = &mut self.values[value];
        if let Def::Node(node, slot) = data.def {
            self.nodes[node].outputs[slot as usize] = None;
        }
        let is_stored = |def: &Def| matches!(def, Def::Weight(_) | Def::Overridable(_) | Def::Sparse(_));
        if is_stored(&def) && !is_stored(&data.def) {
            self.graphs[data.graph].weights.push(value);
        }
        match &def {
            Def::Weight(tensor) => data.facts = tensor.clone().into(),
            Def::Sparse(sparse) => data.facts = Type::fixed(sparse.values.element(), &sparse.dims).into(),
            Def::Nothing => data.facts = Facts::default(),
            Def::Node(..) | Def::Input | Def::Overridable(_) => {}
        }
        data.def = def;
    }

    /// Moves a weight to another graph. A node's outputs move with the node.
    pub(crate) fn move_weight(&mut self, value: ValueId, graph: GraphId) {
        self.values[value].graph = graph;
        self.graphs[graph].weights.push(value);
    }

    /// In the main graph. Small weights come and go, which then moves no large one in the file.
    pub(crate) fn put_large_weights_first(&mut self) {
        let (large, small): (Vec<Value>, _) = self.main().weights().partition(|it| it.is_large_weight());
        self.graphs[Model::MAIN].weights = large.into_iter().chain(small).map(Value::id).collect();
    }

    pub(crate) fn set_facts(&mut self, value: ValueId, facts: Facts) {
        self.values[value].facts = facts;
    }

    pub(crate) fn declaration_mut(&mut self, value: ValueId) -> &mut Option<Box<Declaration>> {
        &mut self.values[value].declared
    }

    pub(crate) fn rename_value(&mut self, value: ValueId, name: Text) {
        self.value_names.claim(&name);
        self.value_names.release(&std::mem::replace(&mut self.values[value].name, name));
    }

    /// A name that no value of the model has or had.
    pub(crate) fn fresh_value_name(&mut self, base: Text) -> Text {
        self.value_names.fresh(base)
    }

    /// Renames the value if a value of any other graph was given the same name.
    pub(crate) fn unshare_value_name(&mut self, value: ValueId) {
        if self.is_value_name_shared(value) {
            let name = self.fresh_value_name(self.values[value].name.clone());
            self.rename_value(value, name);
        }
    }

    /// Makes one reader read another value.
    pub(crate) fn set_use(&mut self, site: Use, value: ValueId) {
        match site {
            Use::Input(node, slot) => self.set_input(node, slot as usize, Some(value)),
            Use::Output(graph, slot) => {
                self.unlink(self.graphs[graph].outputs[slot as usize]);
                self.graphs[graph].outputs[slot as usize] = self.link(value, site);
            }
        }
    }

    fn link(&mut self, value: ValueId, site: Use) -> Operand {
        let data = &mut self.values[value];
        data.uses.push(site);
        data.output_uses += u32::from(matches!(site, Use::Output(..)));
        Operand { value, link: data.uses.len() as u32 - 1 }
    }

    fn unlink(&mut self, Operand { value, link }: Operand) {
        let data = &mut self.values[value];
        let site = data.uses.swap_remove(link as usize);
        data.output_uses -= u32::from(matches!(site, Use::Output(..)));
        match data.uses.get(link as usize) {
            Some(&Use::Input(node, slot)) => {
                self.nodes[node].inputs[slot as usize] = Some(Operand { value, link })
            }
            Some(&Use::Output(graph, slot)) => self.graphs[graph].outputs[slot as usize].link = link,
            None => {}
        }
    }
}

/// Nodes.
impl Model {
    /// Adds a node without edges at the end of the graph. It takes the subgraphs that it names.
    pub(crate) fn add_node(&mut self, graph: GraphId, spec: NodeSpec) -> NodeId {
        self.insert_node(graph, self.layout.last(graph), spec)
    }

    /// As [`Model::add_node`], but after `previous`, or at the start.
    pub(crate) fn insert_node(&mut self, graph: GraphId, previous: Option<NodeId>, spec: NodeSpec) -> NodeId {
        let node = self.nodes.next_key();
        self.node_names.claim(&spec.name);
        spec.attributes.graphs().for_each(|body| self.graphs[body].owner = Owner::Node(node));
        let (inputs, outputs, after, before) = Default::default();
        self.nodes.push(NodeData { spec, graph: Some(graph), inputs, outputs, after, before });
        self.layout.insert(graph, previous, node);
        node
    }

    /// Moves a node and its outputs to `graph`, after `previous` or at the start.
    pub(crate) fn move_node(&mut self, node: NodeId, graph: GraphId, previous: Option<NodeId>) {
        let home = self.nodes[node].graph.replace(graph).expect("a removed node is not moved");
        self.layout.remove(home, node);
        self.layout.insert(graph, previous, node);
        self.nodes[node].outputs.iter().flatten().for_each(|&value| self.values[value].graph = graph);
    }

    /// Removes a node with its edges, its subgraphs and the outputs that it still has.
    pub(crate) fn remove_node(&mut self, node: NodeId) {
        self.set_inputs(node, []);
        for value in self.nodes[node].outputs.clone().into_iter().flatten() {
            self.define(value, Def::Nothing);
        }
        self.retain_order_edges(node, |_| false);
        for body in std::mem::take(&mut self.nodes[node].spec.attributes).graphs() {
            self.remove_graph(body);
        }
        self.rename_node(node, Text::EMPTY);
        if let Some(graph) = self.nodes[node].graph.take() {
            self.layout.remove(graph, node);
        }
    }

    /// Sets one input, adding omitted ones before it as needed.
    pub(crate) fn set_input(&mut self, node: NodeId, slot: usize, value: Option<ValueId>) {
        let inputs = &mut self.nodes[node].inputs;
        inputs.resize(inputs.len().max(slot + 1), None);
        if let Some(old) = inputs[slot] {
            self.unlink(old);
        }
        self.nodes[node].inputs[slot] = value.map(|value| self.link(value, Use::Input(node, slot as u32)));
    }

    pub(crate) fn set_inputs(&mut self, node: NodeId, values: impl IntoIterator<Item = Option<ValueId>>) {
        (0..self.nodes[node].inputs.len()).for_each(|slot| self.set_input(node, slot, None));
        self.nodes[node].inputs.clear();
        values.into_iter().enumerate().for_each(|(slot, value)| self.set_input(node, slot, value));
    }

    /// Makes the node the producer of `value`, or marks the slot as omitted. A value that had the slot
    /// is left without a producer.
    pub(crate) fn set_output(&mut self, node: NodeId, slot: usize, value: Option<ValueId>) {
        let outputs = &mut self.nodes[node].outputs;
        outputs.resize(outputs.len().max(slot + 1), None);
        if let Some(old) = outputs[slot].filter(|&old| Some(old) != value) {
            self.define(old, Def::Nothing);
        }
        if let Some(value) = value {
            self.define(value, Def::Node(node, slot as u32));
        }
        self.nodes[node].outputs[slot] = value;
    }

    /// Takes an output slot out of the list, so that later outputs move down.
    pub(crate) fn remove_output(&mut self, node: NodeId, slot: usize) {
        self.set_output(node, slot, None);
        self.nodes[node].outputs.remove(slot);
        for (slot, value) in self.nodes[node].outputs.iter().enumerate().skip(slot) {
            value.iter().for_each(|&value| self.values[value].def = Def::Node(node, slot as u32));
        }
    }

    /// The node's attributes. Its subgraphs must stay as they are.
    pub(crate) fn attributes_mut(&mut self, node: NodeId) -> &mut Attributes {
        &mut self.nodes[node].spec.attributes
    }

    pub(crate) fn annotations_mut(&mut self, node: NodeId) -> &mut Annotations {
        self.nodes[node].spec.annotations.get_or_insert_default()
    }

    pub(crate) fn notes_mut(&mut self, node: NodeId) -> &mut Option<Box<Notes>> {
        &mut self.nodes[node].spec.notes
    }

    pub(crate) fn set_alias(&mut self, node: NodeId, alias: Option<Alias>) {
        self.nodes[node].spec.alias = alias;
    }

    pub(crate) fn rename_node(&mut self, node: NodeId, name: Text) {
        self.node_names.claim(&name);
        self.node_names.release(&std::mem::replace(&mut self.nodes[node].spec.name, name));
    }

    /// A name that no node of the model has or had.
    pub(crate) fn fresh_node_name(&mut self, base: Text) -> Text {
        self.node_names.fresh(base)
    }

    /// Renames the node if another node of any graph has the same name.
    pub(crate) fn unshare_node_name(&mut self, node: NodeId) {
        if self.node_names.is_shared(&self.nodes[node].spec.name) {
            let name = self.fresh_node_name(self.nodes[node].spec.name.clone());
            self.rename_node(node, name);
        }
    }
}

/// Constraints.
impl Model {
    /// Adds the constraint that `first` runs before `second`. Files name constraints by node, so
    /// `first` gets a name if it has none. Of two equal edges, the user's wins.
    pub(crate) fn add_order_edge(&mut self, first: NodeId, second: NodeId, why: Why) {
        if self.nodes[first].spec.name.is_empty() {
            let name = self.fresh_node_name(self.node(first).op_type());
            self.rename_node(first, name);
        }
        let (leaving, arriving) = (&self.nodes[first].before, &self.nodes[second].after);
        let is_known = if leaving.len() < arriving.len() {
            leaving.iter().any(|edge| edge.node == second)
        } else {
            arriving.iter().any(|edge| edge.node == first)
        };
        if is_known && why == Why::Derived {
            return;
        }
        if is_known {
            self.nodes[first].before.retain(|edge| edge.node != second);
            self.nodes[second].after.retain(|edge| edge.node != first);
        }
        self.nodes[first].before.push(OrderEdge { node: second, why });
        self.nodes[second].after.push(OrderEdge { node: first, why });
    }

    /// Drops the node's constraints, in both directions, that `keep` rejects.
    pub(crate) fn retain_order_edges(&mut self, node: NodeId, keep: impl Fn(OrderEdge) -> bool) {
        let split = |edges: &mut SmallVec<[OrderEdge; 2]>| {
            let (kept, dropped): (SmallVec<_>, SmallVec<_>) =
                edges.iter().copied().partition(|&edge| keep(edge));
            *edges = kept;
            dropped
        };
        for edge in split(&mut self.nodes[node].after) {
            self.nodes[edge.node].before.retain(|mirror| mirror.node != node);
        }
        for edge in split(&mut self.nodes[node].before) {
            self.nodes[edge.node].after.retain(|mirror| mirror.node != node);
        }
    }

    /// Drops every alias and every derived constraint, which leaves pure values.
    pub(crate) fn clear_aliases(&mut self) {
        for node in self.nodes.values_mut() {
            node.spec.alias = None;
            node.after.retain(|edge| edge.why == Why::User);
            node.before.retain(|edge| edge.why == Why::User);
        }
    }
}
