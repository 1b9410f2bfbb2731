//! Turns a model for one item into one that runs it on each item of a batch in turn. That is slow and plainly
//! right, so a check compares the batched model with it.
//!
//! ```text
//! x[N,4] -> Loop { Gather(item) -> x[1,4] -> the model -> y[1,2] -> Squeeze } -> y[N,2]
//! ```

use super::batch::batched_type;
use crate::analysis::items::{Items, batched_inputs};
use crate::edit::{Editor, Patch, Trips, Wire, infer_types};
use crate::error::Result;
use crate::ir::{Annotations, Attributes, DeclaredType, Def, Model, Op, Tensor, ValueId};
use crate::options::Batch;

impl Model {
    /// `output_items` says where the batched model has the items in each output.
    pub(crate) fn run_item_by_item(&mut self, batch: &Batch, output_items: &[Items]) -> Result<()> {
        self.clear_aliases();
        self.remove_shadowing();
        self.drop_second_declarations();
        let alone = self.clone();
        let mut editor = self.edit();
        let mut inputs = Vec::new();
        for (input, axis) in batched_inputs(&alone)? {
            let ty = batched_type(input, Items::Along(axis), batch).expect("the input has a shape");
            inputs.push((input, editor.supersede_input(input.id(), ty), axis));
        }
        let trips = editor.size_of(inputs[0].1, inputs[0].2)?;
        let open = editor.open_loop(
            Model::MAIN,
            "items".into(),
            Annotations::default(),
            Trips::Computed(trips),
            &[],
        );
        let mut last = None;
        for node in alone.main().node_ids() {
            editor.model.move_node(node, open.body, last.replace(node));
        }
        // Each old input becomes a value of the body, and keeps its readers.
        for &(input, all, axis) in &inputs {
            let mut patch = Patch::new(editor.model.graph(open.body));
            let index = patch.unsqueeze(open.counter.into(), &[0]);
            let item =
                patch.add(Op::Gather, [all.into(), index], Attributes::default().with("axis", axis as i64));
            let applied = editor.apply(patch)?;
            let item = applied.value(item).expect("the patch makes the item");
            for &node in applied.order.iter().rev() {
                editor.model.move_node(node, open.body, None);
            }
            for site in editor.model.value(input.id()).uses().to_vec() {
                editor.model.set_use(site, item);
            }
            editor.model.define(input.id(), Def::Nothing);
        }

        let results: Vec<ValueId> = editor.model.main().outputs().map(|output| output.id()).collect();
        editor.model.set_outputs(Model::MAIN, &[]);
        let mut patch = Patch::new(editor.model.graph(open.body));
        let copy = |value: ValueId| patch.add(Op::Identity, [value.into()], Attributes::default());
        let copies: Vec<Wire> = [open.condition].iter().chain(&results).copied().map(copy).collect();
        let applied = editor.apply(patch)?;
        let copies: Vec<ValueId> = copies.into_iter().filter_map(|copy| applied.value(copy)).collect();
        let stacks = editor.close_loop(&open, &copies);

        for ((output, stack), &items) in alone.main().outputs().zip(stacks).zip(output_items) {
            let name = output.name();
            if editor.model.main().outputs().any(|earlier| earlier.name() == name) {
                continue;
            }
            // An input that is also an output is the same for the batch.
            let passed =
                editor.model.main().inputs().find(|input| input.name() == name).map(|input| input.id());
            let new = match passed {
                Some(input) => input,
                None => editor.unstacked(stack, items, output.id(), batched_type(output, items, batch))?,
            };
            editor.model.push_output(Model::MAIN, new);
        }
        infer_types(self);
        Ok(())
    }
}

impl Editor<'_> {
    fn size_of(&mut self, value: ValueId, axis: usize) -> Result<ValueId> {
        let mut patch = Patch::new(self.model.main());
        let shape = patch.add(Op::Shape, [value.into()], Attributes::default());
        let axis = patch.add_constant(Tensor::scalar(axis as i64));
        let size = patch.add(Op::Gather, [shape, axis], Attributes::default());
        Ok(self.apply(patch)?.value(size).expect("the patch makes the size"))
    }

    /// Moves the items from the first axis to their place. The result takes the name of `old`.
    fn unstacked(
        &mut self,
        stack: ValueId,
        items: Items,
        old: ValueId,
        ty: Option<DeclaredType>,
    ) -> Result<ValueId> {
        let mut patch = Patch::new(self.model.main());
        let moved = match items {
            Items::Stacked => stack.into(),
            Items::Shared => {
                let first = patch.add_constant(Tensor::scalar(0i64));
                patch.add(Op::Gather, [stack.into(), first], Attributes::default())
            }
            Items::Along(axis) => {
                let rank = self.model.value(old).rank().unwrap_or(axis + 1);
                let mut order: Vec<usize> = (0..=rank).collect();
                order.swap(0, axis + 1);
                let swapped = patch.transpose(stack.into(), &order);
                patch.squeeze(swapped, &[0])
            }
        };
        let new = self.apply(patch)?.value(moved).expect("the patch makes its result");
        self.trade_names(old, new);
        self.set_declared_type(new, ty);
        Ok(new)
    }
}
