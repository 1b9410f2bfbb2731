//! Checks that a model's aliases are safe in every order that its data edges and constraints allow.
//!
//! Each graph is checked by itself, in four steps:
//!
//! 1. Each promise suits its operator, its sizes and its devices (`promises`, with `fit` and `check::views`).
//! 2. No value has to be in two places, and none that is not the graph's own is moved (`layout`).
//! 3. Views join values that hold the same bytes, and give each a range of those (`layout`).
//! 4. No overwrite touches an output or what is not the graph's own, and every other reader of the
//!    range has a path to the writer (`paths`).
//!
//! Older contents of a range need no look: their readers precede the overwrite that replaced them.

mod fit;
mod layout;
mod paths;
mod promises;
#[cfg(test)]
mod tests;

use indexmap::IndexMap;

use crate::analysis::placement::Placement;
use crate::error::{Error, Result};
use crate::ir::{Alias, Graph, Model, Node, Op, Value, ValueId};
use crate::ops::{self, AliasRule};
use layout::{Layout, Range};
use paths::Paths;
use promises::Promise;

struct Write<'m> {
    writer: Node<'m>,
    target: Value<'m>,
    range: Range,
    /// The other nodes that read these bytes, each with the value that it reads.
    readers: Vec<(Node<'m>, Value<'m>)>,
}

/// The overwrites of one set of contents.
#[derive(Default)]
struct Writes<'m> {
    list: Vec<Write<'m>>,
    /// Whether their ranges are numbers, in order and apart, so that a search can find them.
    is_ordered: bool,
}

/// An error names the writer, the value and the reader.
pub(crate) fn check(model: &Model) -> Result<()> {
    let placement = Placement::of(model);
    model.graphs().into_iter().try_for_each(|graph| check_graph(graph, &placement))
}

fn check_graph(graph: Graph, placement: &Placement) -> Result<()> {
    let mut promises = Vec::new();
    graph.nodes().try_for_each(|node| promises::collect(node, placement, &mut promises))?;
    let mut layout = Layout::new(graph, &promises)?;
    let mut writes = find_writes(graph, &promises, &mut layout)?;
    if writes.is_empty() {
        return Ok(());
    }
    let reads = graph.nodes().flat_map(|node| values_read(node).map(move |value| (Some(node), value)));
    for (reader, value) in reads.chain(graph.outputs().map(|output| (None, output))) {
        let Some(own) = writes.get_mut(&layout.root(value).id()) else { continue };
        let range = layout.range(value);
        own.near(&range).iter_mut().try_for_each(|write| write.add_read(reader, value, &range))?;
    }
    let mut paths = Paths::default();
    for write in writes.values().flat_map(|own| &own.list) {
        if let Some((reader, value)) = paths.first_without_path(&write.readers, write.writer) {
            return Err(fault(
                write.writer,
                format!(
                    "it may overwrite {value} before {reader} reads it; list that node in its onnxprep.after"
                ),
            ));
        }
    }
    Ok(())
}

fn find_writes<'m>(
    graph: Graph<'m>,
    promises: &[Promise<'m>],
    layout: &mut Layout<'m>,
) -> Result<IndexMap<ValueId, Writes<'m>, rustc_hash::FxBuildHasher>> {
    let mut writes: IndexMap<ValueId, Writes, _> = IndexMap::default();
    for &Promise { node: writer, whole: target, .. } in promises.iter().filter(|promise| promise.is_write()) {
        let root = layout.root(target);
        if !is_own(graph, root) {
            return Err(fault(writer, format!("it overwrites {root}, which is {NOT_OWN}")));
        }
        let write = Write { writer, target, range: layout.range(target), readers: Vec::new() };
        let own = writes.entry(root.id()).or_default();
        own.list.reserve_exact(usize::from(own.list.is_empty()));
        own.list.push(write);
    }
    for own in writes.values_mut() {
        own.list.sort_by_key(|write| write.range.numbers());
        let ranges = own.list.iter().map(|write| write.range.numbers());
        own.is_ordered =
            ranges.clone().all(|range| range.is_some()) && ranges.flatten().flatten().is_sorted();
    }
    Ok(writes)
}

/// The values whose contents the node needs. A view needs only the ranges that it gives.
fn values_read(node: Node<'_>) -> impl Iterator<Item = Value<'_>> {
    let gives_ranges = matches!(node.alias(), Some(Alias::View | Alias::SplitView));
    let needs_contents = !matches!(node.op(), Op::Shape | Op::Size);
    let operands = node.reads().skip(usize::from(gives_ranges)).filter(move |_| needs_contents);
    operands.chain(node.outputs().flatten().filter(move |_| gives_ranges))
}

impl<'m> Writes<'m> {
    /// At least those that overlap the range.
    fn near(&mut self, range: &Range) -> &mut [Write<'m>] {
        let Some([start, end]) = range.numbers().filter(|_| self.is_ordered) else { return &mut self.list };
        let first = self.list.partition_point(|write| write.range.end.known() < Some(start));
        let last = self.list.partition_point(|write| write.range.start.known() <= Some(end));
        &mut self.list[first..last.max(first)]
    }
}

impl<'m> Write<'m> {
    /// Without a reader, the value is an output of the graph.
    fn add_read(&mut self, reader: Option<Node<'m>>, value: Value<'m>, range: &Range) -> Result<()> {
        let (writer, target) = (self.writer, self.target);
        if !range.may_overlap(&self.range) {
            return Ok(());
        }
        match reader {
            None => Err(fault(writer, format!("it overwrites {value}, which is an output"))),
            Some(reader) if reader != writer => {
                self.readers.push((reader, value));
                Ok(())
            }
            Some(_) => {
                let is_safe = match ops::alias_rule(writer.op()) {
                    AliasRule::OverwritesAny => range.is_same(&self.range),
                    _ => writer.inputs().skip(1).all(|operand| operand != Some(value)),
                };
                let overlap = || fault(writer, format!("it overwrites {target} while it reads {value}"));
                is_safe.then_some(()).ok_or_else(overlap)
            }
        }
    }
}

const NOT_OWN: &str = "a weight, a captured value or an input that is not donated";

/// Whether the graph may write into the value's memory, and choose where it lies.
fn is_own(graph: Graph, value: Value) -> bool {
    let owns_inputs =
        graph.holder().is_some() || graph.is_main() && graph.model().header.assumptions.donate_inputs;
    value.graph() == graph && !value.is_weight() && (value.producer().is_some() || owns_inputs)
}

fn fault(node: Node, cause: impl Into<String>) -> Error {
    Error::mismatch(node.location(), cause)
}
