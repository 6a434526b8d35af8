//! Elements for inputs and constants. All lie at a guard page, as weights may at the end of a file.

use fastrand::Rng;
use graphc::builder::Constant;
use graphc::{Number, ScalarType};

use super::guarded::{Edge, Guarded};

pub fn array(ty: ScalarType, shape: &[usize], mut element: impl FnMut() -> Number) -> Constant {
    let count = shape.iter().product();
    let mut bytes = Guarded::new(ty.byte_count(count).unwrap(), Edge::End);
    bytes.fill(0);
    (0..count).for_each(|at| ty.write_bits(&mut bytes, at, ty.encode(element())));
    Constant::new(ty, shape, bytes::Bytes::from_owner(bytes).into()).unwrap()
}

/// Whole numbers from `-bound` to `bound`.
pub fn whole_numbers(rng: &mut Rng, ty: ScalarType, shape: &[usize], bound: i32) -> Constant {
    match ty {
        ScalarType::Bool => array(ty, shape, || rng.bool().into()),
        _ => array(ty, shape, || rng.i32(-bound..=bound).into()),
    }
}

/// A number at which functions of `ty` tend to go wrong: an extreme, a denormal, NaN, a tie, a
/// neighbour of a power of two, or any bits at all.
pub fn awkward(rng: &mut Rng, ty: ScalarType) -> Number {
    let top_bit = 1u64 << (ty.bits() - 1);
    let sign = if rng.bool() { top_bit } else { 0 };
    let near = |rng: &mut Rng, bits: u64| ty.decode(bits.wrapping_add_signed(rng.i64(-1..=1)));
    let power = rng.choice([0, 1, 7, 8, 11, 15, 16, 23, 24, 31, 32, 53, 63, 64]).unwrap();
    match rng.u8(..8) {
        _ if ty == ScalarType::Bool => rng.bool().into(),
        0 => near(rng, sign),
        1 => ty.decode(rng.u64(..)),
        2 | 3 if ty.is_float() => near(rng, sign | ty.encode(2f64.powi(power).into())),
        4 if ty.is_float() => near(rng, sign | ty.encode(f64::INFINITY.into())),
        5 if ty.is_float() => (f64::from(rng.i32(-600..600)) / 2.0).into(),
        6 if ty.is_float() => ((rng.f64() - 0.5) * 2f64.powi(rng.i32(-4..9))).into(),
        2 | 3 => {
            let bits = ty.encode(Number::Int(1 << power));
            near(rng, if sign == 0 { bits } else { bits.wrapping_neg() })
        }
        // Just off the midpoint of two floats, where rounding twice goes wrong.
        4 => {
            let (high, precision) = (rng.u32(..ty.bits() as u32), rng.choice([8, 11, 24, 53]));
            near(rng, 1 << high | 1 << high >> precision.unwrap())
        }
        5 => rng.i32(0..70).into(),
        _ => rng.i32(-3..=3).into(),
    }
}
