#[path = "../../../tests/rust/generate.rs"]
mod generate;

use proptest::prelude::*;

use super::check;
use crate::analysis::liveness::Liveness;
use crate::analysis::sizes::Sizes;
use crate::ir::{Alias, Model, Node, Why};
use crate::options::RewriteOptions;

fn rewritten(text: &str, passes: &[&str], donate_inputs: bool) -> Model {
    let passes = Some(passes.iter().map(|&pass| pass.to_owned()).collect());
    let options = RewriteOptions { passes, donate_inputs, ..RewriteOptions::default() };
    Model::parse(text).unwrap().rewrite(&options).unwrap().0
}

fn peaks(model: &Model) -> Vec<u64> {
    let liveness = Liveness::of(model.main(), &|node| node.alias(), &Sizes::nominal(model));
    liveness.peaks().map(|peak| peak.bytes).collect()
}

proptest! {
    #![proptest_config(generate::config(100))]

    #[test]
    fn results_pass_when_read_again(text in generate::models(), donate_inputs: bool) {
        let options = RewriteOptions { donate_inputs, ..RewriteOptions::default() };
        let (model, _) = Model::parse(&text.0).unwrap().rewrite(&options).unwrap();
        check(&Model::from_bytes(model.to_bytes().unwrap()).unwrap()).unwrap();
    }

    #[test]
    fn a_second_rewrite_changes_nothing(text in generate::models(), donates: bool) {
        // With several devices, a second search may trade the peaks off in another way.
        let passes = [if text.0.contains("device") { "place" } else { "schedule" }, "inplace"];
        let once = rewritten(&text.0, &passes, donates).to_text();
        prop_assert_eq!(rewritten(&once, &passes, donates).to_text(), once);
    }

    #[test]
    fn every_derived_constraint_is_missed_when_dropped(text in generate::models(), donates: bool) {
        let model = rewritten(&text.0, &["inplace"], donates);
        for writer in model.all_nodes() {
            for &edge in writer.after().iter().filter(|edge| edge.why == Why::Derived) {
                let mut broken = model.clone();
                broken.retain_order_edges(writer.id(), |kept| kept != edge);
                prop_assert!(check(&broken).is_err(), "{writer} need not wait for {}", model.node(edge.node));
            }
        }
    }

    #[test]
    fn scheduling_raises_no_peak(text in generate::models(), aliases: bool) {
        prop_assume!(!text.0.contains("priority"));
        let rest: &[&str] = if aliases { &["place", "inplace"] } else { &["place"] };
        let before = peaks(&rewritten(&text.0, rest, false));
        let after = peaks(&rewritten(&text.0, &[rest, &["schedule"]].concat(), false));
        prop_assert!(after.iter().zip(&before).all(|(new, old)| new <= old), "{before:?} became {after:?}");
    }
}

/// The checker's message, once the producers of these values have these aliases.
fn complaint(graph: &str, aliases: &[(&str, Alias)]) -> String {
    let mut model = Model::parse(&format!("<ir_version: 10, opset_import: [\"\": 18]> g {graph}")).unwrap();
    for &(name, alias) in aliases {
        let gives = |node: &Node| node.output(0).is_some_and(|output| output.name() == name);
        let node = model.all_nodes().find(gives).unwrap().id();
        model.set_alias(node, Some(alias));
    }
    check(&model).err().map(|error| error.to_string()).unwrap_or_default()
}

#[track_caller]
fn assert_complains(graph: &str, aliases: &[(&str, Alias)], words: &str) {
    let complaint = complaint(graph, aliases);
    assert!(complaint.contains(words), "{complaint:?}");
}

const FIRST: Alias = Alias::Overwrites(0);

#[test]
fn a_reader_that_only_the_file_order_puts_first_is_named() {
    let graph =
        "(float[4] x) => (float[4] s, float[4] r) { h = Neg(x)  [sine] s = Sin(h)  [relu] r = Relu(h) }";
    let expected = "node \"relu\" (Relu): it may overwrite value \"h\" before node \"sine\" (Sin) reads it";
    assert_complains(graph, &[("r", FIRST)], expected);
}

#[test]
fn protected_memory_is_found_through_views() {
    let through = [("v", Alias::View), ("y", FIRST)];
    let input = "(float[4] x) => (float[4] y) { v = Identity(x)  y = Relu(v) }";
    assert_complains(input, &through, "overwrites value \"x\"");
    let weight = "() => (float[1] y) <float[1] w = {1}> { v = Identity(w)  y = Relu(v) }";
    assert_complains(weight, &through, "overwrites value \"w\"");
    let output = "(float[4] x) => (float[4] h, float[4] y) { h = Neg(x)  v = Identity(h)  y = Relu(v) }";
    assert_complains(output, &through, "value \"h\", which is an output");
    let captured = "(bool c, float[4] x) => (float[4] r) { h = Neg(x)  r = If(c) <
        then_branch = t () => (float[4] y) { v = Identity(h)  y = Relu(v) },
        else_branch = e () => (float[4] z) { z = Abs(h) }> }";
    assert_complains(captured, &through, "overwrites value \"h\"");
}

#[test]
fn slices_may_both_be_overwritten_only_if_they_are_apart() {
    let slices = |end: u32| {
        format!(
            "(float[6] x) => (float[?] c, float[?] d)
            <int64[1] i0 = {{0}}, int64[1] end = {{{end}}}, int64[1] i3 = {{3}}, int64[1] i6 = {{6}}> {{
            h = Neg(x)  a = Slice(h, i0, end)  b = Slice(h, i3, i6)  c = Relu(a)  d = Exp(b) }}"
        )
    };
    let aliases = [("a", Alias::View), ("b", Alias::View), ("c", FIRST), ("d", FIRST)];
    assert_eq!(complaint(&slices(3), &aliases), "");
    assert_complains(&slices(4), &aliases, "may overwrite");
}

#[test]
fn an_operand_may_overlap_the_target_only_as_the_same_range() {
    let graph = "(float[4,4] x) => (float[4,4] y, float[4,4] z) <int64[1] i0 = {0}, int64[1] i1 = {1}> {
        h = Neg(x)  row = Slice(h, i0, i1)  y = Add(h, row)  g = Abs(x)  z = Add(g, g) }";
    assert_eq!(complaint(graph, &[("y", FIRST), ("z", FIRST)]), "");
    assert_complains(graph, &[("row", Alias::View), ("y", FIRST)], "while it reads value \"row\"");
    assert_complains(graph, &[("y", Alias::Overwrites(1))], "not proved to fit");
}

#[test]
fn false_promises_are_refused() {
    let graph = "(float[N,2] x, float[M,2] z) => (float[?,?] p, float[?,?] q, float[?,?] r, float[?,?] s) {
        h = Neg(x)  p = Add(h, z)  q = Transpose(h)  r = Concat<axis = 1>(h, x)  s = MatMul(h, q) }";
    assert_complains(graph, &[("p", FIRST)], "not proved to fit");
    assert_complains(graph, &[("s", FIRST)], "not proved to fit");
    assert_complains(graph, &[("q", Alias::View)], "contiguous");
    assert_complains(graph, &[("r", Alias::ConcatView)], "contiguous");
    let placed = "(float[2] x) => (float[2] y) {\n h = Neg(x)  # device: 0\n y = Relu(h)  # device: 1\n }";
    assert_complains(placed, &[("y", FIRST)], "another device");
}

#[test]
fn a_value_has_one_place() {
    let graph = "(float[2] x) => (float[4] p, float[4] q, float[4] r) {
        a = Neg(x)  b = Abs(x)  p = Concat<axis = 0>(a, b)  c = Identity(a)  d = Sin(x)
        q = Concat<axis = 0>(c, d)  r = Concat<axis = 0>(x, d) }";
    let (p, q) = (("p", Alias::ConcatView), ("q", Alias::ConcatView));
    assert_eq!(complaint(graph, &[p, q]), "");
    assert_complains(graph, &[p, q, ("c", Alias::View)], "two places");
    assert_complains(graph, &[("r", Alias::ConcatView)], "move value \"x\"");
}

#[test]
fn a_result_must_have_the_width_and_the_count_of_its_target() {
    let graph = "(float[N,2] x, float[2] b, float[] any) => (p, q, r, s, t) {
        h = Neg(x)  p = Cast<to = 7>(h)  g = Neg(x)  q = Add(g, b)  c = Neg(b)  r = Add(c, x)
        u = Neg(any)  s = Add(u, b)  v = Neg(any)  t = Relu(v) }";
    assert_eq!(complaint(graph, &[("q", FIRST), ("t", FIRST)]), "");
    for wrong in ["p", "r", "s"] {
        assert_complains(graph, &[(wrong, FIRST)], "not proved to fit");
    }
}

/// Folding turns each target into a constant with -1, which no longer says that the size is N.
#[test]
fn an_alias_rests_only_on_what_the_saved_file_shows() {
    for reader in ["a = Add(r, x)", "b = Neg(x)  c = Concat<axis = 0>(r, b)  a = Relu(c)"] {
        let text = format!(
            r#"<ir_version: 10, opset_import: ["": 18]> g (float[N,4] x, float[M] p) => (float[?,4] y) {{
            s = Shape(x)  t = Tanh(p)  r = Reshape(t, s)  {reader}  y = Sin(a) }}"#
        );
        let (model, _) = Model::parse(&text).unwrap().rewrite(&RewriteOptions::default()).unwrap();
        check(&Model::from_bytes(model.to_bytes().unwrap()).unwrap()).unwrap();
    }
}
