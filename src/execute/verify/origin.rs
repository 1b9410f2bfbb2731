//! Traces a wrong output back to the first value that overflowed, or else to the first that differs.
//!
//! Both models run again, and values of the same name are compared. The search goes back from the output, and
//! stops at each value that agrees: an overflow that a `Tanh` has absorbed is no cause.

use rustc_hash::{FxHashMap, FxHashSet};

use super::compare::{Agreement, Tolerance, is_half};
use crate::execute::datum::Datum;
use crate::execute::machine::Load;
use crate::ir::{Model, Node, Tensor, Text, Use, Value, ValueId};

pub(super) struct Search<'m> {
    output: Value<'m>,
    tolerance: Tolerance,
    /// The names of all that the output is computed from.
    suspects: FxHashSet<&'m Text>,
    expected: FxHashMap<&'m Text, Datum>,
    /// The names of the original's values that are not finite either.
    excused: FxHashSet<Text>,
    verdicts: FxHashMap<ValueId, Agreement>,
    /// The values that agree but for rounding.
    sound: FxHashSet<ValueId>,
    infinite: FxHashSet<ValueId>,
    /// In the order of the run, each with the original's largest magnitude if that is known.
    overflows: Vec<(ValueId, Option<f64>)>,
}

impl<'m> Search<'m> {
    /// `output` is the rewritten model's.
    pub fn new(output: Value<'m>, tolerance: Tolerance) -> Self {
        let suspects = sources(output, |_| true).into_iter().map(Value::name).collect();
        let (expected, excused, verdicts, sound, infinite, overflows) = Default::default();
        Search { output, tolerance, suspects, expected, excused, verdicts, sound, infinite, overflows }
    }

    pub fn see_original(&mut self, value: Value, load: Load) {
        let Some(datum) = load() else { return };
        if datum.tensor().is_some_and(has_infinity) {
            self.excused.insert(value.name().clone());
        }
        if let Some(&name) = self.suspects.get(value.name()).filter(|_| value.graph().is_main()) {
            self.expected.insert(name, datum);
        }
    }

    pub fn see_rewritten(&mut self, value: Value, load: Load) {
        let Some(actual) = load() else { return };
        let expected = if value.graph().is_main() { self.expected.remove(value.name()) } else { None };
        if actual.tensor().is_some_and(has_infinity) && self.infinite.insert(value.id()) {
            let is_infinite =
                |read: Value| self.infinite.contains(&read.id()) || read.constant().is_some_and(has_infinity);
            let is_inherited = value.producer().is_none_or(|producer| {
                producer.has_subgraphs() || producer.inputs().flatten().any(is_infinite)
            });
            if is_half(value) && !is_inherited && !self.excused.contains(value.name()) {
                let floats = expected.as_ref().and_then(|expected| expected.tensor()?.floats());
                let peak = floats.map(|floats| floats.iter().fold(0.0, |most, it| it.abs().max(most)));
                self.overflows.push((value.id(), peak));
            }
        }
        let Some(expected) = expected else { return };
        let Ok(verdict) = self.tolerance.compare_inner(&expected, &actual) else { return };
        let is_close = |verdict: &Agreement| matches!(verdict, Agreement::Close(_));
        if is_close(&verdict)
            || self.tolerance.coarse().compare_inner(&expected, &actual).is_ok_and(|it| is_close(&it))
        {
            self.sound.insert(value.id());
        }
        self.verdicts.insert(value.id(), verdict);
    }

    /// A sentence that names the cause, if one was found.
    pub fn conclusion(&self) -> Option<String> {
        self.first_overflow().or_else(|| self.first_difference())
    }

    fn first_overflow(&self) -> Option<String> {
        if self.sound.contains(&self.output.id()) {
            return None;
        }
        let model: &Model = self.output.model();
        let unsound = sources(self.output, |value| !self.sound.contains(&value.id()));
        let makers: FxHashSet<_> = unsound.into_iter().filter_map(Value::producer).map(Node::id).collect();
        self.overflows.iter().find_map(|&(id, peak)| {
            let value = model.value(id);
            let producer = value.producer()?;
            let outermost = model.main().reader_of(Use::Input(producer.id(), 0))?;
            if !makers.contains(&outermost.id()) {
                return None;
            }
            let reach =
                peak.map(|peak| format!(": in the original it reaches {peak:.3e}")).unwrap_or_default();
            Some(format!(
                "The first value to overflow {} is {:?}, a result of {}{reach}",
                value.element()?,
                value.name(),
                producer.op_type()
            ))
        })
    }

    fn first_difference(&self) -> Option<String> {
        let unexplained = sources(self.output, |value| {
            !matches!(self.verdicts.get(&value.id()), Some(Agreement::Close(_)))
        });
        let differing = unexplained.into_iter().filter_map(|value| match self.verdicts.get(&value.id())? {
            Agreement::Differs(how) => Some((value, value.producer()?, how)),
            Agreement::Close(_) => None,
        });
        let (value, producer, how) = differing.min_by_key(|(_, producer, _)| producer.position())?;
        (value != self.output).then(|| {
            format!(
                "The first value to go wrong is {:?}, a result of {}, which {how}",
                value.name(),
                producer.op_type()
            )
        })
    }
}

fn has_infinity(tensor: &Tensor) -> bool {
    crate::ops::floats::singles(tensor).is_some_and(|floats| floats.iter().any(|it| it.is_infinite()))
}

/// The value and those that it is computed from, as far back as `is_followed` allows.
fn sources<'m>(value: Value<'m>, is_followed: impl Fn(Value) -> bool) -> Vec<Value<'m>> {
    let (mut found, mut seen, mut done) = (vec![value], FxHashSet::default(), 0);
    while let Some(&next) = found.get(done) {
        let reads = next
            .producer()
            .filter(|producer| seen.insert(producer.id()))
            .into_iter()
            .flat_map(|node| node.reads());
        found.extend(reads.filter(|&read| is_followed(read)));
        done += 1;
    }
    found
}
