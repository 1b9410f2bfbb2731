//! Entries for operators outside the standard's default domain. They give shapes and costs only: the nodes stay opaque.

use super::Call;
use super::info::Element::{By, Common, Is, Named, Of};
use super::info::OpInfo;
use super::shapes::{self, attention, learning, matrix, reduce, runtime, window};
use super::table::{FLOAT, like_first, several, shaped};
use crate::ir::ElementType;

type Entry = (&'static [&'static str], fn() -> OpInfo);

pub(super) const DOMAINS: &[(&str, &[Entry])] = &[
    ("", IN_DEFAULT_DOMAIN),
    ("com.microsoft", IN_MICROSOFT_DOMAIN),
    ("ai.onnx.ml", IN_ML_DOMAIN),
    ("ai.onnx.preview", &[(&["FlexAttention"], || several(3, attention::attention))]),
    (
        "ai.onnx.preview.training",
        &[(&["Adagrad", "Adam", "Momentum"], || several(3, learning::updated).gives(&[Of(2)]))],
    ),
];

const IN_ML_DOMAIN: &[Entry] = &[
    (&["Binarizer", "Imputer"], || like_first(1).steps()),
    (&["Normalizer", "Scaler"], || like_first(1).gives(&[FLOAT])),
    (&["LabelEncoder"], || like_first(1).steps().gives(&[By(learning::label_element)])),
    (&["ArrayFeatureExtractor"], || shaped(2, learning::features)),
    (&["TreeEnsemble"], || shaped(1, learning::targets).steps()),
    (&["TreeEnsembleRegressor"], || shaped(1, learning::targets).steps().gives(&[FLOAT])),
];

const IN_DEFAULT_DOMAIN: &[Entry] = &[(&["LayerNormalization", "SimplifiedLayerNormalization"], || {
    several(2, reduce::layer_statistics).sums().gives(&[Of(1), Named("stash_type", &FLOAT)])
})];

const IN_MICROSOFT_DOMAIN: &[Entry] = &[
    (&["BiasAdd", "BiasGelu", "BiasSoftmax", "FastGelu", "Gelu", "QuickGelu"], || like_first(1)),
    (&["GroupNorm", "MoE", "QMoE", "RotaryEmbedding", "SkipGroupNorm", "Trilu"], || like_first(1)),
    (&["QLinearLeakyRelu", "QLinearSigmoid", "QLinearSoftmax"], || like_first(1)),
    (&["BiasSplitGelu"], || shaped(1, runtime::halved)),
    (&["QuantizeLinear"], || like_first(2).steps().gives(&[By(shapes::quantized)])),
    (&["DequantizeLinear"], || like_first(2).gives(&[Of(1)])),
    (&["SkipLayerNormalization", "SkipSimplifiedLayerNormalization"], || {
        several(2, runtime::skip_normalization).sums().gives(&[Common, FLOAT, FLOAT, Common])
    }),
    (&["EmbedLayerNormalization"], || {
        several(1, runtime::embedding).gives(&[Of(2), Is(ElementType::Int32), Of(2)])
    }),
    (&["QEmbedLayerNormalization"], || {
        several(1, runtime::embedding).gives(&[FLOAT, Is(ElementType::Int32)])
    }),
    (&["Attention"], || several(2, runtime::packed_attention::<4>)),
    (&["QAttention"], || several(4, runtime::packed_attention::<8>).gives(&[Of(3)])),
    (&["MultiHeadAttention"], || several(1, runtime::multi_head_attention)),
    (&["GroupQueryAttention"], || {
        several(1, runtime::group_query_attention).gives(&[Common, By(attention::state_element)])
    }),
    (&["DynamicQuantizeLSTM"], || several(3, attention::recurrent)),
    (&["FusedMatMul", "TransposeMatMul"], || {
        shaped(2, runtime::transposed_product).multiplies(matrix::gemm_products)
    }),
    (&["FusedGemm"], || shaped(2, matrix::gemm::<1>).multiplies(matrix::gemm_products)),
    (&["QGemm"], || {
        shaped(4, matrix::gemm::<3>).gives(&[By(runtime::gemm_element)]).multiplies(matrix::gemm_products)
    }),
    (&["DynamicQuantizeMatMul"], || shaped(2, matrix::product::<1>).multiplies(matrix::row_products)),
    (&["MatMulIntegerToFloat"], || {
        shaped(3, matrix::product::<1>).gives(&[Of(2)]).multiplies(matrix::row_products)
    }),
    (&["MatMulBnb4", "MatMulNBits"], || shaped(2, runtime::packed_product).multiplies(matrix::row_products)),
    (&["GatherBlockQuantized"], || shaped(3, runtime::packed_gather).gives(&[Of(2)])),
    (&["FusedConv"], || shaped(2, window::conv::<1>).multiplies(window::conv_products::<1>)),
    (&["QLinearConv"], || {
        shaped(8, |call| runtime::in_either_layout(call, window::conv::<3>))
            .gives(&[Of(7)])
            .multiplies(window::conv_products::<3>)
    }),
    (&["QLinearAveragePool"], || shaped(1, |call| runtime::in_either_layout(call, window::pool))),
    (&["QLinearGlobalAveragePool"], || {
        shaped(1, |call| runtime::in_either_layout(call, window::global_pool))
    }),
    (&["QLinearAdd", "QLinearMul"], || shaped(1, |call| shapes::broadcast_slots(call, [0, 3]))),
    (&["QLinearWhere"], || shaped(2, |call| shapes::broadcast_slots(call, [0, 1, 4])).gives(&[Of(1)])),
    (&["QLinearConcat"], || shaped(3, runtime::quantized_concat).gives(&[Of(2)])),
];

pub(super) fn info(call: &Call) -> Option<OpInfo> {
    let foreign = call.foreign?;
    let (_, entries) = DOMAINS.iter().find(|(domain, _)| foreign.domain == *domain)?;
    // An attribute that a function's caller supplies would be mistaken for its default.
    if call.attributes.refer_to_caller() {
        return None;
    }
    let (_, entry) = entries.iter().find(|(names, _)| names.iter().any(|&name| foreign.name == name))?;
    Some(entry())
}
