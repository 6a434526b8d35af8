//! The caches of `GroupQueryAttention`, which are `[batch, heads, rows, features]`.
//!
//! A cache grows with each step, or is a buffer with room to spare, or holds only a sliding window.
//! It may be quantised. The rows past a sequence's length come out as zeros.

use graphc_ir::{Builder, MapFn, Relation, Result, Value, ensure};
use graphc_tensor::Dim;
use graphc_tensor::ScalarType::{Bool, F32, I8, I32, U4, U8};

use super::microsoft_attention::is_on;
use super::microsoft_blocks::codes;
use super::scalar;
use crate::import::Node;

/// Where one step's tokens lie in their sequences.
pub(super) struct Step {
    /// The tokens of each sequence before the step, as `i32[batch, 1]`.
    pub cached: Value,
    /// Likewise, after the step.
    pub lengths: Value,
    /// The step's tokens for each sequence, padding included.
    pub count: Dim,
    /// As many, or none in a layer that reads another's cache.
    pub new_keys: Dim,
    /// A bound on `lengths`.
    pub total: Dim,
    /// Whether the node states how many tokens are real. The others then stay out of the cache.
    pub is_padded: bool,
}

impl Step {
    /// The position of each token, `[batch, count]`.
    pub fn positions(&self, b: &mut Builder) -> Result<Value> {
        let steps = b.iota(I32, &self.count)?;
        b.add(self.cached, steps)
    }

    /// Whether each token is no padding, `[batch, count]`.
    pub fn is_real(&self, b: &mut Builder) -> Result<Value> {
        let positions = self.positions(b)?;
        b.lt(positions, self.lengths)
    }
}

pub(super) struct Cache {
    /// The step, with positions that count the cache's rows.
    pub step: Step,
    window: Option<Window>,
    /// Whether the step's tokens are taken to follow the last row, in every sequence.
    only_grows: bool,
}

/// A cache that drops its oldest rows. A step runs on a longer copy, which has room for its tokens.
struct Window {
    capacity: Dim,
    /// How many tokens of each sequence had left before the step, `i32[batch, 1]`.
    gone: Value,
    /// How many more leave after it.
    leaving: Value,
}

impl Cache {
    pub fn new(b: &mut Builder, n: &Node, step: Step) -> Result<Self> {
        if !is_on(n, "sliding_window_cache")? {
            return Self::without_window(b, n, step);
        }
        let (size, capacity) =
            (n.required("local_window_size", Node::count)?, b.extent(n.input(3)?, 2)?);
        let why = format!("a cache of {capacity} rows can't hold a window of {size}");
        b.require(size.into(), Relation::AtMost, capacity.clone(), &why)?;
        // Rows leave a full cache in blocks: all that the next token's window doesn't reach.
        let (block, rows) = (b.size(I32, &(&capacity - size + 1))?, b.size(I32, &capacity)?);
        let slack = b.size(I32, &(&capacity - size))?;
        let [gone, gone_after] = [step.cached, step.lengths].map(|length| {
            let surplus = b.sub(length, rows)?;
            let surplus = b.relu(surplus)?;
            let rounded_up = b.add(surplus, slack)?;
            let blocks = b.div(rounded_up, block)?;
            b.mul(blocks, block)
        });
        let gone = gone?;
        let (cached, lengths) = (b.sub(step.cached, gone)?, b.sub(step.lengths, gone)?);
        let step = Step { cached, lengths, total: &capacity + &step.count, ..step };
        Ok(Self {
            step,
            window: Some(Window { capacity, gone, leaving: b.sub(gone_after?, gone)? }),
            only_grows: false,
        })
    }

    /// A cache that is a state mostly has no spare rows, and then a step can append to it in place.
    fn without_window(b: &mut Builder, n: &Node, step: Step) -> Result<Self> {
        let rows = n.optional(3)?.map(|past| b.extent(past, 2)).transpose()?;
        let suits = n.may_append(1) && n.may_append(2) && !step.is_padded && !n.wants(3);
        let Some(rows) = rows.filter(|rows| suits && rows.as_constant().is_none()) else {
            return Ok(Self { step, window: None, only_grows: false });
        };
        let total = &rows + &step.new_keys;
        let mut holds = b.scalar(Bool, 1)?;
        let stated_total = b.size(I32, &step.total)?;
        for (stated, size) in [(step.cached, &rows), (step.lengths, &total), (stated_total, &total)]
        {
            let size = b.size(I32, size)?;
            let is_equal = b.eq(stated, size)?;
            holds = b.map(MapFn::And, &[holds, is_equal])?;
        }
        if b.known_constant(holds).is_some() {
            return Ok(Self { step, window: None, only_grows: false });
        }
        b.guess(holds)?;
        Ok(Self { step: Step { total, ..step }, window: None, only_grows: true })
    }

    /// Adds new keys, if `which` is 0, or values. Returns those to attend to, and the next cache.
    pub fn append(
        &self,
        b: &mut Builder,
        n: &Node,
        which: usize,
        new: Value,
    ) -> Result<[Value; 2]> {
        let coding = Coding::of(b, n, which, new)?;
        let new = coding.as_ref().map_or(Ok(new), |coding| coding.encode(b, new))?;
        // The step reads its keys as the cache keeps them.
        let (past, new) = (n.optional(3 + which)?, b.rounded(new));
        let all = match past.filter(|_| self.only_grows) {
            Some(past) => b.concat(&[past, new], 2)?,
            None => {
                let room = self.room(b, past, new)?;
                self.written(b, room, new)?
            }
        };
        let used = b.slice(all, 2, 0, &self.step.total)?;
        Ok([
            coding.map_or(Ok(used), |coding| coding.decode(b, used))?,
            self.window.as_ref().map_or(Ok(all), |window| window.kept(b, all))?,
        ])
    }

    /// A bias, which has a column for each position, as one for scores of this shape.
    pub fn columns_of(&self, b: &mut Builder, bias: Value, shape: &[Dim]) -> Result<Value> {
        let Some(window) = &self.window else { return Ok(bias) };
        let width = b.extent(bias, 3)?;
        let columns = counting_from(b, window.gone, &shape[3], &width)?;
        let columns = b.unsqueeze(columns, &[1, 2])?;
        let columns = b.broadcast(columns, shape)?;
        let bias = b.broadcast(bias, &[&shape[..3], &[width]].concat())?;
        b.take_along(bias, 3, columns)
    }

    /// The past, grown to the total if it is shorter. Its stale rows are cleared, since even a
    /// weight of 0 would let a NaN in them through.
    fn room(&self, b: &mut Builder, past: Option<Value>, new: Value) -> Result<Value> {
        let ([batch, heads, _, features], zero) = (b.extents(new)?, b.scalar_like(new, 0)?);
        let Some(past) = past else {
            return b.broadcast(zero, &[batch, heads, self.step.total.clone(), features]);
        };
        let rows = b.positions(I32, &b.shape(past), 2)?;
        let lengths = b.along_axis(self.step.lengths, 0, 4)?;
        let is_used = b.lt(rows, lengths)?;
        let cleared = b.select(is_used, past, zero)?;
        let missing = (&self.step.total - b.extent(past, 2)?).greater(0);
        b.pad_axis(cleared, 2, (Dim::ZERO, missing), zero)
    }

    fn written(&self, b: &mut Builder, room: Value, mut new: Value) -> Result<Value> {
        let shape = b.shape(new);
        if self.step.is_padded {
            let (is_real, zero) = (self.step.is_real(b)?, b.scalar_like(new, 0)?);
            let is_real = b.unsqueeze(is_real, &[1, 3])?;
            new = b.select(is_real, new, zero)?;
        }
        let rows = self.step.positions(b)?;
        let rows = b.slice(rows, 1, 0, &shape[2])?;
        let indices = row_indices(b, &shape, rows)?;
        b.scatter(room, 0, &indices, new, None)
    }
}

impl Window {
    fn kept(&self, b: &mut Builder, all: Value) -> Result<Value> {
        let shape = b.shape(all);
        let rows = counting_from(b, self.leaving, &self.capacity, &shape[2])?;
        let indices = row_indices(b, &shape, rows)?;
        b.gather(all, 0, &indices)
    }
}

/// `count` positions from each of `firsts` on. Any that would reach `end` is the last before it.
fn counting_from(b: &mut Builder, firsts: Value, count: &Dim, end: &Dim) -> Result<Value> {
    let (steps, last) = (b.iota(I32, count)?, b.size(I32, &(end - 1))?);
    let positions = b.add(firsts, steps)?;
    b.min(positions, last)
}

/// The indices of these rows, `[batch, count]`, in every head of a cache of this shape.
fn row_indices(b: &mut Builder, shape: &[Dim], rows: Value) -> Result<[Value; 3]> {
    let [batch, heads] = [0, 1].map(|axis| b.positions(I32, &shape[..3], axis));
    Ok([batch?, heads?, b.unsqueeze(rows, &[1])?])
}

/// How a cache is quantised: to `i8`, or to codes of 4 bits that lie two to a byte.
struct Coding {
    scale: Value,
    is_packed: bool,
}

/// The code of 4 bits that stands for zero.
const PACKED_ZERO: i32 = 8;

impl Coding {
    fn of(b: &mut Builder, n: &Node, which: usize, new: Value) -> Result<Option<Self>> {
        let choices = [("NONE", None), ("PER_TENSOR", Some(false)), ("PER_CHANNEL", Some(true))];
        let (name, bits) =
            (["k_quant_type", "v_quant_type"][which], n.int("kv_cache_bit_width", 0)?);
        let scale = n.optional(12 + which)?;
        let Some(is_per_channel) = n.choice(name, &choices)? else { return Ok(None) };
        ensure!(bits == 4 || bits == 8, "`{name}` needs a `kv_cache_bit_width` of 4 or 8");
        let (scale, [_, heads, _, features]) =
            (scale.map_or_else(|| n.input(12 + which), Ok)?, b.extents(new)?);
        let scale = match is_per_channel {
            true => b.reshape(scale, &[heads, Dim::ONE, features])?,
            false => scalar(b, scale)?,
        };
        Ok(Some(Self { scale, is_packed: bits == 4 }))
    }

    fn encode(&self, b: &mut Builder, x: Value) -> Result<Value> {
        let x = b.widen(x)?;
        let steps = b.quantization_steps(x, self.scale, None, true)?;
        if !self.is_packed {
            return b.cast(steps, I8);
        }
        let steps = b.map_with(MapFn::Add, steps, PACKED_ZERO)?;
        let codes = b.clamp(steps, 0, 15)?;
        let pairs = b.split_axis(codes, 3, b.extent(x, 3)? / 2)?;
        let (low, high) = (b.pick(pairs, 4, 0)?, b.pick(pairs, 4, 1)?);
        let high = b.scale(high, 16.0)?;
        let bytes = b.add(low, high)?;
        b.cast(bytes, U8)
    }

    fn decode(&self, b: &mut Builder, stored: Value) -> Result<Value> {
        if !self.is_packed {
            return b.dequantize(stored, self.scale, None, F32);
        }
        let (codes, zero) = (codes(b, stored, U4)?, b.scalar(U4, PACKED_ZERO)?);
        b.dequantize(codes, self.scale, Some(zero), F32)
    }
}
