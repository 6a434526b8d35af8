//! Elements of constants as written numbers, for the text form and the JSON form alike.

use graphc_ir::Constant;
use graphc_tensor::{Number, ScalarType};

/// The most elements that are written as numbers: about as many as a reader can take in.
const MAX_LITERAL_ELEMENTS: usize = 64;

/// Whole floats below this are written in full, though fewer digits may round to them.
const MAX_PLAIN_WHOLE: f64 = 1e7;

/// Whether the constant has too many elements to write as numbers.
pub fn is_large(constant: &Constant) -> bool {
    constant.shape().count() > MAX_LITERAL_ELEMENTS
}

/// Short numbers that give back every bit of a small constant. A NaN with a payload has none.
pub fn numbers(constant: &Constant) -> Option<Vec<Number>> {
    let (ty, count) = (constant.scalar_type(), constant.shape().count());
    let elements = (0..count).map(|index| shortest(ty, ty.read_bits(constant.data(), index)));
    if is_large(constant) { None } else { elements.collect() }
}

fn shortest(ty: ScalarType, pattern: u64) -> Option<Number> {
    let reads_back = |number: &Number| ty.encode(*number) == pattern;
    match ty.decode(pattern) {
        Number::Float(x) if x.is_nan() => {
            [f64::NAN, -f64::NAN].map(Number::Float).into_iter().find(reads_back)
        }
        Number::Float(x) if x.fract() != 0.0 || x.abs() >= MAX_PLAIN_WHOLE => {
            let rounded = (0..17).filter_map(|digits| format!("{x:.digits$e}").parse().ok());
            rounded.map(Number::Float).find(reads_back)
        }
        exact => Some(exact),
    }
}

/// Whether `ty` takes a written number with no change but the rounding of a float.
pub fn fits(ty: ScalarType, number: Number) -> bool {
    if !ty.is_float() {
        return ty.cast(number) == number;
    }
    let (given, held) = (number.to_f64(), ty.cast(number).to_f64());
    (given.is_finite(), given.is_nan()) == (held.is_finite(), held.is_nan())
}
