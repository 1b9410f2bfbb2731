//! Lifts the nodes of one graph, in the file's order.

use std::sync::Arc;

use bytes::Bytes;
use prost::Message;
use rustc_hash::{FxHashMap, FxHashSet};

use super::attribute::Bodies;
use super::{Lifter, carry, domain_name, in_model, notes};
use crate::error::{Error, Location, Result};
use crate::ir::{Alias, Attributes, Def, ForeignOp, NodeId, NodeSpec, Op, Text, Why};
use crate::onnx::annotations::{self, Constraints};
use crate::onnx::domain;
use crate::onnx::wire::proto::NodeProto;
use crate::onnx::wire::{decode_into, field, text};

/// What must wait until all the graph's nodes and values exist.
#[derive(Default)]
struct Pending {
    inputs: Vec<(NodeId, usize, Bytes)>,
    bodies: Bodies,
    constraints: Vec<(NodeId, Constraints)>,
}

impl Lifter<'_> {
    pub(super) fn nodes(&mut self, encoded: Vec<Bytes>) -> Result<()> {
        let (mut pending, mut proto, count) = (Pending::default(), NodeProto::default(), encoded.len());
        for encoded in encoded {
            proto.clear();
            decode_into(self.source, encoded, &mut proto).map_err(in_model)?;
            self.node(&mut proto, &mut pending)?;
        }
        for (node, slot, name) in pending.inputs {
            self.scope().reader = Some(node);
            let Some(value) = self.resolve(&name) else {
                let name = Text::from_shared(name);
                return Err(self.node_fault(
                    node,
                    format!("it reads {name:?}, which no input, initializer or node defines"),
                ));
            };
            self.model.set_input(node, slot, Some(value));
        }
        self.constrain(count, pending.constraints)?;
        for (body, encoded) in pending.bodies {
            self.scope().reader = self.model.graph(body).holder().map(|holder| holder.id());
            self.subgraph(body, encoded)?;
        }
        Ok(())
    }

    fn node(&mut self, proto: &mut NodeProto, pending: &mut Pending) -> Result<()> {
        let graph = self.scope().graph;
        let opset = self.model.graph(graph).opset();
        let (spec, constraints) = self
            .spec(proto, opset, &mut pending.bodies)
            .map_err(|cause| Error::invalid(location(proto), cause))?;
        let node = self.model.add_node(graph, spec);
        if !constraints.after.is_empty() || !constraints.derived.is_empty() {
            pending.constraints.push((node, constraints));
        }
        for (slot, name) in proto.input.drain(..).enumerate() {
            let value = self.scope().values.get(&*name).copied();
            self.model.set_input(node, slot, value);
            if value.is_none() && !name.is_empty() {
                pending.inputs.push((node, slot, name));
            }
        }
        for (slot, name) in proto.output.drain(..).enumerate() {
            let value =
                (!name.is_empty()).then(|| self.define(Text::from_shared(name), Def::Nothing)).transpose();
            let value = value.map_err(|taken| {
                let taken = self.model.value(taken);
                let first =
                    taken.producer().map_or("an input or initializer".to_owned(), |node| node.to_string());
                let cause =
                    format!("it is defined by {first} and again by {}. Rename one", self.model.node(node));
                Error::invalid(taken.location(), cause)
            })?;
            self.model.set_output(node, slot, value);
        }
        Ok(())
    }

    fn spec(
        &mut self,
        proto: &mut NodeProto,
        opset: i64,
        bodies: &mut Bodies,
    ) -> Result<(NodeSpec, Constraints), String> {
        let mut attributes = self.attributes(proto.attribute.drain(..), opset, bodies)?;
        let mut notes = notes(proto.doc_string.take(), proto.metadata_props.drain(..));
        carry(&mut notes, field::node::DEVICE_CONFIGURATIONS, proto.device_configurations.drain(..));
        let (annotations, constraints) = annotations::take_from_node(&mut notes.metadata, &mut attributes)?;
        let (op, alias) = self.operator(proto, &mut attributes, opset)?;
        let mut spec = NodeSpec::new(op, attributes);
        spec.foreign = (op == Op::Other).then(|| self.shared(foreign_name(proto)));
        spec.name = text(proto.name.take());
        spec.alias = alias;
        spec.annotations = (!annotations.is_empty()).then(|| Box::new(annotations));
        spec.notes = (!notes.is_empty()).then(|| Box::new(notes));
        Ok((spec, constraints))
    }

    fn operator(
        &self,
        proto: &NodeProto,
        attributes: &mut Attributes,
        opset: i64,
    ) -> Result<(Op, Option<Alias>), String> {
        if proto.op_type().is_empty() {
            return Err("it names no operator".to_owned());
        }
        if proto.domain() == domain::DOMAIN.as_bytes() {
            return domain::read_operator(proto, attributes, opset);
        }
        let is_standard = domain_name(proto.domain.clone()).is_empty()
            && proto.overload().is_empty()
            && (self.functions.is_empty() || !self.functions.contains(&foreign_name(proto)))
            && !attributes.refer_to_caller();
        Ok((Op::resolve(proto.op_type(), opset).filter(|_| is_standard).unwrap_or(Op::Other), None))
    }

    fn shared(&mut self, name: ForeignOp) -> Arc<ForeignOp> {
        self.foreign.get(&name).cloned().unwrap_or_else(|| {
            let name = Arc::new(name);
            self.foreign.insert(name.clone());
            name
        })
    }

    /// Makes the graph's node names unique, and turns the names in constraints into edges.
    fn constrain(&mut self, node_count: usize, constraints: Vec<(NodeId, Constraints)>) -> Result<()> {
        let graph = self.scope().graph;
        // `None` for a name that several nodes have.
        let mut bearers: FxHashMap<&Text, Option<NodeId>> = FxHashMap::default();
        bearers.reserve(node_count);
        let (mut repeats, mut edges) = (Vec::new(), Vec::new());
        for node in self.model.graph(graph).nodes().filter(|node| !node.name().is_empty()) {
            if bearers
                .entry(node.name())
                .and_modify(|bearer| *bearer = None)
                .or_insert(Some(node.id()))
                .is_none()
            {
                repeats.push(node.id());
            }
        }
        for (second, Constraints { after, derived }) in &constraints {
            let is_derived: FxHashSet<&Text> = derived.iter().collect();
            for name in after.iter().filter(|name| !is_derived.contains(name)).chain(derived) {
                let bearer = bearers.get(name);
                let Some(&Some(first)) = bearer else {
                    let fault = if bearer.is_some() {
                        "several nodes of its graph have"
                    } else {
                        "no node of its graph has"
                    };
                    return Err(self.node_fault(
                        *second,
                        format!("onnxprep.after lists {name:?}, and {fault} that name"),
                    ));
                };
                edges.push((
                    first,
                    *second,
                    if is_derived.contains(name) { Why::Derived } else { Why::User },
                ));
            }
        }
        repeats.into_iter().for_each(|node| self.model.unshare_node_name(node));
        for (first, second, why) in edges {
            self.scope().is_unsorted |= first >= second;
            self.model.add_order_edge(first, second, why);
        }
        Ok(())
    }

    fn node_fault(&self, node: NodeId, cause: String) -> Error {
        Error::invalid(self.model.node(node).location(), cause)
    }
}

fn foreign_name(proto: &NodeProto) -> ForeignOp {
    ForeignOp {
        domain: domain_name(proto.domain.clone()),
        name: text(proto.op_type.clone()),
        overload: text(proto.overload.clone()),
    }
}

/// For a node that is not in the model yet.
fn location(proto: &NodeProto) -> Location {
    let (name, op) = (text(proto.name.clone()), text(proto.op_type.clone()));
    match proto.output.first() {
        Some(output) if name.is_empty() => {
            Location::item(format_args!("the {op} that gives {:?}", text(Some(output.clone()))))
        }
        _ => Location::item(format_args!("node {name:?} ({op})")),
    }
}
