//! Ends a rewrite for a toolchain: checks what all passes have written, and settles the IR version.

use super::node::{known_signature, standard_op};
use crate::edit::Editor;
use crate::error::{Error, Location, Result};
use crate::ir::{Def, Graph, Model, Op, Toolchain, Type, Value};
use crate::ops::{self, Lack, Target};

/// Before it, every weight is an input too.
const IR_WITH_CONSTANT_WEIGHTS: i64 = 4;
const IR_WITH_SPARSE_WEIGHTS: i64 = 6;
const IR_WITH_FUNCTIONS_AND_OPTIONALS: i64 = 8;
const IR_WITH_DEFAULT_ARGUMENTS: i64 = 9;
const IR_WITH_OVERLOADS: i64 = 10;

/// Gives sentences for the summary.
pub(crate) fn conclude(model: &mut Model, is_standard: bool) -> Result<Vec<String>> {
    let toolchain = model.header.toolchain;
    if toolchain == Toolchain::default() {
        return Ok(Vec::new());
    }
    require_fit(model, toolchain)?;
    let mut editor = Editor::keeping_values(model);
    editor.set_toolchain(Toolchain::default());
    let Some(opset) = toolchain.opset else { return Ok(Vec::new()) };
    let lowest = lowest_ir_version(editor.model(), opset);
    if is_standard {
        editor.set_ir_version(lowest);
    } else if lowest < IR_WITH_OVERLOADS {
        return Ok(vec![format!(
            "A toolchain of opset {opset} may also need --standard, which writes IR version {lowest}."
        )]);
    }
    Ok(Vec::new())
}

fn require_fit(model: &Model, toolchain: Toolchain) -> Result<()> {
    let unmet = |at: Location, cause: String| Err(Error::unmet(at, cause));
    for graph in model.graphs() {
        if let Some(opset) = toolchain.opset.filter(|&opset| opset != graph.opset()) {
            return unmet(
                Location::NOWHERE,
                format!("the other options need opset {}, and not {opset}", graph.opset()),
            );
        }
        let target = Target::of(graph);
        let is_avoided = |weight: &Value| {
            weight.element().and_then(|element| target.weight_lack(element))
                == Some(Lack::Avoided(Op::Constant))
        };
        if let Some(weight) = graph.weights().find(is_avoided) {
            return unmet(
                weight.location(),
                "here a weight must be a Constant; take that out of --avoid".into(),
            );
        }
        for node in graph.nodes() {
            // The function that defines a copy is made of this.
            let op = if node.op() == Op::DeviceCopy { Some(Op::Identity) } else { standard_op(node) };
            if let Some(op) = op.filter(|&op| toolchain.avoided.contains(op)) {
                return unmet(
                    node.location(),
                    format!("the other options need {}; take it out of --avoid", op.name()),
                );
            }
        }
    }
    Ok(())
}

/// What the standard forbids in the model's nodes.
pub(super) fn lacks(model: &Model, toolchain: Toolchain) -> Vec<Lack> {
    let mut found = Vec::new();
    for node in model.all_nodes() {
        for lack in Target::of(node.graph()).converted(toolchain).lacks(&known_signature(node, node.op())) {
            if !found.contains(&lack) {
                found.push(lack);
            }
        }
    }
    found
}

fn lowest_ir_version(model: &Model, opset: i64) -> i64 {
    let of_functions = model.functions().iter().map(|(name, function)| {
        if !name.overload.is_empty() {
            IR_WITH_OVERLOADS
        } else if function.defaults.iter().len() > 0 {
            IR_WITH_DEFAULT_ARGUMENTS
        } else {
            IR_WITH_FUNCTIONS_AND_OPTIONALS
        }
    });
    let of_values = model.graphs().into_iter().flat_map(Graph::values).map(|value| match value.def() {
        Def::Sparse(_) => ir_version_for(value.ty()).max(IR_WITH_SPARSE_WEIGHTS),
        _ => ir_version_for(value.ty()),
    });
    let least =
        ops::first_ir_version_of_opset(opset).max(IR_WITH_CONSTANT_WEIGHTS.min(model.header.ir_version));
    of_functions.chain(of_values).fold(least, i64::max)
}

fn ir_version_for(ty: &Type) -> i64 {
    match ty {
        Type::Unknown => 0,
        Type::Tensor { element, .. } => ops::first_ir_version(*element),
        Type::Sequence(item) => ir_version_for(item),
        Type::Optional(item) => ir_version_for(item).max(IR_WITH_FUNCTIONS_AND_OPTIONALS),
    }
}
