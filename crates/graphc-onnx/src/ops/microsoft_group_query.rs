//! `GroupQueryAttention`, in which each sequence of a batch has its own length.

use graphc_ir::{Band, Builder, Error, MapFn, Relation, Result, Value};
use graphc_tensor::ScalarType::I32;
use graphc_tensor::{Dim, MAX_ELEMENTS};

use super::microsoft_attention::{is_on, scale};
use super::microsoft_cache::{Cache, Step};
use super::slicing::split_into;
use crate::Operator;
use crate::import::Node;
use crate::registry::{MICROSOFT, many};

pub(super) const OPERATORS: &[Operator] = &[many(
    "GroupQueryAttention",
    "causal do_rotary k_norm_epsilon k_quant_type=NONE|PER_TENSOR|PER_CHANNEL \
     kv_cache_bit_width=0|4|8 kv_num_heads local_window_size num_heads q_norm_epsilon \
     qk_norm_epsilon qk_output=0|1|2 rotary_interleaved scale sliding_window_cache smooth_softmax \
     softcap v_quant_type=NONE|PER_TENSOR|PER_CHANNEL",
    group_query,
)
.of(MICROSOFT)];

fn group_query(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    // These serve only the weights of the norms, which the CPU kernel refuses.
    n.ignore("k_norm_epsilon q_norm_epsilon qk_norm_epsilon");
    let [queries, keys, values] = operands(b, n)?;
    let (step, ty) = (step(b, n, queries, keys)?, b.scalar_type(queries));
    let [queries, keys] = rotated(b, n, &step, [queries, keys])?;
    let cache = Cache::new(b, n, step)?;
    let [keys, present_keys] = cache.append(b, n, 0, keys)?;
    let [values, present_values] = cache.append(b, n, 1, values)?;
    let products = b.attention_scores(queries, keys, scale(n)?)?;
    let mut unmasked = b.soft_cap(products, n.float("softcap", 0.0)?)?;
    if let Some(bias) = n.optional(10)? {
        let bias = cache.columns_of(b, bias, &b.shape(unmasked))?;
        unmasked = b.mask_scores(unmasked, bias)?;
    }
    let scores = masked(b, n, &cache.step, unmasked)?;
    let weights = weights(b, n, scores)?;
    let attended = b.weigh_values(weights, values)?;
    let attended = b.merge_heads(attended)?;
    let mut results = vec![b.convert(attended, ty)?, present_keys, present_values];
    let stage = match n.int("qk_output", 0)? {
        1 => visible_or_zero(b, n, &cache.step, unmasked)?,
        2 => weights,
        _ => return Ok(results),
    };
    results.push(b.convert(stage, ty)?);
    Ok(results)
}

/// The queries, keys and values by head. They may come side by side in the first input.
fn operands(b: &mut Builder, n: &Node) -> Result<[Value; 3]> {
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

fn step(b: &mut Builder, n: &Node, queries: Value, keys: Value) -> Result<Step> {
    let ([batch, _, count, _], new) = (b.extents(queries)?, b.extent(keys, 2)?);
    // A layer that reads another's cache has no new keys.
    let why = format!("{count} queries need as many new keys or none, not {new}");
    b.require(new.lesser(&count - &new), Relation::Equal, Dim::ZERO, &why)?;
    let (total, column) = (b.bind(n.input(6)?, "total", (0, MAX_ELEMENTS))?, [batch, Dim::ONE]);
    let last_positions = b.reshape(n.input(5)?, &column)?;
    let lengths = b.map_with(MapFn::Add, last_positions, 1)?;
    // This changes no length, but fails the run on one past the total, whose keys would be lost.
    let allowed = b.iota(I32, &total + 1)?;
    let lengths = b.gather(allowed, 0, &[lengths])?;
    let unpadded = n.optional(16)?.map(|counts| b.reshape(counts, &column)).transpose()?;
    let tokens = unpadded.map_or_else(|| b.size(I32, &count), Ok)?;
    // A first prompt that is padded on the right is shorter than its new tokens.
    let cached = b.sub(lengths, tokens)?;
    Ok(Step {
        cached: b.relu(cached)?,
        lengths,
        count,
        new_keys: new,
        total,
        is_padded: unpadded.is_some(),
    })
}

/// The queries and the keys, turned by their positions if the node asks for that.
fn rotated(b: &mut Builder, n: &Node, step: &Step, operands: [Value; 2]) -> Result<[Value; 2]> {
    let (tables, stated) = ([n.optional(7)?, n.optional(8)?], n.optional(9)?);
    let interleaved = is_on(n, "rotary_interleaved")?;
    if !is_on(n, "do_rotary")? {
        return Ok(operands);
    }
    let [Some(cos), Some(sin)] = tables else {
        return Err(Error::invalid("`do_rotary` needs the cosines and sines"));
    };
    let mut positions = match stated {
        Some(stated) => stated_positions(b, step, stated)?,
        None => step.positions(b)?,
    };
    if step.is_padded {
        // The padding's positions may lie past the tables.
        let (is_real, zero) = (step.is_real(b)?, b.scalar_like(positions, 0)?);
        positions = b.select(is_real, positions, zero)?;
    }
    let [queries, keys] = operands.map(|x| {
        let own = b.slice(positions, 1, 0, b.extent(x, 2)?)?;
        let angles = [b.gather(cos, 0, &[own])?, b.gather(sin, 0, &[own])?];
        b.rotate_features(x, angles, interleaved)
    });
    Ok([queries?, keys?])
}

/// The first elements of `stated` as `[batch, tokens]`. In a first prompt, which is as long as the
/// total, every sequence counts on from the very first element.
fn stated_positions(b: &mut Builder, step: &Step, stated: Value) -> Result<Value> {
    let shape = [b.extent(step.lengths, 0)?, step.count.clone()];
    let flat = b.merge_axes(stated, 0..2)?;
    let own = b.slice(flat, 0, 0, &shape[0] * &shape[1])?;
    let own = b.reshape(own, &shape)?;
    if step.is_padded {
        return Ok(own);
    }
    let (first, steps) = (b.pick(flat, 0, 0)?, b.iota(b.scalar_type(stated), &step.count)?);
    let (counted, earlier) = (b.add(first, steps)?, b.size(I32, &(&step.total - &step.count))?);
    let is_first_prompt = b.map_with(MapFn::Eq, earlier, 0)?;
    b.select(is_first_prompt, counted, own)
}

/// `scores` with -∞ for each key that its query doesn't see.
fn masked(b: &mut Builder, n: &Node, step: &Step, scores: Value) -> Result<Value> {
    // The window counts the query's own position, so one of size 0 holds no key.
    let window = usize::try_from(n.int("local_window_size", -1)?).ok();
    let lengths = if window == Some(0) { b.scalar(I32, 0)? } else { step.lengths };
    let before = window.map(|size| size.saturating_sub(1));
    let band = Band { before, after: n.flag("causal", true)?.then_some(0) };
    let scores = b.mask_band(scores, step.cached, band)?;
    let is_valid = b.keys_within(scores, lengths)?;
    b.mask_scores(scores, is_valid)
}

/// `scores` with 0 for each key that its query doesn't see.
fn visible_or_zero(b: &mut Builder, n: &Node, step: &Step, scores: Value) -> Result<Value> {
    let zeros = b.filled(b.scalar_type(scores), &b.shape(scores), 0)?;
    let mask = masked(b, n, step, zeros)?;
    let is_visible = b.eq(mask, zeros)?;
    b.select(is_visible, scores, zeros)
}

fn weights(b: &mut Builder, n: &Node, scores: Value) -> Result<Value> {
    let sink = match (n.optional(11)?, is_on(n, "smooth_softmax")?) {
        (Some(sinks), _) => b.along_axis(sinks, 1, 4)?,
        (None, true) => b.scalar_like(scores, 0)?,
        (None, false) => return b.attention_weights(scores),
    };
    // A sink is one more score, whose weight goes to no value.
    let ([batch, heads, count, total], sink) =
        (b.extents(scores)?, b.convert(sink, b.scalar_type(scores))?);
    let sink = b.broadcast(sink, &[batch, heads, count, Dim::ONE])?;
    let with_sink = b.concat(&[scores, sink], 3)?;
    let weights = b.softmax(with_sink, 3)?;
    b.slice(weights, 3, 0, total)
}
