//! Inserts the copies that readers need, and corrects those that the model has.

use rustc_hash::FxHashMap;

use super::NAME;
use crate::analysis::placement::{self, DESTINATION_DEVICES, Placement};
use crate::edit::Editor;
use crate::error::{Error, Result};
use crate::ir::{Annotations, Def, GraphId, Model, Node, NodeId, Op, Use, Value, ValueId};
use crate::ops::Target;
use crate::passes::Log;

/// Every node must have its device.
pub(super) fn insert(editor: &mut Editor, placement: &Placement, log: &mut Log) -> Result<()> {
    let graphs: Vec<GraphId> =
        editor.model().main().with_subgraphs().iter().map(|graph| graph.id()).collect();
    let mut existing = Vec::new();
    for graph in graphs {
        let mut copier = Copier { editor, placement, log, graph, copied: FxHashMap::default() };
        for node in copier.model().graph(graph).node_ids() {
            if copier.model().node(node).op() == Op::DeviceCopy {
                copier.correct(node);
                existing.push(node);
            } else {
                copier.supply_inputs(node)?;
            }
        }
        copier.supply_results()?;
    }
    existing.into_iter().rev().for_each(|copy| remove_unread_routes(editor, copy, log));
    Ok(())
}

/// Walks one graph in order.
struct Copier<'a, 'm> {
    editor: &'a mut Editor<'m>,
    placement: &'a Placement,
    log: &'a mut Log,
    graph: GraphId,
    /// The copies so far, by value, destination and context.
    copied: FxHashMap<(ValueId, u32, i64), ValueId>,
}

/// Where a value is needed.
#[derive(Clone, Copy)]
struct Need {
    site: Use,
    device: u32,
    context: Option<i64>,
}

impl Copier<'_, '_> {
    fn model(&self) -> &Model {
        self.editor.model()
    }

    fn device_of(&self, value: Value) -> u32 {
        let destination = |(copy, slot): (Node, usize)| {
            u32::try_from(*copy.attributes().ints(DESTINATION_DEVICES)?.get(slot)?).ok()
        };
        copy_of(value).and_then(destination).unwrap_or_else(|| self.placement.value(value))
    }

    fn is_on(&self, value: Value, device: u32) -> bool {
        value.is_weight() || self.device_of(value) == device
    }

    /// Brings the sources of an existing copy up to date, and drops the routes that do nothing new.
    fn correct(&mut self, id: NodeId) {
        let copy = self.editor.model().node(id);
        let (mut sources, mut needless) = (Vec::new(), Vec::new());
        for route in placement::routes(copy) {
            sources.push(self.device_of(route.input));
            let key = (route.input.id(), route.destination, copy.annotations().context());
            let stand_in = match self.is_on(route.input, route.destination) {
                true => route.input.id(),
                false => *self.copied.entry(key).or_insert(route.output.id()),
            };
            if stand_in != route.output.id() {
                self.log.made("drop-copy", route.output);
                needless.push((route.output.id(), stand_in));
            }
        }
        self.editor.set_sources(id, &sources);
        self.editor.bypass_routes(id, &needless);
    }

    fn supply_inputs(&mut self, id: NodeId) -> Result<()> {
        let node = self.model().node(id);
        let (device, context) = (self.placement.node(node), node.annotations().context);
        let count = node.inputs().len();
        for slot in 0..count {
            if let Some(input) = self.model().node(id).input(slot).map(Value::id) {
                self.supply(input, Need { site: Use::Input(id, slot as u32), device, context })?;
            }
        }
        Ok(())
    }

    fn supply_results(&mut self) -> Result<()> {
        let graph = self.model().graph(self.graph);
        let Some(holder) = graph.holder() else { return Ok(()) };
        let (device, context) = (self.placement.node(holder), holder.annotations().context);
        for (slot, result) in graph.outputs().map(Value::id).enumerate().collect::<Vec<_>>() {
            self.supply(result, Need { site: Use::Output(self.graph, slot as u32), device, context })?;
        }
        Ok(())
    }

    fn supply(&mut self, mut value: ValueId, need: Need) -> Result<()> {
        if self.is_on(self.model().value(value), need.device) {
            return Ok(());
        }
        // The reader has moved away from the copy that it read: go back to the original.
        while let Some((copy, original)) = self.step_back(value, need) {
            self.editor.keep_waiting(copy, need.site);
            value = original;
        }
        if !self.is_on(self.model().value(value), need.device) {
            value = self.copy(value, need)?;
        }
        self.editor.read_twin(need.site, value);
        Ok(())
    }

    /// The copy that gives the value, and its input, unless the value is where it is needed.
    fn step_back(&self, value: ValueId, need: Need) -> Option<(NodeId, ValueId)> {
        let value = self.model().value(value);
        let (copy, slot) = copy_of(value).filter(|_| !self.is_on(value, need.device))?;
        let original = copy.input(slot)?;
        // A subgraph's results must be its nodes' outputs.
        let can_be_result =
            original.graph().id() == self.graph && original.producer().is_some() && !original.is_output();
        let suits =
            matches!(need.site, Use::Input(..)) || can_be_result || !self.is_on(original, need.device);
        suits.then(|| (copy.id(), original.id()))
    }

    fn copy(&mut self, id: ValueId, need: Need) -> Result<ValueId> {
        let key = (id, need.device, need.context.unwrap_or(0));
        if let Some(&copied) = self.copied.get(&key) {
            return Ok(copied);
        }
        let value = self.editor.model().value(id);
        let ends = (self.device_of(value), need.device);
        if Target::of(value.graph()).copier(value).is_none() {
            let cause = format!(
                "it is made on device {} and read on device {}, and no operator of opset {} copies a {}. Put its \
                 readers on its own device, or use `--standard`",
                ends.0,
                ends.1,
                value.graph().opset(),
                value.ty()
            );
            return Err(Error::unmet(value.location(), cause));
        }
        self.log.made("copy", format_args!("{value} from device {} to {}", ends.0, ends.1));
        let stage = value.producer().and_then(|producer| producer.annotations().stage);
        let annotations = Annotations { context: need.context, stage, ..Annotations::default() };
        let reader = if let Use::Input(reader, _) = need.site { Some(reader) } else { None };
        let copied = self.editor.insert_copy(self.graph, reader, id, ends, annotations);
        self.copied.insert(key, copied);
        Ok(copied)
    }
}

/// The copy that gives the value, and the slot.
fn copy_of(value: Value<'_>) -> Option<(Node<'_>, usize)> {
    let &Def::Node(_, slot) = value.def() else { return None };
    Some((value.produced_by(Op::DeviceCopy)?, slot as usize))
}

fn remove_unread_routes(editor: &mut Editor, copy: NodeId, log: &mut Log) {
    let Some(node) = editor.model().get_node(copy).filter(|node| !node.annotations().excludes(NAME)) else {
        return;
    };
    let mut unread = Vec::new();
    for route in placement::routes(node).filter(|route| route.output.uses().is_empty()) {
        log.made("drop-copy", route.output);
        unread.push((route.output.id(), route.input.id()));
    }
    editor.bypass_routes(copy, &unread);
}
