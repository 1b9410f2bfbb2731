//! Seeded contents for inputs, valid for ordinary models: token numbers fit their table, and masks are ones.
//! Variations of them then try what one set cannot: the other side of each flag, and padding.

use bytes::Bytes;
use rustc_hash::FxHashSet;

use super::shapes::Shapes;
use crate::error::{Error, Location, Result};
use crate::execute::Tensors;
use crate::execute::feeds::tensor_type;
use crate::ir::{ElementType, Model, Node, Op, Tensor, TensorData, Text, Use, Value};
use crate::ops::Call;
use crate::solve::Random;

const WORDS: &[&str] = &["one", "Two", "three four", "5"];

/// What goes into integers whose role is not known.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Integers {
    /// 1, 2 or 3, which are safe as divisors, counts and most indices.
    Varied,
    Ones,
}

pub(super) fn seeded(model: &Model, shapes: &Shapes, integers: Integers) -> Result<Tensors> {
    let inputs = model.main().inputs().filter(|input| !input.is_weight());
    let fill = |((input, (name, dims)), seed): ((Value, &(String, Vec<u64>)), u64)| {
        let tensor = contents(input, dims, integers, &mut Random(seed)).ok_or_else(|| {
            let cause = format!("the input {name:?} is {}, for which no contents can be made", input.ty());
            Error::unmet(Location::NOWHERE, format!("{cause}; give the inputs with `verify --inputs`"))
        })?;
        Ok((name.clone(), tensor))
    };
    inputs.zip(shapes).zip(1..).map(fill).collect()
}

fn contents(input: Value, dims: &[u64], integers: Integers, random: &mut Random) -> Option<Tensor> {
    let (element, count) = (tensor_type(input).element()?, Tensor::count_of(dims)? as usize);
    if element == ElementType::String {
        let words = (0..count).map(|_| Text::from_static(WORDS[random.below(WORDS.len() as u64) as usize]));
        return Tensor::from_data(element, dims, TensorData::Strings(words.collect()));
    }
    let is_mask = is_named_mask(input);
    let (least, choices) = match (element, table_length(input)) {
        _ if is_mask => (1, 1),
        (ElementType::Bool, _) => (0, 2),
        (_, Some(length)) => (0, length.clamp(1, 1 << (element.bits()?.min(31) - 1))),
        _ if integers == Integers::Ones => (1, 1),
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

/// The length of the shortest axis that the input's elements index.
fn table_length(input: Value) -> Option<u64> {
    let length = |(node, slot): (Node, u32)| {
        if !matches!((node.op(), slot), (Op::Gather | Op::GatherElements, 1)) {
            return None;
        }
        let call = Call::of(node);
        call.shape(0)?[call.axis(0)?].size()
    };
    integer_uses(input).into_iter().filter_map(length).min()
}

/// Each node and slot that the input's elements reach as integers, directly or after being moved about.
fn integer_uses(input: Value<'_>) -> Vec<(Node<'_>, u32)> {
    let (mut pending, mut seen, mut uses) = (vec![input], FxHashSet::default(), Vec::new());
    while let Some(value) = pending.pop() {
        for &site in value.uses() {
            let Use::Input(node, slot) = site else { continue };
            let node = input.model().node(node);
            uses.push((node, slot));
            if moves_elements(node.op(), slot) && seen.insert(node.id()) {
                pending.extend(node.outputs().flatten().filter(|output| !is_float(*output)));
            }
        }
    }
    uses
}

fn moves_elements(op: Op, slot: u32) -> bool {
    match op {
        Op::Concat | Op::DeviceCopy => true,
        Op::Identity | Op::Cast | Op::Reshape | Op::Flatten | Op::Squeeze | Op::Unsqueeze => slot == 0,
        Op::Slice | Op::Split | Op::Gather | Op::Transpose | Op::Expand | Op::Tile | Op::Pad => slot == 0,
        _ => false,
    }
}

fn is_float(value: Value) -> bool {
    value.element().is_some_and(ElementType::is_float)
}

fn is_named_mask(input: Value) -> bool {
    input.name().to_string_lossy().to_lowercase().contains("mask")
}

/// Exporters may number the inputs. A mask is then a batch of wide integers that become factors or conditions,
/// and that neither index nor divide.
fn acts_as_mask(input: Value) -> bool {
    let is_wide = matches!(input.element(), Some(ElementType::Int32 | ElementType::Int64));
    if !is_wide || input.rank() < Some(2) {
        return false;
    }
    let uses = integer_uses(input);
    let weighs = |&(node, _): &(Node, u32)| match (node.op(), node.output(0)) {
        (Op::Cast, Some(result)) => is_float(result) || result.element() == Some(ElementType::Bool),
        (op, _) => op == Op::Equal,
    };
    let indexes_or_divides = |&(node, slot): &(Node, u32)| {
        slot == 1 && matches!(node.op(), Op::Gather | Op::GatherElements | Op::Div | Op::Mod)
    };
    uses.iter().any(weighs) && !uses.iter().any(indexes_or_divides)
}

/// Other inputs worth a run, each with words for what has changed.
pub(super) fn variations(model: &Model, inputs: &Tensors, pads_start: bool) -> Vec<(&'static str, Tensors)> {
    let is_mask =
        |name: &str| model.main_input(name).is_ok_and(|input| is_named_mask(input) || acts_as_mask(input));
    // A flag often chooses between two halves of a model.
    let flipped = changed(inputs, |_, tensor| negated_flag(tensor));
    let padded =
        changed(inputs, |name, tensor| if is_mask(name) { with_padding(tensor, pads_start) } else { None });
    let mut variations = vec![("each flag negated", flipped), ("padding in the masks", padded)];
    variations.retain(|(_, varied)| varied != inputs);
    variations
}

fn changed(inputs: &Tensors, change: impl Fn(&str, &Tensor) -> Option<Tensor>) -> Tensors {
    inputs
        .iter()
        .map(|(name, tensor)| (name, change(name, tensor).unwrap_or_else(|| tensor.clone())))
        .collect()
}

fn negated_flag(tensor: &Tensor) -> Option<Tensor> {
    match tensor.bytes()? {
        &[flag] if tensor.element() == ElementType::Bool => {
            Tensor::from_bytes(ElementType::Bool, tensor.dims(), vec![flag ^ 1].into())
        }
        _ => None,
    }
}

/// Zeros at the end of each row, as encoders are padded, and in the last row also at the start, as decoders are.
///
/// ```text
/// 1 1 1 1 1 1 0 0
/// 0 1 1 1 1 1 0 0
/// ```
fn with_padding(mask: &Tensor, pads_start: bool) -> Option<Tensor> {
    let (width, length) = (mask.element().width()?, *mask.dims().last()? as usize);
    let mut bytes = mask.bytes()?.to_vec();
    if length < 2 || bytes.is_empty() {
        return None;
    }
    let kept = length - length.div_ceil(4);
    bytes.chunks_mut(length * width).for_each(|row| row[kept * width..].fill(0));
    if pads_start {
        let last_row = bytes.len() - length * width;
        bytes[last_row..][..kept / 4 * width].fill(0);
    }
    Tensor::from_bytes(mask.element(), mask.dims(), bytes.into())
}
