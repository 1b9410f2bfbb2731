//! Known axis maps, on symbolic shapes.

use super::{Follows, follows};
use crate::ops::tests::model_of;

/// The map of each axis of `y`, in short.
fn maps(inputs: &str, nodes: &str) -> String {
    let text = format!("g ({inputs}) => (bool done) {{ {nodes} done = Constant<value = bool {{1}}>() }}");
    let model = model_of(23, &text);
    let y = model.main().find_value("y").unwrap();
    let of_axis = |axis| match follows(y, axis) {
        Ok(map) => map.iter().map(in_short).collect::<Vec<_>>().join(" "),
        Err(reason) => reason.to_owned(),
    };
    (0..y.rank().unwrap()).map(of_axis).collect::<Vec<_>>().join(" | ")
}

fn in_short(follows: &Follows) -> String {
    match follows {
        Follows::Whole => "-".to_owned(),
        Follows::Same(axis) => axis.to_string(),
        Follows::Offset { axis, first, step } => format!("{axis}[{first}::{step}]"),
        Follows::Padded { axis, before, after } => format!("{axis} padded {before},{after}"),
        Follows::Window { axis, window, .. } => {
            format!("{axis} window {},{}", window.pad_before, window.pad_after)
        }
        Follows::Scaled { axis, factor, halo } => format!("{axis} x{factor} halo {halo}"),
        Follows::PaddedToFit { axis, .. } => format!("{axis} padded to fit"),
        Follows::Mixed { axis, .. } => format!("{axis} mixed"),
        other => format!("{other:?}"),
    }
}

#[test]
fn broadcasting_lines_up_the_last_axes() {
    assert_eq!(maps("float[n,c,4] a, float[1,4] b", "y = Add(a, b)"), "0 - | 1 Broadcast(0) | 2 1");
    assert_eq!(maps("float[n] a, float[m] b", "y = Add(a, b)"), "SameOrBroadcast(0) SameOrBroadcast(0)");
}

#[test]
fn a_reshape_keeps_merges_and_divides_axes() {
    let reshape = |shape, target| {
        maps(
            &format!("float[{shape}] x"),
            &format!("s = Constant<value_ints=[{target}]>() y = Reshape(x, s)"),
        )
    };
    assert_eq!(reshape("b,t,6", "-1,6"), "Outermost(0) - | 2 -");
    assert_eq!(reshape("b,6", "0,2,3"), "0 - | Outermost(1) - | it scatters the positions along the axis");
    assert_eq!(reshape("1,6", "1,1,6"), "0 - | - - | 1 -");
}

#[test]
fn cuts_and_joins_have_offsets() {
    assert_eq!(maps("float[n,2] a, float[m,2] b", "y = Concat<axis=0>(a, b)"), "0[0::1] 0[-n::1] | 1 1");
    assert_eq!(maps("float[n,6] x", "a, y = Split<axis=1, num_outputs=2>(x)"), "0 | 1[3::1]");
    let pad = "p = Constant<value_ints=[0,1,0,2]>() y = Pad(x, p)";
    assert_eq!(maps("float[n,m] x", pad), "0 - | 1 padded 1,2 -");
}

#[test]
fn reductions_mix_or_drop_their_axes() {
    assert_eq!(maps("float[a,b,c] x", "y = ArgMax<axis=1>(x)"), "0 | 1 mixed | 2");
    assert_eq!(maps("float[a,b,c] x", "y = ArgMax<axis=1, keepdims=0>(x)"), "0 | 2");
}

#[test]
fn products_take_rows_from_the_left_and_columns_from_the_right() {
    assert_eq!(maps("float[b,t,4] x, float[4,5] w", "y = MatMul(x, w)"), "0 - | 1 - | - 1");
    assert_eq!(
        maps("float[4,n] x, float[5,4] w, float[5] c", "y = Gemm<transA=1, transB=1>(x, w, c)"),
        "1 - - | - 0 0"
    );
}

#[test]
fn automatic_pads_are_known_for_any_size_only_without_a_stride() {
    let conv = r#"y = Conv<auto_pad="SAME_UPPER", strides=[1,2]>(x, w)"#;
    assert_eq!(
        maps("float[n,3,h,v] x, float[8,3,2,3] w", conv),
        "0 - | 1 mixed - | 2 window 0,1 - | 3 padded to fit -"
    );
}

#[test]
fn a_resize_is_followed_through_whole_factors() {
    let resize = r#"s = Constant<value_floats=[1.,2.,1.5]>() y = Resize<mode="linear">(x, "", s)"#;
    assert_eq!(maps("float[n,h,w] x", resize), "0 - - | 1 x2 halo 1 - - | 2 mixed - -");
}

#[test]
fn scales_follow_the_quantized_axis() {
    assert_eq!(maps("int8[n,4] x, float[4] s", "y = DequantizeLinear(x, s)"), "0 - | 1 0");
}

#[test]
fn the_mask_of_an_attention_follows_its_queries() {
    let inputs = "float[b,4,t,8] q, float[b,4,s,8] k, bool[b,1,t,s] m";
    assert_eq!(
        maps(inputs, "y = Attention(q, k, k, m)"),
        "0 0 0 0 | 1 1 1 Broadcast(1) | 2 - - 2 | it combines the positions along the axis"
    );
    let packed = "y = Attention<q_num_heads=4, kv_num_heads=2>(q, k, k, m)";
    assert_eq!(
        maps("float[b,t,32] q, float[b,s,16] k, float[t,s] m", packed),
        "0 0 0 - | 1 - - 0 | it combines the positions along the axis"
    );
}

#[test]
fn causal_queries_and_grouped_heads_are_not_followed() {
    assert_eq!(
        maps("float[b,4,t,8] q, float[b,2,t,8] k", "y = Attention<is_causal=1>(q, k, k)"),
        "0 0 0 | groups of heads share their keys | 2 mixed - - | it combines the positions along the axis"
    );
}

#[test]
fn the_angles_or_positions_of_a_rotation_follow_its_tokens() {
    assert_eq!(
        maps("float[b,4,t,8] x, float[b,t,4] c", "y = RotaryEmbedding(x, c, c)"),
        "0 0 0 | 1 - - | 2 1 1 | 3 mixed - -"
    );
    assert_eq!(
        maps("float[b,t,32] x, float[99,4] c, int64[b,t] p", "y = RotaryEmbedding<num_heads=4>(x, c, c, p)"),
        "0 - - 0 | 1 - - 1 | 2 mixed - - -"
    );
}
