//! `Pad`, whose amounts and fill were attributes, and which later gained `axes`.

use super::{Form, NOT_FIXED, Spelling};
use crate::ir::{Dim, Op, Tensor};
use crate::ops::numbers::{only_number, tensor_of};
use crate::ops::{Call, Lack};

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Pad {
    /// What is added before and after each axis of the input. A negative amount crops.
    pub amounts: Vec<(Dim, Dim)>,
    pub fill: Fill,
}

/// What a `Pad` adds.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Fill {
    /// All bits are 0, so this is not -0.0.
    Zero,
    /// One element of the input's type.
    Constant(Tensor),
    /// An element that is known only at run time.
    Computed,
    /// Elements of the input, by this mode: `edge`, `reflect` or `wrap`.
    Input(String),
}

impl Pad {
    pub fn with_zeros(amounts: &[(i64, i64)]) -> Self {
        let amounts = amounts.iter().map(|&(before, after)| (before.into(), after.into()));
        Pad { amounts: amounts.collect(), fill: Fill::Zero }
    }

    /// The amounts, if all are numbers.
    pub fn fixed_amounts(&self) -> Option<Vec<(i64, i64)>> {
        self.amounts.iter().map(|(before, after)| before.known().zip(after.known())).collect()
    }
}

impl Fill {
    /// The number, if it is the same everywhere.
    pub fn number(&self) -> Option<f64> {
        match self {
            Fill::Zero => Some(0.0),
            Fill::Constant(tensor) => only_number(tensor),
            Fill::Computed | Fill::Input(_) => None,
        }
    }

    fn read(call: &Call) -> Fill {
        if let Some(mode) = call.attributes.string("mode").filter(|&mode| mode != "constant") {
            return Fill::Input(mode.to_owned());
        }
        let constant = match call.attributes.float("value") {
            Some(value) => {
                call.element(0).and_then(|element| tensor_of(element, &[], &[value.into()])).map(Some)
            }
            None => call.tensor("constant_value"),
        };
        let is_zero =
            |tensor: &Tensor| tensor.bytes().is_some_and(|bytes| bytes.iter().all(|&byte| byte == 0));
        match constant {
            None => Fill::Computed,
            Some(Some(tensor)) if !is_zero(&tensor) => Fill::Constant(tensor),
            Some(_) => Fill::Zero,
        }
    }
}

impl Form for Pad {
    const OPS: &[Op] = &[Op::Pad];

    fn parse(call: &Call) -> Option<Self> {
        let rank = call.shape(0)?.len();
        let pads = call.list("pads")??;
        let axes = call.axes(rank)?.unwrap_or_else(|| (0..rank).collect());
        if pads.len() != 2 * axes.len() {
            return None;
        }
        let (befores, afters) = pads.split_at(axes.len());
        let mut amounts = vec![(Dim::from(0), Dim::from(0)); rank];
        for ((&axis, before), after) in axes.iter().zip(befores).zip(afters) {
            amounts[axis] = (before.clone(), after.clone());
        }
        Some(Pad { amounts, fill: Fill::read(call) })
    }

    fn spell(&self, opset: i64) -> Result<Spelling, Lack> {
        let mut spelling = Spelling::new(Op::Pad, opset)?;
        let befores = self.amounts.iter().map(|pair| &pair.0);
        let afters = self.amounts.iter().map(|pair| &pair.1);
        spelling.set_sizes("pads", befores.chain(afters))?;
        match &self.fill {
            Fill::Zero => {}
            Fill::Computed => return Err(NOT_FIXED),
            Fill::Input(mode) => spelling.attributes.set("mode", mode.as_str()),
            Fill::Constant(tensor) => match spelling.schema.slot_named("constant_value") {
                Some(slot) => spelling.constants.push((slot, tensor.clone())),
                None => spelling.attributes.set("value", only_number(tensor).ok_or(NOT_FIXED)? as f32),
            },
        }
        Ok(spelling)
    }
}
