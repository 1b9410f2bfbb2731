//! Changes to a model's inputs and outputs that options ask for.

use std::collections::BTreeMap;
use std::fmt::Display;

use indexmap::IndexMap;
use rustc_hash::FxHashSet;

use super::commit::declare;
use super::{Editor, infer_types};
use crate::error::{Error, Location, Result};
use crate::ir::{DeclaredDim, DeclaredKind, DeclaredSize, Def, Dim, Model, Text, Value, ValueId};
use crate::options::{InputShape, ShapeOptions};

/// Sizes must stay far from overflow when they are multiplied and added.
const LARGEST_DIM: u64 = 1 << 48;

impl Model {
    /// Fixes or bounds symbolic dimensions of the inputs, and infers all types again.
    ///
    /// # Errors
    ///
    /// If a name, a rank or a size is not the model's own, or the model can never run with the sizes. The model
    /// is then unchanged.
    pub fn set_shapes(&mut self, options: &ShapeOptions) -> Result<()> {
        if !options.fixes_sizes() {
            return self.declare_shapes(options);
        }
        let mut fixed = self.clone();
        fixed.declare_shapes(options)?;
        fixed.require_runnable(self)?;
        *self = fixed;
        Ok(())
    }

    /// [`Model::set_shapes`], whether or not the model can run with them.
    pub(crate) fn declare_shapes(&mut self, options: &ShapeOptions) -> Result<()> {
        let mut sizes = self.named_sizes(&options.dims)?;
        let bounds = self.named_sizes(&options.max_dims)?;
        if let Some((name, size)) =
            sizes.iter().find(|&(name, size)| bounds.get(name).is_some_and(|most| size > most))
        {
            return Err(Error::unmet(
                Location::NOWHERE,
                format!("--dim {name}={size} is past its --max-dim"),
            ));
        }
        let shapes = self.shapes_by_input(options, &sizes)?;
        self.header.assumptions.max_dims.extend(bounds);
        if sizes.is_empty() && shapes.is_empty() {
            return Ok(());
        }
        // Exporters also give one name to axes that differ. Such a name gets no size.
        let mut implied: BTreeMap<Text, Option<u64>> = BTreeMap::new();
        for (input, shape) in shapes {
            for (name, size) in self.fix_shape(input, &shape) {
                implied.entry(name).or_insert(Some(size)).take_if(|earlier| *earlier != size);
            }
        }
        sizes.extend(implied.into_iter().filter_map(|(name, size)| Some((name, size?))));
        for input in self.main().inputs().map(Value::id).collect::<Vec<_>>() {
            for dim in self.declared_dims_mut(input) {
                let size = dim.size.label().and_then(|name| sizes.get(name));
                dim.size = size.map_or(dim.size.clone(), |&size| DeclaredSize::Number(size as i64));
            }
        }
        self.header.assumptions.max_dims.retain(|name, _| !sizes.contains_key(name));
        infer_types(self);
        self.fix_output_dims();
        Ok(())
    }

    /// Declares the sizes, and gives the names that they replace.
    fn fix_shape(&mut self, input: ValueId, shape: &InputShape) -> Vec<(Text, u64)> {
        let element = self.value(input).element().map_or(0, |element| element.code() as i32);
        let declared = self.declaration_mut(input).get_or_insert_default();
        let ty = declared.ty.get_or_insert(DeclaredKind::Tensor { element, shape: None }.into());
        let DeclaredKind::Tensor { shape: dims, .. } = &mut ty.kind else { return Vec::new() };
        let dims = dims.get_or_insert(vec![DeclaredSize::Open.into(); shape.sizes.len()]);
        let mut replaced = Vec::new();
        for (dim, &size) in dims.iter_mut().zip(&shape.sizes) {
            let Some(size) = size else { continue };
            replaced.extend(dim.size.symbol().map(|name| (name.clone(), size)));
            dim.size = DeclaredSize::Number(size as i64);
        }
        replaced
    }

    /// Gives each declared output dimension its number, where that is now known.
    pub(crate) fn fix_output_dims(&mut self) {
        for output in self.main().outputs().map(Value::id).collect::<Vec<_>>() {
            let shape = self.value(output).shape().unwrap_or_default().to_vec();
            let dims = self.declared_dims_mut(output);
            if dims.len() == shape.len() {
                for (dim, size) in
                    dims.iter_mut().zip(&shape).filter_map(|(dim, size)| Some((dim, size.known()?)))
                {
                    dim.size = DeclaredSize::Number(size);
                }
            }
        }
    }

    /// A run may override a default with another size, but a file may not declare one.
    pub(crate) fn require_defaults_to_fit(&self) -> Result<()> {
        for input in self.main().inputs() {
            let (Def::Overridable(default), Some(shape)) = (input.def(), input.shape()) else { continue };
            if shape.iter().zip(default.dims()).any(|(dim, &own)| dim.size().is_some_and(|size| size != own))
            {
                let cause = format!(
                    "it would be {}, and its default is {default:?}; give sizes that fit it",
                    input.ty()
                );
                return Err(Error::unmet(input.location(), cause));
            }
        }
        Ok(())
    }

    /// Makes the named value of the main graph an output.
    pub(crate) fn keep(&mut self, name: &str) -> Result<()> {
        let value = self.main_value(name)?;
        if value.ty().to_declared().is_none() && value.declared().is_none_or(|declared| declared.ty.is_none())
        {
            return Err(Error::unmet(
                value.location(),
                "its type is unknown, so it cannot be an output; declare it in value_info",
            ));
        }
        let id = value.id();
        if !value.is_output() {
            self.push_output(Model::MAIN, id);
            declare(self, id);
        }
        Ok(())
    }

    /// A copy without the operators of the `onnxprep` domain: no aliases, and no copies between devices.
    pub(crate) fn with_standard_operators(&self) -> Model {
        let mut standard = self.clone();
        standard.clear_aliases();
        standard.remove_shadowing();
        Editor::keeping_values(&mut standard).remove_copies();
        standard
    }

    /// The names in lists such as `a, b`. A value's own name is never taken apart.
    pub(crate) fn names_in(&self, lists: &[String]) -> Vec<String> {
        let mut names = Vec::new();
        for list in lists {
            let items: Vec<&str> = list.split(',').map(str::trim).filter(|name| !name.is_empty()).collect();
            if items.is_empty() || self.main().find_value(list).is_some() {
                names.push(list.clone());
            } else {
                names.extend(items.into_iter().map(str::to_owned));
            }
        }
        names
    }

    /// Renames each value of a subgraph that has the name of a value around it. Otherwise a rewrite that
    /// made the subgraph read the outer one would, in the file, mean the inner one.
    pub(crate) fn remove_shadowing(&mut self) {
        let graphs = self.graphs();
        let is_shared = |value: &Value| self.is_value_name_shared(value.id());
        let shared =
            graphs.iter().filter(|_| graphs.len() > 1).flat_map(|graph| graph.values()).filter(is_shared);
        let shared: Vec<Value> = shared.collect();
        let names_by_graph: FxHashSet<_> =
            shared.iter().map(|value| (value.graph().id(), value.name())).collect();
        let shadows = |value: &&Value| {
            value.graph().scopes().skip(1).any(|outer| names_by_graph.contains(&(outer.id(), value.name())))
        };
        for value in shared.iter().filter(shadows).map(|value| value.id()).collect::<Vec<_>>() {
            self.unshare_value_name(value);
        }
    }

    /// Turns the inputs that have defaults into constants.
    pub(crate) fn freeze_initializers(&mut self) {
        let frozen: Vec<(ValueId, Def)> = self
            .main()
            .inputs()
            .filter(|input| input.is_initializer())
            .map(|input| (input.id(), input.def().clone()))
            .collect();
        if frozen.is_empty() {
            return;
        }
        *self.inputs_mut(Model::MAIN) =
            self.main().inputs().filter(|input| !input.is_initializer()).map(Value::id).collect();
        for (value, def) in frozen {
            if let Def::Overridable(tensor) = def {
                self.define(value, Def::Weight(tensor));
            }
        }
        infer_types(self);
    }

    /// The value of this name, or an error that offers the names most like it.
    pub(crate) fn main_value(&self, name: &str) -> Result<Value<'_>> {
        self.main().find_value(name).ok_or_else(|| {
            let is_inner = self.graphs().iter().any(|graph| graph.find_value(name).is_some());
            let mut names: Vec<&Text> = self.main().values().map(Value::name).collect();
            names.sort_by_cached_key(|other| std::cmp::Reverse(likeness(name.as_bytes(), other.as_bytes())));
            let cause = match is_inner {
                true => format!(
                    "the value {name:?} is inside a subgraph or a function; name one of the main graph"
                ),
                false => format!("there is no value {name:?}; the model has {}", listing(&names)),
            };
            Error::unmet(Location::NOWHERE, cause)
        })
    }

    /// The input of this name, or an error that lists the inputs.
    pub(crate) fn main_input(&self, name: &str) -> Result<Value<'_>> {
        self.main().inputs().find(|input| input.name() == name).ok_or_else(|| {
            let names: Vec<&Text> = self.main().inputs().map(Value::name).collect();
            Error::unmet(
                Location::NOWHERE,
                format!("there is no input {name:?}; the model's inputs are {}", listing(&names)),
            )
        })
    }

    fn declared_dims_mut(&mut self, value: ValueId) -> &mut [DeclaredDim] {
        let ty = self.declaration_mut(value).as_mut().and_then(|declared| declared.ty.as_mut());
        ty.and_then(|ty| ty.dims_mut()).map_or(&mut [], Vec::as_mut_slice)
    }

    fn named_sizes(&self, given: &[(String, u64)]) -> Result<BTreeMap<Text, u64>> {
        let types = self.main().inputs().filter_map(|input| input.declared()?.ty.clone());
        let dims = types.flat_map(|mut ty| ty.dims_mut().cloned().unwrap_or_default());
        let names: indexmap::IndexSet<Text> = dims.filter_map(|dim| dim.size.label().cloned()).collect();
        let mut sizes = BTreeMap::new();
        for (name, size) in given {
            let cause = if names.is_empty() {
                format!("there is no dimension {name:?}: the inputs have no named ones; use --input-shape")
            } else if !names.contains(name.as_bytes()) {
                format!(
                    "there is no dimension {name:?}; the inputs have {}",
                    listing(&names.iter().collect::<Vec<_>>())
                )
            } else if *size > LARGEST_DIM {
                format!("{name}={size} is past the limit of {LARGEST_DIM}")
            } else if sizes.insert(name.as_str().into(), *size).is_some_and(|other| other != *size) {
                format!("the dimension {name:?} is given two sizes")
            } else {
                continue;
            };
            return Err(Error::unmet(Location::NOWHERE, cause));
        }
        Ok(sizes)
    }

    fn shapes_by_input(
        &self,
        options: &ShapeOptions,
        sizes: &BTreeMap<Text, u64>,
    ) -> Result<IndexMap<ValueId, InputShape>> {
        let mut shapes: IndexMap<ValueId, InputShape> = IndexMap::new();
        for shape in options.all_input_shapes() {
            let input = match &shape.input {
                Some(name) => self.main_input(name)?,
                None => self.only_input(&shape)?,
            };
            let fault =
                |cause| Error::unmet(Location::NOWHERE, format!("the input {:?} {cause}", input.name()));
            if let Some(earlier) = shapes.get(&input.id()).filter(|earlier| earlier.sizes != shape.sizes) {
                return Err(fault(format!("is given two shapes, {earlier} and {shape}; give one")));
            }
            if let Some(problem) = misfit(input, &shape, sizes) {
                return Err(fault(format!(
                    "is {}, and cannot take the shape {shape}: {problem}",
                    input.ty()
                )));
            }
            shapes.insert(input.id(), shape);
        }
        Ok(shapes)
    }

    /// The input that a shape without a name is for. Those with a default do not count.
    fn only_input(&self, shape: &InputShape) -> Result<Value<'_>> {
        let inputs: Vec<Value> = self.main().inputs().filter(|input| !input.is_initializer()).collect();
        if let [only] = inputs[..] {
            return Ok(only);
        }
        let names: Vec<&Text> = inputs.iter().map(|input| input.name()).collect();
        let cause = format!(
            "the shape {shape} needs an input's name before it, as in NAME:1,3; the model's inputs are {}",
            listing(&names)
        );
        Err(Error::unmet(Location::NOWHERE, cause))
    }
}

/// Why the input cannot have the shape. `sizes` are those that its named dimensions are given.
fn misfit(input: Value, shape: &InputShape, sizes: &BTreeMap<Text, u64>) -> Option<String> {
    if input.element().is_none() {
        return Some("it is no tensor".to_owned());
    }
    if shape.sizes.iter().flatten().any(|&size| size > LARGEST_DIM) {
        return Some(format!("a size is past the limit of {LARGEST_DIM}"));
    }
    let dims: &[Dim] = input.shape()?;
    if dims.len() != shape.sizes.len() {
        return Some(format!("it has {} dimensions, not {}", dims.len(), shape.sizes.len()));
    }
    dims.iter().zip(&shape.sizes).find_map(|(dim, &size)| {
        if let Some(fixed) = dim.size() {
            return (size != Some(fixed))
                .then(|| format!("a fixed size cannot be changed; write {fixed} there"));
        }
        let (name, given) = sizes.get_key_value(dim.name()?)?;
        (size? != *given).then(|| format!("--dim gives {name:?} the size {given}"))
    })
}

/// How many bytes two names share at their starts and at their ends.
fn likeness(a: &[u8], b: &[u8]) -> usize {
    let same = |(x, y): &(&u8, &u8)| x.eq_ignore_ascii_case(y);
    a.iter().zip(b).take_while(same).count() + a.iter().rev().zip(b.iter().rev()).take_while(same).count()
}

/// The first few names, in quotes.
fn listing(names: &[impl Display]) -> String {
    const SHOWN: usize = 12;
    let shown: Vec<String> = names.iter().take(SHOWN).map(|name| format!("\"{name}\"")).collect();
    match names.len() {
        0 => "none".to_owned(),
        1..=SHOWN => shown.join(", "),
        count => format!("{} and {} more", shown.join(", "), count - SHOWN),
    }
}
