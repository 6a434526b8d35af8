//! A run's slots in compiled code, the formulas over them, and the ways in which a run can fail.

use cranelift_codegen::ir::{InstBuilder, Value};
use graphc_runtime::{ALIGNMENT, Check, Formula, NamedSizes, Slot};
use graphc_tensor::dim::Operator;
use rustc_hash::FxHashMap;

use super::clif::{Function, Operand};
use super::signature::Port;

/// What each status means, from 1 on.
#[derive(Default)]
pub(super) struct Statuses {
    pub(super) messages: Vec<String>,
    firsts: FxHashMap<Vec<String>, i64>,
}

impl Statuses {
    /// The status for the first of these messages. The others have the next ones.
    pub(super) fn first_of(&mut self, messages: &[String]) -> i64 {
        *self.firsts.entry(messages.into()).or_insert_with(|| {
            self.messages.extend_from_slice(messages);
            (self.messages.len() + 1 - messages.len()) as i64
        })
    }

    /// Ends a function that returns a status if `is_bad` is not zero.
    pub(super) fn fail_if(&mut self, f: &mut Function, is_bad: Value, message: &str) {
        let status = self.first_of(&[message.into()]);
        f.return_if(is_bad, |f| f.as_int(status));
    }
}

/// The address of the slots, which are `I64`s.
#[derive(Clone, Copy)]
pub(super) struct Frame(pub(super) Value);

impl Frame {
    pub(super) fn get(self, f: &mut Function, slot: Slot) -> Value {
        f.word(self.0, slot.index())
    }

    pub(super) fn set(self, f: &mut Function, slot: Slot, value: impl Operand) {
        f.set_word(self.0, slot.index(), value);
    }

    /// As [`Formula::evaluate`], so it saturates and never traps.
    pub(super) fn evaluate(self, f: &mut Function, formula: &Formula) -> Value {
        let mut all =
            |parts: &[Formula]| Vec::from_iter(parts.iter().map(|part| self.evaluate(f, part)));
        match formula {
            Formula::Constant(number) => number.value(f),
            Formula::Slot(slot) => self.get(f, *slot),
            Formula::Sum(terms) => all(terms)
                .into_iter()
                .reduce(|a, b| saturating_add(f, a, b))
                .unwrap_or_else(|| 0.value(f)),
            Formula::Product(factors) => all(factors)
                .into_iter()
                .reduce(|a, b| saturating_mul(f, a, b))
                .unwrap_or_else(|| 1.value(f)),
            Formula::Apply(operator, sides) => {
                let sides = all(&sides[..]);
                apply(f, *operator, sides[0], sides[1])
            }
        }
    }

    /// As [`Formula::size`].
    pub(super) fn size(self, f: &mut Function, formula: &Formula) -> Value {
        if let Formula::Constant(number) = formula {
            return (*number).max(0).value(f);
        }
        let value = self.evaluate(f, formula);
        f.max(value, 0)
    }

    /// The bytes of a port's array.
    pub(super) fn bytes(self, f: &mut Function, port: &Port) -> Value {
        let count = self.size(f, &port.count);
        let bits = f.mul(count, port.descriptor.scalar_type().bits() as i64);
        let rounded = f.add(bits, 7);
        f.shift_right(rounded, 3)
    }

    pub(super) fn name_sizes(self, f: &mut Function, sizes: &NamedSizes) {
        for (slot, formula) in &sizes.0 {
            let value = self.evaluate(f, formula);
            self.set(f, *slot, value);
        }
    }

    pub(super) fn verify(self, f: &mut Function, check: &Check, statuses: &mut Statuses) {
        let (left, right) = (self.evaluate(f, &check.left), self.evaluate(f, &check.right));
        let is_bad = if check.may_be_less { f.less(right, left) } else { f.differ(left, right) };
        statuses.fail_if(f, is_bad, &check.message);
    }
}

/// `offset` plus `bytes`, rounded up to where the next array may start.
pub(super) fn after(f: &mut Function, offset: Value, bytes: Value) -> Value {
    let end = saturating_add(f, offset, bytes);
    let slack = (ALIGNMENT as i64 - 1).value(f);
    let beyond = saturating_add(f, end, slack);
    f.and(beyond, -(ALIGNMENT as i64))
}

fn saturating_add(f: &mut Function, a: Value, b: Value) -> Value {
    let (sum, overflows) = f.b.ins().sadd_overflow(a, b);
    let extreme = extreme_with_sign_of(f, a);
    f.select(overflows, extreme, sum)
}

fn saturating_mul(f: &mut Function, a: Value, b: Value) -> Value {
    let ((product, overflows), signs) = (f.b.ins().smul_overflow(a, b), f.xor(a, b));
    let extreme = extreme_with_sign_of(f, signs);
    f.select(overflows, extreme, product)
}

fn extreme_with_sign_of(f: &mut Function, x: Value) -> Value {
    let all_if_negative = f.shift_right(x, 63);
    f.xor(all_if_negative, i64::MAX)
}

fn apply(f: &mut Function, operator: Operator, a: Value, b: Value) -> Value {
    match operator {
        Operator::Min => f.min(a, b),
        Operator::Max => f.max(a, b),
        Operator::Div | Operator::Mod => {
            let divisor = f.max(b, 1);
            let (quotient, rest) = (f.div(a, divisor), f.b.ins().srem(a, divisor));
            // Those were rounded towards zero, and the floor is one less if the rest is negative.
            let borrow = f.shift_right(rest, 63);
            let borrowed = f.and(borrow, divisor);
            if operator == Operator::Div { f.add(quotient, borrow) } else { f.add(rest, borrowed) }
        }
    }
}
