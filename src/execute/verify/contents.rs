//! Seeded contents for inputs, valid for ordinary models: token numbers fit their table, and masks are ones.

use bytes::Bytes;
use rustc_hash::FxHashSet;

use super::shapes::Shapes;
use crate::error::{Error, Location, Result};
use crate::execute::Tensors;
use crate::execute::feeds::tensor_type;
use crate::ir::{ElementType, Model, Op, Tensor, TensorData, Text, Use, Value};
use crate::ops::Call;
use crate::solve::Random;

const WORDS: &[&str] = &["one", "Two", "three four", "5"];

/// What goes into integers whose role is not known.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Recipe {
    /// 1, 2 or 3, which are safe as divisors, counts and most indices.
    Varied,
    Ones,
}

pub(super) fn seeded(model: &Model, shapes: &Shapes, recipe: Recipe) -> Result<Tensors> {
    let inputs = model.main().inputs().filter(|input| !input.is_weight());
    let fill = |((input, (name, dims)), seed): ((Value, &(String, Vec<u64>)), u64)| {
        let tensor = contents(input, dims, recipe, &mut Random(seed)).ok_or_else(|| {
            let cause = format!("the input {name:?} is {}, for which no contents can be made", input.ty());
            Error::unmet(Location::NOWHERE, format!("{cause}; give the inputs with `verify --inputs`"))
        })?;
        Ok((name.clone(), tensor))
    };
    inputs.zip(shapes).zip(1..).map(fill).collect()
}

fn contents(input: Value, dims: &[u64], recipe: Recipe, random: &mut Random) -> Option<Tensor> {
    let (element, count) = (tensor_type(input).element()?, Tensor::count_of(dims)? as usize);
    if element == ElementType::String {
        let words = (0..count).map(|_| Text::from_static(WORDS[random.below(WORDS.len() as u64) as usize]));
        return Tensor::from_data(element, dims, TensorData::Strings(words.collect()));
    }
    let is_mask = input.name().to_string_lossy().to_lowercase().contains("mask");
    let (least, choices) = match (element, table_length(input)) {
        _ if is_mask => (1, 1),
        (ElementType::Bool, _) => (0, 2),
        (_, Some(length)) => (0, length.clamp(1, 1 << (element.bits()?.min(31) - 1))),
        _ if recipe == Recipe::Ones => (1, 1),
        (ElementType::Uint8 | ElementType::Int8, _) => (1, 255),
        _ => (1, 3),
    };
    let (width, mut bytes) = (element.width()?, Vec::new());
    for _ in 0..count {
        let mut float = || if is_mask { 1.0 } else { (2.0 * random.fraction() - 1.0) as f32 };
        match element {
            ElementType::Float => bytes.extend(float().to_le_bytes()),
            ElementType::Double => bytes.extend(f64::from(float()).to_le_bytes()),
            ElementType::Float16 => bytes.extend(half::f16::from_f32(float()).to_le_bytes()),
            ElementType::Bfloat16 => bytes.extend(half::bf16::from_f32(float()).to_le_bytes()),
            _ => bytes.extend(&u128::from(least + random.below(choices)).to_le_bytes()[..width]),
        }
    }
    Tensor::from_bytes(element, dims, Bytes::from(bytes))
}

/// The length of the shortest axis that the input's elements index, directly or after being moved about.
fn table_length(input: Value) -> Option<u64> {
    let (mut pending, mut seen, mut lengths) = (vec![input], FxHashSet::default(), Vec::new());
    while let Some(value) = pending.pop() {
        for &site in value.uses() {
            let Use::Input(node, slot) = site else { continue };
            let node = input.model().node(node);
            match (node.op(), slot) {
                (Op::Gather | Op::GatherElements, 1) => {
                    let call = Call::of(node);
                    lengths
                        .extend(call.shape(0).zip(call.axis(0)).and_then(|(dims, axis)| dims[axis].size()));
                }
                (Op::Concat | Op::DeviceCopy, _)
                | (Op::Identity | Op::Cast | Op::Reshape | Op::Flatten | Op::Squeeze | Op::Unsqueeze, 0)
                | (Op::Slice | Op::Split | Op::Gather | Op::Transpose | Op::Expand | Op::Tile | Op::Pad, 0) =>
                {
                    let is_new = seen.insert(node.id());
                    let is_integer = |output: &Value| !output.element().is_some_and(ElementType::is_float);
                    pending.extend(node.outputs().flatten().filter(|output| is_new && is_integer(output)));
                }
                _ => {}
            }
        }
    }
    lengths.into_iter().min()
}

/// The inputs with each single boolean negated, if there is any.
pub(super) fn with_flags_flipped(inputs: &Tensors) -> Option<Tensors> {
    let flipped = |tensor: &Tensor| match tensor.bytes()? {
        &[flag] if tensor.element() == ElementType::Bool => {
            Tensor::from_bytes(ElementType::Bool, tensor.dims(), vec![flag ^ 1].into())
        }
        _ => None,
    };
    let others: Tensors =
        inputs.iter().map(|(name, tensor)| (name, flipped(tensor).unwrap_or(tensor.clone()))).collect();
    (others != *inputs).then_some(others)
}
