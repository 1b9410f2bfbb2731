//! One entry for each operator of the default domain.

use super::contents::{self as symbolic, Propagation};
use super::info::Element::{By, Common, Is, Missing, Named, Of};
use super::info::{Element, Kernel, OpInfo, Purity, Slots, Types};
use super::kernels::{self, arithmetic, math, rows};
use super::rounding::Rounding;
use super::shapes::{
    self, Inferred, attention, create, index, layout, matrix, reduce, sequence, signal, window,
};
use super::{AliasRule, Call, axes};
use crate::ir::{ElementType, Op, Shape, Type};

const BOOL: &[Element] = &[Is(ElementType::Bool)];
const INT32: &[Element] = &[Is(ElementType::Int32)];
const INT64: &[Element] = &[Is(ElementType::Int64)];
const WITH_INDICES: &[Element] = &[Common, Is(ElementType::Int64)];
const DTYPE_OR_INPUT: &[Element] = &[Named("dtype", &Common)];
const DTYPE_OR_FLOAT: &[Element] = &[Named("dtype", &FLOAT)];
const SIGNAL: &[Element] = &[Named("output_datatype", &FLOAT)];
pub(super) const FLOAT: Element = Is(ElementType::Float);
const MOVES_FIRST: Propagation = Propagation::Moves(Slots::Only(&[0]));

pub(super) fn shaped(required: usize, rule: fn(&Call) -> Inferred<Shape>) -> OpInfo {
    OpInfo::new(required, Types::Shape(rule))
}

pub(super) fn several(required: usize, rule: fn(&Call) -> Inferred<Vec<Shape>>) -> OpInfo {
    OpInfo::new(required, Types::Shapes(rule))
}

fn container(required: usize, rule: fn(&Call) -> Inferred<Vec<Type>>) -> OpInfo {
    OpInfo::new(required, Types::Any(rule)).alike(&[]).free()
}

/// The output has the shape of input 0.
pub(super) fn like_first(required: usize) -> OpInfo {
    shaped(required, shapes::like_first)
}

fn unary() -> OpInfo {
    like_first(1).elementwise().overwrites_first()
}

fn broadcasting(required: usize) -> OpInfo {
    let info = shaped(required, shapes::broadcast_inputs).all_alike().elementwise().exact();
    OpInfo { broadcasts: true, ..info.alias(AliasRule::OverwritesAny) }
}

fn comparison() -> OpInfo {
    broadcasting(2)
        .steps()
        .gives(BOOL)
        .folds(arithmetic::compare)
        .propagates(Propagation::Each(symbolic::compare))
}

fn moving(required: usize, rule: fn(&Call) -> Inferred<Shape>) -> OpInfo {
    shaped(required, rule).free().propagates(MOVES_FIRST)
}

fn reshaping(rule: fn(&Call) -> Inferred<Shape>) -> OpInfo {
    moving(1, rule)
        .kernel(Kernel::Shared(kernels::layout::reshape))
        .alias(AliasRule::Reshapes)
        .axes(axes::reshape)
}

fn reduction() -> OpInfo {
    shaped(1, reduce::reduce).folds(kernels::reduce::reduce).axes(axes::reduce)
}

fn pool() -> OpInfo {
    shaped(1, window::pool)
        .axes(axes::pool)
        .gives(WITH_INDICES)
        .kernel(Kernel::Several(kernels::window::pool))
}

fn global_pool() -> OpInfo {
    shaped(1, window::global_pool).axes(axes::global_pool).folds(rows::global_pool)
}

fn approximate(info: OpInfo) -> OpInfo {
    OpInfo { rounding: Rounding::Approximate, ..info }
}

fn scatter() -> OpInfo {
    like_first(3).alike(&[0, 2]).free().overwrites_first()
}

pub(super) fn info(op: Op) -> OpInfo {
    use Op::*;
    let symbolic_arithmetic =
        |info: OpInfo| info.folds(arithmetic::combine).propagates(Propagation::Each(symbolic::arithmetic));
    let whole = || unary().exact().folds(math::unary).propagates(Propagation::Each(symbolic::unary));
    match op {
        // Elementwise
        Abs | Neg | Not | Relu => whole(),
        Sign => whole().steps(),
        Ceil | Floor | Round | Shrink | ThresholdedRelu => unary().exact().steps().folds(math::unary),
        BitwiseNot | LeakyRelu | Reciprocal | Sqrt => unary().exact().folds(math::unary),
        Acos | Acosh | Asin | Asinh | Atan | Atanh | Celu | Cos | Cosh | Elu | Erf | Exp | Gelu
        | HardSigmoid | HardSwish | Log | Mish | Selu | Sigmoid | Sin | Sinh | Softplus | Softsign
        | Swish | Tan | Tanh => unary().folds(math::unary),
        Expm1 | Log1p => like_first(1).elementwise().folds(math::unary),
        IsInf | IsNaN => unary().exact().gives(BOOL).folds(math::unary),
        Add | And | Mul | Or | Xor => symbolic_arithmetic(broadcasting(2)).commutative(),
        Max | Min => symbolic_arithmetic(broadcasting(1)).commutative(),
        Sum => symbolic_arithmetic(approximate(broadcasting(1))).commutative(),
        Div | Sub => symbolic_arithmetic(broadcasting(2)),
        Mod => symbolic_arithmetic(broadcasting(2)).steps(),
        Mean => approximate(broadcasting(1)).commutative().folds(arithmetic::combine),
        BitwiseAnd | BitwiseOr | BitwiseXor => broadcasting(2).commutative().folds(arithmetic::combine),
        BitShift => broadcasting(2).folds(arithmetic::combine),
        // Only its slope is broadcast.
        PRelu => OpInfo { broadcasts: false, ..broadcasting(2).folds(arithmetic::combine) },
        Pow => approximate(broadcasting(2)).alike(&[0]).folds(arithmetic::power),
        GeGLU | StringConcat | SwiGLU => {
            OpInfo { broadcasts: false, ..broadcasting(2).alias(AliasRule::None) }
        }
        Equal => comparison().commutative(),
        Greater | GreaterOrEqual | Less | LessOrEqual => comparison(),
        Where => broadcasting(3)
            .alike(&[1, 2])
            .folds(arithmetic::select)
            .propagates(Propagation::Each(symbolic::select)),
        Clip => {
            unary().exact().all_alike().folds(arithmetic::clip).propagates(Propagation::Whole(symbolic::clip))
        }
        RegexFullMatch => like_first(1).elementwise().gives(BOOL),

        // Conversions
        Cast => unary()
            .exact()
            .gives(&[Named("to", &Missing)])
            .folds(math::cast)
            .propagates(Propagation::Whole(symbolic::cast)),
        CastLike => like_first(2)
            .exact()
            .axes(axes::first_input)
            .gives(&[Of(1)])
            .overwrites_first()
            .folds(math::cast)
            .propagates(Propagation::Whole(symbolic::cast)),
        BitCast => like_first(1).steps().elementwise().gives(&[Named("to", &Missing)]).free(),
        QuantizeLinear => {
            like_first(2).steps().gives(&[By(shapes::quantized)]).overwrites_first().axes(axes::quantization)
        }
        DequantizeLinear => {
            like_first(2).gives(&[Named("output_dtype", &Of(1))]).overwrites_first().axes(axes::quantization)
        }
        DynamicQuantizeLinear => several(1, shapes::with_scalars).steps().gives(&[
            Is(ElementType::Uint8),
            FLOAT,
            Is(ElementType::Uint8),
        ]),
        DequantizePacked => shaped(1, create::of_attribute).gives(&[Named("output_dtype", &FLOAT)]),
        Pack => shaped(1, signal::pack).gives(&[Named("output_type", &Is(ElementType::Uint8))]),
        Unpack => shaped(2, signal::unpack).gives(&[Is(ElementType::Uint8)]),

        // New tensors
        Constant => container(0, create::constant).kernel(Kernel::Shared(kernels::create::constant)),
        ConstantOfShape => {
            shaped(1, create::of_shape).gives(&[By(create::fill_element)]).free().folds(kernels::create::fill)
        }
        EyeLike => like_first(1).gives(DTYPE_OR_INPUT).free().folds(kernels::create::eye),
        Range => shaped(3, create::range).steps().all_alike().folds(kernels::create::range),
        OneHot => shaped(3, create::one_hot)
            .exact()
            .steps_at(&[0, 1])
            .gives(&[Of(2)])
            .folds(kernels::create::one_hot),
        Shape => shaped(1, create::shape).gives(INT64).free().propagates(Propagation::Whole(symbolic::shape)),
        Size => shaped(1, shapes::scalar).gives(INT64).free().propagates(Propagation::Whole(symbolic::size)),

        // Random
        Bernoulli | RandomNormalLike | RandomUniformLike => {
            like_first(1).gives(DTYPE_OR_INPUT).purity(Purity::Random)
        }
        RandomNormal | RandomUniform => {
            shaped(0, create::of_attribute).gives(DTYPE_OR_FLOAT).purity(Purity::Random)
        }
        Multinomial => shaped(1, create::multinomial)
            .gives(&[Named("dtype", &Is(ElementType::Int32))])
            .purity(Purity::Random),
        Dropout => like_first(1)
            .gives(&[Common, By(shapes::mask)])
            .purity(Purity::RandomIf(2))
            .overwrites_first()
            .axes(axes::first_input),

        // Movement
        Identity => {
            OpInfo { types: Types::Any(sequence::same), ..reshaping(shapes::like_first) }.elementwise()
        }
        Flatten => reshaping(layout::flatten),
        Reshape => OpInfo { required: 2, ..reshaping(layout::reshape) },
        Squeeze => reshaping(layout::squeeze),
        Unsqueeze => reshaping(layout::unsqueeze),
        Transpose => moving(1, layout::transpose)
            .axes(axes::transpose)
            .folds(kernels::layout::transpose)
            .alias(AliasRule::Selects),
        Slice => {
            moving(1, layout::slice).axes(axes::slice).folds(kernels::layout::slice).alias(AliasRule::Selects)
        }
        Expand => moving(2, layout::expand).axes(axes::expand).folds(kernels::layout::expand),
        Tile => moving(2, layout::tile).folds(kernels::layout::tile),
        Concat => moving(1, layout::concat)
            .axes(axes::concat)
            .all_alike()
            .propagates(Propagation::Moves(Slots::All))
            .folds(kernels::layout::concat)
            .alias(AliasRule::Concatenates),
        Split => several(1, layout::split)
            .axes(axes::split)
            .free()
            .propagates(MOVES_FIRST)
            .kernel(Kernel::Several(kernels::layout::split))
            .alias(AliasRule::Splits),
        Pad => shaped(1, layout::pad).axes(axes::pad).alike(&[0, 2]).free().folds(kernels::index::pad),
        CenterCropPad => shaped(2, layout::center_crop_pad).free(),
        DepthToSpace => shaped(1, layout::depth_to_space)
            .axes(axes::depth_to_space)
            .free()
            .folds(kernels::layout::move_blocks),
        SpaceToDepth => shaped(1, layout::space_to_depth)
            .axes(axes::space_to_depth)
            .free()
            .folds(kernels::layout::move_blocks),
        ReverseSequence => like_first(2).free(),
        Trilu => like_first(1).free().overwrites_first().folds(kernels::index::triangle),

        // Indexing
        Gather => moving(2, index::gather)
            .axes(axes::gather)
            .folds(kernels::index::gather)
            .alias(AliasRule::Selects),
        GatherElements => moving(2, index::gather_elements).folds(kernels::index::gather_elements),
        GatherND => moving(2, index::gather_nd).folds(kernels::index::gather_nd),
        Scatter | ScatterElements => scatter().folds(kernels::index::scatter_elements),
        ScatterND => {
            scatter().folds(kernels::index::scatter_nd).propagates(Propagation::Moves(Slots::Only(&[0, 2])))
        }
        TensorScatter => like_first(2).alike(&[0, 1]).free().overwrites_first(),
        Compress => shaped(2, index::compress).free().kernel(Kernel::Sizing(kernels::index::compress)),
        NonZero => shaped(1, index::non_zero)
            .exact()
            .steps()
            .gives(INT64)
            .kernel(Kernel::Sizing(kernels::index::non_zero)),
        NonMaxSuppression => shaped(2, index::selected_boxes).steps().gives(INT64),
        TopK => shaped(1, index::top_k)
            .exact()
            .gives(WITH_INDICES)
            .kernel(Kernel::Several(kernels::reduce::top_k)),
        Unique => several(1, index::unique).exact().steps().gives(WITH_INDICES),

        // Reductions and normalisations
        ReduceL1 | ReduceL2 | ReduceLogSum | ReduceLogSumExp | ReduceMean | ReduceSumSquare => {
            reduction().sums()
        }
        ReduceMax | ReduceMin => reduction().exact().propagates(Propagation::Whole(symbolic::reduce)),
        ReduceProd | ReduceSum => reduction().sums().propagates(Propagation::Whole(symbolic::reduce)),
        ArgMax | ArgMin => shaped(1, reduce::arg_extreme)
            .exact()
            .axes(axes::arg_extreme)
            .gives(INT64)
            .folds(kernels::reduce::arg_extreme),
        CumProd | CumSum => {
            like_first(2).axes(axes::cumulative).overwrites_first().folds(kernels::reduce::accumulate)
        }
        Hardmax => like_first(1).exact().axes(axes::softmax).overwrites_first().folds(rows::softmax),
        LogSoftmax | Softmax => {
            like_first(1).sums().axes(axes::softmax).overwrites_first().folds(rows::softmax)
        }
        LpNormalization => {
            like_first(1).sums().axes(axes::lp_normalization).overwrites_first().folds(rows::lp_normalization)
        }
        MeanVarianceNormalization => {
            like_first(1).sums().overwrites_first().folds(rows::mean_variance_normalization)
        }
        LogCumSumExp => like_first(1),
        LRN => like_first(1).sums().axes(axes::local_response).folds(rows::local_response_normalization),
        GroupNormalization => {
            like_first(3).sums().axes(axes::per_item).overwrites_first().folds(rows::group_normalization)
        }
        InstanceNormalization => like_first(3)
            .sums()
            .axes(axes::instance_normalization)
            .overwrites_first()
            .folds(rows::group_normalization),
        BatchNormalization => several(5, reduce::batch_statistics)
            .axes(axes::batch_normalization)
            .gives(&[Common, Of(3)])
            .folds(rows::batch_normalization)
            .overwrites_first(),
        LayerNormalization => several(2, reduce::layer_statistics)
            .sums()
            .axes(axes::layer_normalization)
            .gives(&[Common, Named("stash_type", &FLOAT)])
            .kernel(Kernel::Several(rows::layer_normalization))
            .overwrites_first(),
        RMSNormalization => like_first(2)
            .sums()
            .axes(axes::layer_normalization)
            .gives(&[Of(1)])
            .overwrites_first()
            .folds(rows::rms_normalization),
        NegativeLogLikelihoodLoss | SoftmaxCrossEntropyLoss => several(2, reduce::loss),

        // Matrices
        MatMul => shaped(2, matrix::product::<1>)
            .axes(axes::product::<1>)
            .all_alike()
            .multiplies(matrix::row_products)
            .folds(kernels::matrix::product),
        MatMulInteger => shaped(2, matrix::product::<1>)
            .axes(axes::product::<1>)
            .gives(INT32)
            .multiplies(matrix::row_products),
        QLinearMatMul => shaped(8, matrix::product::<3>)
            .axes(axes::product::<3>)
            .gives(&[Of(7)])
            .multiplies(matrix::row_products),
        Gemm => shaped(2, matrix::gemm::<1>)
            .axes(axes::gemm)
            .alike(&[0, 1])
            .multiplies(matrix::gemm_products)
            .folds(kernels::matrix::gemm),
        GroupedMatMul => shaped(3, matrix::grouped).multiplies(matrix::row_products),
        Einsum => shaped(1, matrix::einsum)
            .axes(axes::einsum)
            .all_alike()
            .multiplies(matrix::einsum_products)
            .folds(kernels::einsum::einsum),
        Det => shaped(1, matrix::determinant),

        // Attention and recurrence
        Attention => several(3, attention::attention)
            .sums()
            .axes(axes::attention)
            .scratch(attention::scores)
            .gives(&[Common, Common, Of(2), Common])
            .multiplies(attention::attention_products),
        LinearAttention => several(3, attention::linear).gives(&[Common, By(attention::state_element)]),
        CausalConvWithState => several(2, attention::causal_conv),
        RotaryEmbedding => like_first(3).axes(axes::rotary_embedding),
        GRU | LSTM | RNN => several(3, attention::recurrent).multiplies(attention::recurrent_products),

        // Windows and images
        Conv => shaped(2, window::conv::<1>)
            .axes(axes::conv)
            .all_alike()
            .multiplies(window::conv_products::<1>)
            .folds(kernels::window::convolve),
        ConvInteger => {
            shaped(2, window::conv::<1>).axes(axes::conv).gives(INT32).multiplies(window::conv_products::<1>)
        }
        QLinearConv => shaped(8, window::conv::<3>)
            .axes(axes::conv)
            .gives(&[Of(7)])
            .multiplies(window::conv_products::<3>),
        DeformConv => shaped(3, window::conv::<1>).multiplies(window::conv_products::<1>),
        ConvTranspose => shaped(2, window::conv_transpose)
            .axes(axes::conv_transpose)
            .all_alike()
            .multiplies(window::transposed_products)
            .folds(kernels::window::convolve),
        AveragePool | LpPool => pool().sums(),
        MaxPool => pool().exact(),
        GlobalAveragePool | GlobalLpPool => global_pool().sums(),
        GlobalMaxPool => global_pool().exact(),
        MaxUnpool => shaped(2, window::unpool),
        Col2Im => shaped(3, window::columns_to_image),
        MaxRoiPool | RoiAlign => shaped(2, window::regions).steps_at(&[1]),
        Resize | Upsample => shaped(1, shapes::resize::resize)
            .steps_at(&[1, 2])
            .folds(kernels::resize::resize)
            .axes(axes::resize),
        GridSample => shaped(2, shapes::resize::grid_sample),
        AffineGrid => shaped(2, shapes::resize::affine_grid),
        ImageDecoder => shaped(1, signal::image).gives(&[Is(ElementType::Uint8)]),

        // Signals and text
        BlackmanWindow | HammingWindow | HannWindow => {
            shaped(1, signal::window).gives(SIGNAL).folds(kernels::create::cosine_window)
        }
        MelWeightMatrix => shaped(5, signal::mel_weights).gives(SIGNAL),
        DFT => shaped(1, signal::dft).sums(),
        STFT => shaped(2, signal::stft).sums(),
        StringNormalizer => shaped(1, signal::normalized_strings),
        StringSplit => several(1, signal::split_strings).gives(WITH_INDICES),
        TfIdfVectorizer => shaped(1, signal::ngram_counts).gives(&[FLOAT]),

        // Sequences and optionals
        SequenceEmpty => container(0, sequence::empty),
        SequenceConstruct => container(1, sequence::construct).all_alike(),
        SequenceInsert => container(2, sequence::insert),
        SequenceErase => container(1, sequence::same),
        SequenceAt => container(2, sequence::item),
        SequenceLength => shaped(1, shapes::scalar).gives(INT64).free(),
        SplitToSequence => container(1, sequence::split),
        ConcatFromSequence => container(1, sequence::concat),
        Optional => container(0, sequence::optional),
        OptionalGetElement => container(1, sequence::present),
        OptionalHasElement => shaped(0, shapes::scalar).gives(BOOL).free(),

        // Control
        If | Scan | SequenceMap | Loop => OpInfo::new(0, Types::OfSubgraphs).alike(&[]).free(),
        DeviceCopy => container(1, sequence::copies),
        Other => shaped(0, shapes::unknown).alike(&[]).purity(Purity::Opaque),
    }
}
