//! The things whose width is chosen: nodes, sets of nodes that are tied, and crossings into other graphs.

use cranelift_entity::{EntitySet, SecondaryMap};
use rustc_hash::FxHashMap;

use super::functions::Findings;
use crate::analysis::precision::{self, Crossing, Reading, Reason, Verdict};
use crate::edit::Narrowing;
use crate::ir::{ElementType, GraphId, Model, Node, NodeId, Op, Use, Value, ValueId};
use crate::ops::{Schema, TypeSet};

#[derive(Default)]
pub(super) struct Unit {
    /// A crossing has none.
    pub nodes: Vec<NodeId>,
    /// What it reads and gives in its own width.
    pub reads: Vec<(Use, Reading)>,
    pub gives: Vec<ValueId>,
    /// Why it stays `float32`.
    pub reason: Option<Reason>,
    pub is_worthwhile: bool,
}

pub(super) struct Units {
    pub all: Vec<Unit>,
    /// The places that take a value of either width.
    indifferent: Vec<Use>,
}

impl Units {
    pub fn of(model: &Model, findings: &Findings, element: ElementType) -> Self {
        let mut units = Units { all: Vec::new(), indifferent: Vec::new() };
        let mut unit_of: SecondaryMap<NodeId, Option<usize>> = SecondaryMap::new();
        let mut calls: FxHashMap<GraphId, Vec<Node>> = FxHashMap::default();
        for node in model.all_nodes() {
            if let Some(callee) = node.callee().filter(|_| findings.covers_functions) {
                calls.entry(callee.body).or_default().push(node);
            } else if let Some(crossings) = Crossing::of(node) {
                let op = if node.op() == Op::DeviceCopy { Op::Identity } else { node.op() };
                let passes_it = |schema: &Schema| schema.outputs[0].allowed.contains(TypeSet::from(element));
                if precision::exclusion(node).is_none() && Schema::of(op, node.opset()).is_some_and(passes_it)
                {
                    crossings.into_iter().for_each(|crossing| units.add_crossing(model, crossing, findings));
                }
            } else if let Some(verdict) = &findings.judgement.nodes[node.id()] {
                unit_of[node.id()] = units.add_node(node, verdict);
            }
        }
        for function in model.functions().values() {
            let calls = calls.remove(&function.body).unwrap_or_default();
            for crossing in of_function(model, function.body, &calls) {
                units.add_crossing(model, crossing, findings);
            }
        }
        for tie in &findings.judgement.ties {
            units.tie(tie, &mut unit_of);
        }
        units
    }

    fn add_node(&mut self, node: Node, verdict: &Verdict) -> Option<usize> {
        let site = |slot: usize| Use::Input(node.id(), slot as u32);
        let slots = &verdict.slots;
        self.indifferent
            .extend((0..slots.inputs.len()).filter(|&slot| slots.inputs[slot] == Reading::Any).map(site));
        if slots.is_idle() {
            return None;
        }
        self.all.push(Unit {
            nodes: vec![node.id()],
            reads: slots.narrow_inputs().map(|slot| (site(slot), slots.inputs[slot])).collect(),
            gives: slots.narrow_outputs().filter_map(|slot| node.output(slot)).map(Value::id).collect(),
            reason: verdict.reason,
            is_worthwhile: verdict.is_worthwhile,
        });
        Some(self.all.len() - 1)
    }

    /// A crossing that must stay as it is needs no unit.
    fn add_crossing(&mut self, model: &Model, crossing: Crossing, findings: &Findings) {
        let fits = |value: Value| findings.judgement.fits[value.id()];
        let mut read = crossing.reads.iter().map(|&site| model.read_at(site));
        let mut given = crossing.gives.iter().map(|&id| model.value(id));
        if !read.all(|value| value.is_some_and(fits))
            || !given.all(|value| fits(value) && !value.is_initializer())
        {
            return;
        }
        self.all.push(Unit {
            reads: crossing.reads.iter().map(|&site| (site, Reading::Narrow)).collect(),
            gives: crossing.gives.to_vec(),
            ..Unit::default()
        });
    }

    fn tie(&mut self, nodes: &[NodeId], unit_of: &mut SecondaryMap<NodeId, Option<usize>>) {
        let Some(first) = nodes.iter().find_map(|&node| unit_of[node]) else { return };
        for &node in nodes {
            let Some(other) = unit_of[node].filter(|&other| other != first) else { continue };
            let (other, unit) = (std::mem::take(&mut self.all[other]), &mut self.all[first]);
            other.nodes.iter().for_each(|&node| unit_of[node] = Some(first));
            unit.nodes.extend(other.nodes);
            unit.reads.extend(other.reads);
            unit.gives.extend(other.gives);
            unit.reason = unit.reason.or(other.reason);
            unit.is_worthwhile |= other.is_worthwhile;
        }
    }

    /// Each node that has to do with `float`, and why it stays so if it does.
    pub fn outcomes(&self) -> impl Iterator<Item = (NodeId, Option<Reason>)> {
        self.all.iter().flat_map(|unit| unit.nodes.iter().map(|&node| (node, unit.reason)))
    }

    pub fn is_indifferent(&self) -> impl Fn(&Use) -> bool + use<> {
        let places: rustc_hash::FxHashSet<Use> = self.indifferent.iter().copied().collect();
        move |site| places.contains(site)
    }

    pub fn narrowing(&self, element: ElementType) -> Narrowing {
        let narrow = || self.all.iter().filter(|unit| unit.reason.is_none());
        let indifferent = self.indifferent.iter().map(|&site| (site, Reading::Any));
        let mut values = EntitySet::new();
        values.extend(narrow().flat_map(|unit| unit.gives.iter().copied()));
        Narrowing {
            element,
            nodes: narrow().flat_map(|unit| unit.nodes.iter().copied()).collect(),
            values,
            readings: narrow().flat_map(|unit| unit.reads.iter().copied()).chain(indifferent).collect(),
        }
    }
}

/// A function has one type for each input and each result, in all its calls.
fn of_function(model: &Model, body: GraphId, calls: &[Node]) -> Vec<Crossing> {
    let body = model.graph(body);
    let inputs = body.inputs().enumerate().map(|(slot, formal)| {
        Crossing::new(calls.iter().map(|call| Use::Input(call.id(), slot as u32)), [Some(formal.id())])
    });
    let results = (0..body.outputs().len()).map(|slot| {
        Crossing::new(
            [Use::Output(body.id(), slot as u32)],
            calls.iter().map(|call| call.output(slot).map(Value::id)),
        )
    });
    inputs.chain(results).collect()
}
