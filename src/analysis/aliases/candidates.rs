//! The aliases that each node could have, judged by that node alone.

use smallvec::SmallVec;

use super::flow::Flow;
use super::{Outcome, PASS, Refusal};
use crate::analysis::placement::Placement;
use crate::ir::{Alias, Dim, Node, Symbol, Value};
use crate::ops::{self, AliasRule, Call};

#[derive(Default)]
pub(super) struct Candidates<'m> {
    pub views: Vec<View<'m>>,
    pub overwrites: Vec<Overwrite>,
}

pub(super) struct View<'m> {
    pub node: u32,
    pub alias: Alias,
    pub whole: Value<'m>,
    /// Each with the element of the whole at which it starts.
    pub parts: SmallVec<[(Value<'m>, Dim); 1]>,
    /// Whether the one part is all of the whole.
    pub is_total: bool,
}

pub(super) struct Overwrite {
    pub node: u32,
    pub result: u32,
    /// The input slots that the result fits over, with their values.
    pub targets: SmallVec<[(u32, u32); 2]>,
}

impl<'m> Candidates<'m> {
    /// Also gives each node's outcome so far: a refusal, or nothing.
    pub fn find(flow: &Flow<'m>, placement: &Placement) -> (Self, Vec<Option<Outcome<'m>>>) {
        let mut found = Candidates::default();
        let examine = |(number, &node): (u32, &Node<'m>)| {
            let rule = Some(ops::alias_rule(node.op())).filter(|&rule| rule != AliasRule::None)?;
            let result = flow.number(node.output(0)?)?;
            let added = match rule {
                _ if node.annotations().excludes(PASS) => Err(Refusal::Excluded),
                AliasRule::OverwritesAny | AliasRule::OverwritesFirst => {
                    targets(flow, node, result, placement)
                        .map(|targets| found.overwrites.push(Overwrite { node: number, result, targets }))
                }
                _ => view(number, node, rule, placement).map(|view| found.views.push(view)),
            };
            added.err().map(Err)
        };
        let outcomes = (0..).zip(&flow.nodes).map(examine).collect();
        (found, outcomes)
    }
}

fn targets<'m>(
    flow: &Flow<'m>,
    node: Node<'m>,
    result: u32,
    placement: &Placement,
) -> Result<SmallVec<[(u32, u32); 2]>, Refusal<'m>> {
    let (call, mut refusal) = (Call::of(node), Refusal::NoOperandFits);
    let mut targets = SmallVec::new();
    for (slot, input) in node.inputs().enumerate() {
        let Some(input) = input.filter(|_| call.fits_over(slot, flow.value(result).ty())) else { continue };
        match flow.number(input) {
            None => refusal = Refusal::ReadOnly(input),
            Some(_) if placement.value(input) != placement.node(node) => {
                refusal = Refusal::OtherDevice(input)
            }
            Some(number) => targets.push((slot as u32, number)),
        }
    }
    if targets.is_empty() { Err(refusal) } else { Ok(targets) }
}

fn view<'m>(
    number: u32,
    node: Node<'m>,
    rule: AliasRule,
    placement: &Placement,
) -> Result<View<'m>, Refusal<'m>> {
    let source = node.input(0).ok_or(Refusal::NotOneRange)?;
    source.element().and_then(|element| element.width()).ok_or(Refusal::NoWholeBytes)?;
    let view = ranges(number, node, rule).ok_or(Refusal::NotOneRange)?;
    let mut values = view.parts.iter().map(|(part, _)| *part).chain([view.whole]);
    if let Some(far) =
        values.find(|&value| !value.is_weight() && placement.value(value) != placement.node(node))
    {
        return Err(Refusal::OtherDevice(far));
    }
    view.parts.iter().try_for_each(|(_, start)| require_plannable(node, start))?;
    Ok(view)
}

fn ranges(number: u32, node: Node<'_>, rule: AliasRule) -> Option<View<'_>> {
    let (call, source, result) = (Call::of(node), node.input(0)?, node.output(0)?);
    let (alias, whole, parts): (_, _, Option<Vec<Value>>) = match rule {
        AliasRule::Splits => (Alias::SplitView, source, node.outputs().collect()),
        AliasRule::Concatenates => (Alias::ConcatView, result, node.inputs().collect()),
        _ => {
            let start = call.view_offset().filter(|_| node.outputs().len() == 1)?;
            let is_total = rule == AliasRule::Reshapes || start == 0 && count(source) == count(result);
            let parts = [(result, start)].into();
            return Some(View { node: number, alias: Alias::View, whole: source, parts, is_total });
        }
    };
    let mut end = Dim::from(0);
    let place = |part| {
        let next = &end + count(part);
        (part, std::mem::replace(&mut end, next))
    };
    let parts = parts.filter(|_| call.parts_are_ranges())?.into_iter().map(place).collect();
    Some(View { node: number, alias, whole, parts, is_total: false })
}

pub(super) fn count(value: Value) -> Dim {
    value.ty().count().unwrap_or(Dim::UNKNOWN)
}

/// A plan fixes each offset before the run, and for all sizes within the model's bounds at once.
fn require_plannable(node: Node, start: &Dim) -> Result<(), Refusal<'static>> {
    let model = node.model();
    let is_input = |value: Value| value.graph().is_main() && value.producer().is_none();
    if start.is_unknown() {
        return Err(Refusal::OffsetFromData);
    }
    start.symbols().into_iter().try_for_each(|symbol| match symbol {
        Symbol::Named(name) | Symbol::Namesake(name, ..)
            if model.header.assumptions.max_dims.contains_key(name) =>
        {
            Err(Refusal::OffsetFromBound)
        }
        Symbol::Axis(value, _) if !model.get_value(*value).is_some_and(is_input) => {
            Err(Refusal::OffsetFromData)
        }
        _ => Ok(()),
    })
}
