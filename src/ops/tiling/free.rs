//! Rules for free axes, along which each row of the output comes from one row of the inputs.

use super::piece::Form;
use super::{LARGEST, MIXES_ROWS, Obstacle, Question, Reach, Rule, UNKNOWN_OPERANDS};
use crate::ir::{Dim, Op};
use crate::ops::axis_in;

impl Question<'_> {
    pub(super) fn broadcasting(&self) -> Result<Rule, Obstacle> {
        let cuts = (0..self.call.inputs.len()).map(|slot| self.broadcast_cut(slot));
        Ok(Rule { cuts: cuts.collect::<Result<_, _>>()?, reach: Reach::SAME, form: Form::Same })
    }

    /// The axis of an input whose last axis lines up with the output's, unless it is broadcast there.
    fn broadcast_cut(&self, slot: usize) -> Result<Option<usize>, Obstacle> {
        if self.call.input(slot).is_none() {
            return Ok(None);
        }
        let axis = (self.axis + self.input(slot)?.len()).checked_sub(self.output.len());
        axis.map_or(Ok(None), |axis| self.unless_broadcast(slot, axis))
    }

    fn unless_broadcast(&self, slot: usize, axis: usize) -> Result<Option<usize>, Obstacle> {
        match self.input(slot)?.get(axis) {
            Some(size) if size == self.size() => Ok(Some(axis)),
            Some(size) if *size == 1 => Ok(None),
            _ => Err("an input may or may not be broadcast along the axis"),
        }
    }

    pub(super) fn within_first(&self, axes: usize) -> Result<Rule, Obstacle> {
        if self.axis < axes { Ok(self.along(self.axis)) } else { Err(MIXES_ROWS) }
    }

    /// The operator works along one axis, and treats all others alike.
    pub(super) fn beside_one_axis(&self) -> Result<Rule, Obstacle> {
        let busy = match self.call.op {
            Op::CumSum | Op::CumProd => {
                let given = self.call.constant(1).and_then(|axis| axis.ints()?.pop());
                given.and_then(|axis| axis_in(axis, self.output.len()))
            }
            Op::LpNormalization => self.call.axis(-1),
            _ => self.call.axis(0),
        };
        if busy.ok_or(UNKNOWN_OPERANDS)? == self.axis {
            return Err(MIXES_ROWS);
        }
        Ok(self.free(|slot| (slot == 0 || self.call.op == Op::Concat).then_some(self.axis)))
    }

    /// Before opset 13 it runs over all axes from `axis` on.
    pub(super) fn softmax(&self) -> Result<Rule, Obstacle> {
        match self.call.axis(if self.call.opset < 13 { 1 } else { -1 }).ok_or(UNKNOWN_OPERANDS)? {
            first if self.call.opset < 13 => self.within_first(first),
            axis if axis == self.axis => Err(MIXES_ROWS),
            _ => Ok(self.along(self.axis)),
        }
    }

    pub(super) fn layer_normalization(&self) -> Result<Rule, Obstacle> {
        self.within_first(self.call.axis(-1).ok_or(UNKNOWN_OPERANDS)?)?;
        self.broadcasting()
    }

    pub(super) fn across_channels(&self) -> Result<Rule, Obstacle> {
        let attribute = |name| self.call.attributes.int(name);
        let is_training = self.call.output_count > 1 || attribute("training_mode").is_some_and(|on| on != 0);
        if self.axis == 1 || is_training || attribute("spatial") == Some(0) {
            return Err(MIXES_ROWS);
        }
        Ok(self.along(self.axis))
    }

    pub(super) fn reduction(&self, reduced: Option<Vec<usize>>) -> Result<Rule, Obstacle> {
        let (reduced, rank) = (reduced.ok_or(UNKNOWN_OPERANDS)?, self.input(0)?.len());
        let keeps_axes = rank == self.output.len();
        let source = (0..rank).filter(|axis| keeps_axes || !reduced.contains(axis)).nth(self.axis);
        source.filter(|axis| !reduced.contains(axis)).map(|axis| self.along(axis)).ok_or(MIXES_ROWS)
    }

    /// A matrix product of input 0 and input `right`. Any other input is a scale or a zero point.
    pub(super) fn product(&self, right: usize) -> Result<Rule, Obstacle> {
        let (left_rank, right_rank) = (self.input(0)?.len(), self.input(right)?.len());
        let is_per_column = |slot: usize| match self.call.op {
            Op::MatMulInteger => slot == 3,
            _ => slot == 4 || slot == 5,
        };
        let is_shared = |slot: usize| match self.call.shape(slot) {
            Some(shape) => Dim::product(shape) == 1 || shape.len() == 1 && is_per_column(slot),
            None => self.call.input(slot).is_none(),
        };
        if left_rank < 2 || !(1..self.call.inputs.len()).all(|slot| slot == right || is_shared(slot)) {
            return Err(UNKNOWN_OPERANDS);
        }
        let (left_cut, right_cut) = match self.output.len() - self.axis {
            _ if right_rank < 2 => (Some(self.axis), None),
            1 if self.call.op != Op::MatMul || self.call.constant(right).is_some() => {
                return Err("each piece would need weights of its own");
            }
            1 => (None, Some(right_rank - 1)),
            2 => (Some(left_rank - 2), None),
            _ => (self.broadcast_cut(0)?, self.broadcast_cut(right)?),
        };
        Ok(self.free(|slot| if slot == 0 { left_cut } else { right_cut.filter(|_| slot == right) }))
    }

    pub(super) fn gemm(&self) -> Result<Rule, Obstacle> {
        self.within_first(1)?;
        let is_transposed = self.call.attributes.int("transA").is_some_and(|flag| flag != 0);
        let cuts = [Some(usize::from(is_transposed)), None, self.broadcast_cut(2)?];
        Ok(self.free(|slot| cuts.get(slot).copied().flatten()))
    }

    pub(super) fn einsum(&self) -> Result<Rule, Obstacle> {
        let equation = self.call.attributes.string("equation").unwrap_or_default().replace(' ', "");
        let sides = equation.split_once("->").filter(|_| equation.is_ascii() && !equation.contains('.'));
        let (inputs, output) = sides.ok_or("its equation does not spell out every axis")?;
        let label = output.chars().nth(self.axis).ok_or(UNKNOWN_OPERANDS)?;
        let cut = |(slot, term): (usize, &str)| match (term.find(label), term.rfind(label)) {
            (first, last) if first != last => Err(MIXES_ROWS),
            (axis, _) => axis.map_or(Ok(None), |axis| self.unless_broadcast(slot, axis)),
        };
        let cuts: Vec<_> = inputs.split(',').enumerate().map(cut).collect::<Result<_, _>>()?;
        Ok(self.free(|slot| cuts.get(slot).copied().flatten()))
    }

    pub(super) fn gather(&self) -> Result<Rule, Obstacle> {
        let (gathered, index_rank) = (self.call.axis(0).ok_or(UNKNOWN_OPERANDS)?, self.input(1)?.len());
        Ok(match self.axis.checked_sub(gathered) {
            None => self.along(self.axis),
            Some(axis) if axis < index_rank => self.free(|slot| (slot == 1).then_some(axis)),
            Some(_) => self.along(self.axis + 1 - index_rank),
        })
    }

    pub(super) fn transpose(&self) -> Result<Rule, Obstacle> {
        let source = self.call.permutation().and_then(|permutation| permutation.get(self.axis).copied());
        Ok(self.along(source.ok_or(UNKNOWN_OPERANDS)?))
    }

    /// The axis passes through if an axis of the input has as many elements before it.
    pub(super) fn reshape(&self) -> Result<Rule, Obstacle> {
        const SCATTERS: Obstacle = "it scatters the positions along the axis";
        let (input, outer) = (self.input(0)?, Dim::product(&self.output[..self.axis]));
        let source = (0..input.len()).find(|&axis| input[axis] != 1 && Dim::product(&input[..axis]) == outer);
        let source = source.ok_or(SCATTERS)?;
        let reach = match (self.size().known(), input[source].known()) {
            _ if *self.size() == input[source] => Reach::SAME,
            (Some(after), Some(before @ 1..LARGEST)) => {
                let common = crate::ir::gcd(after, before);
                (common > 1).then(|| Reach::blocks(after / common, before / common)).ok_or(SCATTERS)?
            }
            _ => return Err(SCATTERS),
        };
        let names_axes = matches!(self.call.op, Op::Squeeze | Op::Unsqueeze)
            && self.call.int_list("axes", 1).flatten().is_some_and(|axes| !axes.is_empty());
        let form = if names_axes { Form::Same } else { Form::Reshaped(self.reshape_target(input, source)?) };
        Ok(Rule { reach, form, ..self.along(source) })
    }

    /// A target that needs no shape arithmetic, and that holds for an empty piece too: there a -1 beside
    /// a dimension of 0 would be ambiguous.
    fn reshape_target(&self, input: &[Dim], source: usize) -> Result<Vec<i64>, Obstacle> {
        let entry = |(axis, size): (usize, &Dim)| match size.known() {
            Some(size) => size,
            None if input.get(axis) == Some(size) && (axis == source) == (axis == self.axis) => 0,
            None => -1,
        };
        let target: Vec<i64> = self.output.iter().enumerate().map(entry).collect();
        let open = target.iter().filter(|&&entry| entry <= 0).count();
        if open > 1 && target.contains(&-1) {
            return Err("the shape of its pieces would have to be computed during the run");
        }
        Ok(target)
    }

    pub(super) fn expand(&self) -> Result<Rule, Obstacle> {
        let input = self.input(0)?;
        let given = |axis: usize| input.get((axis + input.len()).checked_sub(self.output.len())?);
        let entry = |(axis, size): (usize, &Dim)| size.known().or((given(axis) == Some(size)).then_some(1));
        let target = self.output.iter().enumerate().map(entry).collect::<Option<_>>();
        let (cut, form) = (self.broadcast_cut(0)?, Form::Expanded(target.ok_or(UNKNOWN_OPERANDS)?));
        Ok(Rule { form, ..self.free(|slot| cut.filter(|_| slot == 0)) })
    }
}
