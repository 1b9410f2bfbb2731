//! Known plans, and plans that are broken on purpose.

use super::{Block, Place, Plan, Step};
use crate::ir::Model;
use crate::options::ShapeOptions;

/// The bytes of `T`.
const T: u64 = 256;

fn model(graph: &str) -> Model {
    let graph = graph.replace("T ", "float[8,8] ");
    Model::parse(&format!(r#"<ir_version: 10, opset_import: ["": 18, "onnxprep": 1]> main {graph}"#)).unwrap()
}

fn bounded(graph: &str, bound: u64) -> Model {
    let mut model = model(graph);
    model.set_shapes(&ShapeOptions { max_dims: vec![("n".into(), bound)], ..Default::default() }).unwrap();
    model
}

/// The blocks of the first step that has any.
fn inner(block: &mut Block) -> Vec<&mut Block> {
    let blocks = block.steps.iter_mut().find_map(|step| match step {
        Step::If { then, r#else, .. } => Some(vec![&mut **then, &mut **r#else]),
        Step::Loop { body, .. } => Some(vec![&mut **body]),
        _ => None,
    });
    blocks.unwrap()
}

#[track_caller]
fn assert_rejected(graph: &str, fault: &str, damage: impl FnOnce(&mut Block)) {
    let model = model(graph);
    let mut plan = model.plan().unwrap();
    plan.arenas[0].bytes += 4 * T;
    damage(&mut plan.main);
    let error = plan.program(&model).err().expect("the checker accepts it").to_string();
    assert!(error.contains(fault), "{error}");
}

const PLAIN: &str = "(T x) => (T y) { a = Sin(x)  b = Cos(x)  y = Sub(a, b) }";
const VIEWS: &str = "(T x) => (T y) {
    h = Sin(x)
    p, q = onnxprep.SplitView_2<num_outputs = 2>(h)
    r = onnxprep.ReluInplace<overwrites = 0>(q)
    s = Cos(p)  t = Tan(r)
    y = onnxprep.ConcatView_2<axis = 0>(t, s) }";
const BRANCHES: &str = "(bool c, T x) => (T y, T g) {
    h = Sin(x)
    y, g = If(c) <
        then_branch = t () => (T t, T u) { t = Relu(h)  u = onnxprep.IdentityView(t) },
        else_branch = e () => (T e, T z) {
            w = Cos(h)  e = Exp(w)  size = Constant<value_ints = [8, 8]>()  z = ConstantOfShape(size) }> }";
const LOOP: &str = "(T x) => (T y, float[3,8,8] all) <int64 n = {3}> {
    w = Sin(x)
    y, all = Loop(n, \"\", x) <body = b (int64 i, bool go, T v) => (bool go, T r, T a) {
        a = Mul(v, w)  s = Tanh(a)  r = Cos(s) }> }";

#[test]
fn views_and_overwrites_lie_where_they_promise() {
    let plan = model(VIEWS).plan().unwrap();
    let at = |name: &str| plan.main.values[name].offset;
    assert_eq!([at("p"), at("q"), at("r")], [at("h"), at("h") + T / 2, at("h") + T / 2]);
    assert_eq!([at("t"), at("s")], [at("y"), at("y") + T / 2]);
    assert_eq!(plan.arenas()[0].live_bytes, 2 * T);
}

#[test]
fn branches_copy_and_fill_only_where_they_must() {
    let mut plan = model(BRANCHES).plan().unwrap();
    let output = plan.main.values["y"];
    let branches = inner(&mut plan.main);
    assert_eq!([branches[0].values["t"], branches[1].values["e"]], [output; 2]);
    assert_eq!(branches[0].steps[2..], [Step::Copy { from: "u".into(), to: "g".into() }]);
    assert_eq!(branches[1].steps[2..], [Step::Zero { to: "g".into() }]);
    assert!(!branches[1].values.contains_key("z"));
    assert_eq!(plan.arenas()[0].live_bytes, 3 * T);
}

#[test]
fn an_output_fits_the_larger_result_and_so_does_what_follows() {
    let plan = model(
        "(bool c, T x) => (float[?,8] z) {
            y = If(c) <then_branch = t () => (T a) { a = Sin(x) },
                       else_branch = e () => (float[16,8] b) { b = Concat<axis = 0>(x, x) }>
            z = Cos(y) }",
    );
    let plan = plan.plan().unwrap();
    assert_eq!([plan.main.values["y"].bytes, plan.main.values["z"].bytes], [2 * T; 2]);
}

#[test]
fn an_open_dimension_is_named_and_a_size_from_data_is_unplanned() {
    let graph = "(float[n,8] x) => (int64[2,?] y) { y = NonZero(x) }";
    assert!(model(graph).plan().unwrap_err().to_string().contains("--max-dim n=N"));
    let plan = bounded(graph, 8).plan().unwrap();
    assert_eq!((plan.unplanned(), plan.arenas()[0].bytes), (vec!["y"], T));
    let unnamed = model("(float[?,8] x) => (float[?,8] y) { y = Sin(x) }");
    assert!(unnamed.plan().unwrap_err().to_string().contains("--input-shape x:"));
}

#[test]
fn all_missing_bounds_are_named_at_once() {
    let graph =
        "(float[a,b,c,d] x, float[e,f,g,n] z, float[?] p, float[] q) => (float[a,b,c,d] y) { y = Sin(x) }";
    let message = bounded(graph, 8).plan().unwrap_err().to_string();
    for option in ["--max-dim a=N", "--max-dim g=N", "--input-shape p:", "--input-shape q:"] {
        assert!(message.contains(option), "{message}");
    }
    assert!(!message.contains("n=N"), "{message}");
}

#[test]
fn a_view_at_a_moving_offset_is_a_copy() {
    let graph = "(float[n,8] x) => (float[?,8] y) {
        a = Sin(x)  b = Cos(x)  y = onnxprep.ConcatView_2<axis = 0>(a, b) }";
    let values = bounded(graph, 8).plan().unwrap().main.values;
    assert!(!values["a"].overlaps(values["y"]) && !values["b"].overlaps(values["y"]));
}

#[test]
fn each_device_has_its_own_arena() {
    let plan = model(
        "(T x) => (T y) {
            a = Sin(x)  # device: 0
            b = onnxprep.DeviceCopy_1<source_devices = [0], destination_devices = [2]>(a)
            y = onnxprep.ReluInplace<overwrites = 0>(b)  # device: 2
        }",
    );
    let plan = plan.plan().unwrap();
    let arenas: Vec<_> = plan.arenas().iter().map(|arena| (arena.device, arena.bytes)).collect();
    assert_eq!(arenas, [(0, 2 * T), (2, T)]);
}

#[test]
fn a_condition_has_one_element() {
    assert!(model(&BRANCHES.replace("bool c", "bool[1] c")).plan().is_ok());
    let error = model(&BRANCHES.replace("bool c", "bool[2] c")).plan().unwrap_err();
    assert!(error.to_string().contains("must be one bool"));
}

#[test]
fn an_unsafe_alias_is_the_models_fault() {
    let early =
        model("(T x) => (T y) { h = Neg(x)  r = onnxprep.ReluInplace<overwrites = 0>(h)  y = Add(r, h) }");
    assert!(matches!(early.plan(), Err(crate::Error::Mismatch { .. })));
}

#[test]
fn json_keeps_a_plan_of_the_deepest_model() {
    let nest = |inner: String, depth: usize| {
        format!(
            "y{depth} = If(c) <then_branch = t () => (T y{}) {{ {inner} }}, \
             else_branch = e () => (T e{depth}) {{ e{depth} = Cos(x) }}>",
            depth - 1
        )
    };
    let check = move || {
        let body = (1..=50).fold("y0 = Sin(x)".to_owned(), nest);
        let plan = model(&format!("(bool c, T x) => (T y50) {{ {body} }}")).plan().unwrap();
        assert_eq!(Plan::from_json(&plan.to_json()).unwrap(), plan);
        assert_eq!(plan.arenas()[0].live_bytes, 2 * T + 1);
    };
    std::thread::Builder::new().stack_size(8 << 20).spawn(check).unwrap().join().unwrap();
    assert!(Plan::from_json(&"[".repeat(100_000)).is_err());
    assert!(Plan::from_json(r#"{"format": 2}"#).unwrap_err().to_string().contains("format 2"));
}

/// Never make these files anew: they stand for what users have saved.
#[test]
fn a_plan_of_format_1_still_opens_and_holds() {
    let model = Model::parse(include_str!("../../tests/fixtures/plan-format-1.onnxtxt")).unwrap();
    let plan = Plan::from_json(include_str!("../../tests/fixtures/plan-format-1.json")).unwrap();
    plan.program(&plan.specialise(&model).unwrap()).unwrap();
    assert_eq!(plan.unplanned(), ["found"]);
}

#[test]
fn a_plan_outlives_new_weights_but_not_a_new_graph() {
    let scaled = |op: &str, weight: f32| {
        model(&format!("(T x) => (T y) <float w = {{{weight}}}> {{ y = {op}(x, w) }}"))
    };
    let plan = scaled("Mul", 2.5).plan().unwrap();
    assert!(plan.specialise(&scaled("Mul", 3.5)).is_ok());
    assert!(plan.specialise(&scaled("Add", 2.5)).unwrap_err().to_string().contains("stale"));
}

#[test]
fn the_checker_rejects_bad_places() {
    assert_rejected(PLAIN, r#""b" overwrites value "a""#, |main| main.values["b"] = main.values["a"]);
    assert_rejected(PLAIN, r#""y" overwrites value "a""#, |main| main.values["y"] = main.values["a"]);
    assert_rejected(PLAIN, "needs 256 bytes", |main| main.values["a"].bytes -= 1);
    assert_rejected(PLAIN, "outside its arena", |main| main.values["a"].offset = u64::MAX - 3);
    assert_rejected(PLAIN, "not aligned", |main| main.values["a"].offset = 3 * T + 1);
    assert_rejected(PLAIN, "has no place", |main| _ = main.values.swap_remove("a"));
}

#[test]
fn the_checker_rejects_bad_steps() {
    assert_rejected(PLAIN, r#"no step gives value "a""#, |main| _ = main.steps.remove(0));
    assert_rejected(PLAIN, "out of order", |main| main.steps.swap(0, 1));
    assert_rejected(BRANCHES, "wrong kind", |main| main.steps[1] = Step::Compute { node: 1 });
}

#[test]
fn the_checker_rejects_shifted_aliases() {
    assert_rejected(VIEWS, "but not where", |main| main.values["q"].offset -= 4);
    assert_rejected(VIEWS, r#""r" overwrites value "q""#, |main| main.values["r"].offset += 4);
    assert_rejected(VIEWS, "but not where", |main| {
        let (first, second) = (main.values["t"], main.values["s"]);
        (main.values["t"], main.values["s"]) = (second, first);
    });
}

#[test]
fn the_operands_of_a_view_live_until_it_is_taken() {
    for view in ["y = onnxprep.ReshapeView(c, s)", "y = onnxprep.SliceView(c, zeros, s)"] {
        let graph = format!(
            "(float[n,8] x) => (float[?,?] y) <int64[2] zeros = {{0, 0}}> {{
            s = Shape(x)  a = Sin(x)  b = Cos(a)  c = Tan(b)  {view} }}"
        );
        let model = bounded(&graph, 8);
        let mut plan = model.plan().unwrap();
        let values = &mut plan.main.values;
        assert!(["a", "b", "c"].iter().all(|&later| !values[later].overlaps(values["s"])));
        (values["s"].offset, values["a"].offset) = (4 * T, 4 * T);
        plan.arenas[0].bytes = 5 * T;
        let error = plan.program(&model).err().expect("the checker accepts it").to_string();
        assert!(error.contains(r#"overwrites value "s""#), "{error}");
    }
}

#[test]
fn the_checker_rejects_bad_branches() {
    assert_rejected(BRANCHES, "never gets to", |main| _ = inner(main)[0].steps.pop());
    assert_rejected(BRANCHES, "filled with zeros", |main| {
        inner(main)[0].steps[2] = Step::Zero { to: "g".into() }
    });
    assert_rejected(BRANCHES, "overwrites", |main| main.values["g"] = main.values["y"]);
    assert_rejected(BRANCHES, r#"overwrites value "h""#, |main| main.values["g"] = main.values["h"]);
}

#[test]
fn the_checker_rejects_a_body_that_spoils_the_next_iteration() {
    for outer in ["w", "all"] {
        assert_rejected(LOOP, &format!(r#""s" overwrites value "{outer}""#), |main| {
            let place = Place { bytes: T, ..main.values[outer] };
            inner(main)[0].values["s"] = place;
        });
    }
}

#[test]
fn a_deserialized_plan_is_checked_like_a_loaded_one() {
    let model = model(BRANCHES);
    let plan = model.plan().unwrap();
    let read = |change: fn(&mut serde_json::Value)| {
        let mut json = serde_json::to_value(&plan).unwrap();
        change(&mut json);
        serde_json::from_value::<Plan>(json)
    };
    assert_eq!(Plan::from_json(&serde_json::to_string(&plan).unwrap()).unwrap(), plan);
    assert_eq!(read(|json| _ = json.as_object_mut().unwrap().remove("format")).unwrap(), plan);

    let later = read(|json| json["format"] = 2.into()).unwrap_err();
    assert_eq!(later.to_string(), "the plan has format 2, and this release reads 1");
    let misplaced = read(|json| json["values"]["h"]["offset"] = (1 << 20).into()).unwrap();
    assert!(misplaced.check(&model).unwrap_err().to_string().contains("lies outside its arena"));
}
