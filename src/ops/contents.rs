//! Follows the contents of small tensors, as numbers or as expressions of dimensions.

use super::Call;
use super::info::{Kernel, OpInfo, Slots};
use super::kernels::{self, Wanted};
use super::shapes::create::shape_range;
use crate::ir::{Contents, Dim, ElementType, Facts, Op, Tensor, Type, strided};

/// Results with more elements are left to the `fold` pass.
const LARGEST_RESULT: u64 = 64;
/// Inference reads no constant with more elements.
pub(super) const LARGEST_OPERAND: u64 = 1024;

#[derive(Clone, Copy)]
pub(super) enum Propagation {
    /// Each output element is an element of one of these inputs, and the kernel says which.
    Moves(Slots),
    /// Each output element follows from the elements at its own, broadcast, index.
    Each(fn(&Call, &[&Dim]) -> Option<Dim>),
    Whole(fn(&Call, &Wanted) -> Option<Vec<Dim>>),
}

pub(super) fn with_contents(info: &OpInfo, call: &Call, types: Vec<Type>) -> Vec<Facts> {
    let is_small = |ty: &Type| count(ty).is_some_and(|count| count <= LARGEST_RESULT);
    let known = if call.op == Op::DeviceCopy {
        let copied =
            |input: &Option<&Facts>| input.filter(|facts| is_small(&facts.ty)).map(|it| it.contents.clone());
        Some(call.inputs.iter().map(|input| copied(input).unwrap_or_default()).collect())
    } else if call.op == Op::Constant || types.iter().all(is_small) {
        computed(info, call, &types).or_else(|| followed(info, call, &types))
    } else {
        None
    };
    let mut contents = known.into_iter().flatten();
    types.into_iter().map(|ty| Facts { ty, contents: contents.next().unwrap_or_default() }).collect()
}

fn count(ty: &Type) -> Option<u64> {
    ty.shape()?.iter().try_fold(1u64, |count, dim| count.checked_mul(dim.size()?))
}

fn computed(info: &OpInfo, call: &Call, types: &[Type]) -> Option<Vec<Contents>> {
    let is_small = |facts: &&Facts| facts.constant().is_some_and(|tensor| tensor.count() <= LARGEST_OPERAND);
    let kernel = info.kernel?;
    if !call.inputs.iter().flatten().all(is_small) {
        return None;
    }
    let results = kernels::run(kernel, call, types, u64::MAX)?;
    // A last bit that runtimes may round otherwise is no fact.
    super::runtimes_agree_on(call, &results).then(|| results.into_iter().map(Contents::Constant).collect())
}

fn followed(info: &OpInfo, call: &Call, types: &[Type]) -> Option<Vec<Contents>> {
    let follow = info.propagation?;
    if !types.iter().all(|ty| ty.element().is_some_and(is_exact)) {
        return None;
    }
    let wanted: Vec<Wanted> = types.iter().map(Wanted::of).collect::<Option<_>>()?;
    let outputs = match follow {
        Propagation::Moves(slots) => moved(info.kernel?, slots, call, &wanted)?,
        Propagation::Each(rule) => vec![each(rule, call, wanted.first()?)?],
        Propagation::Whole(rule) => vec![rule(call, wanted.first()?)?],
    };
    Some(outputs.into_iter().zip(&wanted).map(|(elements, wanted)| contents(elements, wanted)).collect())
}

fn is_exact(element: ElementType) -> bool {
    element.is_integer() || element == ElementType::Bool
}

/// An element that would wrap in the output's type becomes unknown.
fn contents(mut elements: Vec<Dim>, wanted: &Wanted) -> Contents {
    let holds = |number: i64| kernels::holds(wanted.element, number.into());
    for element in &mut elements {
        let fits = match (element.known(), wanted.element) {
            (Some(number), _) => holds(number),
            (None, ElementType::Int64) => true,
            (None, ElementType::Int32) => element.substitute(&|_| Some(1.into())).known().is_none_or(holds),
            (None, _) => false,
        };
        if !fits {
            *element = Dim::UNKNOWN;
        }
    }
    match elements.iter().map(|element| element.known().map(i128::from)).collect::<Option<Vec<_>>>() {
        _ if elements.len() != wanted.count() => Contents::Unknown,
        Some(numbers) => wanted.of_numbers(&numbers).map_or(Contents::Unknown, Contents::Constant),
        None if elements.iter().all(Dim::is_unknown) => Contents::Unknown,
        None => Contents::Symbolic(elements.into()),
    }
}

/// The elements of a small integer or boolean input, of which any may be unknown.
fn operand(call: &Call, slot: usize) -> Option<Vec<Dim>> {
    let facts = call.input(slot).filter(|facts| facts.ty.element().is_some_and(is_exact))?;
    let count = count(&facts.ty).filter(|&count| count <= LARGEST_OPERAND)? as usize;
    Some(facts.elements().filter(|known| known.len() == count).unwrap_or_else(|| vec![Dim::UNKNOWN; count]))
}

/// Runs the kernel on the elements' numbers in place of the elements.
fn moved(kernel: Kernel, slots: Slots, call: &Call, wanted: &[Wanted]) -> Option<Vec<Vec<Dim>>> {
    if call.attributes.string("reduction").is_some_and(|reduction| reduction != "none") {
        return None;
    }
    let (mut pool, mut stand_ins) = (Vec::new(), Vec::new());
    for slot in (0..call.inputs.len()).filter(|&slot| slots.contains(slot)) {
        let first = pool.len() as i64;
        pool.extend(operand(call, slot)?);
        let numbers =
            Tensor::new(&call.input(slot)?.ty.fixed_shape()?, (first..pool.len() as i64).collect())?;
        stand_ins.push((slot, Facts::from(numbers)));
    }
    let mut numbered = call.with_inputs(call.inputs.iter().copied());
    for (slot, facts) in &stand_ins {
        numbered.inputs[*slot] = Some(facts);
    }
    let types: Vec<Type> =
        wanted.iter().map(|wanted| Type::fixed(ElementType::Int64, &wanted.dims)).collect();
    let pick =
        |numbers: &Tensor| numbers.ints()?.iter().map(|&number| pool.get(number as usize).cloned()).collect();
    kernels::run(kernel, &numbered, &types, u64::MAX)?.iter().map(pick).collect()
}

fn each(rule: fn(&Call, &[&Dim]) -> Option<Dim>, call: &Call, wanted: &Wanted) -> Option<Vec<Dim>> {
    let spread = |slot: usize| {
        let elements = operand(call, slot)?;
        let places = strided::broadcast_places(&call.input(slot)?.ty.fixed_shape()?, &wanted.dims)?;
        places.into_iter().map(|place| elements.get(place).cloned()).collect::<Option<Vec<Dim>>>()
    };
    let operands: Vec<Vec<Dim>> = (0..call.inputs.len()).map(spread).collect::<Option<_>>()?;
    let at = |index: usize| rule(call, &operands.iter().map(|operand| &operand[index]).collect::<Vec<_>>());
    Some((0..wanted.count()).map(|index| at(index).unwrap_or(Dim::UNKNOWN)).collect())
}

pub(super) fn shape(call: &Call, _: &Wanted) -> Option<Vec<Dim>> {
    let shape = call.shape(0)?;
    Some(shape[shape_range(call, shape.len())].to_vec())
}

pub(super) fn size(call: &Call, _: &Wanted) -> Option<Vec<Dim>> {
    Some(vec![call.input(0)?.ty.count()?.as_size()])
}

pub(super) fn cast(call: &Call, wanted: &Wanted) -> Option<Vec<Dim>> {
    let elements = operand(call, 0)?;
    if wanted.element != ElementType::Bool {
        return Some(elements);
    }
    let truth = |element: &Dim| are_equal(element, &0.into()).map_or(Dim::UNKNOWN, |is_zero| bit(!is_zero));
    Some(elements.iter().map(truth).collect())
}

pub(super) fn clip(call: &Call, _: &Wanted) -> Option<Vec<Dim>> {
    let limit = |slot: usize, default: i64| call.input(slot).map_or(default.into(), |_| call.scalar(slot));
    let (low, high) = (limit(1, i64::MIN), limit(2, i64::MAX));
    Some(operand(call, 0)?.iter().map(|element| element.max(&low).min(&high)).collect())
}

/// A reduction of all elements to one.
pub(super) fn reduce(call: &Call, wanted: &Wanted) -> Option<Vec<Dim>> {
    let elements = operand(call, 0).filter(|_| wanted.count() == 1)?;
    let op = match call.op {
        Op::ReduceMax => Op::Max,
        Op::ReduceMin => Op::Min,
        Op::ReduceProd => Op::Mul,
        _ => Op::Add,
    };
    Some(vec![arithmetic(&Call { op, ..call.clone() }, &elements.iter().collect::<Vec<_>>())?])
}

pub(super) fn unary(call: &Call, operands: &[&Dim]) -> Option<Dim> {
    let &[x] = operands else { return None };
    Some(match call.op {
        Op::Neg => x * -1,
        Op::Abs if x.is_at_least(0) => x.clone(),
        Op::Abs => x.max(&(x * -1)),
        Op::Not => Dim::from(1) - x,
        Op::Relu => x.max(&0.into()),
        _ => x.max(&(-1).into()).min(&1.into()),
    })
}

pub(super) fn arithmetic(call: &Call, operands: &[&Dim]) -> Option<Dim> {
    let (&first, rest) = operands.split_first()?;
    rest.iter().try_fold(first.clone(), |a, &b| {
        let are_sizes = a.is_at_least(0) && b.is_at_least(0);
        let result = match call.op {
            Op::Add | Op::Sum => a + b,
            Op::Sub => return Some(a - b),
            Op::Mul => a * b,
            Op::Div => truncated(&a, b)?,
            Op::Mod if call.flag("fmod") => &a - truncated(&a, b)? * b,
            Op::Mod if b.is_at_least(0) => (&a - a.floor_div(b) * b).as_size(),
            Op::Mod => &a - a.floor_div(b) * b,
            Op::Max => a.max(b),
            Op::Min => a.min(b),
            Op::And if a == 0 || *b == 0 => bit(false),
            Op::Or if a == 1 || *b == 1 => bit(true),
            Op::And => bit(a.known()? & b.known()? != 0),
            Op::Or => bit(a.known()? | b.known()? != 0),
            _ => bit(a.known()? != b.known()?),
        };
        Some(if are_sizes { result.as_size() } else { result })
    })
}

/// The quotient, rounded towards zero.
fn truncated(a: &Dim, b: &Dim) -> Option<Dim> {
    let floor = a.floor_div(b);
    if &floor * b == *a || a.is_at_least(0) && b.is_at_least(0) {
        return Some(floor);
    }
    let zero = Dim::from(0);
    let is_nearer_zero =
        |limit: i64| a.remainder_range().is_some_and(|it| -limit < *it.start() && *it.end() < limit);
    match b.known() {
        Some(limit) if limit > 0 && is_nearer_zero(limit) => Some(zero),
        Some(..0) => Some(truncated(a, &(b * -1))? * -1),
        _ => b.is_at_least(0).then(|| a.max(&zero).floor_div(b) - (a * -1).max(&zero).floor_div(b)),
    }
}

pub(super) fn compare(call: &Call, operands: &[&Dim]) -> Option<Dim> {
    let &[a, b] = operands else { return None };
    let truth = match call.op {
        Op::Less => is_less(a, b)?,
        Op::Greater => is_less(b, a)?,
        Op::LessOrEqual => !is_less(b, a)?,
        Op::GreaterOrEqual => !is_less(a, b)?,
        _ => are_equal(a, b)?,
    };
    Some(bit(truth))
}

pub(super) fn select(_: &Call, operands: &[&Dim]) -> Option<Dim> {
    let &[condition, chosen, other] = operands else { return None };
    match condition.known() {
        Some(0) => Some(other.clone()),
        Some(_) => Some(chosen.clone()),
        None => None,
    }
}

fn is_less(a: &Dim, b: &Dim) -> Option<bool> {
    if b.is_at_most(a) { Some(false) } else { (a + 1).is_at_most(b).then_some(true) }
}

fn are_equal(a: &Dim, b: &Dim) -> Option<bool> {
    if a == b { Some(true) } else { [is_less(a, b), is_less(b, a)].contains(&Some(true)).then_some(false) }
}

fn bit(truth: bool) -> Dim {
    i64::from(truth).into()
}
