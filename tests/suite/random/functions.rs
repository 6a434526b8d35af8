//! Graphs of one scalar function, on the values that the exact graphs of `generator` stay clear of.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::LazyLock;

use fastrand::Rng;
use graphc::builder::MapFn;
use graphc::{Builder, ScalarType};

use super::case::Case;
use super::compare::Tolerance;
use super::data::{array, awkward};

/// How many variants of the function a graph has in which an operand is one constant number.
const CONSTANT_VARIANTS: usize = 2;

/// The constants that passes have rules for.
const USUAL_CONSTANTS: [f64; 8] = [-1.0, -0.5, -0.0, 0.0, 0.5, 1.0, 2.0, 3.0];

/// Each function with each type that it takes.
static SIGNATURES: LazyLock<Vec<(MapFn, ScalarType)>> = LazyLock::new(|| {
    let types = || ScalarType::ALL.iter().copied();
    let conversions = types().flat_map(|to| [MapFn::Cast(to), MapFn::Bitcast(to)]);
    let functions = MapFn::PLAIN.iter().copied().chain(conversions);
    let pairs = functions.flat_map(move |function| types().map(move |ty| (function, ty)));
    pairs
        .filter(|&(function, ty)| function.result_type(&operand_types(function, ty)).is_ok())
        .collect()
});

/// Seeds that take each function with each type once.
pub fn one_round() -> Range<u64> {
    0..SIGNATURES.len() as u64
}

pub fn generate(seed: u64) -> Case {
    let (function, ty) = SIGNATURES[seed as usize % SIGNATURES.len()];
    let (mut rng, mut b, mut inputs) = (Rng::with_seed(seed), Builder::new(), HashMap::new());
    let (count, mut operands) = (rng.usize(200..300), Vec::new());
    for (position, ty) in operand_types(function, ty).into_iter().enumerate() {
        let elements = array(ty, &[count], || awkward(&mut rng, ty));
        operands.push(b.input(&position.to_string(), elements.descriptor()).unwrap());
        inputs.insert(operands[position], elements);
    }
    let mut results = vec![(b.map(function, &operands).unwrap(), tolerance(function, false))];
    for _ in (0..CONSTANT_VARIANTS).filter(|_| operands.len() == 2) {
        let mut operands = operands.clone();
        let usual = rng.choice(USUAL_CONSTANTS).unwrap().into();
        let number = if rng.bool() { usual } else { awkward(&mut rng, ty) };
        operands[rng.usize(..4).min(1)] = b.scalar(ty, number).unwrap();
        results.push((b.map(function, &operands).unwrap(), tolerance(function, true)));
    }
    if let MapFn::Cast(_) = function {
        let onward = b.cast(results[0].0, *rng.choice(ScalarType::ALL).unwrap()).unwrap();
        results.push((onward, Tolerance::Ulps(0)));
    }
    let mut case = Case::new(b.finish(), inputs, results);
    if !has_own_vector_code(function, ty) {
        case.isas = Vec::from_iter(rng.choice(case.isas));
    }
    case
}

/// Whether instruction sets need a test each. Storage types are converted by other functions.
fn has_own_vector_code(function: MapFn, ty: ScalarType) -> bool {
    let result = function.result_type(&operand_types(function, ty)).unwrap();
    !ty.is_storage_only() && !result.is_storage_only()
}

fn operand_types(function: MapFn, ty: ScalarType) -> Vec<ScalarType> {
    match function {
        MapFn::Select => vec![ScalarType::Bool, ty, ty],
        _ => vec![ty; function.arity()],
    }
}

fn tolerance(function: MapFn, has_constant: bool) -> Tolerance {
    use MapFn::*;
    Tolerance::Ulps(match function {
        Exp | Expm1 | Log | Log1p | Pow | Sigmoid | Erf => 4,
        Sin | Cos | Tan | Asin | Acos | Atan | Sinh | Cosh | Tanh | Asinh | Acosh | Atanh => 4,
        // It may become a product with the reciprocal.
        Div if has_constant => 1,
        _ => 0,
    })
}
