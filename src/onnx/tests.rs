//! What lifting makes of odd models, and what it says about broken ones.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::ir::{Alias, Def, Model, Op, Tensor};

fn parsed(ir_version: i64, text: &str) -> Result<Model, String> {
    let text = format!("<ir_version: {ir_version}, opset_import: [\"\": 18]> {text}");
    Model::parse(&text).map_err(|error| error.to_string())
}

fn with_nodes(nodes: &str) -> Result<Model, String> {
    parsed(8, &format!("g (float[2] x, bool c) => (float[2] y) {{\n{nodes}\n}}"))
}

fn labels(model: &Model) -> Vec<String> {
    model.main().nodes().map(|node| node.label()).collect()
}

#[track_caller]
fn assert_refused(result: Result<Model, String>, words: &str) {
    let message = result.unwrap_err();
    assert!(message.contains(words), "{message}");
}

const READS_LATE: &str =
    "If(c) <then_branch = a () => (t) { t = Neg(late) }, else_branch = b () => (e) { e = Abs(x) }>";

#[test]
fn nodes_are_sorted_by_data_captures_and_constraints() {
    let model = with_nodes(&format!(
        r#"[idle] i = Abs(x) [last] y = Add(b, b)
           [branch] b = {READS_LATE}
           [late] late = Exp(x)  # after: ["gate"]
           [gate] g = Neg(x) [tail] z = Abs(x)"#
    ));
    assert_eq!(labels(&model.unwrap()), ["idle", "gate", "late", "branch", "last", "tail"]);
}

#[test]
fn a_cycle_is_named_node_by_node() {
    assert_refused(with_nodes("[a] p = Neg(y) [b] q = Neg(p) [c] y = Neg(q)"), "a -> b -> c -> a");
    assert_refused(with_nodes("y = Neg(y)"), "Neg(y) -> Neg(y)");
    assert_refused(with_nodes(&format!("[a] y = {READS_LATE} [b] late = Neg(y)")), "a -> b -> a");
    assert_refused(with_nodes("[a] p = Neg(x) # after: [\"b\"]\n [b] y = Neg(p)"), "a -> b -> a");
}

#[test]
fn repeated_node_names_become_unique() {
    let model = with_nodes("[n] a = Neg(x) [n] b = Neg(a) [n_1] y = Neg(b)");
    assert_eq!(labels(&model.unwrap()), ["n", "n_2", "n_1"]);
}

#[test]
fn an_inner_name_shadows_an_outer_one() {
    let model =
        with_nodes(r#"y = Loop("", c, x) <body = b (int64 i, bool c, float[2] x) => (c, t) { t = Neg(x) }>"#)
            .unwrap();
    let body = model.graphs()[1];
    assert_eq!(body.nodes().next().unwrap().input(0), body.input(2));
    assert_eq!(model.main().input(0).unwrap().uses().len(), 1);
}

#[test]
fn faults_of_structure_are_named() {
    assert_refused(with_nodes("[n] y = Neg(z)"), r#"node "n" (Neg): it reads "z", which no"#);
    assert_refused(with_nodes("z = Neg(x)"), r#"nothing defines the output "y""#);
    assert_refused(with_nodes("[a] y = Neg(x) [b] y = Abs(x)"), r#"by node "a" (Neg) and again by node "b""#);
    assert_refused(with_nodes("x = Neg(c)"), "by an input or initializer and again");
    assert_refused(parsed(8, "g (x, x) => (x) {}"), "needs a name of its own");
    assert_refused(parsed(8, "g () => (w) <float[3] w = {1}> {}"), "needs 12 bytes, and it holds 4");
    assert_refused(parsed(8, "g () => (w) <float[-1] w = {1}> {}"), "negative");
    assert_refused(parsed(8, "g () => (w) <float[4611686018427387905,4] w = {1,2,3,4}> {}"), "too large");
    assert_refused(parsed(8, r#"g () => (w) <float w = ["location": "a"]> {}"#), "by its path");
    assert_refused(parsed(15, "g () => () {}"), "reads 3 to 14");
}

#[test]
fn nesting_has_a_limit() {
    let nested = |depth: usize| {
        let open = "y = Holder<body = g () => (y) {".repeat(depth);
        with_nodes(&format!("{open} y = Neg(x) {}", "}>()".repeat(depth)))
    };
    assert_eq!(nested(64).unwrap().graphs().len(), 65);
    assert_refused(nested(65), "nested more than 64 deep");

    let calls = |count: usize, last: &str| {
        let calls = (0..count).map(|n| format!("<domain: \"f\"> F{n} (a) => (b) {{ b = f.F{}(a) }}", n + 1));
        let last = format!("<domain: \"f\"> F{count} (a) => (b) {{ b = {last}(a) }}");
        parsed(8, &format!("g () => () {{}} {} {last}", calls.collect::<String>()))
    };
    assert_refused(calls(1, "f.F0"), "F0 -> F1 -> F0");
    assert_refused(calls(64, "Neg"), "nested more than 64 deep");
    assert_eq!(calls(63, "Neg").unwrap().functions().len(), 64);
}

#[test]
fn only_standard_operators_are_known() {
    let model = parsed(
        8,
        r#"g (x) => (x) { a = ai.onnx.Neg(x) b = Abs(x) c = Gelu(x) d = other.Neg(x) }
           Abs <p> (x) => (y) { y = Elu<alpha: float = @p>(x) }"#,
    );
    let ops: Vec<Op> = model.unwrap().all_nodes().map(|node| node.op()).collect();
    assert_eq!(ops, [Op::Neg, Op::Other, Op::Other, Op::Other, Op::Other]);
}

#[test]
fn a_listed_initializer_is_constant_only_in_ir_3() {
    let text = "g (float w = {1}) => (float w) {}";
    let (old, new) = (parsed(3, text).unwrap(), parsed(4, text).unwrap());
    assert_eq!((old.main().inputs().len(), new.main().inputs().len()), (0, 1));
    assert_eq!(old.main().output(0).unwrap().constant(), Some(&Tensor::scalar(1f32)));
    assert_eq!(new.main().output(0).unwrap().constant(), None);
}

#[test]
fn weights_become_constant_nodes_where_initializers_cannot_be() {
    let old = parsed(3, "g () => (y) { y = Holder<body = b () => (w) <float w = {1}> {}>() }").unwrap();
    assert!(old.to_text().contains("w = Constant<value=float {1}>()"));

    let mut model = parsed(8, "g () => () {} F (a) => (a) {}").unwrap();
    let body = model.graphs()[1].id();
    model.add_value(body, "w".into(), Def::Weight(Tensor::scalar(2i64)));
    assert!(model.to_text().contains("w = Constant<value=int64 {2}>()"));
}

#[test]
fn promises_become_aliases_and_raise_the_ir_version() {
    let mut model = with_nodes(
        "a = onnxprep.SumInplace_7<overwrites=1>(x, x) b, d = onnxprep.SplitView_2<num_outputs=2>(a)
         y = onnxprep.ConcatView_2<axis=0>(b, d)",
    )
    .unwrap();
    let aliases: Vec<_> = model.main().nodes().map(|node| (node.op(), node.alias().unwrap())).collect();
    assert_eq!(
        aliases,
        [(Op::Sum, Alias::Overwrites(1)), (Op::Split, Alias::SplitView), (Op::Concat, Alias::ConcatView)]
    );
    assert!(model.to_text().starts_with(r#"<ir_version: 10, opset_import: ["": 18, "onnxprep": 1]>"#));

    model = Model::from_bytes(model.to_bytes().unwrap()).unwrap();
    model.header.ir_version = 8;
    model.clear_aliases();
    assert!(
        model.functions().is_empty()
            && model.to_text().starts_with(r#"<ir_version: 8, opset_import: ["": 18]>"#)
    );
}

#[test]
fn malformed_promises_are_refused() {
    let refused = |call: &str, words| assert_refused(with_nodes(&format!("y = onnxprep.{call}")), words);
    refused("ReluInplace(x)", "needs the int attribute overwrites");
    refused("ReluInplace<overwrites=1>(x)", "no such input");
    refused("ClipInplace<overwrites=1>(x, , x)", "no such input");
    refused("OddView(x)", "no such operator");
    refused("ReshapeView()", "needs a first input");
    refused("ConcatView_3<axis=0>(x, x)", "its N inputs");
    refused("DeviceCopy_1<source_devices=[0], destination_devices=[-1]>(x)", "destination_devices");
}

#[test]
fn popart_attributes_become_annotations() {
    let model = with_nodes(
        r#"y = Neg<__ipu_number=1, __pipeline_stage=2, __execution_context=3, __schedule_priority=0.1,
                   __exclude_patterns=["PadSum"], __inplace_op_priorities=[5.0, 0.0], __own=1>(x) # stage: 4"#,
    );
    let wanted = r#"y = Neg<__inplace_op_priorities=[5.0,0.0], __own=1>(x)  # device: 1, stage: 4, context: 3, priority: 0.1, exclude: ["pad-sum", "inplace"]"#;
    let text = model.unwrap().to_text();
    assert!(text.contains(wanted), "{text}");
}

#[test]
fn malformed_annotations_are_refused() {
    let refused = |comment: &str, words| {
        assert_refused(with_nodes(&format!("[n] a = Abs(x) [n] b = Abs(x) y = Neg(x) # {comment}")), words)
    };
    refused("device: -1", r#"the Neg that gives "y": onnxprep.device is "-1", and must be a device number"#);
    refused("priority: nan", "a finite number");
    refused("exclude: inplace", "a JSON list");
    refused(r#"after: ["m"]"#, "no node of its graph has that name");
    refused(r#"after: ["n"]"#, "several nodes");
    assert_refused(with_nodes("y = Neg<__ipu_number=0.5>(x)"), "__ipu_number must be a device number");
}

#[test]
fn a_constraint_finds_a_name_that_is_not_utf_8() {
    let model = with_nodes("[QQ] a = Abs(x)\n y = Neg(x) # after: [\"QQ\"]").unwrap();
    let latin: Vec<u8> =
        model.to_bytes().unwrap().iter().map(|&byte| if byte == b'Q' { 0xe9 } else { byte }).collect();
    assert_eq!(Model::from_bytes(latin.clone()).unwrap().to_bytes().unwrap(), latin);
}

fn specimen() -> Model {
    let nodes = format!(
        "[n] late = Constant<value=float[2] {{1,2}}>()
         b = {READS_LATE} # device: 1, after: [\"n\"]
         y = onnxprep.ReluInplace<overwrites=0>(b)"
    );
    with_nodes(&nodes).unwrap()
}

#[test]
fn a_file_that_ends_inside_its_graph_is_called_truncated() {
    let bytes = specimen().to_bytes().unwrap();
    for length in 1..200 {
        assert_refused(Model::from_bytes(&bytes[..length]).map_err(|error| error.to_string()), "truncated");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn a_damaged_model_is_refused_or_reads_back_the_same(edits in prop::collection::vec(any::<(usize, u8)>(), 1..3)) {
        let damaged = |mut bytes: Vec<u8>| {
            let length = bytes.len();
            edits.iter().for_each(|&(at, byte)| bytes[at % length] = byte);
            bytes
        };
        let model = specimen();
        let from_text = Model::parse(&String::from_utf8_lossy(&damaged(model.to_text().into())));
        for model in [Model::from_bytes(damaged(model.to_bytes().unwrap())), from_text].into_iter().flatten() {
            let again = Model::from_bytes(model.to_bytes().unwrap()).unwrap();
            prop_assert_eq!(again.to_text(), model.to_text());
        }
    }
}
