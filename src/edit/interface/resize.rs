//! Changes or frees sizes that a model's inputs have fixed.
//!
//! An exporter turns what it computed from a fixed size into constants, which stay behind. So the change is first
//! made on a copy, which must still run and have no [held size](held_size). A size that is freed is tried at a few
//! other numbers.

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::ends::change_of_type;
use super::shapes::LARGEST_DIM;
use crate::analysis::held_sizes::held_size;
use crate::edit::infer_types;
use crate::error::{Error, Result};
use crate::ir::{DeclaredSize, Graph, Model, NodeId, Op, Type, Value, ValueId};
use crate::options::{ShapeOptions, Size};

/// With more freed sizes than this, they are only tried together.
const MOST_TRIED_ALONE: usize = 8;
/// Twice and half keep what a size is divisible by. Some models need one more than a multiple.
const TRIED_SIZES: [fn(u64) -> u64; 3] = [|old| 2 * old, |old| old / 2, |old| (2 * old).saturating_sub(1)];

/// An axis of an input that gets another size or name.
struct Change {
    input: ValueId,
    axis: usize,
    /// `None` for an open axis, which is only named.
    old: Option<u64>,
    new: Size,
}

/// Why the model does not suit some sizes.
struct Misfit {
    node: NodeId,
    cause: String,
    /// Whether a run would give a wrong answer, and no error.
    is_silent: bool,
}

impl Model {
    /// [`Model::set_shapes`], which may also contradict a size or a name that an input has. Returns a sentence for
    /// each input where it does.
    pub(crate) fn resize_inputs(&mut self, options: &ShapeOptions) -> Result<Vec<String>> {
        let changes = self.changes_for(options);
        if changes.is_empty() {
            return self.set_shapes(options).map(|()| Vec::new());
        }
        // Only a function's calls have sizes.
        let mut inlined = self.clone();
        let before = if inlined.inline_functions().is_ok() { &inlined } else { &*self };
        if let Err(Misfit { node, cause, .. }) = before.try_changes(&changes) {
            return Err(Error::unmet(
                before.node(node).location(),
                format!("{cause}. {}", before.remedy(&changes)),
            ));
        }
        let old_types: IndexMap<ValueId, Type> =
            changes.iter().map(|change| (change.input, self.value(change.input).ty().clone())).collect();
        self.clear_aliases();
        self.drop_second_declarations();
        self.declare_changes(&changes);
        self.name_output_dims();
        self.set_shapes(options)?;
        let sentence = |(input, old): (ValueId, Type)| change_of_type("input", self.value(input), &old) + ".";
        Ok(old_types.into_iter().map(sentence).collect())
    }

    fn changes_for(&self, options: &ShapeOptions) -> Vec<Change> {
        let mut changes = Vec::new();
        for shape in options.all_input_shapes() {
            let Ok(input) = self.input_for(&shape) else { continue };
            let Some(dims) = input.shape().filter(|dims| dims.len() == shape.sizes.len()) else { continue };
            for (axis, (dim, new)) in dims.iter().zip(shape.sizes).enumerate() {
                let is_changed = match (&new, dim.size()) {
                    (&Size::Fixed(size), old) => old.is_some_and(|old| old != size) && size <= LARGEST_DIM,
                    (Size::Named(name), None) => dim.label().is_none_or(|label| label != name.as_str()),
                    (_, old) => old.is_some(),
                };
                if is_changed {
                    changes.push(Change { input: input.id(), axis, old: dim.size(), new });
                }
            }
        }
        changes
    }

    fn try_changes(&self, changes: &[Change]) -> Result<(), Misfit> {
        // Axes that get one name change together.
        let mut freed: IndexMap<Result<&str, usize>, Vec<usize>> = IndexMap::new();
        for (index, change) in changes.iter().enumerate().filter(|(_, change)| change.old.is_some()) {
            match &change.new {
                Size::Fixed(_) => {}
                Size::Named(name) => freed.entry(Ok(name)).or_default().push(index),
                Size::Open => freed.entry(Err(index)).or_default().push(index),
            }
        }
        if freed.is_empty() {
            return self.try_sizes(changes, &[], |old| old);
        }
        let all: Vec<usize> = freed.values().flatten().copied().collect();
        let together = self.try_freeing(changes, &all);
        if !(2..=MOST_TRIED_ALONE).contains(&freed.len()) || together.as_ref().is_err_and(|it| it.is_silent) {
            return together;
        }
        for axes in freed.values() {
            match self.try_freeing(changes, axes) {
                // A model may need its sizes to change in step, and then fails at others.
                Err(misfit) if misfit.is_silent || together.is_err() => return Err(misfit),
                _ => {}
            }
        }
        Ok(())
    }

    /// Some other size must suit the model, and none may give a wrong answer.
    fn try_freeing(&self, changes: &[Change], varied: &[usize]) -> Result<(), Misfit> {
        let (mut first_misfit, mut runs) = (None, false);
        for size_for in TRIED_SIZES {
            let mut olds = varied.iter().filter_map(|&index| changes[index].old);
            if olds.any(|old| [0, old].contains(&size_for(old))) {
                continue;
            }
            match self.try_sizes(changes, varied, size_for) {
                Ok(()) => runs = true,
                Err(misfit) if misfit.is_silent => return Err(misfit),
                Err(misfit) => _ = first_misfit.get_or_insert(misfit),
            }
        }
        match first_misfit {
            Some(misfit) if !runs => Err(misfit),
            _ => Ok(()),
        }
    }

    /// Of the freed axes, those in `varied` get another size, and the rest keep theirs.
    fn try_sizes(
        &self,
        changes: &[Change],
        varied: &[usize],
        size_for: fn(u64) -> u64,
    ) -> Result<(), Misfit> {
        let sized = changes.iter().enumerate().filter_map(|(index, change)| {
            let size = match (&change.new, change.old?) {
                (&Size::Fixed(size), _) => size,
                (_, old) if varied.contains(&index) => size_for(old),
                _ => return None,
            };
            Some(Change { new: Size::Fixed(size), ..*change })
        });
        let mut after = self.clone();
        after.declare_changes(&sized.collect::<Vec<_>>());
        let mut failures = after.new_failures(self).into_iter();
        let failure =
            failures.find(|failure| !failure.guard.is_some_and(|graph| is_ruled_out(after.graph(graph))));
        let is_silent = failure.is_none();
        // Past a node that fails, sizes are unknown, and so they all seem to have changed.
        let comes_first = |&(held, _): &(NodeId, String)| {
            let (held, failed) = (self.node(held), failure.as_ref().map(|it| self.node(it.node)));
            failed.is_none_or(|failed| failed.graph() != held.graph() || held.position() <= failed.position())
        };
        match (held_size(self, &after).filter(comes_first), failure) {
            (Some((node, cause)), _) => Err(Misfit { node, cause, is_silent }),
            (None, Some(failure)) => {
                let cause = format!("it suits only the old size, and at another {}", failure.cause);
                Err(Misfit { node: failure.node, cause, is_silent })
            }
            (None, None) => Ok(()),
        }
    }

    fn remedy(&self, changes: &[Change]) -> String {
        let is_batch = |change: &Change| {
            let shape = self.value(change.input).shape().unwrap_or_default();
            shape.iter().position(|size| *size == 1) == Some(change.axis)
        };
        let mut resized = changes.iter().filter(|change| change.old.is_some());
        let first = resized.clone().next().filter(|_| resized.all(is_batch));
        match first.map(|change| &change.new) {
            Some(Size::Open) => "For several items, leave the 1 and use --batch batch".to_owned(),
            Some(size) => format!("For several items, leave the 1 and use --batch {size}"),
            None => "Export the model again, with the new size or with this axis dynamic".to_owned(),
        }
    }

    fn declare_changes(&mut self, changes: &[Change]) {
        for change in changes {
            self.declared_dims_mut(change.input)[change.axis].size = match &change.new {
                Size::Fixed(size) => DeclaredSize::Number(*size as i64),
                Size::Named(name) => DeclaredSize::Name(name.as_str().into()),
                Size::Open => DeclaredSize::Open,
            };
        }
        let resized = changes.iter().filter(|change| change.old.is_some()).map(|change| change.input);
        for value in self.computed_from(resized.collect()) {
            for dim in self.declared_dims_mut(value) {
                if matches!(dim.size, DeclaredSize::Number(_)) {
                    dim.size = DeclaredSize::Open;
                }
            }
        }
        infer_types(self);
    }

    /// The values whose size may depend on these inputs.
    fn computed_from(&self, mut reached: FxHashSet<ValueId>) -> Vec<ValueId> {
        let mut graphs: Vec<Graph> = self.roots().skip(1).collect();
        let mut values = Vec::new();
        for node in self.main().nodes() {
            if node.reads().any(|value| reached.contains(&value.id())) {
                values.extend(node.outputs().flatten().map(Value::id));
                reached.extend(node.outputs().flatten().map(Value::id));
                graphs.extend(node.subgraphs());
            }
        }
        let inner = graphs.into_iter().flat_map(Graph::with_subgraphs).flat_map(Graph::values);
        values.extend(inner.filter(|value| !value.is_initializer()).map(Value::id));
        values
    }

    /// Gives each output dimension the number or the name that it is known to have.
    fn name_output_dims(&mut self) {
        self.fix_output_dims();
        for output in self.main().outputs().map(Value::id).collect::<Vec<_>>() {
            let shape = self.value(output).shape().unwrap_or_default().to_vec();
            let dims = self.declared_dims_mut(output);
            if dims.len() != shape.len() {
                continue;
            }
            for (dim, name) in dims.iter_mut().zip(&shape).filter_map(|(dim, size)| Some((dim, size.name()?)))
            {
                dim.size = DeclaredSize::Name(name.clone());
            }
        }
    }
}

/// Whether the graph is a branch that a constant rules out.
fn is_ruled_out(branch: Graph) -> bool {
    let Some(holder) = branch.holder().filter(|holder| holder.op() == Op::If) else { return false };
    let Some(condition) = holder.input(0).and_then(Value::ints) else { return false };
    holder.subgraph(if condition == [0] { "then_branch" } else { "else_branch" }) == Some(branch)
}
