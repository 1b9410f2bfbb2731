//! Follows each feature of a head back through the nodes that compute it.
//!
//! Exporters write one rotation in many ways: by slices or splits, with further axes, in two products or four.
//! So no pattern is matched. A tensor is taken as rows, whose leading axes stay as they are, and each place in a
//! row is a lane. Following the lanes gives what each is made of, in whatever way it was written:
//!
//! ```text
//! x * cos + Concat(-x[2:], x[:2]) * sin      lane 0:  x0 * cos0 - x2 * sin0
//!                                            lane 1:  x1 * cos1 - x3 * sin1
//!                                            lane 2:  x2 * cos2 + x0 * sin2
//!                                            lane 3:  x3 * cos3 + x1 * sin3
//! ```

use smallvec::{SmallVec, smallvec};

use super::sizes::usual_shape;
use crate::edit::{Patch, Wire};
use crate::ir::strided::{self, Axis};
use crate::ir::{Def, Dim, Graph, Node, Op, Tensor, Value};
use crate::ops::forms::{Form, Slice, Split};
use crate::ops::{Call, SliceAxis, axis_in};
use crate::passes::rules::moves::is_reshaping;

/// Longer rows are not followed.
const MOST_LANES: u64 = 1 << 11;
/// How many values one search looks at.
const MOST_VALUES: usize = 96;

/// A tensor whose first axes number its rows. The others have fixed sizes, and make up a row.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Rows<'m> {
    pub value: Value<'m>,
    pub leading: usize,
}

impl<'m> Rows<'m> {
    /// Rows along the last axis.
    pub fn along_last(value: Value<'m>) -> Option<Self> {
        Some(Rows { value, leading: value.rank()?.checked_sub(1)? })
    }

    pub fn leading_sizes(self) -> Option<Vec<Dim>> {
        Some(usual_shape(self.value)?.get(..self.leading)?.to_vec())
    }

    pub fn row_sizes(self) -> Option<Vec<u64>> {
        let sizes: Vec<u64> =
            self.value.shape()?.get(self.leading..)?.iter().map(Dim::size).collect::<Option<_>>()?;
        (1..=MOST_LANES).contains(&Tensor::count_of(&sizes)?).then_some(sizes)
    }

    pub fn width(self) -> Option<usize> {
        Some(self.row_sizes()?.iter().product::<u64>() as usize)
    }

    /// The value with one axis for a row.
    pub fn emit_flat(self, patch: &mut Patch) -> Option<Wire> {
        if self.row_sizes()?.len() == 1 {
            return Some(self.value.into());
        }
        Some(self.emit_with_row(patch, self.value.into(), &[self.width()? as u64]))
    }

    /// Gives data with one axis for a row the shape that this value has.
    pub fn emit_unflattened(self, patch: &mut Patch, data: Wire) -> Option<Wire> {
        let sizes = self.row_sizes()?;
        Some(if sizes.len() == 1 { data } else { self.emit_with_row(patch, data, &sizes) })
    }

    fn emit_with_row(self, patch: &mut Patch, data: Wire, sizes: &[u64]) -> Wire {
        let mut target = vec![0; self.leading];
        target.extend(sizes.iter().map(|&size| size as i64));
        patch.reshape(data, &target)
    }
}

/// One place in the rows of a tensor that is followed no further.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Element<'m> {
    pub source: Rows<'m>,
    pub index: usize,
}

/// A product of one element or two.
#[derive(Clone)]
pub(super) struct Term<'m> {
    pub is_negated: bool,
    pub factors: SmallVec<[Element<'m>; 2]>,
}

/// A sum of one term or two.
pub(super) type Lane<'m> = SmallVec<[Term<'m>; 2]>;

/// What the lanes are expected to be. Below that, arithmetic is not looked into.
#[derive(Clone, Copy, PartialEq)]
enum Level {
    Sum,
    Product,
    Element,
}

pub(super) struct Tracer<'m> {
    graph: Graph<'m>,
    values_left: usize,
    /// The nodes that the lanes went through.
    pub nodes: Vec<Node<'m>>,
    /// The tensors on the way that hold just elements, nearest first.
    pub holders: Vec<(Rows<'m>, Vec<Element<'m>>)>,
}

impl<'m> Tracer<'m> {
    pub fn new(graph: Graph<'m>) -> Self {
        Tracer { graph, values_left: MOST_VALUES, nodes: Vec::new(), holders: Vec::new() }
    }

    /// The lanes, if each is a sum of two products of two elements.
    pub fn sums(&mut self, rows: Rows<'m>) -> Option<Vec<Lane<'m>>> {
        self.lanes(rows, Level::Sum)
    }

    /// Where the lanes were before they were moved, unless one was negated.
    pub fn elements(&mut self, rows: Rows<'m>) -> Option<Vec<Element<'m>>> {
        as_elements(&self.lanes(rows, Level::Element)?)
    }

    fn lanes(&mut self, rows: Rows<'m>, level: Level) -> Option<Vec<Lane<'m>>> {
        self.values_left = self.values_left.checked_sub(1)?;
        let first_holder = self.holders.len();
        let lanes = self.follow(rows, level)?;
        if let Some(elements) = as_elements(&lanes) {
            self.holders.insert(first_holder, (rows, elements));
        }
        Some(lanes)
    }

    fn follow(&mut self, rows: Rows<'m>, level: Level) -> Option<Vec<Lane<'m>>> {
        let Some(node) = rows.value.producer().filter(|node| node.graph() == self.graph) else {
            return own_lanes(rows, level);
        };
        let lanes = match (node.op(), level) {
            (Op::Neg, _) => self.operand(rows, 0, level)?.into_iter().map(negated).collect(),
            (op @ (Op::Add | Op::Sub), Level::Sum) => {
                let (left, right) =
                    (self.operand(rows, 0, Level::Product)?, self.operand(rows, 1, Level::Product)?);
                let signed = right.into_iter().map(|lane| if op == Op::Sub { negated(lane) } else { lane });
                left.into_iter().zip(signed).map(|(a, b)| a.into_iter().chain(b).collect()).collect()
            }
            (Op::Mul, Level::Product) => {
                let (left, right) =
                    (self.operand(rows, 0, Level::Element)?, self.operand(rows, 1, Level::Element)?);
                left.iter().zip(&right).map(|(a, b)| smallvec![product(&a[0], &b[0])]).collect()
            }
            _ => {
                let Some((inputs, places)) = moves(node, rows) else { return own_lanes(rows, level) };
                let mut all = Vec::new();
                for input in inputs {
                    all.extend(self.lanes(input, level)?);
                }
                places.into_iter().map(|place| all.get(place).cloned()).collect::<Option<_>>()?
            }
        };
        if !self.nodes.contains(&node) {
            self.nodes.push(node);
        }
        Some(lanes)
    }

    /// The lanes of an elementwise node's operand, broadcast to those of its result.
    fn operand(&mut self, result: Rows<'m>, slot: usize, level: Level) -> Option<Vec<Lane<'m>>> {
        let value = result.value.producer()?.input(slot)?;
        let missing_axes = result.value.rank()?.checked_sub(value.rank()?)?;
        let operand = Rows { value, leading: result.leading.checked_sub(missing_axes)? };
        let lanes = self.lanes(operand, level)?;
        let places = strided::broadcast_places(&operand.row_sizes()?, &result.row_sizes()?)?;
        Some(places.into_iter().map(|place| lanes[place].clone()).collect())
    }
}

fn own_lanes(source: Rows<'_>, level: Level) -> Option<Vec<Lane<'_>>> {
    if level != Level::Element {
        return None;
    }
    let lane = |index| smallvec![Term { is_negated: false, factors: smallvec![Element { source, index }] }];
    Some((0..source.width()?).map(lane).collect())
}

fn as_elements<'m>(lanes: &[Lane<'m>]) -> Option<Vec<Element<'m>>> {
    let element = |lane: &Lane<'m>| match lane.as_slice() {
        [Term { is_negated: false, factors }] if factors.len() == 1 => Some(factors[0]),
        _ => None,
    };
    lanes.iter().map(element).collect()
}

fn negated(mut lane: Lane) -> Lane {
    lane.iter_mut().for_each(|term| term.is_negated = !term.is_negated);
    lane
}

fn product<'m>(a: &Term<'m>, b: &Term<'m>) -> Term<'m> {
    Term {
        is_negated: a.is_negated != b.is_negated,
        factors: a.factors.iter().chain(&b.factors).copied().collect(),
    }
}

/// If the node only moves elements within rows: the tensors that it reads, and for each lane of the result its
/// place among all of theirs.
fn moves<'m>(node: Node<'m>, result: Rows<'m>) -> Option<(Vec<Rows<'m>>, Vec<usize>)> {
    let is_picking =
        matches!(node.op(), Op::Concat | Op::Expand | Op::Gather | Op::Slice | Op::Split | Op::Tile);
    if !is_picking && !is_reshaping(node) {
        return None;
    }
    let leading = result.leading;
    let count = if node.op() == Op::Concat { node.inputs().len() } else { 1 };
    let inputs = node.inputs().take(count).map(|value| Some(Rows { value: value?, leading }));
    let inputs: Vec<Rows> = inputs.collect::<Option<_>>()?;
    let leading_sizes = result.leading_sizes()?;
    if inputs.is_empty() || inputs.iter().any(|input| input.leading_sizes().as_ref() != Some(&leading_sizes))
    {
        return None;
    }
    let (from, to) = (inputs[0].row_sizes()?, result.row_sizes()?);
    let row_axis = |axis: usize| axis.checked_sub(leading);
    let places = match node.op() {
        Op::Concat => joined(&inputs, row_axis(Call::of(node).axis(0)?)?)?,
        Op::Expand | Op::Tile => repeated(&from, &to)?,
        Op::Gather => gathered(&from, row_axis(Call::of(node).axis(0)?)?, &node.input(1)?.ints()?)?,
        Op::Slice => {
            let cut = |slice: SliceAxis| {
                let axis = row_axis(slice.axis)?;
                Some((axis, slice.range(&(from[axis] as i64).into()).first.size()?, slice.step))
            };
            sliced(&from, &to, &Slice::of(node)?.axes.into_iter().map(cut).collect::<Option<Vec<_>>>()?)?
        }
        Op::Split => {
            let (Split { axis, sizes }, &Def::Node(_, slot)) = (Split::of(node)?, result.value.def()) else {
                return None;
            };
            sliced(&from, &to, &[(row_axis(axis)?, Dim::sum(sizes.get(..slot as usize)?).size()?, 1)])?
        }
        _ => (0..inputs[0].width()?).collect(),
    };
    (places.len() == result.width()?).then_some((inputs, places))
}

fn joined(parts: &[Rows], axis: usize) -> Option<Vec<usize>> {
    let runs = parts[0].row_sizes()?[..axis].iter().product::<u64>() as usize;
    let widths: Vec<usize> = parts.iter().map(|part| part.width()).collect::<Option<_>>()?;
    let mut places = Vec::new();
    for run in 0..runs {
        let mut start = 0;
        for width in &widths {
            let length = width / runs;
            places.extend((0..length).map(|index| start + run * length + index));
            start += width;
        }
    }
    Some(places)
}

fn repeated(from: &[u64], to: &[u64]) -> Option<Vec<usize>> {
    if from.len() != to.len() {
        return None;
    }
    let copies =
        |(axis, &size): (Axis, &u64)| [Axis { length: size as usize / axis.length, stride: 0 }, axis];
    let axes: Vec<Axis> = strided::row_major(from).into_iter().zip(to).flat_map(copies).collect();
    Some(strided::places(0, &axes).collect())
}

fn gathered(from: &[u64], axis: usize, indices: &[i64]) -> Option<Vec<usize>> {
    let count = |sizes: &[u64]| sizes.iter().product::<u64>() as usize;
    let (runs, size, length) = (count(&from[..axis]), from[axis] as usize, count(&from[axis + 1..]));
    let mut places = Vec::new();
    for run in 0..runs {
        for &index in indices {
            let start = (run * size + axis_in(index, size)?) * length;
            places.extend(start..start + length);
        }
    }
    Some(places)
}

/// Each cut is an axis, its first index and its step.
fn sliced(from: &[u64], to: &[u64], cuts: &[(usize, u64, i64)]) -> Option<Vec<usize>> {
    let (mut first, mut axes) = (0, strided::row_major(from));
    for &(axis, start, step) in cuts {
        let stride = axes[axis].stride;
        first += start as usize * stride as usize;
        let step = if to[axis] == 1 { 1 } else { step as isize };
        axes[axis] = Axis { length: to[axis] as usize, stride: stride.checked_mul(step)? };
    }
    Some(strided::places(first, &axes).collect())
}
