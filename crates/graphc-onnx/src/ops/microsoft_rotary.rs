//! ONNX Runtime's rotary embeddings, by one position for each token or by three.

use graphc_ir::{Builder, MapFn, Relation, Result, Value, ensure};
use graphc_tensor::Dim;
use graphc_tensor::ScalarType::I32;

use super::attention::{by_head, shaped_like};
use super::microsoft_attention::is_on;
use super::scalar;
use crate::Operator;
use crate::import::Node;
use crate::registry::{MICROSOFT, one};

pub(super) const OPERATORS: &[Operator] = &[
    one(
        "MRotaryEmbedding",
        "interleaved is_packed_batching mrope_layout=0|1 mrope_section num_heads \
         rotary_embedding_dim scale",
        rotary_embedding,
    )
    .of(MICROSOFT),
    one(
        "RotaryEmbedding",
        "interleaved is_packed_batching num_heads rotary_embedding_dim scale",
        rotary_embedding,
    )
    .of(MICROSOFT),
];

fn rotary_embedding(b: &mut Builder, n: &Node) -> Result<Value> {
    // The CPU kernel's results don't depend on it.
    n.ignore("is_packed_batching");
    let [x, mut positions, cos, sin] = n.first()?;
    let heads = match n.int("num_heads", 0)? {
        0 if b.rank(x) == 3 => b.split_heads(x, b.extent(x, 2)? / (b.extent(cos, 1)? * 2))?,
        _ => by_head(b, n, x, "num_heads")?,
    };
    let [.., length, features] = b.extents::<4>(heads)?;
    if b.rank(positions) < 2 {
        let first = scalar(b, positions)?;
        let steps = b.positions(b.scalar_type(first), &[Dim::ONE, length], 1)?;
        positions = b.add(first, steps)?;
    }
    let turning = Some(n.int("rotary_embedding_dim", 0)?).filter(|&stated| stated != 0);
    let turning = turning.map_or(features, Dim::from);
    let (pairs, why) =
        (&turning / 2, format!("{} can't turn {turning} features", b.descriptor(cos)));
    b.require(&pairs * 2, Relation::Equal, turning, &why)?;
    b.require(pairs.clone(), Relation::AtMost, b.extent(cos, 1)?, &why)?;
    // Tables may be as wide as half a head though fewer features turn. The kernel then still takes
    // their elements as rows of `pairs`.
    let streams =
        n.ints("mrope_section")?.map(|sections| streams(b, n, &sections, &pairs)).transpose()?;
    let [cos, sin] = [cos, sin].map(|table| {
        let (rows, flat) = (b.extent(table, 0)?, b.merge_axes(table, 0..2)?);
        let used = b.slice(flat, 0, 0, &rows * &pairs)?;
        let narrow = b.reshape(used, &[rows, pairs.clone()])?;
        let Some(streams) = streams else { return b.gather(narrow, 0, &[positions]) };
        let by_token = b.transpose(positions, &[1, 2, 0])?;
        let (rows, columns) = (b.gather(by_token, 2, &[streams])?, b.iota(I32, &pairs)?);
        b.gather(narrow, 0, &[rows, columns])
    });
    // Only the kernel with three positions applies the scale.
    let scale = Some(n.float("scale", 1.0)?).filter(|_| streams.is_some());
    let [cos, sin] = [cos?, sin?].map(|table| scale.map_or(Ok(table), |by| b.scale(table, by)));
    let turned = b.rotate_features(heads, [cos?, sin?], is_on(n, "interleaved")?)?;
    shaped_like(b, turned, x)
}

/// For each pair of features, which of a token's three positions turns it: its time, row or column.
fn streams(b: &mut Builder, n: &Node, sections: &[i64], pairs: &Dim) -> Result<Value> {
    let count = n.fixed(b, pairs)? as i64;
    let fits = sections.len() == 3
        && sections.iter().all(|size| (0..=count).contains(size))
        && sections.iter().sum::<i64>() == count;
    ensure!(fits, "`mrope_section` is {sections:?}, and not three parts of {count}");
    let (pair, mut stream) = (b.iota(I32, pairs)?, b.scalar(I32, 0)?);
    for (own, start) in [(1, sections[0]), (2, sections[0] + sections[1])] {
        let is_own = if n.flag("mrope_layout", false)? {
            let turn = b.map_with(MapFn::Rem, pair, 3)?;
            let is_turn = b.map_with(MapFn::Eq, turn, own)?;
            let is_early = b.map_with(MapFn::Lt, pair, 3 * sections[own as usize])?;
            b.map(MapFn::And, &[is_turn, is_early])?
        } else {
            let start = b.scalar(I32, start)?;
            b.map(MapFn::Le, &[start, pair])?
        };
        let own = b.scalar(I32, own)?;
        stream = b.select(is_own, own, stream)?;
    }
    Ok(stream)
}
