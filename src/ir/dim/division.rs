//! Division of symbolic integers. A divisor is taken to be nonzero, as it is on every valid run.

use super::Dim;
use super::polynomial::{Atom, Polynomial, Term};

impl Dim {
    /// The quotient, rounded down.
    pub(crate) fn floor_div(&self, divisor: &Dim) -> Dim {
        match (self.known(), divisor.known()) {
            (_, Some(0)) => Dim::UNKNOWN,
            (_, Some(negative @ ..0)) => match negative.checked_neg() {
                Some(positive) => (self * -1).floor_div(&positive.into()),
                None => Dim::UNKNOWN,
            },
            (Some(dividend), Some(divisor)) => dividend.div_euclid(divisor).into(),
            (None, Some(number)) => self.combine(divisor, |dividend, _| by_number(dividend, number)),
            (_, None) => self.combine(divisor, |a, b| exactly(&a, &b).or_else(|| by_expression(a, b))),
        }
    }

    /// The quotient, rounded up.
    pub(crate) fn ceil_div(&self, divisor: &Dim) -> Dim {
        (self * -1).floor_div(divisor) * -1
    }
}

/// Takes whole multiples out, so that what stays under the division has coefficients in `0..divisor`.
fn by_number(dividend: Polynomial, divisor: i64) -> Option<Polynomial> {
    let part = |share: fn(i64, i64) -> i64, of: &Polynomial, by: i64| {
        let terms =
            of.0.iter().map(|t| Term { factors: t.factors.clone(), coefficient: share(t.coefficient, by) });
        Polynomial::from_terms(terms.collect())
    };
    if divisor > 1 && dividend.0.iter().all(|term| term.coefficient < 0 || term.factors.is_empty()) {
        // floor(-a / d) is -floor((a + d - 1) / d), which gives rounding up and down one spelling.
        if dividend.known().is_none() {
            let mirrored = Polynomial::constant(divisor - 1).minus(&dividend)?;
            return Polynomial::constant(0).minus(&by_number(mirrored, divisor)?);
        }
    }
    let whole = part(i64::div_euclid, &dividend, divisor)?;
    let rest = part(i64::rem_euclid, &dividend, divisor)?;
    if rest.known().is_some() {
        return Some(whole);
    }
    let symbolic = rest.0.iter().filter(|term| !term.factors.is_empty());
    let common = symbolic.fold(divisor, |common, term| gcd(common, term.coefficient));
    let (rest, divisor) = (part(i64::div_euclid, &rest, common)?, divisor / common);
    let quotient = match nested_quotient(&rest) {
        Some((inner, by, offset)) => by_number(
            inner.clone().plus(&Polynomial::constant(offset.checked_mul(by)?))?,
            by.checked_mul(divisor)?,
        )?,
        None => Atom::Quotient(rest, Polynomial::constant(divisor)).into(),
    };
    whole.plus(&quotient)
}

/// Reads `floor(inner / by) + offset`.
fn nested_quotient(polynomial: &Polynomial) -> Option<(&Polynomial, i64, i64)> {
    let (offset, term) = match &*polynomial.0 {
        [term] => (0, term),
        [constant, term] if constant.factors.is_empty() => (constant.coefficient, term),
        _ => return None,
    };
    match (term.coefficient, term.factors.as_slice()) {
        (1, [Atom::Quotient(inner, by)]) => Some((inner, by.known()?, offset)),
        _ => None,
    }
}

/// Long division that leaves nothing over.
fn exactly(dividend: &Polynomial, divisor: &Polynomial) -> Option<Polynomial> {
    const MOST_TERMS: usize = 16;
    let leading =
        |of: &Polynomial| of.0.iter().max_by_key(|term| (term.factors.len(), &term.factors)).cloned();
    let divisor_lead = leading(divisor)?;
    let (mut quotient, mut rest) = (Polynomial::constant(0), dividend.clone());
    for _ in 0..MOST_TERMS {
        let Some(lead) = leading(&rest) else { return Some(quotient) };
        if lead.coefficient.checked_rem(divisor_lead.coefficient)? != 0 {
            return None;
        }
        let factors = without(&lead.factors, &divisor_lead.factors)?;
        let step =
            Polynomial([Term { factors, coefficient: lead.coefficient / divisor_lead.coefficient }].into());
        rest = rest.minus(&step.times(divisor)?)?;
        quotient = quotient.plus(&step)?;
    }
    None
}

/// Cancels the symbolic part of the divisor where that divides evenly: `6*n*m / 4*n` is `6*m / 4`.
fn by_expression(dividend: Polynomial, divisor: Polynomial) -> Option<Polynomial> {
    let common =
        divisor.0.iter().try_fold(0, |common, term| Some(gcd(common, term.coefficient.checked_abs()?)))?;
    let primitive = exactly(&divisor, &Polynomial::constant(common))?;
    match exactly(&dividend, &primitive) {
        Some(cancelled) => by_number(cancelled, common),
        None => Some(Atom::Quotient(dividend, divisor).into()),
    }
}

fn without(factors: &[Atom], removed: &[Atom]) -> Option<Vec<Atom>> {
    let mut left = factors.to_vec();
    for atom in removed {
        left.remove(left.iter().position(|factor| factor == atom)?);
    }
    Some(left)
}

pub(crate) fn gcd(a: i64, b: i64) -> i64 {
    if b == 0 { a } else { gcd(b, a % b) }
}
