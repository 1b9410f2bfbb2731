//! Bounds of expressions in which the symbols cancel, such as `n - 2 * floor(n / 2)`.
//!
//! Intervals cannot see that. So an expression is taken as a line, with a band around it that holds the rounding.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use super::polynomial::{Atom, Polynomial, Term};
use super::{Bounds, Dim, Symbol};
use crate::ir::Op;

/// Far more than the rounding errors of the few fractions that are added, and far less than any of those.
const NEGLIGIBLE: f64 = 1e-9;
/// For that to hold, no coefficient or divisor may be larger.
const LARGEST: i64 = 1 << 14;

/// The value lies between `low` and `high` above the sum of the symbols times their slopes.
#[derive(Clone, Default)]
struct Band<'d> {
    slopes: BTreeMap<&'d Symbol, f64>,
    low: f64,
    high: f64,
}

impl Dim {
    /// A range that holds the value however large the symbols are.
    pub(crate) fn remainder_range(&self) -> Option<RangeInclusive<i64>> {
        if let Some(number) = self.known() {
            return Some(number..=number);
        }
        let polynomial = self.polynomial()?;
        let band = Band::of(&polynomial).filter(Band::is_level)?;
        Some((band.low - NEGLIGIBLE).ceil() as i64..=(band.high + NEGLIGIBLE).floor() as i64)
    }

    /// The expression in other terms. `apply` gets `Add`, `Mul`, `Min`, `Max`, and `Div` of what is not negative.
    pub(crate) fn compute<T: From<i64>>(
        &self,
        symbol: &dyn Fn(&Symbol) -> Option<T>,
        apply: &dyn Fn(Op, T, T) -> T,
    ) -> Option<T> {
        let of = |operand: &Polynomial| operand.clone().into_dim().compute(symbol, apply);
        let is_size = |operand: &Polynomial| operand.clone().into_dim().is_at_least(0);
        let of_atom = |atom: &Atom| match atom {
            Atom::Symbol(own) => symbol(own),
            Atom::Quotient(a, b) if is_size(a) && is_size(b) => Some(apply(Op::Div, of(a)?, of(b)?)),
            Atom::Quotient(..) => None,
            Atom::Min(a, b) => Some(apply(Op::Min, of(a)?, of(b)?)),
            Atom::Max(a, b) => Some(apply(Op::Max, of(a)?, of(b)?)),
            Atom::Broadcast(sizes) => sizes.iter().map(of).reduce(|a, b| Some(apply(Op::Max, a?, b?)))?,
        };
        self.polynomial()?.0.iter().try_fold(T::from(0), |sum, term| {
            let times = |product: T, atom: &Atom| Some(apply(Op::Mul, product, of_atom(atom)?));
            Some(apply(Op::Add, term.factors.iter().try_fold(T::from(term.coefficient), times)?, sum))
        })
    }
}

/// The least and the most that the expression can be, if a quotient in it may cancel another term.
pub(super) fn limits(polynomial: &Polynomial, bounds: &Bounds) -> Option<(f64, f64)> {
    let is_quotient = |term: &Term| matches!(term.factors[..], [Atom::Quotient(..)]);
    let is_subtracted = |term: &Term| term.coefficient < 0 && !term.factors.is_empty();
    if !polynomial.0.iter().any(is_quotient) || !polynomial.0.iter().any(is_subtracted) {
        return None;
    }
    let Band { slopes, mut low, mut high } = Band::of(polynomial)?;
    for (symbol, slope) in slopes.into_iter().filter(|(_, slope)| slope.abs() >= NEGLIGIBLE) {
        let most = symbol.name().and_then(|name| bounds.get(name)).map_or(f64::INFINITY, |&most| most as f64);
        *(if slope > 0.0 { &mut high } else { &mut low }) += slope * most;
    }
    let margin = |limit: f64| NEGLIGIBLE * limit.abs().max(1.0);
    Some(((low - margin(low)).ceil(), (high + margin(high)).floor()))
}

impl<'d> Band<'d> {
    /// `None` if the expression does not keep near a line.
    fn of(polynomial: &'d Polynomial) -> Option<Self> {
        polynomial.0.iter().try_fold(Band::default(), |sum, term| {
            let factor = match &term.factors[..] {
                [] => Band { low: 1.0, high: 1.0, ..Band::default() },
                [atom] => Band::of_atom(atom).or_else(|| Band::between_limits(atom))?,
                _ => return None,
            };
            if term.coefficient.unsigned_abs() > LARGEST.unsigned_abs() {
                return None;
            }
            Some(sum.plus(&factor.times(term.coefficient as f64)))
        })
    }

    fn of_atom(atom: &'d Atom) -> Option<Self> {
        match atom {
            Atom::Symbol(symbol) => Some(Band { slopes: [(symbol, 1.0)].into(), ..Band::default() }),
            Atom::Quotient(dividend, divisor) => {
                let divisor = divisor.known().filter(|divisor| (1..=LARGEST).contains(divisor))? as f64;
                let dividend = Band::of(dividend)?;
                let band = Band { low: dividend.low - (divisor - 1.0), ..dividend }.times(1.0 / divisor);
                let is_distinct = |slope: &f64| *slope == 0.0 || slope.abs() * LARGEST as f64 >= 1.0;
                band.slopes.values().all(is_distinct).then_some(band)
            }
            Atom::Min(a, b) => Some(Band::of(a)?.times(-1.0).max(Band::of(b)?.times(-1.0))?.times(-1.0)),
            Atom::Max(a, b) => Band::of(a)?.max(Band::of(b)?),
            Atom::Broadcast(sizes) => sizes.iter().map(Band::of).reduce(|a, b| a?.either(b?))?,
        }
    }

    fn between_limits(atom: &Atom) -> Option<Self> {
        let value = Polynomial::from(atom.clone()).into_dim();
        let exact = |limit: i64| Some(f64::from(i32::try_from(limit).ok()?));
        let (low, high) = (exact(value.lower_bound()?)?, exact(value.upper_bound(&Bounds::new())?)?);
        Some(Band { low, high, ..Band::default() })
    }

    fn is_level(&self) -> bool {
        self.slopes.values().all(|slope| slope.abs() < NEGLIGIBLE)
    }

    fn plus(mut self, other: &Self) -> Self {
        other.slopes.iter().for_each(|(&symbol, slope)| *self.slopes.entry(symbol).or_default() += slope);
        Band { low: self.low + other.low, high: self.high + other.high, ..self }
    }

    fn times(&self, factor: f64) -> Self {
        let slopes = self.slopes.iter().map(|(&symbol, slope)| (symbol, slope * factor)).collect();
        let (low, high) = (self.low * factor, self.high * factor);
        Band { slopes, low: low.min(high), high: low.max(high) }
    }

    /// Symbols are never negative, so the steeper line is never below the other.
    fn max(self, other: Self) -> Option<Self> {
        let gap = self.clone().plus(&other.times(-1.0));
        let high = self.high.max(other.high);
        if gap.is_level() {
            Some(Band { low: self.low.max(other.low), high, ..self })
        } else if gap.slopes.values().all(|&slope| slope > -NEGLIGIBLE) {
            Some(Band { high, ..self })
        } else {
            gap.slopes.values().all(|&slope| slope < NEGLIGIBLE).then_some(Band { high, ..other })
        }
    }

    fn either(self, other: Self) -> Option<Self> {
        let is_parallel = self.clone().plus(&other.times(-1.0)).is_level();
        is_parallel.then_some(Band { low: self.low.min(other.low), high: self.high.max(other.high), ..self })
    }
}
