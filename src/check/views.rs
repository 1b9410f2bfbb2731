//! The checkers' own proof that a view is one range of its source.
//!
//! A view walks through its source in nested loops, one for each axis. It is one range if, leaving out the
//! loops of at most one trip, they are the source's own innermost axes in order, each with a step of 1, and all
//! but the outermost go through their whole axis.
//!
//! ```text
//! source[2, 4, 1, 3]      [1:2, 1:3, :, :]    loops: axis 1 (2 of 4), axis 3 (whole)     one range
//!                         [:,   1:3, :, :]    loops: axis 0, axis 1 (2 of 4), axis 3     axis 1 is not whole
//! ```

use crate::ir::{Dim, Node, Op, Value};
use crate::ops::Call;
use crate::ops::forms::{Form, Pad, Slice};

/// A `Gather` with more indices than this is not examined, so that large weights stay untouched.
const MOST_INDICES: u64 = 1 << 16;

/// One loop of the walk: `count` elements of an axis of the source, from `first` on.
struct Run {
    axis: usize,
    first: Dim,
    count: Dim,
    step: i64,
}

/// The element of input 0 at which output 0 starts, if output 0 is proved to be one range of it.
pub(crate) fn start_of(node: Node) -> Option<Dim> {
    let source = node.input(0)?;
    source.element()?;
    if !matches!(node.op(), Op::Slice | Op::Gather | Op::Transpose) {
        return gives_its_input(node, source, node.output(0)?).then(|| Dim::from(0));
    }
    let shape = source.shape()?;
    let runs = walk(node, shape)?;
    if !is_contiguous(&runs, shape) {
        return None;
    }
    let mut start = Dim::from(0);
    for run in runs.iter().filter(|run| run.count != shape[run.axis] && run.first != 0) {
        start = start + &run.first * Dim::product(&shape[run.axis + 1..]);
    }
    (!start.is_unknown()).then_some(start)
}

/// Whether the outputs of a `Split`, or the inputs of a `Concat`, follow one another in the whole.
pub(crate) fn has_consecutive_parts(node: Node) -> bool {
    let part_count = match node.op() {
        Op::Split => node.outputs().len(),
        Op::Concat => node.inputs().len(),
        _ => return false,
    };
    if part_count == 1 {
        return true;
    }
    let whole = if node.op() == Op::Split { node.input(0) } else { node.output(0) };
    // The parts and the whole agree on the other axes, so the shape of either may give the proof.
    [whole, node.input(0)].into_iter().flatten().filter_map(Value::shape).any(|shape| {
        let axis = node.attributes().int("axis").unwrap_or(0);
        let outer = from_front(axis, shape.len()).map(|axis| &shape[..axis]);
        outer.is_some_and(|outer| !outer.iter().any(may_repeat))
    })
}

/// The loops, outermost first.
fn walk(node: Node, shape: &[Dim]) -> Option<Vec<Run>> {
    let whole = |axis: usize| Run { axis, first: 0.into(), count: shape[axis].clone(), step: 1 };
    if node.op() == Op::Transpose {
        return Some(Call::of(node).permutation()?.into_iter().map(whole).collect());
    }
    let mut runs: Vec<Run> = (0..shape.len()).map(whole).collect();
    if node.op() == Op::Gather {
        let axis = from_front(node.attributes().int("axis").unwrap_or(0), shape.len())?;
        runs[axis] = run_of_indices(node.input(1)?, axis, &shape[axis])?;
        return Some(runs);
    }
    for slice in Slice::of(node)?.axes {
        let taken = slice.range(shape.get(slice.axis)?);
        runs[slice.axis] = Run { axis: slice.axis, first: taken.first, count: taken.count, step: slice.step };
    }
    Some(runs)
}

fn run_of_indices(indices: Value, axis: usize, size: &Dim) -> Option<Run> {
    if indices.ty().count()?.size()? > MOST_INDICES {
        return None;
    }
    let indices = indices.facts().elements()?;
    let position = |index: &Dim| match index.known() {
        Some(negative @ ..0) => Some(size + negative),
        _ => Dim::from(0).is_at_most(index).then(|| index.clone()),
    };
    let (first, count) = (position(indices.first()?)?, indices.len() as i64);
    for (index, distance) in indices.iter().zip(0i64..) {
        if position(index)? != &first + distance {
            return None;
        }
    }
    let is_outside = first.is_at_most(&(-1).into()) || size.is_at_most(&(&first + (count - 1)));
    (!is_outside).then(|| Run { axis, first, count: count.into(), step: 1 })
}

fn is_contiguous(runs: &[Run], shape: &[Dim]) -> bool {
    // The axes from here on are gone through whole.
    let mut whole_from = shape.len();
    for run in runs.iter().rev().filter(|run| may_repeat(&run.count)) {
        let Some(skipped) = shape.get(run.axis + 1..whole_from) else { return false };
        if run.step != 1 || skipped.iter().any(may_repeat) {
            return false;
        }
        // After a partial axis, no loop further out can follow on.
        whole_from = if run.count == shape[run.axis] { run.axis } else { 0 };
    }
    true
}

/// Whether the result has the bytes of the source, for an operator that does not select.
fn gives_its_input(node: Node, source: Value, result: Value) -> bool {
    match node.op() {
        Op::Identity | Op::Reshape | Op::Flatten | Op::Squeeze | Op::Unsqueeze => true,
        Op::Cast | Op::CastLike => result.element() == source.element(),
        Op::Expand | Op::Tile => source.ty().count().is_some_and(|count| result.ty().count() == Some(count)),
        Op::Sum | Op::Max | Op::Min | Op::Mean => node.inputs().len() == 1,
        Op::Pad => Pad::of(node)
            .is_some_and(|pad| pad.amounts.iter().all(|(before, after)| *before == 0 && *after == 0)),
        Op::Dropout => {
            let is_inference = node.input(2).is_none_or(|training| training.ints() == Some(vec![0]));
            is_inference && node.outputs().len() == 1
        }
        _ => false,
    }
}

fn may_repeat(count: &Dim) -> bool {
    !count.is_at_most(&1.into())
}

fn from_front(axis: i64, rank: usize) -> Option<usize> {
    let axis = if axis < 0 { axis + rank as i64 } else { axis };
    (0..rank as i64).contains(&axis).then_some(axis as usize)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ir::Model;
    use crate::ops;

    /// The source holds its own positions, so the kernel's result shows which elements a view takes.
    fn assert_proved_exactly_if_true(dims: [i64; 3], operands: &str, call: &str) {
        let positions: Vec<String> = (0..dims.iter().product()).map(|at: i64| at.to_string()).collect();
        let text = format!(
            r#"<ir_version: 10, opset_import: ["": 18]> g () => (y)
            <int64{dims:?} x = {{{}}} {operands}> {{ y = {call} }}"#,
            positions.join(",")
        );
        let model = Model::parse(&text).unwrap();
        let node = model.main().last_node().unwrap();
        let Some(results) = ops::evaluate(&Call::of(node), u64::MAX) else { return };
        let taken = results[0].ints().unwrap();
        let Some(&first) = taken.first() else { return };
        let is_range = taken.iter().zip(first..).all(|(&position, expected)| position == expected);
        let truth = is_range.then(|| Dim::from(first));
        assert_eq!(start_of(node), truth, "the checker, on {text}");
        assert_eq!(Call::of(node).view_offset(), truth, "the pass, on {text}");
    }

    #[test]
    fn the_checker_and_the_pass_agree_with_the_kernels() {
        let cuts = [(0, 9, 1), (1, 2, 1), (1, 9, 1), (0, 9, 2), (-1, -9, -1)];
        for dims in [[2, 3, 2], [1, 3, 2], [3, 1, 3], [2, 3, 1]] {
            for number in 0..cuts.len().pow(3) {
                let chosen = [number / 25, number / 5 % 5, number % 5].map(|index| cuts[index]);
                let [(a, b, c), (d, e, f), (g, h, i)] = chosen;
                let operands = format!(
                    ", int64[3] starts = {{{a},{d},{g}}}, int64[3] ends = {{{b},{e},{h}}}, \
                     int64[3] steps = {{{c},{f},{i}}}"
                );
                assert_proved_exactly_if_true(dims, &operands, r#"Slice(x, starts, ends, "", steps)"#);
            }
            for perm in [[0, 1, 2], [0, 2, 1], [1, 0, 2], [1, 2, 0], [2, 0, 1], [2, 1, 0]] {
                assert_proved_exactly_if_true(dims, "", &format!("Transpose<perm = {perm:?}>(x)"));
            }
            for indices in
                ["int64 i = {-1}", "int64[2] i = {0,1}", "int64[2] i = {1,0}", "int64[1,2] i = {1,-1}"]
            {
                for axis in -1..2 {
                    let call = format!("Gather<axis = {axis}>(x, i)");
                    assert_proved_exactly_if_true(dims, &format!(", {indices}"), &call);
                }
            }
        }
    }
}
