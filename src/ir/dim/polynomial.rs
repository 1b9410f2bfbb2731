//! The normal form of a symbolic integer: a sum of products of atoms.

use std::fmt;
use std::sync::Arc;

use super::{Dim, Form, Symbol};

/// An expression with more terms and atoms than this is given up, which keeps each operation cheap. The size
/// of a loop's window takes about 60, and a feature pyramid has that once for each level.
const LONGEST: usize = 768;

/// Terms sorted by their factors. No two have the same factors, and none has the coefficient 0.
/// They are shared, since sizes after strided layers nest deeply and are copied often.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Polynomial(pub Arc<[Term]>);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Term {
    /// Sorted. Empty in the constant term.
    pub factors: Vec<Atom>,
    pub coefficient: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Atom {
    Symbol(Symbol),
    /// Rounded down.
    Quotient(Polynomial, Polynomial),
    Min(Polynomial, Polynomial),
    Max(Polynomial, Polynomial),
    /// The one size among these that is not 1, or else 1. Sorted and distinct.
    Broadcast(Vec<Polynomial>),
}

impl From<Atom> for Polynomial {
    fn from(atom: Atom) -> Self {
        Polynomial([Term { factors: vec![atom], coefficient: 1 }].into())
    }
}

impl Polynomial {
    pub fn constant(value: i64) -> Self {
        Polynomial(if value == 0 {
            Arc::default()
        } else {
            [Term { factors: Vec::new(), coefficient: value }].into()
        })
    }

    pub fn from_terms(mut terms: Vec<Term>) -> Option<Self> {
        terms.sort();
        let mut merged: Vec<Term> = Vec::with_capacity(terms.len());
        for term in terms {
            match merged.last_mut() {
                Some(last) if last.factors == term.factors => {
                    last.coefficient = last.coefficient.checked_add(term.coefficient)?;
                }
                _ => merged.push(term),
            }
        }
        merged.retain(|term| term.coefficient != 0);
        Some(Polynomial(merged.into()))
    }

    pub fn into_dim(self) -> Dim {
        match self.known() {
            Some(value) => Dim::from(value),
            None if self.length() > LONGEST => Dim::UNKNOWN,
            None => Dim(Form::Expression(Arc::new(self), None)),
        }
    }

    pub fn known(&self) -> Option<i64> {
        match &*self.0 {
            [] => Some(0),
            [term] if term.factors.is_empty() => Some(term.coefficient),
            _ => None,
        }
    }

    pub fn atom(&self) -> Option<&Atom> {
        match &*self.0 {
            [Term { factors, coefficient: 1 }] if factors.len() == 1 => factors.first(),
            _ => None,
        }
    }

    fn atoms(&self) -> impl Iterator<Item = &Atom> {
        self.0.iter().flat_map(|term| &term.factors)
    }

    fn length(&self) -> usize {
        self.0.len()
            + self.atoms().map(|atom| 1 + atom.operands().map(Self::length).sum::<usize>()).sum::<usize>()
    }

    pub fn plus(self, other: &Self) -> Option<Self> {
        Self::from_terms([&*self.0, &other.0].concat())
    }

    pub fn minus(self, other: &Self) -> Option<Self> {
        self.plus(&other.times(&Self::constant(-1))?)
    }

    pub fn times(&self, other: &Self) -> Option<Self> {
        let mut terms = Vec::with_capacity(self.0.len() * other.0.len());
        for a in self.0.iter() {
            for b in other.0.iter() {
                let mut factors = [a.factors.as_slice(), &b.factors].concat();
                factors.sort();
                terms.push(Term { factors, coefficient: a.coefficient.checked_mul(b.coefficient)? });
            }
        }
        Self::from_terms(terms)
    }

    pub fn broadcast(a: Self, b: Self) -> Self {
        let flatten = |size: Self| match size.atom() {
            Some(Atom::Broadcast(sizes)) => sizes.clone(),
            _ => vec![size],
        };
        let mut sizes = [flatten(a), flatten(b)].concat();
        sizes.sort();
        sizes.dedup();
        // min(n, 512) broadcasts with n only where the two are equal.
        let is_capped_twin = |size: &Self| match size.atom() {
            Some(Atom::Min(cap, n)) => cap.known().is_some_and(|cap| cap > 1) && sizes.contains(n),
            _ => false,
        };
        let mut kept: Vec<Self> = sizes.iter().filter(|size| !is_capped_twin(size)).cloned().collect();
        if kept.len() == 1 { kept.remove(0) } else { Atom::Broadcast(kept).into() }
    }

    pub fn collect_symbols<'a>(&'a self, found: &mut Vec<&'a Symbol>) {
        for atom in self.atoms() {
            match atom {
                Atom::Symbol(symbol) => found.push(symbol),
                _ => atom.operands().for_each(|operand| operand.collect_symbols(found)),
            }
        }
    }

    pub fn substitute(&self, replacement: &dyn Fn(&Symbol) -> Option<Dim>) -> Dim {
        let inner = |operand: &Self| operand.substitute(replacement);
        let factor = |atom: &Atom| match atom {
            Atom::Symbol(symbol) => replacement(symbol).unwrap_or_else(|| symbol.clone().into()),
            Atom::Quotient(a, b) => inner(a).floor_div(&inner(b)),
            Atom::Min(a, b) => inner(a).min(&inner(b)),
            Atom::Max(a, b) => inner(a).max(&inner(b)),
            Atom::Broadcast(sizes) => sizes
                .iter()
                .try_fold(Dim::from(1), |all, size| all.broadcast(&inner(size)))
                .unwrap_or(Dim::UNKNOWN),
        };
        let product =
            |term: &Term| term.factors.iter().fold(Dim::from(term.coefficient), |p, atom| p * factor(atom));
        self.0.iter().fold(Dim::from(0), |sum, term| sum + product(term))
    }
}

impl Atom {
    fn operands(&self) -> impl Iterator<Item = &Polynomial> {
        let (pair, list) = match self {
            Atom::Symbol(_) => (None, &[][..]),
            Atom::Quotient(a, b) | Atom::Min(a, b) | Atom::Max(a, b) => (Some([a, b]), &[][..]),
            Atom::Broadcast(sizes) => (None, sizes.as_slice()),
        };
        pair.into_iter().flatten().chain(list)
    }
}

impl fmt::Display for Polynomial {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0.is_empty() {
            return write!(f, "0");
        }
        for (index, Term { factors, coefficient }) in self.0.iter().rev().enumerate() {
            let sign = match (*coefficient < 0, index) {
                (true, _) => "-",
                (false, 0) => "",
                (false, _) => "+",
            };
            let magnitude =
                Some(coefficient.unsigned_abs()).filter(|&value| value != 1 || factors.is_empty());
            let parts = magnitude.iter().map(u64::to_string).chain(factors.iter().map(Atom::to_string));
            write!(f, "{sign}{}", parts.collect::<Vec<_>>().join("*"))?;
        }
        Ok(())
    }
}

impl fmt::Display for Atom {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let function = match self {
            Atom::Symbol(Symbol::Named(name) | Symbol::Namesake(name, ..)) => return write!(f, "{name}"),
            Atom::Symbol(Symbol::Axis(..)) => return write!(f, "?"),
            Atom::Quotient(..) => "floordiv",
            Atom::Min(..) => "min",
            Atom::Max(..) => "max",
            Atom::Broadcast(_) => "broadcast",
        };
        write!(f, "{function}({})", self.operands().map(Polynomial::to_string).collect::<Vec<_>>().join(","))
    }
}
