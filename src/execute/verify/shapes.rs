//! Guesses input shapes that a model accepts, best guess first.

use indexmap::IndexSet;
use rustc_hash::FxHashMap;

use crate::analysis::typical::Typical;
use crate::error::Result;
use crate::execute::feeds::tensor_type;
use crate::ir::{Dim, Model, Op, Tensor, Text, Value};
use crate::ops::{self, Call};
use crate::options::ShapeOptions;

/// The batch and every other open size: a short sequence, common image sides, a single step, audio.
const COMMON_SIZES: &[(u64, u64)] =
    &[(2, 16), (1, 32), (1, 64), (1, 224), (1, 1), (1, 256), (1, 384), (1, 512), (1, 640), (1, 16000)];
/// The strides by which a model may have shortened an axis before it adds a table of positions.
const STRIDES: &[u64] = &[1, 2, 4];
const MOST_TABLE_SIZES: usize = 16;
const MOST_ELEMENTS: u64 = 1 << 30;

/// The name and shape of each input that must be fed.
pub(super) type Shapes = Vec<(String, Vec<u64>)>;

struct Guesser<'m> {
    /// The original, with the sizes that the caller or the rewritten model fixes.
    model: Model,
    rewritten: &'m Model,
}

/// Guesses under which shapes can be inferred without a contradiction come first.
pub(super) fn candidates(
    original: &Model,
    rewritten: &Model,
    given: &ShapeOptions,
) -> Result<impl Iterator<Item = Shapes>> {
    let mut model = original.clone();
    model.set_shapes(given)?;
    let guesser = Guesser { model, rewritten };
    let sizes = COMMON_SIZES.iter().copied().chain(table_sizes(original).into_iter().map(|size| (1, size)));
    let guesses: IndexSet<Shapes> = sizes.map(|(batch, size)| guesser.shapes(batch, size)).collect();
    let is_small =
        |(_, dims): &(String, Vec<u64>)| Tensor::count_of(dims).is_some_and(|count| count <= MOST_ELEMENTS);
    let guesses: Vec<Shapes> = guesses.into_iter().filter(|shapes| shapes.iter().all(is_small)).collect();
    let (is_choice, fallback) = (guesses.len() > 1, guesses.first().cloned());
    Ok(guesses.into_iter().filter(move |shapes| is_choice && is_consistent(original, shapes)).chain(fallback))
}

fn is_consistent(model: &Model, shapes: &Shapes) -> bool {
    let mut fixed = model.clone();
    let is_tensor =
        |(name, _): &&(String, _)| model.main_input(name).is_ok_and(|input| input.element().is_some());
    let options = ShapeOptions {
        input_shapes: shapes.iter().filter(is_tensor).cloned().collect(),
        ..Default::default()
    };
    fixed.set_shapes(&options).is_ok()
        && fixed.main().nodes().all(|node| node.has_subgraphs() || ops::infer(&Call::of(node)).is_ok())
}

/// The lengths that would suit the weights of several axes that the model adds to something.
fn table_sizes(model: &Model) -> IndexSet<u64> {
    let added =
        model.main().nodes().filter(|node| node.op() == Op::Add).flat_map(|node| node.inputs().flatten());
    let tables =
        added.filter_map(|value| value.ty().fixed_shape().filter(|dims| value.is_weight() && dims.len() > 1));
    let lengths: IndexSet<u64> = tables.flatten().filter(|&size| size > 1).collect();
    let lengths = lengths.into_iter().take(MOST_TABLE_SIZES);
    lengths.flat_map(|length| STRIDES.iter().map(move |stride| length.saturating_mul(*stride))).collect()
}

impl Guesser<'_> {
    fn shapes(&self, batch: u64, size: u64) -> Shapes {
        let inputs = || self.model.main().inputs().filter(|input| !input.is_weight());
        let twins: FxHashMap<&Text, Value> =
            self.rewritten.main().inputs().map(|twin| (twin.name(), twin)).collect();
        let twin_dims = |input: Value| twins.get(input.name()).and_then(|&twin| tensor_type(twin).shape());
        let dims_of = |input| tensor_type(input).shape().or(twin_dims(input)).unwrap_or_default();
        let required = |input, axis: usize| {
            let fixed = dims_of_axis(dims_of(input), axis).or_else(|| dims_of_axis(twin_dims(input)?, axis));
            fixed.or_else(|| size_for_weights(input, axis))
        };
        let mut named: FxHashMap<&Text, u64> = FxHashMap::default();
        for input in inputs() {
            for (axis, dim) in dims_of(input).iter().enumerate() {
                named.extend(dim.name().zip(required(input, axis)));
            }
        }
        let typical = Typical { batch, length: size, past: size };
        for dims in inputs().map(dims_of) {
            for (axis, name) in dims.iter().enumerate().filter_map(|(axis, dim)| Some((axis, dim.name()?))) {
                let guess =
                    || self.within_bounds(name, typical.size(Some(name), axis == 0 && dims.len() > 1));
                named.entry(name).or_insert_with(guess);
            }
        }
        let by_name = |dim: &Dim| {
            let related = self.rewritten.header.assumptions.relations.resolve(dim);
            let number =
                |dim: &Dim| dim.substitute(&|symbol| Some(Dim::from(*named.get(symbol.name()?)? as i64)));
            number(&related).size().or_else(|| number(dim).size())
        };
        let mut shapes = Vec::new();
        for input in inputs() {
            let dims = dims_of(input);
            let size = |(axis, dim)| {
                let guess = typical.size(None, axis == 0 && dims.len() > 1);
                required(input, axis).or_else(|| by_name(dim)).unwrap_or(guess)
            };
            let name = input.name().to_string_lossy().into_owned();
            shapes.push((name, dims.iter().enumerate().map(size).collect()));
        }
        shapes
    }

    fn within_bounds(&self, name: &Text, size: u64) -> u64 {
        let bounds = [&self.model, self.rewritten].map(|model| model.header.assumptions.max_dims.get(name));
        bounds.into_iter().flatten().fold(size, |size, &bound| size.min(bound))
    }
}

fn dims_of_axis(dims: &[Dim], axis: usize) -> Option<u64> {
    dims.get(axis)?.size()
}

/// The size that the weights of a convolution or a matrix product demand of this axis of its input.
fn size_for_weights(input: Value, axis: usize) -> Option<u64> {
    input.readers().filter(|reader| reader.input(0) == Some(input)).find_map(|reader| {
        let weights = reader.input(1)?.ty().fixed_shape()?;
        match reader.op() {
            Op::Conv if axis == 1 => {
                weights.get(1)?.checked_mul(reader.attributes().int("group").unwrap_or(1).try_into().ok()?)
            }
            Op::MatMul if Some(axis + 1) == input.rank() => {
                weights.get(weights.len().saturating_sub(2)).copied()
            }
            _ => None,
        }
    })
}
