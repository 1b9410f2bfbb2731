//! The places where a value passes into or out of another graph, or to another device. All its ends have one type.

use smallvec::{SmallVec, smallvec};

use crate::ir::{Graph, Node, Op, Use, Value, ValueId};

pub(crate) struct Crossing {
    /// The places that read what goes in. For a carried value the first is its start, and the second its next.
    pub reads: SmallVec<[Use; 2]>,
    /// The values that come out. For a carried value the first is the body's input.
    pub gives: SmallVec<[ValueId; 2]>,
    pub is_carried: bool,
}

impl Crossing {
    pub fn new(
        reads: impl IntoIterator<Item = Use>,
        gives: impl IntoIterator<Item = Option<ValueId>>,
    ) -> Self {
        Crossing {
            reads: reads.into_iter().collect(),
            gives: gives.into_iter().flatten().collect(),
            is_carried: false,
        }
    }

    /// Those of a node that only passes values on. `None` for any other.
    pub fn of(node: Node) -> Option<Vec<Crossing>> {
        let output = |slot| node.output(slot).map(Value::id);
        let slots = 0..node.outputs().len();
        match node.op() {
            Op::If => {
                let results =
                    |slot| node.subgraphs().map(move |branch| Use::Output(branch.id(), slot as u32));
                Some(slots.map(|slot| Crossing::new(results(slot), [output(slot)])).collect())
            }
            Op::DeviceCopy => Some(
                slots
                    .map(|slot| Crossing::new([Use::Input(node.id(), slot as u32)], [output(slot)]))
                    .collect(),
            ),
            Op::Loop => {
                let body = node.subgraph("body")?;
                Some(of_body(node, body, (2, 1), body.inputs().len().checked_sub(2)?))
            }
            // The oldest `Scan` has another list of inputs.
            Op::Scan if node.opset() > 8 => {
                let scanned = usize::try_from(node.attributes().int("num_scan_inputs")?).ok()?;
                Some(of_body(node, node.subgraph("body")?, (0, 0), node.inputs().len().checked_sub(scanned)?))
            }
            _ => None,
        }
    }
}

/// The body takes the carried values from `first_input` on, and gives them from `first_result` on.
fn of_body(
    node: Node,
    body: Graph,
    (first_input, first_result): (usize, usize),
    carried: usize,
) -> Vec<Crossing> {
    let read = |slot: usize| Use::Input(node.id(), (first_input + slot) as u32);
    let formal = |slot: usize| body.input(first_input + slot).map(Value::id);
    let result = |slot: usize| Use::Output(body.id(), (first_result + slot) as u32);
    let output = |slot: usize| node.output(slot).map(Value::id);
    let state = (0..carried).map(|slot| Crossing {
        reads: smallvec![read(slot), result(slot)],
        gives: formal(slot).into_iter().chain(output(slot)).collect(),
        is_carried: true,
    });
    let slices_in =
        (carried..body.inputs().len() - first_input).map(|slot| Crossing::new([read(slot)], [formal(slot)]));
    let slices_out = (carried..body.outputs().len().saturating_sub(first_result))
        .map(|slot| Crossing::new([result(slot)], [output(slot)]));
    state.chain(slices_in).chain(slices_out).collect()
}
