//! Maps, reductions and scans.

use super::array::{Target, bits, broadcast_positions, count, filled, shape};
use super::scalar::apply;
use crate::{Combine, Constant, MapFn, Result};

pub(super) fn map(function: MapFn, operands: &[&Constant], to: &Target) -> Result<Constant> {
    let ty = operands[0].scalar_type();
    let read = |operand: usize| {
        let x = operands[operand];
        broadcast_positions(shape(x), to.shape()).map(move |position| bits(x, position))
    };
    let numbers = |operand| read(operand).map(|pattern| ty.decode(pattern));
    match function {
        MapFn::Bitcast(_) => to.of_bits(read(0)),
        MapFn::Cast(to_type) if to_type == ty => to.of_bits(read(0)),
        MapFn::Cast(_) => to.of_numbers(numbers(0)),
        MapFn::Select => {
            let choices = read(0).zip(read(1).zip(read(2)));
            to.of_bits(choices.map(|(condition, (yes, no))| if condition != 0 { yes } else { no }))
        }
        MapFn::Dots(dots) => {
            let mut all: Vec<_> = (0..operands.len()).map(read).collect();
            to.of_numbers(std::iter::from_fn(|| {
                let words = all.iter_mut().map(|own| own.next().map(|bits| bits as u32));
                Some(dots.apply(&words.collect::<Option<Vec<_>>>()?).into())
            }))
        }
        _ if function.arity() == 1 => to.of_numbers(numbers(0).map(|a| apply(function, ty, a, a))),
        _ => to.of_numbers(numbers(0).zip(numbers(1)).map(|(a, b)| apply(function, ty, a, b))),
    }
}

pub(super) fn reduce(combine: Combine, x: &Constant, to: &Target) -> Result<Constant> {
    let ty = x.scalar_type();
    let mut totals = filled(combine.identity(ty), to.count())?;
    for (element, total) in x.numbers().zip(broadcast_positions(to.shape(), shape(x))) {
        totals[total] = apply(combine.function(), ty, totals[total], element);
    }
    to.of_numbers(totals)
}

pub(super) fn scan(combine: Combine, x: &Constant, axis: usize, to: &Target) -> Result<Constant> {
    let ty = x.scalar_type();
    let mut lines = shape(x).to_vec();
    lines[axis] = 1;
    let mut totals = filled(combine.identity(ty), count(&lines))?;
    to.of_numbers(x.numbers().zip(broadcast_positions(&lines, shape(x))).map(|(element, line)| {
        totals[line] = apply(combine.function(), ty, totals[line], element);
        totals[line]
    }))
}
