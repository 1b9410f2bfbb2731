//! Sees a tensor as zeros with pieces laid on them, and builds such a tensor from `Pad`s and a `Concat`.

use super::pads::growth;
use crate::edit::{Patch, Wire};
use crate::ir::{Dim, Graph, Node, Op, Value};
use crate::ops::Call;

/// How many nodes one reading looks through. What lies behind them counts as one piece.
const MOST_STEPS: usize = 48;

/// A box within a tensor.
#[derive(Clone)]
pub(super) struct Region {
    pub start: Vec<i64>,
    pub shape: Vec<Dim>,
}

impl Region {
    pub fn whole(shape: &[Dim]) -> Self {
        Region { start: vec![0; shape.len()], shape: shape.to_vec() }
    }

    /// The same box in a tensor that is transposed by `order`.
    pub fn transposed(&self, order: &[usize]) -> Self {
        let start = order.iter().map(|&axis| self.start[axis]).collect();
        Region { start, shape: order.iter().map(|&axis| self.shape[axis].clone()).collect() }
    }

    fn end(&self, axis: usize) -> Dim {
        &self.shape[axis] + self.start[axis]
    }

    fn precedes(&self, other: &Region, axis: usize) -> bool {
        self.end(axis).is_at_most(&other.start[axis].into())
    }

    fn is_apart_from(&self, other: &Region) -> bool {
        (0..self.start.len()).any(|axis| self.precedes(other, axis) || other.precedes(self, axis))
    }

    pub fn contains(&self, other: &Region) -> bool {
        let spans = |axis: usize| {
            self.start[axis] <= other.start[axis] && other.end(axis).is_at_most(&self.end(axis))
        };
        (0..self.start.len()).all(spans)
    }

    /// What a `Pad` must add to make this box fill `outer`.
    fn margins(&self, outer: &Region) -> Option<Vec<(i64, i64)>> {
        let margin = |axis: usize| {
            Some((self.start[axis] - outer.start[axis], (outer.end(axis) - self.end(axis)).known()?))
        };
        (0..self.start.len()).map(margin).collect()
    }
}

pub(super) struct Piece {
    pub data: Wire,
    pub region: Region,
}

impl Piece {
    fn padded_to(&self, patch: &mut Patch, outer: &Region) -> Option<Wire> {
        let margins = self.region.margins(outer)?;
        Some(if margins.iter().all(|&margin| margin == (0, 0)) {
            self.data
        } else {
            patch.pad(self.data, &margins)
        })
    }

    fn moved(mut self, by: impl IntoIterator<Item = i64>) -> Option<Self> {
        for (start, by) in self.region.start.iter_mut().zip(by) {
            *start = start.checked_add(by)?;
        }
        Some(self)
    }
}

/// Zeros, but for pieces that do not overlap.
pub(super) struct Canvas<'m> {
    pub pieces: Vec<Piece>,
    /// The nodes that laid the pieces out.
    pub nodes: Vec<Node<'m>>,
}

/// Whether every element is +0.
pub(super) fn is_zeros(value: Value) -> bool {
    let mut value = value;
    for _ in 0..MOST_STEPS {
        let fill = match (value.constant(), value.producer()) {
            (Some(tensor), _) => Some(tensor),
            (_, Some(node)) if node.op() == Op::ConstantOfShape => node.attributes().tensor("value"),
            (_, Some(node))
                if matches!(node.op(), Op::Expand | Op::Transpose | Op::Slice | Op::Reshape | Op::Gather) =>
            {
                let Some(source) = node.input(0) else { return false };
                value = source;
                continue;
            }
            _ => return false,
        };
        return fill.is_none_or(|fill| fill.bytes().is_some_and(|bytes| bytes.iter().all(|&byte| byte == 0)));
    }
    false
}

struct Reader<'m> {
    home: Graph<'m>,
    nodes: Vec<Node<'m>>,
    steps_left: usize,
}

impl<'m> Reader<'m> {
    fn pieces(&mut self, value: Value<'m>) -> Option<Vec<Piece>> {
        if is_zeros(value) {
            return Some(Vec::new());
        }
        let (shape, seen) = (value.shape()?, self.nodes.len());
        let node = value.producer().filter(|node| node.graph() == self.home && self.steps_left > 0);
        let pieces = node.and_then(|node| {
            self.steps_left -= 1;
            self.nodes.push(node);
            self.look_through(node, shape)
        });
        pieces.or_else(|| {
            self.nodes.truncate(seen);
            Some(vec![Piece { data: value.into(), region: Region::whole(shape) }])
        })
    }

    fn look_through(&mut self, node: Node<'m>, shape: &[Dim]) -> Option<Vec<Piece>> {
        let call = Call::of(node);
        let mut pieces_of =
            |input: Option<Value<'m>>| self.pieces(input.filter(|input| input.rank() == Some(shape.len()))?);
        match node.op() {
            Op::Pad if call.pads_with_zero() => {
                let amounts = growth(node)?;
                pieces_of(node.input(0))?
                    .into_iter()
                    .map(|piece| piece.moved(amounts.iter().map(|pair| pair.0)))
                    .collect()
            }
            Op::Concat if node.inputs().len() <= MOST_STEPS => {
                let has_zeros = |part: Value| part.produced_by(Op::Pad).is_some() || is_zeros(part);
                let axis = call
                    .axis(0)
                    .filter(|&axis| axis < shape.len() && node.inputs().flatten().any(has_zeros))?;
                let (mut pieces, mut offset) = (Vec::new(), vec![0; shape.len()]);
                for part in node.inputs() {
                    for piece in pieces_of(part)? {
                        pieces.push(piece.moved(offset.iter().copied())?);
                    }
                    offset[axis] = (&part?.shape()?[axis] + offset[axis]).known()?;
                }
                Some(pieces)
            }
            Op::Slice => {
                let window = window_of(node)?;
                let mut pieces = pieces_of(node.input(0))?;
                pieces.retain(|piece| !piece.region.is_apart_from(&window));
                let inside = |piece: Piece| {
                    window
                        .contains(&piece.region)
                        .then(|| piece.moved(window.start.iter().map(|start| -start)))?
                };
                pieces.into_iter().map(inside).collect()
            }
            _ => None,
        }
    }
}

/// The box that a `Slice` takes.
fn window_of(slice: Node) -> Option<Region> {
    let mut window = Region::whole(slice.input(0)?.shape()?);
    for cut in Call::of(slice).slice_axes()? {
        let range = cut.range(&window.shape[cut.axis]);
        window.start[cut.axis] = range.first.known().filter(|_| cut.step == 1)?;
        window.shape[cut.axis] = range.count;
    }
    Some(window)
}

impl<'m> Canvas<'m> {
    /// Looks through nodes of `home` only. A value that is not laid out on zeros is one piece.
    pub fn of(value: Value<'m>, home: Graph<'m>) -> Option<Self> {
        let mut reader = Reader { home, nodes: Vec::new(), steps_left: MOST_STEPS };
        Some(Canvas { pieces: reader.pieces(value)?, nodes: reader.nodes })
    }

    /// Whether the region holds only zeros.
    pub fn is_blank_in(&self, region: &Region) -> bool {
        self.pieces.iter().all(|piece| piece.region.is_apart_from(region))
    }

    /// `None` unless there are pieces, and they lie side by side along one axis.
    pub fn build(mut self, patch: &mut Patch, shape: &[Dim]) -> Option<Wire> {
        let whole = Region::whole(shape);
        if let [only] = self.pieces.as_slice() {
            return only.padded_to(patch, &whole);
        }
        let axis = (0..shape.len()).find(|&axis| {
            self.pieces.sort_by_key(|piece| piece.region.start[axis]);
            self.pieces.windows(2).all(|pair| pair[0].region.precedes(&pair[1].region, axis))
        })?;
        // The outer gaps go in a `Pad` of their own, where a later piece can still find them.
        let mut hull = whole.clone();
        hull.start[axis] = self.pieces.first()?.region.start[axis];
        hull.shape[axis] = self.pieces.last()?.region.end(axis) - hull.start[axis];
        let (mut parts, mut slot) = (Vec::new(), hull.clone());
        for piece in &self.pieces {
            slot.shape[axis] = piece.region.end(axis) - slot.start[axis];
            parts.push(piece.padded_to(patch, &slot)?);
            slot.start[axis] = slot.end(axis).known().unwrap_or(slot.start[axis]);
        }
        Piece { data: patch.concat(parts, axis), region: hull }.padded_to(patch, &whole)
    }
}
