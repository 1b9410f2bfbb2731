//! Generates the wire types, and a constant for each field number, from `proto/onnx.proto`.

use std::error::Error;
use std::fmt::Write;
use std::path::PathBuf;

use protox::prost_reflect::prost_types::DescriptorProto;
use protox::prost_reflect::prost_types::field_descriptor_proto::{Label, Type};

/// A field of one of these types stays encoded, to be decoded when its turn comes. So a large graph is
/// never held twice, and nesting is bounded by our limit and not by prost's.
const DEFERRED: &[&str] = &[
    "GraphProto",
    "FunctionProto",
    "NodeProto",
    "AttributeProto",
    "TensorProto",
    "SparseTensorProto",
    "ValueInfoProto",
    "TrainingInfoProto",
    "TensorAnnotation",
    "DeviceConfigurationProto",
    "NodeDeviceConfigurationProto",
];

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=proto/onnx.proto");
    let mut files = protox::compile(["onnx.proto"], ["proto"])?;
    let mut numbers = String::new();
    for file in &mut files.file {
        file.source_code_info = None;
        for message in &mut file.message_type {
            use_bytes(message);
            write_numbers(message, &mut numbers)?;
        }
    }
    std::fs::write(PathBuf::from(std::env::var("OUT_DIR")?).join("fields.rs"), numbers)?;
    Ok(prost_build::Config::new().bytes(["."]).compile_fds(files)?)
}

/// Strings become bytes too, since files hold text that is not UTF-8.
fn use_bytes(message: &mut DescriptorProto) {
    for field in &mut message.field {
        let is_deferred = DEFERRED.contains(&field.type_name().trim_start_matches(".onnx."));
        if is_deferred {
            // Of a singular bytes field only the last occurrence is kept, and a message must merge them all.
            field.set_label(Label::Repeated);
        }
        if is_deferred || field.r#type() == Type::String {
            field.set_type(Type::Bytes);
            field.type_name = None;
        }
    }
    message.nested_type.iter_mut().for_each(use_bytes);
}

/// `NodeProto.op_type` becomes `node::OP_TYPE`.
fn write_numbers(message: &DescriptorProto, out: &mut String) -> std::fmt::Result {
    let words = message.name().trim_end_matches("Proto").chars().map(|letter| match letter {
        'A'..='Z' => format!("_{}", letter.to_ascii_lowercase()),
        _ => letter.to_string(),
    });
    writeln!(out, "pub mod r#{} {{", words.collect::<String>().trim_start_matches('_'))?;
    for field in &message.field {
        writeln!(out, "pub const {}: u32 = {};", field.name().to_uppercase(), field.number())?;
    }
    message.nested_type.iter().try_for_each(|nested| write_numbers(nested, out))?;
    writeln!(out, "}}")
}
