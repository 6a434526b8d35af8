//! The scalar functions that generated code calls rather than contains.

/// A function of one or two `f64`s. One of one operand ignores the second.
pub type Function = extern "C" fn(f64, f64) -> f64;

macro_rules! table {
    ($($name:literal |$x:ident, $y:pat_param| $body:expr,)*) => {
        /// The name of each function in [`TABLE`].
        pub const NAMES: &[&str] = &[$($name),*];

        /// The functions. Kernels get this table's address, so their code has no relocations.
        pub static TABLE: [Function; NAMES.len()] = [$({
            extern "C" fn function($x: f64, $y: f64) -> f64 {
                $body
            }
            function
        }),*];
    };
}

table! {
    "exp" |x, _| libm::exp(x),
    "expm1" |x, _| libm::expm1(x),
    "log" |x, _| libm::log(x),
    "log1p" |x, _| libm::log1p(x),
    "erf" |x, _| libm::erf(x),
    "sin" |x, _| libm::sin(x),
    "cos" |x, _| libm::cos(x),
    "tan" |x, _| libm::tan(x),
    "asin" |x, _| libm::asin(x),
    "acos" |x, _| libm::acos(x),
    "atan" |x, _| libm::atan(x),
    "sinh" |x, _| libm::sinh(x),
    "cosh" |x, _| libm::cosh(x),
    "tanh" |x, _| libm::tanh(x),
    "asinh" |x, _| libm::asinh(x),
    // `libm` gives numbers for some negative operands.
    "acosh" |x, _| if x < 1.0 { f64::NAN } else { libm::acosh(x) },
    "atanh" |x, _| libm::atanh(x),
    "pow" |x, y| libm::pow(x, y),
    "rem" |x, y| libm::fmod(x, y),
    "sin_f32" |x, _| crate::sine::sin(x as f32),
    "cos_f32" |x, _| crate::sine::cos(x as f32),
}
