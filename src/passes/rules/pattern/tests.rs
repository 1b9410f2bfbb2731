//! What the pattern language matches, and what it does not.

use super::*;
use crate::ops::tests::model_of;

const X: Capture = Capture("x");
const Y: Capture = Capture("y");
const K: Capture = Capture("k");

/// What `X` and `K` capture at the last of these nodes.
fn captured(pattern: &Pattern, nodes: &str) -> Option<(String, Option<f64>)> {
    let weights = "float two = {2}, float half = {0.5}, float near = {0.5001}, float[1,1] deep = {0.5}";
    let model = model_of(18, &format!("g (float[3] a, float[3] b) => (float[] y) <{weights}> {{ {nodes} }}"));
    let found = pattern.at(model.main().last_node()?)?;
    Some((found[X].name().to_string(), found.number(K)))
}

#[test]
fn a_product_matches_in_any_grouping_and_order() {
    let pattern = X * exp(X) * 0.5;
    for product in [
        "p = Mul(a, e)  y = Mul(p, half)",
        "p = Mul(half, a)  y = Mul(e, p)",
        "p = Div(e, two)  y = Mul(p, a)",
    ] {
        assert_eq!(
            captured(&pattern, &format!("e = Exp(a)  {product}")),
            Some(("a".into(), None)),
            "{product}"
        );
    }
    for other in [
        "p = Mul(b, e)  y = Mul(p, half)",
        "p = Mul(a, e)  y = Mul(p, near)",
        "p = Mul(a, e)  y = Mul(p, deep)",
    ] {
        assert_eq!(captured(&pattern, &format!("e = Exp(a)  {other}")), None, "{other}");
    }
}

#[test]
fn a_choice_that_fails_later_is_undone() {
    let pattern = (X + Y) - Y;
    assert_eq!(captured(&pattern, "s = Add(a, b)  y = Sub(s, a)"), Some(("b".into(), None)));
    assert_eq!(captured(&(neg(X) | exp(X)), "y = Exp(b)"), Some(("b".into(), None)));
}

#[test]
fn a_captured_factor_is_the_product_of_the_numbers() {
    let pattern = exp(X * number(K));
    assert_eq!(
        captured(&pattern, "p = Div(a, two)  q = Mul(p, half)  y = Exp(q)"),
        Some(("a".into(), Some(0.25)))
    );
    assert_eq!(captured(&pattern, "p = Mul(a, b)  y = Exp(p)"), Some(("p".into(), Some(1.0))));
    assert_eq!(captured(&(X * X), "y = Pow(a, two)"), Some(("a".into(), None)));
}
