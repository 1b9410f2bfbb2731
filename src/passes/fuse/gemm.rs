//! Makes a `Gemm` of a matrix product and the `Add` and `Transpose`s around it.

use super::matching::{
    fed_by, feeder, followed_by, fusing, giving, is_read_only_by, other_operand, replacing,
    require_unquantized,
};
use super::reshapes::{is_reshaping, reshape_to};
use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, Dim, ElementType, Node, NodeSpec, Op, Value};
use crate::ops::Call;
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "gemm",
        summary: "A product of matrices and an `Add` become a `Gemm`",
        action: Action::Propose(&[Op::Add], add_into_gemm),
    },
    Rule {
        name: "gemm-transpose",
        summary: "A `Transpose` before a product of matrices becomes a flag of `Gemm`",
        action: Action::Propose(&[Op::Gemm, Op::MatMul], transpose_into_gemm),
    },
    Rule {
        name: "gemm-reshape",
        summary: "A batched `MatMul` and its bias become a `Gemm` where the reshapes for it are there",
        action: Action::Propose(&[Op::Reshape, Op::Flatten, Op::Squeeze, Op::Unsqueeze], flatten_into_gemm),
    },
];

/// `Gemm` may go without a bias from this opset on.
const OPTIONAL_BIAS_SINCE: i64 = 11;

fn is_of_matrices(product: Node) -> bool {
    product.op() == Op::Gemm || (0..2).all(|slot| product.input(slot).and_then(Value::rank) == Some(2))
}

fn require_gemm_runs(site: &Site, product: Node) -> Option<()> {
    let element = product.input(0)?.element()?;
    let runs = matches!(element, ElementType::Float | ElementType::Double | ElementType::Float16);
    site.require(runs, format_args!("runtimes have no Gemm for {element}"))?;
    require_unquantized(site, product)
}

/// A `Gemm` with the product's name and settings.
fn spec_of(product: Node) -> NodeSpec {
    let attributes =
        if product.op() == Op::Gemm { product.attributes().clone() } else { Attributes::default() };
    NodeSpec { name: product.name().clone(), ..NodeSpec::new(Op::Gemm, attributes) }
}

fn add_into_gemm(site: &Site) -> Option<Patch> {
    (0..2).find_map(|slot| {
        let is_unbiased = |node: &Node| matches!(node.op(), Op::MatMul | Op::Gemm) && node.input(2).is_none();
        let product = feeder(site.node, slot).filter(is_unbiased).filter(|&node| is_of_matrices(node))?;
        let (result, bias) = (product.output(0)?, site.node.input(1 - slot)?);
        let fits = |(bias, shape): (&[Dim], &[Dim])| {
            bias.len() <= 2 && bias.iter().rev().zip(shape.iter().rev()).all(|(a, b)| *a == 1 || a == b)
        };
        site.require(
            bias != result && bias.shape().zip(result.shape()).is_some_and(fits),
            "the addend may enlarge the product",
        )?;
        require_gemm_runs(site, product)?;
        let mut patch = fusing(site, &[product, site.node])?;
        let mut spec = spec_of(product);
        spec.attributes.remove("beta");
        let inputs = [product.input(0)?, product.input(1)?, bias].map(|input| Some(input.into()));
        let gemm = patch.add_spec(spec, inputs);
        giving(patch, site.node, gemm.output(0))
    })
}

fn transpose_into_gemm(site: &Site) -> Option<Patch> {
    let swaps = |node: &Node| Call::of(*node).permutation().is_some_and(|order| order == [1, 0]);
    let (slot, transpose) =
        (0..2).find_map(|slot| Some((slot, fed_by(site.node, slot, Op::Transpose).filter(swaps)?)))?;
    if !is_of_matrices(site.node) {
        return None;
    }
    let can_be_gemm = site.node.op() == Op::Gemm || site.node.opset() >= OPTIONAL_BIAS_SINCE;
    site.require(can_be_gemm, "a Gemm needs a bias in this opset")?;
    require_gemm_runs(site, site.node)?;
    require_unquantized(site, transpose)?;
    let is_freed =
        is_read_only_by(transpose.output(0)?, |reader| matches!(reader.op(), Op::Gemm | Op::MatMul));
    site.require(is_freed, "the transposed matrix is needed elsewhere")?;
    let (mut spec, flag) = (spec_of(site.node), ["transA", "transB"][slot]);
    spec.attributes.set(flag, i64::from(spec.attributes.int(flag).unwrap_or(0) == 0));
    let mut inputs: Vec<Option<Wire>> = site.node.inputs().map(|input| input.map(Wire::from)).collect();
    inputs[slot] = Some(transpose.input(0)?.into());
    let mut patch = replacing(&[site.node, transpose], site.node);
    let gemm = patch.add_spec(spec, inputs);
    giving(patch, site.node, gemm.output(0))
}

/// The bias of `Reshape(MatMul(x, matrix) + vector)`, given the `MatMul`.
fn bias_before_reshape(product: Node<'_>) -> Option<Value<'_>> {
    let [_, columns] = product.input(1)?.shape().filter(|_| product.op() == Op::MatMul)? else {
        return None;
    };
    let sum = followed_by(product, Op::Add)?;
    sum.output(0)?.sole_reader().filter(|&reader| is_reshaping(reader))?;
    other_operand(sum, product.output(0)?).filter(|bias| bias.shape() == Some(std::slice::from_ref(columns)))
}

/// Only for fixed sizes, where ONNX Runtime does the same. An input that also feeds a residual
/// connection is left alone, since that is how it recognises attention.
fn flatten_into_gemm(site: &Site) -> Option<Patch> {
    let sum = fed_by(site.node, 0, Op::Add)?;
    let product = (0..2).find_map(|slot| fed_by(sum, slot, Op::MatMul))?;
    let (x, bias) = (product.input(0)?, bias_before_reshape(product)?);
    x.ty().fixed_shape().filter(|dims| dims.len() > 2 && !dims.contains(&0))?;
    let (last, leading) = x.shape()?.split_last()?;
    let flat = [Dim::product(leading), last.clone()];
    let flattens = |node: Node| is_reshaping(node) && node.output(0).and_then(Value::shape) == Some(&flat);
    if !is_read_only_by(x, |reader| reader.op() == Op::MatMul || flattens(reader)) {
        return None;
    }
    let flattened = x.ordered_readers().into_iter().find(|&reader| flattens(reader));
    let is_free = flattened.is_some() || x.uses().len() == 1 && feeder(product, 0).is_some_and(is_reshaping);
    let sharers =
        x.readers().filter(|&reader| reader.input(0) == Some(x) && bias_before_reshape(reader).is_some());
    if !is_free && sharers.count() < 2 {
        return None;
    }
    require_gemm_runs(site, product)?;
    let mut patch = fusing(site, &[product, sum, site.node])?;
    let matrix = match flattened {
        Some(node) => node.output(0)?.into(),
        None => reshape_to(&mut patch, x.into(), x.shape(), &flat)?,
    };
    let gemm = patch.add_spec(spec_of(product), [matrix, product.input(1)?.into(), bias.into()].map(Some));
    let from = [flat[0].clone(), bias.shape()?.first()?.clone()];
    let result = reshape_to(&mut patch, gemm.output(0), Some(&from), site.node.output(0)?.shape()?)?;
    giving(patch, site.node, result)
}
