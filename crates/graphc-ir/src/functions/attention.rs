//! The steps of scaled dot-product attention, on arrays `[batch, heads, length, features]`.
//!
//! Keys and values may have fewer heads than queries. Adjacent query heads then share one.

use graphc_tensor::{Dim, MAX_ELEMENTS, ScalarType};

use crate::{Builder, Combine, MapFn, Result, Value};

/// How far from its own position a query sees keys. `None` is no limit.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Band {
    /// The number of earlier positions.
    pub before: Option<usize>,
    /// The number of later positions, which is 0 for causal attention.
    pub after: Option<usize>,
}

impl Builder {
    /// `[batch, length, heads · features]` as `[batch, heads, length, features]`.
    pub fn split_heads(&mut self, x: Value, heads: impl Into<Dim>) -> Result<Value> {
        self.extents::<3>(x)?;
        let split = self.split_axis(x, 2, heads)?;
        self.swap_axes(split, 1, 2)
    }

    /// The inverse of [`Builder::split_heads`].
    pub fn merge_heads(&mut self, x: Value) -> Result<Value> {
        let by_position = self.swap_axes(x, 1, 2)?;
        self.merge_axes(by_position, 2..4)
    }

    /// Each query's product with each key, `[batch, heads, queries, keys]`, in `f32` at least. The
    /// default scale is one over the root of the number of features.
    pub fn attention_scores(
        &mut self,
        queries: Value,
        keys: Value,
        scale: Option<f64>,
    ) -> Result<Value> {
        let [_, heads, _, features] = self.extents(queries)?;
        let (queries, keys) = (self.widen(queries)?, self.shared_by(keys, &heads)?);
        let keys = self.swap_axes(keys, 2, 3)?;
        let products = self.matmul(queries, keys)?;
        self.scale_by_features(products, scale, &features)
    }

    /// `x · scale`, or `x / √features` if there is no scale.
    pub fn scale_by_features(
        &mut self,
        x: Value,
        scale: Option<f64>,
        features: &Dim,
    ) -> Result<Value> {
        if let Some(scale) = scale {
            return self.scale(x, scale);
        }
        let count = self.size(self.scalar_type(x), features)?;
        let root = self.sqrt(count)?;
        let scale = self.reciprocal(root)?;
        self.mul(x, scale)
    }

    /// `limit · tanh(x / limit)`, or `x` if the limit is not positive.
    pub fn soft_cap(&mut self, x: Value, limit: f64) -> Result<Value> {
        if limit <= 0.0 {
            return Ok(x);
        }
        let relative = self.scale(x, 1.0 / limit)?;
        let squashed = self.tanh(relative)?;
        self.scale(squashed, limit)
    }

    /// `scores` with -∞ where a `bool` mask is false, or plus a mask of floats.
    pub fn mask_scores(&mut self, scores: Value, mask: Value) -> Result<Value> {
        if self.scalar_type(mask) == ScalarType::Bool {
            let never = self.scalar_like(scores, f64::NEG_INFINITY)?;
            return self.select(mask, scores, never);
        }
        let bias = self.convert(mask, self.scalar_type(scores))?;
        self.add(scores, bias)
    }

    /// `scores` with -∞ outside a band. `offset` is the first query's position among the keys: an
    /// integer for the whole batch, or one for each of its sequences.
    pub fn mask_band(&mut self, mut scores: Value, offset: Value, band: Band) -> Result<Value> {
        let (shape, offset) = (self.shape(scores), self.per_sequence(offset)?);
        let [queries, keys] = [2, 3].map(|axis| self.positions(ScalarType::I32, &shape, axis));
        let (queries, keys) = (self.add(queries?, offset)?, keys?);
        for (limit, later, earlier) in [(band.before, queries, keys), (band.after, keys, queries)] {
            if let Some(limit) = limit {
                let distance = self.sub(later, earlier)?;
                let limit = limit.min(MAX_ELEMENTS as usize) as i64;
                let is_near = self.map_with(MapFn::Le, distance, limit)?;
                scores = self.mask_scores(scores, is_near)?;
            }
        }
        Ok(scores)
    }

    /// Whether each key of these scores is among the first `lengths[i]` of its sequence `i`.
    pub fn keys_within(&mut self, scores: Value, lengths: Value) -> Result<Value> {
        let keys = self.positions(ScalarType::I32, &self.shape(scores), 3)?;
        let lengths = self.per_sequence(lengths)?;
        self.lt(keys, lengths)
    }

    /// The softmax of the last axis, but with zeros for a row that is all -∞.
    pub fn attention_weights(&mut self, scores: Value) -> Result<Value> {
        let last = self.axis(scores, -1)?;
        let peak = self.reduce(Combine::Max, scores, &[last])?;
        let lowest =
            if self.scalar_type(scores) == ScalarType::F64 { f64::MIN } else { f32::MIN.into() };
        let peak = self.map_with(MapFn::Max, peak, lowest)?;
        let shifted = self.sub(scores, peak)?;
        let weights = self.exp(shifted)?;
        let total = self.reduce(Combine::Sum, weights, &[last])?;
        // Every other row holds its peak's weight of 1.
        let total = self.map_with(MapFn::Max, total, 1)?;
        let share = self.reciprocal(total)?;
        self.mul(weights, share)
    }

    /// The weighted sum of `values` for each query, in the type of `values`.
    pub fn weigh_values(&mut self, weights: Value, values: Value) -> Result<Value> {
        let shared = self.shared_by(values, &self.extent(weights, 1)?)?;
        let weights = self.convert(weights, self.scalar_type(shared))?;
        let sums = self.matmul(weights, shared)?;
        self.convert(sums, self.scalar_type(values))
    }

    /// Turns pairs of the first features of `x` by angles whose cosines and sines are
    /// `[batch, length, pairs]`. A pair is adjacent if `interleaved`, and else `pairs` apart.
    pub fn rotate_features(
        &mut self,
        x: Value,
        [cos, sin]: [Value; 2],
        interleaved: bool,
    ) -> Result<Value> {
        self.at_full_precision(x, |b, x| {
            let ([.., features], [.., pairs]) = (b.extents::<4>(x)?, b.extents::<3>(cos)?);
            let (parts, pair_axis) = if interleaved { (pairs.clone(), 4) } else { (2.into(), 3) };
            let [cos, sin] = [cos, sin].map(|table| {
                let table = b.convert(table, b.scalar_type(x))?;
                b.unsqueeze(table, &[1, pair_axis])
            });
            let turning = b.slice(x, 3, 0, &pairs * 2)?;
            let paired = b.split_axis(turning, 3, parts)?;
            // `(u, v)` becomes `(u, v) · cos + (v, u) · (-sin, sin)`.
            let (swapped, steps) = (b.reverse(paired, pair_axis)?, b.iota(b.scalar_type(x), 2)?);
            let signs = b.affine(steps, 2.0, -1.0)?;
            let signs = b.along_axis(signs, pair_axis, 5)?;
            let signed_sin = b.mul(sin?, signs)?;
            let (along, across) = (b.mul(paired, cos?)?, b.mul(swapped, signed_sin)?);
            let turned = b.add(along, across)?;
            let turned = b.merge_axes(turned, 3..5)?;
            if features == &pairs * 2 {
                return Ok(turned);
            }
            let rest = b.slice(x, 3, &pairs * 2, features - &pairs * 2)?;
            b.concat(&[turned, rest], 3)
        })
    }

    /// Keys or values, in `f32` at least, with each head repeated to make this many.
    fn shared_by(&mut self, x: Value, heads: &Dim) -> Result<Value> {
        let [_, own, ..] = self.extents::<4>(x)?;
        let wide = self.widen(x)?;
        if own == *heads { Ok(wide) } else { self.repeat_each(wide, 1, &(heads / own)) }
    }

    fn per_sequence(&mut self, integers: Value) -> Result<Value> {
        let narrow = self.convert(integers, ScalarType::I32)?;
        self.along_axis(narrow, 0, 4)
    }
}
