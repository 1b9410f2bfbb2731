//! Sees a tensor as zeros but for some blocks, and builds such a tensor from `Pad`s and a `Concat`.
//!
//! ```text
//! 0 0 a a 0 b 0      <=>      Pad(Concat(a, Pad(b, 1, 0)), 2, 1)
//! ```

use super::pads::growth;
use crate::analysis::filled::is_zeros;
use crate::edit::{Patch, Wire};
use crate::ir::{Dim, Graph, Node, Op, Value};
use crate::ops::Call;
use crate::ops::forms::{Fill, Form, Pad, Slice};

/// How many nodes one reading looks through. What lies behind them counts as one block.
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

pub(super) struct Block {
    pub data: Wire,
    pub region: Region,
}

impl Block {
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

/// Zeros, but for blocks that do not overlap.
pub(super) struct BlockSparse<'m> {
    pub blocks: Vec<Block>,
    /// The nodes that laid the blocks out.
    pub nodes: Vec<Node<'m>>,
}

struct Reader<'m> {
    home: Graph<'m>,
    nodes: Vec<Node<'m>>,
    steps_left: usize,
}

impl<'m> Reader<'m> {
    fn blocks(&mut self, value: Value<'m>) -> Option<Vec<Block>> {
        if is_zeros(value) {
            return Some(Vec::new());
        }
        let (shape, seen) = (value.shape()?, self.nodes.len());
        let node = value.producer().filter(|node| node.graph() == self.home && self.steps_left > 0);
        let blocks = node.and_then(|node| {
            self.steps_left -= 1;
            self.nodes.push(node);
            self.look_through(node, shape)
        });
        blocks.or_else(|| {
            self.nodes.truncate(seen);
            Some(vec![Block { data: value.into(), region: Region::whole(shape) }])
        })
    }

    fn look_through(&mut self, node: Node<'m>, shape: &[Dim]) -> Option<Vec<Block>> {
        let call = Call::of(node);
        let mut blocks_of =
            |input: Option<Value<'m>>| self.blocks(input.filter(|input| input.rank() == Some(shape.len()))?);
        match node.op() {
            Op::Pad if Pad::read(&call)?.fill == Fill::Zero => {
                let amounts = growth(node)?;
                blocks_of(node.input(0))?
                    .into_iter()
                    .map(|block| block.moved(amounts.iter().map(|pair| pair.0)))
                    .collect()
            }
            Op::Concat if node.inputs().len() <= MOST_STEPS => {
                let has_zeros = |part: Value| part.produced_by(Op::Pad).is_some() || is_zeros(part);
                let axis = call
                    .axis(0)
                    .filter(|&axis| axis < shape.len() && node.inputs().flatten().any(has_zeros))?;
                let (mut blocks, mut offset) = (Vec::new(), vec![0; shape.len()]);
                for part in node.inputs() {
                    for block in blocks_of(part)? {
                        blocks.push(block.moved(offset.iter().copied())?);
                    }
                    offset[axis] = (&part?.shape()?[axis] + offset[axis]).known()?;
                }
                Some(blocks)
            }
            Op::Slice => {
                let window = window_of(node)?;
                let mut blocks = blocks_of(node.input(0))?;
                blocks.retain(|block| !block.region.is_apart_from(&window));
                let inside = |block: Block| {
                    window
                        .contains(&block.region)
                        .then(|| block.moved(window.start.iter().map(|start| -start)))?
                };
                blocks.into_iter().map(inside).collect()
            }
            _ => None,
        }
    }
}

/// The box that a `Slice` takes.
fn window_of(slice: Node) -> Option<Region> {
    let mut window = Region::whole(slice.input(0)?.shape()?);
    for cut in Slice::of(slice)?.axes {
        if cut.step != 1 {
            return None;
        }
        let range = cut.range(&window.shape[cut.axis]);
        window.start[cut.axis] = range.first.known()?;
        window.shape[cut.axis] = range.count;
    }
    Some(window)
}

impl<'m> BlockSparse<'m> {
    /// Looks through nodes of `home` only. A value that is not laid out on zeros is one block.
    pub fn of(value: Value<'m>, home: Graph<'m>) -> Option<Self> {
        let mut reader = Reader { home, nodes: Vec::new(), steps_left: MOST_STEPS };
        Some(BlockSparse { blocks: reader.blocks(value)?, nodes: reader.nodes })
    }

    /// Whether the region holds only zeros.
    pub fn is_blank_in(&self, region: &Region) -> bool {
        self.blocks.iter().all(|block| block.region.is_apart_from(region))
    }

    /// `None` unless there are blocks, and they lie side by side along one axis.
    pub fn build(mut self, patch: &mut Patch, shape: &[Dim]) -> Option<Wire> {
        let whole = Region::whole(shape);
        if let [only] = self.blocks.as_slice() {
            return only.padded_to(patch, &whole);
        }
        let axis = (0..shape.len()).find(|&axis| {
            self.blocks.sort_by_key(|block| block.region.start[axis]);
            self.blocks.windows(2).all(|pair| pair[0].region.precedes(&pair[1].region, axis))
        })?;
        // The outer gaps go in a `Pad` of their own, where a later block can still find them.
        let mut hull = whole.clone();
        hull.start[axis] = self.blocks.first()?.region.start[axis];
        hull.shape[axis] = self.blocks.last()?.region.end(axis) - hull.start[axis];
        let (mut parts, mut slot) = (Vec::new(), hull.clone());
        for block in &self.blocks {
            slot.shape[axis] = block.region.end(axis) - slot.start[axis];
            parts.push(block.padded_to(patch, &slot)?);
            slot.start[axis] = slot.end(axis).known().unwrap_or(slot.start[axis]);
        }
        Block { data: patch.concat(parts, axis), region: hull }.padded_to(patch, &whole)
    }
}
