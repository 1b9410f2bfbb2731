//! Makes a `Gemm` of a matrix product and the `Add` and `Transpose`s around it.

use std::sync::LazyLock;

use crate::edit::{Patch, Wire};
use crate::ir::{Attributes, Dim, Node, NodeSpec, Op, Value};
use crate::ops::Call;
use crate::passes::rules::formulas::X;
use crate::passes::rules::moves::{Move, is_reshaping};
use crate::passes::rules::neighbours::{fed_by, feeder, followed_by, is_read_only_by, other_operand};
use crate::passes::rules::pattern::{Capture, Pattern, binary};
use crate::passes::rules::{Action, Rule, Site};

pub(super) const RULES: &[Rule] = &[
    Rule {
        name: "gemm",
        summary: "A product of matrices and an `Add` become a `Gemm`",
        action: Action::Rounds(&[Op::Add], add_into_gemm),
    },
    Rule {
        name: "gemm-transpose",
        summary: "A `Transpose` before a product of matrices becomes a flag of `Gemm`",
        action: Action::Rounds(&[Op::Gemm, Op::MatMul], transpose_into_gemm),
    },
    Rule {
        name: "gemm-reshape",
        summary: "A batched `MatMul` and its bias become a `Gemm` where the reshapes for it are there",
        action: Action::Rounds(&[Op::Reshape, Op::Flatten, Op::Squeeze, Op::Unsqueeze], flatten_into_gemm),
    },
];

const MATRIX: Capture = Capture("matrix");
const PRODUCT: Capture = Capture("product");
const BIAS: Capture = Capture("bias");

static BIASED_PRODUCT: LazyLock<Pattern> = LazyLock::new(|| {
    let product = binary(Op::MatMul, X, MATRIX) | binary(Op::Gemm, X, MATRIX);
    product.named(PRODUCT) + BIAS
});

fn is_of_matrices(product: Node) -> bool {
    product.op() == Op::Gemm || (0..2).all(|slot| product.input(slot).and_then(Value::rank) == Some(2))
}

/// A `Gemm` with the product's name and settings.
fn spec_of(product: Node) -> NodeSpec {
    let attributes =
        if product.op() == Op::Gemm { product.attributes().clone() } else { Attributes::default() };
    NodeSpec { name: product.name().clone(), ..NodeSpec::new(Op::Gemm, attributes) }
}

fn add_into_gemm(site: &Site) -> Option<Patch> {
    BIASED_PRODUCT.all_at(site.node).into_iter().find_map(|found| {
        let (product, bias) = (found.node(PRODUCT)?, found[BIAS]);
        if product.input(2).is_some() || !is_of_matrices(product) {
            return None;
        }
        let fits = |(bias, shape): (&[Dim], &[Dim])| {
            let mut sizes = bias.iter().rev().zip(shape.iter().rev());
            bias.len() <= 2 && sizes.all(|(own, size)| *own == 1 || own.by_names() == size.by_names())
        };
        let is_bias = bias != found[PRODUCT] && bias.shape().zip(found[PRODUCT].shape()).is_some_and(fits);
        site.require(is_bias, "the addend may enlarge the product")?;
        site.require_unquantized(product)?;
        let mut patch = site.fusing(&[product, site.node])?;
        let mut spec = spec_of(product);
        spec.attributes.remove("beta");
        let gemm = patch.add_spec(spec, [X, MATRIX, BIAS].map(|name| Some(found[name].into())));
        site.giving(patch, gemm.output(0))
    })
}

fn transpose_into_gemm(site: &Site) -> Option<Patch> {
    let swaps = |node: &Node| Call::of(*node).permutation().is_some_and(|order| order == [1, 0]);
    let (slot, transpose) =
        (0..2).find_map(|slot| Some((slot, fed_by(site.node, slot, Op::Transpose).filter(swaps)?)))?;
    if !is_of_matrices(site.node) {
        return None;
    }
    site.require_unquantized(site.node)?;
    site.require_unquantized(transpose)?;
    let is_freed =
        is_read_only_by(transpose.output(0)?, |reader| matches!(reader.op(), Op::Gemm | Op::MatMul));
    site.require(is_freed, "the transposed matrix is needed elsewhere")?;
    let (mut spec, flag) = (spec_of(site.node), ["transA", "transB"][slot]);
    spec.attributes.set(flag, i64::from(spec.attributes.int(flag).unwrap_or(0) == 0));
    let mut inputs: Vec<Option<Wire>> = site.node.inputs().map(|input| input.map(Wire::from)).collect();
    inputs[slot] = Some(transpose.input(0)?.into());
    let mut patch = site.replacing(&[site.node, transpose]);
    let gemm = patch.add_spec(spec, inputs);
    site.giving(patch, gemm.output(0))
}

/// The bias of `Reshape(MatMul(x, matrix) + vector)`, given the `MatMul`.
fn bias_before_reshape(product: Node<'_>) -> Option<Value<'_>> {
    let (Op::MatMul, [_, columns]) = (product.op(), product.input(1)?.shape()?) else { return None };
    let sum = followed_by(product, Op::Add)?;
    sum.output(0)?.sole_reader().filter(|&reader| is_reshaping(reader))?;
    other_operand(sum, product.output(0)?).filter(|bias| bias.shape() == Some(std::slice::from_ref(columns)))
}

/// Only for fixed sizes, where ONNX Runtime does the same. An input that also feeds a residual
/// connection is left alone, since that is how it recognises attention.
fn flatten_into_gemm(site: &Site) -> Option<Patch> {
    let sum = feeder(site.node, 0)?;
    let product = BIASED_PRODUCT.at(sum)?.node(PRODUCT)?;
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
    site.require_unquantized(product)?;
    let mut patch = site.fusing(&[product, sum, site.node])?;
    let matrix = match flattened {
        Some(node) => node.output(0)?.into(),
        None => Move::reshaping(x.shape(), &flat)?.emit(&mut patch, x),
    };
    let gemm = patch.add_spec(spec_of(product), [matrix, product.input(1)?.into(), bias.into()].map(Some));
    let from = [flat[0].clone(), bias.shape()?.first()?.clone()];
    let result =
        Move::reshaping(Some(&from), site.node.output(0)?.shape()?)?.emit(&mut patch, gemm.output(0));
    site.giving(patch, result)
}
