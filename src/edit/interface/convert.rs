//! Adds the nodes that convert between what the caller has and what the model has.
//!
//! ```text
//! caller -> Transpose -> Cast -> Sub -> Div -> Gather (reverses the channels) -> model -> Cast -> Transpose -> caller
//! ```
//!
//! The steps that can go into a layer's weights stand nearest to the model.

use indexmap::IndexMap;

use super::ends::{change_of_type, stated_type};
use crate::analysis::typical::{COLOURS, is_convolved};
use crate::edit::{Editor, Patch, Wire, infer_types};
use crate::error::{Error, Result};
use crate::ir::{Attributes, DeclaredKind, DeclaredType, Def, Dim, ElementType, Model, Op, Value, ValueId};
use crate::ops::numbers::tensor_of;
use crate::options::{InterfaceOptions, Layout, Normalization};

const CHANNELS_LAST: [usize; 4] = [0, 2, 3, 1];
const CHANNELS_FIRST: [usize; 4] = [0, 3, 1, 2];

/// All that the options ask of one input or output.
#[derive(Default)]
struct Conversion<'o> {
    element: Option<&'o ElementType>,
    /// The caller's.
    layout: Option<&'o Layout>,
    reverses_channels: bool,
    normalization: Option<&'o Normalization>,
}

type Conversions<'o> = IndexMap<ValueId, Conversion<'o>>;

impl Model {
    /// Changes the types, layouts, order of channels and scaling of inputs and outputs. Returns a sentence for each.
    pub(crate) fn convert_interface(&mut self, options: &InterfaceOptions) -> Result<Vec<String>> {
        if !options.converts() {
            return Ok(Vec::new());
        }
        let (mut inputs, mut outputs) = (Conversions::new(), Conversions::new());
        let (input, output) = (|name: &str| self.main_input(name), |name: &str| self.main_output(name));
        collect(&mut inputs, input, &options.input_types, "types", |it| &mut it.element)?;
        collect(&mut inputs, input, &options.input_layouts, "layouts", |it| &mut it.layout)?;
        collect(&mut inputs, input, &options.normalize, "normalizations", |it| &mut it.normalization)?;
        for name in self.names_in(&options.reverse_channels) {
            inputs.entry(input(&name)?.id()).or_default().reverses_channels = true;
        }
        collect(&mut outputs, output, &options.output_types, "types", |it| &mut it.element)?;
        collect(&mut outputs, output, &options.output_layouts, "layouts", |it| &mut it.layout)?;

        self.clear_aliases();
        self.remove_shadowing();
        let (mut editor, mut notes) = (Editor::keeping_values(self), Vec::new());
        for (input, conversion) in inputs {
            let (at, ty) = (editor.model.value(input).location(), editor.model.value(input).ty().clone());
            let fault = |cause| Error::unmet(at, format!("the input is {ty}, and {cause}"));
            let new = editor.convert_input(input, &conversion).map_err(fault)?;
            notes.push(change_of_type("input", editor.model.value(new), &ty) + conversion.work_on_values());
        }
        for (output, conversion) in outputs {
            let (at, ty) = (editor.model.value(output).location(), editor.model.value(output).ty().clone());
            let fault = |cause| Error::unmet(at, format!("the output is {ty}, and {cause}"));
            let new = editor.convert_output(output, &conversion).map_err(fault)?;
            notes.push(change_of_type("output", editor.model.value(new), &ty) + ".");
        }
        infer_types(self);
        Ok(notes)
    }
}

/// Files each setting under the value that it names.
fn collect<'m, 'o, T: PartialEq>(
    conversions: &mut Conversions<'o>,
    find: impl Fn(&str) -> Result<Value<'m>>,
    settings: &'o [(String, T)],
    kind: &str,
    field: for<'c> fn(&'c mut Conversion<'o>) -> &'c mut Option<&'o T>,
) -> Result<()> {
    for (name, setting) in settings {
        let value = find(name)?;
        let earlier = field(conversions.entry(value.id()).or_default()).replace(setting);
        if earlier.is_some_and(|earlier| earlier != setting) {
            return Err(Error::unmet(value.location(), format!("it is given two {kind}; give one")));
        }
    }
    Ok(())
}

/// Each gives the new input or output. An error completes "the input is float[1,3], and".
impl Editor<'_> {
    fn convert_input(&mut self, id: ValueId, conversion: &Conversion) -> Result<ValueId, String> {
        let input = self.model.value(id);
        if input.is_initializer() {
            return Err("has a default, which would no longer suit it".to_owned());
        }
        if input.is_output() {
            return Err("is an output too, under the same name".to_owned());
        }
        let (own, callers) = (element_of(input)?, conversion.callers_type(input)?);
        let channel_axis = conversion.channel_axis(input)?;
        let new = self.supersede_input(id, callers);

        let (input, mut patch) = (self.model.value(id), Patch::new(self.model.main()));
        let mut wire = Wire::from(new);
        if let Some(layout) = conversion.layout {
            let order = if *layout == Layout::Nhwc { CHANNELS_FIRST } else { CHANNELS_LAST };
            wire = patch.transpose(wire, &order);
        }
        if conversion.element.is_some_and(|&given| given != own) {
            wire = patch.cast(wire, own);
        }
        if let Some(normalization) = conversion.normalization {
            let trailing = input.rank().zip(channel_axis).map_or(0, |(rank, axis)| rank - axis - 1);
            for (op, numbers, neutral) in
                [(Op::Sub, &normalization.mean, 0.0), (Op::Div, &normalization.deviation, 1.0)]
            {
                if numbers.iter().any(|&number| number != neutral) {
                    let constant = conversion.per_channel(&mut patch, numbers, own, trailing)?;
                    wire = patch.add(op, [wire, constant], Attributes::default());
                }
            }
        }
        if let Some(axis) = channel_axis
            && conversion.reverses_channels
        {
            let order = patch.add_ints([2, 1, 0]);
            wire = patch.add(Op::Gather, [wire, order], Attributes::default().with("axis", axis as i64));
        }
        patch.name_from(0, self.model.value(new).name());
        patch.redirect(input, wire);
        self.apply(patch).map_err(|error| format!("cannot be converted: {error}"))?;
        self.model.define(id, Def::Nothing);
        Ok(new)
    }

    fn convert_output(&mut self, id: ValueId, conversion: &Conversion) -> Result<ValueId, String> {
        let output = self.model.value(id);
        let (own, callers) = (element_of(output)?, conversion.callers_type(output)?);
        let (mut patch, mut wire) = (Patch::new(self.model.main()), Wire::from(output));
        if let Some(&wanted) = conversion.element.filter(|&&wanted| wanted != own) {
            wire = patch.cast(wire, wanted);
        }
        if let Some(&layout) = conversion.layout {
            wire = patch.transpose(wire, &order_for(layout));
        }
        patch.name_from(0, output.name());
        let slot = self.model.main().outputs().position(|other| other == output).unwrap_or_default();
        let new = self
            .replace_output(slot, patch, wire)
            .map_err(|error| format!("cannot be converted: {error}"))?;
        self.set_declared_type(new, Some(callers));
        Ok(new)
    }
}

/// The `Transpose` from the model's layout to the caller's.
fn order_for(callers: Layout) -> [usize; 4] {
    if callers == Layout::Nhwc { CHANNELS_LAST } else { CHANNELS_FIRST }
}

/// Whether the value plainly has this layout: a `Conv` reads it, or one axis is as short as colours are.
fn has_layout(value: Value, layout: Layout) -> bool {
    const SHORTEST_SIDE: u64 = 16;
    let is_image = |channels: &Dim, sides: [&Dim; 2]| {
        channels.size() == Some(COLOURS)
            && sides.iter().all(|side| side.size().is_none_or(|size| size >= SHORTEST_SIDE))
    };
    match (layout, value.shape()) {
        (Layout::Nchw, Some([_, channels, height, width])) => {
            is_convolved(value) || is_image(channels, [height, width])
        }
        (Layout::Nhwc, Some([_, height, width, channels])) => {
            is_image(channels, [height, width]) && !is_convolved(value)
        }
        _ => false,
    }
}

fn element_of(value: Value) -> Result<ElementType, String> {
    let element = value.element().filter(|element| element.is_ordinary());
    element.ok_or_else(|| "only tensors of booleans, integers and floats can be converted".to_owned())
}

impl Conversion<'_> {
    /// Ends the sentence about an input.
    fn work_on_values(&self) -> &'static str {
        match (self.reverses_channels, self.normalization.is_some()) {
            (true, true) => "; the model reverses its channels and normalizes it.",
            (true, false) => "; the model reverses its channels.",
            (false, true) => "; the model normalizes it.",
            (false, false) => ".",
        }
    }

    fn callers_type(&self, value: Value) -> Result<DeclaredType, String> {
        let mut ty = stated_type(value).ok_or("its type is unknown")?;
        if let (DeclaredKind::Tensor { element, .. }, Some(wanted)) = (&mut ty.kind, self.element) {
            *element = wanted.code() as i32;
        }
        if let Some(&layout) = self.layout {
            if has_layout(value, layout) {
                return Err("has that layout already; name the one that the caller has, if it is the other"
                    .to_owned());
            }
            let dims = ty.dims_mut().filter(|dims| dims.len() == 4).ok_or("a layout is for 4 axes")?;
            *dims = order_for(layout).map(|axis| dims[axis].clone()).to_vec();
        }
        Ok(ty)
    }

    /// The axis of the model's own input that has the channels, if the conversion needs to know.
    fn channel_axis(&self, input: Value) -> Result<Option<usize>, String> {
        if self.normalization.is_some() && !input.element().is_some_and(ElementType::is_float) {
            return Err("only a model that takes floats can normalize them".to_owned());
        }
        let count = match (self.normalization.and_then(Normalization::channels), self.reverses_channels) {
            (None, false) => return Ok(None),
            (None | Some(COLOURS), true) => COLOURS,
            (Some(count), false) => count,
            (Some(count), true) => {
                return Err(format!("only {COLOURS} channels can be reversed, not {count}"));
            }
        };
        let shape = input.shape().ok_or("its channels cannot be found; give its shape with --input-shape")?;
        let mut axes = match (self.layout, shape.len()) {
            (Some(Layout::Nchw), _) => vec![3],
            (Some(Layout::Nhwc), _) => vec![1],
            (None, 2..) if is_convolved(input) => vec![1],
            // An image may come without a batch.
            (None, rank @ ..=3) => (0..rank).collect(),
            (None, rank) => vec![1, rank - 1],
        };
        if axes.iter().any(|&axis| shape[axis].size() == Some(count)) {
            axes.retain(|&axis| shape[axis].size() == Some(count));
        } else if axes.len() > 1 || axes.iter().any(|&axis| shape[axis].size().is_some()) {
            axes.clear();
        }
        match axes[..] {
            [axis] => Ok(Some(axis)),
            [] => Err(format!("the options are for {count} channels, which it does not have")),
            _ => Err(format!("more than one of its axes could be that of the {count} channels")),
        }
    }

    /// The numbers are in the model's order of channels, and meet the input while it is in the caller's.
    fn per_channel(
        &self,
        patch: &mut Patch,
        numbers: &[f64],
        element: ElementType,
        trailing: usize,
    ) -> Result<Wire, String> {
        let (mut numbers, mut dims) = (numbers.to_vec(), Vec::new());
        if numbers.len() > 1 {
            dims = [vec![numbers.len() as u64], vec![1; trailing]].concat();
        }
        if self.reverses_channels {
            numbers.reverse();
        }
        let out_of_range = || format!("a mean or a deviation is out of the range of {element}");
        let tensor = tensor_of(element, &dims, &numbers).ok_or_else(out_of_range)?;
        let is_kept =
            |(rounded, exact): (&f64, &f64)| rounded.is_finite() && (*rounded == 0.0) == (*exact == 0.0);
        if !tensor.floats().unwrap_or_default().iter().zip(&numbers).all(is_kept) {
            return Err(out_of_range());
        }
        Ok(patch.add_constant(tensor))
    }
}
