//! Edits that move nodes and values between devices. None changes what a value holds.

use super::editor::Editor;
use crate::analysis::placement::{self, DESTINATION_DEVICES, SOURCE_DEVICES};
use crate::ir::{
    Annotations, Attributes, Def, GraphId, Node, NodeId, NodeSpec, Op, OrderEdge, Text, Use, Value, ValueId,
    Why,
};

/// A `DeviceCopy` with these sources and destinations.
pub(crate) fn copy_spec(ends: impl IntoIterator<Item = (u32, u32)>, annotations: Annotations) -> NodeSpec {
    let mut spec = NodeSpec::new(Op::DeviceCopy, Attributes::default());
    set_ends(&mut spec.attributes, ends);
    spec.annotations = Some(Box::new(annotations));
    spec
}

fn set_ends(attributes: &mut Attributes, ends: impl IntoIterator<Item = (u32, u32)>) {
    let (sources, destinations): (Vec<i64>, Vec<i64>) =
        ends.into_iter().map(|(source, destination)| (i64::from(source), i64::from(destination))).unzip();
    attributes.set(SOURCE_DEVICES, sources);
    attributes.set(DESTINATION_DEVICES, destinations);
}

impl Editor<'_> {
    pub(crate) fn set_device(&mut self, node: NodeId, device: u32) {
        self.model.annotations_mut(node).device = Some(device);
    }

    /// Adds a copy of `value` to `graph`, right before `next` or at the end, and gives its output.
    pub(crate) fn insert_copy(
        &mut self,
        graph: GraphId,
        next: Option<NodeId>,
        value: ValueId,
        (source, destination): (u32, u32),
        annotations: Annotations,
    ) -> ValueId {
        let previous = match next {
            Some(next) => self.model.node(next).previous(),
            None => self.model.graph(graph).last_node(),
        };
        let spec = copy_spec([(source, destination)], annotations);
        let copy = self.model.insert_node(graph, previous.map(Node::id), spec);
        self.model.set_input(copy, 0, Some(value));
        self.add_twin(copy, value, destination)
    }

    /// Adds a node that repeats this one on another device, and gives its output. The node must have one
    /// output and no subgraphs.
    pub(crate) fn repeat_on(&mut self, original: NodeId, device: u32) -> ValueId {
        let node = self.model.node(original);
        let (graph, mut spec) = (node.graph().id(), node.spec().clone());
        let inputs: Vec<_> = node.inputs().map(|input| input.map(Value::id)).collect();
        let output = node.output(0).expect("a repeated node has an output").id();
        if !spec.name.is_empty() {
            spec.name = self.model.fresh_node_name(on_device(&spec.name, device));
        }
        let twin = self.model.insert_node(graph, Some(original), spec);
        self.set_device(twin, device);
        self.model.set_inputs(twin, inputs);
        self.add_twin(twin, output, device)
    }

    /// Gives a new node its output, with the facts of `value`.
    fn add_twin(&mut self, node: NodeId, value: ValueId, device: u32) -> ValueId {
        let name = self.model.fresh_value_name(on_device(self.model.value(value).name(), device));
        let twin = self.model.add_value(self.model.node(node).graph().id(), name, Def::Nothing);
        self.model.set_output(node, 0, Some(twin));
        self.model.set_facts(twin, self.model.value(value).facts().clone());
        twin
    }

    /// Makes one reader read a value that holds the same, and that is visible and ready there.
    pub(crate) fn read_twin(&mut self, site: Use, twin: ValueId) {
        if let Use::Output(graph, slot) = site {
            let result = self.model.graph(graph).output(slot as usize);
            *self.model.declaration_mut(twin) = result.and_then(Value::declared).cloned().map(Box::new);
        }
        self.model.set_use(site, twin);
    }

    /// States where a copy's inputs are now.
    pub(crate) fn set_sources(&mut self, copy: NodeId, sources: &[u32]) {
        let node = self.model.node(copy);
        if placement::routes(node).zip(sources).all(|(route, &source)| route.source == source) {
            return;
        }
        let ends: Vec<_> =
            placement::routes(node).zip(sources).map(|(route, &s)| (s, route.destination)).collect();
        set_ends(self.model.attributes_mut(copy), ends);
        self.model.annotations_mut(copy).device = None;
    }

    /// Makes what runs before `copy` run before the node that `site` belongs to, which stops reading it.
    pub(crate) fn keep_waiting(&mut self, copy: NodeId, site: Use) {
        let copy = self.model.node(copy);
        if let Some(reader) = copy.graph().reader_of(site).map(Node::id) {
            self.order_all(&user_ends(copy.after()), &[reader]);
        }
    }

    /// Takes routes out of a copy, and removes the copy with its last route. Each pair is an output of the
    /// copy, and a value that holds the same and is ready no later.
    ///
    /// The copy's constraints go to the nodes around it. A graph output stays, given by an `Identity`.
    pub(crate) fn bypass_routes(&mut self, copy: NodeId, replacements: &[(ValueId, ValueId)]) {
        if replacements.is_empty() {
            return;
        }
        let node = self.model.node(copy);
        let (earlier, later) = (user_ends(node.after()), user_ends(node.before()));
        let routes: Vec<_> = placement::routes(node)
            .map(|route| (route.input.id(), route.output.id(), (route.source, route.destination)))
            .collect();
        for &(output, replacement) in replacements {
            let Def::Node(_, slot) = *self.model.value(output).def() else { continue };
            let (_, _, (_, destination)) = routes[slot as usize];
            self.hand_over(copy, output, replacement, destination, (&earlier, &later));
        }
        let node = self.model.node(copy);
        let kept: Vec<_> = routes
            .iter()
            .zip(node.outputs())
            .filter_map(|(&route, output)| output.and(Some(route)))
            .collect();
        if kept.is_empty() {
            self.order_all(&earlier, &later);
            return self.model.remove_node(copy);
        }
        self.model.set_inputs(copy, kept.iter().map(|&(input, ..)| Some(input)));
        kept.iter().enumerate().for_each(|(slot, route)| self.model.set_output(copy, slot, Some(route.1)));
        (kept.len()..routes.len()).rev().for_each(|slot| self.model.remove_output(copy, slot));
        set_ends(self.model.attributes_mut(copy), kept.iter().map(|&(.., ends)| ends));
    }

    fn hand_over(
        &mut self,
        copy: NodeId,
        output: ValueId,
        replacement: ValueId,
        device: u32,
        (earlier, later): (&[NodeId], &[NodeId]),
    ) {
        let node = self.model.node(copy);
        let graph = node.graph();
        let producer = self.model.value(replacement).producer().filter(|producer| producer.graph() == graph);
        let (graph, producer) = (graph.id(), producer.map(Node::id));
        if self.model.value(output).is_output() {
            let mut spec = NodeSpec::new(Op::Identity, Attributes::default());
            spec.annotations =
                Some(Box::new(Annotations { device: Some(device), ..node.annotations().clone() }));
            let identity = self.model.insert_node(graph, Some(copy), spec);
            self.model.set_input(identity, 0, Some(replacement));
            self.model.set_output(identity, 0, Some(output));
            self.order_all(earlier, &[identity]);
            return self.order_all(&[identity], later);
        }
        let readers: Vec<NodeId> = self.model.value(output).readers().map(Node::id).collect();
        self.order_all(earlier, &readers);
        self.order_all(producer.as_slice(), later);
        for site in self.model.value(output).uses().to_vec() {
            self.model.set_use(site, replacement);
        }
        self.model.define(output, Def::Nothing);
    }

    /// Removes every copy, so that nodes read values where they were made.
    pub(crate) fn remove_copies(&mut self) {
        let copies = self.model.all_nodes().filter(|node| node.op() == Op::DeviceCopy);
        for copy in copies.map(Node::id).collect::<Vec<_>>() {
            let routes = placement::routes(self.model.node(copy));
            let replacements: Vec<_> = routes.map(|route| (route.output.id(), route.input.id())).collect();
            self.bypass_routes(copy, &replacements);
        }
    }

    fn order_all(&mut self, firsts: &[NodeId], seconds: &[NodeId]) {
        for &first in firsts {
            seconds.iter().for_each(|&second| self.model.add_order_edge(first, second, Why::User));
        }
    }
}

fn user_ends(edges: &[OrderEdge]) -> Vec<NodeId> {
    edges.iter().filter(|edge| edge.why == Why::User).map(|edge| edge.node).collect()
}

fn on_device(name: &Text, device: u32) -> Text {
    name.with_suffix(&format!("_on{device}"))
}
