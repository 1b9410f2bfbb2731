//! Which operator a node is. What an operator does is in `ops`.

use super::Text;

/// The domain of in-place operators, views and copies between devices.
pub(crate) const OWN_DOMAIN: &str = "onnxprep";

/// The newest opset of the default domain that the operator table was checked against.
pub(crate) const NEWEST_OPSET: i64 = 29;
/// Before this opset, broadcasting and many attributes meant something else.
pub(crate) const OLDEST_OPSET: i64 = 7;

macro_rules! operators {
    ($($name:ident $since:literal,)*) => {
        /// An operator whose meaning is known, or `Other`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[allow(clippy::upper_case_acronyms, reason = "ONNX spells them so")]
        pub(crate) enum Op {
            $($name,)*
            /// `DeviceCopy_N` of the `onnxprep` domain.
            DeviceCopy,
            /// Opaque, and named by a [`ForeignOp`]: another domain's, a function call, a plug-in, one of
            /// an unsupported opset, or a standard operator with an attribute that its caller supplies.
            Other,
        }

        impl Op {
            /// The operators of the default domain, by name.
            pub(crate) const STANDARD: &[Op] = &[$(Op::$name),*];

            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(Op::$name => stringify!($name),)*
                    Op::DeviceCopy => "DeviceCopy",
                    Op::Other => "Other",
                }
            }

            /// The first opset that has the operator.
            pub(crate) fn since(self) -> i64 {
                match self {
                    $(Op::$name => $since,)*
                    Op::DeviceCopy | Op::Other => 1,
                }
            }

            pub(crate) fn from_name(name: &[u8]) -> Option<Op> {
                match str::from_utf8(name).ok()? {
                    $(stringify!($name) => Some(Op::$name),)*
                    _ => None,
                }
            }
        }
    };
}

operators! {
    Abs 1, Acos 7, Acosh 9, Add 1, AffineGrid 20, And 1, ArgMax 1, ArgMin 1, Asin 7, Asinh 9, Atan 7,
    Atanh 9, Attention 23, AveragePool 1, BatchNormalization 1, Bernoulli 15, BitCast 26, BitShift 11,
    BitwiseAnd 18, BitwiseNot 18, BitwiseOr 18, BitwiseXor 18, BlackmanWindow 17, Cast 1, CastLike 15,
    CausalConvWithState 27, Ceil 1, Celu 12, CenterCropPad 18, Clip 1, Col2Im 18, Compress 9, Concat 1,
    ConcatFromSequence 11, Constant 1, ConstantOfShape 9, Conv 1, ConvInteger 10, ConvTranspose 1, Cos 7,
    Cosh 9, CumProd 26, CumSum 11, DFT 17, DeformConv 19, DepthToSpace 1, DequantizeLinear 10,
    DequantizePacked 29, Det 11, Div 1, Dropout 1, DynamicQuantizeLinear 11, Einsum 12, Elu 1, Equal 1,
    Erf 9, Exp 1, Expand 8, Expm1 29, EyeLike 9, Flatten 1, Floor 1, GRU 1, Gather 1, GatherElements 11,
    GatherND 11, GeGLU 29, Gelu 20, Gemm 1, GlobalAveragePool 1, GlobalLpPool 1, GlobalMaxPool 1,
    Greater 1, GreaterOrEqual 12, GridSample 16, GroupNormalization 18, GroupedMatMul 29,
    HammingWindow 17, HannWindow 17, HardSigmoid 1, HardSwish 14, Hardmax 1, Identity 1, If 1,
    ImageDecoder 20, InstanceNormalization 1, IsInf 10, IsNaN 9, LRN 1, LSTM 1, LayerNormalization 17,
    LeakyRelu 1, Less 1, LessOrEqual 12, LinearAttention 27, Log 1, Log1p 29, LogCumSumExp 29,
    LogSoftmax 1, Loop 1, LpNormalization 1, LpPool 1, MatMul 1, MatMulInteger 10, Max 1, MaxPool 1,
    MaxRoiPool 1, MaxUnpool 9, Mean 1, MeanVarianceNormalization 9, MelWeightMatrix 17, Min 1, Mish 18,
    Mod 10, Mul 1, Multinomial 7, Neg 1, NegativeLogLikelihoodLoss 12, NonMaxSuppression 10, NonZero 9,
    Not 1, OneHot 9, Optional 15, OptionalGetElement 15, OptionalHasElement 15, Or 1, PRelu 1, Pack 29,
    Pad 1, Pow 1, QLinearConv 10, QLinearMatMul 10, QuantizeLinear 10, RMSNormalization 23, RNN 1,
    RandomNormal 1, RandomNormalLike 1, RandomUniform 1, RandomUniformLike 1, Range 11, Reciprocal 1,
    ReduceL1 1, ReduceL2 1, ReduceLogSum 1, ReduceLogSumExp 1, ReduceMax 1, ReduceMean 1, ReduceMin 1,
    ReduceProd 1, ReduceSum 1, ReduceSumSquare 1, RegexFullMatch 20, Relu 1, Reshape 1, Resize 10,
    ReverseSequence 10, RoiAlign 10, RotaryEmbedding 23, Round 11, STFT 17, Scan 8, Scatter 9,
    ScatterElements 11, ScatterND 11, Selu 1, SequenceAt 11, SequenceConstruct 11, SequenceEmpty 11,
    SequenceErase 11, SequenceInsert 11, SequenceLength 11, SequenceMap 17, Shape 1, Shrink 9, Sigmoid 1,
    Sign 9, Sin 7, Sinh 9, Size 1, Slice 1, Softmax 1, SoftmaxCrossEntropyLoss 12, Softplus 1, Softsign 1,
    SpaceToDepth 1, Split 1, SplitToSequence 11, Sqrt 1, Squeeze 1, StringConcat 20, StringNormalizer 10,
    StringSplit 20, Sub 1, Sum 1, SwiGLU 28, Swish 24, Tan 7, Tanh 1, TensorScatter 24, TfIdfVectorizer 9,
    ThresholdedRelu 10, Tile 1, TopK 1, Transpose 1, Trilu 14, Unique 11, Unpack 29, Unsqueeze 1,
    Upsample 1, Where 9, Xor 1,
}

impl Op {
    /// The default-domain operator that `name` means in `opset`. Any other name is a plug-in.
    pub(crate) fn resolve(name: &[u8], opset: i64) -> Option<Op> {
        let op = Op::from_name(name).filter(|op| op.since() <= opset)?;
        let is_timeless = matches!(op, Op::Constant | Op::Identity | Op::Not);
        (opset <= NEWEST_OPSET && (opset >= OLDEST_OPSET || is_timeless)).then_some(op)
    }
}

/// A set of operators.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct OpSet([u64; Op::Other as usize / 64 + 1]);

impl OpSet {
    pub fn contains(&self, op: Op) -> bool {
        self.0[op as usize / 64] & 1 << (op as usize % 64) != 0
    }

    pub fn insert(&mut self, op: Op) {
        self.0[op as usize / 64] |= 1 << (op as usize % 64);
    }

    pub fn is_empty(&self) -> bool {
        *self == OpSet::default()
    }
}

impl FromIterator<Op> for OpSet {
    fn from_iter<I: IntoIterator<Item = Op>>(ops: I) -> Self {
        let mut set = OpSet::default();
        ops.into_iter().for_each(|op| set.insert(op));
        set
    }
}

/// What the user's toolchain takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Toolchain {
    pub opset: Option<i64>,
    pub avoided: OpSet,
}

/// The name of an [`Op::Other`], or of a local function. The default domain is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct ForeignOp {
    pub domain: Text,
    pub name: Text,
    pub overload: Text,
}
