//! When an operator's result fits exactly over one of its inputs.

use super::info::Element;
use super::{AliasRule, Call, table};
use crate::ir::{Dim, Op, Type};

impl Call<'_> {
    /// Whether a kernel can write output 0, of type `result`, over this input, element for element.
    pub fn fits_over(&self, slot: usize, result: &Type) -> bool {
        let has_same_count = match super::alias_rule(self.op) {
            AliasRule::OverwritesFirst => slot == 0,
            AliasRule::OverwritesAny => self.is_unbroadcast(slot, result),
            _ => false,
        };
        has_same_count && self.input(slot).is_some() && self.has_same_width(slot, result)
    }

    fn is_unbroadcast(&self, slot: usize, result: &Type) -> bool {
        let is_single =
            |other: usize| self.shape(other).is_some_and(|shape| shape.iter().all(|dim| *dim == 1));
        let is_as_large = |(own, all): (&[Dim], &[Dim])| own == all || Dim::product(own) == Dim::product(all);
        self.shape(slot).zip(result.shape()).is_some_and(is_as_large)
            || self.inputs.len() <= 3 && (0..self.inputs.len()).all(|other| other == slot || is_single(other))
    }

    fn has_same_width(&self, slot: usize, result: &Type) -> bool {
        if let Some((own, written)) = self.element(slot).zip(result.element()) {
            return own.width().is_some() && own.width() == written.width();
        }
        let info = table::info(self.op);
        let takes_strings = matches!(
            self.op,
            Op::Scatter | Op::ScatterElements | Op::ScatterND | Op::TensorScatter | Op::Trilu | Op::Where
        );
        !takes_strings && info.alike.contains(slot) && matches!(info.elements, [Element::Common, ..])
    }
}
