//! NumPy's subscripts: `x[1:, ::-1, i, none, ...]`.

use graphc_ir::{Builder, Op, Value, ensure};
use graphc_tensor::{Dim, NDArrayDescriptor};

use super::Lowering;
use super::arguments::Parameter;
use super::item::Item;
use super::scope::Context;
use crate::text::error::{At, Fault, Result};
use crate::text::syntax::{Expression, Subscript};

/// A subscript, evaluated.
#[derive(Clone)]
enum Selector {
    Whole,
    Range { start: Option<Dim>, stop: Option<Dim>, step: i64 },
    Position(Dim),
    Positions(Value),
    NewAxis,
}

impl<'a> Lowering<'a, '_> {
    pub(super) fn index(
        &mut self,
        array: &'a Expression,
        subscripts: &'a [Subscript],
        context: Context,
    ) -> Result<Item> {
        let item = self.evaluate(array, context)?;
        let selectors = subscripts.iter().map(|subscript| self.selector(subscript));
        let selectors = selectors.collect::<Result<Vec<_>>>()?;
        if let (Item::List(list), [Some(Selector::Position(position))]) = (&item, &selectors[..])
            && let Some(position) = position.as_constant()
        {
            let length = list.items.len() as i64;
            let exists = (-length..length).contains(&position);
            ensure!(exists, "a list of {length} has no item {position}");
            return Ok(list.items[position.rem_euclid(length) as usize].clone());
        }
        self.locate(array.span);
        let x = item.to_array(&mut self.b)?;
        let selectors = completed(selectors, self.b.descriptor(x))?;
        select(&mut self.b, x, &selectors).map(Item::from)
    }

    /// `None` for `...`.
    fn selector(&mut self, subscript: &'a Subscript) -> Result<Option<Selector>> {
        Ok(Some(match subscript {
            Subscript::Ellipsis => return Ok(None),
            Subscript::NewAxis => Selector::NewAxis,
            Subscript::Range(parts) => self.range(parts)?,
            Subscript::Position(position) => {
                let item = self.evaluate(position, Context::Array)?;
                match item.as_dim() {
                    Some(dim) => Selector::Position(dim),
                    None => Selector::Positions(item.to_array(&mut self.b).at(position.span)?),
                }
            }
        }))
    }

    fn range(&mut self, [start, stop, step]: &'a [Option<Expression>; 3]) -> Result<Selector> {
        let start = start.as_ref().map(|start| self.size(start)).transpose()?;
        let stop = stop.as_ref().map(|stop| self.size(stop)).transpose()?;
        let step = match step {
            Some(step) => i64::convert(self.size(step)?.into(), &mut self.b).at(step.span)?,
            None => 1,
        };
        ensure!(step != 0, "a slice's step can't be 0");
        Ok(match (start, stop, step) {
            (None, None, 1) => Selector::Whole,
            (start, stop, step) => Selector::Range { start, stop, step },
        })
    }
}

/// The selectors with whole axes in the place of `...`, or else at the end.
fn completed(given: Vec<Option<Selector>>, array: &NDArrayDescriptor) -> Result<Vec<Selector>> {
    ensure!(given.iter().filter(|x| x.is_none()).count() < 2, "`...` comes twice");
    let gap = given.iter().position(Option::is_none).unwrap_or(given.len());
    let mut selectors: Vec<_> = given.into_iter().flatten().collect();
    let taken = axes_of(&selectors);
    ensure!(taken <= array.rank(), "{array} can't take {taken} subscripts");
    selectors.splice(gap..gap, vec![Selector::Whole; array.rank() - taken]);
    Ok(selectors)
}

/// How many axes of the array the selectors are for.
fn axes_of(selectors: &[Selector]) -> usize {
    selectors.iter().filter(|selector| !matches!(selector, Selector::NewAxis)).count()
}

/// Works from the last axis to the first, so that the numbers of those still to do stay the same.
fn select(b: &mut Builder, mut x: Value, selectors: &[Selector]) -> Result<Value> {
    let gathered = gathered(selectors)?;
    let mut axis = axes_of(selectors);
    let mut indices = Vec::new();
    for (position, selector) in selectors.iter().enumerate().rev() {
        axis -= usize::from(!matches!(selector, Selector::NewAxis));
        match selector {
            Selector::Whole => {}
            Selector::NewAxis => x = b.unsqueeze(x, &[axis])?,
            Selector::Range { start, stop, step } => x = cut(b, x, axis, [start, stop], *step)?,
            Selector::Position(at) => {
                let start = from_start(at, &b.shape(x)[axis]);
                x = b.slice(x, axis, start, 1)?;
                x = b.squeeze(x, &[axis])?;
            }
            Selector::Positions(index) => indices.insert(0, *index),
        }
        if gathered == Some(position) {
            x = b.gather(x, axis, &indices)?;
        }
    }
    Ok(x)
}

/// The first selector that is an array. NumPy moves the axes of indices that stand apart to the
/// front, which surprises, so those are refused.
fn gathered(selectors: &[Selector]) -> Result<Option<usize>> {
    let is_index = |x: &Selector| matches!(x, Selector::Position(_) | Selector::Positions(_));
    let first = selectors.iter().position(|x| matches!(x, Selector::Positions(_)));
    let runs = selectors.split(|x| !is_index(x)).filter(|run| !run.is_empty()).count();
    if first.is_some() && runs > 1 {
        return Err(Fault::new(
            "with an array as an index, all indices must be next to each other",
        ));
    }
    Ok(first)
}

fn cut(
    b: &mut Builder,
    x: Value,
    axis: usize,
    [start, stop]: [&Option<Dim>; 2],
    step: i64,
) -> Result<Value> {
    let length = b.shape(x).swap_remove(axis);
    let (first, end) = match step > 0 {
        true => (Dim::ZERO, length.clone()),
        false => (&length - 1, Dim::from(-1)),
    };
    let start = start.as_ref().map_or(first, |start| from_start(start, &length));
    let stop = stop.as_ref().map_or(end, |stop| from_start(stop, &length));
    let count = ((stop - &start) * step.signum()).div_ceil(step.saturating_abs());
    Ok(b.node(Op::Slice { axis, start, step, count }, &[x])?)
}

/// A position that can be negative and never positive, such as -1 or `-n`, counts from the end.
fn from_start(position: &Dim, length: &Dim) -> Dim {
    let (least, most) = position.bounds();
    if least < 0 && most <= 0 { length + position } else { position.clone() }
}
