//! Replays a plan without numbers. It knows nothing of allocations or lifetimes.
//!
//! Each write gets the next time. A value is intact while no byte of its place has a later time than the
//! value, and whatever is read must be intact. Both branches of an `If` are replayed, one after the other.
//! A loop's body is replayed once, and must leave intact what the next iteration needs.

mod writes;

use cranelift_entity::SecondaryMap;
use rustc_hash::FxHashSet;

use super::program::exits;
use super::{Action, Assignment, Place, Plan, Program, Routine};
use crate::analysis::sizes::Sizes;
use crate::check::views;
use crate::ir::{Alias, Dim, Graph, Model, Node, Op, Tensor, Value, ValueId};
use writes::Writes;

type Verdict = Result<(), String>;

struct Replay<'a, 'm> {
    program: &'a Program<'m>,
    sizes: &'a Sizes,
    writes: Writes,
    /// The value that was written at each time, from 1.
    written: Vec<Value<'m>>,
    /// The time up to which writes belong to the value, once it exists.
    ready: SecondaryMap<ValueId, Option<u32>>,
}

/// An error is the first fault found.
pub(super) fn replay<'m>(model: &'m Model, plan: &Plan, sizes: &Sizes) -> Result<Program<'m>, String> {
    let program = Program::new(model, plan)?;
    let values = || model.main().with_subgraphs().into_iter().flat_map(Graph::values);
    let places = || values().filter_map(|value| Some((value, program.place(value)?)));
    places().try_for_each(|(value, place)| check_place(value, place, plan, sizes))?;
    let writes = Writes::new(places().map(|(_, place)| place));
    let mut replay =
        Replay { program: &program, sizes, writes, written: Vec::new(), ready: SecondaryMap::new() };
    replay.write_all(model.main().inputs())?;
    replay.routine(&program.main)?;
    replay.read_all(model.main().outputs(), &"the end")?;
    Ok(program)
}

fn check_place(value: Value, place: Place, plan: &Plan, sizes: &Sizes) -> Verdict {
    let arena = plan.arenas.iter().find(|arena| arena.device == place.device);
    let width = value.element().and_then(|element| element.width()).unwrap_or(1) as u64;
    let fault = match sizes.bytes(value) {
        None => "has a place, but its size has no bound".to_owned(),
        Some(needed) if needed > place.bytes => format!("needs {needed} bytes, and has {}", place.bytes),
        _ if arena.is_none_or(|arena| place.end() > arena.bytes) => "lies outside its arena".to_owned(),
        _ if place.device != sizes.placement.value(value) => "is in the arena of another device".to_owned(),
        _ if !place.offset.is_multiple_of(width) => "is not aligned for its elements".to_owned(),
        _ => return Ok(()),
    };
    Err(format!("{value} {fault}"))
}

fn holds_only_zeros(value: Value) -> bool {
    let filling = match value.produced_by(Op::ConstantOfShape) {
        Some(fill) if fill.attribute("value").is_none() => return true,
        Some(fill) => fill.attributes().tensor("value"),
        None if value.is_weight() => value.constant(),
        None => None,
    };
    filling.and_then(Tensor::bytes).is_some_and(|bytes| bytes.iter().all(|&byte| byte == 0))
}

impl<'m> Replay<'_, 'm> {
    fn now(&self) -> u32 {
        self.written.len() as u32
    }

    /// Requires that this part of the value's place is as the value left it.
    fn read_part(&self, value: Value, part: Option<Place>, reader: &dyn std::fmt::Display) -> Verdict {
        if value.is_weight() {
            return Ok(());
        }
        let ready = self.ready[value.id()].ok_or_else(|| format!("no step gives {value} before {reader}"))?;
        match part.map_or(0, |part| self.writes.last(part)) {
            time if time <= ready => Ok(()),
            time => {
                Err(format!("{} overwrites {value}, which {reader} needs", self.written[time as usize - 1]))
            }
        }
    }

    fn read_all(
        &self,
        values: impl IntoIterator<Item = Value<'m>>,
        reader: &dyn std::fmt::Display,
    ) -> Verdict {
        values.into_iter().try_for_each(|value| self.read_part(value, self.program.place(value), reader))
    }

    /// Writes values that exist at the same time.
    fn write_all(&mut self, values: impl IntoIterator<Item = Value<'m>>) -> Verdict {
        let first = self.written.len();
        for value in values.into_iter().filter(|value| !value.is_weight()) {
            self.written.push(value);
            self.ready[value.id()] = Some(self.now());
            match self.program.assignment(value) {
                Assignment::Arena(place) => self.writes.record(place, self.now()),
                Assignment::Unplanned => {}
                Assignment::Unlisted => {
                    return Err(format!("{value} has no place, and is not listed as unplanned"));
                }
            }
        }
        self.read_all(self.written[first..].iter().copied(), &"the same step")
    }

    fn adopt(&mut self, values: impl IntoIterator<Item = Value<'m>>) {
        let now = self.now();
        values.into_iter().for_each(|value| self.ready[value.id()] = Some(now));
    }

    fn routine(&mut self, routine: &Routine<'m>) -> Verdict {
        routine.actions.iter().try_for_each(|action| match *action {
            Action::Compute(node) => self.compute(node),
            Action::If(node, ref branches) => self.choose(node, branches),
            Action::Loop { node, ref body, carried } => self.repeat(node, body, carried),
            Action::Copy { result, output } => {
                self.write_all([output])?;
                self.read_all([result], &format_args!("the copy to {output}"))
            }
            Action::Zero { result, output } if holds_only_zeros(result) => {
                self.write_all([output])?;
                let shape = result.producer().and_then(|fill| fill.input(0));
                self.read_all(shape, &format_args!("the zero fill of {output}"))
            }
            Action::Zero { result, output } => {
                Err(format!("{output} is filled with zeros, and {result} is not"))
            }
        })
    }

    fn compute(&mut self, node: Node<'m>) -> Verdict {
        if let Some((whole, parts)) = self.program.shared_view(node) {
            return self.view(node, whole, &parts);
        }
        if matches!(node.op(), Op::Shape | Op::Size) {
            node.inputs().flatten().try_for_each(|input| self.read_part(input, None, &node))?;
            return self.write_all(node.outputs().flatten());
        }
        self.read_all(node.reads(), &node)?;
        let is_unlisted = |value: Value| self.program.assignment(value) == Assignment::Unlisted;
        let is_view = matches!(node.alias(), Some(Alias::View | Alias::SplitView));
        if is_view && node.input(0).is_some_and(is_unlisted) && node.outputs().flatten().all(is_unlisted) {
            self.adopt(node.outputs().flatten());
            return Ok(());
        }
        self.write_all(node.outputs().flatten())?;
        let given_up = self.overwritten(node);
        let is_kept = |&input: &Value| given_up.is_none() || self.program.place(input) != given_up;
        self.read_all(node.reads().filter(is_kept), &node)?;
        let mut others = node.outputs().skip(1).flatten().filter_map(|output| self.program.place(output));
        match given_up.is_some_and(|given_up| others.any(|other| other.overlaps(given_up))) {
            true => Err(format!("a second output of {node} overlaps its input")),
            false => Ok(()),
        }
    }

    /// The place of the input that output 0 is promised to be written over, if it starts there.
    fn overwritten(&self, node: Node) -> Option<Place> {
        let Some(Alias::Overwrites(slot)) = node.alias() else { return None };
        let (target, result) = (node.input(slot as usize)?, node.output(0)?);
        let is_fixed = target.ty().fixed_shape().is_some() && result.ty().fixed_shape().is_some();
        let is_same_size = !is_fixed || self.sizes.bytes(target) == self.sizes.bytes(result);
        let (from, to) = (self.program.place(target)?, self.program.place(result)?);
        (is_same_size && from.offset == to.offset).then_some(from)
    }

    fn view(&mut self, node: Node<'m>, whole: Value<'m>, parts: &[Value<'m>]) -> Verdict {
        // Where the shapes are fixed, nothing needs the operands that give them.
        if node.op() != Op::Concat && parts.iter().any(|part| part.ty().fixed_shape().is_none()) {
            self.read_all(node.inputs().skip(1).flatten(), &node)?;
        }
        let mut start = match node.alias() {
            Some(Alias::View) if parts.len() == 1 => views::start_of(node),
            _ => views::has_consecutive_parts(node).then(|| Dim::from(0)),
        };
        let base = self.program.place(whole).map_or(0, |place| u128::from(place.offset));
        let bits = whole.element().and_then(|element| element.bits()).map_or(0, u128::from);
        for &part in parts {
            let place = self.program.place(part).filter(|place| place.bytes > 0);
            let element = start.as_ref().and_then(|start| self.sizes.fixed(start));
            let bit = element.map(|element| 8 * base + bits * u128::from(element));
            if place.is_some_and(|place| Some(8 * u128::from(place.offset)) != bit) {
                return Err(format!("{part} overlaps {whole}, but not where {node} puts it"));
            }
            self.read_part(if node.op() == Op::Concat { part } else { whole }, place, &node)?;
            start = start.zip(part.ty().count()).map(|(start, count)| start + count);
        }
        self.adopt(node.outputs().flatten());
        Ok(())
    }

    fn choose(&mut self, node: Node<'m>, branches: &[Routine<'m>; 2]) -> Verdict {
        self.read_all(node.inputs().flatten(), &node)?;
        for branch in branches {
            self.routine(branch)?;
            let moved = branch.actions.iter().filter_map(|action| match action {
                Action::Copy { output, .. } | Action::Zero { output, .. } => Some(output.id()),
                _ => None,
            });
            let moved: FxHashSet<ValueId> = moved.collect();
            for (result, output) in exits(branch.graph) {
                let start = |value| self.program.place(value).map(|place| (place.device, place.offset));
                if moved.contains(&output.id()) {
                    self.read_all([output], &node)?;
                } else if start(result).is_some() && start(result) == start(output) {
                    self.read_all([result], &node)?;
                } else {
                    return Err(format!("{result} never gets to the place of {output}"));
                }
            }
        }
        self.read_all(node.captures(), &node)?;
        self.adopt(node.outputs().flatten());
        Ok(())
    }

    fn repeat(&mut self, node: Node<'m>, body: &Routine<'m>, carried: usize) -> Verdict {
        let scans = || node.outputs().skip(carried).flatten();
        self.read_all(node.inputs().flatten(), &node)?;
        self.write_all(scans().chain(body.graph.inputs()))?;
        self.routine(body)?;
        self.read_all(body.graph.outputs().chain(node.captures()), &node)?;
        self.write_all(node.outputs().take(carried).flatten())?;
        self.read_all(scans(), &node)
    }
}
