//! Checks a patch's nodes, values and slots against the model, and settles what it will do.

use rustc_hash::{FxHashMap, FxHashSet};

use super::patch::{Edge, Handover, NewNode, NodeKey, Patch, Source, Wire};
use crate::error::EditError;
use crate::ir::{
    Annotations, Attributes, Def, Graph, GraphId, Model, NodeId, NodeSpec, Op, OrderEdge, Tensor, Text,
    Value, ValueId, Why,
};
use crate::ops::Lack;

/// More slots than any real node has. It keeps a mistaken number from becoming an allocation.
const MOST_SLOTS: usize = 1 << 24;

/// A patch in which every reference is sound. A [`Source::Output`] in it is of a new node.
pub(super) struct Resolved {
    pub graph: GraphId,
    pub nodes: Vec<NewNode>,
    /// The input slots of each new node.
    pub inputs: Vec<Vec<Option<Source>>>,
    pub constants: Vec<(Text, Tensor)>,
    /// New inputs of existing nodes.
    pub rewired: Vec<(NodeId, usize, Source)>,
    /// Existing values that a new node or constant defines. They keep their names and readers.
    pub written: Vec<(ValueId, Source)>,
    /// Existing values whose readers move to another value.
    pub redirected: Vec<(ValueId, Source)>,
    /// The patch's own constraints, then those that its nodes take over.
    pub constraints: Vec<(NodeKey, NodeKey)>,
    pub replaced: Vec<NodeId>,
    pub new_outputs: Vec<Source>,
    pub changes_rounding: bool,
}

impl Resolved {
    pub fn label(&self, model: &Model, node: NodeKey) -> String {
        match node {
            NodeKey::Existing(id) => model.node(id).label(),
            NodeKey::New(index) => match &self.nodes[index].spec {
                spec if spec.name.is_empty() => format!("new {}", spec.op.name()),
                spec => spec.name.to_string(),
            },
        }
    }
}

/// `pass` is the name by which nodes exclude the editor's owner.
pub(super) fn resolve(model: &Model, patch: Patch, pass: &str) -> Result<Resolved, EditError> {
    if !model.has_graph(patch.graph) {
        return Err(EditError::UnknownNode("the patch's graph is not in this model".into()));
    }
    if patch.misdirected {
        return Err(EditError::UnknownNode("only a node that the patch adds can be given settings".into()));
    }
    if let Some(lack) = patch.unspelled {
        return Err(EditError::Forbidden(lack.to_string()));
    }
    let mut replaced = FxHashSet::default();
    let resolved = Resolved {
        graph: patch.graph,
        inputs: vec![Vec::new(); patch.nodes.len()],
        nodes: patch.nodes,
        constants: patch.constants,
        replaced: patch.replaced.into_iter().filter(|&node| replaced.insert(node)).collect(),
        rewired: Vec::new(),
        written: Vec::new(),
        redirected: Vec::new(),
        constraints: Vec::new(),
        new_outputs: Vec::new(),
        changes_rounding: patch.changes_rounding,
    };
    let mut resolver = Resolver { graph: model.graph(patch.graph), pass, replaced, patch: resolved };
    resolver.patch.replaced.iter().try_for_each(|&node| resolver.require_editable(node))?;
    resolver.operators()?;
    resolver.edges(&patch.edges)?;
    resolver.handovers(&patch.handovers)?;
    for (first, second) in patch.constraints {
        let pair = (resolver.target(first.0)?, resolver.target(second.0)?);
        resolver.patch.constraints.push(pair);
    }
    resolver.new_outputs(&patch.new_outputs)?;
    resolver.inherit_annotations()?;
    resolver.inherit_constraints()?;
    Ok(resolver.patch)
}

struct Resolver<'m> {
    graph: Graph<'m>,
    pass: &'m str,
    replaced: FxHashSet<NodeId>,
    patch: Resolved,
}

impl<'m> Resolver<'m> {
    fn model(&self) -> &'m Model {
        self.graph.model()
    }

    fn target(&self, target: NodeKey) -> Result<NodeKey, EditError> {
        let problem = match target {
            NodeKey::New(index) if index < self.patch.nodes.len() => return Ok(target),
            NodeKey::New(_) => "it belongs to another patch".to_owned(),
            NodeKey::Existing(id) => match self.model().get_node(id) {
                Some(node) if node.graph() == self.graph => return Ok(target),
                Some(node) => format!("{node} is not in {}", self.graph),
                None => format!("{id} is not in the model"),
            },
        };
        Err(EditError::UnknownNode(problem))
    }

    fn require_editable(&self, id: NodeId) -> Result<(), EditError> {
        self.target(NodeKey::Existing(id))?;
        let node = self.model().node(id);
        match node.annotations().excludes(self.pass) {
            true => Err(EditError::Forbidden(format!("{node} excludes this pass"))),
            false => Ok(()),
        }
    }

    fn visible(&self, id: ValueId) -> Result<Value<'m>, EditError> {
        match self.model().get_value(id) {
            Some(value) if self.graph.scopes().any(|scope| scope == value.graph()) => Ok(value),
            Some(value) => Err(EditError::UnknownValue(format!("{value} is not visible in {}", self.graph))),
            None => Err(EditError::UnknownValue(format!("{id} is not in the model"))),
        }
    }

    fn source(&mut self, Wire(source): Wire) -> Result<Source, EditError> {
        match source {
            Source::Value(id) => self.visible(id).map(|_| source),
            Source::Constant(index) if index < self.patch.constants.len() => Ok(source),
            Source::Constant(_) => {
                Err(EditError::UnknownValue("the constant belongs to another patch".into()))
            }
            Source::Output(target, slot) => {
                let found = match self.target(target)? {
                    NodeKey::Existing(id) => {
                        self.model().node(id).output(slot).map(|value| Source::Value(value.id()))
                    }
                    NodeKey::New(index) => (slot < MOST_SLOTS).then(|| {
                        let count = &mut self.patch.nodes[index].output_count;
                        *count = (*count).max(slot + 1);
                        source
                    }),
                };
                let label = || self.patch.label(self.model(), target);
                found.ok_or_else(|| EditError::UnknownValue(format!("{} has no output {slot}", label())))
            }
        }
    }

    fn operators(&mut self) -> Result<(), EditError> {
        let opset = self.graph.opset();
        for NewNode { spec, op_type, output_count } in &mut self.patch.nodes {
            let name = op_type.as_deref().unwrap_or(spec.op.name());
            if op_type.is_some() {
                let unknown = || EditError::Type(format!("opset {opset} has no operator {name:?}"));
                spec.op = Op::resolve(name.as_bytes(), opset).ok_or_else(unknown)?;
            } else if !matches!(spec.op, Op::Other | Op::DeviceCopy)
                && Op::resolve(name.as_bytes(), opset).is_none()
            {
                return Err(EditError::Forbidden(Lack::Operator(spec.op).to_string()));
            }
            if spec.attributes.graphs().any(|body| op_type.is_some() || self.graph.model().has_graph(body)) {
                return Err(EditError::Type(format!("a new {name} cannot take another node's subgraph")));
            }
            if !(1..MOST_SLOTS).contains(output_count) {
                return Err(EditError::Type(format!("{name} cannot have {output_count} outputs")));
            }
        }
        Ok(())
    }

    fn edges(&mut self, edges: &[Edge]) -> Result<(), EditError> {
        let mut filled = FxHashSet::default();
        for &Edge { from, to, slot, may_displace } in edges {
            let (source, target) = (self.source(from)?, self.target(to.0)?);
            if slot >= MOST_SLOTS {
                return Err(EditError::Type(format!(
                    "{} has no input {slot}",
                    self.patch.label(self.model(), target)
                )));
            }
            let is_taken = match target {
                NodeKey::New(index) => {
                    let inputs = &mut self.patch.inputs[index];
                    inputs.resize(inputs.len().max(slot + 1), None);
                    inputs[slot].replace(source).is_some()
                }
                NodeKey::Existing(id) => {
                    self.require_editable(id)?;
                    self.patch.rewired.push((id, slot, source));
                    !filled.insert((id, slot)) || !may_displace && self.model().node(id).input(slot).is_some()
                }
            };
            if is_taken {
                return Err(EditError::TakenSlot(format!(
                    "input {slot} of {}",
                    self.patch.label(self.model(), target)
                )));
            }
        }
        Ok(())
    }

    fn handovers(&mut self, handovers: &[Handover]) -> Result<(), EditError> {
        let new_inputs = self.patch.inputs.iter().flatten().flatten();
        let mut read: FxHashSet<Source> =
            new_inputs.chain(self.patch.rewired.iter().map(|edge| &edge.2)).copied().collect();
        let mut resolved = Vec::with_capacity(handovers.len());
        let mut handed = FxHashSet::default();
        for &Handover { value, to, is_write } in handovers {
            let (value, to) = (self.visible(value)?, self.source(to)?);
            if value.graph() != self.graph {
                return Err(EditError::UnknownValue(format!("{value} belongs to an outer graph")));
            }
            if !handed.insert(value.id()) {
                return Err(EditError::SecondProducer(format!("the patch gives {value} twice")));
            }
            read.insert(to);
            resolved.push((value, to, is_write));
        }
        // Each source can give up its name to one value.
        let mut named = FxHashSet::default();
        resolved.sort_by_key(|&(value, _, is_write)| (!is_write, !value.is_output()));
        for (value, to, is_write) in resolved {
            let is_vacant = value.producer().is_some_and(|producer| self.replaced.contains(&producer.id()));
            let is_new = !matches!(to, Source::Value(_));
            if is_write && !(is_vacant && is_new) {
                return Err(EditError::SecondProducer(format!("{value} is defined already")));
            }
            let can_write = is_vacant && is_new && (is_write || !read.contains(&Source::Value(value.id())));
            if can_write && named.insert(to) {
                self.patch.written.push((value.id(), to));
            } else if is_write {
                return Err(EditError::TakenSlot(format!(
                    "the output that is to write {value} writes another value"
                )));
            } else if to == Source::Value(value.id()) || !self.is_free_to_follow(value, to, &handed) {
                return Err(EditError::Forbidden(format!("{value} must stay where it is")));
            } else if !value.is_output() || self.can_take_name(to) && named.insert(to) {
                self.patch.redirected.push((value.id(), to));
            } else {
                self.through_identity(value, to, is_vacant && !read.contains(&Source::Value(value.id())))?;
            }
        }
        Ok(())
    }

    /// An input that is also an output has one name for both, and redirects do not chain.
    fn is_free_to_follow(&self, value: Value, to: Source, handed: &FxHashSet<ValueId>) -> bool {
        let is_wired_through =
            value.is_output() && value.producer().is_none() && !matches!(value.def(), Def::Weight(_));
        !is_wired_through && !matches!(to, Source::Value(id) if handed.contains(&id))
    }

    fn can_take_name(&self, source: Source) -> bool {
        let Source::Value(id) = source else { return true };
        let value = self.model().value(id);
        value.graph() == self.graph
            && !value.is_output()
            && matches!(value.def(), Def::Node(..) | Def::Weight(_))
    }

    fn through_identity(&mut self, output: Value, to: Source, can_write: bool) -> Result<(), EditError> {
        let copied = output.produced_by(Op::Identity).and_then(|identity| identity.input(0));
        if copied.is_some_and(|copied| to == Source::Value(copied.id())) {
            return Err(EditError::Forbidden(format!("{output} is an output, and needs a node of its own")));
        }
        let identity = Source::Output(NodeKey::New(self.patch.nodes.len()), 0);
        let spec = NodeSpec::new(Op::Identity, Attributes::default());
        self.patch.nodes.push(NewNode { spec, op_type: None, output_count: 1 });
        self.patch.inputs.push(vec![Some(to)]);
        if can_write { &mut self.patch.written } else { &mut self.patch.redirected }
            .push((output.id(), identity));
        Ok(())
    }

    fn new_outputs(&mut self, wires: &[Wire]) -> Result<(), EditError> {
        if !wires.is_empty() && !self.graph.is_main() {
            return Err(EditError::Forbidden("only the main graph can be given more outputs".into()));
        }
        self.patch.new_outputs = wires.iter().map(|&wire| self.source(wire)).collect::<Result<_, _>>()?;
        Ok(())
    }

    fn inherit_annotations(&mut self) -> Result<(), EditError> {
        if self.patch.nodes.iter().all(|node| node.spec.annotations.is_some()) {
            return Ok(());
        }
        let mut of_replaced = self.patch.replaced.iter().map(|&id| self.graph.model().node(id).annotations());
        let first = of_replaced.next().unwrap_or(Annotations::NONE).clone();
        let joined = of_replaced
            .try_fold(first, |joined, next| joined.joined(next))
            .map_err(|setting| EditError::Forbidden(format!("the nodes have different {setting}")))?;
        for node in self.patch.nodes.iter_mut().filter(|_| !joined.is_empty()) {
            node.spec.annotations.get_or_insert_with(|| Box::new(joined.clone()));
        }
        Ok(())
    }

    /// What ran before a replaced node runs before the first new nodes, and what ran after it, after the last.
    fn inherit_constraints(&mut self) -> Result<(), EditError> {
        let model = self.model();
        let replaced = self.patch.replaced.iter().map(|&id| model.node(id));
        let constrained: Vec<_> = replaced
            .filter(|node| node.after().iter().chain(node.before()).any(|edge| edge.why == Why::User))
            .collect();
        let Some(example) = constrained.first() else { return Ok(()) };
        if self.patch.nodes.is_empty() {
            return Err(EditError::Forbidden(format!(
                "{example} has ordering constraints, and no node would take them"
            )));
        }
        let written: FxHashMap<_, _> =
            self.patch.written.iter().map(|&(value, to)| (Source::Value(value), to)).collect();
        let (mut is_first, mut is_last) =
            (vec![true; self.patch.nodes.len()], vec![true; self.patch.nodes.len()]);
        for (reader, inputs) in self.patch.inputs.iter().enumerate() {
            for source in inputs.iter().flatten() {
                if let Source::Output(NodeKey::New(producer), _) = written.get(source).unwrap_or(source) {
                    (is_first[reader], is_last[*producer]) = (false, false);
                }
            }
        }
        let chosen = |flags: &[bool]| {
            (0..flags.len()).filter(|&index| flags[index]).map(NodeKey::New).collect::<Vec<_>>()
        };
        let (firsts, lasts) = (chosen(&is_first), chosen(&is_last));
        for node in constrained {
            let outside = |edges: &'m [OrderEdge]| {
                let kept =
                    edges.iter().filter(|edge| edge.why == Why::User && !self.replaced.contains(&edge.node));
                kept.map(|edge| NodeKey::Existing(edge.node)).collect::<Vec<_>>()
            };
            let (earlier, later) = (outside(node.after()), outside(node.before()));
            self.patch
                .constraints
                .extend(earlier.iter().flat_map(|&old| firsts.iter().map(move |&new| (old, new))));
            self.patch
                .constraints
                .extend(later.iter().flat_map(|&old| lasts.iter().map(move |&new| (new, old))));
        }
        Ok(())
    }
}
