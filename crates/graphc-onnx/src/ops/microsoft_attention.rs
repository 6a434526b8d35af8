//! ONNX Runtime's attention operators.

use graphc_ir::{Band, Builder, Error, MapFn, Result, Value};
use graphc_tensor::ScalarType::{Bool, I32};
use graphc_tensor::{Dim, MAX_ELEMENTS};

use super::attention::{appended, by_head, rotate, shaped_like};
use super::scalar;
use super::slicing::split_into;
use crate::Operator;
use crate::import::Node;
use crate::registry::{MICROSOFT, many, one};

pub(super) const OPERATORS: &[Operator] = &[
    many("Attention", "mask_filter_value num_heads qkv_hidden_sizes scale unidirectional", projected).of(MICROSOFT),
    many(
        "GroupQueryAttention",
        "causal do_rotary kv_num_heads local_window_size num_heads rotary_interleaved scale smooth_softmax softcap",
        group_query,
    )
    .of(MICROSOFT),
    many("MultiHeadAttention", "mask_filter_value num_heads scale unidirectional", multi_head).of(MICROSOFT),
    one("RotaryEmbedding", "interleaved is_packed_batching num_heads rotary_embedding_dim scale", rotary_embedding).of(MICROSOFT),
];

/// The node's scale, where 0 stands for the default.
fn scale(n: &Node) -> Result<Option<f64>> {
    Ok(n.maybe_float("scale")?.filter(|&scale| scale != 0.0))
}

/// Attention with its input's projection. Keys and values are cached in one array.
fn projected(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let mut all = b.matmul(n.input(0)?, n.input(1)?)?;
    if let Some(bias) = n.optional(2)? {
        all = b.add(all, bias)?;
    }
    let sizes = match n.counts("qkv_hidden_sizes")?.as_deref() {
        Some(&[queries, keys, values]) => [queries, keys, values].map(Dim::from).into(),
        Some(_) => return Err(Error::invalid("`qkv_hidden_sizes` must have three sizes")),
        None => vec![b.extent(all, 2)? / 3; 3],
    };
    let (parts, past) = (split_into(b, all, 2, &sizes)?, n.optional(4)?);
    let queries = by_head(b, n, parts[0], "num_heads")?;
    let [keys, values] = [0, 1].map(|which| {
        let new = by_head(b, n, parts[1 + which], "num_heads")?;
        let past = past.map(|past| b.pick(past, 0, which)).transpose()?;
        appended(b, past, new)
    });
    let (keys, values) = (keys?, values?);
    let mut results = vec![attend(b, n, [queries, keys, values], n.optional(3)?)?];
    if n.wants(1) {
        results.push(b.stack(&[keys, values], 0)?);
    }
    Ok(results)
}

fn multi_head(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let mut operands: [_; 3] = n.first()?;
    let mut start = Dim::ZERO;
    for x in &mut operands {
        // Keys and values that come split into heads are cached ones, which have their bias.
        if let Some(bias) = n.optional(3)?.filter(|_| b.rank(*x) == 3) {
            let width = b.extent(*x, 2)?;
            let own = b.slice(bias, 0, &start, &width)?;
            (*x, start) = (b.add(*x, own)?, start + width);
        }
        *x = by_head(b, n, *x, "num_heads")?;
    }
    let [queries, keys, values] = operands;
    let (keys, values) = (appended(b, n.optional(6)?, keys)?, appended(b, n.optional(7)?, values)?);
    Ok(vec![attend(b, n, [queries, keys, values], n.optional(4)?)?, keys, values])
}

/// What Attention and MultiHeadAttention share. `padding` is lengths, or flags for the keys.
fn attend(
    b: &mut Builder,
    n: &Node,
    [queries, keys, values]: [Value; 3],
    padding: Option<Value>,
) -> Result<Value> {
    let mut scores = b.attention_scores(queries, keys, scale(n)?)?;
    let ([batch, _, count, total], penalty) =
        (b.extents(scores)?, n.float("mask_filter_value", -10_000.0)?);
    if let Some(padding) = padding {
        let is_kept = match b.rank(padding) {
            1 => {
                let lengths = b.reshape(padding, &[batch])?;
                b.keys_within(scores, lengths)?
            }
            rank @ (2 | 3) => {
                let flags = b.cast(padding, Bool)?;
                b.unsqueeze(flags, if rank == 2 { &[1, 2] } else { &[1] })?
            }
            _ => return Err(Error::unsupported("the mask must have one to three axes")),
        };
        let (zero, penalty) = (b.scalar_like(scores, 0)?, b.scalar_like(scores, penalty)?);
        let bias = b.select(is_kept, zero, penalty)?;
        scores = b.mask_scores(scores, bias)?;
    }
    if let Some(bias) = n.optional(5)? {
        scores = b.mask_scores(scores, bias)?;
    }
    if n.flag("unidirectional", false)? {
        let cached = b.size(I32, &(total - count))?;
        scores = b.mask_band(scores, cached, Band { before: None, after: Some(0) })?;
    }
    let weights = b.softmax(scores, 3)?;
    let attended = b.weigh_values(weights, values)?;
    b.merge_heads(attended)
}

/// Each sequence has its own length, and its new tokens go right after its cached ones.
fn group_query(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let [mut queries, mut keys, values] = group_operands(b, n)?;
    let [batch, _, count, _] = b.extents(queries)?;
    let last_positions = b.reshape(n.input(5)?, &[batch.clone(), Dim::ONE])?;
    let (lengths, new) = (b.map_with(MapFn::Add, last_positions, 1)?, b.size(I32, &count)?);
    // A first prompt that is padded on the right is shorter than its new tokens.
    let cached = b.sub(lengths, new)?;
    let (cached, steps) = (b.relu(cached)?, b.iota(I32, &count)?);
    let positions = b.add(cached, steps)?;
    let (tables, stated) = ([n.optional(7)?, n.optional(8)?], n.optional(9)?);
    let interleaved = n.flag("rotary_interleaved", false)?;
    if n.flag("do_rotary", false)? {
        let [cos, sin] = tables.map(|table| {
            let table =
                table.ok_or_else(|| Error::invalid("`do_rotary` needs the cosines and sines"))?;
            b.gather(table, 0, &[stated.unwrap_or(positions)])
        });
        let angles = [cos?, sin?];
        queries = b.rotate_features(queries, angles, interleaved)?;
        keys = b.rotate_features(keys, angles, interleaved)?;
    }
    let total = b.bind(n.input(6)?, "total", (0, MAX_ELEMENTS))?;
    let keys = cache(b, n.optional(3)?, keys, positions, &total)?;
    let values = cache(b, n.optional(4)?, values, positions, &total)?;
    let (used_keys, used_values) = (b.slice(keys, 2, 0, &total)?, b.slice(values, 2, 0, &total)?);
    let scores = b.attention_scores(queries, used_keys, scale(n)?)?;
    let weights = group_weights(b, n, scores, cached, lengths)?;
    let attended = b.weigh_values(weights, used_values)?;
    Ok(vec![b.merge_heads(attended)?, keys, values])
}

/// The queries, keys and values by head. They may come side by side in the first input.
fn group_operands(b: &mut Builder, n: &Node) -> Result<[Value; 3]> {
    let (heads, shared) =
        (n.required("num_heads", Node::count)?, n.required("kv_num_heads", Node::count)?);
    if n.optional(1)?.is_some() {
        let [queries, keys, values] = n.first()?;
        return Ok([
            b.split_heads(queries, heads)?,
            b.split_heads(keys, shared)?,
            b.split_heads(values, shared)?,
        ]);
    }
    let all = b.split_heads(n.input(0)?, heads + 2 * shared)?;
    let parts = split_into(b, all, 1, &[heads, shared, shared].map(Dim::from))?;
    Ok([parts[0], parts[1], parts[2]])
}

/// The cache, grown to `total` if it is shorter, with `new` at these positions `[batch, tokens]`.
fn cache(
    b: &mut Builder,
    past: Option<Value>,
    new: Value,
    positions: Value,
    total: &Dim,
) -> Result<Value> {
    let ([batch, heads, count, features], zero) = (b.extents(new)?, b.scalar_like(new, 0)?);
    let room = match past {
        Some(past) => {
            b.pad_axis(past, 2, (Dim::ZERO, (total - b.extent(past, 2)?).greater(0)), zero)?
        }
        None => b.broadcast(zero, &[batch.clone(), heads.clone(), total.clone(), features])?,
    };
    let shape = [batch, heads, count];
    let indices =
        [b.positions(I32, &shape, 0)?, b.positions(I32, &shape, 1)?, b.unsqueeze(positions, &[1])?];
    b.scatter(room, 0, &indices, new, None)
}

fn group_weights(
    b: &mut Builder,
    n: &Node,
    scores: Value,
    cached: Value,
    lengths: Value,
) -> Result<Value> {
    let mut scores = b.soft_cap(scores, n.float("softcap", 0.0)?)?;
    if let Some(bias) = n.optional(10)? {
        scores = b.mask_scores(scores, bias)?;
    }
    // The window counts the query's own position.
    let before = usize::try_from(n.int("local_window_size", -1)?.saturating_sub(1)).ok();
    let scores =
        b.mask_band(scores, cached, Band { before, after: n.flag("causal", true)?.then_some(0) })?;
    let is_valid = b.keys_within(scores, lengths)?;
    let scores = b.mask_scores(scores, is_valid)?;
    let sink = match (n.optional(11)?, n.int("smooth_softmax", 0)? == 1) {
        (Some(sinks), _) => b.along_axis(sinks, 1, 4)?,
        (None, true) => b.scalar_like(scores, 0)?,
        (None, false) => return b.attention_weights(scores),
    };
    // A sink is one more score, whose weight goes to no value.
    let ([batch, heads, count, total], sink) =
        (b.extents(scores)?, b.cast(sink, b.scalar_type(scores))?);
    let sink = b.broadcast(sink, &[batch, heads, count, Dim::ONE])?;
    let with_sink = b.concat(&[scores, sink], 3)?;
    let weights = b.softmax(with_sink, 3)?;
    b.slice(weights, 3, 0, total)
}

fn rotary_embedding(b: &mut Builder, n: &Node) -> Result<Value> {
    if n.flag("is_packed_batching", false)? || n.float("scale", 1.0)? != 1.0 {
        return Err(Error::unsupported(
            "`is_packed_batching` and `scale` must have their defaults",
        ));
    }
    let [x, mut positions, cos, sin] = n.first()?;
    let heads = match n.int("num_heads", 0)? {
        0 if b.rank(x) == 3 => b.split_heads(x, b.extent(x, 2)? / (b.extent(cos, 1)? * 2))?,
        _ => by_head(b, n, x, "num_heads")?,
    };
    if b.rank(positions) < 2 {
        let (first, shape) = (scalar(b, positions)?, [Dim::ONE, b.extent(heads, 2)?]);
        let steps = b.positions(b.scalar_type(first), &shape, 1)?;
        positions = b.add(first, steps)?;
    }
    let turned = rotate(b, n, heads, [cos, sin], Some(positions))?;
    shaped_like(b, turned, x)
}
