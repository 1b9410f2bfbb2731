//! Live bytes of small graphs, worked out by hand.

use super::Liveness;
use crate::analysis::sizes::Sizes;
use crate::ir::Model;

fn model(graph: &str) -> Model {
    Model::parse(&format!(r#"<ir_version: 10, opset_import: ["": 18, "onnxprep": 1]> main {graph}"#)).unwrap()
}

fn measure(model: &Model) -> Liveness<'_> {
    Liveness::of(model.main(), &|node| node.alias(), &Sizes::bounded(model))
}

#[test]
fn a_view_keeps_only_its_range_alive() {
    let model = model(
        "(uint8[100] x) => (uint8[10] y) <int64[1] from = {20}, int64[1] to = {30}> {
            h = Abs(x)  m = ReduceMax(h)  k = Abs(m)  v = onnxprep.SliceView(h, from, to)  y = Add(v, k) }",
    );
    assert_eq!(measure(&model).by_step(0), [200, 101, 12, 11, 21]);
}

#[test]
fn a_shape_needs_no_contents() {
    let model = model("(uint8[100] x) => (uint8[100] y, int64[1] s) { y = Abs(x)  s = Shape(x) }");
    assert_eq!(measure(&model).by_step(0), [200, 108]);
}

#[test]
fn the_larger_branch_counts_at_its_holder() {
    let model = model(
        "(bool c, uint8[10] x) => (uint8[1] z) {
            y = If(c) <then_branch = t () => (uint8[1] a) { w = Concat<axis = 0>(x, x, x)  a = ReduceMax(w) },
                       else_branch = e () => (uint8[1] b) { v = Abs(x)  b = ReduceMax(v) }>
            z = Abs(y) }",
    );
    let liveness = measure(&model);
    let peak = liveness.peak().unwrap();
    assert_eq!(liveness.by_step(0), [41, 2]);
    assert!(peak.node.unwrap().is("If"));
    let live: Vec<_> = liveness
        .values_at(&peak)
        .iter()
        .map(|(value, slot)| format!("{} {}", value.name(), slot.bytes))
        .collect();
    assert_eq!(live, ["w 30", "x 10", "a 1"]);
}
