//! The meaning of each [`MapFn`] on single numbers.

use graphc_tensor::{Number, ScalarType};

use crate::MapFn;

/// An arithmetic, logical or comparing `function` of numbers of type `ty`, not yet rounded or
/// wrapped to the result's type. A function of one operand ignores `b`.
pub(crate) fn apply(function: MapFn, ty: ScalarType, a: Number, b: Number) -> Number {
    match (a, b) {
        (Number::Int(a), Number::Int(b)) => Number::Int(on_integers(function, ty, a, b)),
        _ => on_floats(function, a.to_f64(), b.to_f64()),
    }
}

fn on_integers(function: MapFn, ty: ScalarType, a: i128, b: i128) -> i128 {
    let width = ty.bits() as i128;
    let shift = if (0..width).contains(&b) { b } else { width };
    match function {
        MapFn::Neg => -a,
        MapFn::Abs => a.abs(),
        MapFn::Not if ty == ScalarType::Bool => 1 - a,
        MapFn::Not => !a,
        MapFn::Add => a.wrapping_add(b),
        MapFn::Sub => a.wrapping_sub(b),
        MapFn::Mul => a.wrapping_mul(b),
        MapFn::Div => a.checked_div(b).unwrap_or(0),
        MapFn::Rem => a.checked_rem(b).unwrap_or(0),
        MapFn::Min => a.min(b),
        MapFn::Max => a.max(b),
        MapFn::And => a & b,
        MapFn::Or => a | b,
        MapFn::Xor => a ^ b,
        MapFn::Shl => a << shift,
        MapFn::Shr => a >> shift,
        MapFn::Eq => (a == b).into(),
        MapFn::Ne => (a != b).into(),
        MapFn::Lt => (a < b).into(),
        MapFn::Le => (a <= b).into(),
        _ => unreachable!("{} is no function of integers", function.name()),
    }
}

fn on_floats(function: MapFn, a: f64, b: f64) -> Number {
    Number::Float(match function {
        MapFn::Neg => -a,
        MapFn::Abs => a.abs(),
        MapFn::Sqrt => a.sqrt(),
        MapFn::Exp => libm::exp(a),
        MapFn::Expm1 => libm::expm1(a),
        MapFn::Log => libm::log(a),
        MapFn::Log1p => libm::log1p(a),
        MapFn::Sigmoid if a < 0.0 => libm::exp(a) / (1.0 + libm::exp(a)),
        MapFn::Sigmoid => 1.0 / (1.0 + libm::exp(-a)),
        MapFn::Erf => libm::erf(a),
        MapFn::Sin => libm::sin(a),
        MapFn::Cos => libm::cos(a),
        MapFn::Tan => libm::tan(a),
        MapFn::Asin => libm::asin(a),
        MapFn::Acos => libm::acos(a),
        MapFn::Atan => libm::atan(a),
        MapFn::Sinh => libm::sinh(a),
        MapFn::Cosh => libm::cosh(a),
        MapFn::Tanh => libm::tanh(a),
        MapFn::Asinh => libm::asinh(a),
        MapFn::Acosh if a < 1.0 => f64::NAN,
        MapFn::Acosh => libm::acosh(a),
        MapFn::Atanh => libm::atanh(a),
        MapFn::Floor => a.floor(),
        MapFn::Ceil => a.ceil(),
        MapFn::Round => a.round_ties_even(),
        MapFn::Trunc => a.trunc(),
        MapFn::Add => a + b,
        MapFn::Sub => a - b,
        MapFn::Mul => a * b,
        MapFn::Div => a / b,
        MapFn::Rem => a % b,
        // `libm::pow` is off by hundreds of ulp for a base near 1 and an exponent over 2³¹.
        MapFn::Pow if b.abs() > 2f64.powi(31) => a.powf(b),
        MapFn::Pow => libm::pow(a, b),
        MapFn::Min | MapFn::Max if a.is_nan() || b.is_nan() => f64::NAN,
        MapFn::Min => a.min(b),
        MapFn::Max => a.max(b),
        MapFn::Eq => return (a == b).into(),
        MapFn::Ne => return (a != b).into(),
        MapFn::Lt => return (a < b).into(),
        MapFn::Le => return (a <= b).into(),
        _ => unreachable!("{} is no function of floats", function.name()),
    })
}
