//! Element-wise functions: worked out at once on numbers and sizes, and nodes on arrays.

use graphc_ir::{Builder, Error, MapFn, ensure};
use graphc_tensor::{Dim, Number, ScalarType, dim};

use super::item::{Item, alike};
use crate::text::error::Result;
use crate::text::syntax::Operator;

pub fn binary(b: &mut Builder, operator: Operator, left: Item, right: Item) -> Result<Item> {
    match operator {
        Operator::Map(function) => map(b, function, &[left, right]),
        Operator::Swapped(function) => map(b, function, &[right, left]),
        Operator::MatMul => {
            let operands = alike(b, &[left, right])?;
            Ok(b.matmul(operands[0], operands[1])?.into())
        }
    }
}

/// `function` of as many operands as it takes.
pub fn map(b: &mut Builder, function: MapFn, operands: &[Item]) -> Result<Item> {
    if let Some(number) = on_numbers(function, operands) {
        return Ok(Item::Number(number));
    }
    if let Some(size) = on_sizes(function, operands)? {
        return Ok(size);
    }
    let (conditions, others) = operands.split_at(usize::from(function == MapFn::Select));
    let mut arrays = alike(b, conditions)?;
    let needs_floats = function != MapFn::Select
        && function.result_type(&vec![ScalarType::I64; others.len()]).is_err();
    if needs_floats && others.iter().all(|item| item.scalar_type(b).is_none()) {
        for item in others {
            arrays.push(item.to_array_like(b, ScalarType::F32)?);
        }
    } else {
        arrays.extend(alike(b, others)?);
    }
    Ok(b.map(function, &arrays)?.into())
}

/// The result on plain numbers, unless it needs rounding to a whole number or overflows.
fn on_numbers(function: MapFn, operands: &[Item]) -> Option<Number> {
    use Number::{Float, Int};
    Some(match (function, operands.first()?.as_number()?, operands.last()?.as_number()?) {
        (MapFn::Neg, Int(x), _) => Int(x.checked_neg()?),
        (MapFn::Add, Int(a), Int(b)) => Int(a.checked_add(b)?),
        (MapFn::Sub, Int(a), Int(b)) => Int(a.checked_sub(b)?),
        (MapFn::Mul, Int(a), Int(b)) => Int(a.checked_mul(b)?),
        (MapFn::Div, Int(a), Int(b)) => (a.checked_rem(b)? == 0).then(|| Int(a / b))?,
        (MapFn::Pow, Int(a), Int(b)) if b >= 0 => Int(a.checked_pow(b.try_into().ok()?)?),
        (_, a, b) => {
            let (a, b) = (a.to_f64(), b.to_f64());
            Float(match function {
                MapFn::Neg => -a,
                MapFn::Sqrt => a.sqrt(),
                MapFn::Add => a + b,
                MapFn::Sub => a - b,
                MapFn::Mul => a * b,
                MapFn::Div => a / b,
                MapFn::Pow => a.powf(b),
                _ => return None,
            })
        }
    })
}

fn on_sizes(function: MapFn, operands: &[Item]) -> Result<Option<Item>> {
    let Some(dims) = operands.iter().map(Item::as_dim).collect::<Option<Vec<_>>>() else {
        return Ok(None);
    };
    let (a, b) = (&dims[0], &dims[dims.len() - 1]);
    if matches!(function, MapFn::Div | MapFn::Rem) {
        ensure!(b.bounds().1 > 0, "a size can't be divided by {b}");
    }
    let dim = match function {
        MapFn::Neg => Dim::ZERO.checked_sub(a),
        MapFn::Add => a.checked_add(b),
        MapFn::Sub => a.checked_sub(b),
        MapFn::Mul => a.checked_mul(b),
        MapFn::Div => a.checked_apply(dim::Operator::Div, b),
        MapFn::Rem => a.checked_apply(dim::Operator::Mod, b),
        MapFn::Min => a.checked_apply(dim::Operator::Min, b),
        MapFn::Max => a.checked_apply(dim::Operator::Max, b),
        _ => return Ok(None),
    };
    let dim = dim.map_err(Error::from)?;
    let is_rounded = operands.iter().any(|x| matches!(x, Item::Size { is_rounded: true, .. }))
        || function == MapFn::Div && a % b != 0;
    Ok(Some(Item::Size { dim, is_rounded }))
}
