//! Finds the sizes of a `Reshape` that are other than inferred when an axis is empty.
//!
//! A 0 in a target copies the input's size, so a computed size means something else once it is 0:
//!
//! ```text
//! Reshape(x[b*s, 768], [b, s, 768])    b > 0, s > 0    [b, s, 768], as inferred
//!                                      b > 0, s = 0    fails
//!                                      b = 0, s > 0    [0, s, 768], as inferred
//!                                      b = 0, s = 0    [0, 768, 768]
//! ```
//!
//! So the shape rule is tried in each such case. A case that differs does not count if the model cannot
//! finish in it, which inference of the whole model under that case shows. That is usual: here the next
//! `Add` would meet `[0, 0, 768]`.

use super::strict::Strict;
use super::walk::Walk;
use super::without_own_axes;
use crate::ir::{Contents, Dim, Facts, Graph, Model, Op, Symbol, Type};
use crate::ops::{self, Call};

/// With more sizes in one `Reshape`, its cases are not tried, and all is in doubt.
const MOST_SIZES: usize = 5;
/// How often the whole model is inferred, at most.
const MOST_TRIALS: usize = 16;

/// Which sizes are 0, and which are more. Namesakes go by their name.
#[derive(Clone, PartialEq)]
pub(super) struct Case {
    zero: Vec<Symbol>,
    positive: Vec<Symbol>,
}

impl Case {
    fn apply(&self, dim: &Dim) -> Dim {
        dim.substitute(&|symbol| {
            let named = by_name(symbol);
            if self.zero.contains(&named) {
                return Some(0.into());
            }
            self.positive.contains(&named).then(|| Dim::from(symbol.clone()) + 1)
        })
    }

    fn apply_to(&self, facts: &Facts) -> Facts {
        let mut facts = facts.clone();
        for size in facts.ty.inner_shape_mut().into_iter().flatten().flatten() {
            *size = self.apply(size).as_size();
        }
        if let Contents::Symbolic(elements) = &mut facts.contents {
            *elements = elements.iter().map(|element| self.apply(element)).collect();
        }
        facts
    }

    /// Whether this case says all that `other` does.
    fn implies(&self, other: &Case) -> bool {
        let has_all = |own: &[Symbol], others: &[Symbol]| others.iter().all(|symbol| own.contains(symbol));
        has_all(&self.zero, &other.zero) && has_all(&self.positive, &other.positive)
    }

    fn inputs_of(&self, call: &Call) -> Vec<Option<Facts>> {
        call.inputs.iter().map(|input| Some(self.apply_to((*input)?))).collect()
    }

    fn makes_fail(&self, call: &Call) -> bool {
        let inputs = self.inputs_of(call);
        ops::infer(&call.with_inputs(inputs.iter().map(Option::as_ref))).is_err()
    }

    /// Whether some node of the main graph fails in this case.
    fn is_impossible(&self, model: &Model) -> bool {
        let strict = Strict::default();
        let mut walk = Walk::new(Some(&strict)).finding_failures();
        for input in model.main().inputs() {
            walk.assume(input, self.apply_to(input.facts()));
        }
        model.main().nodes().any(|node| {
            walk.visit(node);
            walk.take_failures().iter().any(|failure| failure.guard.is_none())
        })
    }
}

fn by_name(symbol: &Symbol) -> Symbol {
    match symbol {
        Symbol::Namesake(..) => Dim::from(symbol.clone()).by_names().symbol().unwrap_or(symbol).clone(),
        _ => symbol.clone(),
    }
}

/// Cases in which the model fails. Only those are tried in which some `Reshape` fails or differs.
pub(super) fn impossible_cases(model: &Model) -> Vec<Case> {
    let input_sizes = model.main().inputs().filter_map(|input| input.shape()).flatten();
    let input_sizes: Vec<Symbol> = input_sizes.filter_map(Dim::symbol).map(by_name).collect();
    if input_sizes.is_empty() {
        return Vec::new();
    }
    let (mut tried, mut impossible) = (Vec::new(), cases_without_a_rest(model, &input_sizes));
    let nodes = model.main().with_subgraphs().into_iter().flat_map(Graph::nodes);
    for reshape in nodes.filter(|node| node.op() == Op::Reshape) {
        let Some(output) = reshape.output(0) else { continue };
        let result = without_own_axes(output);
        for (mut case, _) in
            differing_cases(&Call::of(reshape), result.shape().unwrap_or_default(), &impossible)
        {
            case.zero.retain(|symbol| input_sizes.contains(symbol));
            case.positive.retain(|symbol| input_sizes.contains(symbol));
            if case.zero.is_empty() || tried.contains(&case) || tried.len() == MOST_TRIALS {
                continue;
            }
            if case.is_impossible(model) {
                impossible.push(case.clone());
            }
            tried.push(case);
        }
    }
    impossible
}

/// A -1 has no answer beside a size of 0, so such a `Reshape` rules out that this size is 0.
fn cases_without_a_rest(model: &Model, input_sizes: &[Symbol]) -> Vec<Case> {
    let mut impossible = Vec::new();
    for node in model.main().nodes().filter(|node| node.op() == Op::Reshape) {
        let reshape = Call::of(node);
        let target = reshape.partly_known_list("shape").unwrap_or_default();
        if !target.contains(&Dim::from(-1)) {
            continue;
        }
        let copied = reshape.shape(0).into_iter().flatten().zip(&target);
        for (own, _) in copied.filter(|(own, asked)| **asked == 0 || own.by_names() == asked.by_names()) {
            let Some(size) = own.symbol().map(by_name) else { continue };
            let case = Case { zero: vec![size], positive: Vec::new() };
            let is_new = input_sizes.contains(&case.zero[0]) && !impossible.contains(&case);
            if is_new && case.makes_fail(&reshape) {
                impossible.push(case);
            }
        }
    }
    impossible
}

/// The axes of a `Reshape` whose size is not that of `result` in some case that is possible.
pub(super) fn doubtful_axes(reshape: &Call, result: &[Dim], impossible: &[Case]) -> Vec<usize> {
    differing_cases(reshape, result, impossible).into_iter().flat_map(|(_, axes)| axes).collect()
}

fn differing_cases(reshape: &Call, result: &[Dim], impossible: &[Case]) -> Vec<(Case, Vec<usize>)> {
    let undecided = undecided_axes(reshape);
    if undecided.is_empty() {
        return Vec::new();
    }
    let target = reshape.partly_known_list("shape").unwrap_or_default();
    let sizes = reshape.shape(0).into_iter().flatten().chain(&target);
    let mut symbols: Vec<Symbol> = sizes.flat_map(Dim::symbols).map(by_name).collect();
    symbols.sort();
    symbols.dedup();
    if symbols.len() > MOST_SIZES {
        return vec![(Case { zero: Vec::new(), positive: Vec::new() }, undecided)];
    }
    let case_of = |zeros: u32| {
        let those = |bit| (0..).zip(&symbols).filter(move |(index, _)| zeros >> index & 1 == bit);
        let [positive, zero] = [0, 1].map(|bit| those(bit).map(|(_, symbol)| symbol.clone()).collect());
        Case { zero, positive }
    };
    let cases = (0..1 << symbols.len()).map(case_of);
    let possible = cases.filter(|case| !impossible.iter().any(|other| case.implies(other)));
    let with_axes = possible.map(|case| {
        let axes = differing_axes(reshape, result, &case);
        (case, axes)
    });
    with_axes.filter(|(_, axes)| !axes.is_empty()).collect()
}

fn differing_axes(reshape: &Call, result: &[Dim], case: &Case) -> Vec<usize> {
    let inputs = case.inputs_of(reshape);
    let reshape = reshape.with_inputs(inputs.iter().map(Option::as_ref));
    let Ok(outputs) = ops::infer(&reshape) else { return Vec::new() };
    let Some(Facts { ty: Type::Tensor { shape: Some(in_case), .. }, .. }) = outputs.first() else {
        return Vec::new();
    };
    let undecided = undecided_axes(&reshape);
    let differs = |axis: usize| undecided.contains(&axis) || in_case[axis] != case.apply(&result[axis]);
    (0..result.len().min(in_case.len())).filter(|&axis| !result[axis].is_unknown() && differs(axis)).collect()
}

/// The axes whose size depends on whether an element of the target is 0, where that is not known.
fn undecided_axes(reshape: &Call) -> Vec<usize> {
    let Some(target) = reshape.partly_known_list("shape") else { return Vec::new() };
    let (input, allows_zero) = (reshape.shape(0), reshape.flag("allowzero"));
    let axes = 0..target.len();
    let is_rest =
        |axis: usize| target[axis] == -1 || target[axis].known().is_none() && !target[axis].is_at_least(0);
    let may_be_zero = |size: &Dim| size.known().is_none() && !size.is_unknown() && !size.is_at_least(1);
    let may_copy_other = |&axis: &usize| {
        let copies_other = input.is_none_or(|input| input.get(axis).is_some_and(|own| *own != target[axis]));
        !allows_zero && may_be_zero(&target[axis]) && copies_other
    };
    let mut undecided: Vec<usize> = axes.clone().filter(may_copy_other).collect();
    // The rest is the input's size over the other sizes. Without `allowzero`, a -1 fails if those give 0.
    let size = |axis: usize| match input.and_then(|input| input.get(axis)) {
        Some(copied) if target[axis] == 0 && !allows_zero => copied,
        _ => &target[axis],
    };
    let divisor_may_be_zero = axes.clone().any(|axis| !is_rest(axis) && may_be_zero(size(axis)));
    let has_rest_beside_zero = divisor_may_be_zero && (allows_zero || target.iter().all(|size| *size != -1));
    if has_rest_beside_zero || !undecided.is_empty() {
        undecided.extend(axes.filter(|&axis| is_rest(axis)));
    }
    undecided
}
