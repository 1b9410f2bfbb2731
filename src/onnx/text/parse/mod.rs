//! Parses models, functions, graphs and nodes into their wire types.

mod scanner;
mod values;

use bytes::Bytes;
use prost::Message;

use self::scanner::Parser;
use self::values::Literal;
use super::starts_type;
use crate::error::Result;
use crate::onnx::wire::proto::{
    FunctionProto, GraphProto, ModelProto, NodeProto, OperatorSetIdProto, ValueInfoProto,
};

pub(super) fn model(text: &[u8]) -> Result<ModelProto> {
    let (mut parser, mut model) = (Parser::new(text), ModelProto::default());
    if !parser.sees("<") {
        return Err(parser.expected(r#"a header such as <ir_version: 10, opset_import: ["": 20]>"#));
    }
    parser.list("<", ">", |parser| parser.model_property(&mut model))?;
    model.graph = vec![parser.graph()?];
    while !parser.rest().is_empty() {
        model.functions.push(parser.function()?);
    }
    match parser.comments.first() {
        Some(&at) => {
            Err(parser.fault_at(at, "these annotations belong to no node. Put them straight after one"))
        }
        None => Ok(model),
    }
}

fn encoded(message: &impl Message) -> Bytes {
    message.encode_to_vec().into()
}

impl Parser<'_> {
    /// The key of a header's entry, which is one of `keys`.
    fn key(&mut self, keys: &[&'static str]) -> Result<&'static str> {
        let key = keys.iter().find(|key| key.as_bytes() == self.next_word());
        let key = key.ok_or_else(|| self.expected(&format!("one of {}", keys.join(", "))))?;
        self.expect(key)?;
        self.expect(":").map(|()| *key)
    }

    fn model_property(&mut self, model: &mut ModelProto) -> Result<()> {
        let keys = [
            "ir_version",
            "opset_import",
            "producer_name",
            "producer_version",
            "domain",
            "model_version",
            "doc_string",
            "metadata_props",
        ];
        match self.key(&keys)? {
            "ir_version" => model.ir_version = Some(self.number("a whole number")?),
            "opset_import" => model.opset_import = self.opsets()?,
            "producer_name" => model.producer_name = Some(self.string()?),
            "producer_version" => model.producer_version = Some(self.string()?),
            "domain" => model.domain = Some(self.string()?),
            "model_version" => model.model_version = Some(self.number("a whole number")?),
            "doc_string" => model.doc_string = Some(self.string()?),
            _ => model.metadata_props = self.entries()?,
        }
        Ok(())
    }

    fn opsets(&mut self) -> Result<Vec<OperatorSetIdProto>> {
        self.list("[", "]", |parser| {
            let domain = Some(parser.string()?);
            parser.expect(":")?;
            Ok(OperatorSetIdProto { domain, version: Some(parser.number("a version")?) })
        })
    }

    fn function(&mut self) -> Result<Bytes> {
        let mut function = FunctionProto::default();
        self.optional_list("<", ">", |parser| {
            match parser.key(&["domain", "opset_import", "overload", "doc_string"])? {
                "domain" => function.domain = Some(parser.string()?),
                "opset_import" => function.opset_import = parser.opsets()?,
                "overload" => function.overload = Some(parser.string()?),
                _ => function.doc_string = Some(parser.string()?),
            }
            Ok(())
        })?;
        function.name = Some(self.name()?);
        self.optional_list("<", ">", |parser| {
            let name = parser.name()?;
            if parser.sees(":") || parser.sees("=") {
                function.attribute_proto.push(parser.attribute_named(name)?);
            } else {
                function.attribute.push(name);
            }
            Ok(())
        })?;
        let mut formal = |parser: &mut Self| {
            let info = parser.value_info()?;
            function.value_info.extend(info.r#type.is_some().then(|| encoded(&info)));
            Ok(info.name.unwrap_or_default())
        };
        function.input = self.list("(", ")", &mut formal)?;
        self.expect("=>")?;
        function.output = self.list("(", ")", &mut formal)?;
        self.optional_list("<", ">", &mut formal)?;
        function.node = self.nodes()?;
        Ok(encoded(&function))
    }

    fn graph(&mut self) -> Result<Bytes> {
        let mut graph = GraphProto { name: Some(self.name()?), ..GraphProto::default() };
        graph.input = self.optional_list("(", ")", |parser| {
            let info = parser.value_info()?;
            parser.initializer(&info, &mut graph)?;
            Ok(encoded(&info))
        })?;
        self.expect("=>")?;
        graph.output = self.list("(", ")", |parser| Ok(encoded(&parser.value_info()?)))?;
        self.optional_list("<", ">", |parser| {
            let info = parser.value_info()?;
            if !parser.initializer(&info, &mut graph)? {
                graph.value_info.push(encoded(&info));
            }
            Ok(())
        })?;
        graph.node = self.nested(Self::nodes)?;
        Ok(encoded(&graph))
    }

    fn value_info(&mut self) -> Result<ValueInfoProto> {
        let word = self.next_word();
        let is_bare_name = matches!(self.rest()[word.len()..].trim_ascii_start(), [b',' | b')', ..]);
        let ty = (starts_type(word) && !is_bare_name).then(|| self.value_type()).transpose()?;
        Ok(ValueInfoProto { r#type: ty, name: Some(self.name()?), ..ValueInfoProto::default() })
    }

    /// Adds the value's contents to the graph, if they follow.
    fn initializer(&mut self, info: &ValueInfoProto, graph: &mut GraphProto) -> Result<bool> {
        if !self.eat("=") {
            return Ok(false);
        }
        match self.literal(&info.r#type.clone().unwrap_or_default(), info.name.clone())? {
            Literal::Dense(tensor) => graph.initializer.push(tensor),
            Literal::Sparse(tensor) => graph.sparse_initializer.push(tensor),
        }
        Ok(true)
    }

    fn nodes(&mut self) -> Result<Vec<Bytes>> {
        self.expect("{")?;
        let mut nodes = Vec::new();
        while !self.eat("}") {
            if !self.sees_name() && !["[", ",", "="].iter().any(|start| self.sees(start)) {
                return Err(self.expected("a node or `}`"));
            }
            nodes.push(self.node()?);
        }
        Ok(nodes)
    }

    fn node(&mut self) -> Result<Bytes> {
        let (mut node, first_comment) = (NodeProto::default(), self.comments.len());
        node.name = self.optional_list("[", "]", Self::name)?.pop();
        node.output = self.operands()?;
        self.expect("=")?;
        let mut path = self.dotted_name()?;
        node.op_type = path.pop();
        node.domain = Some(path.join(&b'.').into());
        node.overload = self.eat(":").then(|| self.name()).transpose()?;
        node.attribute = self.optional_list("<", ">", Self::attribute)?;
        self.expect("(")?;
        node.input = self.operands()?;
        self.expect(")")?;
        node.attribute.extend(self.optional_list("<", ">", Self::attribute)?);
        node.metadata_props = self.annotations(first_comment)?;
        Ok(encoded(&node))
    }

    fn dotted_name(&mut self) -> Result<Vec<Bytes>> {
        let mut parts = vec![self.name()?];
        while self.eat(".") {
            parts.push(self.name()?);
        }
        Ok(parts)
    }

    /// Names with commas between them. One that is omitted is `""`, or nothing before a comma.
    fn operands(&mut self) -> Result<Vec<Bytes>> {
        let mut names = Vec::new();
        while self.sees_name() || self.sees(",") {
            names.push(if self.sees(",") { Bytes::new() } else { self.name()? });
            if !self.eat(",") {
                break;
            }
        }
        Ok(names)
    }
}
