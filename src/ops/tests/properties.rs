use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{fragment, result_node};
use crate::ir::{Attributes, Bounds, Dim, ElementType, Facts, ForeignOp, Op, Tensor, Type};
use crate::ops::{self, Call, plugins};

#[test]
fn dropout_is_pure_only_when_it_cannot_train() {
    let is_pure = |mode: &str| {
        let nodes = format!(r#"y = Dropout(x, "", {mode})"#);
        ops::is_pure(result_node(&fragment(
            18,
            "float[2] x, bool open",
            "bool on = {1}, bool off = {0}",
            &nodes,
        )))
    };
    assert_eq!([r#""""#, "off", "on", "open"].map(is_pure), [true, true, false, false]);
}

#[test]
fn a_node_is_as_pure_as_its_subgraphs() {
    let is_pure = |op: &str| {
        let branch = |name: &str| format!("{name}_branch = g () => (float[2] {name}) {{ {name} = {op}(x) }}");
        let nodes = format!("y = If<{}, {}>(c)", branch("then"), branch("else"));
        ops::is_pure(result_node(&fragment(18, "float[2] x, bool c", "", &nodes)))
    };
    assert_eq!(["Relu", "RandomNormalLike", "com.microsoft.Gelu"].map(is_pure), [true, false, false]);
}

#[test]
fn costs_count_multiplications() {
    let cost = |inputs: &str, nodes: &str| {
        let model = fragment(18, inputs, "", nodes);
        let node = result_node(&model);
        ops::arithmetic(&Call::of(node), Some(node.output(0).unwrap().ty()))?
            .upper_bound(&Bounds::from([("N".into(), 10)]))
    };
    assert_eq!(cost("float[N,3] a, float[3,5] b", "y = MatMul(a, b)"), Some(150));
    assert_eq!(cost("float[1,4,6] x, float[8,2,3] w", "y = Conv<group = 2>(x, w)"), Some(8 * 4 * 2 * 3));
    assert_eq!(cost("float[N,3] a", "y = Relu(a)"), Some(30));
    assert_eq!(cost("float[M,3] a", "y = Relu(a)"), None);
    assert_eq!(cost("float[M,3] a", "y = Transpose(a)"), Some(0));
}

fn number() -> impl Strategy<Value = i64> {
    prop_oneof![12 => -2i64..4, 1 => prop::sample::select(vec![i64::MIN, i64::MAX, 1 << 29, 1 << 40, -1 << 62])]
}

fn input() -> impl Strategy<Value = Option<Facts>> {
    let constant = (prop::collection::vec(0u64..4, 0..4), prop::collection::vec(number(), 27), 0..4)
        .prop_map(|(dims, mut values, kind)| {
            values.truncate(dims.iter().product::<u64>() as usize);
            let floats = values.iter().map(|&value| value as f32).collect::<Vec<_>>();
            if kind == 0 { Tensor::new(&dims, floats) } else { Tensor::new(&dims, values) }.map(Facts::from)
        });
    let dim = number().prop_map(|size| if size < 0 { Dim::named("n".into()) } else { size.into() });
    let typed =
        prop::collection::vec(dim, 0..6).prop_map(|dims| Some(Type::tensor(ElementType::Int64, dims).into()));
    prop_oneof![10 => constant, 4 => typed, 1 => Just(None), 1 => Just(Some(Facts::default()))]
}

fn attributes() -> impl Strategy<Value = Attributes> {
    const INTS: &str = "axis batch_dims bits blocksize ceil_mode channels_last end group k keepdims new_axis
        num_heads num_outputs q_num_heads start to transA transBatchA";
    const LISTS: &str = "axes dilations ends kernel_shape output_shape pads perm shape split starts strides";
    let settings = prop::collection::vec((0..4, prop::collection::vec(number(), 1..4)), 32);
    settings.prop_map(|settings| {
        let names = INTS.split_whitespace().chain(LISTS.split_whitespace());
        names.zip(settings).fold(Attributes::default(), |all, (name, (draw, values))| match draw {
            0 if LISTS.split(' ').any(|list| list == name) => all.with(name, values),
            0 => all.with(name, values[0]),
            _ => all,
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn any_call_gives_an_error_or_results_of_the_inferred_types(
        inputs in prop::collection::vec(input(), 0..6),
        attributes in attributes(),
        opset in 7i64..30,
        output_count in prop_oneof![3 => Just(1), 1 => 0usize..4],
    ) {
        let plugin = |domain: &str, name: &str| ForeignOp { domain: domain.into(), name: name.into(), ..ForeignOp::default() };
        let foreign: Vec<ForeignOp> = plugins::DOMAINS.iter()
            .flat_map(|(domain, entries)| entries.iter().map(|(names, _)| plugin(domain, names[0])))
            .collect();
        let standard = Op::STANDARD.iter().map(|&op| (op, None));
        for (op, foreign) in standard.chain(foreign.iter().map(|foreign| (Op::Other, Some(foreign)))) {
            let inputs = inputs.iter().map(Option::as_ref).collect();
            let call = Call { op, foreign, opset, attributes: &attributes, inputs, output_count };
            let Ok(outputs) = ops::infer(&call) else { continue };
            prop_assert_eq!(outputs.len(), output_count);
            ops::arithmetic(&call, outputs.first().map(|facts| &facts.ty));
            for (tensor, facts) in ops::evaluate(&call, 1 << 12).into_iter().flatten().zip(&outputs) {
                prop_assert!(!Facts::from(tensor).ty.contradicts(&facts.ty), "{op:?}");
            }
        }
    }
}
