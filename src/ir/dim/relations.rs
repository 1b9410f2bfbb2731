//! What a user has said about how named dimensions relate, such as `total = past + sequence`.

use std::collections::BTreeMap;

use super::{Bounds, Dim, Symbol};
use crate::ir::Text;

/// Dimensions that stand for expressions. No name on the left occurs on any right.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Relations(BTreeMap<Text, Dim>);

/// Why an equation cannot be added.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unrelatable {
    Contradiction,
    /// No dimension can be written in terms of the others, as in `2*a = 3*b`.
    Unsolvable,
}

impl Relations {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&Text, &Dim)> {
        self.0.iter()
    }

    /// The size in terms of the dimensions that stand for nothing else.
    pub fn resolve(&self, size: &Dim) -> Dim {
        size.substitute(&|symbol| match symbol {
            Symbol::Named(name) => self.0.get(name).map(Dim::as_size),
            _ => None,
        })
    }

    /// Adds `name = value`. If `name` stands for something already, another dimension is solved for.
    pub fn equate(&mut self, name: &Text, value: &Dim) -> Result<(), Unrelatable> {
        let gap = self.resolve(&Dim::named(name.clone())) - self.resolve(value);
        match gap.known() {
            Some(0) => return Ok(()),
            Some(_) => return Err(Unrelatable::Contradiction),
            None => {}
        }
        let others = gap.symbols().into_iter().filter_map(Symbol::name);
        let solution = [name].into_iter().chain(others).find_map(|name| Some((name, solve(&gap, name)?)));
        let (name, value) = solution.ok_or(Unrelatable::Unsolvable)?;
        self.0.insert(name.clone(), value);
        self.0 = self.iter().map(|(name, value)| (name.clone(), self.resolve(value))).collect();
        let is_negative = |value: &Dim| value.upper_bound(&Bounds::new()).is_some_and(|most| most < 0);
        if self.0.values().any(is_negative) { Err(Unrelatable::Contradiction) } else { Ok(()) }
    }

    /// The same relations, with each dimension under its new name.
    pub fn renamed(&self, new_name: impl Fn(&Text) -> Text) -> Relations {
        let renamed = |symbol: &Symbol| Some(Dim::named(new_name(symbol.name()?)));
        Relations(self.iter().map(|(name, value)| (new_name(name), value.substitute(&renamed))).collect())
    }

    /// Takes out the dimensions that have come to stand for a number.
    pub fn take_numbers(&mut self) -> Vec<(Text, u64)> {
        let numbers = self.0.extract_if(.., |_, value| value.known().is_some());
        numbers.filter_map(|(name, value)| Some((name, value.size()?))).collect()
    }

    /// The bounds that follow from these: no term of a bounded sum is larger than the sum.
    pub fn implied_bounds(&self, bounds: &Bounds) -> Vec<(Text, u64)> {
        let mut implied = Vec::new();
        for (sum, value) in self.iter() {
            let Some(&most) = bounds.get(sum) else { continue };
            for name in value.symbols().into_iter().filter_map(Symbol::name) {
                let Some((factor @ 1.., rest)) = as_linear(value, name) else { continue };
                let Some(least) = rest.lower_bound() else { continue };
                let room = (most as i64).saturating_sub(least).max(0);
                implied.push((name.clone(), (room / factor) as u64));
            }
        }
        implied
    }
}

/// What `name` must be for `gap` to be 0.
fn solve(gap: &Dim, name: &Text) -> Option<Dim> {
    let (factor, rest) = as_linear(gap, name)?;
    let value = (&rest * -1).floor_div(&factor.into());
    (&value * factor + rest == 0).then_some(value)
}

/// Reads `factor * name + rest`, where `rest` does not depend on the name.
fn as_linear(size: &Dim, name: &Text) -> Option<(i64, Dim)> {
    let at = |number: i64| size.substitute(&|symbol| (symbol.name() == Some(name)).then(|| number.into()));
    let (factor, rest) = ((at(1) - at(0)).known()?, at(0));
    let is_linear = factor != 0 && Dim::named(name.clone()) * factor + &rest == *size;
    is_linear.then_some((factor, rest))
}

impl Dim {
    /// Reads sums, differences and products of names and whole numbers, as `Display` writes them.
    pub(crate) fn parse(text: &str) -> Option<Dim> {
        let factor = |word: &str| match word.trim() {
            word if word.is_empty() || word.contains(['/', '(', ')']) => None,
            word if word.parse::<f64>().is_ok_and(f64::is_finite) => word.parse::<i64>().ok().map(Dim::from),
            name => Some(Dim::named(name.into())),
        };
        let (mut sum, mut sign, mut rest) = (Dim::from(0), 1, text.trim());
        if let Some(negated) = rest.strip_prefix('-') {
            (sign, rest) = (-1, negated);
        }
        loop {
            let end = rest.find(['+', '-']).unwrap_or(rest.len());
            let factors: Vec<Dim> = rest[..end].split('*').map(factor).collect::<Option<_>>()?;
            sum = sum + Dim::product(&factors) * sign;
            let Some(later) = rest.get(end + 1..) else { return (!sum.is_unknown()).then_some(sum) };
            sign = if rest[end..].starts_with('-') { -1 } else { 1 };
            rest = later;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn related(equations: &[(&str, &str)]) -> Result<Vec<String>, Unrelatable> {
        let mut relations = Relations::default();
        for &(name, value) in equations {
            relations.equate(&name.into(), &Dim::parse(value).unwrap())?;
        }
        Ok(relations.iter().map(|(name, value)| format!("{name}={value}")).collect())
    }

    #[test]
    fn what_is_written_can_be_read() {
        for text in ["a+b", " 2 * a - 1 ", "-a+10", "a*b*3+a"] {
            let size = Dim::parse(text).unwrap();
            assert_eq!(Dim::parse(&size.to_string()), Some(size));
        }
        for text in ["", "a+", "a/2", "(a+b)*2", "1.5*a", "a**2"] {
            assert_eq!(Dim::parse(text), None, "{text}");
        }
    }

    #[test]
    fn a_second_equation_is_solved_for_another_name() {
        assert_eq!(related(&[("t", "p+s"), ("s", "1"), ("t", "9")]).unwrap(), ["p=8", "s=1", "t=9"]);
        assert_eq!(related(&[("h", "8*l"), ("h", "64")]).unwrap(), ["h=64", "l=8"]);
        assert_eq!(related(&[("a", "b+1"), ("b", "2*c")]).unwrap(), ["a=2*c+1", "b=2*c"]);
    }

    #[test]
    fn what_no_sizes_can_meet_is_refused() {
        assert_eq!(related(&[("a", "a+1")]), Err(Unrelatable::Contradiction));
        assert_eq!(related(&[("t", "p+s"), ("s", "5"), ("t", "3")]), Err(Unrelatable::Contradiction));
        assert_eq!(related(&[("h", "8*l"), ("h", "63")]), Err(Unrelatable::Unsolvable));
    }
}
