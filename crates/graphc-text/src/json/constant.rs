//! The elements of constants, in both directions.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use graphc_ir::{Constant, Error, Result};
use graphc_tensor::{Blob, Number, ScalarType};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::schema::{self, Data};
use crate::literal;

/// Gives the bytes that a reference stands for.
pub type Fetch<'a> = dyn FnMut(&RawValue) -> Result<Blob> + 'a;

pub fn describe(constant: &Constant, data: Data) -> schema::Constant {
    let shape = constant.shape().dimensions().to_vec();
    schema::Constant { scalar_type: constant.scalar_type(), shape, data }
}

/// The elements as numbers if they are few and JSON has them all, and else as base64.
pub fn embedded(constant: &Constant) -> Data {
    let value = |number| match number {
        Number::Int(x) if constant.scalar_type() == ScalarType::Bool => Some(Json::Bool(x != 0)),
        Number::Int(x) => serde_json::Number::from_i128(x).map(Json::Number),
        Number::Float(x) => serde_json::Number::from_f64(x).map(Json::Number),
    };
    match literal::numbers(constant).and_then(|numbers| numbers.into_iter().map(value).collect()) {
        Some(values) => Data::Values(values),
        None => Data::Base64(BASE64_STANDARD.encode(&**constant.data())),
    }
}

pub fn read(constant: schema::Constant, fetch: &mut Fetch) -> Result<Constant> {
    let schema::Constant { scalar_type, shape, data } = constant;
    match data {
        Data::Values(values) => {
            let numbers = values.iter().map(|value| element(scalar_type, value));
            Constant::from_numbers(scalar_type, shape, numbers.collect::<Result<Vec<_>>>()?)
        }
        Data::Base64(text) => {
            let bytes = BASE64_STANDARD.decode(text);
            let bytes = bytes.map_err(|why| Error::invalid(format!("bad base64: {why}")))?;
            Constant::new(scalar_type, shape, bytes.into())
        }
        Data::External(reference) => Constant::new(scalar_type, shape, fetch(&reference)?),
    }
}

fn element(ty: ScalarType, value: &Json) -> Result<Number> {
    let number = match value {
        Json::Bool(truth) if ty == ScalarType::Bool => Some((*truth).into()),
        Json::Number(x) => x.as_i128().map(Number::Int).or(x.as_f64().map(Number::Float)),
        _ => None,
    };
    let held = number.filter(|&number| literal::fits(ty, number));
    held.ok_or_else(|| Error::invalid(format!("{ty} has no value {:.40}", value.to_string())))
}
