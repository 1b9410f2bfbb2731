//! Computes shapes without the values that they are of, so that those need not exist whole.

use super::emit::cut;
use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, Dim, Node, Op, Value};

/// Finds a value, and its axis that has a symbolic size.
pub(super) type Holders<'h, 'm> = &'h dyn Fn(&Dim) -> Option<(Value<'m>, usize)>;

/// Replaces a `Shape` node by one vector of the same sizes.
pub(super) fn answer(query: Node, holders: Holders) -> Option<Patch> {
    let (mut patch, output) = (Patch::replacing(query), query.output(0)?);
    let sizes = size_vector(&mut patch, &output.facts().elements()?, holders)?;
    patch.write(sizes, output);
    Some(patch)
}

pub(super) fn size_vector(patch: &mut Patch, sizes: &[Dim], holders: Holders) -> Option<Wire> {
    let mut parts = Vec::new();
    for run in sizes.chunk_by(|a, b| a.known().is_some() && b.known().is_some()) {
        parts.push(match run.iter().map(Dim::known).collect::<Option<Vec<i64>>>() {
            Some(numbers) => patch.add_ints(numbers),
            None => {
                let (holder, axis) = holders(&run[0])?;
                let shape = patch.add(Op::Shape, [holder.into()], Attributes::default());
                patch.slice(shape, &[cut(0, &(axis as i64..axis as i64 + 1))])
            }
        });
    }
    Some(patch.concat(parts, 0))
}
