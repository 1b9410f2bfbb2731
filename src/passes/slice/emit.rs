//! Writes a region's nodes for their parts, with a cut wherever a value holds more rows than its reader needs.

use rustc_hash::FxHashMap;

use super::demand::{Demand, Rows};
use super::region::Region;
use super::step::{Change, Step, dequantizer, passes_cache_on};
use super::wanted;
use crate::edit::{Cut, NodeRef, Patch, Wire};
use crate::ir::{Attributes, NodeSpec, Op, Value, ValueId};
use crate::ops::tiling::{PartialNode, tiled_outputs};

/// What stands for a value of the region.
#[derive(Clone)]
struct Part {
    wire: Wire,
    rows: Rows,
    /// See [`Change::GivesExcess`]. The rows are carried along, and cut off only where two values meet.
    has_excess: bool,
}

struct Emitter {
    patch: Patch,
    parts: FxHashMap<ValueId, Part>,
    cuts: FxHashMap<(ValueId, usize, Rows), Wire>,
}

/// The patch, and what takes the place of each of the region's ends.
pub(super) fn patch(region: &Region) -> Option<(Patch, Vec<Wire>)> {
    let patch = Patch::new(region.source.graph());
    let mut emitter = Emitter { patch, parts: FxHashMap::default(), cuts: FxHashMap::default() };
    region.steps.iter().try_for_each(|step| emitter.step(step))?;
    let part = emitter.exactly(region.source, &region.wanted)?;
    let (mut patch, mut results) = (emitter.patch, Vec::new());
    for &end in &region.ends {
        let result = wanted::take(&mut patch, end, part, &region.wanted)?;
        patch.redirect(end.output(0)?, result);
        results.push(result);
    }
    Some((patch, results))
}

impl Emitter {
    fn step(&mut self, step: &Step) -> Option<()> {
        let node = step.node;
        let mut inputs: Vec<Option<Wire>> = node.inputs().map(|input| input.map(Wire::from)).collect();
        let mut has_excess = matches!(step.change, Change::GivesExcess);
        let takes_excess =
            step.needs.len() == 1 && matches!(step.change, Change::Nothing | Change::GivesExcess);
        for (slot, need) in &step.needs {
            let input = node.input(*slot)?;
            inputs[*slot] = Some(match self.parts.get(&input.id()) {
                Some(part) if takes_excess && part.has_excess => {
                    has_excess = true;
                    part.wire
                }
                _ => self.exactly(input, need)?,
            });
        }
        let outputs: Vec<Wire> = match &step.change {
            Change::Reshape(target) => vec![target.emit(&mut self.patch, node, inputs[0]?, &step.gives)?],
            Change::Partial(partial) => self.partial(step, partial, inputs),
            Change::Nothing | Change::GivesExcess => {
                let new = self.patch.rebuild(node, inputs);
                self.pass_cache_on(step, new);
                (0..tiled_outputs(node).count()).map(|slot| new.output(slot)).collect()
            }
        };
        for (output, wire) in node.outputs().zip(outputs) {
            let part = Part { wire, rows: step.gives.rows.clone(), has_excess };
            self.parts.extend(output.map(|output| (output.id(), part)));
        }
        Some(())
    }

    fn partial(&mut self, step: &Step, partial: &PartialNode, inputs: Vec<Option<Wire>>) -> Vec<Wire> {
        let (node, axis) = (step.node, step.gives.axis);
        let (name, notes) = (node.name().clone(), node.spec().notes.clone());
        let spec = NodeSpec { name, notes, ..NodeSpec::new(partial.op, partial.attributes.clone()) };
        self.patch.replace(node);
        let new = self.patch.add_with_constants(spec, inputs, partial.operands.clone());
        self.pass_cache_on(step, new);
        let count = tiled_outputs(node).count();
        self.patch.set_output_count(new, count);
        let cropped = |slot| match &partial.crop {
            Some(rows) => {
                self.patch.slice(new.output(slot), &[Cut { axis, start: rows.start, end: rows.end, step: 1 }])
            }
            None => new.output(slot),
        };
        (0..count).map(cropped).collect()
    }

    fn pass_cache_on(&mut self, step: &Step, new: NodeRef) {
        if passes_cache_on(step.node) {
            for (slot, output) in step.node.outputs().enumerate().skip(1) {
                output.into_iter().for_each(|output| self.patch.redirect(output, new.output(slot)));
            }
        }
    }

    /// Just these rows of the value.
    fn exactly(&mut self, value: Value, need: &Demand) -> Option<Wire> {
        let part = self.parts.get(&value.id()).cloned();
        if let Some(part) = &part
            && part.rows == need.rows
            && !part.has_excess
        {
            return Some(part.wire);
        }
        let key = (value.id(), need.axis, need.rows.clone());
        if let Some(&cut) = self.cuts.get(&key) {
            return Some(cut);
        }
        let cut = match (dequantizer(value, need.axis), part) {
            (Some(node), _) => {
                let mut inputs: Vec<Option<Wire>> =
                    node.inputs().map(|input| input.map(Wire::from)).collect();
                inputs[0] = Some(self.exactly(node.input(0)?, need)?);
                self.patch.rebuild(node, inputs).output(0)
            }
            (None, Some(Part { wire, rows: Rows::Range(held), .. })) => self.cut(wire, need, held.start),
            (None, Some(part)) => self.cut(part.wire, need, 0),
            (None, None) => self.cut(value.into(), need, 0),
        };
        self.cuts.insert(key, cut);
        Some(cut)
    }

    /// `first` is the row at which `data` starts.
    fn cut(&mut self, data: Wire, need: &Demand, first: i64) -> Wire {
        let (start, end) = match &need.rows {
            Rows::Range(rows) => (rows.start - first, rows.end - first),
            Rows::First(most) => (0, *most),
            Rows::Last(most) => (-most, i64::MAX),
            Rows::Picked(rows) => {
                let rows = self.patch.add_ints(rows.to_vec());
                return self.patch.add(
                    Op::Gather,
                    [data, rows],
                    Attributes::default().with("axis", need.axis as i64),
                );
            }
        };
        self.patch.slice(data, &[Cut { axis: need.axis, start, end, step: 1 }])
    }
}
