//! Turns the ways in which scores are masked into the one mask that `Attention` adds.
//!
//! Exporters mask by the lowest float. That swallows any score, so a row that is all masked gives the mean of the
//! values. ONNX Runtime's `Attention` takes the lowest float for minus infinity, and gives zeros there. So the mask
//! gets the next float above in its place.

use super::scores::Scores;
use crate::analysis::filled::{filling_number, picks_elements};
use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, ElementType, Node, Op, Value};
use crate::ops::numbers::{Precision, tensor_of};

/// A score of this or less has no weight beside an ordinary one.
pub(super) const HIDING: f64 = -1e4;
/// A score leaves no trace in a sum with this or less.
const SWALLOWING: f64 = -1e30;
/// A larger constant is not read.
pub(super) const MOST_ELEMENTS: u64 = 1 << 20;
/// How many values are looked at to find the range of a mask.
const MOST_VALUES: usize = 64;

#[derive(Clone, Copy)]
pub(super) enum Masking<'m> {
    /// `scores + mask`
    Added(Value<'m>),
    /// `Where(condition, scores, fill)`, or with its choices swapped.
    Filled { condition: Value<'m>, keeps_if_true: bool, fill: f64 },
}

impl<'m> Masking<'m> {
    /// What the node does to the scores in this slot.
    pub fn of(node: Node<'m>, slot: usize) -> Option<Self> {
        match (node.op(), slot) {
            (Op::Add, _) => Some(Masking::Added(node.input(1 - slot)?)),
            (Op::Where, 1 | 2) => {
                let fill = filling_number(node.input(3 - slot)?)?;
                Some(Masking::Filled { condition: node.input(0)?, keeps_if_true: slot == 1, fill })
            }
            _ => None,
        }
    }

    /// The tensor that tells the keys apart.
    pub fn operand(&self) -> Value<'m> {
        match *self {
            Masking::Added(mask) => mask,
            Masking::Filled { condition, .. } => condition,
        }
    }
}

/// Whether adding a mask can do what these steps do. A fill leaves nothing of the score that it replaces.
pub(super) fn can_be_added(masks: &[Masking], element: ElementType) -> bool {
    let lowest = Precision::of(element).map_or(SWALLOWING, |limits| -limits.largest);
    // Alone, a fill only has to hide its key: a lower one does the same, in a row that is all masked too.
    let highest_fill = if masks.len() == 1 { HIDING } else { SWALLOWING.max(lowest) };
    masks.iter().all(|mask| match *mask {
        Masking::Added(_) => true,
        Masking::Filled { fill, .. } => fill <= highest_fill,
    })
}

/// The one mask that stands for one or more steps, and never holds the lowest float.
pub(super) fn emit_additive(patch: &mut Patch, scores: &Scores, element: ElementType) -> Option<Wire> {
    let (masks, limits) = (scores.masks.as_slice(), Precision::of(element)?);
    let (lowest, nearly_one) = (-limits.largest, 1.0 - limits.epsilon / 2.0);
    let scalar =
        |patch: &mut Patch, number: f64| Some(patch.add_constant(tensor_of(element, &[], &[number])?));
    let choose = |patch: &mut Patch, condition: Value, keeps_if_true: bool, kept: Wire, fill: f64| {
        let fill = scalar(patch, fill)?;
        let [yes, no] = if keeps_if_true { [kept, fill] } else { [fill, kept] };
        let condition = scores.emit(patch, condition)?;
        Some(patch.add(Op::Where, [condition, yes, no], Attributes::default()))
    };

    let only_choice = match *masks {
        [Masking::Added(mask)] => zero_or_lowest(mask, lowest),
        [filled] => Some(filled),
        _ => None,
    };
    if let Some(Masking::Filled { condition, keeps_if_true, fill }) = only_choice {
        let zero = scalar(patch, 0.0)?;
        return choose(patch, condition, keeps_if_true, zero, fill.min(lowest) * nearly_one);
    }

    let mut sum = None;
    for &mask in masks {
        sum = Some(match (mask, sum) {
            (Masking::Added(mask), None) => scores.emit(patch, mask)?,
            (Masking::Added(mask), Some(sum)) => {
                let mask = scores.emit(patch, mask)?;
                patch.add(Op::Add, [sum, mask], Attributes::default())
            }
            (Masking::Filled { condition, keeps_if_true, fill }, _) => {
                let kept = sum.or_else(|| scalar(patch, 0.0))?;
                choose(patch, condition, keeps_if_true, kept, fill)?
            }
        });
    }
    let may_hold_lowest = match *masks {
        [Masking::Added(mask)] if choices_of(mask).is_some_and(|both| !both.contains(&lowest)) => false,
        _ => finite_range(masks, element).is_none_or(|range| range.low <= lowest),
    };
    if !may_hold_lowest {
        return sum;
    }
    let factor = scalar(patch, nearly_one)?;
    // Each layer may slice one mask to its own cache. The layers share the product if that comes first.
    if let [Masking::Added(mask)] = *masks
        && scores.merged.is_none()
        && mask.sole_reader().is_some()
        && let Some(slice) =
            mask.produced_by(Op::Slice).filter(|slice| slice.graph() == scores.nodes[0].graph())
    {
        let whole = patch.add(Op::Mul, [slice.input(0)?.into(), factor], Attributes::default());
        let limits = slice.inputs().skip(1).map(|input| input.map(Wire::from));
        return Some(patch.rebuild(slice, [Some(whole)].into_iter().chain(limits)).output(0));
    }
    Some(patch.add(Op::Mul, [sum?, factor], Attributes::default()))
}

/// The numbers in `Where(condition, a, b)`, if it takes its shape from the condition.
fn choices_of(mask: Value) -> Option<[f64; 2]> {
    let choice = mask.produced_by(Op::Where)?;
    if choice.input(0)?.shape()? != mask.shape()? {
        return None;
    }
    Some([filling_number(choice.input(1)?)?, filling_number(choice.input(2)?)?])
}

/// Adding `Where(condition, 0, lowest)` is filling with the lowest float.
fn zero_or_lowest(mask: Value<'_>, lowest: f64) -> Option<Masking<'_>> {
    let choices = choices_of(mask)?;
    let keeps_if_true = choices == [0.0, lowest];
    if !keeps_if_true && choices != [lowest, 0.0] {
        return None;
    }
    Some(Masking::Filled { condition: mask.producer()?.input(0)?, keeps_if_true, fill: lowest })
}

/// Bounds of all elements of a tensor.
#[derive(Clone, Copy)]
pub(super) struct Range {
    pub low: f64,
    pub high: f64,
}

impl Range {
    fn of(numbers: impl IntoIterator<Item = f64>) -> Option<Range> {
        let mut range = Range { low: f64::INFINITY, high: f64::NEG_INFINITY };
        for number in numbers {
            if !number.is_finite() {
                return None;
            }
            range = Range { low: range.low.min(number), high: range.high.max(number) };
        }
        (range.low <= range.high).then_some(range)
    }

    fn ends(self) -> [f64; 2] {
        [self.low, self.high]
    }

    fn joined(self, other: Range) -> Option<Range> {
        Range::of([self.low, self.high, other.low, other.high])
    }

    /// For an operation that is monotonic in each operand.
    fn combined(self, other: Range, operation: fn(f64, f64) -> f64) -> Option<Range> {
        Range::of(self.ends().into_iter().flat_map(|a| other.ends().map(|b| operation(a, b))))
    }

    fn within(self, element: ElementType) -> Option<Range> {
        let largest = Precision::of(element)?.largest;
        (-largest <= self.low && self.high <= largest).then_some(self)
    }
}

/// The range of what the steps make of scores of 0, if that is proved to be finite.
pub(super) fn finite_range(masks: &[Masking], element: ElementType) -> Option<Range> {
    let mut values_left = MOST_VALUES;
    masks.iter().try_fold(Range::of([0.0])?, |range, mask| match *mask {
        Masking::Added(mask) => {
            range.combined(range_of(mask, &mut values_left)?, |a, b| a + b)?.within(element)
        }
        Masking::Filled { fill, .. } => range.joined(Range::of([fill])?),
    })
}

fn range_of(value: Value, values_left: &mut usize) -> Option<Range> {
    *values_left = values_left.checked_sub(1)?;
    let element = value.element()?;
    if element == ElementType::Bool {
        return Range::of([0.0, 1.0]);
    }
    if element.is_integer() {
        return Range::of([i64::MIN as f64, u64::MAX as f64]);
    }
    if let Some(tensor) = value.constant() {
        return if tensor.count() <= MOST_ELEMENTS { Range::of(tensor.floats()?) } else { None };
    }
    let node = value.producer()?;
    let mut input = |slot| range_of(node.input(slot)?, values_left);
    let range = match node.op() {
        Op::ConstantOfShape => Range::of([filling_number(value)?]),
        Op::Add => input(0)?.combined(input(1)?, |a, b| a + b),
        Op::Sub => input(0)?.combined(input(1)?, |a, b| a - b),
        Op::Mul => input(0)?.combined(input(1)?, |a, b| a * b),
        Op::Where => input(1)?.joined(input(2)?),
        Op::Trilu => input(0)?.joined(Range::of([0.0])?),
        Op::Concat | Op::Max | Op::Min => {
            (1..node.inputs().len()).try_fold(input(0)?, |range, slot| range.joined(input(slot)?))
        }
        op if op == Op::Cast || picks_elements(op) => input(0),
        _ => None,
    };
    range?.within(element)
}
