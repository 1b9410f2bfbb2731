//! Reads `--opset` and `--avoid`.

use crate::edit::Editor;
use crate::error::{Error, Location, Result};
use crate::ir::{Model, NEWEST_OPSET, OLDEST_OPSET, Op, Toolchain};
use crate::options::RewriteOptions;

/// Holds all passes to the toolchain that the options describe, until [`conclude`](super::conclude).
pub(crate) fn begin(model: &mut Model, options: &RewriteOptions) -> Result<()> {
    let toolchain = toolchain_of(options).map_err(|cause| Error::unmet(Location::NOWHERE, cause))?;
    Editor::keeping_values(model).set_toolchain(toolchain);
    Ok(())
}

fn toolchain_of(options: &RewriteOptions) -> Result<Toolchain, String> {
    Ok(Toolchain {
        opset: options.opset.map(known_opset).transpose()?,
        avoided: operators_in(&options.avoid.join(","))?.into_iter().collect(),
    })
}

pub(crate) fn known_opset(opset: u32) -> Result<i64, String> {
    let opset = i64::from(opset);
    if !(OLDEST_OPSET..=NEWEST_OPSET).contains(&opset) {
        return Err(format!("onnxprep writes the opsets {OLDEST_OPSET} to {NEWEST_OPSET}, and not {opset}"));
    }
    Ok(opset)
}

/// The operators of a list such as `Gelu, erf`.
pub(crate) fn operators_in(list: &str) -> Result<Vec<Op>, String> {
    let is_separator = |letter: char| matches!(letter, ',' | ';') || letter.is_whitespace();
    list.split(is_separator).filter(|name| !name.is_empty()).map(operator_named).collect()
}

fn operator_named(name: &str) -> Result<Op, String> {
    let wanted = name.to_lowercase();
    // This measure favours a common start, so that `LayerNorm` finds `LayerNormalization`.
    let likeness = |op: Op| strsim::jaro_winkler(&wanted, &op.name().to_lowercase());
    let nearest = Op::STANDARD.iter().copied().max_by(|&a, &b| likeness(a).total_cmp(&likeness(b)));
    let nearest = nearest.expect("there are operators");
    if !nearest.name().eq_ignore_ascii_case(name) {
        return Err(format!("there is no standard operator {name:?}; the nearest is {}", nearest.name()));
    }
    Ok(nearest)
}
