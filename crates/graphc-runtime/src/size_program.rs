//! Many formulas as one list of instructions, in which each part that they share is computed once.
//!
//! A growing state has its sizes computed again in every run. By then a large model's weights have pushed
//! all else out of the caches, and each node of a [`Formula`] would be a wait for memory.

use std::collections::HashMap;

use graphc_tensor::dim::Operator;

use crate::{Formula, Frame, NamedSizes, Slot};

/// Instructions that fill a frame's slots with the values of formulas.
#[derive(Debug)]
pub struct SizeProgram {
    instructions: Vec<(Slot, Operation)>,
    slot_count: u32,
}

/// A [`SizeProgram`] that is being written.
#[derive(Debug)]
pub struct SizeProgramBuilder {
    program: SizeProgram,
    computed: HashMap<Operation, Slot>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Operation {
    Constant(i64),
    Copy(Slot),
    Add(Slot, Slot),
    Multiply(Slot, Slot),
    Apply(Operator, Slot, Slot),
}

impl SizeProgram {
    /// How many slots a frame needs for it.
    pub fn slot_count(&self) -> u32 {
        self.slot_count
    }

    /// Gives each formula's slot its value at the frame's symbols, as [`Formula::evaluate`] would.
    pub fn run(&self, frame: &mut Frame) {
        for &(slot, operation) in &self.instructions {
            let get = |slot: Slot| frame.slots()[slot.index()];
            let value = match operation {
                Operation::Constant(constant) => constant,
                Operation::Copy(from) => get(from),
                Operation::Add(left, right) => get(left).saturating_add(get(right)),
                Operation::Multiply(left, right) => get(left).saturating_mul(get(right)),
                Operation::Apply(operator, left, right) => operator.evaluate(get(left), get(right)),
            };
            frame.set(slot, value);
        }
    }
}

impl SizeProgramBuilder {
    /// Starts a program whose own slots follow the first `slot_count`.
    pub fn new(slot_count: u32) -> Self {
        let program = SizeProgram { instructions: Vec::new(), slot_count };
        Self { program, computed: HashMap::new() }
    }

    /// Has the program fill the slots of `sizes`, which later formulas may then read.
    pub fn define(&mut self, sizes: &NamedSizes) {
        for (slot, formula) in &sizes.0 {
            let value = self.compute(formula);
            self.program.instructions.push((*slot, Operation::Copy(value)));
        }
    }

    /// The slot in which the program leaves the value of `formula`.
    pub fn compute(&mut self, formula: &Formula) -> Slot {
        match formula {
            Formula::Constant(constant) => self.emit(Operation::Constant(*constant)),
            Formula::Slot(slot) => *slot,
            Formula::Sum(terms) => self.fold(terms, 0, Operation::Add),
            Formula::Product(factors) => self.fold(factors, 1, Operation::Multiply),
            Formula::Apply(operator, sides) => {
                let [left, right] = sides.each_ref().map(|side| self.compute(side));
                self.emit(Operation::Apply(*operator, left, right))
            }
        }
    }

    /// The slot in which it leaves the largest of `sizes`, or 0.
    pub fn largest(&mut self, sizes: &[Formula]) -> Slot {
        self.fold(sizes, 0, |left, right| Operation::Apply(Operator::Max, left, right))
    }

    /// The program as it stands.
    pub fn finish(self) -> SizeProgram {
        self.program
    }

    fn fold(&mut self, parts: &[Formula], empty: i64, join: fn(Slot, Slot) -> Operation) -> Slot {
        let parts: Vec<_> = parts.iter().map(|part| self.compute(part)).collect();
        let joined = parts.into_iter().reduce(|left, right| self.emit(join(left, right)));
        joined.unwrap_or_else(|| self.emit(Operation::Constant(empty)))
    }

    fn emit(&mut self, operation: Operation) -> Slot {
        *self.computed.entry(operation).or_insert_with(|| {
            let slot = Slot(self.program.slot_count);
            self.program.slot_count += 1;
            self.program.instructions.push((slot, operation));
            slot
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Plan, Pool};

    #[test]
    fn it_agrees_with_the_formulas_and_shares_their_parts() {
        let (n, named) = (Slot(2), Slot(3));
        let square = Formula::Product(vec![Formula::Slot(n), Formula::Slot(n)]);
        let less = Formula::Sum(vec![square.clone(), Formula::Constant(-7)]);
        let ratio = Formula::Apply(Operator::Div, [Formula::Slot(named), square.clone()].into());
        let mut builder = SizeProgramBuilder::new(4);
        builder.define(&NamedSizes(vec![(named, less.clone())]));
        let formulas = [square, less, ratio, Formula::Product(Vec::new())];
        let slots = formulas.each_ref().map(|formula| builder.compute(formula));
        let (largest, program) = (builder.largest(&formulas[..2]), builder.finish());
        // n * n, -7, their sum, the ratio, 1 and the maximum.
        assert_eq!(program.slot_count(), 4 + 6);

        let mut frame = Frame::for_plan(&Plan::default(), 10, std::ptr::null(), &Pool::new(1));
        for size in [0, 2, 9, i64::MAX] {
            frame.set(n, size);
            program.run(&mut frame);
            let values = formulas.each_ref().map(|formula| formula.evaluate(frame.slots()));
            assert_eq!(slots.map(|slot| frame.slots()[slot.index()]), values);
            assert_eq!(frame.size(largest) as i64, size.saturating_mul(size));
            assert_eq!(frame.slots()[named.index()], values[1]);
        }
    }
}
