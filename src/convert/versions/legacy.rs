//! Reads the operators from before opset 7 as those of opset 7. The rest of onnxprep takes them as opaque.

use crate::convert::obstacle::{Obstacle, Outcome, require};
use crate::convert::operation::Operation;
use crate::convert::shaping::listed;
use crate::ir::{ElementType, OLDEST_OPSET, Op};

const ABANDONED: Obstacle = Obstacle::Feature("onnxprep cannot read this early version of it");

/// Changes the operation so that in opset 7 it means what it meant in its own.
pub fn upgrade(it: &mut Operation) -> Outcome<()> {
    use Op::*;
    match it.op {
        Add | And | Div | Equal | Greater | Less | Mul | Or | Pow | Sub | Xor => align_second_input(it)?,
        BatchNormalization | Dropout => {
            let trains = if it.op == Dropout { it.int("is_test", 1) == 0 } else { it.results.len() > 1 };
            require(!trains, Obstacle::Feature("it is in training mode"))?;
        }
        Cast if it.opset < 6 => {
            let name = it.string("to", "");
            let element = ElementType::ALL.iter().find(|element| element.name().eq_ignore_ascii_case(name));
            it.attributes.set("to", element.ok_or(ABANDONED)?.code());
        }
        Concat if it.opset < 4 => it.attributes.set("axis", it.int("axis", 1)),
        PRelu => {
            // A vector has a slope for each channel.
            let [x, slope] = it.operands()?;
            if slope.rank()? == 1 {
                it.set_input(1, slope.along(1, x.rank()?));
            }
        }
        Reshape if it.opset < 5 => {
            let shape = it.attributes.ints("shape").ok_or_else(Obstacle::malformed)?.to_vec();
            it.attributes.remove("shape");
            it.set_input(1, it.builder.ints(shape));
        }
        Upsample => list_scales(it)?,
        GlobalLpPool | LpPool | Pad => require(it.opset >= 2, ABANDONED)?,
        Split => require(it.inputs.len() == 1, ABANDONED)?,
        Tile => require(it.opset >= 6, ABANDONED)?,
        If | Loop => return Err(ABANDONED),
        _ => {}
    }
    for hint in ["broadcast", "consumed_inputs", "is_test", "output_sequence"] {
        it.attributes.remove(hint);
    }
    it.opset = OLDEST_OPSET;
    Ok(())
}

/// `axis` says where the second input's axes begin among the first's. Without it they end together, as today.
fn align_second_input(it: &mut Operation) -> Outcome<()> {
    if it.flag("broadcast") && it.attributes.int("axis").is_some() {
        let [a, b] = it.operands()?;
        let spanned = a.rank()? - it.axis(0)?;
        it.set_input(1, b.unsqueeze(&listed(b.rank()?..spanned)));
    }
    it.attributes.remove("axis");
    Ok(())
}

fn list_scales(it: &mut Operation) -> Outcome<()> {
    let mut scales = vec![1.0; 2];
    for name in ["height_scale", "width_scale"] {
        scales.push(it.attributes.float(name).ok_or(ABANDONED)?);
        it.attributes.remove(name);
    }
    it.attributes.set("scales", scales);
    if it.string("mode", "") == "bilinear" {
        it.attributes.set("mode", "linear");
    }
    Ok(())
}
