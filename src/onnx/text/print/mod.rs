//! Prints a lowered model: its header, graphs, functions and nodes.

mod values;

use std::fmt::Display;
use std::io::Write;

use bytes::Bytes;
use prost::Message;

use super::{is_float_word, leading_word, starts_type};
use crate::onnx::annotations::{NODE_KEYS, PREFIX};
use crate::onnx::domain::DOMAIN;
use crate::onnx::wire::proto::{
    AttributeProto, FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto, ValueInfoProto,
};

#[derive(Default)]
struct Printer {
    out: Vec<u8>,
    depth: usize,
}

/// An entry between a graph's `<` and `>`.
enum Entry<'a> {
    Dense(&'a Bytes),
    Sparse(&'a Bytes),
    Info(&'a Bytes),
}

/// `encoded` is the result of lowering.
pub(super) fn model(encoded: &Bytes) -> Vec<u8> {
    let (model, mut printer): (ModelProto, _) = (decoded(encoded), Printer::default());
    printer.header(&model);
    model.graph.iter().for_each(|graph| printer.graph(graph));
    let functions = model.functions.iter().map(decoded::<FunctionProto>);
    functions
        .filter(|function| function.domain() != DOMAIN.as_bytes())
        .for_each(|function| printer.function(&function));
    printer.put("\n");
    printer.out
}

fn decoded<M: Message + Default>(encoded: &Bytes) -> M {
    M::decode(encoded.clone()).expect("lowering writes what can be decoded")
}

/// Whether the text can stand without quotes wherever a name can.
fn is_plain(name: &[u8]) -> bool {
    !name.is_empty() && leading_word(name) == name && !starts_type(name) && !is_float_word(name)
}

/// The nearest plain name. A subgraph needs one, since an attribute in quotes is a string.
fn identifier(name: &[u8]) -> String {
    let word: String =
        name.iter().map(|&byte| if byte.is_ascii_alphanumeric() { byte.into() } else { '_' }).collect();
    if is_plain(word.as_bytes()) { word } else { format!("_{word}") }
}

impl Printer {
    fn put(&mut self, text: impl Display) {
        write!(self.out, "{text}").expect("a Vec takes all that is written");
    }

    fn new_line(&mut self) {
        self.out.push(b'\n');
        self.out.resize(self.out.len() + 2 * self.depth, b' ');
    }

    fn list<T>(
        &mut self,
        [open, between, close]: [&str; 3],
        items: impl IntoIterator<Item = T>,
        mut print: impl FnMut(&mut Self, T),
    ) {
        self.put(open);
        for (index, item) in items.into_iter().enumerate() {
            self.put(if index > 0 { between } else { "" });
            print(self, item);
        }
        self.put(close);
    }

    /// As [`Printer::list`], with each item on a line of its own, one level deeper.
    fn block<T>(
        &mut self,
        [open, between, close]: [&str; 3],
        items: impl IntoIterator<Item = T>,
        mut print: impl FnMut(&mut Self, T),
    ) {
        self.depth += 1;
        self.list([open, between, ""], items, |printer, item| {
            printer.new_line();
            print(printer, item);
        });
        self.depth -= 1;
        self.new_line();
        self.put(close);
    }

    fn string(&mut self, text: &[u8]) {
        self.out.push(b'"');
        for &byte in text {
            self.out.extend(matches!(byte, b'"' | b'\\').then_some(b'\\'));
            self.out.push(byte);
        }
        self.out.push(b'"');
    }

    fn name(&mut self, name: &[u8]) {
        if is_plain(name) { self.out.extend(name) } else { self.string(name) }
    }

    fn names(&mut self, brackets: [&str; 3], names: &[Bytes]) {
        self.list(brackets, names, |printer, name| printer.name(name));
    }

    /// A further entry of a header, unless the text is empty.
    fn property(&mut self, key: &str, text: &[u8]) {
        if !text.is_empty() {
            self.put(format_args!(", {key}: "));
            self.string(text);
        }
    }

    fn opsets(&mut self, opsets: &[OperatorSetIdProto]) {
        self.list(["opset_import: [", ", ", "]"], opsets, |printer, opset| {
            printer.string(opset.domain());
            printer.put(format_args!(": {}", opset.version()));
        });
    }

    fn header(&mut self, model: &ModelProto) {
        self.put(format_args!("<ir_version: {}, ", model.ir_version()));
        self.opsets(&model.opset_import);
        self.property("producer_name", model.producer_name());
        self.property("producer_version", model.producer_version());
        self.property("domain", model.domain());
        model.model_version.iter().for_each(|version| self.put(format_args!(", model_version: {version}")));
        self.property("doc_string", model.doc_string());
        if !model.metadata_props.is_empty() {
            self.list([", metadata_props: [", ", ", "]"], &model.metadata_props, |printer, entry| {
                printer.string(entry.key());
                printer.put(": ");
                printer.string(entry.value());
            });
        }
        self.put(">\n");
    }

    fn function(&mut self, function: &FunctionProto) {
        self.put("\n\n<domain: ");
        self.string(function.domain());
        self.put(", ");
        self.opsets(&function.opset_import);
        self.property("overload", function.overload());
        self.property("doc_string", function.doc_string());
        self.put(">\n");
        self.name(function.name());
        let (plain, defaults) = (&function.attribute, &function.attribute_proto);
        if !plain.is_empty() || !defaults.is_empty() {
            self.names([" <", ", ", if plain.is_empty() || defaults.is_empty() { "" } else { ", " }], plain);
            self.list(["", ", ", ">"], defaults, |printer, default| printer.attribute(&decoded(default)));
        }
        self.names([" (", ", ", ")"], &function.input);
        self.names([" => (", ", ", ")"], &function.output);
        self.body(function.value_info.iter().map(Entry::Info).collect(), &function.node);
    }

    fn graph(&mut self, encoded: &Bytes) {
        let graph: GraphProto = decoded(encoded);
        if self.depth == 0 {
            self.name(graph.name())
        } else {
            self.put(identifier(graph.name()))
        }
        self.list([" (", ", ", ")"], &graph.input, Self::value_info);
        self.list([" => (", ", ", ")"], &graph.output, Self::value_info);
        let weights = graph
            .initializer
            .iter()
            .map(Entry::Dense)
            .chain(graph.sparse_initializer.iter().map(Entry::Sparse));
        self.body(weights.chain(graph.value_info.iter().map(Entry::Info)).collect(), &graph.node);
    }

    fn body(&mut self, entries: Vec<Entry>, nodes: &[Bytes]) {
        if !entries.is_empty() {
            self.block([" <", ",", ">"], entries, |printer, entry| match entry {
                Entry::Dense(tensor) => printer.tensor(tensor, Self::initializer_name),
                Entry::Sparse(tensor) => printer.sparse(tensor, Self::initializer_name),
                Entry::Info(info) => printer.value_info(info),
            });
        }
        self.block([" {", "", "}"], nodes, Self::node);
    }

    fn value_info(&mut self, encoded: &Bytes) {
        let info: ValueInfoProto = decoded(encoded);
        if let Some(ty) = info.r#type.as_ref().filter(|ty| ty.value.is_some()) {
            self.value_type(ty);
            self.put(" ");
        }
        self.name(info.name());
    }

    fn node(&mut self, encoded: &Bytes) {
        let node: NodeProto = decoded(encoded);
        if !node.name().is_empty() {
            self.names(["[", "", "] "], node.name.as_slice());
        }
        self.names(["", ", ", " = "], &node.output);
        if !node.domain().is_empty() {
            let is_dotted = node.domain().split(|&byte| byte == b'.').all(is_plain);
            if is_dotted {
                self.out.extend(node.domain())
            } else {
                self.string(node.domain())
            }
            self.put(".");
        }
        self.name(node.op_type());
        if !node.overload().is_empty() {
            self.put(":");
            self.name(node.overload());
        }
        let attributes: Vec<AttributeProto> = node.attribute.iter().map(decoded).collect();
        let has_graphs =
            attributes.iter().any(|attribute| !attribute.g.is_empty() || !attribute.graphs.is_empty());
        if !attributes.is_empty() && !has_graphs {
            self.list(["<", ", ", ">"], &attributes, Self::attribute);
        }
        self.names(["(", ", ", ")"], &node.input);
        if has_graphs {
            self.block([" <", ",", ">"], &attributes, Self::attribute);
        }
        self.annotations(&node);
    }

    fn annotations(&mut self, node: &NodeProto) {
        let known = |key: &[u8]| {
            NODE_KEYS.iter().find(|known| key.strip_prefix(PREFIX.as_bytes()) == Some(known.as_bytes()))
        };
        let entries: Vec<_> = node
            .metadata_props
            .iter()
            .filter_map(|entry| Some((known(entry.key())?, entry.value())))
            .collect();
        if !entries.is_empty() {
            self.list(["  # ", ", ", ""], entries, |printer, (key, value)| {
                printer.put(format_args!("{key}: "));
                printer.out.extend(value);
            });
        }
    }
}
