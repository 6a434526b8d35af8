//! The scalar functions that kernels call for rare arguments, and for all where a formula needs a
//! fused multiply-add that the CPU lacks.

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
    "sin" |x, _| libm::sin(x),
    "cos" |x, _| libm::cos(x),
    "tan" |x, _| libm::tan(x),
    // `libm::pow` is off by hundreds of ulp for a base near 1 and an exponent over 2³¹.
    "pow" |x, y| if y.abs() > 2f64.powi(31) { x.powf(y) } else { libm::pow(x, y) },
    "rem" |x, y| libm::fmod(x, y),
    "sin_f32" |x, _| crate::sine::sin(x as f32),
    "cos_f32" |x, _| crate::sine::cos(x as f32),
    "tan_f32" |x, _| crate::sine::sin(x as f32) / crate::sine::cos(x as f32),
}
