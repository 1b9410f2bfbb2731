//! Known answers for the operator table. tests/python/test_operators.py compares it with ONNX Runtime.

mod kernels;
mod manual;
mod properties;
mod recipes;
mod shapes;

use crate::ir::{Dim, Facts, Model, Node, Value};

pub(crate) fn model_of(opset: i64, text: &str) -> Model {
    let imports = format!(r#"["": {opset}, "com.microsoft": 1, "local": 1]"#);
    Model::parse(&format!("<ir_version: 10, opset_import: {imports}> {text}")).unwrap()
}

fn value_of<'m>(model: &'m Model, name: &str) -> Value<'m> {
    model.graphs().into_iter().find_map(|graph| graph.find_value(name)).unwrap()
}

/// The type of the value of this name in any graph, and its contents as far as they are known.
pub(crate) fn facts_of(model: &Model, name: &str) -> String {
    describe(value_of(model, name).facts())
}

fn describe(facts: &Facts) -> String {
    match (facts.elements(), facts.constant().and_then(|tensor| tensor.floats())) {
        (Some(elements), _) => {
            format!("{} {}", facts.ty, elements.iter().map(Dim::to_string).collect::<Vec<_>>().join(","))
        }
        (_, Some(floats)) => format!("{} {floats:?}", facts.ty),
        _ => facts.ty.to_string(),
    }
}

/// A model of these inputs, weights and nodes, of which one gives `y`.
fn fragment(opset: i64, inputs: &str, weights: &str, nodes: &str) -> Model {
    let weights = if weights.is_empty() { String::new() } else { format!("<{weights}>") };
    model_of(
        opset,
        &format!("g ({inputs}) => (bool done) {weights} {{ {nodes} done = Constant<value = bool {{1}}>() }}"),
    )
}

fn result_node(model: &Model) -> Node<'_> {
    value_of(model, "y").producer().unwrap()
}
