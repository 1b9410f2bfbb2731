//! Turns an input into a constant, whose elements are given as text.

use std::str::FromStr;

use crate::edit::infer_types;
use crate::error::{Error, Result};
use crate::ir::{Def, Dim, ElementType, Model, Scalar, Tensor, Value};

/// One number fills at most this many elements.
const LARGEST_FILL: u64 = 1 << 24;

impl Model {
    /// Each pair is an input's name, and one element or all of them with commas between.
    pub(crate) fn fix_inputs(&mut self, values: &[(String, String)]) -> Result<()> {
        for (name, text) in values {
            let input = self.main_input(name)?;
            let tensor = tensor_for(input, text).map_err(|problem| {
                Error::unmet(
                    input.location(),
                    format!("it is {}, and cannot be {text:?}: {problem}", input.ty()),
                )
            })?;
            let id = input.id();
            self.inputs_mut(Model::MAIN).retain(|&other| other != id);
            self.define(id, Def::Weight(tensor));
            if let Some(declared) = self.declaration_mut(id) {
                declared.ty = None;
            }
        }
        if !values.is_empty() {
            // An input that was donated may be overwritten, and a weight may not.
            self.clear_aliases();
            infer_types(self);
        }
        Ok(())
    }
}

fn tensor_for(input: Value, text: &str) -> Result<Tensor, String> {
    let list = text.trim().trim_start_matches('[').trim_end_matches(']');
    let items: Vec<&str> = list.split_terminator(',').map(str::trim).collect();
    let dims = dims_for(input.shape(), items.len() as u64)?;
    let count = Tensor::count_of(&dims)
        .filter(|&count| count == items.len() as u64 || items.len() == 1 && count <= LARGEST_FILL);
    let count = count.ok_or_else(|| format!("give one element or all of them, not {}", items.len()))?;
    let items = items.into_iter().cycle().take(count as usize);
    let tensor = match input.element() {
        Some(ElementType::Bool) => {
            let truths = items.map(truth).collect::<Result<Vec<u8>, _>>()?;
            Tensor::from_bytes(ElementType::Bool, &dims, truths.into())
        }
        Some(ElementType::Float) => parsed::<f32>(&dims, items)?,
        Some(ElementType::Double) => parsed::<f64>(&dims, items)?,
        Some(ElementType::Float16) => parsed::<half::f16>(&dims, items)?,
        Some(ElementType::Bfloat16) => parsed::<half::bf16>(&dims, items)?,
        Some(ElementType::Int8) => parsed::<i8>(&dims, items)?,
        Some(ElementType::Int16) => parsed::<i16>(&dims, items)?,
        Some(ElementType::Int32) => parsed::<i32>(&dims, items)?,
        Some(ElementType::Int64) => parsed::<i64>(&dims, items)?,
        Some(ElementType::Uint8) => parsed::<u8>(&dims, items)?,
        Some(ElementType::Uint16) => parsed::<u16>(&dims, items)?,
        Some(ElementType::Uint32) => parsed::<u32>(&dims, items)?,
        Some(ElementType::Uint64) => parsed::<u64>(&dims, items)?,
        _ => None,
    };
    tensor.ok_or_else(|| {
        "only tensors of booleans, integers and floats of 16 bits or more can be fixed".to_owned()
    })
}

/// One dimension may be open, and takes its size from the number of elements.
fn dims_for(shape: Option<&[Dim]>, count: u64) -> Result<Vec<u64>, String> {
    let Some(shape) = shape else { return Ok(if count == 1 { Vec::new() } else { vec![count] }) };
    let fixed: Vec<u64> = shape.iter().filter_map(Dim::size).collect();
    let rest = Tensor::count_of(&fixed)
        .filter(|&slice| slice > 0 && count.is_multiple_of(slice))
        .map(|slice| count / slice);
    match (shape.len() - fixed.len(), rest) {
        (0, _) => Ok(fixed),
        (1, Some(rest)) | (_, Some(rest @ 1)) => {
            Ok(shape.iter().map(|dim| dim.size().unwrap_or(rest)).collect())
        }
        _ => Err("that leaves its shape open; fix it with --input-shape".to_owned()),
    }
}

fn parsed<'t, T: Scalar + FromStr>(
    dims: &[u64],
    items: impl Iterator<Item = &'t str>,
) -> Result<Option<Tensor>, String> {
    let number = |item: &str| item.parse::<T>().map_err(|_| format!("{item:?} is no {}", T::ELEMENT));
    Ok(Tensor::new(dims, items.map(number).collect::<Result<_, _>>()?))
}

fn truth(item: &str) -> Result<u8, String> {
    match item.to_ascii_lowercase().as_str() {
        "true" | "1" => Ok(1),
        "false" | "0" => Ok(0),
        _ => Err("write true or false".to_owned()),
    }
}
