//! ONNX Runtime's attention with one length for the whole batch.

use graphc_ir::{Builder, Error, MapFn, Relation, Result, Value};
use graphc_tensor::ScalarType::I32;
use graphc_tensor::{Dim, MAX_ELEMENTS};

use super::attention::{appended, by_head};
use super::microsoft_quantization::rescale;
use super::quantization::integer_matmul;
use super::slicing::split_into;
use crate::Operator;
use crate::import::Node;
use crate::registry::{MICROSOFT, many};

pub(super) const OPERATORS: &[Operator] = &[
    many(
        "Attention",
        "do_rotary=0 mask_filter_value num_heads past_present_share_buffer qkv_hidden_sizes \
         rotary_embedding_dim scale unidirectional",
        attention,
    )
    .of(MICROSOFT),
    many("MultiHeadAttention", "mask_filter_value num_heads scale unidirectional", multi_head)
        .of(MICROSOFT),
    many(
        "QAttention",
        "do_rotary mask_filter_value num_heads past_present_share_buffer scale unidirectional",
        quantized_attention,
    )
    .of(MICROSOFT),
];

/// The node's scale, where 0 stands for the default.
pub(super) fn scale(n: &Node) -> Result<Option<f64>> {
    Ok(n.maybe_float("scale")?.filter(|&scale| scale != 0.0))
}

/// ONNX Runtime takes every number but 1 for "off".
pub(super) fn is_on(n: &Node, name: &str) -> Result<bool> {
    Ok(n.int(name, 0)? == 1)
}

/// What is added to the scores.
struct Masks {
    /// Which keys are real: see [`unpadded`].
    padding: Option<Value>,
    bias: Option<Value>,
}

fn attention(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    // These serve only `do_rotary` and `past_present_share_buffer`.
    n.ignore("rotary_embedding_dim");
    n.optional(6)?;
    let mut all = b.matmul(n.input(0)?, n.input(1)?)?;
    if let Some(bias) = n.optional(2)? {
        all = b.add(all, bias)?;
    }
    projected(b, n, all, Masks { padding: n.optional(3)?, bias: n.optional(5)? }, n.optional(4)?)
}

fn quantized_attention(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    // The CPU kernel accepts it, and turns nothing.
    n.ignore("do_rotary");
    let sums = integer_matmul(b, n, [(0, 6), (1, 7)])?;
    let all = rescale(b, sums, [n.input(3)?, n.input(4)?], Some(n.input(2)?))?;
    projected(b, n, all, Masks { padding: n.optional(5)?, bias: None }, n.optional(8)?)
}

/// Attention on queries, keys and values that lie side by side. The cache of both is one array.
fn projected(
    b: &mut Builder,
    n: &Node,
    all: Value,
    mut masks: Masks,
    past: Option<Value>,
) -> Result<Vec<Value>> {
    if n.flag("past_present_share_buffer", false)? && past.is_some() {
        return Err(Error::unsupported("`past_present_share_buffer` must be 0 with a past"));
    }
    let sizes = match n.counts("qkv_hidden_sizes")?.as_deref() {
        Some(&[queries, keys, values]) => [queries, keys, values].map(Dim::from).into(),
        None | Some([]) => vec![b.extent(all, 2)? / 3; 3],
        Some(_) => return Err(Error::invalid("`qkv_hidden_sizes` must have three sizes")),
    };
    let parts = split_into(b, all, 2, &sizes)?;
    let queries = by_head(b, n, parts[0], "num_heads")?;
    let [keys, values] = [0, 1].map(|which| {
        let new = by_head(b, n, parts[1 + which], "num_heads")?;
        let past = past.map(|past| b.pick(past, 0, which)).transpose()?;
        appended(b, past, new)
    });
    let (keys, values) = (keys?, values?);
    // One flag for all keys of a sequence counts as no mask, whatever its value.
    masks.padding = masks.padding.filter(|&mask| !matches!(&b.shape(mask)[..], [_, x] if *x == 1));
    let cached = past.map(|past| b.extent(past, 3)).transpose()?.unwrap_or_default();
    let scores = scores(b, n, [queries, keys], &masks, &cached)?;
    let mut results = vec![attend(b, scores, values)?];
    if n.wants(1) {
        results.push(b.stack(&[keys, values], 0)?);
    }
    Ok(results)
}

fn multi_head(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let (mut operands, bias) = (unpacked(b, n)?, n.optional(3)?);
    let mut start = Dim::ZERO;
    for x in &mut operands {
        // Keys and values that come split into heads are cached ones, which have their bias.
        if let Some(bias) = bias.filter(|_| b.rank(*x) == 3) {
            let width = b.extent(*x, 2)?;
            let own = b.slice(bias, 0, &start, &width)?;
            (*x, start) = (b.add(*x, own)?, start + width);
        }
        *x = by_head(b, n, *x, "num_heads")?;
    }
    let [queries, new_keys, new_values] = operands;
    let [keys, present_keys] = after_past(b, n, n.optional(6)?, new_keys)?;
    let [values, present_values] = after_past(b, n, n.optional(7)?, new_values)?;
    let cached = b.extent(keys, 2)? - b.extent(new_keys, 2)?;
    let masks = Masks { padding: n.optional(4)?, bias: n.optional(5)? };
    let scores = scores(b, n, [queries, keys], &masks, &cached)?;
    let mut results = vec![attend(b, scores, values)?, present_keys, present_values];
    if n.wants(3) {
        results.push(b.convert(scores, b.scalar_type(values))?);
    }
    Ok(results)
}

/// The queries, keys and values. An input `[batch, length, heads, parts, features]` packs several.
fn unpacked(b: &mut Builder, n: &Node) -> Result<[Value; 3]> {
    let mut operands = Vec::new();
    for position in 0..3 {
        match n.optional(position)? {
            Some(packed) if b.rank(packed) == 5 => {
                let count = 3 - position;
                let why = format!("{} doesn't pack {count} operands", b.descriptor(packed));
                b.require(b.extent(packed, 3)?, Relation::Equal, count.into(), &why)?;
                for part in 0..count {
                    let part = b.pick(packed, 3, part)?;
                    operands.push(b.merge_axes(part, 2..4)?);
                }
            }
            plain => operands.extend(plain),
        }
    }
    operands.try_into().map_err(|_| Error::invalid("it needs one each of queries, keys and values"))
}

/// The keys or values to attend to, and the cache for the next step. With a stated length of the
/// past, the cache is a buffer that keeps its size.
fn after_past(b: &mut Builder, n: &Node, past: Option<Value>, new: Value) -> Result<[Value; 2]> {
    let (length, beams) = (n.optional(8)?, n.optional(9)?);
    let (Some(buffer), Some(length)) = (past, length) else {
        return Ok([appended(b, past, new)?; 2]);
    };
    let length = b.bind(length, "past", (0, MAX_ELEMENTS))?;
    let end = &length + b.extent(new, 2)?;
    let (before, room) = (b.slice(buffer, 2, 0, &length)?, b.extent(buffer, 2)? - &end);
    let after = b.slice(buffer, 2, end, room)?;
    let history = beams.map_or(Ok(before), |beams| of_beams(b, before, beams))?;
    Ok([b.concat(&[history, new], 2)?, b.concat(&[before, new, after], 2)?])
}

/// Each beam's own history. `beams` is `[groups, width, positions]`, and names the beam of the same
/// group whose cache holds each position.
fn of_beams(b: &mut Builder, past: Value, beams: Value) -> Result<Value> {
    let (shape, [groups, width, _]) = (b.shape(past), b.extents(beams)?);
    let (group, width) =
        (b.positions(I32, &[groups, Dim::ONE, Dim::ONE], 0)?, b.size(I32, &width)?);
    let (first, beams) = (b.mul(group, width)?, b.slice(beams, 2, 0, &shape[2])?);
    let sources = b.add(first, beams)?;
    let sources = b.reshape(sources, &[shape[0].clone(), Dim::ONE, shape[2].clone()])?;
    let [heads, positions] = [1, 2].map(|axis| b.positions(I32, &shape[..3], axis));
    b.gather(past, 0, &[sources, heads?, positions?])
}

/// The masked scores. `cached` keys are older than the first query.
///
/// Masks are finite, and are summed before they meet the products. That decides the weights of a
/// query whose keys are all masked.
fn scores(
    b: &mut Builder,
    n: &Node,
    [queries, keys]: [Value; 2],
    masks: &Masks,
    cached: &Dim,
) -> Result<Value> {
    let products = b.attention_scores(queries, keys, scale(n)?)?;
    let ty = b.scalar_type(products);
    let plus = |b: &mut Builder, x: Value, term: Option<Value>| term.map_or(Ok(x), |y| b.add(x, y));
    let bias = masks.bias.map(|bias| b.convert(bias, ty)).transpose()?;
    let (penalty, mut offsets) = (n.float("mask_filter_value", -10_000.0)?, bias);
    if let Some(padding) = masks.padding {
        let (zero, penalty) = (b.scalar(ty, 0)?, b.scalar(ty, penalty)?);
        let is_real = unpadded(b, products, padding)?;
        let penalties = b.select(is_real, zero, penalty)?;
        offsets = Some(plus(b, penalties, bias)?);
    }
    let scores = plus(b, products, offsets)?;
    if !is_on(n, "unidirectional")? {
        return Ok(scores);
    }
    let lowest = b.scalar(ty, f64::from(f32::MIN))?;
    let (is_visible, hidden) = (causal(b, scores, cached)?, plus(b, lowest, bias)?);
    b.select(is_visible, scores, hidden)
}

/// Whether each key is real. The mask has a flag for each key, or for each query and key, that is
/// positive if so. Or it is a vector: see [`within_limits`].
fn unpadded(b: &mut Builder, scores: Value, mask: Value) -> Result<Value> {
    let new_axes: &[usize] = match b.rank(mask) {
        1 => return within_limits(b, scores, mask),
        2 => &[1, 2],
        3 => &[1],
        _ => return Err(Error::unsupported("the mask must have one to three axes")),
    };
    let zero = b.scalar_like(mask, 0)?;
    let flags = b.lt(zero, mask)?;
    b.unsqueeze(flags, new_axes)
}

/// `limits` begins with where each sequence ends. If it is twice as long as the batch, it goes on
/// with where each starts. The form of `3 · batch + 2` elements has nothing more for a CPU.
fn within_limits(b: &mut Builder, scores: Value, limits: Value) -> Result<Value> {
    let (batch, count) = (b.extent(scores, 0)?, b.extent(limits, 0)?);
    if count == batch {
        return b.keys_within(scores, limits);
    }
    let distance = |form: Dim| (&count - &form).greater(form - &count);
    let nearest = distance(batch.clone()).lesser(distance(&batch * 2));
    let why = format!("{} is no mask for a batch of {batch}", b.descriptor(limits));
    b.require(nearest.lesser(distance(&batch * 3 + 2)), Relation::Equal, Dim::ZERO, &why)?;
    let (ends, zero) = (b.slice(limits, 0, 0, &batch)?, b.scalar_like(limits, 0)?);
    let extended = b.pad_axis(limits, 0, (Dim::ZERO, batch.clone()), zero)?;
    let (next, surplus) =
        (b.slice(extended, 0, &batch, &batch)?, b.size(I32, &(count - batch * 2))?);
    let has_starts = b.map_with(MapFn::Eq, surplus, 0)?;
    let starts = b.select(has_starts, next, zero)?;
    let (is_before_end, is_early) = (b.keys_within(scores, ends)?, b.keys_within(scores, starts)?);
    let has_started = b.not(is_early)?;
    b.and(is_before_end, has_started)
}

/// Whether each query sees each key. Query `i` sees `cached + i + 1` keys, but the last sees all.
fn causal(b: &mut Builder, scores: Value, cached: &Dim) -> Result<Value> {
    let shape = b.shape(scores);
    let (queries, keys) = (b.positions(I32, &shape, 2)?, b.positions(I32, &shape, 3)?);
    let offset = b.size(I32, cached)?;
    let mut newest = b.add(queries, offset)?;
    if cached + &shape[2] != shape[3] {
        let (last, all) = (b.size(I32, &(&shape[2] - 1))?, b.size(I32, &shape[3])?);
        let is_last = b.eq(queries, last)?;
        newest = b.select(is_last, all, newest)?;
    }
    b.le(keys, newest)
}

fn attend(b: &mut Builder, scores: Value, values: Value) -> Result<Value> {
    let weights = b.softmax(scores, 3)?;
    let attended = b.weigh_values(weights, values)?;
    b.merge_heads(attended)
}
