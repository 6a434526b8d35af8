//! Branches and loops.

use graphc_tensor::NDArrayDescriptor;

use super::array::{bits, shape};
use super::symbols::Symbols;
use super::{integer, run};
use crate::{Constant, If, Loop, Result};

pub(super) fn choose(
    choice: &If,
    operands: &[&Constant],
    symbols: &mut Symbols,
) -> Result<Vec<Constant>> {
    let [yes, no] = &choice.branches;
    let arguments: Vec<_> = operands[1..].iter().copied().cloned().collect();
    let (for_yes, for_no) = arguments.split_at(yes.inputs().len());
    let results = match integer(operands[0]) {
        0 => run(no, for_no, symbols)?,
        _ => run(yes, for_yes, symbols)?,
    };
    for join in &choice.joins {
        symbols.bind(&join.symbol, shape(&results[join.output])[join.axis] as i64)?;
    }
    Ok(results)
}

pub(super) fn repeat(
    repeat: &Loop,
    operands: &[&Constant],
    results: &[NDArrayDescriptor],
    symbols: &mut Symbols,
) -> Result<Vec<Constant>> {
    let mut arguments: Vec<_> = operands.iter().copied().cloned().collect();
    let mut stacks = vec![Vec::new(); results.len() - repeat.carried];
    let (limit, mut trips, mut go_on) = (symbols.value(&repeat.limit)?, 0, true);
    while go_on && trips < limit {
        symbols.bind(&repeat.index, trips)?;
        let mut outputs = run(&repeat.body, &arguments, symbols)?;
        if repeat.exit.is_some() {
            go_on = outputs.pop().is_some_and(|condition| integer(&condition) != 0);
        }
        let rows = outputs.split_off(repeat.carried);
        stacks.iter_mut().zip(rows).for_each(|(stack, row)| stack.push(row));
        arguments.splice(..repeat.carried, outputs);
        trips += 1;
    }
    symbols.forget(&repeat.index);
    if let Some(exit) = &repeat.exit {
        symbols.bind(exit, trips)?;
    }
    arguments.truncate(repeat.carried);
    for (stack, result) in stacks.iter().zip(&results[repeat.carried..]) {
        let rows = stack.iter().flat_map(|row| (0..row.shape().count()).map(|at| bits(row, at)));
        arguments.push(symbols.target(result)?.of_bits(rows)?);
    }
    Ok(arguments)
}
