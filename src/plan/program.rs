//! A plan with its names and indices tied to a model's values and nodes: what is checked, and what runs.

use cranelift_entity::SecondaryMap;
use rustc_hash::{FxHashMap, FxHashSet};

use super::block::{Block, Place, Step};
use super::format::{Arena, Plan, spelling};
use crate::analysis::storage::Control;
use crate::ir::{Alias, Graph, Model, Node, Op, Value, ValueId};

pub(crate) struct Program<'m> {
    pub arenas: Vec<Arena>,
    pub main: Routine<'m>,
    assignments: SecondaryMap<ValueId, Assignment>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Assignment {
    /// A weight, a view of one, or zeros that are never made.
    #[default]
    Unlisted,
    Unplanned,
    Arena(Place),
}

pub(crate) struct Routine<'m> {
    pub graph: Graph<'m>,
    pub actions: Vec<Action<'m>>,
}

pub(crate) enum Action<'m> {
    Compute(Node<'m>),
    If(Node<'m>, Box<[Routine<'m>; 2]>),
    Loop { node: Node<'m>, body: Box<Routine<'m>>, carried: usize },
    Copy { result: Value<'m>, output: Value<'m> },
    Zero { result: Value<'m>, output: Value<'m> },
}

impl<'m> Action<'m> {
    pub fn node(&self) -> Option<Node<'m>> {
        match *self {
            Action::Compute(node) | Action::If(node, _) | Action::Loop { node, .. } => Some(node),
            Action::Copy { .. } | Action::Zero { .. } => None,
        }
    }
}

impl<'m> Program<'m> {
    /// An error says what in the plan does not belong to the model.
    pub(super) fn new(model: &'m Model, plan: &Plan) -> Result<Self, String> {
        let mut assignments = SecondaryMap::new();
        let main = resolve(model.main(), &plan.main, &mut assignments)?;
        Ok(Program { arenas: plan.arenas.clone(), main, assignments })
    }

    /// Runs the model without a plan: each value gets memory of its own.
    pub fn without_arenas(model: &'m Model) -> Self {
        Program {
            arenas: Vec::new(),
            main: plain(model.main()),
            assignments: SecondaryMap::with_default(Assignment::Unplanned),
        }
    }

    pub fn assignment(&self, value: Value) -> Assignment {
        self.assignments[value.id()]
    }

    pub fn place(&self, value: Value) -> Option<Place> {
        if let Assignment::Arena(place) = self.assignment(value) { Some(place) } else { None }
    }

    /// The whole and the parts of a view that the plan lays inside each other, so that nothing moves.
    pub fn shared_view(&self, node: Node<'m>) -> Option<(Value<'m>, Vec<Value<'m>>)> {
        let (whole, parts): (_, Vec<Value>) = match node.alias()? {
            Alias::Overwrites(_) => return None,
            Alias::View | Alias::SplitView => (node.input(0)?, node.outputs().flatten().collect()),
            Alias::ConcatView => (node.output(0)?, node.inputs().flatten().collect()),
        };
        let around = self.place(whole)?;
        let is_inside =
            |&part: &Value| self.place(part).is_some_and(|at| at.bytes == 0 || at.overlaps(around));
        parts.iter().all(is_inside).then_some((whole, parts))
    }
}

fn plain(graph: Graph) -> Routine {
    let action = |node| match Control::of(node) {
        Some(Control::If(branches)) => Action::If(node, Box::new(branches.map(plain))),
        Some(Control::Loop { body, carried }) => Action::Loop { node, body: Box::new(plain(body)), carried },
        None => Action::Compute(node),
    };
    let mut actions: Vec<Action> =
        graph.nodes().filter(|node| node.op() != Op::Constant).map(action).collect();
    actions.extend(exits(graph).map(|(result, output)| Action::Copy { result, output }));
    Routine { graph, actions }
}

/// Each result of a branch, with the output of the `If` that it becomes. Other graphs have none.
pub(super) fn exits(graph: Graph) -> impl Iterator<Item = (Value, Value)> {
    let outputs = graph.holder().filter(|holder| holder.op() == Op::If).into_iter().flat_map(Node::outputs);
    graph.outputs().zip(outputs).filter_map(|(result, output)| Some((result, output?)))
}

fn resolve<'m>(
    graph: Graph<'m>,
    block: &Block,
    assignments: &mut SecondaryMap<ValueId, Assignment>,
) -> Result<Routine<'m>, String> {
    resolve_values(graph, block, assignments);
    let ends: FxHashMap<String, _> = exits(graph).map(|end| (spelling(end.1.name()), end)).collect();
    let end =
        |to: &String| ends.get(to).copied().ok_or_else(|| format!("{to:?} is no output of the If around"));
    let (mut nodes, mut actions) =
        (graph.nodes().enumerate().peekable(), Vec::with_capacity(block.steps.len()));
    // A view needs no step, and is then taken at its position in the file.
    let mut advance = |to: usize, actions: &mut Vec<Action<'m>>| {
        while let Some((_, skipped)) = nodes.next_if(|&(index, _)| index < to) {
            let is_view = skipped.alias().is_some_and(|alias| !matches!(alias, Alias::Overwrites(_)));
            actions.extend(is_view.then_some(Action::Compute(skipped)));
        }
        let node = nodes.next_if(|&(index, _)| index == to).map(|(_, node)| node);
        node.ok_or_else(|| {
            format!("the step for node {to} of {graph} is out of order, or past the last node")
        })
    };
    for step in &block.steps {
        let action = match step {
            Step::Compute { node } | Step::If { node, .. } | Step::Loop { node, .. } => {
                resolve_node(advance(*node, &mut actions)?, step, assignments)?
            }
            Step::Copy { to, .. } | Step::Zero { to } => {
                let _ = advance(usize::MAX, &mut actions);
                match (step, end(to)?) {
                    (Step::Copy { from, .. }, (result, _)) if *from != spelling(result.name()) => {
                        return Err(format!("{to:?} is copied from {from:?}, not from {result}"));
                    }
                    (Step::Copy { .. }, (result, output)) => Action::Copy { result, output },
                    (_, (result, output)) => Action::Zero { result, output },
                }
            }
        };
        actions.push(action);
    }
    let _ = advance(usize::MAX, &mut actions);
    Ok(Routine { graph, actions })
}

fn resolve_values(graph: Graph, block: &Block, assignments: &mut SecondaryMap<ValueId, Assignment>) {
    let unplanned: FxHashSet<&String> = block.unplanned.iter().collect();
    let mut in_order = block.values.iter().peekable();
    for value in graph.values().filter(|value| !value.is_weight()) {
        // Plans list the values in the graph's order, which spares looking them up.
        if let Some((_, &place)) = in_order.next_if(|(name, _)| *value.name() == name.as_str()) {
            assignments[value.id()] = Assignment::Arena(place);
            continue;
        }
        let name = spelling(value.name());
        assignments[value.id()] = match block.values.get(&name) {
            Some(&place) => Assignment::Arena(place),
            None if unplanned.contains(&name) => Assignment::Unplanned,
            None => Assignment::Unlisted,
        };
    }
}

fn resolve_node<'m>(
    node: Node<'m>,
    step: &Step,
    assignments: &mut SecondaryMap<ValueId, Assignment>,
) -> Result<Action<'m>, String> {
    Ok(match (step, Control::of(node)) {
        (Step::Compute { .. }, None) => Action::Compute(node),
        (Step::If { then, r#else, .. }, Some(Control::If([first, second]))) => Action::If(
            node,
            Box::new([resolve(first, then, assignments)?, resolve(second, r#else, assignments)?]),
        ),
        (Step::Loop { body: block, .. }, Some(Control::Loop { body, carried })) => {
            Action::Loop { node, body: Box::new(resolve(body, block, assignments)?), carried }
        }
        _ => return Err(format!("{node} has a step of the wrong kind")),
    })
}
