//! The graph builder: what it builds, and that each error leaves the model as it was.

use onnxprep::{
    EditError, Editor, Error, Graph, Model, Node, NodeRef, Pass, Patch, RewriteOptions, Tensor, Value,
};

use crate::support::parse;

const CHAIN: &str = "g (float[2,3] x, int64[3] i) => (float[2,3] y, float[2,3] z) {
    [neg] h = Neg(x)
    [exp] y = Exp(h)
    [abs] z = Abs(x)
}";

const CAPTURING: &str = "g (bool c, float[2] x) => (float[2] y, float[2] late) {
    [neg] h = Neg(x)
    [choose] y = If(c) <
        then_branch = yes () => (float[2] t) { [inner] t = Relu(h) },
        else_branch = no () => (float[2] e) { e = Abs(x) }>
    [sin] late = Sin(x)
}";

fn node<'m>(model: &'m Model, name: &str) -> Node<'m> {
    model.graphs().into_iter().flat_map(Graph::nodes).find(|node| node.name() == name).unwrap()
}

fn value<'m>(model: &'m Model, name: &str) -> Value<'m> {
    model.graphs().into_iter().find_map(|graph| graph.find_value(name)).unwrap()
}

fn named(patch: &mut Patch, op_type: &str, name: &str) -> NodeRef {
    let node = patch.add_node(op_type);
    patch.set_name(node, name);
    node
}

fn order(model: &Model) -> Vec<String> {
    model.main().nodes().map(|node| node.name().to_string()).collect()
}

fn applied(text: &str, build: impl FnOnce(&Model, &mut Patch)) -> Model {
    let mut model = parse(text);
    let mut patch = Patch::new(model.main());
    build(&model, &mut patch);
    model.edit().apply(patch).unwrap();
    Model::from_bytes(model.to_bytes().unwrap()).unwrap()
}

/// The error, once the model is shown to be unchanged.
fn refused(text: &str, build: impl FnOnce(&Model, &mut Patch)) -> EditError {
    let mut model = parse(text);
    let before = model.to_bytes().unwrap();
    let mut patch = Patch::new(model.main());
    build(&model, &mut patch);
    let error = model.edit().apply(patch).unwrap_err();
    assert_eq!(model.to_bytes().unwrap(), before);
    error
}

/// Nodes c, b and a, added in that order: a reads x, and the others read a.
fn fork(model: &Model, patch: &mut Patch) -> [NodeRef; 3] {
    let [c, b, a] = [("Cos", "c"), ("Sin", "b"), ("Relu", "a")].map(|(op, name)| named(patch, op, name));
    patch.connect(value(model, "x"), a, 0);
    patch.connect(a.output(0), b, 0);
    patch.connect(a.output(0), c, 0);
    [a, b, c]
}

#[test]
fn new_nodes_are_sorted_named_and_typed() {
    let model = applied(CHAIN, |model, patch| {
        let [_, b, c] = fork(model, patch);
        patch.order(b, c);
        patch.add_output(c.output(0));
    });
    assert_eq!(order(&model), ["neg", "exp", "abs", "a", "b", "c"]);
    assert_eq!(value(&model, "a_0").readers().count(), 2);
    let output = model.main().outputs().last().unwrap();
    assert_eq!(output.name(), "c_0");
    assert_eq!(output.shape().unwrap().iter().map(|dim| dim.size()).collect::<Vec<_>>(), [Some(2), Some(3)]);
}

#[test]
fn generated_names_never_collide() {
    let model = applied("g (float[2] neg_0) => (float[2] y) { [neg] y = Neg(neg_0) }", |model, patch| {
        let twin = named(patch, "Neg", "neg");
        patch.connect(value(model, "y"), twin, 0);
        patch.add_output(twin.output(0));
    });
    assert_eq!(order(&model), ["neg", "neg_1"]);
    assert_eq!(model.main().outputs().last().unwrap().name(), "neg_0_1");
}

#[test]
fn existing_nodes_move_for_an_edge_that_points_backwards() {
    let model = applied(CHAIN, |model, patch| {
        let between = named(patch, "Tanh", "tanh");
        patch.connect(node(model, "abs").output(0).unwrap(), between, 0);
        patch.reconnect(between.output(0), node(model, "neg"), 0);
    });
    assert_eq!(order(&model), ["abs", "tanh", "neg", "exp"]);
}

#[test]
fn an_outer_node_moves_when_a_branch_starts_to_read_it() {
    let model = applied(CAPTURING, |model, patch| {
        *patch = Patch::new(node(model, "inner").graph());
        patch.reconnect(value(model, "late"), node(model, "inner"), 0);
    });
    assert_eq!(order(&model), ["sin", "choose"]);
}

#[test]
fn a_redirected_output_keeps_its_name() {
    let model = applied(CHAIN, |model, patch| {
        let (clip, low) = (named(patch, "Clip", "clip"), patch.add_constant(Tensor::scalar(0.5f32)));
        patch.connect(value(model, "y"), clip, 0);
        patch.connect(low, clip, 1);
        patch.redirect(value(model, "y"), clip.output(0));
    });
    assert_eq!(value(&model, "y").producer().unwrap().name(), "clip");
    assert_eq!(node(&model, "clip").input(0).unwrap().producer().unwrap().name(), "exp");
}

#[test]
fn a_cycle_through_a_constraint_is_named() {
    let error = refused(CHAIN, |model, patch| {
        let [a, _, c] = fork(model, patch);
        patch.order(c, a);
    });
    assert_eq!(error.to_string(), "cycle a -> c -> a");
}

#[test]
fn a_cycle_through_existing_data_edges_is_named() {
    let error = refused(CHAIN, |model, patch| {
        let back = named(patch, "Relu", "back");
        patch.connect(value(model, "y"), back, 0);
        patch.reconnect(back.output(0), node(model, "neg"), 0);
    });
    assert_eq!(error.to_string(), "cycle back -> neg -> exp -> back");
}

#[test]
fn a_cycle_through_a_captured_value_is_named() {
    let error = refused(CAPTURING, |model, patch| patch.order(node(model, "choose"), node(model, "neg")));
    assert_eq!(error.to_string(), "cycle neg -> choose -> neg");
    let error = refused(CAPTURING, |model, patch| {
        *patch = Patch::new(node(model, "inner").graph());
        patch.reconnect(value(model, "y"), node(model, "inner"), 0);
    });
    assert_eq!(error.to_string(), "cycle choose -> choose");
}

#[test]
fn a_value_out_of_scope_or_of_another_model_is_unknown() {
    let error = refused(CAPTURING, |model, patch| {
        let reader = patch.add_node("Relu");
        patch.connect(value(model, "t"), reader, 0);
    });
    assert_eq!(error.to_string(), "unknown value: value \"t\" is not visible in graph \"g\"");
    let larger = parse(CAPTURING);
    let error = refused("g (float x) => (float x) {}", |_, patch| patch.add_output(value(&larger, "late")));
    assert!(matches!(error, EditError::UnknownValue(_)));
}

#[test]
fn a_node_of_another_graph_is_unknown() {
    let error = refused(CAPTURING, |model, patch| patch.order(node(model, "inner"), node(model, "sin")));
    assert_eq!(error.to_string(), "unknown node: node \"inner\" (Relu) is not in graph \"g\"");
}

#[test]
fn a_slot_takes_one_edge() {
    let error = refused(CHAIN, |model, patch| {
        let [_, b, _] = fork(model, patch);
        patch.connect(value(model, "h"), b, 0);
    });
    assert_eq!(error.to_string(), "taken slot: input 0 of b");
    let error = refused(CHAIN, |model, patch| patch.connect(value(model, "x"), node(model, "exp"), 0));
    assert_eq!(error.to_string(), "taken slot: input 0 of exp");
}

#[test]
fn a_value_has_one_producer() {
    let rewrite_h = |model: &Model, patch: &mut Patch| {
        let [a, ..] = fork(model, patch);
        patch.write(a.output(0), value(model, "h"));
    };
    assert_eq!(refused(CHAIN, rewrite_h).to_string(), "second producer: value \"h\" is defined already");
    let model = applied(CHAIN, |model, patch| {
        patch.replace(node(model, "neg"));
        rewrite_h(model, patch);
    });
    assert_eq!(value(&model, "h").producer().unwrap().name(), "a");
}

#[test]
fn types_are_checked() {
    let error = refused(CHAIN, |model, patch| {
        let add = patch.add_node("Add");
        patch.connect(value(model, "x"), add, 0);
        patch.connect(value(model, "i"), add, 1);
    });
    assert!(matches!(error, EditError::Type(_)), "{error}");
    let error = refused(CHAIN, |model, patch| patch.redirect(value(model, "h"), value(model, "i")));
    assert_eq!(error.to_string(), "type error: value \"h\" is float[2,3], and would become int64[3]");
    let error = refused(CHAIN, |_, patch| _ = patch.add_node("Gelu"));
    assert_eq!(error.to_string(), "type error: opset 18 has no operator \"Gelu\"");
}

/// Replaces each Exp that it may by a Sigmoid.
struct Squash;

impl Pass for Squash {
    fn name(&self) -> &str {
        "squash"
    }

    fn run(&self, editor: &mut Editor<'_>) -> Result<(), Error> {
        for id in
            editor.model().main().nodes().filter(|node| node.is("Exp")).map(Node::id).collect::<Vec<_>>()
        {
            let exp = editor.model().get_node(id).unwrap();
            let mut patch = Patch::replacing(exp);
            let sigmoid = patch.add_node("Sigmoid");
            patch.connect(exp.input(0).unwrap(), sigmoid, 0);
            patch.write(sigmoid.output(0), exp.output(0).unwrap());
            assert!(matches!(editor.apply(patch), Ok(_) | Err(EditError::Forbidden(_))));
        }
        Ok(())
    }
}

#[test]
fn a_pass_of_ones_own_hands_on_annotations_honours_exclusions_and_clears_aliases() {
    let model = parse(
        "g (float[4] x) => (float[4] z) {
            [neg] h = Neg(x)
            [first] y = Exp(h)  # priority: 2, after: [\"neg\"]
            [second] z = Exp(y)  # exclude: [\"squash\"]
        }",
    );
    let (mut model, _) = model.rewrite(&RewriteOptions::default()).unwrap();
    assert!(model.to_text().contains("ExpInplace"));
    model.run_pass(&Squash).unwrap();
    let text = model.to_text();
    let line = |name: &str| text.lines().find(|line| line.contains(name)).unwrap();
    assert!(
        ["Sigmoid(h)", "priority: 2", "after: [\"neg\"]"].iter().all(|part| line("[first]").contains(part)),
        "{text}"
    );
    assert!(line("[second]").contains("= Exp(y)"), "{text}");
}

#[test]
fn tensors_of_bool_and_of_four_bits_can_be_built() {
    let mut model =
        parse("<ir_version: 10, opset_import: [\"\": 21]> g (float x) => (float y) { y = Neg(x) }");
    let tensors = [
        Tensor::bools(&[2], &[true, false]),
        Tensor::int4(&[3], &[-8, 7, -1]),
        Tensor::uint4(&[1, 2], &[15, 2]),
    ];
    let mut patch = Patch::new(model.main());
    for tensor in tensors {
        let weight = patch.add_constant(tensor.unwrap());
        patch.add_output(weight);
    }
    model.edit().apply(patch).unwrap();
    let text = model.to_text();
    // The text has the packed bytes: 0x78 0x0f, and 0x2f.
    for elements in ["{1,0}", "{120,15}", "{47}"] {
        assert!(text.contains(elements), "{text}");
    }
    let refused = [
        Tensor::bools(&[2], &[true]),
        Tensor::int4(&[1], &[8]),
        Tensor::uint4(&[1], &[16]),
        Tensor::uint4(&[2], &[1]),
    ];
    assert!(refused.iter().all(Option::is_none));
}

#[test]
fn a_node_gives_its_domain() {
    let model = parse(
        r#"<ir_version: 10, opset_import: ["": 18, "vendor": 1, "onnxprep": 1]> g (float[4] x) => (float[4] y) {
            a = Neg(x)
            b = onnxprep.ReluInplace<overwrites = 0>(a)
            c = onnxprep.DeviceCopy_1<source_devices = [0], destination_devices = [1]>(b)
            y = vendor.Relu(c) }"#,
    );
    let domains: Vec<String> = model.main().nodes().map(|node| node.domain().to_string()).collect();
    assert_eq!(domains, ["", "", "onnxprep", "vendor"]);
}
