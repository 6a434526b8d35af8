//! Where 16-bit floats are rounded.
//!
//! Arithmetic on `f16` and `bf16` is built as arithmetic on `f32`, followed by a cast. The caller
//! gets the cast's result, and the builder remembers the *unrounded* value behind it. Further
//! arithmetic reads the unrounded value, and nodes that only move elements pass it along. All other
//! readers get the rounded one: casts, comparisons, outputs, states and a loop's carried values.
//!
//! So a finished graph has no 16-bit arithmetic, and states every rounding as a cast. No pass and no
//! backend has a say in it.

use graphc_tensor::ScalarType::{self, BF16, F16, F32};

use crate::{Builder, Combine, MapFn, Op, Result, Value};

/// The two forms of a 16-bit float that arithmetic has produced.
#[derive(Clone, Copy, Debug)]
pub(super) struct Half {
    rounded: Value,
    unrounded: Value,
}

/// What a node does with operands that are 16-bit floats.
#[derive(Clone, Copy, PartialEq)]
enum Treatment {
    /// Its result may have more digits than its operands.
    Computes,
    /// Its result is exact: it moves, picks or negates elements, or drops their fractions.
    Preserves,
    /// It reads rounded values.
    Rounds,
}

fn treatment(op: &Op) -> Treatment {
    use MapFn::{Abs, Bitcast, Cast, Ceil, Floor, Max, Min, Neg, Round, Select, Trunc};
    match op {
        Op::Map(Cast(_) | Bitcast(_)) => Treatment::Rounds,
        Op::Map(function) if function.is_comparison() => Treatment::Rounds,
        Op::Bind(_) | Op::If(_) | Op::Loop(_) | Op::Call(_) => Treatment::Rounds,
        Op::Map(Neg | Abs | Min | Max | Floor | Ceil | Round | Trunc | Select) => {
            Treatment::Preserves
        }
        Op::Map(_) | Op::Contraction(_) | Op::Convolution(_) => Treatment::Computes,
        Op::Reduce { combine, .. }
        | Op::Scan { combine, .. }
        | Op::Scatter { combine: Some(combine), .. }
            if matches!(combine, Combine::Sum | Combine::Product) =>
        {
            Treatment::Computes
        }
        _ => Treatment::Preserves,
    }
}

pub(super) fn is_half(ty: ScalarType) -> bool {
    matches!(ty, F16 | BF16)
}

impl Builder {
    /// `x` converted to another type. A 16-bit float is rounded here, even if `to` is its own type.
    pub fn cast(&mut self, x: Value, to: ScalarType) -> Result<Value> {
        if self.scalar_type(x) == to {
            return Ok(self.rounded(x));
        }
        self.map(MapFn::Cast(to), &[self.rounded(x)])
    }

    /// `x` converted to another type as a step of arithmetic. Unlike [`Builder::cast`], this rounds
    /// no 16-bit float, whether it is the operand or the result.
    pub fn convert(&mut self, x: Value, to: ScalarType) -> Result<Value> {
        if self.scalar_type(x) == to {
            return Ok(x);
        }
        let source = self.unrounded(x);
        let converted = self.cast(source, to)?;
        if !is_half(to) {
            return Ok(converted);
        }
        let unrounded = self.cast(source, F32)?;
        self.remember(converted, unrounded)
    }

    /// `x` as an unrounded `f32` if it is a 16-bit float, and else as it is.
    pub fn widen(&mut self, x: Value) -> Result<Value> {
        if is_half(self.scalar_type(x)) { self.convert(x, F32) } else { Ok(x) }
    }

    /// `x` as every reader but arithmetic sees it: rounded, if it is a 16-bit float.
    #[doc(hidden)]
    pub fn rounded(&self, x: Value) -> Value {
        self.halves.get(&x).map_or(x, |half| half.rounded)
    }

    /// Applies `function` in `f32` if `x` is a 16-bit float, so that the constants in it have `f32`'s
    /// range and digits.
    pub fn at_full_precision(
        &mut self,
        x: Value,
        function: impl FnOnce(&mut Self, Value) -> Result<Value>,
    ) -> Result<Value> {
        let wide = self.widen(x)?;
        let result = function(self, wide)?;
        if wide == x { Ok(result) } else { self.convert(result, self.scalar_type(x)) }
    }

    /// The `f32` that `x` is rounded from, or `x` itself if there is none.
    pub(super) fn unrounded(&self, x: Value) -> Value {
        self.halves.get(&x).map_or(x, |half| half.unrounded)
    }

    /// Builds a node whose result is the 16-bit float `ty` by way of `f32`, if it has digits to lose.
    pub(super) fn through_f32(
        &mut self,
        op: &Op,
        operands: &[Value],
        ty: ScalarType,
    ) -> Result<Option<Value>> {
        let has_unrounded = operands.iter().any(|x| self.halves.contains_key(x));
        let treatment = treatment(op);
        if treatment == Treatment::Rounds || treatment == Treatment::Preserves && !has_unrounded {
            return Ok(None);
        }
        let wide = operands.iter().map(|&x| self.widen(x)).collect::<Result<Vec<_>>>()?;
        let unrounded = self.node(op.clone(), &wide)?;
        if !matches!(op, Op::Concat(_) | Op::Scatter { combine: None, .. }) {
            return self.convert(unrounded, ty).map(Some);
        }
        // These also get a 16-bit form, which can update a state or a carried value in place.
        let rounded: Vec<_> = operands.iter().map(|&x| self.rounded(x)).collect();
        let rounded = self.node(op.clone(), &rounded)?;
        self.remember(rounded, unrounded).map(Some)
    }

    /// A value that equals `rounded`, and for which arithmetic reads `unrounded` instead.
    fn remember(&mut self, rounded: Value, unrounded: Value) -> Result<Value> {
        // It needs a node of its own, since a folding builder may hand `rounded` out again for a cast.
        let node = self.graph.producer(rounded).clone();
        if !node.op.is_pure() {
            return Ok(rounded);
        }
        self.count_nodes(1)?;
        let value = self.graph.push(node).result(0);
        self.halves.insert(value, Half { rounded, unrounded });
        Ok(value)
    }
}
