use crate::ops::tests::{facts_of, model_of};

fn facts(text: &str, names: &str) -> Vec<String> {
    let model = model_of(18, text);
    names.split(' ').map(|name| facts_of(&model, name)).collect()
}

#[test]
fn branches_give_what_they_agree_on() {
    let text = |condition: &str| {
        format!(
            "g (bool open, float[N,2] x) => (float[?,?] y) <bool off = {{0}}> {{
                y = If({condition}) <then_branch = a () => (float[?,?] t) {{ t = Relu(x) }},
                    else_branch = b () => (float[?,?] e) {{ e = Concat<axis = 1>(x, x) }}>
            }}"
        )
    };
    assert_eq!(facts(&text("open"), "y t e"), ["float[N,?]", "float[N,2]", "float[N,4]"]);
    assert_eq!(facts(&text("off"), "y t"), ["float[N,4]", "float[N,2]"]);
}

fn growing_loop(limit: &str, again: &str) -> String {
    format!(
        "g (int64 n, float[N] x) => (float[?] grown) <bool go = {{1}}, int64 three = {{3}}, float[1] start = {{1}}> {{
            grown, kept, rows = Loop({limit}, go, start, x) <body = b (int64 i, bool more, float[1] list, float[?] v)
                => (bool again, float[?] longer, float[?] next, float[?] row) {{
                again = {again}
                size = Size(list)
                longer = Concat<axis = 0>(list, list)
                next = Neg(v)
                row = Relu(v)
            }}>
        }}"
    )
}

#[test]
fn a_carried_value_is_not_its_start() {
    let found = facts(&growing_loop("three", "Identity(more)"), "list size grown kept");
    assert_eq!(found, ["float[?]", "int64[] ?", "float[?]", "float[N]"]);
}

#[test]
fn a_scan_output_has_a_length_only_where_the_trip_count_is_certain() {
    assert_eq!(facts(&growing_loop("three", "Identity(more)"), "rows"), ["float[3,N]"]);
    assert_eq!(facts(&growing_loop("three", "Less(i, n)"), "rows"), ["float[?,N]"]);
    assert_eq!(facts(&growing_loop("n", "Identity(more)"), "rows"), ["float[?,?]"]);
}

#[test]
fn deep_loops_that_each_widen_are_settled() {
    let nested = (0..24).rev().fold("r24 = Concat<axis = 0>(v23, v23)".to_string(), |inner, depth| {
        let next = depth + 1;
        format!(
            r#"r{depth} = Loop(n, "", x) <body = b (int64 i{depth}, bool c{depth}, float[?] v{depth})
                => (bool c{depth}, float[?] w{depth}) {{ {inner} w{depth} = Concat<axis = 0>(r{next}, x) }}>"#
        )
    });
    let text = format!("g (int64 n, float[2] x) => (float[?] r0) {{ {nested} }}");
    assert_eq!(facts(&text, "r0 v23"), ["float[?]", "float[?]"]);
}

#[test]
fn scan_slices_and_stacks_along_its_axes() {
    let text = "g (float[3] s, float[3,T] x) => (float[?] last) {
        last, all = Scan<num_scan_inputs = 1, scan_input_axes = [-1], body = b (float[?] a, float[?] e)
            => (float[?] sum, float[?] copy) { sum = Add(a, e) copy = Neg(sum) }>(s, x)
    }";
    assert_eq!(facts(text, "last all e"), ["float[3]", "float[T,3]", "float[3]"]);
}

#[test]
fn items_of_a_sequence_need_not_share_a_named_size() {
    let text = "g (seq(float[N,2]) s) => (seq(float[?,?]) y) {
        y = SequenceMap(s) <body = b (float[?,?] item) => (float[?,?] turned) { turned = Transpose(item) }>
    }";
    assert_eq!(facts(text, "y"), ["seq(float[2,?])"]);
}

const LOCAL: &str = r#"<domain: "local", opset_import: ["": 18, "local": 1]>"#;

#[test]
fn calls_are_inferred_with_their_own_inputs_and_attributes() {
    let text = format!(
        "g (float[N,3] x) => (float[?,?] a) {{ a = local.Twice(x) b = local.Twice<along = 1>(x) c = local.Sum(x) }}
        {LOCAL} Twice <along: int = 0> (v) => (r) {{ r = Concat<axis: int = @along>(v, v) }}
        {LOCAL} Sum (w, axes) => (s) {{ s = ReduceSum(w, axes) }}"
    );
    assert_eq!(facts(&text, "a b c r"), ["float[2*N,3]", "float[N,6]", "float[1,1]", "?"]);
}

#[test]
fn sizes_that_two_calls_find_in_their_data_are_not_equal() {
    let text = format!(
        "g (float[N] x, float[N] z) => (int64[?,?] a) {{ a = local.Find(x) b = local.Find(z) }}
        {LOCAL} Find (v) => (r) {{ r = NonZero(v) }}"
    );
    let model = model_of(18, &text);
    let [a, b] = ["a", "b"].map(|name| model.main().find_value(name).unwrap().shape().unwrap());
    assert!(a[0] == b[0] && a[1] != b[1]);
}

#[test]
fn calls_that_multiply_are_given_up() {
    let function = |level: usize| {
        format!("{LOCAL} F{level} (v) => (r) {{ t = local.F{0}(v) r = local.F{0}(t) }}", level + 1)
    };
    let functions: String = (0..30).map(function).collect();
    let text = format!(
        "g (float[2] x) => (float[2] y) {{ y = local.F0(x) near = local.F27(x) }}
        {functions} {LOCAL} F30 (v) => (r) {{ r = Relu(v) }}"
    );
    assert_eq!(facts(&text, "y near"), ["float[..]", "float[2]"]);
}

#[test]
fn only_opaque_operators_are_believed() {
    let text = "g (float[N] x) => (float[?] y) <float[7] told, float[1] stale, float[9] after> {
        told = local.Unknown(x) stale = Relu(x) silent = local.Unknown(x) after = Relu(silent) y = Neg(told)
    }";
    assert_eq!(facts(text, "y stale after"), ["float[7]", "float[N]", "float[..]"]);
}
