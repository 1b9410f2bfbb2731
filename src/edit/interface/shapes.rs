//! Fixes and bounds the sizes of a model's inputs.

use std::collections::BTreeMap;

use indexmap::IndexMap;

use super::relations;
use crate::edit::infer_types;
use crate::error::{Error, Location, Result, listing};
use crate::ir::{DeclaredDim, DeclaredKind, DeclaredSize, Def, Dim, Model, Text, Value, ValueId};
use crate::options::{InputShape, ShapeOptions, Size};

/// Sizes must stay far from overflow when they are multiplied and added.
pub(super) const LARGEST_DIM: u64 = 1 << 48;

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
        let mut relations = self.relations_with(&options.relations)?;
        self.header.assumptions.max_dims.extend(bounds);
        if !options.fixes_sizes() {
            self.bound_related_dims();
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
        relations::settle(&mut relations, &mut sizes)?;
        self.header.assumptions.relations = relations;
        self.bound_related_dims();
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
        for (dim, size) in dims.iter_mut().zip(&shape.sizes) {
            if let Size::Named(name) = size
                && dim.size == DeclaredSize::Open
            {
                dim.size = DeclaredSize::Name(name.as_str().into());
            }
            let Some(size) = size.number() else { continue };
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

    pub(super) fn declared_dims_mut(&mut self, value: ValueId) -> &mut [DeclaredDim] {
        let ty = self.declaration_mut(value).as_mut().and_then(|declared| declared.ty.as_mut());
        ty.and_then(|ty| ty.dims_mut()).map_or(&mut [], Vec::as_mut_slice)
    }

    pub(super) fn named_sizes(&self, given: &[(String, u64)]) -> Result<BTreeMap<Text, u64>> {
        let types = self.main().inputs().filter_map(|input| input.declared()?.ty.clone());
        let dims = types.flat_map(|mut ty| ty.dims_mut().cloned().unwrap_or_default());
        let names: indexmap::IndexSet<Text> = dims.filter_map(|dim| dim.size.label().cloned()).collect();
        let mut sizes = BTreeMap::new();
        for (name, size) in given {
            let cause = if names.is_empty() {
                format!(
                    "there is no dimension {name:?}: the inputs have no named ones; use --batch or --input-shape"
                )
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
            let input = self.input_for(&shape)?;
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

    /// The input that a shape is for. For one without a name, those with a default do not count.
    pub(super) fn input_for(&self, shape: &InputShape) -> Result<Value<'_>> {
        if let Some(name) = &shape.input {
            return self.main_input(name);
        }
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
    if shape.sizes.iter().filter_map(Size::number).any(|size| size > LARGEST_DIM) {
        return Some(format!("a size is past the limit of {LARGEST_DIM}"));
    }
    let dims: &[Dim] = input.shape()?;
    if dims.len() != shape.sizes.len() {
        return Some(format!("it has {} dimensions, not {}", dims.len(), shape.sizes.len()));
    }
    dims.iter().zip(&shape.sizes).find_map(|(dim, size)| {
        let size = size.number();
        if let Some(fixed) = dim.size() {
            return (size != Some(fixed))
                .then(|| format!("only `rewrite` can change a fixed size; write {fixed} there"));
        }
        let (name, given) = sizes.get_key_value(dim.name()?)?;
        (size? != *given).then(|| format!("--dim gives {name:?} the size {given}"))
    })
}
