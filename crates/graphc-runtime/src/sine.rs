//! Sines and cosines of `f32` numbers, of any size. `libm` is several times slower on large ones,
//! since it provides for the digits of an `f64`.

use std::f64::consts::PI;

/// From here on, whole turns are taken off first. Kernels with a fused multiply-add handle smaller
/// arguments themselves.
const LARGE: f32 = 65_536.0;

/// The turns in a radian, as the high and the low half of ⌊2²⁴⁸ / 2π⌋.
const TURNS: [u128; 2] =
    [0x28_be60_db93_9105_4a7f_09d5_f47d_4d37, 0x7036_d8a5_664f_10e4_107f_9458_eaf7_aef1];

/// Angles wrap around at a whole turn, which is 2¹²⁸.
const QUARTER_TURN: u128 = 1 << 126;

pub(crate) fn sin(x: f32) -> f64 {
    angle(x).map_or_else(|| libm::sin(x.into()), sine)
}

pub(crate) fn cos(x: f32) -> f64 {
    angle(x).map_or_else(|| libm::cos(x.into()), |angle| sine(angle.wrapping_add(QUARTER_TURN)))
}

/// What is left of a large, finite `x` after its whole turns.
fn angle(x: f32) -> Option<u128> {
    (LARGE..f32::INFINITY).contains(&x.abs()).then(|| {
        // |x| = digits · 2^(shift - 8), so the bits of `TURNS` that are shifted out are whole turns.
        let bits = x.abs().to_bits();
        let (digits, shift) = (bits & 0x7f_ffff | 0x80_0000, (bits >> 23) - 142);
        let angle = (TURNS[0] << shift | TURNS[1] >> (128 - shift)).wrapping_mul(digits.into());
        if x < 0.0 { angle.wrapping_neg() } else { angle }
    })
}

/// Works from the nearest half turn, so that a result near zero keeps its digits.
fn sine(angle: u128) -> f64 {
    let is_odd = angle.wrapping_add(QUARTER_TURN) >> 127 == 1;
    let rest = libm::sin((angle << 1).cast_signed() as f64 * (PI / 2f64.powi(128)));
    if is_odd { -rest } else { rest }
}
