//! Matches a caller's tensors to a model's inputs.

use rustc_hash::FxHashMap;

use super::datum::Datum;
use super::npy;
use super::tensors::Tensors;
use crate::error::{Error, Location, Result};
use crate::ir::{Def, Dim, Model, Tensor, Type, Value, ValueId};
use crate::options::ShapeOptions;

/// The contents of inputs of the main graph.
pub(super) type Feeds = Vec<(ValueId, Datum)>;

/// Tensors that are no input of the model are ignored.
pub(super) fn bind(model: &Model, tensors: &Tensors) -> Result<Feeds> {
    let mut feeds = Vec::new();
    for input in model.main().inputs() {
        match (tensors.get(&input.name().to_string_lossy()), input.ty()) {
            (Some(tensor), _) => feeds.push((input.id(), Datum::Tensor(fitted(input, tensor)?))),
            (None, _) if input.is_weight() => {}
            (None, Type::Optional(_)) => feeds.push((input.id(), Datum::Nothing)),
            (None, ty) => {
                let given: Vec<String> =
                    tensors.iter().take(12).map(|(name, _)| format!("{name:?}")).collect();
                let given = if given.is_empty() { "none".to_owned() } else { given.join(", ") };
                return Err(fault(input, format!("({ty}) is missing; the arrays given are {given}")));
            }
        }
    }
    Ok(feeds)
}

fn fault(input: Value, cause: String) -> Error {
    Error::unmet(Location::NOWHERE, format!("the input {:?} {cause}", input.name()))
}

/// The type of the tensor that an input takes, if it takes one.
pub(super) fn tensor_type(input: Value<'_>) -> &Type {
    if let Type::Optional(inner) = input.ty() { inner } else { input.ty() }
}

fn fitted(input: Value, tensor: &Tensor) -> Result<Tensor> {
    let ty = tensor_type(input);
    let Some(element) = ty.element() else {
        return Err(fault(input, format!("is {ty}, and only tensors can be fed")));
    };
    let is_stand_in = element != tensor.element() && npy::stand_in(element) == Some(tensor.element());
    let fitted =
        is_stand_in.then(|| Tensor::from_data(element, tensor.dims(), tensor.data().clone())).flatten();
    let fitted = fitted.unwrap_or_else(|| tensor.clone());
    if ty.contradicts(&Type::fixed(fitted.element(), fitted.dims())) {
        let what = if fitted.element() == element { "shape" } else { "element type" };
        return Err(fault(
            input,
            format!("must be {ty}, and {tensor:?} was given; change the array's {what}"),
        ));
    }
    Ok(fitted)
}

fn fed_tensors<'a>(feeds: &'a Feeds, model: &'a Model) -> impl Iterator<Item = (Value<'a>, &'a Tensor)> {
    feeds.iter().filter_map(|(input, datum)| Some((model.value(*input), datum.tensor()?)))
}

/// The model with each input's shape fixed to that of its feed, or else of its default.
pub(super) fn with_shapes_of(model: &Model, feeds: &Feeds) -> Result<Model> {
    let mut shapes: FxHashMap<ValueId, &Tensor> =
        fed_tensors(feeds, model).map(|(input, fed)| (input.id(), fed)).collect();
    let mut options = ShapeOptions::default();
    for input in
        model.main().inputs().filter(|input| input.element().is_some() && input.ty().fixed_shape().is_none())
    {
        let default = if let Def::Overridable(tensor) = input.def() { Some(tensor) } else { None };
        let dims = shapes.remove(&input.id()).or(default).map(|tensor| tensor.dims().to_vec());
        options.input_shapes.extend(dims.map(|dims| (input.name().to_string_lossy().into_owned(), dims)));
    }
    let mut fixed = model.clone();
    fixed.declare_shapes(&options)?;
    Ok(fixed)
}

/// `planned` has the dimensions and bounds of a plan.
pub(super) fn require_within_plan(feeds: &Feeds, planned: &Model) -> Result<()> {
    let mut named = FxHashMap::default();
    for (input, tensor) in fed_tensors(feeds, planned) {
        let dims: &[Dim] = input.shape().unwrap_or_default();
        for (dim, &size) in dims.iter().zip(tensor.dims()) {
            let bound = dim.label().and_then(|name| planned.header.assumptions.max_dims.get(name));
            let problem = match (dim.label(), bound) {
                _ if dim.size().is_some_and(|fixed| fixed != size) => {
                    format!("the plan is for {}", input.ty())
                }
                (Some(name), Some(&bound)) if size > bound => {
                    format!("the plan's bound of {name:?} is {bound}")
                }
                (Some(name), _) if *named.entry(name).or_insert(size) != size => {
                    format!("{name:?} is {} elsewhere", named[name])
                }
                _ => continue,
            };
            return Err(outside_plan(input, tensor, &problem));
        }
    }
    // Related dimensions can be checked only once their terms have been seen.
    for (input, tensor) in fed_tensors(feeds, planned) {
        for (dim, &size) in input.shape().unwrap_or_default().iter().zip(tensor.dims()) {
            let due = dim.substitute(&|symbol| Some(Dim::from(*named.get(symbol.name()?)? as i64)));
            if due.known().is_some_and(|due| due != size as i64) {
                return Err(outside_plan(input, tensor, &format!("{dim} is {due}")));
            }
        }
    }
    Ok(())
}

fn outside_plan(input: Value, tensor: &Tensor, problem: &str) -> Error {
    fault(input, format!("is {tensor:?}, but {problem}; plan for this size, or run without a plan"))
}
