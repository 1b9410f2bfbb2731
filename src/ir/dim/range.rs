//! Bounds of symbolic integers, by interval arithmetic.

use super::polynomial::{Atom, Polynomial};
use super::{Bounds, Dim, Form, Symbol, remainder};

/// Stands for "no bound". It is far from overflow, and no `i64` reaches it.
const INFINITY: i128 = 1 << 100;

#[derive(Clone, Copy)]
struct Interval {
    low: i128,
    high: i128,
}

impl Dim {
    /// No run within `bounds` gives more than this.
    pub(crate) fn upper_bound(&self, bounds: &Bounds) -> Option<i64> {
        i64::try_from(self.interval(bounds).high).ok()
    }

    /// No run gives less than this.
    pub(crate) fn lower_bound(&self) -> Option<i64> {
        i64::try_from(self.interval(&Bounds::new()).low).ok()
    }

    pub(crate) fn is_at_least(&self, least: i64) -> bool {
        self.lower_bound().is_some_and(|low| low >= least)
    }

    /// Whether `self <= other` is proved for every run.
    pub(crate) fn is_at_most(&self, other: &Dim) -> bool {
        match (self.known(), other.known()) {
            (Some(a), Some(b)) => return a <= b,
            (_, Some(i64::MAX)) | (Some(i64::MIN), _) => return true,
            (Some(a), None) if other.lower_bound().is_some_and(|low| a <= low) => return true,
            _ => {}
        }
        if (other - self).lower_bound().is_some_and(|gap| gap >= 0) {
            return true;
        }
        let dim = |operand: &Polynomial| operand.clone().into_dim();
        match (self.atom(), other.atom()) {
            (Some(Atom::Min(a, b)), _) if dim(a).is_at_most(other) || dim(b).is_at_most(other) => true,
            (Some(Atom::Quotient(a, by)), _) if by.known().is_some() && dim(a) == *other => {
                other.lower_bound().is_some_and(|low| low >= 0)
            }
            (_, Some(Atom::Max(a, b))) => *self == dim(a) || *self == dim(b),
            _ => false,
        }
    }

    fn interval(&self, bounds: &Bounds) -> Interval {
        match &self.0 {
            Form::Known(value) => Interval::point(*value),
            Form::Expression(polynomial, least) => {
                let Interval { low, high } = of_polynomial(polynomial, bounds);
                Interval { low: least.map_or(low, |least| low.max(least.into())), high }
            }
            Form::Unknown => Interval::EVERYTHING,
        }
    }
}

fn of_polynomial(polynomial: &Polynomial, bounds: &Bounds) -> Interval {
    let plain = polynomial.0.iter().fold(Interval::point(0), |sum, term| {
        let factors = term.factors.iter().map(|atom| of_atom(atom, bounds));
        sum.plus(factors.fold(Interval::point(term.coefficient), Interval::times))
    });
    let Some((low, high)) = remainder::limits(polynomial, bounds) else { return plain };
    Interval { low: plain.low.max(low as i128), high: plain.high.min(high as i128) }
}

fn of_atom(atom: &Atom, bounds: &Bounds) -> Interval {
    let of = |operand: &Polynomial| of_polynomial(operand, bounds);
    let both = |a: Interval, b: Interval, pick: fn(i128, i128) -> i128| Interval {
        low: pick(a.low, b.low),
        high: pick(a.high, b.high),
    };
    match atom {
        Atom::Symbol(Symbol::Named(name) | Symbol::Namesake(name, ..)) => {
            Interval { low: 0, high: bounds.get(name).map_or(INFINITY, |&bound| bound.into()) }
        }
        Atom::Symbol(Symbol::Axis(..)) => Interval { low: 0, high: INFINITY },
        Atom::Quotient(a, b) => of(a).divided_by(of(b)),
        Atom::Min(a, b) => both(of(a), of(b), i128::min),
        Atom::Max(a, b) => both(of(a), of(b), i128::max),
        Atom::Broadcast(sizes) => {
            Interval { low: 0, high: sizes.iter().map(|size| of(size).high).max().unwrap_or(1) }
        }
    }
}

impl Interval {
    const EVERYTHING: Interval = Interval { low: -INFINITY, high: INFINITY };

    fn point(value: i64) -> Self {
        Interval { low: value.into(), high: value.into() }
    }

    fn plus(self, other: Self) -> Self {
        let low = if self.low.min(other.low) == -INFINITY { -INFINITY } else { self.low + other.low };
        let high = if self.high.max(other.high) == INFINITY { INFINITY } else { self.high + other.high };
        Interval { low: low.clamp(-INFINITY, INFINITY), high: high.clamp(-INFINITY, INFINITY) }
    }

    fn times(self, other: Self) -> Self {
        let corners =
            [(self.low, other.low), (self.low, other.high), (self.high, other.low), (self.high, other.high)]
                .map(|(a, b)| a.saturating_mul(b).clamp(-INFINITY, INFINITY));
        Interval {
            low: corners.into_iter().fold(INFINITY, i128::min),
            high: corners.into_iter().fold(-INFINITY, i128::max),
        }
    }

    fn divided_by(self, divisor: Self) -> Self {
        if divisor.low < 0 {
            return Interval::EVERYTHING;
        }
        let (least, most) = (divisor.low.max(1), divisor.high.max(1));
        let divide =
            |value: i128, by: i128| if value.abs() == INFINITY { value } else { value.div_euclid(by) };
        Interval {
            low: divide(self.low, if self.low < 0 { least } else { most }),
            high: divide(self.high, if self.high < 0 { most } else { least }),
        }
    }
}
