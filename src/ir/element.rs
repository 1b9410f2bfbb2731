//! The element types of tensors.

use std::fmt;

macro_rules! element_types {
    ($($variant:ident = $code:literal, $name:literal, $bits:literal;)*) => {
        /// The type of a tensor's elements.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum ElementType {
            $(#[doc = concat!("ONNX's `", $name, "`.")] $variant = $code,)*
        }

        impl ElementType {
            pub(crate) const ALL: &[ElementType] = &[$(ElementType::$variant),*];

            /// The type with this number in ONNX's `TensorProto.DataType`.
            pub(crate) fn from_code(code: i64) -> Option<Self> {
                match code {
                    $($code => Some(ElementType::$variant),)*
                    _ => None,
                }
            }

            /// The name in ONNX's text syntax.
            pub(crate) fn name(self) -> &'static str {
                match self {
                    $(ElementType::$variant => $name,)*
                }
            }

            /// The width of one element. Strings have none.
            pub(crate) fn bits(self) -> Option<u32> {
                let bits = match self {
                    $(ElementType::$variant => $bits,)*
                };
                (bits > 0).then_some(bits)
            }
        }
    };
}

element_types! {
    Float = 1, "float", 32;
    Uint8 = 2, "uint8", 8;
    Int8 = 3, "int8", 8;
    Uint16 = 4, "uint16", 16;
    Int16 = 5, "int16", 16;
    Int32 = 6, "int32", 32;
    Int64 = 7, "int64", 64;
    String = 8, "string", 0;
    Bool = 9, "bool", 8;
    Float16 = 10, "float16", 16;
    Double = 11, "double", 64;
    Uint32 = 12, "uint32", 32;
    Uint64 = 13, "uint64", 64;
    Complex64 = 14, "complex64", 64;
    Complex128 = 15, "complex128", 128;
    Bfloat16 = 16, "bfloat16", 16;
    Float8E4M3Fn = 17, "float8e4m3fn", 8;
    Float8E4M3Fnuz = 18, "float8e4m3fnuz", 8;
    Float8E5M2 = 19, "float8e5m2", 8;
    Float8E5M2Fnuz = 20, "float8e5m2fnuz", 8;
    Uint4 = 21, "uint4", 4;
    Int4 = 22, "int4", 4;
    Float4E2M1 = 23, "float4e2m1", 4;
    Float8E8M0 = 24, "float8e8m0", 8;
    Uint2 = 25, "uint2", 2;
    Int2 = 26, "int2", 2;
    Float6E2M3 = 27, "float6e2m3", 6;
    Float6E3M2 = 28, "float6e3m2", 6;
}

impl ElementType {
    pub(crate) fn code(self) -> i64 {
        self as i64
    }

    /// The size of one element, if that is a whole number of bytes.
    pub(crate) fn width(self) -> Option<usize> {
        self.bits().filter(|bits| bits % 8 == 0).map(|bits| bits as usize / 8)
    }

    /// The size of `count` packed elements. `None` for strings, and on overflow.
    pub(crate) fn bytes_for(self, count: u64) -> Option<u64> {
        u64::try_from((u128::from(count) * u128::from(self.bits()?)).div_ceil(8)).ok()
    }

    /// One of the four floating-point types that ordinary arithmetic takes.
    pub(crate) fn is_float(self) -> bool {
        matches!(self, Self::Float | Self::Double | Self::Float16 | Self::Bfloat16)
    }

    /// A signed or unsigned integer of 8 to 64 bits.
    pub(crate) fn is_integer(self) -> bool {
        self.is_signed_integer() || matches!(self, Self::Uint8 | Self::Uint16 | Self::Uint32 | Self::Uint64)
    }

    /// A boolean, or a number of one of the types that ordinary arithmetic takes.
    pub(crate) fn is_ordinary(self) -> bool {
        self == Self::Bool || self.is_integer() || self.is_float()
    }

    pub(crate) fn is_signed_integer(self) -> bool {
        matches!(self, Self::Int8 | Self::Int16 | Self::Int32 | Self::Int64)
    }
}

impl fmt::Display for ElementType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
