//! The operators that prepare features, and those that look labels up.

use graphc_ir::{Builder, Combine, Constant, Error, MapFn, Relation, Result, Value, ensure};
use graphc_tensor::ScalarType::{F32, I32, I64};
use graphc_tensor::{Dim, Number, ScalarType};

use super::{list, samples};
use crate::Operator;
use crate::import::Node;
use crate::registry::{ML, one};

const ENCODER: &str = "keys_floats keys_int64s keys_strings keys_tensor values_floats \
    values_int64s values_strings values_tensor default_float default_int64 default_string \
    default_tensor classes_strings";
const MAPPER: &str =
    "cats_int64s cats_strings default_int64 default_string keys_int64s values_int64s";
const IMPUTER: &str =
    "imputed_value_floats imputed_value_int64s replaced_value_float replaced_value_int64";

pub const OPERATORS: &[Operator] = &[
    one("ArrayFeatureExtractor", "", extract).of(ML),
    one("Binarizer", "threshold", binarize).of(ML),
    one("CategoryMapper", MAPPER, encode).of(ML),
    one("FeatureVectorizer", "inputdimensions", vectorize).of(ML),
    one("Imputer", IMPUTER, impute).of(ML),
    one("LabelEncoder", ENCODER, encode).of(ML),
    one("Normalizer", "norm=MAX|L1|L2", normalize).of(ML),
    one("OneHotEncoder", "cats_int64s cats_strings zeros", one_hot).of(ML),
    one("Scaler", "offset scale", scale).of(ML),
    one("ZipMap", "classlabels_int64s classlabels_strings", zip_map).of(ML),
];

fn extract(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, indices] = n.first()?;
    let x = if b.rank(x) == 1 { b.unsqueeze(x, &[0])? } else { x };
    let indices = b.reshape(indices, &[b.descriptor(indices).count()])?;
    b.take(x, b.axis(x, -1)?, indices)
}

fn binarize(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let (wide, threshold) = (b.cast(x, ScalarType::F64)?, n.float("threshold", 0.0)?);
    let threshold = b.scalar_like(wide, threshold)?;
    let exceeds = b.lt(threshold, wide)?;
    b.cast(exceeds, b.scalar_type(x))
}

fn vectorize(b: &mut Builder, n: &Node) -> Result<Value> {
    let (inputs, widths) = (n.inputs()?, n.required("inputdimensions", Node::counts)?);
    ensure!(inputs.len() == widths.len(), "`inputdimensions` needs an entry for each input");
    let mut parts = Vec::new();
    for (x, width) in inputs.into_iter().zip(widths) {
        let x = match b.rank(x) {
            0 | 1 => b.reshape(x, &[Dim::ONE, b.descriptor(x).count()])?,
            rank => b.merge_axes(x, 1..rank)?,
        };
        let (x, zero, none) = (b.cast(x, F32)?, b.scalar(F32, 0)?, Dim::from(0));
        let padded = b.pad(x, &[(none.clone(), none.clone()), (none, width.into())], zero)?;
        parts.push(b.slice(padded, 1, 0, width)?);
    }
    b.concat(&parts, 1)
}

fn impute(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let ty = b.scalar_type(x);
    let (floats, ints) = (n.floats("imputed_value_floats")?, n.ints("imputed_value_int64s")?);
    let (float, int) = (n.float("replaced_value_float", 0.0)?, n.int("replaced_value_int64", 0)?);
    let (imputed, is_missing) = match (ty.is_float(), floats, ints) {
        (true, Some(all), _) if float.is_nan() => (list(b, ty, all)?, b.ne(x, x)?),
        (true, Some(all), _) => (list(b, ty, all)?, b.map_with(MapFn::Eq, x, float)?),
        (false, _, Some(all)) => (list(b, ty, all)?, b.map_with(MapFn::Eq, x, int)?),
        _ => return Err(Error::invalid(format!("there are no imputed values for {ty}"))),
    };
    b.select(is_missing, imputed, x)
}

fn normalize(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = b.cast(n.input(0)?, F32)?;
    let last = [b.axis(x, -1)?];
    let norm = match n.choice("norm", &[("MAX", None), ("L1", Some(1)), ("L2", Some(2))])? {
        Some(power) => b.lp_norm(x, &last, power)?,
        None => b.reduce(Combine::Max, x, &last)?,
    };
    let (is_zero, quotient) = (b.map_with(MapFn::Eq, norm, 0)?, b.div(x, norm)?);
    b.select(is_zero, x, quotient)
}

/// Computes in `f64` where the input is that, and gives `f32`.
fn scale(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let ty = if b.scalar_type(x) == ScalarType::F64 { ScalarType::F64 } else { F32 };
    let offsets = list(b, ty, n.floats("offset")?.unwrap_or(vec![0.0]))?;
    let (x, scales) = (b.cast(x, ty)?, list(b, ty, n.floats("scale")?.unwrap_or(vec![1.0]))?);
    let centred = b.sub(x, offsets)?;
    let scaled = b.mul(centred, scales)?;
    b.cast(scaled, F32)
}

fn one_hot(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = b.cast(n.input(0)?, I64)?;
    let categories = list(b, I64, n.required("cats_int64s", Node::ints)?)?;
    let last = b.rank(x);
    let x = b.unsqueeze(x, &[last])?;
    let matches = b.eq(x, categories)?;
    if !n.flag("zeros", true)? {
        let is_known = b.reduce(Combine::Max, matches, &[last])?;
        let all_known = b.reduce(Combine::Min, is_known, &Vec::from_iter(0..last))?;
        let all_known = b.cast(all_known, I64)?;
        let all_known = b.bind(all_known, "known", (0, 1))?;
        b.require(all_known, Relation::Equal, Dim::ONE, "a category is unknown, and `zeros` is 0")?;
    }
    b.cast(matches, F32)
}

/// The maps stay a matrix, whose keys are the output's [labels](graphc_tensor::Labels).
fn zip_map(b: &mut Builder, n: &Node) -> Result<Value> {
    let numbers = n.ints("classlabels_int64s")?.unwrap_or_default();
    let count = numbers.len().max(n.texts("classlabels_strings")?.unwrap_or_default().len());
    let x = samples(b, n)?;
    b.require(b.extent(x, 1)?, Relation::Equal, count.into(), "each column needs a label")?;
    Ok(x)
}

/// Finds each element among the sorted keys by bisection. Of equal keys the last counts, and NaN
/// equals NaN.
fn encode(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, keys, values) = (n.input(0)?, table(n, "keys")?, table(n, "values")?);
    let (key_type, value_type) = (keys.scalar_type(), values.scalar_type());
    ensure!(keys.shape().count() == values.shape().count(), "each key needs a value");
    let (float, int) = (n.float("default_float", -0.0)?, n.int("default_int64", -1)?);
    let mut result = match n.tensor("default_tensor")?.and_then(|x| x.only_number()) {
        Some(default) => b.filled(value_type, &b.shape(x), default)?,
        None if value_type.is_float() => b.filled(value_type, &b.shape(x), float)?,
        None => b.filled(value_type, &b.shape(x), int)?,
    };
    let (for_nan, mut entries): (Vec<_>, Vec<_>) =
        keys.numbers().zip(values.numbers()).partition(|(key, _)| key.to_f64().is_nan());
    if let Some(&(_, value)) = for_nan.last() {
        let (is_nan, value) = (b.ne(x, x)?, b.scalar(value_type, value)?);
        result = b.select(is_nan, value, result)?;
    }
    let Some(last) = entries.len().checked_sub(1) else { return Ok(result) };
    // Adding 0 makes -0 equal to 0.
    entries.sort_by(|(left, _), (right, _)| match (left, right) {
        (Number::Int(left), Number::Int(right)) => left.cmp(right),
        _ => (left.to_f64() + 0.0).total_cmp(&(right.to_f64() + 0.0)),
    });
    let keys = list(b, key_type, entries.iter().map(|entry| entry.0))?;
    let values = list(b, value_type, entries.iter().map(|entry| entry.1))?;
    let mut place = b.filled(I32, &b.shape(x), 0)?;
    for bit in (0..usize::BITS - last.leading_zeros()).rev() {
        let further = b.map_with(MapFn::Add, place, 1_i64 << bit)?;
        let further = b.map_with(MapFn::Min, further, last as i64)?;
        let key = b.gather(keys, 0, &[further])?;
        let is_reached = b.le(key, x)?;
        place = b.select(is_reached, further, place)?;
    }
    let (key, value) = (b.gather(keys, 0, &[place])?, b.gather(values, 0, &[place])?);
    let is_found = b.eq(key, x)?;
    b.select(is_found, value, result)
}

/// An encoder's keys or values, from whichever attribute has them.
fn table(n: &Node, side: &str) -> Result<Constant> {
    let floats = n.floats(&format!("{side}_floats"))?.unwrap_or_default();
    let ints = n.ints(&format!("{side}_int64s"))?.unwrap_or_default();
    match n.tensor(&format!("{side}_tensor"))? {
        Some(tensor) => Ok(tensor),
        None if floats.is_empty() => Constant::from_numbers(I64, [ints.len()], ints),
        None => Constant::from_numbers(F32, [floats.len()], floats),
    }
}
