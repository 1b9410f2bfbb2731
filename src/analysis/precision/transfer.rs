//! What each operator does to the estimates of its operands.

use super::Reason;
use super::estimate::{Estimate, LONG, NORMALIZED, ORDINARY, Origin, UNBOUNDED, half};
use crate::ir::{Dim, ElementType, Node, Op, Value};
use crate::ops::{self, Call};

/// The square of a small but ordinary number.
const SMALL_SQUARE: f64 = 1e-8;
/// A product of no more terms scales and mixes coordinates, and is no layer.
const MOST_TERMS_OF_COORDINATES: i64 = 4;
/// A scale from here on overflows on typical values too, and not only on the largest.
const GROSS_SCALE: f64 = 4096.0;

/// The estimate for the node's `float` outputs. `operand` gives that of an input, if it is a `float`.
pub(super) fn result(node: Node, operand: &dyn Fn(usize) -> Option<Estimate>) -> Estimate {
    use Op::*;
    let floats = || (0..node.inputs().len()).filter_map(operand);
    let all = floats().reduce(Estimate::joined).unwrap_or(Estimate::ordinary(Origin::Inputs));
    let origin = all.origin;
    let at = |slot| operand(slot).unwrap_or(Estimate::ordinary(Origin::Layers));
    let first = at(0);
    let derived = Estimate { extent: None, base: None, is_mask: false, ..first };
    let unbounded = |cause| Estimate::up_to(UNBOUNDED, origin).because(cause);
    match node.op() {
        Cast | CastLike => operand(0).unwrap_or_else(|| converted(node.input(0))),
        Range => Estimate::up_to(LONG, Origin::Inputs).because(Reason::Position),
        ConstantOfShape => {
            let filler = node.attributes().tensor("value").and_then(ops::floats::extent);
            filler.map_or(Estimate::up_to(0.0, Origin::Constants), Estimate::of_constant)
        }
        Gather
            if first.extent.is_some() && !first.is_mask && node.input(0).and_then(Value::rank) > Some(1) =>
        {
            Estimate { origin: Origin::Layers, ..derived }
        }
        Add | Sub | Sum | Mean => sum(node, all, &Vec::from_iter(floats())),
        Max | Min | Clip => limited(node, operand).unwrap_or(all),
        Mul => product(first, at(1)),
        Div => quotient(first, at(1)),
        Reciprocal => unbounded(Reason::Inverse),
        Pow => match operand(1)
            .and_then(|it| it.uniform())
            .or_else(|| ops::numbers::only_number(node.input(1)?.constant()?))
        {
            Some(exponent) if exponent < 0.0 => unbounded(Reason::Inverse),
            Some(exponent) if exponent > 1.0 => power(first, first.size.powf(exponent)),
            Some(exponent) => root(derived, exponent),
            None => unbounded(Reason::Exponential),
        },
        Sqrt => root(derived, 0.5),
        Abs | Neg => Estimate { base: first.base, ..derived },
        Exp | Expm1 | Sinh | Cosh | Tan => unbounded(Reason::Exponential),
        ReduceProd | CumProd | Det => unbounded(Reason::LongSum),
        ReduceSum | ReduceL1 | CumSum => long_sum(derived, terms(node)),
        ReduceSumSquare => long_sum(power(derived, first.size.powi(2)), terms(node)),
        ReduceL2 => root(long_sum(power(derived, first.size.powi(2)), terms(node)), 0.5),
        Log | Log1p | ReduceLogSum => Estimate::up_to(UNBOUNDED.ln(), origin),
        Sigmoid | HardSigmoid | Tanh | Erf | Softsign | Sign | Sin | Cos | Softmax | Hardmax => {
            Estimate::up_to(1.0, origin)
        }
        LpNormalization | MeanVarianceNormalization => Estimate::up_to(NORMALIZED, origin),
        BatchNormalization
        | GroupNormalization
        | InstanceNormalization
        | LayerNormalization
        | RMSNormalization => Estimate::ordinary(origin),
        Attention => floats().take(3).reduce(layer).unwrap_or(all),
        GRU
        | LSTM
        | RNN
        | DFT
        | STFT
        | DequantizeLinear
        | DequantizePacked
        | DynamicQuantizeLinear
        | Other => Estimate::ordinary(Origin::Layers),
        Conv | ConvTranspose | Gemm if operand(2).is_some_and(|bias| bias.size > ORDINARY) => {
            let keeps_sign = node.attributes().float("beta").is_none_or(|beta| beta == 1.0);
            let biased = layer(first, at(1)).joined(at(2));
            Estimate { is_mask: biased.is_mask && keeps_sign, ..biased }
        }
        MatMul | Gemm | Einsum if is_with_own_transpose(node) => power(derived, first.size.powi(2)),
        _ if mixes_coordinates(node) => {
            Estimate { base: None, ..product(first, Estimate { base: None, ..at(1) }) }
        }
        op if ops::multiplies(op) => layer(first, at(1)),
        Resize | Upsample | GridSample | RoiAlign | MaxRoiPool | Dropout => derived,
        op if ops::only_moves(op) && floats().count() == 1 && !matches!(op, Pad | Trilu) => {
            Estimate { base: None, ..all }
        }
        op => Estimate {
            extent: None,
            base: None,
            is_mask: all.is_mask && (op == Where || ops::only_moves(op)),
            ..all
        },
    }
}

/// A `float` that is made of another type.
fn converted(mut source: Option<Value>) -> Estimate {
    /// Exporters put a few casts and reshapes between a condition and its float.
    const MOST_STEPS: usize = 8;
    for _ in 0..MOST_STEPS {
        let Some(value) = source else { break };
        match value.element() {
            Some(ElementType::Bool) => return Estimate::up_to(1.0, Origin::Inputs),
            Some(ElementType::Double) => return Estimate::ordinary(Origin::Inputs),
            Some(element) if element.is_float() => return Estimate::ordinary(Origin::Layers),
            Some(element) if element.bits() <= Some(8) => return Estimate::up_to(255.0, Origin::Inputs),
            _ => {}
        }
        let Some(producer) = value.producer() else { break };
        if ops::multiplies(producer.op()) {
            return Estimate::up_to(LONG, Origin::Inputs).because(Reason::Quantized);
        }
        let keeps_numbers = match producer.op() {
            Op::Cast => producer.input(0).and_then(Value::element).is_some_and(|from| !from.is_float()),
            op => matches!(
                op,
                Op::Expand
                    | Op::Gather
                    | Op::Reshape
                    | Op::Slice
                    | Op::Squeeze
                    | Op::Transpose
                    | Op::Unsqueeze
            ),
        };
        source = if keeps_numbers { producer.input(0) } else { None };
    }
    Estimate::up_to(LONG, Origin::Inputs).because(Reason::Position)
}

/// Ordinary terms do not grow by adding, or every residual stream would seem to overflow. Large ones do.
fn sum(node: Node, all: Estimate, terms: &[Estimate]) -> Estimate {
    let large = terms.iter().map(|term| term.size).filter(|&size| size > half().largest / 8.0);
    let mut bases = terms.iter().filter(|term| term.extent.is_none()).map(|term| term.base);
    let base = bases.next().flatten().filter(|&base| bases.all(|other| other == Some(base)));
    let total = Estimate {
        size: all.size.max(large.sum()).min(UNBOUNDED),
        is_mask: all.is_mask && !(node.op() == Op::Sub && terms.last().is_some_and(|term| term.is_mask)),
        base,
        extent: None,
        ..all
    };
    terms.iter().fold(total, with_epsilon)
}

/// A tiny number that is added or is a floor must survive until something divides by it.
fn with_epsilon(result: Estimate, operand: &Estimate) -> Estimate {
    match operand.uniform().map(f64::abs) {
        Some(epsilon) if epsilon > 0.0 && epsilon < half().least_normal => {
            let result = Estimate { fine: epsilon, ..result };
            if result.size > half().largest { result } else { result.because(Reason::Epsilon) }
        }
        _ => result,
    }
}

/// Whether this operand of a `Clip`, `Max` or `Min` lies so far out that it limits no ordinary value.
pub(super) fn is_idle_limit(node: Node, slot: usize, operand: &Estimate) -> bool {
    let Some(limit) = operand.uniform().filter(|limit| limit.abs() > half().largest) else { return false };
    match (node.op(), slot) {
        (Op::Max, _) | (Op::Clip, 1) => limit < 0.0,
        (Op::Min, _) | (Op::Clip, 2) => limit > 0.0,
        _ => false,
    }
}

fn limited(node: Node, operand: &dyn Fn(usize) -> Option<Estimate>) -> Option<Estimate> {
    let operands = (0..node.inputs().len()).filter_map(|slot| Some((slot, operand(slot)?)));
    let binding: Vec<Estimate> =
        operands.filter(|(slot, it)| !is_idle_limit(node, *slot, it)).map(|(_, it)| it).collect();
    let mut all = binding.iter().copied().reduce(Estimate::joined)?;
    let limit = |slot| ops::numbers::only_number(node.input(slot)?.constant()?);
    if let (Op::Clip, Some(low), Some(high)) = (node.op(), limit(1), limit(2)) {
        all.size = all.size.min(low.abs().max(high.abs()));
    }
    Some(binding.iter().fold(Estimate { extent: None, base: None, ..all }, with_epsilon))
}

fn product(a: Estimate, b: Estimate) -> Estimate {
    let origin = a.origin.max(b.origin);
    for (one, other) in [(a, b), (b, a)] {
        if one.is_mask && other.origin < Origin::Layers && other.extent.is_none() {
            return Estimate { origin, extent: None, base: None, ..one };
        }
    }
    for (one, other) in [(a, b), (b, a)] {
        if let Some(factors) = one.extent {
            let scaled = other.scaled(factors.peak(), factors.peak());
            return Estimate { origin, is_mask: other.is_mask && factors.low >= 0.0, ..scaled };
        }
    }
    if a.base.is_some() && a.base == b.base {
        return power(a, a.size * b.size);
    }
    for (one, other) in [(a, b), (b, a)] {
        match one.cause.filter(|_| !one.fits_half() && !one.is_remote) {
            Some(Reason::Inverse) => return Estimate::up_to(NORMALIZED, origin),
            // An activation times an integer is most often one that is masked, or a quantized one that is scaled.
            Some(Reason::Position | Reason::Quantized)
                if other.origin == Origin::Layers && other.fits_half() =>
            {
                return Estimate::ordinary(origin);
            }
            _ => {}
        }
    }
    let telling = if a.fits_half() { b } else { a };
    let is_remote =
        telling.is_remote || telling.cause == Some(Reason::Exponential) && a.fits_half() != b.fits_half();
    let size = (a.size * b.size).min(a.size.max(b.size));
    Estimate {
        size,
        fine: a.fine.min(b.fine),
        origin,
        is_remote,
        is_mask: false,
        extent: None,
        base: None,
        ..telling
    }
}

fn quotient(dividend: Estimate, divisor: Estimate) -> Estimate {
    let origin = dividend.origin.max(divisor.origin);
    match divisor.extent.filter(|extent| extent.peak() > 0.0) {
        Some(extent) => {
            let scaled = dividend.scaled(1.0 / extent.least, 1.0 / extent.least);
            Estimate { is_mask: dividend.is_mask && extent.low > 0.0, ..scaled }
        }
        None if dividend.extent.is_some() => Estimate::up_to(UNBOUNDED, origin).because(Reason::Inverse),
        None => Estimate::up_to(NORMALIZED, origin),
    }
}

fn power(base: Estimate, size: f64) -> Estimate {
    let fine = base.fine.min(SMALL_SQUARE);
    Estimate { size: size.min(UNBOUNDED), fine, extent: None, is_mask: false, ..base }.because(Reason::Square)
}

fn root(of: Estimate, exponent: f64) -> Estimate {
    Estimate { size: of.size.powf(exponent), fine: of.fine.powf(exponent), ..of }
}

fn long_sum(of: Estimate, terms: f64) -> Estimate {
    let total =
        Estimate { size: (of.size * terms).min(UNBOUNDED), fine: of.fine * terms.sqrt(), base: None, ..of };
    if of.fits_half() && !total.fits_half() { total.because(Reason::LongSum) } else { total }
}

/// How many elements a reduction or a running sum adds up.
fn terms(node: Node) -> f64 {
    let count = || {
        let (input, output) = (node.input(0)?.shape()?, node.output(0)?.shape()?);
        if node.op() == Op::CumSum {
            let axis = ops::axis_in(*node.input(1)?.ints()?.first()?, input.len())?;
            return Some(input[axis].size()? as f64);
        }
        let open = |shape: &[Dim]| shape.iter().filter(|size| size.size().is_none()).count();
        let fixed = |shape: &[Dim]| {
            shape.iter().filter_map(Dim::size).map(|size| size.max(1) as f64).product::<f64>()
        };
        (open(input) == open(output)).then(|| fixed(input) / fixed(output))
    };
    count().unwrap_or(LONG)
}

/// Whether the node multiplies a matrix by its transpose, so that it sums squares.
fn is_with_own_transpose(node: Node) -> bool {
    let Some((a, b)) = node.input(0).zip(node.input(1)) else { return false };
    let is_turned =
        |one: Value, other| one.produced_by(Op::Transpose).is_some_and(|it| it.input(0) == Some(other));
    let call = Call::of(node);
    let turns_one = node.op() == Op::Einsum || call.flag("transA") != call.flag("transB");
    is_turned(a, b) || is_turned(b, a) || a == b && turns_one
}

/// Whether the node is a product of very few terms, such as positions times frequencies.
pub(super) fn mixes_coordinates(node: Node) -> bool {
    let is_short = || {
        let result = node.output(0)?.ty();
        let (products, count) = (ops::arithmetic(&Call::of(node), Some(result))?, result.count()?);
        Some((1..=MOST_TERMS_OF_COORDINATES).any(|terms| products == &count * terms))
    };
    matches!(node.op(), Op::MatMul | Op::Gemm | Op::Einsum)
        && node.input(1).is_some()
        && is_short() == Some(true)
}

/// A trained layer gives ordinary values. One that reads others passes them on, as a mel filter does a power
/// spectrum, and the next layer is taken to end that. Only a gross scale lasts until it is undone.
fn layer(a: Estimate, b: Estimate) -> Estimate {
    let ordinary = Estimate::ordinary(Origin::Layers);
    let passed_on = |operand: Estimate| {
        if let Some(weights) = operand.extent {
            let is_odd = weights.peak() > ORDINARY || !operand.fits_half();
            return is_odd.then(|| ordinary.scaled(weights.peak(), weights.peak()));
        }
        let is_gross = operand.size > ORDINARY * GROSS_SCALE || operand.size < 1.0 / ORDINARY;
        let lasts = match operand.cause {
            _ if operand.fits_half() => false,
            Some(Reason::Sample) => false,
            Some(Reason::Constant) if is_gross => true,
            _ => !operand.is_remote,
        };
        lasts.then_some(Estimate { is_remote: true, ..operand })
    };
    let result = passed_on(a).or(passed_on(b)).unwrap_or(ordinary);
    Estimate { origin: Origin::Layers, is_mask: false, extent: None, base: None, ..result }
}
