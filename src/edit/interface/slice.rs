//! Makes an output a part of itself, as NumPy would index it. The `slice` pass then moves the cut.

use super::ends::{change_of_type, stated_type};
use crate::edit::{Cut, Editor, Patch, Wire, infer_types};
use crate::error::{Error, Location, Result, listing};
use crate::ir::{Attributes, DeclaredDim, DeclaredSize, Dim, Model, Op, Tensor, Text, Value, ValueId};
use crate::ops::{SliceAxis, axis_in};
use crate::options::{Index, OutputSlice};

impl Model {
    /// Applies the slices one after another. Returns a sentence for each.
    pub(crate) fn slice_outputs(&mut self, slices: &[String]) -> Result<Vec<String>> {
        let mut notes = Vec::new();
        for text in slices {
            let slice: OutputSlice =
                text.parse().map_err(|cause| Error::invalid(Location::NOWHERE, cause))?;
            self.clear_aliases();
            self.remove_shadowing();
            let output = self.sliced_output(slice.output.as_deref())?;
            let (id, at, ty) = (output.id(), output.location(), output.ty().clone());
            let fault = |cause| Error::unmet(at, format!("the output is {ty}, and {cause}"));
            let new = Editor::keeping_values(self).slice_output(id, &slice.indices).map_err(fault)?;
            infer_types(self);
            notes.push(change_of_type("output", self.value(new), &ty) + &format!(": {}.", text.trim()));
        }
        Ok(notes)
    }

    fn sliced_output(&self, name: Option<&str>) -> Result<Value<'_>> {
        let outputs: Vec<Value> = self.main().outputs().collect();
        match (name, &outputs[..]) {
            (Some(name), _) => self.main_output(name),
            (None, &[only]) => Ok(only),
            (None, _) => {
                let names: Vec<&Text> = outputs.iter().map(|output| output.name()).collect();
                let cause = format!("the slice names no output; the model's outputs are {}", listing(&names));
                Err(Error::unmet(Location::NOWHERE, cause))
            }
        }
    }
}

impl Editor<'_> {
    /// Gives the new output. An error completes "the output is float[1,3], and".
    fn slice_output(&mut self, id: ValueId, indices: &[Index]) -> Result<ValueId, String> {
        let output = self.model.value(id);
        let shape = output.shape().ok_or("only a tensor of known rank can be sliced")?;
        let mut ty = stated_type(output).ok_or("its type is unknown")?;
        let indices = spelt_out(indices, shape.len())?;
        let by_axis: Vec<&Index> = indices.iter().filter(|index| **index != Index::NewAxis).collect();
        for (axis, (index, size)) in by_axis.iter().zip(shape).enumerate() {
            require_within(index, axis, size)?;
        }

        let mut patch = Patch::new(self.model.main());
        let ranges = take_ranges(&mut patch, output.into(), &by_axis, shape);
        let mut wire = take_positions(&mut patch, ranges, &by_axis);
        let kept = indices.iter().filter(|index| !matches!(index, Index::At(_)));
        let new_axes: Vec<usize> =
            kept.enumerate().filter(|(_, index)| **index == Index::NewAxis).map(|(axis, _)| axis).collect();
        if !new_axes.is_empty() {
            wire = patch.unsqueeze(wire, &new_axes);
        }
        patch.name_from(0, output.name());
        let slot = self.model.main().outputs().position(|other| other == output).unwrap_or_default();
        let new =
            self.replace_output(slot, patch, wire).map_err(|error| format!("cannot be sliced: {error}"))?;

        if let Some(dims) = ty.dims_mut() {
            *dims = declared_part(dims, &indices, self.model.value(new).shape().unwrap_or_default());
        }
        self.set_declared_type(new, Some(ty));
        Ok(new)
    }
}

/// The indices with one for each axis, and the new axes between them.
fn spelt_out(indices: &[Index], rank: usize) -> Result<Vec<Index>, String> {
    let given = indices.iter().filter(|index| !matches!(index, Index::NewAxis | Index::Ellipsis)).count();
    let left = rank.checked_sub(given).ok_or(format!("has {rank} axes, where the slice indexes {given}"))?;
    let (before, after) = match indices.iter().position(|index| *index == Index::Ellipsis) {
        Some(ellipsis) => (&indices[..ellipsis], &indices[ellipsis + 1..]),
        None => (indices, &[][..]),
    };
    Ok([before, &vec![Index::WHOLE; left], after].concat())
}

fn require_within(index: &Index, axis: usize, size: &Dim) -> Result<(), String> {
    let positions = match index {
        Index::At(position) => std::slice::from_ref(position),
        Index::List(positions) => positions,
        Index::Range { .. } if *index != Index::WHOLE && keeps_nothing(index, size) => {
            return Err(format!("the slice keeps nothing of axis {axis}"));
        }
        _ => &[],
    };
    let is_outside =
        |position: &&i64| size.size().is_some_and(|size| axis_in(**position, size as usize).is_none());
    match positions.iter().find(is_outside) {
        Some(position) => Err(format!("axis {axis} has no position {position}")),
        None => Ok(()),
    }
}

fn keeps_nothing(index: &Index, size: &Dim) -> bool {
    forward_cut(index, 0).is_some_and(|(cut, _)| SliceAxis::from(cut).range(size).count == 0)
}

/// A range as a cut with a positive step, and whether that is of the reversed axis.
///
/// ONNX and NumPy agree on all such cuts. With a negative step they clamp the limits differently.
fn forward_cut(index: &Index, axis: usize) -> Option<(Cut, bool)> {
    let Index::Range { start, end, step } = *index else { return None };
    let seen = |position: i64| if step < 0 { -1 - position } else { position };
    let (start, end) = (start.map_or(0, seen), end.map_or(i64::MAX, seen));
    Some((Cut { axis, start, end, step: step.saturating_abs() }, step < 0))
}

fn take_ranges(patch: &mut Patch, mut wire: Wire, by_axis: &[&Index], shape: &[Dim]) -> Wire {
    let (mut reversals, mut cuts) = (Vec::new(), Vec::new());
    for (axis, index) in by_axis.iter().enumerate() {
        let Some((cut, is_reversed)) = forward_cut(index, axis) else { continue };
        if is_reversed {
            reversals.push(Cut { axis, start: -1, end: i64::MIN, step: -1 });
        }
        if cut.step > 1
            || SliceAxis::from(cut).range(&shape[axis]).count != shape[axis] && **index != Index::WHOLE
        {
            cuts.push(cut);
        }
    }
    for cuts in [reversals, cuts].iter().filter(|cuts| !cuts.is_empty()) {
        wire = patch.slice(wire, cuts);
    }
    wire
}

/// The last axis comes first, so that an axis that goes moves none that is still to come.
fn take_positions(patch: &mut Patch, mut wire: Wire, by_axis: &[&Index]) -> Wire {
    for (axis, index) in by_axis.iter().enumerate().rev() {
        let positions = match index {
            Index::At(position) => patch.add_constant(Tensor::scalar(*position)),
            Index::List(positions) => patch.add_ints(positions.clone()),
            _ => continue,
        };
        wire = patch.add(Op::Gather, [wire, positions], Attributes::default().with("axis", axis as i64));
    }
    wire
}

/// A whole axis keeps the name that it had. The others get their inferred size, or none.
fn declared_part(whole: &[DeclaredDim], indices: &[Index], inferred: &[Dim]) -> Vec<DeclaredDim> {
    let (mut whole, mut part) = (whole.iter(), Vec::new());
    for index in indices {
        let old = if *index == Index::NewAxis { None } else { whole.next() };
        let size = inferred.get(part.len()).and_then(Dim::known);
        match (index, old) {
            (Index::At(_), _) => {}
            (&Index::WHOLE, Some(old)) if old.size != DeclaredSize::Open => part.push(old.clone()),
            _ => part.push(size.map_or(DeclaredSize::Open, DeclaredSize::Number).into()),
        }
    }
    part
}
