//! The `weights` pass: stores large weights in a narrow type, and widens them where they are read.
//!
//! ```text
//! reads --------> plan ----------> rounding --------> widen
//! who reads the   type, channels   scales now, codes  the nodes that give each
//! weight, and how and layout       while saving       reader its floats again
//! ```

mod plan;
mod products;
mod reads;
mod refusal;
mod rounding;
mod tally;
mod ties;
mod widen;

pub use tally::WeightGroup;

use super::context::Context;
use super::pass::{PassInfo, Phase};
use crate::analysis::exactness::Exactness;
use crate::convert;
use crate::edit::Editor;
use crate::error::{Error, Location, Result};
use crate::ir::{Def, ElementType, Graph, Model, Op, Tensor, Value, ValueId};
use crate::ops::{self, Target};
use crate::options::{Precision, WeightType};
use plan::Plan;
use refusal::Refusal;
use tally::Tally;

pub(super) const PASS: PassInfo = PassInfo {
    // Only the simplified model shows which weights there are, and so which opset they need.
    steps: &[(Phase::Convert, raise_opset), (Phase::Narrow, narrow_all)],
    needed_for: |options| options.weights.map(|_| "narrowing weights"),
    ..PassInfo::new("weights", "Stores large weights in the type of --weights")
};

/// A smaller weight saves too little to be worth its nodes.
const LEAST_ELEMENTS: u64 = 1024;

/// The first opsets in which `DequantizeLinear` has a scale for each channel, gives float16, and takes blocks.
const OPSET_WITH_CHANNELS: i64 = 13;
const OPSET_WITH_HALVES: i64 = 19;
const OPSET_WITH_BLOCKS: i64 = 21;

fn raise_opset(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    let Some(asked) = cx.options.weights else { return Ok(()) };
    let will_be_half = cx.options.precision == Some(Precision::Float16);
    let plans = all_plans(editor, asked, &Exactness::of(editor.model()));
    let needed = plans.iter().filter_map(|(_, plan)| plan.opset_wanted(will_be_half)).max();
    let Some(needed) = needed else { return Ok(()) };

    let (toolchain, present) = (editor.model().header.toolchain, editor.model().main().opset());
    if present < needed && toolchain.opset.is_none() && !toolchain.avoided.contains(Op::DequantizeLinear) {
        let notes = convert::raise_opset(editor, needed)?;
        let change = format!("from {present} to {needed}");
        cx.log.notes.push(format!("The opset was raised {change}, which --weights {asked} needs."));
        cx.log.notes.extend(notes);
        cx.log.made("raise-opset", change);
    }
    if needed == OPSET_WITH_BLOCKS {
        editor.set_ir_version(editor.model().header.ir_version.max(ops::first_ir_version_of_opset(needed)));
        require_blocks(editor.model().main())?;
    }
    Ok(())
}

/// The other types can be widened by `Cast` and `Mul`, which every opset has.
fn require_blocks(graph: Graph) -> Result<()> {
    let opset = graph.opset();
    let cause = if graph.model().header.toolchain.avoided.contains(Op::DequantizeLinear) {
        "--weights int4 needs DequantizeLinear; take it out of --avoid".to_owned()
    } else if opset < OPSET_WITH_BLOCKS {
        format!("--weights int4 needs opset {OPSET_WITH_BLOCKS}, and not {opset}; ask for that opset")
    } else if !plan::can_dequantize(&Target::of(graph), ElementType::Float) {
        format!("ONNX Runtime cannot dequantize int4 in opset {opset}; ask for a lower one with --opset")
    } else {
        return Ok(());
    };
    Err(Error::unmet(Location::NOWHERE, format!("{cause}, or use --weights int8")))
}

fn narrow_all(editor: &mut Editor, cx: &mut Context) -> Result<()> {
    let Some(asked) = cx.options.weights else { return Ok(()) };
    let exactness = Exactness::of(editor.model());
    for (matrix, table) in ties::find(editor.model(), &all_plans(editor, asked, &exactness)) {
        let [own, other] = [matrix, table].map(|id| editor.model().value(id).name().clone());
        if ties::tie(editor, matrix, table) {
            cx.log
                .notes
                .push(format!("The weight {own:?} is the transpose of {other:?}, and is now tied to it."));
            cx.log.made("tie", format_args!("value {own:?}"));
        }
    }
    let weights: Vec<ValueId> = large_weights(editor.model()).collect();
    let mut tally = Tally::default();
    cx.meter.start(weights.iter().map(|&id| editor.model().value(id).stored_bytes()).sum());
    for id in weights {
        let weight = editor.model().value(id);
        let (name, label, bytes) = (weight.name().to_string(), weight.to_string(), weight.stored_bytes());
        match narrow(editor, id, asked, &exactness)? {
            Ok(stored) => {
                cx.log.made(tally::rule_name(stored.weight_type), label);
                tally.add_narrowed(name, bytes, &stored);
            }
            Err(refusal) => {
                cx.log.refused(tally::rule_name(asked), label, &refusal);
                tally.add_left(name, bytes, &refusal);
            }
        }
        cx.meter.advance(bytes as usize);
    }
    cx.meter.start(0);
    tally.report(asked, &mut cx.log);
    Ok(())
}

fn all_plans(editor: &Editor, asked: WeightType, exactness: &Exactness) -> Vec<(ValueId, Plan)> {
    let plan = |id| Some((id, Plan::of(editor, id, asked, exactness).ok()?));
    large_weights(editor.model()).filter_map(plan).collect()
}

/// It fails only if the weight's file cannot be read.
fn narrow(
    editor: &mut Editor,
    weight: ValueId,
    asked: WeightType,
    exactness: &Exactness,
) -> Result<Result<widen::Stored, Refusal>> {
    let plan = match Plan::of(editor, weight, asked, exactness) {
        Ok(plan) => plan,
        Err(refusal) => return Ok(Err(refusal)),
    };
    // A function may have another opset than the model.
    if plan.weight_type == WeightType::Int4 && !plan.dequantizes {
        return Ok(Err(Refusal::Forbidden("its graph can have no DequantizeLinear of blocks".into())));
    }
    let rounded = rounding::round(&plan).map_err(|error| {
        let source = editor.model().header.source.as_deref();
        Error::io(source.unwrap_or("the model".as_ref()), "read", error)
    })?;
    Ok(rounded.and_then(|rounded| widen::store(editor, &plan, &rounded)))
}

/// The weights that are more than a vector, and hold floats or what floats were quantized to.
fn large_weights(model: &Model) -> impl Iterator<Item = ValueId> {
    let is_large = |value: &Value| {
        let tensor: Option<&Tensor> = match value.def() {
            Def::Overridable(tensor) => Some(tensor),
            _ if value.is_weight() => value.constant(),
            _ => None,
        };
        tensor.is_some_and(|tensor| {
            let long_axes = tensor.dims().iter().filter(|&&size| size > 1).count();
            let is_numeric = tensor.element().is_float() || reads::holds_codes(tensor.element());
            is_numeric && long_axes > 1 && tensor.count() >= LEAST_ELEMENTS
        })
    };
    let values = model.graphs().into_iter().flat_map(Graph::values);
    values.filter(|value| !value.uses().is_empty()).filter(is_large).map(Value::id)
}
