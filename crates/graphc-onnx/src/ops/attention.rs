//! Attention and rotary embeddings.

use graphc_ir::{Band, Builder, Error, Relation, Result, Value, ensure};
use graphc_tensor::{Dim, ScalarType};

use crate::Operator;
use crate::import::{Item, Node};
use crate::registry::{many, one};

pub(super) const OPERATORS: &[Operator] = &[
    many(
        "Attention",
        "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode \
         right_window_size scale softcap softmax_precision",
        attention,
    ),
    one("FlexAttention", "prob_mod scale score_mod softmax_precision", flex_attention)
        .of("ai.onnx.preview"),
    one("RotaryEmbedding", "interleaved num_heads rotary_embedding_dim", rotary_embedding),
];

/// `x` as `[batch, heads, length, features]`. With rank 3, the attribute `name` counts its heads.
pub(super) fn by_head(b: &mut Builder, n: &Node, x: Value, name: &str) -> Result<Value> {
    match n.int(name, 0)? {
        _ if b.rank(x) == 4 => Ok(x),
        heads @ 1.. => b.split_heads(x, heads),
        _ => Err(Error::invalid(format!("`{name}` must count the heads of {}", b.descriptor(x)))),
    }
}

/// The inverse of [`by_head`] for a result like `original`.
pub(super) fn shaped_like(b: &mut Builder, x: Value, original: Value) -> Result<Value> {
    if b.rank(original) == 3 { b.merge_heads(x) } else { Ok(x) }
}

/// New keys or values after the cached ones.
pub(super) fn appended(b: &mut Builder, past: Option<Value>, new: Value) -> Result<Value> {
    past.map_or(Ok(new), |past| b.concat(&[past, new], 2))
}

/// Scores are in `f32` at least, so only `f64` is a change.
fn at_softmax_precision(b: &mut Builder, n: &Node, scores: Value) -> Result<Value> {
    let precision = n.scalar_type("softmax_precision")?.filter(|&ty| ty == ScalarType::F64);
    b.convert(scores, precision.unwrap_or(b.scalar_type(scores)))
}

fn attention(b: &mut Builder, n: &Node) -> Result<Vec<Value>> {
    let original = n.input(0)?;
    let queries = by_head(b, n, original, "q_num_heads")?;
    let [keys, values] = [(1, 4), (2, 5)].map(|(new, past)| {
        let new = by_head(b, n, n.input(new)?, "kv_num_heads")?;
        appended(b, n.optional(past)?, new)
    });
    let (keys, values) = (keys?, values?);
    let scores = b.attention_scores(queries, keys, n.maybe_float("scale")?)?;
    let capped = b.soft_cap(scores, n.float("softcap", 0.0)?)?;
    let masked = masked(b, n, capped)?;
    let masked = at_softmax_precision(b, n, masked)?;
    let weights = b.attention_weights(masked)?;
    let attended = b.weigh_values(weights, values)?;
    // ONNX's reference and its function body both give the capped scores in mode 0 too.
    let (stages, mode) = ([capped, capped, masked, weights], n.int("qk_matmul_output_mode", 0)?);
    ensure!((0..4).contains(&mode), "`qk_matmul_output_mode` can't be {mode}");
    let ty = b.scalar_type(original);
    let y = shaped_like(b, attended, original)?;
    Ok(vec![b.convert(y, ty)?, keys, values, b.convert(stages[mode as usize], ty)?])
}

/// Applies the node's mask, its lengths and its band.
fn masked(b: &mut Builder, n: &Node, mut scores: Value) -> Result<Value> {
    let [.., queries, keys] = b.extents::<4>(scores)?;
    if let Some(mask) = n.optional(3)? {
        let is_bool = b.scalar_type(mask) == ScalarType::Bool;
        let (last, never) = (
            b.axis(mask, -1)?,
            b.scalar_like(mask, if is_bool { 0.0 } else { f64::NEG_INFINITY })?,
        );
        // Since opset 24 a short mask hides the last keys. Before, it could only broadcast.
        let missing = if n.opset < 24 && b.extent(mask, last)? == 1 {
            Dim::ZERO
        } else {
            keys - b.extent(mask, last)?
        };
        let mask = b.pad_axis(mask, last, (Dim::ZERO, missing), never)?;
        scores = b.mask_scores(scores, mask)?;
    }
    let cached = n.optional(4)?.map(|past| b.extent(past, 2)).transpose()?;
    let mut offset = b.size(ScalarType::I64, &cached.unwrap_or_default())?;
    if let Some(lengths) = n.optional(6)? {
        let (is_valid, queries) =
            (b.keys_within(scores, lengths)?, b.size(ScalarType::I64, &queries)?);
        (scores, offset) = (b.mask_scores(scores, is_valid)?, b.sub(lengths, queries)?);
    }
    let [before, after] = ["left_window_size", "right_window_size"]
        .map(|name| n.int(name, -1).map(|size| usize::try_from(size).ok()));
    let after = n.flag("is_causal", false)?.then_some(0).or(after?);
    b.mask_band(scores, offset, Band { before: before?, after })
}

fn flex_attention(b: &mut Builder, n: &Node) -> Result<Value> {
    let modified = |b: &mut Builder, name: &str, x: Value| {
        let Some(graph) = n.graph(name)? else { return Ok(x) };
        let ty = b.scalar_type(x);
        let argument = b.convert(x, n.scalar_type("softmax_precision")?.unwrap_or(ty))?;
        let results = Item::tensors(&n.inline(b, graph, &[argument.into()], None)?)?;
        ensure!(results.len() == 1, "`{name}` must give one result");
        b.convert(results[0], ty)
    };
    let [queries, keys, values] = n.first()?;
    let scores = b.attention_scores(queries, keys, n.maybe_float("scale")?)?;
    let scores = at_softmax_precision(b, n, scores)?;
    let scores = modified(b, "score_mod", scores)?;
    let weights = b.softmax(scores, 3)?;
    let weights = modified(b, "prob_mod", weights)?;
    b.weigh_values(weights, values)
}

fn rotary_embedding(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, cos, sin] = n.first()?;
    let heads = by_head(b, n, x, "num_heads")?;
    let turned = rotate(b, n, heads, [cos, sin], n.optional(3)?)?;
    shaped_like(b, turned, x)
}

/// Turns `heads` by the rows of the two tables that `positions` name, or by all of them.
fn rotate(
    b: &mut Builder,
    n: &Node,
    heads: Value,
    tables: [Value; 2],
    positions: Option<Value>,
) -> Result<Value> {
    let [cos, sin] =
        tables.map(|table| positions.map_or(Ok(table), |rows| b.gather(table, 0, &[rows])));
    let (cos, sin) = (cos?, sin?);
    let turning = match n.int("rotary_embedding_dim", 0)? {
        0 => b.extent(heads, 3)?,
        stated => stated.into(),
    };
    let why = format!("{} doesn't turn {turning} features", b.descriptor(cos));
    b.require(b.extent(cos, 2)? * 2, Relation::Equal, turning, &why)?;
    b.rotate_features(heads, [cos, sin], n.flag("interleaved", false)?)
}
