//! Reads circular padding in the form that exporters give it, since `Pad` wraps only from opset 19.
//!
//! ```text
//! Concat(x[-p:], x, x[:q])   is split as   Pad<wrap>(x)   and then written as it was
//! ```

use crate::edit::{Cut, Editor, Patch};
use crate::ir::{Graph, Model, Node, NodeId, Op, Value};
use crate::ops::Call;
use crate::ops::forms::{Fill, Form, Pad, Slice, SliceAxis};

const FIRST_OPSET_THAT_WRAPS: i64 = 19;
const WRAP: &str = "wrap";

pub(super) fn exported(model: &Model) -> Vec<NodeId> {
    model.main().nodes().filter(|&node| as_pad(node).is_some()).map(Node::id).collect()
}

/// A node that the editor refuses to rewrite stays as it is.
pub(super) fn make_pads(editor: &mut Editor, nodes: &[NodeId]) {
    for &id in nodes {
        editor.model().get_node(id).and_then(as_pad).map(|patch| editor.apply(patch));
    }
}

/// Takes away each `Pad` that wraps, if the opset has none. Says whether that could be done.
pub(in crate::passes::tile) fn restore(editor: &mut Editor) -> bool {
    let main = editor.model().main();
    if main.opset() >= FIRST_OPSET_THAT_WRAPS {
        return true;
    }
    let wraps = |node: &Node| node.op() == Op::Pad && node.attributes().string("mode") == Some(WRAP);
    let pads = main.with_subgraphs().into_iter().flat_map(Graph::nodes).filter(wraps);
    let pads: Vec<NodeId> = pads.map(Node::id).collect();
    pads.into_iter().all(|id| as_concat(editor.model().node(id)).is_some_and(|it| editor.apply(it).is_ok()))
}

fn as_pad(concat: Node) -> Option<Patch> {
    if concat.op() != Op::Concat || concat.inputs().len() != 3 {
        return None;
    }
    let (axis, image) = (Call::of(concat).axis(0)?, concat.input(1)?);
    let limits = |part: Value| {
        let slice = part.produced_by(Op::Slice).filter(|slice| slice.input(0) == Some(image))?;
        let [SliceAxis { axis: sliced, start, end, step: 1 }] = &Slice::of(slice)?.axes[..] else {
            return None;
        };
        (*sliced == axis).then_some((start.known()?, end.known()?))
    };
    let ((start @ ..0, end), (0, after @ 1..)) = (limits(concat.input(0)?)?, limits(concat.input(2)?)?)
    else {
        return None;
    };
    let (before, length) = (start.checked_neg()?, image.shape()?[axis].known().unwrap_or(i32::MAX.into()));
    if end < length || before.max(after) >= length {
        return None;
    }
    let mut amounts = vec![(0, 0); image.rank()?];
    amounts[axis] = (before, after);
    let mut patch = Patch::replacing(concat);
    let pad = patch.spell(&Pad { fill: Fill::Input(WRAP.to_owned()), ..Pad::with_zeros(&amounts) }, image);
    patch.write(pad.output(0), concat.output(0)?);
    Some(patch)
}

fn as_concat(pad: Node) -> Option<Patch> {
    let mut patch = Patch::replacing(pad);
    let mut padded = pad.input(0)?.into();
    for (axis, (before, after)) in Pad::of(pad)?.fixed_amounts()?.into_iter().enumerate() {
        let mut rows = |start, end| patch.slice(padded, &[Cut { axis, start, end, step: 1 }]);
        let (head, tail) =
            ((before > 0).then(|| rows(-before, i64::MAX)), (after > 0).then(|| rows(0, after)));
        if head.or(tail).is_some() {
            padded = patch.concat(head.into_iter().chain([padded]).chain(tail), axis);
        }
    }
    patch.write(padded, pad.output(0)?);
    Some(patch)
}
