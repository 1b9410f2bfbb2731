//! Text that is printed as it was written, and text that is refused.

use crate::ir::Model;

const HEADER: &str = "<ir_version: 10, opset_import: [\"\": 20]>\n";

#[track_caller]
fn assert_kept(text: &str) {
    let model = Model::parse(text).unwrap();
    assert_eq!(model.to_text(), text);
    assert_eq!(Model::from_bytes(model.to_bytes().unwrap()).unwrap().to_text(), text);
}

fn printed(graph: &str) -> String {
    Model::parse(&format!("{HEADER}{graph}")).unwrap().to_text()
}

fn refusal(graph: &str) -> String {
    Model::parse(&format!("{HEADER}{graph}")).unwrap_err().to_string()
}

#[test]
fn headers_types_and_literals_are_kept() {
    assert_kept(
        r##"<ir_version: 9, opset_import: ["": 20, "a.b": 1], producer_name: "p", model_version: 3, doc_string: "a \"b\" \\", metadata_props: ["k": "v"]>
"my graph" (float[N,?,-1,"a b"] x, float[] any, seq(map(int64, optional(bool))) s, opaque(d, n) o, untyped) => (float y) <
  float[5] f = {1,-0,1e-7,inf,nan},
  double d = {0.1},
  int8[2] i = {-128,127},
  uint64[1] u = {18446744073709551615},
  float16[1] h = {15360},
  int4[3] packed = {33,15},
  float6e2m3[5] six = {1,2,3,63,5},
  string[2] "float" = {"a","#"},
  complex64[1] c = {1,2},
  bool[0] none = {},
  sparse_tensor(float[100]) sparse = {float[2] {1,2}, int64[2] {3,70}},
  float[2] "a:0"
> {
  ["/a node"] "a:0", "", k = a.b.Op:v2<i=-1, f=1.0, s="x", is=[1,2], fs=[0.5,-inf], ss=["a"], no: ints = []>(x, "", f)
  y = a.b.Op<t=int64[1] own = {4}, ty=seq(float[2]), ts: tensors = [float {1},float {2}]>("a:0")
}
"##,
    );
}

#[test]
fn subgraphs_functions_and_annotations_are_kept() {
    assert_kept(
        r#"<ir_version: 10, opset_import: ["": 20, "f": 1, "onnxprep": 1], metadata_props: ["onnxprep.donate_inputs": "true", "onnxprep.max_dims": "{\"N\": 8}"]>
main (bool c, float[N] x) => (float[N] y) {
  ["a, \"b\"]"] a = f.Scale<alpha=2.0>(x)  # device: 1, stage: 2, context: 3, priority: -0.5
  [b] b = Neg(x)  # exclude: ["inplace", "fuse"]
  y = If(c) <
    then_branch=yes () => (float[N] t) {
      t = onnxprep.AddInplace<overwrites=1>(a, b)  # device: 0
    },
    else_branch=no () => (float[N] t) {
      t = onnxprep.IdentityView(x)
    }
  >  # after: ["a, \"b\"]", "b"], after_derived: ["b"]
}

<domain: "f", opset_import: ["": 20]>
Scale <alpha, beta=1.5> (x) => (y) {
  y = LeakyRelu<alpha: float = @alpha>(x)
}
"#,
    );
}

#[test]
fn other_spellings_are_read() {
    let text = printed(
        "g (float[2] x, float[2] w = {1.0, 2}) => (float[2] y) { # a remark
          # device: this stands alone, so it is a remark too
          h = Clip(x,,w,) y = Elu(h) <alpha: float = 1> # device: 2
        }",
    );
    assert!(text.contains("  h = Clip(x, \"\", w)\n  y = Elu<alpha=1.0>(h)  # device: 2\n"), "{text}");
}

#[test]
fn annotations_on_the_first_line_belong_to_the_holder() {
    let text = printed(
        "g (bool c) => (bool y) { y = If(c) <then_branch = a () => (bool t) {  # device: 3
           t = Not(c) }, else_branch = b () => (bool e) { e = Not(c) }> }",
    );
    assert!(text.contains("  >  # device: 3\n") && text.matches('#').count() == 1, "{text}");
}

#[test]
fn a_large_tensor_is_marked_and_not_read_back() {
    let text = printed(&format!("g () => (float[1025] w) <float[1025] w = {{{}1}}> {{}}", "1,".repeat(1024)));
    assert!(text.contains("float[1025] w = {...}"));
    assert!(Model::parse(&text).unwrap_err().to_string().contains("left out for display"));
}

#[test]
fn errors_give_the_line_and_column() {
    let node = |node: &str| refusal(&format!("g (float x) => (float y) {{\n{node}\n}}"));
    assert_eq!(node("y = Relu(x"), "line 4, column 1: expected `)`, and found `}`");
    assert_eq!(node("[\"é\"] y = Relu<a=>(x)")[..19], *"line 3, column 18: ");
    assert!(node("y = Relu<a=[]>(x)").contains("column 12: an empty list needs its type"));
    assert!(node("y = Relu<a=[1, 2.5]>(x)").contains("column 16: the attribute is of type ints"));
    assert!(node("y = Relu(\"x)").contains("column 10: this string has no closing quote"));
    assert!(node("y = Relu(x) # device: 1, colour: 2").contains("column 26: expected an annotation"));
    assert!(refusal("g (float x) => (float x) {} # device: 1").contains("belong to no node"));
}

#[test]
fn nesting_is_bounded() {
    assert!(refusal(&format!("g ({}", "seq(".repeat(100_000))).contains("nested too deeply"));
    assert!(refusal(&"g () => () { y = If(c) <b = ".repeat(100_000)).contains("nested too deeply"));
}
