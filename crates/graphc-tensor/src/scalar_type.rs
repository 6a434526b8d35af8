use std::fmt;

use serde::{Deserialize, Serialize};

macro_rules! scalar_types {
    ($($(#[$doc:meta])* $variant:ident $name:literal $bits:literal $kind:ident,)*) => {
        /// The type of an array's elements.
        ///
        /// Types narrower than a byte are packed, the first element in the lowest bits.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[non_exhaustive]
        pub enum ScalarType {
            $($(#[$doc])* #[serde(rename = $name)] $variant,)*
        }

        impl ScalarType {
            /// Every scalar type.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name in the text form, such as `f32`.
            pub const fn name(self) -> &'static str {
                match self { $(Self::$variant => $name,)* }
            }

            /// The bits that one element takes in memory.
            pub const fn bits(self) -> usize {
                match self { $(Self::$variant => $bits,)* }
            }

            const fn kind(self) -> Kind {
                match self { $(Self::$variant => Kind::$kind,)* }
            }
        }
    };
}

enum Kind {
    Bool,
    Signed,
    Unsigned,
    Float,
}

scalar_types! {
    /// One byte that is 0 or 1.
    Bool "bool" 8 Bool,
    /// Signed 8-bit integer.
    I8 "i8" 8 Signed,
    /// Signed 16-bit integer.
    I16 "i16" 16 Signed,
    /// Signed 32-bit integer.
    I32 "i32" 32 Signed,
    /// Signed 64-bit integer.
    I64 "i64" 64 Signed,
    /// Unsigned 8-bit integer.
    U8 "u8" 8 Unsigned,
    /// Unsigned 16-bit integer.
    U16 "u16" 16 Unsigned,
    /// Unsigned 32-bit integer.
    U32 "u32" 32 Unsigned,
    /// Unsigned 64-bit integer.
    U64 "u64" 64 Unsigned,
    /// IEEE half precision.
    F16 "f16" 16 Float,
    /// The upper half of an `f32`.
    BF16 "bf16" 16 Float,
    /// IEEE single precision.
    F32 "f32" 32 Float,
    /// IEEE double precision.
    F64 "f64" 64 Float,
    /// Signed 4-bit integer, for storage.
    I4 "i4" 4 Signed,
    /// Unsigned 4-bit integer, for storage.
    U4 "u4" 4 Unsigned,
    /// Signed 2-bit integer, for storage.
    I2 "i2" 2 Signed,
    /// Unsigned 2-bit integer, for storage.
    U2 "u2" 2 Unsigned,
    /// 8-bit float with 3 fraction bits and no infinity, for storage.
    F8E4M3FN "f8e4m3fn" 8 Float,
    /// 8-bit float with 3 fraction bits, no infinity and no negative zero, for storage.
    F8E4M3FNUZ "f8e4m3fnuz" 8 Float,
    /// 8-bit float with 2 fraction bits, for storage.
    F8E5M2 "f8e5m2" 8 Float,
    /// 8-bit float with 2 fraction bits, no infinity and no negative zero, for storage.
    F8E5M2FNUZ "f8e5m2fnuz" 8 Float,
    /// A power of two from 2⁻¹²⁷ to 2¹²⁷, or NaN, for storage.
    F8E8M0 "f8e8m0" 8 Float,
    /// 4-bit float with neither infinity nor NaN, for storage.
    F4E2M1 "f4e2m1" 4 Float,
}

impl ScalarType {
    /// The type with this [name](Self::name).
    pub fn from_name(name: &str) -> Option<Self> {
        Self::ALL.iter().copied().find(|ty| ty.name() == name)
    }

    /// Whether this is a floating-point type of any width.
    pub const fn is_float(self) -> bool {
        matches!(self.kind(), Kind::Float)
    }

    /// Whether this is a signed or unsigned integer type. `bool` is not.
    pub const fn is_integer(self) -> bool {
        matches!(self.kind(), Kind::Signed | Kind::Unsigned)
    }

    /// Whether this is a signed integer type.
    pub const fn is_signed(self) -> bool {
        matches!(self.kind(), Kind::Signed)
    }

    /// Whether elements can only be stored, moved and cast, with no arithmetic of their own.
    pub const fn is_storage_only(self) -> bool {
        self.bits() < 8 || (self.is_float() && self.bits() == 8)
    }

    /// The bytes that `count` packed elements take, or `None` on overflow.
    pub fn byte_count(self, count: usize) -> Option<usize> {
        Some(count.checked_mul(self.bits())?.div_ceil(8))
    }
}

impl fmt::Display for ScalarType {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}
