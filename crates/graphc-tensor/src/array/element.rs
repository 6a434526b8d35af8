use half::{bf16, f16};

use crate::ScalarType;

/// A Rust type that is one element of an array: `bool`, the integers, and the floats.
///
/// The storage-only [`ScalarType`]s have no such type, and are handled as bytes.
pub trait Element: bytemuck::NoUninit + Default + Send + Sync + sealed::Sealed {
    /// The scalar type with the same bits.
    const SCALAR_TYPE: ScalarType;
}

mod sealed {
    pub trait Sealed {}
}

macro_rules! elements {
    ($($ty:ty => $scalar_type:ident),*) => {$(
        impl sealed::Sealed for $ty {}

        impl Element for $ty {
            const SCALAR_TYPE: ScalarType = ScalarType::$scalar_type;
        }
    )*};
}

elements!(bool => Bool, f16 => F16, bf16 => BF16, f32 => F32, f64 => F64);
elements!(i8 => I8, i16 => I16, i32 => I32, i64 => I64, u8 => U8, u16 => U16, u32 => U32, u64 => U64);
