//! Which graph and which dimensions a plan is for.

use indexmap::IndexMap;

use super::Plan;
use super::format::{InputDim, spelling};
use crate::error::{Error, Location, Result};
use crate::ir::{Alias, Attribute, Dim, Graph, Model, Node, Value};
use crate::options::ShapeOptions;

/// 64-bit FNV-1a. Saved plans hold its result, so neither it nor what it is fed may ever change.
struct Fingerprint(u64);

/// Covers the wiring, operators, aliases, devices and integer attributes, and no weight's contents.
pub(super) fn fingerprint(model: &Model) -> String {
    let mut print = Fingerprint(0xcbf2_9ce4_8422_2325);
    print.graph(model.main());
    format!("{:016x}", print.0)
}

impl Fingerprint {
    fn bytes(&mut self, bytes: &[u8]) {
        for &byte in (bytes.len() as u64).to_le_bytes().iter().chain(bytes) {
            self.0 = (self.0 ^ u64::from(byte)).wrapping_mul(0x0100_0000_01b3);
        }
    }

    fn number(&mut self, number: i64) {
        self.bytes(&number.to_le_bytes());
    }

    fn names<'m>(&mut self, values: impl Iterator<Item = Option<Value<'m>>>) {
        // Omitted operands at the end are not always written to a file, so only the slots in use count.
        for (value, slot) in values.zip(0..).filter_map(|(value, slot)| Some((value?, slot))) {
            self.number(slot);
            self.bytes(value.name().as_bytes());
        }
        self.number(-1);
    }

    fn graph(&mut self, graph: Graph) {
        self.names(graph.inputs().filter(|input| !input.is_weight()).map(Some));
        graph.nodes().for_each(|node| self.node(node));
        self.names(graph.outputs().map(Some));
    }

    fn node(&mut self, node: Node) {
        self.bytes(node.op_type().as_bytes());
        self.number(match node.alias() {
            Some(Alias::Overwrites(slot)) => slot.into(),
            Some(_) => -2,
            None => -1,
        });
        self.number(node.annotations().device.map_or(-1, i64::from));
        self.names(node.inputs());
        self.names(node.outputs());
        for attribute in
            node.attributes().iter().filter(|attribute| !attribute.name.as_bytes().starts_with(b"value"))
        {
            match &attribute.value {
                Attribute::Int(number) => self.number(*number),
                Attribute::Ints(numbers) => numbers.iter().for_each(|&number| self.number(number)),
                _ => {}
            }
        }
        node.subgraphs().for_each(|inner| self.graph(inner));
    }
}

pub(super) fn input_shapes(model: &Model) -> IndexMap<String, Vec<InputDim>> {
    let dim = |dim: &Dim| match (dim.size(), dim.name()) {
        (Some(size), _) => InputDim::Fixed(size),
        (_, Some(name)) => InputDim::Named(spelling(name)),
        _ if dim.symbol().is_none() => InputDim::Named(dim.to_string()),
        _ => InputDim::Open,
    };
    let inputs = model.main().inputs().filter(|input| !input.is_weight());
    inputs
        .filter_map(|input| Some((spelling(input.name()), input.shape()?.iter().map(dim).collect())))
        .collect()
}

impl Plan {
    /// The model with the dimensions and bounds that the plan assumes.
    pub(crate) fn specialise(&self, model: &Model) -> Result<Model> {
        let stale = |why: &str| {
            Error::unmet(Location::NOWHERE, format!("the plan is stale: {why}. Plan this model again"))
        };
        if self.graph != fingerprint(model) {
            return Err(stale("it was made for another graph"));
        }
        let mut options =
            ShapeOptions { max_dims: self.max_dims.clone().into_iter().collect(), ..Default::default() };
        for input in model.main().inputs() {
            let Some(assumed) = self.inputs.get(&spelling(input.name())) else { continue };
            let fixed = |dim: &InputDim| if let InputDim::Fixed(size) = *dim { Some(size) } else { None };
            if let Some(shape) = assumed.iter().map(fixed).collect() {
                options.input_shapes.push((spelling(input.name()), shape));
                continue;
            }
            let dims = input.shape().unwrap_or_default().iter().zip(assumed);
            for (name, assumed) in dims.filter_map(|(own, assumed)| Some((spelling(own.name()?), assumed))) {
                match assumed {
                    InputDim::Fixed(size) => options.dims.push((name, *size)),
                    InputDim::Named(sum) if *sum != name => options.relations.push((name, sum.clone())),
                    _ => {}
                }
            }
        }
        options
            .input_shapes
            .retain(|(name, _)| model.main_input(name).is_ok_and(|input| input.ty().fixed_shape().is_none()));
        let mut model = model.clone();
        model.header.assumptions.max_dims.clear();
        match model.declare_shapes(&options) {
            Ok(()) if input_shapes(&model) == self.inputs => Ok(model),
            _ => Err(stale("it was made for inputs of other shapes")),
        }
    }
}
