use super::{describe, facts_of, fragment, result_node};
use crate::ir::{Attributes, Facts, Op, Tensor};
use crate::ops::{self, Call};

/// The type of `y`, and what its kernel computes.
fn folded(opset: i64, weights: &str, nodes: &str) -> String {
    let model = fragment(opset, "", weights, nodes);
    let node = result_node(&model);
    let slot = node.outputs().position(|output| output.is_some_and(|it| it.name() == "y")).unwrap();
    match ops::evaluate(&Call::of(node), u64::MAX) {
        Some(results) => describe(&results[slot].clone().into()),
        None => describe(node.output(slot).unwrap().facts()),
    }
}

#[track_caller]
fn check(weights: &str, nodes: &str, expected: &str) {
    assert_eq!(folded(29, weights, nodes), expected, "{nodes}");
}

pub(super) fn evaluate(op: Op, inputs: &[&Tensor], most_bytes: u64) -> Option<Tensor> {
    let facts: Vec<Facts> = inputs.iter().map(|&input| input.clone().into()).collect();
    let (attributes, inputs) = (&Attributes::default(), facts.iter().map(Some).collect());
    ops::evaluate(&Call { op, foreign: None, opset: 18, attributes, inputs, output_count: 1 }, most_bytes)?
        .pop()
}

#[test]
fn integers_wrap_and_truncate() {
    let pairs = "int64[4] a = {7, -7, 7, -7}, int64[4] b = {2, 2, -2, -2}";
    check(pairs, "y = Div(a, b)", "int64[4] 3,-3,-3,3");
    check(pairs, "y = Mod(a, b)", "int64[4] 1,1,-1,-1");
    check(pairs, "y = Mod<fmod = 1>(a, b)", "int64[4] 1,-1,1,-1");
    check("int8[2] a = {127, -128}", "y = Add(a, a)", "int8[2] -2,0");
    check("int64 a = {9007199254740993}, int64 b = {1}", "y = Mul(a, b)", "int64[] 9007199254740993");
    check("int64[3] a = {-1, 256, 300}", "y = Cast<to = 2>(a)", "uint8[3] 255,0,44");
}

#[test]
fn undefined_results_are_declined() {
    check("int64 a = {1}, int64 b = {0}", "y = Div(a, b)", "int64[]");
    check("int64 a = {1}, int64 b = {0}", "y = Mod(a, b)", "int64[]");
    check("float a = {300}", "y = Cast<to = 2>(a)", "uint8[]");
    check("float a = {0}", "n = Div(a, a) y = Cast<to = 7>(n)", "int64[]");
    check("int64 a = {3}, int64 b = {39}", "y = Pow(a, b)", "int64[]");
    check("float[2] a = {1, 2}, int64 i = {2}", "y = Gather(a, i)", "float[]");
    check("float[1] a = {1}", "y = RandomUniformLike(a)", "float[1]");
    check("int8 q = {1}, float s = {2}", "y = DequantizeLinear(q, s)", "float[]");
}

#[test]
fn half_floats_are_rounded_once() {
    check("float[3] a = {2049, 2051, 70000}", "y = Cast<to = 10>(a)", "float16[3] [2048.0, 2052.0, inf]");
    check("double a = {2049.0000001}", "y = Cast<to = 10>(a)", "float16[] [2050.0]");
    check("float[2] a = {257, 259}", "y = Cast<to = 16>(a)", "bfloat16[2] [256.0, 260.0]");
    let halves = "h = Cast<to = 10>(a) one = Cast<to = 10>(b) y = Sum(h, one, one)";
    check("float a = {2048}, float b = {1}", halves, "float16[] [2050.0]");
}

#[test]
fn empty_tensors_reduce_to_the_neutral_value() {
    check("float[0] a = {}", "y = ReduceProd(a)", "float[1] [1.0]");
    check("int8[0] a = {}", "y = ReduceMax(a)", "int8[1] -128");
    check("float[0] a = {}", "y = ReduceMean(a)", "float[1]");
}

#[test]
fn pads_crop_before_they_fill() {
    let padded = |mode: &str, pads: &str, expected: &str| {
        let weights = format!("int64[4] a = {{1, 2, 3, 4}}, int64[2] p = {{{pads}}}");
        check(&weights, &format!(r#"y = Pad<mode = "{mode}">(a, p)"#), expected);
    };
    padded("wrap", "-1, 2", "int64[5] 2,3,4,2,3");
    padded("reflect", "2, -1", "int64[5] 3,2,1,2,3");
    padded("constant", "-5, 3", "int64[2] 0,0");
}

#[test]
fn a_scattered_mean_counts_the_old_value_and_rounds_down() {
    let weights = "int64[2] a = {-1, 5}, int64[2] i = {0, 0}, int64[2] u = {-1, -2}";
    check(weights, r#"y = ScatterElements<reduction = "mean">(a, i, u)"#, "int64[2] -2,5");
}

#[test]
fn a_hamming_window_has_the_coefficients_of_its_opset() {
    let window = |opset, nodes| folded(opset, "int64 n = {2}", nodes);
    assert_eq!(
        window(17, "y = HammingWindow<output_datatype = 10>(n)"),
        "float16[2] [0.08697509765625, 1.0]"
    );
    assert_eq!(
        window(29, "y = HammingWindow<output_datatype = 10>(n)"),
        "float16[2] [0.08001708984375, 1.0]"
    );
    assert_eq!(window(29, "y = HammingWindow<alpha = 0.75, beta = 0.25>(n)"), "float[2] [0.5, 1.0]");
}

#[test]
fn layers_decline_where_runtimes_differ() {
    check("float[2] a = {0, -18}", "y = LogSoftmax(a)", "float[2]");
    check(
        "float[2] a = {3, 3}, float[2] s = {1, 1}",
        "y = LayerNormalization<epsilon = 0.0>(a, s)",
        "float[2]",
    );
    let resize =
        r#"y = Resize<coordinate_transformation_mode = "asymmetric", nearest_mode = "floor">(a, "", s)"#;
    let row = "int64[7] a = {0, 1, 2, 3, 4, 5, 6}";
    check(&format!("{row}, float[1] s = {{0.5}}"), resize, "int64[3] 0,2,4");
    // 3 / 0.6 is 5 in single precision, and just below 5 in double.
    check(&format!("{row}, float[1] s = {{0.6}}"), resize, "int64[4]");
}

#[test]
fn layers_are_declined_by_their_work() {
    let zeros = |dims: &[u64]| Tensor::new(dims, vec![0f32; dims.iter().product::<u64>() as usize]).unwrap();
    assert_eq!(evaluate(Op::Conv, &[&zeros(&[1, 1, 1 << 17]), &zeros(&[1, 1, 1 << 16])], u64::MAX), None);
}

#[test]
fn sizes_are_checked_before_anything_is_allocated() {
    assert_eq!(evaluate(Op::ConstantOfShape, &[&Tensor::vector(vec![1i64 << 40])], 1 << 20), None);
    let square = Tensor::new(&[1100, 1100], vec![0f32; 1100 * 1100]).unwrap();
    assert_eq!(evaluate(Op::MatMul, &[&square, &square], u64::MAX), None);
    let model = fragment(18, "", "int64[1] n = {65}", "y = ConstantOfShape(n)");
    assert_eq!(facts_of(&model, "y"), "float[65]");
    assert!(ops::evaluate(&Call::of(result_node(&model)), 260).is_some());
    assert!(ops::evaluate(&Call::of(result_node(&model)), 259).is_none());
}

#[test]
fn a_reshape_shares_its_input() {
    let weight = Tensor::vector(vec![0f32; 4096]);
    let reshaped = evaluate(Op::Reshape, &[&weight, &Tensor::vector(vec![64i64, -1])], 0).unwrap();
    assert_eq!(reshaped.dims(), [64, 64]);
    assert_eq!(reshaped.bytes().unwrap().as_ptr(), weight.bytes().unwrap().as_ptr());
}

#[test]
fn weights_larger_than_a_tile_or_a_chunk_are_computed_whole() {
    let table = |rows: u64, columns: u64, at: fn(u64, u64) -> u64| {
        let values = (0..rows * columns).map(|place| at(place / columns, place % columns) as f32);
        Tensor::new(&[rows, columns], values.collect()).unwrap()
    };
    let (weight, column) = (table(70, 45, |i, j| i * 45 + j), table(70, 1, |i, _| i * 50));
    assert_eq!(evaluate(Op::Transpose, &[&weight], u64::MAX), Some(table(45, 70, |j, i| i * 45 + j)));
    assert_eq!(evaluate(Op::Add, &[&column, &weight], u64::MAX), Some(table(70, 45, |i, j| i * 95 + j)));
    assert_eq!(
        evaluate(Op::Max, &[&column, &weight], u64::MAX),
        Some(table(70, 45, |i, j| (i * 45 + j).max(i * 50)))
    );
}
