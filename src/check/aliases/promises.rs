//! What each alias promises, and whether its node can keep that promise.

use super::{fault, fit};
use crate::analysis::placement::Placement;
use crate::check::views;
use crate::error::Result;
use crate::ir::{Alias, Dim, Node, Value};
use crate::ops::{self, AliasRule};

/// `part` lies in `whole`.
pub(super) struct Promise<'m> {
    pub node: Node<'m>,
    pub part: Value<'m>,
    pub whole: Value<'m>,
    /// The element of the whole at which the part starts. `None` if it is all of the whole.
    pub start: Option<Dim>,
}

impl Promise<'_> {
    pub fn is_write(&self) -> bool {
        matches!(self.node.alias(), Some(Alias::Overwrites(_)))
    }
}

pub(super) fn collect<'m>(
    node: Node<'m>,
    placement: &Placement,
    promises: &mut Vec<Promise<'m>>,
) -> Result<()> {
    let Some(alias) = node.alias() else { return Ok(()) };
    let first = promises.len();
    let cause = match alias {
        Alias::Overwrites(_) => "its result is not proved to fit exactly over that operand",
        _ => "it is not proved to take contiguous ranges of whole bytes",
    };
    add(node, alias, promises).ok_or_else(|| fault(node, cause))?;
    let is_far = |value: Value| !value.is_weight() && placement.value(value) != placement.node(node);
    match promises[first..].iter().flat_map(|promise| [promise.part, promise.whole]).find(|&it| is_far(it)) {
        Some(far) => Err(fault(node, format!("it shares memory with {far}, which is on another device"))),
        None => Ok(()),
    }
}

fn add<'m>(node: Node<'m>, alias: Alias, promises: &mut Vec<Promise<'m>>) -> Option<()> {
    let (rule, result) = (ops::alias_rule(node.op()), node.output(0)?);
    if let Alias::Overwrites(slot) = alias {
        promises.push(Promise { node, part: result, whole: node.input(slot as usize)?, start: None });
        return fit::covers_operand(node, slot as usize).then_some(());
    }
    let source = node.input(0)?;
    source.element()?.bits()?;
    let first = promises.len();
    match (alias, rule) {
        (Alias::View, _) => {
            let start = views::start_of(node)?;
            let is_all = rule == AliasRule::Reshapes || start == 0 && elements(result) == elements(source);
            promises.push(Promise { node, part: result, whole: source, start: (!is_all).then_some(start) });
        }
        (Alias::SplitView, AliasRule::Splits) => add_consecutive(node, source, node.outputs(), promises)?,
        (Alias::ConcatView, AliasRule::Concatenates) => {
            add_consecutive(node, result, node.inputs(), promises)?
        }
        _ => return None,
    }
    let has_offsets = promises[first..].iter().any(|promise| promise.start.is_some());
    (!has_offsets || source.element()?.width().is_some()).then_some(())
}

fn add_consecutive<'m>(
    node: Node<'m>,
    whole: Value<'m>,
    parts: impl Iterator<Item = Option<Value<'m>>>,
    promises: &mut Vec<Promise<'m>>,
) -> Option<()> {
    let mut start = Dim::from(0);
    for part in parts {
        promises.push(Promise { node, part: part?, whole, start: Some(start.clone()) });
        start = start + elements(part?);
    }
    views::has_consecutive_parts(node).then_some(())
}

pub(super) fn elements(value: Value) -> Dim {
    value.shape().map_or(Dim::UNKNOWN, Dim::product)
}
