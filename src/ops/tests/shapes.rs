use super::{facts_of, fragment, result_node};
use crate::ops::{self, Call};

#[track_caller]
fn check(opset: i64, inputs: &str, weights: &str, nodes: &str, expected: &str) {
    assert_eq!(facts_of(&fragment(opset, inputs, weights, nodes), "y"), expected, "{nodes}");
}

#[test]
fn partial_knowledge_is_kept() {
    check(18, "float[] x, float[3] b", "", "y = Add(x, b)", "float[..]");
    check(18, "float[] x, int64[3] s", "", "y = Reshape(x, s)", "float[?,?,?]");
    check(18, "float[] x, float[8,3,3,3] w", "", "y = Conv(x, w)", "float[?,8,?,?]");
    check(18, "float[N,4] x, int64[1] n", "int64[1] z = {0}", "y = Slice(x, z, n, z)", "float[?,4]");
    check(18, "float[N] x", "", "u = local.Unknown(x) y = Relu(u)", "?");
    check(18, "int64[1000000000000] s", "", "y = ConstantOfShape(s)", "float[..]");
}

#[test]
fn invalid_inputs_are_named() {
    let cases = [
        ("float[2] a, int64[2] b", "y = Add(a, b)", "float and int64"),
        ("float[2] a, float[3] b", "y = Add(a, b)", "[2] and [3] do not broadcast"),
        ("float[2] a", "y = Add(a)", "input 1 is missing"),
        ("float[2,3] a, float[4,5] b", "y = MatMul(a, b)", "3 and 4 must be equal"),
        ("float[2] a", "y = Concat<axis = 1>(a, a)", "no axis 1"),
        ("float[2,3] a", "y = Transpose<perm = [0, 0]>(a)", "no permutation"),
        ("float[7] a", "s = Constant<value_ints = [2, -1]>() y = Reshape(a, s)", "7 elements do not fit"),
        ("float[2] a", "p = Constant<value_ints = [-2, -1]>() y = Pad(a, p)", "a size of -1"),
    ];
    for (inputs, nodes, cause) in cases {
        let error = ops::infer(&Call::of(result_node(&fragment(18, inputs, "", nodes)))).unwrap_err();
        assert!(error.contains(cause), "{nodes}: {error}");
    }
}

#[test]
fn sizes_are_expressions_of_the_inputs() {
    check(18, "float[N,S,12] x", "int64[2] s = {-1, 4}", "y = Reshape(x, s)", "float[3*N*S,4]");
    check(18, "float[N,2] a, float[M,2] b", "", "y = Concat<axis = 0>(a, b)", "float[N+M,2]");
    check(
        18,
        "float[1,1,N] x",
        "float[3] s = {1, 1, 1.5}",
        r#"y = Resize(x, "", s)"#,
        "float[1,1,floordiv(N,2)+N]",
    );
    check(18, "float[N] x", "int64[1] z = {0}, int64[1] e = {2147483647}", "y = Slice(x, z, e)", "float[N]");
    check(
        18,
        "float[N] x",
        "int64[1] z = {0}, int64[1] e = {1000}",
        "y = Slice(x, z, e)",
        "float[min(1000,N)]",
    );
    check(
        18,
        "float[B,I,J] a, float[J,K] b",
        "",
        r#"y = Einsum<equation = "...ij,jk">(a, b)"#,
        "float[B,I,K]",
    );
    check(29, "float[B,K,M] a, float[N,K] b", "", "y = Gemm<transA = 1, transB = 1>(a, b)", "float[B,M,N]");
}

#[test]
fn an_exported_expand_is_followed() {
    let nodes = "s = Shape(x) t = Concat<axis = 0>(s, rest) n = Shape(t)
        ones = ConstantOfShape<value = int64[1] {1}>(n) marks = Mul(ones, rest)
        kept = Equal(t, marks) target = Where(kept, ones, t) y = Expand(e, target)";
    check(18, "float[N,S] x, float[1,1,8] e", "int64[1] rest = {-1}", nodes, "float[N,S,8]");
    // The size N-2 is not -1, because a tensor has it.
    let cropped = format!("x = Pad(whole, crop) {nodes}");
    let weights = "int64[1] rest = {-1}, int64[4] crop = {-2, 0, 0, 0}";
    check(18, "float[N,S] whole, float[1,1,8] e", weights, &cropped, "float[N-2,S,8]");
}

#[test]
fn contents_keep_integer_semantics() {
    let on_shape = |weights: &str, nodes: &str, expected: &str| {
        check(18, "float[N,300] x", weights, &format!("s = Shape(x) {nodes}"), expected);
    };
    on_shape("", "y = Cast<to = 2>(s)", "uint8[2]");
    on_shape("", "y = Cast<to = 6>(s)", "int32[2] N,300");
    on_shape("", "y = Cast<to = 9>(s)", "bool[2] ?,1");
    on_shape("", "y = ReduceProd<keepdims = 0>(s)", "int64[] 300*N");
    on_shape("int64 k = {7}", "n = Neg(s) y = Div(n, k)", "int64[2] -floordiv(N,7),-42");
    on_shape("int64 k = {7}", "y = Less(s, k)", "bool[2] ?,0");
    on_shape("int64[1] i = {-1}", "y = Gather(s, i)", "int64[1] 300");
}

#[test]
fn a_target_that_may_be_minus_one_stands_for_the_rest() {
    let nodes = "s = Shape(n) d = Sub(s, one) t = Concat<axis = 0>(d, four) y = Reshape(x, t)";
    check(18, "float[N] n, float[24] x", "int64[1] one = {1}, int64[1] four = {4}", nodes, "float[6,4]");
}

#[test]
fn a_slice_from_an_index_of_either_sign_is_exact() {
    let nodes = "s = Shape(n) start = Sub(s, two) y = Slice(x, start, far)";
    let model = fragment(18, "float[N] n, float[5] x", "int64[1] two = {2}, int64[1] far = {9}", nodes);
    let size = &result_node(&model).output(0).unwrap().shape().unwrap()[0];
    let sizes = [0, 1, 2, 3, 9].map(|n: i64| size.substitute(&|_| Some(n.into())).known());
    assert_eq!(sizes, [2, 1, 5, 4, 0].map(Some));
}

#[test]
fn disputed_sizes_are_unknown() {
    let pool = "y = MaxPool<kernel_shape = [3], strides = [3], pads = [1, 1], ceil_mode = 1>(x)";
    check(22, "float[1,1,5] x", "", pool, "float[1,1,2]");
    check(19, "float[1,1,5] x", "", pool, "float[1,1,?]");
    check(22, "float[1,1,1] x", "", "y = MaxPool<kernel_shape = [2], strides = [2]>(x)", "float[1,1,?]");
    check(18, "float[10] x", "float[1] s = {0.7}", r#"y = Resize(x, "", s)"#, "float[?]");
    let backwards = "int64[1] a = {-1}, int64[1] z = {0}, int64[1] e = {9223372036854775807}";
    check(18, "float[4] x", backwards, "y = Slice(x, a, e, z, a)", "float[?]");
    check(18, "float[1,4] x", "int64[0] none = {}", "y = Squeeze(x, none)", "float[..]");
}

#[test]
fn constants_are_read_in_every_form() {
    check(18, "", "", "y = Constant<value_int = 3>()", "int64[] 3");
    check(18, "", "", "y = Constant<value_floats = [0.5, 2.0]>()", "float[2] [0.5, 2.0]");
    check(18, "", "", r#"y = Constant<value_strings = ["a", "b"]>()"#, "string[2]");
}

#[test]
fn runtime_operators_have_shapes() {
    let attention = "a, y = com.microsoft.Attention<num_heads = 4>(x, w, b)";
    check(18, "float[B,S,32] x, float[32,96] w, float[96] b", "", attention, "float[2,B,4,S,8]");
    let packed = "y = com.microsoft.MatMulNBits<K = 32, N = 6>(x, w, s)";
    check(18, "float[B,32] x, uint8[6,1,16] w, float[6] s", "", packed, "float[B,6]");
    check(14, "float[B,8] x, float[8] s", "", "n, y = LayerNormalization(x, s)", "float[B,1]");
}
