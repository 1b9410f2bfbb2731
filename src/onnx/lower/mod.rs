//! Lowers the IR to ONNX's wire format.

mod declared;
mod graph;
mod kernel;
mod node;
mod tensor;

use rustc_hash::FxHashSet;

pub(crate) use kernel::kernel_model;
pub(super) use node::attribute_type;

use super::annotations;
use super::domain::{self, Definitions};
use super::wire::{Writer, field};
use crate::ir::{Blob, Carried, ForeignOp, Function, Graph, Model, Notes, Opset};

/// The first IR version with metadata on nodes.
const ANNOTATED_IR_VERSION: i64 = 10;

/// Where the contents of large tensors go.
#[derive(Clone, Copy)]
pub(super) enum Weights<'a> {
    Inline,
    /// In the data file of this name.
    External(&'a [u8]),
    /// Nowhere, for display.
    Omitted,
}

pub(super) struct Lowered {
    pub model: Writer,
    /// What the data file must hold, by rising offset.
    pub external: Vec<(u64, Blob)>,
}

struct Lowerer<'a> {
    out: Writer,
    external: Vec<(u64, Blob)>,
    weights: Weights<'a>,
    model: &'a Model,
    definitions: &'a Definitions,
    ir_version: i64,
}

pub(super) fn lower(model: &Model, weights: Weights) -> Lowered {
    let (mut definitions, mut domain_users) = (Definitions::default(), FxHashSet::default());
    let mut is_annotated = false;
    for root in model.roots() {
        for node in root.with_subgraphs().into_iter().flat_map(Graph::nodes) {
            is_annotated |= annotations::is_annotated(node);
            if definitions.add(node) {
                domain_users.insert(root.id());
            }
        }
    }
    let least_version = if is_annotated || !definitions.is_empty() { ANNOTATED_IR_VERSION } else { 0 };
    let ir_version = model.header.ir_version.max(least_version);
    let mut lowerer = Lowerer::new(model, weights, &definitions, ir_version);
    lowerer.model();
    definitions.write(&mut lowerer.out);
    for (name, function) in model.functions() {
        lowerer.function(name, function, domain_users.contains(&function.body));
    }
    Lowered { model: lowerer.out, external: lowerer.external }
}

/// The start of the file that a rewrite gives, with the weights inside, if it changes no large one.
pub(super) fn lower_leading_weights(model: &Model) -> Writer {
    let definitions = Definitions::default();
    let mut lowerer = Lowerer::new(model, Weights::Inline, &definitions, model.header.ir_version);
    lowerer.head();
    let open = lowerer.out.begin(field::model::GRAPH);
    lowerer.initializers(model.main().weights().filter(|weight| weight.is_large_weight()));
    lowerer.out.end(open);
    lowerer.out
}

impl<'a> Lowerer<'a> {
    fn new(model: &'a Model, weights: Weights<'a>, definitions: &'a Definitions, ir_version: i64) -> Self {
        Lowerer { out: Writer::default(), external: Vec::new(), weights, model, definitions, ir_version }
    }

    /// All that comes before the graph.
    fn head(&mut self) {
        use field::model::*;
        let header = &self.model.header;
        self.out.int(IR_VERSION, self.ir_version);
        self.out.text(PRODUCER_NAME, &header.producer_name);
        self.out.text(PRODUCER_VERSION, &header.producer_version);
        self.out.text(DOMAIN, &header.domain);
        header.model_version.iter().for_each(|&version| self.out.int(MODEL_VERSION, version));
        self.out.text(DOC_STRING, &header.notes.doc);
    }

    /// All but the functions.
    fn model(&mut self) {
        use field::model::*;
        let header = &self.model.header;
        self.head();
        self.graph(GRAPH, self.model.main());
        // A model must import something, even if it had only our domain and no longer uses it.
        self.opsets(OPSET_IMPORT, &header.opsets, !self.definitions.is_empty() || header.opsets.is_empty());
        write_metadata(&mut self.out, METADATA_PROPS, &header.notes);
        annotations::spell_model(&header.assumptions, |key, value| {
            write_own_entry(&mut self.out, METADATA_PROPS, key, value)
        });
        self.carried(&header.training_info);
        write_carried(&mut self.out, &header.notes);
    }

    fn carried(&mut self, fields: &[Carried]) {
        for field in fields {
            match field {
                Carried::Encoded(bytes) => self.out.encoded(bytes),
                Carried::Tensor(number, tensor) => self.weight(*number, tensor, None),
                Carried::Message(number, content) => {
                    let open = self.out.begin(*number);
                    self.carried(content);
                    self.out.end(open);
                }
            }
        }
    }

    fn function(&mut self, name: &ForeignOp, function: &Function, uses_domain: bool) {
        use field::function::*;
        let body = self.model.graph(function.body);
        let open = self.out.begin(field::model::FUNCTIONS);
        self.out.text(NAME, &name.name);
        body.inputs().for_each(|value| self.out.text(INPUT, value.name()));
        body.outputs().for_each(|value| self.out.text(OUTPUT, value.name()));
        function.parameters.iter().for_each(|name| self.out.bytes(ATTRIBUTE, name.as_bytes()));
        body.weights().for_each(|weight| self.constant(NODE, weight));
        body.nodes().for_each(|node| self.node(NODE, node));
        self.out.text(DOC_STRING, &body.header().notes.doc);
        self.opsets(OPSET_IMPORT, &function.opsets, uses_domain);
        self.out.text(DOMAIN, &name.domain);
        function.defaults.iter().for_each(|attribute| self.attribute(ATTRIBUTE_PROTO, attribute, false));
        body.values().for_each(|value| self.value_info(VALUE_INFO, value));
        self.out.text(OVERLOAD, &name.overload);
        write_metadata(&mut self.out, METADATA_PROPS, &body.header().notes);
        self.out.end(open);
    }

    fn opsets(&mut self, field: u32, opsets: &[Opset], with_own: bool) {
        opsets
            .iter()
            .for_each(|opset| write_opset(&mut self.out, field, opset.domain.as_bytes(), opset.version));
        if with_own {
            write_opset(&mut self.out, field, domain::DOMAIN.as_bytes(), domain::VERSION);
        }
    }
}

pub(super) fn write_opset(out: &mut Writer, field: u32, domain: &[u8], version: i64) {
    out.message(field, |out| {
        out.bytes(field::operator_set_id::DOMAIN, domain);
        out.int(field::operator_set_id::VERSION, version);
    });
}

fn write_entry(out: &mut Writer, field: u32, key: &[u8], value: &[u8]) {
    out.message(field, |out| {
        out.bytes(field::string_string_entry::KEY, key);
        out.bytes(field::string_string_entry::VALUE, value);
    });
}

fn write_own_entry(out: &mut Writer, field: u32, key: &str, value: &[u8]) {
    write_entry(out, field, [annotations::PREFIX, key].concat().as_bytes(), value);
}

fn write_metadata(out: &mut Writer, field: u32, notes: &Notes) {
    notes.metadata.iter().for_each(|(key, value)| write_entry(out, field, key.as_bytes(), value.as_bytes()));
}

fn write_carried(out: &mut Writer, notes: &Notes) {
    notes.carried.iter().for_each(|(field, message)| out.bytes(*field, message));
}
