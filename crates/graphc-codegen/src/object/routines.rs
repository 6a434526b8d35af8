//! The routines that an object has code of its own for. They use no memory but their results.

use cranelift_codegen::ir::types::{I8, I64};
use cranelift_codegen::ir::{InstBuilder, Type, Value};
use cranelift_module::FuncId;
use graphc_ir::{Result, Routine};
use graphc_runtime::{Formula, Plan, RoutineCall, Step};
use graphc_tensor::ScalarType;
use rustc_hash::FxHashMap;

use super::Unit;
use super::clif::{Function, Operand, Prototype};
use super::frame::{Frame, Statuses};

/// Why an object can't make this call, and what to do about it.
pub(super) fn obstacle(call: &RoutineCall) -> Option<&'static str> {
    match call.routine {
        Routine::ArgSort { .. } | Routine::TopK { .. } | Routine::Nonzero => None,
        Routine::Fourier { .. } => Some(
            "a Fourier transform needs a fixed length; pin that dimension, as with `--dim n=512`",
        ),
        Routine::Unique { .. } | Routine::SuppressOverlaps { .. } | Routine::Determinant => Some(
            "unique elements, non-maximum suppression and determinants need the library; \
             export the model without them, or save a .gcx file",
        ),
    }
}

/// What a sort compares: elements of this type, and whether the greatest comes first.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Order(ScalarType, bool);

impl Order {
    fn of(call: &RoutineCall) -> Option<Self> {
        let (Routine::ArgSort { descending } | Routine::TopK { descending }) = call.routine else {
            return None;
        };
        Some(Self(call.operands[0].scalar_type, descending))
    }

    /// A signed integer that orders as the element does, with the two zeros equal and NaN greatest.
    fn key(self, f: &mut Function, row: Value, position: Value) -> Value {
        let Self(ty, descending) = self;
        let bits =
            f.load(Type::int(ty.bits() as u16).expect("an element has whole bytes"), row, position);
        let (bits, unused) = (f.extended(bits), 64 - ty.bits() as i64);
        let top_aligned = f.shift_left(bits, unused);
        let key = if ty.is_float() {
            let (size, infinity) =
                (f.and(top_aligned, i64::MAX), ty.encode(f64::INFINITY.into()) << unused);
            let (negated, is_negative) = (f.sub(0, size), f.less(top_aligned, 0));
            let (signed, is_nan) =
                (f.select(is_negative, negated, size), f.less(infinity as i64, size));
            f.select(is_nan, i64::MAX, signed)
        } else {
            f.xor(top_aligned, if ty.is_signed() { 0 } else { i64::MIN })
        };
        f.xor(key, -i64::from(descending))
    }

    /// Whether the element at position `a` sorts before that at `b`. Equal ones keep their order.
    fn precedes(self, f: &mut Function, row: Value, a: Value, b: Value) -> Value {
        let (first, second) = (self.key(f, row, a), self.key(f, row, b));
        let (is_tie, is_earlier, is_less) =
            (f.equal(first, second), f.less(a, b), f.less(first, second));
        f.select(is_tie, is_earlier, is_less)
    }

    /// Puts `position` at `start` of a heap of `size` positions whose last in order is on top, and lets
    /// it sink to its place.
    fn sink(
        self,
        f: &mut Function,
        [row, heap]: [Value; 2],
        position: Value,
        [start, size]: [Value; 2],
    ) {
        let (hole, limit, child) = (f.variable(start), f.variable(size), f.variable(0));
        let has_child = |f: &mut Function| {
            let twice = f.add(hole, hole);
            let left = f.add(twice, 1);
            f.assign(child, left);
            f.less(left, limit)
        };
        f.repeat_while(has_child, |f| {
            let (right, last) = (f.add(child, 1), f.sub(size, 1));
            let right = f.min(right, last);
            let (on_left, on_right) = (f.load(I64, heap, child), f.load(I64, heap, right));
            let is_right = self.precedes(f, row, on_left, on_right);
            let (place, later) =
                (f.select(is_right, right, child), f.select(is_right, on_right, on_left));
            let sinks = self.precedes(f, row, position, later);
            f.assign(limit, 0);
            f.when(sinks, |f| {
                f.store(heap, hole, later);
                f.assign(hole, place);
                f.assign(limit, size);
            });
        });
        f.store(heap, hole, position);
    }

    /// `fn(row, length, k, positions)`: the first `k` positions that sort a row, by a heap of the best so
    /// far. `k` is from 1 to the length.
    fn define(self, unit: &mut Unit) -> Result<FuncId> {
        let name = format!("sort_{}_{}", self.0, if self.1 { "down" } else { "up" });
        unit.function(&name, Prototype::local(&[I64; 4], &[]), |f, parameters| {
            let &[row, length, k, heap] = parameters else { unreachable!("it has four") };
            let (top, last) = (0.value(f), f.sub(k, 1));
            f.count(0, k, |f, done| {
                let position = f.sub(last, done);
                self.sink(f, [row, heap], position, [position, k]);
            });
            f.count(k, length, |f, position| {
                let worst = f.word(heap, 0);
                let is_better = self.precedes(f, row, position, worst);
                f.when(is_better, |f| self.sink(f, [row, heap], position, [top, k]));
            });
            f.count(0, last, |f, done| {
                let size = f.sub(last, done);
                let (worst, displaced) = (f.word(heap, 0), f.load(I64, heap, size));
                f.store(heap, size, worst);
                self.sink(f, [row, heap], displaced, [top, size]);
            });
            Vec::new()
        })
    }
}

/// The sorts in an object.
pub(super) struct Routines(FxHashMap<Order, FuncId>);

impl Routines {
    pub(super) fn define(unit: &mut Unit, plan: &Plan) -> Result<Self> {
        let mut sorts = FxHashMap::default();
        for step in &plan.steps {
            if let Step::Routine(call) = step
                && let Some(order) = Order::of(call).filter(|order| !sorts.contains_key(order))
            {
                sorts.insert(order, order.define(unit)?);
            }
        }
        Ok(Self(sorts))
    }

    /// Writes a call that has no [`obstacle`].
    pub(super) fn call(
        &self,
        f: &mut Function,
        frame: Frame,
        call: &RoutineCall,
        statuses: &mut Statuses,
    ) {
        let (operand, result) = (&call.operands[0], &call.results[0]);
        let (length, outer) = operand.shape.split_last().expect("the operand has an axis");
        let (elements, positions) = (frame.get(f, operand.slot), frame.get(f, result.slot));
        let length = frame.size(f, length);
        let Some(order) = Order::of(call) else {
            let (count, found) =
                (nonzero(f, elements, length, positions), frame.get(f, call.results[1].slot));
            return f.set_word(found, 0, count);
        };
        let (rows, k) = (
            frame.size(f, &Formula::Product(outer.into())),
            frame.size(f, &result.shape[outer.len()]),
        );
        let is_short = f.less(length, k);
        statuses.fail_if(f, is_short, &format!("{}: a row has fewer than k elements", call.origin));
        let (rows, row_bytes) =
            (f.select(k, rows, 0), f.mul(length, operand.scalar_type.bits() as i64 / 8));
        f.count(0, rows, |f, number| {
            let (offset, done) = (f.mul(number, row_bytes), f.mul(number, k));
            let arguments = [f.add(elements, offset), length, k, f.element(I64, positions, done)];
            f.call(self.0[&order], &arguments);
        });
    }
}

/// Stores the positions of the flags that are set, and returns their count.
fn nonzero(f: &mut Function, flags: Value, length: Value, positions: Value) -> Value {
    let count = f.variable(0);
    // Each position is written, and then kept or not: a branch would be mispredicted.
    f.count(0, length, |f, position| {
        f.store(positions, count, position);
        let flag = f.load(I8, flags, position);
        let flag = f.b.ins().uextend(I64, flag);
        let step = f.min(flag, 1);
        let next = f.add(count, step);
        f.assign(count, next);
    });
    count.value(f)
}
