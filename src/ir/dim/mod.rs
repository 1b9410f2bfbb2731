//! Symbolic integers: the dimensions of tensors, and the elements of shape tensors.
//!
//! An expression is kept in one normal form, a sum of products, so that `==` means "proved equal".
//! Not proved equal means unequal.

mod division;
mod polynomial;
mod range;
mod relations;
mod remainder;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use std::{fmt, ops};

use smallvec::SmallVec;

use super::declared::is_placeholder;
use super::{Text, ValueId};
pub(crate) use division::gcd;
use polynomial::{Atom, Polynomial};
pub(crate) use relations::{Relations, Unrelatable};

pub(crate) type Shape = SmallVec<[Dim; 4]>;
/// Upper bounds of named dimensions.
pub(crate) type Bounds = BTreeMap<Text, u64>;

/// One dimension of a tensor: a number, or an expression over the model's symbolic dimensions.
///
/// Two dimensions are `==` when they are proved to be equal on every run.
#[derive(Clone)]
pub struct Dim(Form);

#[derive(Clone)]
enum Form {
    Known(i64),
    /// The number is one that the value is known to reach, though the expression alone does not show it.
    Expression(Arc<Polynomial>, Option<u8>),
    Unknown,
}

/// A size that is fixed during one run of its graph, and never negative.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum Symbol {
    /// A named dimension of a graph input.
    Named(Text),
    /// This axis of this input, whose name does not tie it to a [`Symbol::Named`]: the name is a placeholder,
    /// or inference is keeping the axes of one name apart. A bound of the name holds for it too.
    Namesake(Text, ValueId, u32),
    /// The size of this axis of this value, about which nothing else is known.
    Axis(ValueId, u32),
}

impl Dim {
    /// Equal to nothing, itself included. Arithmetic that overflows or grows too long gives it, and
    /// inference replaces it in each shape by a [`Symbol::Axis`].
    pub(crate) const UNKNOWN: Dim = Dim(Form::Unknown);

    pub(crate) fn named(name: Text) -> Dim {
        Dim::from(Symbol::Named(name))
    }

    /// The size, if it is a number.
    pub fn size(&self) -> Option<u64> {
        u64::try_from(self.known()?).ok()
    }

    /// The number, which in a shape tensor may be negative.
    pub(crate) fn known(&self) -> Option<i64> {
        if let Form::Known(value) = self.0 { Some(value) } else { None }
    }

    pub(crate) fn is_unknown(&self) -> bool {
        matches!(self.0, Form::Unknown)
    }

    /// The same value, now known not to be negative: `n - 2`, once it is the size of a tensor.
    pub(crate) fn as_size(&self) -> Dim {
        self.reaching(0)
    }

    /// The same value, now known to be 1 or more.
    pub(crate) fn as_positive(&self) -> Dim {
        self.reaching(1)
    }

    fn reaching(&self, least: u8) -> Dim {
        match &self.0 {
            Form::Expression(polynomial, known) => {
                Dim(Form::Expression(polynomial.clone(), (*known).max(Some(least))))
            }
            _ => self.clone(),
        }
    }

    /// The expression alone, as arithmetic gives it.
    fn bare(&self) -> Dim {
        match &self.0 {
            Form::Expression(polynomial, _) => Dim(Form::Expression(polynomial.clone(), None)),
            _ => self.clone(),
        }
    }

    /// What is true of a value that is one of the two.
    pub(crate) fn either(&self, other: &Dim) -> Dim {
        if self != other {
            return Dim::UNKNOWN;
        }
        if self.lower_bound() <= other.lower_bound() { self } else { other }.clone()
    }

    /// The value if equal names mean equal sizes.
    pub(crate) fn by_names(&self) -> Dim {
        let named = |symbol: &Symbol| match symbol {
            Symbol::Namesake(name, ..) if !is_placeholder(name) => Some(Dim::named(name.clone())),
            _ => None,
        };
        if self.symbols().into_iter().any(|symbol| named(symbol).is_some()) {
            return self.substitute(&named);
        }
        self.clone()
    }

    /// Low for a dimension that says much: 0 for a number, then a name, an expression over the inputs' sizes,
    /// one over sizes that only a run reveals, and last an unknown one.
    pub(crate) fn vagueness(&self) -> u8 {
        match self {
            _ if self.known().is_some() => 0,
            _ if self.name().is_some() => 1,
            _ if self.is_unknown() => 4,
            _ if self.symbols().iter().all(|symbol| symbol.name().is_some()) => 2,
            _ => 3,
        }
    }

    /// The symbol, if the expression is nothing more.
    pub(crate) fn symbol(&self) -> Option<&Symbol> {
        if let Atom::Symbol(symbol) = self.atom()? { Some(symbol) } else { None }
    }

    pub(crate) fn name(&self) -> Option<&Text> {
        if let Symbol::Named(name) = self.symbol()? { Some(name) } else { None }
    }

    /// The name by which an option can bound it, which may be a placeholder.
    pub(crate) fn label(&self) -> Option<&Text> {
        self.symbol()?.name()
    }

    /// Every symbol in the expression, some perhaps more than once.
    pub(crate) fn symbols(&self) -> Vec<&Symbol> {
        let mut found = Vec::new();
        if let Form::Expression(polynomial, _) = &self.0 {
            polynomial.collect_symbols(&mut found);
        }
        found
    }

    pub(crate) fn product<'a>(dims: impl IntoIterator<Item = &'a Dim>) -> Dim {
        dims.into_iter().fold(Dim::from(1), |product, dim| product * dim)
    }

    pub(crate) fn sum<'a>(dims: impl IntoIterator<Item = &'a Dim>) -> Dim {
        dims.into_iter().fold(Dim::from(0), |sum, dim| sum + dim)
    }

    pub(crate) fn min(&self, other: &Dim) -> Dim {
        self.extreme(other, Dim::is_at_most, Atom::Min)
    }

    pub(crate) fn max(&self, other: &Dim) -> Dim {
        self.extreme(other, |a, b| b.is_at_most(a), Atom::Max)
    }

    fn extreme(
        &self,
        other: &Dim,
        wins: fn(&Dim, &Dim) -> bool,
        atom: fn(Polynomial, Polynomial) -> Atom,
    ) -> Dim {
        if wins(self, other) {
            self.clone()
        } else if wins(other, self) {
            other.clone()
        } else {
            self.combine(other, |a, b| Some(if a < b { atom(a, b) } else { atom(b, a) }.into()))
        }
    }

    /// The size that two sizes broadcast to, given that they do: they are equal, or one is 1.
    /// `None` if they are numbers that do not.
    pub(crate) fn broadcast(&self, other: &Dim) -> Option<Dim> {
        let joined = self.broadcast_apart(other)?;
        let Some(Atom::Broadcast(sizes)) = joined.atom() else { return Some(joined) };
        // Equal names prove that neither size is broadcast to the other.
        let by_names = |size: &Polynomial| size.clone().into_dim().by_names();
        let mut distinct: Vec<Polynomial> = Vec::new();
        for size in sizes {
            if distinct.iter().all(|earlier| by_names(earlier) != by_names(size)) {
                distinct.push(size.clone());
            }
        }
        Some(distinct.into_iter().reduce(Polynomial::broadcast)?.into_dim())
    }

    /// As [`Dim::broadcast`], but a namesake may be of another size.
    pub(crate) fn broadcast_apart(&self, other: &Dim) -> Option<Dim> {
        Some(match (self.known(), other.known()) {
            (Some(1), _) => other.clone(),
            (_, Some(1)) => self.clone(),
            (Some(a), Some(b)) if a != b => return None,
            (Some(_), _) => self.clone(),
            (_, Some(_)) => other.clone(),
            (None, None) if self == other => self.clone(),
            (None, None) => self.combine(other, |a, b| Some(Polynomial::broadcast(a, b))),
        })
    }

    /// The expression with some of its symbols replaced.
    pub(crate) fn substitute(&self, replacement: &dyn Fn(&Symbol) -> Option<Dim>) -> Dim {
        match &self.0 {
            Form::Expression(polynomial, _) => polynomial.substitute(replacement),
            _ => self.clone(),
        }
    }

    fn atom(&self) -> Option<&Atom> {
        if let Form::Expression(polynomial, _) = &self.0 { polynomial.atom() } else { None }
    }

    fn polynomial(&self) -> Option<Polynomial> {
        match &self.0 {
            Form::Known(value) => Some(Polynomial::constant(*value)),
            Form::Expression(polynomial, _) => Some(Polynomial::clone(polynomial)),
            Form::Unknown => None,
        }
    }

    fn combine(
        &self,
        other: &Dim,
        operation: impl FnOnce(Polynomial, Polynomial) -> Option<Polynomial>,
    ) -> Dim {
        let operands = self.polynomial().zip(other.polynomial());
        operands.and_then(|(a, b)| operation(a, b)).map_or(Dim::UNKNOWN, Polynomial::into_dim)
    }
}

impl Symbol {
    /// The name by which the model declares it.
    pub(crate) fn name(&self) -> Option<&Text> {
        match self {
            Symbol::Named(name) | Symbol::Namesake(name, ..) => Some(name),
            Symbol::Axis(..) => None,
        }
    }
}

impl From<i64> for Dim {
    fn from(value: i64) -> Self {
        Dim(Form::Known(value))
    }
}

impl From<Symbol> for Dim {
    fn from(symbol: Symbol) -> Self {
        Polynomial::from(Atom::Symbol(symbol)).into_dim()
    }
}

macro_rules! arithmetic {
    ($($operator:ident $method:ident $checked:ident $symbolic:ident $neutral:literal $commutes:literal),*) => {$(
        impl ops::$operator<&Dim> for &Dim {
            type Output = Dim;
            fn $method(self, other: &Dim) -> Dim {
                match (self.known(), other.known()) {
                    (Some(a), Some(b)) => a.$checked(b).map_or(Dim::UNKNOWN, Dim::from),
                    (_, Some($neutral)) => self.bare(),
                    (Some($neutral), _) if $commutes => other.bare(),
                    _ => self.combine(other, |a, b| a.$symbolic(&b)),
                }
            }
        }
        arithmetic!(@forward $operator $method, Dim, &Dim, |a, b| (&a, b));
        arithmetic!(@forward $operator $method, Dim, Dim, |a, b| (&a, &b));
        arithmetic!(@forward $operator $method, &Dim, Dim, |a, b| (a, &b));
        arithmetic!(@forward $operator $method, Dim, i64, |a, b| (&a, &Dim::from(b)));
        arithmetic!(@forward $operator $method, &Dim, i64, |a, b| (a, &Dim::from(b)));
    )*};
    (@forward $operator:ident $method:ident, $left:ty, $right:ty, |$a:ident, $b:ident| ($x:expr, $y:expr)) => {
        impl ops::$operator<$right> for $left {
            type Output = Dim;
            fn $method(self, $b: $right) -> Dim {
                let $a = self;
                ops::$operator::$method($x, $y)
            }
        }
    };
}

arithmetic!(Add add checked_add plus 0 true, Sub sub checked_sub minus 0 false, Mul mul checked_mul times 1 true);

impl PartialEq for Dim {
    fn eq(&self, other: &Self) -> bool {
        match (&self.0, &other.0) {
            (Form::Known(a), Form::Known(b)) => a == b,
            (Form::Expression(a, _), Form::Expression(b, _)) => a == b,
            _ => false,
        }
    }
}

impl PartialEq<i64> for Dim {
    fn eq(&self, other: &i64) -> bool {
        self.known() == Some(*other)
    }
}

impl Hash for Dim {
    fn hash<H: Hasher>(&self, state: &mut H) {
        match &self.0 {
            Form::Known(value) => value.hash(state),
            Form::Expression(polynomial, _) => polynomial.hash(state),
            Form::Unknown => {}
        }
    }
}

impl fmt::Display for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Form::Known(value) => write!(f, "{value}"),
            Form::Expression(polynomial, _) => write!(f, "{polynomial}"),
            Form::Unknown => write!(f, "?"),
        }
    }
}

impl fmt::Debug for Dim {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
