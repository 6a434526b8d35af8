//! Single elements of any scalar type, and their bit patterns.

use crate::ScalarType;

/// The exact value of one element of any [`ScalarType`]. A `bool` is the integer 0 or 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// A `bool` or an integer.
    Int(i128),
    /// A float.
    Float(f64),
}

impl Number {
    /// The nearest `f64`.
    pub fn to_f64(self) -> f64 {
        match self {
            Self::Int(value) => value as f64,
            Self::Float(value) => value,
        }
    }

    /// The value rounded towards zero and saturated. NaN gives 0.
    pub fn to_i64(self) -> i64 {
        match self {
            Self::Int(value) => value.clamp(i64::MIN.into(), i64::MAX.into()) as i64,
            Self::Float(value) => value as i64,
        }
    }
}

macro_rules! number_from {
    ($variant:ident: $($ty:ty),*) => {$(
        impl From<$ty> for Number {
            fn from(value: $ty) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}
number_from!(Int: bool, u8, i32, u32, i64, u64);
number_from!(Float: f32, f64);

impl ScalarType {
    /// The value that the low [`bits`](Self::bits) of `pattern` stand for.
    pub fn decode(self, pattern: u64) -> Number {
        let spare = 64 - self.bits();
        let pattern = pattern << spare >> spare;
        match self {
            Self::Bool => (pattern != 0).into(),
            Self::F64 => f64::from_bits(pattern).into(),
            Self::F32 => f32::from_bits(pattern as u32).into(),
            Self::F8E8M0 if pattern == 0xff => f64::NAN.into(),
            Self::F8E8M0 => power_of_two(pattern as i32 - 127).into(),
            _ if self.is_float() => SmallFloat::of(self).decode(pattern).into(),
            _ if self.is_signed() => ((pattern << spare) as i64 >> spare).into(),
            _ => pattern.into(),
        }
    }

    /// The bit pattern of `number` cast to this type. These are the rules of every cast in graphc.
    ///
    /// - To `bool`: whether the number differs from zero.
    /// - Integer to integer: the low bits.
    /// - Float to integer: towards zero, saturating, with NaN as 0.
    /// - To a float: to nearest, ties to even. Overflow gives infinity, or NaN in a type without
    ///   one, or the largest value in a type with neither.
    /// - To `f8e8m0`: the exponent field of the number as an `f32`.
    pub fn encode(self, number: Number) -> u64 {
        let mask = u64::MAX >> (64 - self.bits());
        match (self, number) {
            (Self::Bool, _) => (number.to_f64() != 0.0).into(),
            (Self::F64, _) => number.to_f64().to_bits(),
            (Self::F32, Number::Int(value)) => (value as f32).to_bits().into(),
            (Self::F32, Number::Float(value)) => (value as f32).to_bits().into(),
            (Self::F8E8M0, _) => u64::from((number.to_f64() as f32).to_bits() >> 23) & mask,
            _ if self.is_float() => SmallFloat::of(self).encode(number.to_f64()),
            (_, Number::Int(value)) => value as u64 & mask,
            (_, Number::Float(value)) => {
                let (least, most) = self.integer_range();
                (value as i128).clamp(least, most) as u64 & mask
            }
        }
    }

    /// `number` [cast](Self::encode) to this type.
    pub fn cast(self, number: Number) -> Number {
        self.decode(self.encode(number))
    }

    /// The least and the greatest value of an integer type or `bool`.
    pub fn integer_range(self) -> (i128, i128) {
        match self {
            Self::Bool => (0, 1),
            _ if self.is_signed() => (-1 << (self.bits() - 1), (1 << (self.bits() - 1)) - 1),
            _ => (0, (1 << self.bits()) - 1),
        }
    }

    /// The bit pattern of element `index` in packed little-endian `bytes`, which must hold it.
    pub fn read_bits(self, bytes: &[u8], index: usize) -> u64 {
        let (bits, start) = (self.bits(), index * self.bits());
        if bits < 8 {
            return u64::from(bytes[start / 8] >> (start % 8)) & ((1 << bits) - 1);
        }
        let mut word = [0; 8];
        word[..bits / 8].copy_from_slice(&bytes[start / 8..][..bits / 8]);
        u64::from_le_bytes(word)
    }

    /// Sets element `index` of packed little-endian `bytes`, which must hold it.
    pub fn write_bits(self, bytes: &mut [u8], index: usize, pattern: u64) {
        let (bits, start) = (self.bits(), index * self.bits());
        if bits < 8 {
            let field = ((1 << bits) - 1) << (start % 8);
            let byte = &mut bytes[start / 8];
            *byte = *byte & !field | (pattern as u8) << (start % 8) & field;
        } else {
            bytes[start / 8..][..bits / 8].copy_from_slice(&pattern.to_le_bytes()[..bits / 8]);
        }
    }
}

fn power_of_two(exponent: i32) -> f64 {
    f64::from_bits(((exponent + 1023) as u64) << 52)
}

/// A signed float format of at most 16 bits.
#[doc(hidden)]
pub struct SmallFloat {
    pub sign: u64,
    pub fraction_bits: i32,
    pub bias: i32,
    /// The pattern of the largest finite value.
    pub largest: u64,
    pub has_infinity: bool,
    /// A format whose NaN is the sign bit alone has no negative zero.
    pub nan: Option<u64>,
}

impl SmallFloat {
    /// The format of `ty`, which must be such a float.
    pub fn of(ty: ScalarType) -> Self {
        let (fraction_bits, bias, largest, has_infinity, nan) = match ty {
            ScalarType::F16 => (10, 15, 0x7bff, true, Some(0x7e00)),
            ScalarType::BF16 => (7, 127, 0x7f7f, true, Some(0x7fc0)),
            ScalarType::F8E4M3FN => (3, 7, 0x7e, false, Some(0x7f)),
            ScalarType::F8E4M3FNUZ => (3, 8, 0x7f, false, Some(0x80)),
            ScalarType::F8E5M2 => (2, 15, 0x7b, true, Some(0x7e)),
            ScalarType::F8E5M2FNUZ => (2, 16, 0x7f, false, Some(0x80)),
            ScalarType::F4E2M1 => (1, 1, 0x7, false, None),
            _ => unreachable!("{ty} is not a small signed float"),
        };
        let sign = 1 << (ty.bits() - 1);
        Self { sign, fraction_bits, bias, largest, has_infinity, nan }
    }

    fn decode(&self, pattern: u64) -> f64 {
        let magnitude = pattern & !self.sign;
        let value = if self.has_infinity && magnitude == self.largest + 1 {
            f64::INFINITY
        } else if magnitude > self.largest || Some(pattern) == self.nan {
            return f64::NAN;
        } else {
            let exponent = (magnitude >> self.fraction_bits).max(1);
            let significand = magnitude - ((exponent - 1) << self.fraction_bits);
            significand as f64 * power_of_two(exponent as i32 - self.bias - self.fraction_bits)
        };
        if pattern & self.sign == 0 { value } else { -value }
    }

    fn encode(&self, value: f64) -> u64 {
        if value.is_nan() {
            return self.nan.unwrap_or(self.sign);
        }
        let exponent = ((value.abs().to_bits() >> 52) as i32 - 1023).clamp(1 - self.bias, 256);
        let significand = value.abs() / power_of_two(exponent - self.fraction_bits);
        let below = ((exponent + self.bias - 1) as u64) << self.fraction_bits;
        let mut magnitude = below.saturating_add(significand.round_ties_even() as u64);
        if magnitude > self.largest {
            magnitude = match self.nan {
                Some(_) if self.has_infinity => self.largest + 1,
                Some(nan) => nan,
                None => self.largest,
            };
        }
        let unsigned_zero = magnitude == 0 && self.nan == Some(self.sign);
        if value.is_sign_negative() && !unsigned_zero { magnitude | self.sign } else { magnitude }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use half::{bf16, f16};

    #[test]
    fn half_floats_agree_with_the_half_crate() {
        for pattern in (0..u32::MAX).step_by(4099) {
            let value = f32::from_bits(pattern);
            if !value.is_nan() {
                let encoded = |ty: ScalarType| ty.encode(value.into()) as u16;
                assert_eq!(encoded(ScalarType::F16), f16::from_f32(value).to_bits());
                assert_eq!(encoded(ScalarType::BF16), bf16::from_f32(value).to_bits());
            }
        }
    }

    #[test]
    fn every_small_pattern_survives_a_round_trip() {
        for &ty in ScalarType::ALL {
            if ty.bits() > 16 || ty == ScalarType::Bool {
                continue;
            }
            for pattern in 0..1 << ty.bits() {
                let number = ty.decode(pattern);
                assert!(number.to_f64().is_nan() || ty.encode(number) == pattern, "{ty} {pattern}");
            }
        }
    }

    #[test]
    fn casts_saturate_floats_and_wrap_integers() {
        assert_eq!(ScalarType::I8.cast(300.0.into()), Number::Int(127));
        assert_eq!(ScalarType::I8.cast(300.into()), Number::Int(44));
        assert_eq!(ScalarType::U8.cast(f64::NAN.into()), Number::Int(0));
        assert_eq!(ScalarType::F4E2M1.cast((-100.0).into()), Number::Float(-6.0));
        assert_eq!(ScalarType::F8E4M3FN.cast(450.0.into()), Number::Float(448.0));
        assert!(ScalarType::F8E4M3FN.cast(480.0.into()).to_f64().is_nan());
    }
}
