//! Looks rows up in a quantized table before they are dequantized, so that the table never exists in floats.
//!
//! Where the scales differ from row to row, they are looked up too. That adds nodes, and saves far more work.

use std::sync::LazyLock;

use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, Op, Value};
use crate::ops::{Call, axis_in};
use crate::passes::rules::neighbours::is_read_only_by;
use crate::passes::rules::pattern::{Capture, Pattern, binary};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[Rule {
    name: "quantized-lookup",
    summary: "A `Gather` from a dequantized weight gathers the codes, and dequantizes those",
    action: Action::Exact(&[Op::Gather], quantized_lookup),
}];

const CODES: Capture = Capture("codes");
const SCALES: Capture = Capture("scales");
const TABLE: Capture = Capture("table");
const INDICES: Capture = Capture("indices");

static LOOKUP: LazyLock<Pattern> =
    LazyLock::new(|| binary(Op::Gather, binary(Op::DequantizeLinear, CODES, SCALES).named(TABLE), INDICES));

fn quantized_lookup(site: &Site) -> Option<Patch> {
    let found = site.matches(&LOOKUP).filter(|found| found[CODES].is_weight())?;
    let (table, dequantizer) = (found[TABLE], found.node(TABLE)?);
    let is_only_looked_up = is_read_only_by(table, |reader| reader.op() == Op::Gather);
    site.require(is_only_looked_up, format_args!("{table} is needed elsewhere"))?;
    let is_quantized_again = site.node.output(0)?.readers().any(|reader| reader.op() == Op::QuantizeLinear);
    site.require(!is_quantized_again, "runtimes fuse it with the quantization around it")?;

    let (call, rows, index_rank) = (Call::of(dequantizer), site.call().axis(0)?, found[INDICES].rank()?);
    let is_per_tensor = found[SCALES].ty().count()? == 1 && !call.flag("block_size");
    let axis = if is_per_tensor { None } else { Some(axis_in(call.int("axis", 1), table.rank()?)?) };
    // The axis of the scales along which they must be looked up too.
    let scale_rows = match axis {
        Some(axis) if call.flag("block_size") => {
            site.require(axis != rows, "the blocks span several rows")?;
            let is_one_block =
                found[SCALES].rank()? + index_rank == 2 && *found[SCALES].shape()?.get(axis)? == 1;
            site.require(!is_one_block, "ONNX Runtime takes a single scale for one without blocks")?;
            Some(rows)
        }
        Some(axis) if axis == rows => Some(0),
        _ => None,
    };
    let mut patch = site.replacing(&found.nodes);
    let codes = look_up(&mut patch, found[CODES].into(), found[INDICES], rows);
    let mut attributes = dequantizer.attributes().clone();
    if let Some(axis) = axis {
        attributes.set("axis", if axis > rows { axis + index_rank - 1 } else { axis } as i64);
    }
    let mut parameters: Vec<Wire> = dequantizer.inputs().skip(1).flatten().map(Wire::from).collect();
    if axis == Some(rows) && index_rank > 1 {
        // A scale for each index is no vector any more, so each row becomes one block.
        let [_, columns] = table.shape()? else { return site.refuse("the scales would not be a vector") };
        site.require(rows == 0, "the scales would not be a vector")?;
        attributes = attributes.with("axis", index_rank as i64).with("block_size", columns.known()?);
        for (slot, parameter) in (1..).zip(&mut parameters) {
            let vector = site.need(dequantizer.input(slot)?.constant(), "the scales are not constant")?;
            *parameter = patch.add_constant(vector.reshaped(&[vector.count(), 1])?);
        }
    }
    if let Some(scale_rows) = scale_rows {
        for parameter in &mut parameters {
            *parameter = look_up(&mut patch, *parameter, found[INDICES], scale_rows);
        }
    }
    let result = patch.add(Op::DequantizeLinear, std::iter::once(codes).chain(parameters), attributes);
    site.giving(patch, result)
}

fn look_up(patch: &mut Patch, table: Wire, indices: Value, axis: usize) -> Wire {
    patch.add(Op::Gather, [table, indices.into()], Attributes::default().with("axis", axis as i64))
}
