use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

fn n() -> Dim {
    Dim::named("n".into())
}

fn m() -> Dim {
    Dim::named("m".into())
}

#[test]
fn equal_expressions_have_one_form() {
    assert_eq!((n() + 1) * (n() - 1), n() * n() - 1);
    assert_eq!((n() * m() * 384).floor_div(&(m() * n() * 12)), 32);
    assert_eq!(((n() + m()) * n() * 4).floor_div(&(n() + m())), n() * 4);
    assert_eq!(n().ceil_div(&2.into()), (n() - 1).floor_div(&2.into()) + 1);
    assert_eq!(n().floor_div(&2.into()).floor_div(&4.into()), n().floor_div(&8.into()));
    assert_eq!(n().broadcast(&m()).unwrap().broadcast(&n()), m().broadcast(&n()));
    assert_eq!(n().min(&512.into()).broadcast(&n()), Some(n()));
}

#[test]
fn what_is_not_proved_equal_is_unequal() {
    assert_ne!(Dim::UNKNOWN, Dim::UNKNOWN);
    assert_ne!(n().min(&1000.into()), n());
    assert_ne!(n().floor_div(&2.into()) * 2, n());
    assert_ne!(n().min(&1.into()).broadcast(&n()), None);
    assert!((Dim::from(i64::MAX) + 1).is_unknown());
}

#[test]
fn a_difference_is_largest_where_its_subtrahend_is_least() {
    let bounds = Bounds::from([("n".into(), 100)]);
    assert_eq!((Dim::from(4096) - n()).upper_bound(&bounds), Some(4096));
    assert_eq!((n() * 3).upper_bound(&bounds), Some(300));
    assert_eq!((n() * m()).upper_bound(&bounds), None);
}

/// An expression, and its value where `n` and `m` have the given sizes.
fn expression(sizes: [i64; 2]) -> impl Strategy<Value = (Dim, i64)> {
    let leaf =
        prop_oneof![Just((n(), sizes[0])), Just((m(), sizes[1])), (-6i64..9).prop_map(|k| (k.into(), k))];
    leaf.prop_recursive(4, 16, 2, |inner| {
        (inner.clone(), inner, 0..6).prop_map(|((a, x), (b, y), operation)| match operation {
            0 => (a + b, x + y),
            1 => (a * b, x * y),
            2 => (a.min(&b), x.min(y)),
            3 => (a.max(&b), x.max(y)),
            4 if y != 0 => (a.floor_div(&b), (x * y.signum()).div_euclid(y.abs())),
            _ => (a - b, x - y),
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn simplifying_keeps_the_value_and_bounds_hold(
        (sizes, (dim, value)) in [0i64..12, 0i64..12].prop_flat_map(|sizes| (Just(sizes), expression(sizes)))
    ) {
        prop_assume!(!dim.is_unknown());
        let size_of = |symbol: &Symbol| Some(sizes[usize::from(*symbol == Symbol::Named("m".into()))].into());
        prop_assert_eq!(dim.substitute(&size_of), value);
        let bounds = Bounds::from([("n".into(), 11), ("m".into(), 11)]);
        prop_assert!(dim.upper_bound(&bounds).is_none_or(|high| value <= high));
        prop_assert!(dim.lower_bound().is_none_or(|low| low <= value));
    }
}

#[test]
fn a_remainder_is_bounded_though_its_terms_are_not() {
    let n = Dim::named("n".into());
    let lack = n.ceil_div(&8.into()) * 8 - &n;
    assert_eq!(lack.remainder_range(), Some(0..=7));
    assert_eq!(lack.upper_bound(&Default::default()), Some(7));
    assert_eq!((n.floor_div(&2.into()) - n.floor_div(&4.into()) * 2).remainder_range(), Some(0..=1));
    assert_eq!((&n - n.floor_div(&2.into())).remainder_range(), None);
    let rest = &n - n.floor_div(&8.into()) * 8;
    assert_eq!((rest.lower_bound(), rest.upper_bound(&Default::default())), (Some(0), Some(7)));
}
