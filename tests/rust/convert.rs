//! What `--opset` and `--avoid` do to a file and say, and what `inspect` foretells.

use onnxprep::{Model, RewriteOptions};

fn parse(opset: u32, graph: &str) -> Model {
    Model::parse(&format!(r#"<ir_version: 10, opset_import: ["": {opset}, "own": 1]> {graph}"#)).unwrap()
}

fn options(opset: Option<u32>, avoid: &[&str]) -> RewriteOptions {
    let mut options = RewriteOptions::default();
    options.standard = true;
    options.opset = opset;
    options.avoid = avoid.iter().map(|&name| name.to_owned()).collect();
    options
}

const RELU: &str = "g (float[2] x) => (float[2] y) { y = Relu(x) }";

#[test]
fn the_ir_version_is_the_lowest_that_will_do() {
    let ir_version =
        |graph, opset| parse(18, graph).rewrite(&options(Some(opset), &[])).unwrap().0.inspect().ir_version;
    assert_eq!([7, 11, 13, 17, 21, 23].map(|opset| ir_version(RELU, opset)), [4, 6, 7, 8, 10, 11]);
    let with_function = r#"g (float[2] x) => (float[2] y) { y = own.F(x) }
        <domain: "own", opset_import: ["": 18]> F (x) => (y) { y = Relu(x) }"#;
    assert_eq!(ir_version(with_function, 11), 8);
}

#[test]
fn a_wrong_request_is_answered_with_a_right_one() {
    let error = |opset, avoid| parse(18, RELU).rewrite(&options(opset, avoid)).unwrap_err().to_string();
    assert!(error(None, &["LayerNorm"]).ends_with("the nearest is LayerNormalization"));
    assert!(error(None, &["Relu, Sofmax"]).ends_with("the nearest is Softmax"));
    assert!(error(Some(6), &[]).contains("the opsets 7 to"));
}

#[test]
fn the_summary_says_what_was_expanded_and_with_what_error() {
    let model = parse(18, "g (float[2] x) => (float[2] y) { y = Erf(x) }");
    let (_, summary) = model.rewrite(&options(Some(13), &["erf"])).unwrap();
    assert!(summary.to_string().contains("Converted from opset 18 to 13.\nExpanded 1 Erf.\n"));
    assert!(summary.to_string().contains("Erf is approximated, to within 3e-7."));
}

#[test]
fn inspect_foretells_the_lowest_opset() {
    let model = parse(
        18,
        "g (float[4] x, int64[1] start, int64[1] end) => (float[?] y) {
            gated = HardSwish(x)
            y = Slice(gated, start, end)
            unread = BitwiseAnd(start, end)
        }",
    );
    let inspection = model.inspect();
    assert!(
        inspection.to_string().contains("Lowest opset: 10, held by Slice; 14 without expanding operators")
    );
    assert_eq!(inspection.lowest_opset.unwrap().opset, 10);
    assert!(model.clone().rewrite(&options(Some(10), &[])).is_ok());
    assert!(model.rewrite(&options(Some(9), &[])).is_err());
}

#[test]
fn inspect_counts_multiplications_in_calls_and_trips() {
    let model = parse(
        18,
        r#"g (float[1,2,8] x, float[4,2,3] k, float[6,6] w) => (float[1,4,6] y) <int64 trips = {5}> {
            c = Conv(x, k)
            y = Loop<body = step (int64 trip, bool go, float[1,4,6] state) => (bool again, float[1,4,6] next) {
                again = Identity(go)
                next = own.Product(state, w)
            }>(trips, "", c)
        }
        <domain: "own", opset_import: ["": 18]> Product (a, b) => (c) { c = MatMul(a, b) }"#,
    );
    let inspection = model.inspect();
    assert!(inspection.to_string().contains("Multiplications: 864\n"));
    let expected = [("Conv".to_owned(), Some(24 * 6)), ("MatMul".to_owned(), Some(5 * 24 * 6))];
    assert_eq!(inspection.multiplications, expected.into());
}
