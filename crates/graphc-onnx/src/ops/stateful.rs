//! The layers of language models that keep a state of fixed size in place of a cache.

use graphc_ir::{Builder, Padding, Result, Sliding, Value, ensure};
use graphc_tensor::Dim;
use graphc_tensor::ScalarType::F32;

use crate::Operator;
use crate::import::Node;
use crate::registry::{MICROSOFT, many};

pub(super) const OPERATORS: &[Operator] = &[
    many("CausalConvWithState", "activation=none|silu|swish dilation", causal_conv),
    many(
        "LinearAttention",
        "chunk_size kv_num_heads q_num_heads scale update_rule=gated_delta|linear|gated|delta \
         v_num_heads",
        linear_attention,
    ),
    many(
        "CausalConvWithState",
        "activation=none|silu|swish channels_last dilation input_channel_offset=0 input_channels=0 \
         ndim=1 state_channels_last=-1 state_length=0 state_update_capacity=0 state_window=0",
        causal_conv,
    )
    .of(MICROSOFT),
    many(
        "LinearAttention",
        "chunk_size kv_num_heads q_num_heads scale state_window=0 \
         update_rule=gated_delta|linear|gated|delta",
        linear_attention,
    )
    .of(MICROSOFT),
];

fn causal_conv(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let (x, past) = (n.input(0)?, n.optional(3)?);
    if !n.flag("channels_last", false)? {
        return causal_conv_of_planes(b, n, x, past);
    }
    // The channels may be several axes.
    let channels = b.shape(x).into_iter().skip(2).collect::<Vec<_>>();
    let mut to_planes = |x| {
        let rows = b.merge_axes(x, 2..b.rank(x))?;
        b.swap_axes(rows, 1, 2)
    };
    let (x, past) = (to_planes(x)?, past.map(to_planes).transpose()?);
    let results = causal_conv_of_planes(b, n, x, past)?;
    let from_planes = |y| {
        let rows = b.swap_axes(y, 1, 2)?;
        b.reshape(rows, &[&b.shape(rows)[..2], &channels].concat())
    };
    results.into_iter().map(from_planes).collect()
}

/// The result and the next state, for arrays `[batch, channels, time]`.
fn causal_conv_of_planes(
    b: &mut Builder,
    n: &Node,
    x: Value,
    past: Option<Value>,
) -> Result<Vec<Value>> {
    let weights = n.input(1)?;
    let ([batch, channels, length], [.., taps]) = (b.extents(x)?, b.extents::<3>(weights)?);
    let dilation = n.count("dilation")?.unwrap_or(1);
    let (reach, groups) = ((taps - 1) * dilation, n.fixed(b, &channels)?);
    let past = match past {
        Some(past) => past,
        None => b.filled(b.scalar_type(x), &[batch, channels, reach.clone()], 0)?,
    };
    let (history, zero) = (b.concat(&[past, x], 2)?, b.scalar_like(x, 0)?);
    let is_silu = n.choice("activation", &[("none", false), ("silu", true), ("swish", true)])?;
    // A convolution needs one whole window, even for an empty input.
    let shortfall = Dim::ONE - length.lesser(1);
    let padded = b.pad_axis(history, 2, (Dim::ZERO, shortfall), zero)?;
    let y = b.at_full_precision(padded, |b, padded| {
        let padding = Padding::Explicit(vec![(Dim::ZERO, Dim::ZERO)]);
        let (sliding, weights) =
            (Sliding { strides: vec![1], dilations: vec![dilation], padding }, b.widen(weights)?);
        let mut y = b.conv(padded, weights, &sliding, groups)?;
        if let Some(bias) = n.optional(2)? {
            let bias = b.widen(bias)?;
            y = b.add_per_channel(y, bias)?;
        }
        if is_silu { b.silu(y) } else { Ok(y) }
    })?;
    Ok(vec![b.slice(y, 2, 0, &length)?, b.slice(history, 2, length, reach)?])
}

/// The `f32` operands of linear attention, `[batch, time, heads, rows, columns]`, where a head is
/// one of the state's.
struct Tokens {
    /// A row for each query head that reads the state.
    queries: Value,
    /// One row each.
    keys: Value,
    values: Value,
    /// One column of factors for the state's rows, or one for them all.
    decay: Option<Value>,
    /// One number: how far the value that the key finds moves towards the new one.
    rate: Option<Value>,
}

fn linear_attention(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    // The chunks are a hint that doesn't change the result.
    n.maybe_int("chunk_size")?;
    let (tokens, ty) = (Tokens::read(b, n)?, b.scalar_type(n.input(0)?));
    let ([batch, time, heads, _, features], [.., width]) =
        (b.extents(tokens.keys)?, b.extents::<5>(tokens.values)?);
    let past = n.optional(3)?;
    let state_type = past.map_or(ty, |past| b.scalar_type(past));
    let initial = match past {
        Some(past) => b.convert(past, F32)?,
        None => b.filled(F32, &[batch, heads, features.clone(), width], 0)?,
    };
    let results = b.for_each_step(&time, &[initial], |b, now, states| {
        let state = tokens.update(b, now, states[0])?;
        let queries = b.pick(tokens.queries, 1, now)?;
        Ok([state, b.matmul(queries, state)?]
            .into_iter()
            .chain(n.wants(2).then_some(state))
            .collect())
    })?;
    let read = b.swap_axes(results[1], 0, 1)?;
    let read = b.merge_axes(read, 2..5)?;
    let scale = n.maybe_float("scale")?.filter(|&scale| scale != 0.0);
    let scaled = b.scale_by_features(read, scale, &features)?;
    let mut outputs = vec![b.convert(scaled, ty)?, b.convert(results[0], state_type)?];
    if let Some(&states) = results.get(2) {
        let states = b.swap_axes(states, 0, 1)?;
        outputs.push(b.convert(states, state_type)?);
    }
    Ok(outputs)
}

impl Tokens {
    fn read(b: &mut Builder, n: &Node) -> Result<Self> {
        let [query_heads, key_heads] =
            ["q_num_heads", "kv_num_heads"].map(|name| n.required(name, Node::count));
        let (query_heads, key_heads) = (query_heads?, key_heads?);
        let heads = Some(n.int("v_num_heads", 0)?)
            .filter(|&heads| heads != 0)
            .map_or(key_heads.into(), Dim::from);
        let rules = [
            ("gated_delta", (true, true)),
            ("linear", (false, false)),
            ("gated", (true, false)),
            ("delta", (false, true)),
        ];
        let (is_gated, is_delta) = n.choice("update_rule", &rules)?;
        // In ONNX Runtime's operator, states may share queries too, and the keys have their own count.
        let (readers, query_groups) =
            ((query_heads / key_heads).max(1), query_heads.min(key_heads));
        ensure!(
            readers * query_groups == query_heads && key_heads % query_groups == 0,
            "{query_heads} heads can't share {key_heads}"
        );
        let features = b.extent(n.input(0)?, 2)? / query_heads;
        let own_keys = b.extent(n.input(1)?, 2)? / features;
        let split = |b: &mut Builder, position: usize, own_heads: &Dim, rows: usize| {
            let x = b.convert(n.input(position)?, F32)?;
            b.extents::<3>(x)?;
            let x = b.split_axis(x, 2, own_heads)?;
            let x = b.split_axis(x, 3, rows)?;
            b.repeat_each(x, 2, &(&heads / own_heads))
        };
        let decay = is_gated.then(|| {
            let logarithms = split(b, 4, &heads, 1)?;
            let column = b.swap_axes(logarithms, 3, 4)?;
            b.exp(column)
        });
        let rate = is_delta.then(|| {
            let own_heads = b.extent(n.input(5)?, 2)?;
            split(b, 5, &own_heads, 1)
        });
        Ok(Self {
            queries: split(b, 0, &query_groups.into(), readers)?,
            keys: split(b, 1, &own_keys, 1)?,
            values: split(b, 2, &heads, 1)?,
            decay: decay.transpose()?,
            rate: rate.transpose()?,
        })
    }

    /// The state after the token at `now`.
    fn update(&self, b: &mut Builder, now: &Dim, mut state: Value) -> Result<Value> {
        let (key, mut value) = (b.pick(self.keys, 1, now)?, b.pick(self.values, 1, now)?);
        if let Some(decay) = self.decay {
            let decay = b.pick(decay, 1, now)?;
            state = b.mul(state, decay)?;
        }
        if let Some(rate) = self.rate {
            let (found, rate) = (b.matmul(key, state)?, b.pick(rate, 1, now)?);
            let miss = b.sub(value, found)?;
            value = b.mul(rate, miss)?;
        }
        let column = b.swap_axes(key, 2, 3)?;
        let written = b.mul(column, value)?;
        b.add(state, written)
    }
}
