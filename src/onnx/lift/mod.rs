//! Lifts a decoded model into the IR, and checks its structure on the way.

mod attribute;
mod declared;
mod graph;
mod node;
mod order;
mod tensor;
mod training;

use std::sync::Arc;

use bytes::Bytes;
use indexmap::IndexMap;
use prost::Message;
use rustc_hash::FxHashSet;

pub(super) use declared::declaration;
pub(super) use tensor::Tensors;

use self::graph::Scope;
use super::external::DataFiles;
use super::wire::proto::{
    FunctionProto, GraphProto, ModelProto, OperatorSetIdProto, StringStringEntryProto, ValueInfoProto,
};
use super::wire::{decode, decode_into, field, text};
use super::{annotations, domain};
use crate::error::{Error, Location, Result};
use crate::files::Mapped;
use crate::ir::{ForeignOp, Function, GraphHeader, Header, Model, Notes, Opset, Text};

const IR_VERSIONS: std::ops::RangeInclusive<i64> = 3..=14;

struct Lifter<'a> {
    model: Model,
    source: &'a Mapped,
    tensors: Tensors<'a>,
    /// The names of the user's functions.
    functions: FxHashSet<ForeignOp>,
    /// The names of opaque operators, which their nodes share.
    foreign: FxHashSet<Arc<ForeignOp>>,
    /// The graphs being lifted, outermost first.
    scopes: Vec<Scope>,
}

/// `proto` was decoded from `source`.
pub(super) fn lift(mut proto: ModelProto, source: &Mapped, data: DataFiles) -> Result<Model> {
    let mut main = GraphProto::default();
    for occurrence in std::mem::take(&mut proto.graph) {
        decode_into(source, occurrence, &mut main).map_err(in_model)?;
    }
    let training_info = std::mem::take(&mut proto.training_info);
    let functions = user_functions(std::mem::take(&mut proto.functions), source).map_err(in_model)?;
    let mut lifter = Lifter {
        model: Model::new(header(proto).map_err(in_model)?, GraphHeader::default()),
        source,
        tensors: Tensors { source, data },
        functions: functions.keys().cloned().collect(),
        foreign: FxHashSet::default(),
        scopes: Vec::new(),
    };
    lifter.graph(Model::MAIN, main)?;
    functions.into_iter().try_for_each(|(name, function)| lifter.function(name, function))?;
    let mut model = lifter.model;
    model.header.training_info = lifter.tensors.training_info(training_info).map_err(in_model)?;
    model.header.had_external_data = lifter.tensors.data.were_used();
    order::check_calls(&model)?;
    if cfg!(debug_assertions) {
        crate::ir::verify(&model).map_err(|cause| Error::internal(Location::NOWHERE, cause))?;
    }
    crate::edit::infer_types(&mut model);
    Ok(model)
}

fn in_model(cause: String) -> Error {
    Error::invalid(Location::NOWHERE, cause)
}

fn header(proto: ModelProto) -> Result<Header, String> {
    let ir_version = proto.ir_version();
    if !IR_VERSIONS.contains(&ir_version) {
        let (oldest, newest) = IR_VERSIONS.into_inner();
        let remedy = if ir_version > newest {
            "Update onnxprep, or export for an older version"
        } else {
            "Export the model again"
        };
        return Err(format!(
            "the IR version is {ir_version}, and onnxprep reads {oldest} to {newest}. {remedy}"
        ));
    }
    if proto.opset_import.is_empty() {
        return Err("the model imports no opset, so the file may be truncated. Download or export it again"
            .to_owned());
    }
    let mut notes = notes(proto.doc_string, proto.metadata_props);
    carry(&mut notes, field::model::CONFIGURATION, proto.configuration);
    Ok(Header {
        ir_version,
        opsets: opsets(proto.opset_import)?,
        producer_name: text(proto.producer_name),
        producer_version: text(proto.producer_version),
        domain: text(proto.domain),
        model_version: proto.model_version,
        assumptions: annotations::take_from_model(&mut notes.metadata)?,
        notes,
        ..Header::default()
    })
}

/// Without the import of our own domain. Of two imports of a domain the last counts, as in runtimes.
fn opsets(imports: Vec<OperatorSetIdProto>) -> Result<Vec<Opset>, String> {
    let mut versions: IndexMap<Text, i64> =
        imports.into_iter().map(|import| (domain_name(import.domain), import.version.unwrap_or(0))).collect();
    match versions.shift_remove(domain::DOMAIN.as_bytes()) {
        Some(version) if version != domain::VERSION => Err(format!(
            "the model uses version {version} of the {} domain, and only {} is known. Update onnxprep",
            domain::DOMAIN,
            domain::VERSION
        )),
        _ => Ok(versions.into_iter().map(|(domain, version)| Opset { domain, version }).collect()),
    }
}

fn domain_name(spelt: Option<Bytes>) -> Text {
    text(spelt.filter(|spelt| spelt != "ai.onnx"))
}

fn notes(doc: Option<Bytes>, metadata: impl IntoIterator<Item = StringStringEntryProto>) -> Notes {
    let metadata = metadata.into_iter().map(|entry| (text(entry.key), text(entry.value))).collect();
    Notes { doc: text(doc), metadata, carried: Vec::new() }
}

fn carry(notes: &mut Notes, field: u32, messages: impl IntoIterator<Item = Bytes>) {
    notes.carried.extend(messages.into_iter().map(|message| (field, message)));
}

fn user_functions(
    encoded: Vec<Bytes>,
    source: &Mapped,
) -> Result<IndexMap<ForeignOp, FunctionProto>, String> {
    let mut functions = IndexMap::new();
    for encoded in encoded {
        let mut function: FunctionProto = decode(source, encoded)?;
        let name = ForeignOp {
            domain: domain_name(function.domain.take()),
            name: text(function.name.take()),
            overload: text(function.overload.take()),
        };
        // Exporters repeat a function that several modules use.
        if name.domain != domain::DOMAIN && functions.get(&name).is_some_and(|first| *first != function) {
            return Err(format!("the function {:?} has two different definitions. Rename one", name.name));
        }
        functions.insert(name, function);
    }
    functions.retain(|name, _| name.domain != domain::DOMAIN);
    Ok(functions)
}

impl Lifter<'_> {
    fn function(&mut self, name: ForeignOp, proto: FunctionProto) -> Result<()> {
        let fault = |cause| Error::invalid(Location::item(format_args!("function {:?}", name.name)), cause);
        let opsets = opsets(proto.opset_import).map_err(fault)?;
        let own_opset = opsets.iter().find(|opset| opset.domain.is_empty()).map(|opset| opset.version);
        let opset = own_opset.unwrap_or(self.model.main().opset());
        let mut default_graphs = Vec::new();
        let defaults = self.attributes(proto.attribute_proto, opset, &mut default_graphs).map_err(fault)?;
        default_graphs.into_iter().try_for_each(|(graph, encoded)| self.subgraph(graph, encoded))?;

        let untyped = |name| ValueInfoProto { name: Some(name), ..Default::default() }.encode_to_vec().into();
        let graph = GraphProto {
            name: Some(name.name.to_shared()),
            node: proto.node,
            input: proto.input.into_iter().map(untyped).collect(),
            output: proto.output.into_iter().map(untyped).collect(),
            value_info: proto.value_info,
            doc_string: proto.doc_string,
            metadata_props: proto.metadata_props,
            ..GraphProto::default()
        };
        let body = self.model.add_graph(GraphHeader::default(), opset);
        self.graph(body, graph)?;
        let parameters = proto.attribute.into_iter().map(Text::from_shared).collect();
        self.model.add_function(name, Function { body, opsets, parameters, defaults });
        Ok(())
    }
}
