//! Normalizations. Their statistics are taken in at least single precision.

use super::{Expansion, one, several};
use crate::convert::obstacle::{Obstacle, Outcome, require};
use crate::convert::operation::Operation;
use crate::convert::shaping::listed;
use crate::convert::term::{Term, sqrt};
use crate::ir::{ElementType, Op};

const EPSILON: f64 = 1e-5;

pub(super) const ALL: &[Expansion] = &[
    several(&[Op::BatchNormalization], "`x * factor + offset`, for each channel", batch),
    one(&[Op::GroupNormalization], "`InstanceNormalization` of the groups, then `Mul` and `Add`", group),
    one(
        &[Op::InstanceNormalization],
        "`(x - mean) / Sqrt(variance + epsilon) * scale + bias`, over the spatial axes",
        instance,
    ),
    several(&[Op::LayerNormalization], "`(x - mean) / Sqrt(variance + epsilon) * scale + bias`", layer),
    one(&[Op::LpNormalization], "`x / ReduceL1(x)` or `x / ReduceL2(x)`", unit_length),
    one(&[Op::LRN], "A sum of shifted squares, and `Pow`", local_response),
    one(&[Op::MeanVarianceNormalization], "`(x - mean) / (Sqrt(variance) + epsilon)`", mean_variance),
    one(&[Op::RMSNormalization], "`x / Sqrt(ReduceMean(x ^ 2) + epsilon) * scale`", root_mean_square),
];

struct Moments<'b> {
    mean: Term<'b>,
    deviation: Term<'b>,
    variance: Term<'b>,
}

/// With `Pow`, which runtimes look for when they fuse a normalization.
fn moments<'b>(x: Term<'b>, axes: &[i64]) -> Moments<'b> {
    let mean = x.mean(axes);
    let deviation = x - mean;
    Moments { mean, deviation, variance: deviation.binary(Op::Pow, 2.0).mean(axes) }
}

fn batch<'b>(it: &Operation<'b>) -> Outcome<Vec<Term<'b>>> {
    let x = it.input(0)?.widened();
    let [_, scale, bias, mut mean, mut variance] = it.operands()?.map(|term| term.cast_like(x));
    let rank = x.rank()?;
    let mut running = Vec::new();
    if it.flag("training_mode") || it.results.len() > 1 {
        let axes = listed((0..rank).filter(|&axis| axis != 1));
        let (own, momentum) = (moments(x, &axes), it.float("momentum", 0.9));
        let blended = |old: Term<'b>, new: Term<'b>| old * momentum + new * (1.0 - momentum);
        let (own_mean, own_variance) = (own.mean.squeeze(&axes), own.variance.squeeze(&axes));
        running = vec![blended(mean, own_mean), blended(variance, own_variance)];
        (mean, variance) = (own_mean, own_variance);
    }
    // In opset 7 the parameters may have the spatial axes too.
    let spread = |x: Term<'b>| if it.int("spatial", 1) == 0 { x } else { x.along(1, rank) };
    let factor = scale / sqrt(variance + it.float("epsilon", EPSILON));
    Ok([x * spread(factor) + spread(bias - mean * factor)].into_iter().chain(running).collect())
}

fn group<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [x, scale, bias] = it.operands()?;
    let (count, builder) = (it.int("num_groups", 0), it.builder);
    require((1..1 << 24).contains(&count), Obstacle::malformed())?;
    let normalized = |scale, bias| {
        let norm = builder.op(Op::InstanceNormalization, [x.view([0, count, -1]), scale, bias]);
        norm.with("epsilon", it.float("epsilon", EPSILON) as f32).output().reshape([x.shape()])
    };
    // Before opset 21 the scale and the bias are for whole groups.
    if it.opset < 21 {
        return Ok(normalized(scale, bias));
    }
    let element = x.element()?;
    let filled = |number| builder.numbers(element, &[count as u64], &vec![number; count as usize]);
    Ok(normalized(filled(1.0), filled(0.0)) * scale.along(1, x.rank()?) + bias.along(1, x.rank()?))
}

fn instance<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let [x, scale, bias] = it.operands()?.map(Term::widened);
    let rank = x.rank()?;
    let Moments { deviation, variance, .. } = moments(x, &listed(2..rank));
    Ok(deviation / sqrt(variance + it.float("epsilon", EPSILON)) * scale.along(1, rank) + bias.along(1, rank))
}

/// The input in the type that the statistics need, and the axes from `axis` on, counted from the back.
fn trailing<'b>(it: &Operation<'b>) -> Outcome<(Term<'b>, Vec<i64>)> {
    let x = it.input(0)?;
    let first = match it.int("axis", -1) {
        axis @ -64..0 => axis,
        _ => it.axis(-1)? as i64 - x.rank()? as i64,
    };
    let is_double = it.int("stash_type", 1) == ElementType::Double.code();
    Ok((if is_double { x.cast(ElementType::Double) } else { x.widened() }, (first..0).collect()))
}

fn layer<'b>(it: &Operation<'b>) -> Outcome<Vec<Term<'b>>> {
    let ((x, axes), scale) = (trailing(it)?, it.input(1)?);
    let Moments { mean, deviation, variance } = moments(x, &axes);
    let spread = sqrt(variance + it.float("epsilon", EPSILON));
    let mut outputs = vec![((deviation / spread).cast_like(scale) * scale).plus(it.optional(2)), mean];
    if it.results.len() > 2 {
        outputs.push(1.0 / spread);
    }
    Ok(outputs)
}

fn root_mean_square<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let ((x, axes), scale) = (trailing(it)?, it.input(1)?);
    let spread = sqrt(x.binary(Op::Pow, 2.0).mean(&axes) + it.float("epsilon", EPSILON));
    Ok((x / spread).cast_like(scale) * scale)
}

fn unit_length<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?.widened();
    let length =
        x.reduce(if it.int("p", 2) == 1 { Op::ReduceL1 } else { Op::ReduceL2 }, &[it.int("axis", -1)]);
    // A length of 0 gives zeros.
    Ok(x / length.greater(0.0).choose(length, f64::INFINITY))
}

fn local_response<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    const WIDEST: i64 = 64;
    let (x, size, builder) = (it.input(0)?.widened(), it.int("size", 0), it.builder);
    require((1..=WIDEST).contains(&size), Obstacle::Feature("its size is out of range"))?;
    let squares = (x * x).pad_axis(1, builder.size((size - 1) / 2), builder.size(size / 2), 0.0);
    let shifted =
        (0..size).map(|start| squares.slice_between(1, builder.size(start), x.size(1) + start as f64));
    let sum = builder.op(Op::Sum, shifted).output();
    let base = sum * (it.float("alpha", 1e-4) / size as f64) + it.float("bias", 1.0);
    Ok(x / base.binary(Op::Pow, it.float("beta", 0.75)))
}

fn mean_variance<'b>(it: &Operation<'b>) -> Outcome<Term<'b>> {
    let x = it.input(0)?.widened();
    let axes = match it.attributes.ints("axes") {
        Some([]) => listed(0..x.rank()?),
        Some(axes) => axes.to_vec(),
        None => vec![0, 2, 3],
    };
    let Moments { deviation, variance, .. } = moments(x, &axes);
    Ok(deviation / (sqrt(variance) + it.float("epsilon", 1e-9)))
}
