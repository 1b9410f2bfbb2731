//! Gives `float` values a 16-bit type, and puts a `Cast` wherever a reader needs the other width.

use cranelift_entity::EntitySet;
use rustc_hash::FxHashMap;

use super::{Editor, infer_types};
use crate::analysis::precision::{LARGE_WEIGHT, Reading};
use crate::error::{Error, Result};
use crate::ir::{
    Annotations, Attributes, Declaration, DeclaredKind, Def, ElementType, Node, NodeId, NodeSpec, Op, Tensor,
    Use, Value, ValueId,
};
use crate::ops::{self, floats};

/// The types that a model is to have. They must suit its operators.
pub(crate) struct Narrowing {
    pub element: ElementType,
    /// The nodes that compute in the type.
    pub nodes: Vec<NodeId>,
    /// The values that come in the type, apart from weights, which follow their readers.
    pub values: EntitySet<ValueId>,
    /// Any other place reads the type that it did.
    pub readings: FxHashMap<Use, Reading>,
}

/// The places that read one value, by what they need.
#[derive(Default)]
struct Readers {
    wide: Vec<Use>,
    narrow: Vec<Use>,
    limited: Vec<(f32, Vec<Use>)>,
}

impl Editor<'_> {
    /// Gives the number of `Cast`s that it added.
    pub(crate) fn narrow(&mut self, narrowing: &Narrowing) -> Result<u64> {
        let element = narrowing.element;
        self.set_ir_version(self.model.header.ir_version.max(ops::first_ir_version(element)));
        let count_casts =
            |editor: &Self| editor.model.all_nodes().filter(|node| node.op() == Op::Cast).count();
        let casts_before = count_casts(self);
        for &node in &narrowing.nodes {
            self.rename_type_in_attributes(node, element)?;
        }
        let graphs = self.model.graphs();
        let values: Vec<ValueId> = graphs.iter().flat_map(|graph| graph.values()).map(Value::id).collect();
        for id in values {
            let value = self.model.value(id);
            let stored =
                value.constant().filter(|it| value.is_weight() && it.element() == ElementType::Float);
            let readers = Readers::of(value, narrowing, stored.is_some());
            match stored.cloned() {
                Some(tensor) => self.narrow_weight(id, &tensor, readers, element)?,
                None if narrowing.values.contains(id) => self.give_narrow(id, readers, narrowing)?,
                None => self.give_wide(id, readers, element)?,
            }
        }
        let added = count_casts(self) - casts_before;
        infer_types(self.model);
        self.remove_idle_casts(element);
        Ok(added as u64)
    }

    fn rename_type_in_attributes(&mut self, id: NodeId, element: ElementType) -> Result<()> {
        let node = self.model.node(id);
        let name = match node.op() {
            Op::Cast => "to",
            Op::EyeLike => "dtype",
            Op::DequantizeLinear if node.attributes().int("output_dtype").is_some_and(|code| code != 0) => {
                "output_dtype"
            }
            Op::ConstantOfShape => {
                let filler = node.attributes().tensor("value").cloned().unwrap_or(Tensor::vector(vec![0f32]));
                let filler =
                    floats::rounded(&filler, element, None).ok_or_else(|| unreadable(node.location()))?;
                self.model.attributes_mut(id).set("value", filler);
                return Ok(());
            }
            _ => return Ok(()),
        };
        self.model.attributes_mut(id).set(name, element.code());
        Ok(())
    }

    /// A weight is stored once. If some readers need it wide, the others get a `Cast`, or a copy of a small one.
    fn narrow_weight(
        &mut self,
        id: ValueId,
        tensor: &Tensor,
        readers: Readers,
        element: ElementType,
    ) -> Result<()> {
        let Readers { wide, mut narrow, mut limited } = readers;
        let at = self.model.value(id).location();
        let rounded = |limit| floats::rounded(tensor, element, limit).ok_or_else(|| unreadable(at.clone()));
        let producer = self.model.value(id).producer();
        let is_free = wide.is_empty() && producer.is_none_or(|node| self.require_editable(node).is_ok());
        let producer = producer.map(Node::id);
        let mut own_limit = None;
        if is_free
            && narrow.is_empty()
            && let Some((limit, sites)) = limited.pop()
        {
            (own_limit, narrow) = (Some(limit), sites);
        }
        for (limit, sites) in limited {
            let twin = self.add_weight(id, suffix(element), rounded(Some(limit))?);
            self.redirect(&sites, id, twin, element);
        }
        if narrow.is_empty() {
            return Ok(());
        }
        if !is_free {
            let twin = match tensor.count() < LARGE_WEIGHT {
                true => self.add_weight(id, suffix(element), rounded(None)?),
                false => self.add_cast(id, element, narrow[0]),
            };
            self.redirect(&narrow, id, twin, element);
            return Ok(());
        }
        let tensor = rounded(own_limit)?;
        match producer {
            Some(constant) => {
                *self.model.attributes_mut(constant) = Attributes::default().with("value", tensor)
            }
            None => self.model.define(id, Def::Weight(tensor)),
        }
        self.restate_element(id, element);
        Ok(())
    }

    fn give_narrow(&mut self, id: ValueId, readers: Readers, narrowing: &Narrowing) -> Result<()> {
        let (value, element) = (self.model.value(id), narrowing.element);
        let mut narrow = id;
        if let (&Def::Node(producer, slot), true) =
            (value.def(), value.is_output() && value.graph().is_main())
        {
            // An output of the model keeps its name, so its producer gets a new value.
            let others: Vec<Use> =
                value.uses().iter().copied().filter(|site| narrowing.readings.contains_key(site)).collect();
            narrow = self.add_value_like(id, suffix(element), Def::Nothing);
            self.model.set_output(producer, slot as usize, Some(narrow));
            self.redirect(&others, id, narrow, element);
            let cast = self.add_after(narrow, cast_to(ElementType::Float), readers.wide[0]);
            self.model.set_output(cast, 0, Some(id));
        } else {
            if let Some(&first) = readers.wide.first() {
                let twin = self.add_cast(id, ElementType::Float, first);
                self.redirect(&readers.wide, id, twin, ElementType::Float);
            }
            self.restate_element(id, element);
        }
        for (limit, sites) in readers.limited {
            let raised = self.add_floor(narrow, element, limit, sites[0])?;
            self.redirect(&sites, id, raised, element);
        }
        Ok(())
    }

    fn give_wide(&mut self, id: ValueId, readers: Readers, element: ElementType) -> Result<()> {
        if let Some(&first) = readers.narrow.first() {
            let twin = self.add_cast(id, element, first);
            self.redirect(&readers.narrow, id, twin, element);
        }
        for (limit, sites) in readers.limited {
            let raised = self.add_floor(id, ElementType::Float, limit, sites[0])?;
            let twin = self.add_cast(raised, element, sites[0]);
            self.redirect(&sites, id, twin, element);
        }
        Ok(())
    }

    /// `Max(value, -limit)`, where `value` has the type `element`.
    fn add_floor(
        &mut self,
        value: ValueId,
        element: ElementType,
        limit: f32,
        reader: Use,
    ) -> Result<ValueId> {
        let floor = floats::rounded(&Tensor::scalar(-limit), element, None);
        let floor = floor.ok_or_else(|| unreadable(self.model.value(value).location()))?;
        let floor = self.add_weight(value, "_floor", floor);
        let max = self.add_after(value, NodeSpec::new(Op::Max, Attributes::default()), reader);
        self.model.set_input(max, 1, Some(floor));
        let raised = self.add_value_like(value, "_limited", Def::Nothing);
        self.model.set_output(max, 0, Some(raised));
        Ok(raised)
    }

    fn add_cast(&mut self, value: ValueId, element: ElementType, reader: Use) -> ValueId {
        let cast = self.add_after(value, cast_to(element), reader);
        let twin = self.add_value_like(value, suffix(element), Def::Nothing);
        self.model.set_output(cast, 0, Some(twin));
        twin
    }

    /// Adds a node that reads the value as soon as it exists: on its producer's device, or else on this reader's.
    fn add_after(&mut self, id: ValueId, mut spec: NodeSpec, reader: Use) -> NodeId {
        let value = self.model.value(id);
        let computing = value.producer().filter(|node| !matches!(node.op(), Op::Constant | Op::DeviceCopy));
        if let Some(neighbour) = computing.or_else(|| value.graph().reader_of(reader)) {
            let &Annotations { device, stage, context, .. } = neighbour.annotations();
            let annotations = Annotations { device, stage, context, ..Annotations::default() };
            spec.annotations = (!annotations.is_empty()).then(|| Box::new(annotations));
        }
        let node = self.model.insert_node(value.graph().id(), value.producer().map(Node::id), spec);
        self.model.set_input(node, 0, Some(id));
        node
    }

    fn add_weight(&mut self, beside: ValueId, suffix: &str, tensor: Tensor) -> ValueId {
        self.add_value_like(beside, suffix, Def::Weight(tensor))
    }

    fn add_value_like(&mut self, source: ValueId, suffix: &str, def: Def) -> ValueId {
        let source = self.model.value(source);
        let (graph, name) = (source.graph().id(), source.name().with_suffix(suffix));
        let name = self.model.fresh_value_name(name);
        self.model.add_value(graph, name, def)
    }

    /// Makes the places read `twin`, which has this element type. As a result of a graph it is declared like `old`.
    fn redirect(&mut self, sites: &[Use], old: ValueId, twin: ValueId, element: ElementType) {
        sites.iter().for_each(|&site| self.model.set_use(site, twin));
        if self.model.value(twin).is_output() {
            let ty = self.model.value(old).declared().and_then(|declared| declared.ty.clone());
            *self.model.declaration_mut(twin) =
                ty.map(|ty| Box::new(Declaration { ty: Some(ty), ..Declaration::default() }));
            self.restate_element(twin, element);
        }
    }

    fn restate_element(&mut self, value: ValueId, new: ElementType) {
        let declared = self.model.declaration_mut(value).as_mut().and_then(|declared| declared.ty.as_mut());
        if let Some(DeclaredKind::Tensor { element, .. }) = declared.map(|ty| &mut ty.kind) {
            *element = new.code() as i32;
        }
    }

    /// The model's own `Cast`s may now go from the narrow type to itself.
    fn remove_idle_casts(&mut self, element: ElementType) {
        let casts = self.model.all_nodes().filter(|node| node.op() == Op::Cast);
        for id in casts.map(Node::id).collect::<Vec<_>>() {
            let cast = self.model.node(id);
            let Some((input, output)) = cast.input(0).zip(cast.output(0)) else { continue };
            let is_idle = input.element() == Some(element) && output.element() == Some(element);
            if is_idle && !output.is_output() && self.may_drop(cast) {
                let (sites, input) = (output.uses().to_vec(), input.id());
                sites.into_iter().for_each(|site| self.model.set_use(site, input));
                self.model.remove_node(id);
            }
        }
    }
}

impl Readers {
    fn of(value: Value, narrowing: &Narrowing, is_weight: bool) -> Self {
        let mut readers = Readers::default();
        for &site in value.uses() {
            let is_measured = matches!(site, Use::Input(node, _) if matches!(value.model().node(node).op(), Op::Shape | Op::Size));
            match narrowing.readings.get(&site).copied().unwrap_or(Reading::Unchanged) {
                Reading::Unchanged => readers.wide.push(site),
                // A Cast of a weight must not see it rounded for the sake of other readers.
                Reading::Any if is_weight && !is_measured => readers.wide.push(site),
                Reading::Any => {}
                Reading::Narrow => readers.narrow.push(site),
                Reading::Limited(limit) => match readers.limited.iter_mut().find(|(own, _)| *own == limit) {
                    Some((_, sites)) => sites.push(site),
                    None => readers.limited.push((limit, vec![site])),
                },
            }
        }
        readers
    }
}

fn cast_to(element: ElementType) -> NodeSpec {
    NodeSpec::new(Op::Cast, Attributes::default().with("to", element.code()))
}

fn suffix(element: ElementType) -> &'static str {
    match element {
        ElementType::Float16 => "_f16",
        ElementType::Bfloat16 => "_bf16",
        _ => "_f32",
    }
}

fn unreadable(at: crate::error::Location) -> Error {
    Error::invalid(at, "its numbers can no longer be read")
}
