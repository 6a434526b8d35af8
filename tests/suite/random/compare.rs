//! When a compiled result counts as the interpreter's.

use graphc::builder::Constant;
use graphc::{Number, ScalarType};

/// How far a finite float may be from the right one. NaN, infinities and integers must be equal.
/// Zeros are equal whatever their signs, as `min` and `max` may give either.
#[derive(Clone, Copy, Debug)]
pub enum Tolerance {
    Absolute(f64),
    /// In steps from one value of the type to the next, of which infinity is the last.
    Ulps(u64),
}

pub fn compare(found: &Constant, expected: &Constant, tolerance: Tolerance) -> Result<(), String> {
    let (ty, descriptor) = (expected.scalar_type(), expected.descriptor());
    if found.descriptor() != descriptor {
        return Err(format!("is {}, not {descriptor}", found.descriptor()));
    }
    if found.data()[..] == expected.data()[..] {
        return Ok(());
    }
    let pairs = found.numbers().zip(expected.numbers()).enumerate();
    let mut wrong = pairs.filter(|&(_, (a, b))| !tolerance.accepts(ty, a, b));
    let Some((at, (found, expected))) = wrong.next() else { return Ok(()) };
    let more = wrong.count();
    Err(format!("{descriptor} has {found:?}, not {expected:?}, at {at}, and {more} more are wrong"))
}

impl Tolerance {
    fn accepts(self, ty: ScalarType, found: Number, expected: Number) -> bool {
        let (Number::Float(a), Number::Float(b)) = (found, expected) else {
            return found == expected;
        };
        if a.is_nan() || b.is_nan() {
            return a.is_nan() && b.is_nan();
        }
        let position = |x: f64| i128::from(ty.encode(x.abs().into())) * x.signum() as i128;
        match self {
            Self::Absolute(most) => a == b || (a - b).abs() <= most,
            Self::Ulps(most) => position(a).abs_diff(position(b)) <= most.into(),
        }
    }
}
