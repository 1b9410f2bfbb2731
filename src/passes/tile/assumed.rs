//! The sizes at which a budget is reckoned, where the model's inputs have dimensions without a bound.

use indexmap::IndexSet;

use super::apply::Outcome;
use crate::analysis::sizes::{OpenDim, Sizes};
use crate::error::{Error, Location, Result};
use crate::ir::{Dim, Graph, Model, Node, Op, Symbol, Value, ValueId};
use crate::ops;
use crate::options::MemoryBudget;

/// What an open axis is taken to be where memory cannot be kept from growing with it.
const USUAL_SIZE: i64 = 1024;
/// For one open axis, two, and more: so large that no value that grows with them fits a budget.
const HUGE_SIZES: [i64; 3] = [1 << 26, 1 << 16, 1 << 11];
/// Where memory does grow, the budget is made to hold up to the first of these at which that costs little.
const AMPLE_SIZES: [i64; 5] = [1 << 15, 1 << 14, 1 << 13, 1 << 12, 1 << 11];

/// Up to which size of the open axes a budget holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Reach {
    Any,
    Ample,
    Usual,
}

#[derive(Clone)]
pub(super) struct Assumed {
    /// Taken to be 1.
    pub batch: Vec<Symbol>,
    /// Taken to be `size`.
    pub open: Vec<Symbol>,
    pub size: i64,
    pub reach: Reach,
    /// The inputs and outputs that grow with the open axes. The budget leaves them out.
    uncounted: Vec<ValueId>,
}

impl Assumed {
    /// The ways to reckon the budget, the most demanding first.
    pub fn all(model: &Model, budget: MemoryBudget) -> Result<Vec<Assumed>> {
        let mut unbounded = Sizes::bounded(model).unbounded_inputs(model);
        unbounded.retain(|open| !open.input.is_initializer() && !open.input.uses().is_empty());
        if !matches!(budget, MemoryBudget::Percent(_)) && unbounded.iter().any(|open| open.dim.is_none()) {
            unbounded.retain(|open| open.dim.is_none());
        }
        let needs_bounds =
            matches!(budget, MemoryBudget::Percent(_)) || unbounded.iter().any(|it| it.dim.is_none());
        if let Some(request) = unbounded.request().filter(|_| needs_bounds) {
            let budget =
                if let MemoryBudget::Percent(_) = budget { "a budget in percent" } else { "a memory budget" };
            return Err(Error::unmet(Location::NOWHERE, format!("{budget} needs a bound for {request}")));
        }
        let symbols = |is_chosen: fn(&OpenDim) -> bool| -> IndexSet<Symbol> {
            let dims = unbounded.iter().filter(is_chosen).filter_map(|open| open.dim);
            dims.flat_map(Dim::symbols).cloned().collect()
        };
        let open = symbols(|open| !is_batch(open));
        let batch: Vec<Symbol> = symbols(is_batch).difference(&open).cloned().collect();
        let open = Vec::from_iter(open);

        let mut all = Vec::new();
        // A batch that is the only open axis may be the one to split.
        let (ones, split) =
            if open.is_empty() { (Vec::new(), batch.clone()) } else { (batch.clone(), open.clone()) };
        if !split.is_empty() && budget != MemoryBudget::Min {
            if !has_scores(model, &split) {
                let huge = HUGE_SIZES[split.len().min(HUGE_SIZES.len()) - 1];
                all.push(Assumed::new(model, &ones, &split, huge, Reach::Any));
            }
            all.extend(AMPLE_SIZES.map(|size| Assumed::new(model, &ones, &split, size, Reach::Ample)));
        }
        all.push(Assumed::new(model, &ones, &split, USUAL_SIZE, Reach::Usual));
        if open.is_empty() && !batch.is_empty() && budget != MemoryBudget::Min {
            all.push(Assumed::new(model, &batch, &[], USUAL_SIZE, Reach::Usual));
        }
        Ok(all)
    }

    fn new(model: &Model, batch: &[Symbol], open: &[Symbol], size: i64, reach: Reach) -> Assumed {
        let mut assumed =
            Assumed { batch: batch.to_vec(), open: open.to_vec(), size, reach, uncounted: Vec::new() };
        let (with_open, without) = (assumed.sizes(model), assumed.for_any_size(model));
        let interface = model.main().inputs().chain(model.main().outputs());
        let growing =
            interface.filter(|&value| with_open.bytes(value).is_some() && without.bytes(value).is_none());
        assumed.uncounted = growing.map(Value::id).collect();
        assumed
    }

    /// The sizes that the budget counts in the model as it is.
    pub fn sizes(&self, model: &Model) -> Sizes {
        let open = self.open.iter().map(|symbol| (symbol.clone(), self.size));
        let mut sizes = Sizes::assuming(model, self.ones().chain(open)).at_run_time(model);
        self.uncounted.iter().for_each(|&value| sizes.set_bytes(value, 0));
        sizes
    }

    /// The same after it has been split.
    pub fn sizes_after(&self, model: &Model, outcome: &Outcome) -> Sizes {
        let mut sizes = self.sizes(model);
        outcome.uncounted.iter().for_each(|&value| sizes.set_bytes(value, 0));
        for &(value, as_large) in &outcome.same_size {
            if let Some(bytes) = model.get_value(as_large).and_then(|as_large| sizes.bytes(as_large)) {
                sizes.set_bytes(value, bytes);
            }
        }
        sizes
    }

    /// The largest value that counts and that grows with an open axis.
    pub fn largest_growing<'m>(
        &self,
        model: &'m Model,
        sizes: &Sizes,
        outcome: &Outcome,
    ) -> Option<Value<'m>> {
        if self.open.is_empty() {
            return None;
        }
        let mut bounded = self.for_any_size(model);
        // Each of these is as large as another value, which is looked at in its place.
        outcome.same_size.iter().for_each(|&(value, _)| bounded.set_bytes(value, 0));
        let values = model.main().with_subgraphs().into_iter().flat_map(Graph::values);
        let growing = values.filter(|&value| bounded.bytes(value).is_none() && sizes.bytes(value) > Some(0));
        growing.max_by_key(|&value| sizes.bytes(value))
    }

    /// Sizes for the values that do not grow with an open axis.
    fn for_any_size(&self, model: &Model) -> Sizes {
        Sizes::assuming(model, self.ones())
    }

    fn ones(&self) -> impl Iterator<Item = (Symbol, i64)> {
        self.batch.iter().map(|symbol| (symbol.clone(), 1))
    }
}

/// Whether a tensor has one open size along two axes, as an attention's scores do. Its keys grow in any case.
fn has_scores(model: &Model, open: &[Symbol]) -> bool {
    let is_square = |shape: &[Dim]| {
        open.iter().any(|symbol| shape.iter().filter(|size| size.symbols().contains(&symbol)).count() > 1)
    };
    let holds_scores = |node: Node| match ops::scratch(node) {
        Some(scores) => scores.shape().is_some_and(is_square),
        None => node.op() == Op::Softmax && node.output(0).and_then(Value::shape).is_some_and(is_square),
    };
    model.main().nodes().any(holds_scores)
}

/// The first axis of an input is a batch, unless the input is a plain list of rows.
fn is_batch(open: &OpenDim) -> bool {
    match (open.input.shape(), open.dim) {
        (Some([first, rest @ ..]), Some(dim)) if std::ptr::eq(first, dim) => {
            rest.len() > 1 || rest.iter().any(|size| size.known().is_none())
        }
        _ => false,
    }
}
