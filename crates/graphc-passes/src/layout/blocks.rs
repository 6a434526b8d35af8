//! Products of operands that are quantised in blocks along the sum, taken in integers:
//! `Σ (a·s)((w - z)·t) = Σ over blocks of (Σ a·w - z·Σ a)·s·t`.
//!
//! The weights keep the words that their file has. One step of the tile's sum is a [`Dots`] of a
//! block, or of a part of a long one.

use graphc_ir::{Builder, Combine, Constant, Contraction, Dots, Graph, MapFn, Op, Result, Value};
use graphc_schedule::block_plan;
use graphc_tensor::ScalarType::{F32, I8, I32, U8};
use graphc_tensor::{Dim, InterleaveLayout, Layout, ScalarType};

use super::Chooser;

/// The most terms in one step. More would overflow the 16-bit sums of CPUs without VNNI.
const MOST_TERMS: usize = 32;

/// An operand that is `reshape(f32(integers) * scales)`, where the last axis of `integers` is a block.
struct Blocks {
    integers: Value,
    scales: Value,
}

/// Integers that are `codes - zero_points`, of which the codes are a constant's bytes.
struct Codes {
    bytes: Constant,
    bits: usize,
    zero_points: Option<Value>,
}

/// The rows of a product as [`Dots`] reads them.
struct Rows {
    /// Each is `[.., 1, blocks, steps]`, where the 1 faces the columns.
    words: Vec<Value>,
    /// Minus the sum of each step's bytes.
    negated_sums: Value,
    scales: Value,
}

impl Chooser {
    /// The product `x · weightsᵀ` in integers, if both are quantised in the same blocks.
    pub(super) fn in_blocks(
        &mut self,
        b: &mut Builder,
        labels: &Contraction,
        operands: [Value; 2],
    ) -> Result<Option<Value>> {
        let Some((x, weights, codes, dots)) =
            recognised(b.graph(), labels, operands).filter(|_| self.target.has_integer_dots())
        else {
            return Ok(None);
        };
        // Products with the same input share its words.
        let rows = b.sharing(|b| rows_in_words(b, &x, dots))?;
        let shape = b.shape(weights.integers);
        let steps = [shape[0].clone(), shape[1].clone(), &shape[2] / usize::from(dots.terms)];
        let count = codes.bytes.data().len() / 4;
        let words = b.constant(Constant::new(I32, [count], codes.bytes.data().clone())?)?;
        let words = b.reshape(words, &[&steps[..], &[dots.code_words().into()]].concat())?;
        let words = self.in_panels(b, words, I32)?;

        let first = match codes.zero_points {
            None => b.scalar(I32, 0)?,
            Some(same) if b.rank(same) == 0 => b.sharing(|b| {
                let term = b.mul(rows.negated_sums, same)?;
                stored(b, term)
            })?,
            Some(each) => {
                let sums = b.sharing(|b| stored(b, rows.negated_sums))?;
                let each = self.in_panels(b, each, U8)?;
                b.mul(sums, each)?
            }
        };
        let mut all = [&[first], &rows.words[..]].concat();
        for word in 0..dots.code_words() {
            all.push(b.pick(words, 3, word)?);
        }
        let sums = b.map(MapFn::Dots(dots), &all)?;
        let narrow = self.exact_type(b.graph(), weights.scales).unwrap_or(F32);
        let (sums, scales) = (b.cast(sums, F32)?, self.in_panels(b, weights.scales, narrow)?);
        let scales = b.mul(rows.scales, scales)?;
        let (terms, rank) = (b.mul(sums, scales)?, b.rank(sums));
        let total = b.reduce(Combine::Sum, terms, &[rank - 2, rank - 1])?;
        b.set_plan(total, block_plan(self.target));
        b.squeeze(total, &[rank - 2, rank - 1]).map(Some)
    }

    /// `x`, whose first axis is the columns, stored as `ty` in panels one vector wide.
    fn in_panels(&self, b: &mut Builder, x: Value, ty: ScalarType) -> Result<Value> {
        let interleave = Some(InterleaveLayout { dimension: 0, factor: self.target.lanes });
        let (layout, narrow) =
            (Layout { interleave, ..Layout::row_major(b.rank(x)) }, b.cast(x, ty)?);
        let packed = b.node(Op::Relayout(layout), &[narrow])?;
        b.cast(packed, b.scalar_type(x))
    }
}

/// Puts each byte of `x` in the word and at the place where its code lies among the weights.
fn rows_in_words(b: &mut Builder, x: &Blocks, dots: Dots) -> Result<Rows> {
    let (mut shape, terms) = (b.shape(x.integers), usize::from(dots.terms));
    let (last, places) = (shape.len() - 1, dots.codes_per_byte());
    shape[last] = &shape[last] / terms;
    let per_step = |more: &[usize]| -> Vec<Dim> {
        shape.iter().cloned().chain(more.iter().map(Dim::from)).collect()
    };
    let bytes = b.reshape(x.integers, &per_step(&[terms / places, places]))?;
    let bytes = b.swap_axes(bytes, last + 1, last + 2)?;
    let bytes = stored(b, bytes)?;

    let wide = b.cast(bytes, I32)?;
    let sums = b.reduce(Combine::Sum, wide, &[last + 1, last + 2])?;
    let sums = b.reshape(sums, &shape)?;
    let negated_sums = b.neg(sums)?;

    let quads = b.reshape(bytes, &per_step(&[dots.words(), 4]))?;
    let words = joined_bytes(b, quads)?;
    let mut facing_columns = |x| b.unsqueeze(x, &[last - 1]);
    let (words, negated_sums) = (facing_columns(words)?, facing_columns(negated_sums)?);
    let scales = facing_columns(x.scales)?;
    let (words, scales) = (stored(b, words)?, stored(b, scales)?);
    let position = |word: usize| word % places * dots.code_words() + word / places;
    let words = (0..dots.words()).map(|word| b.pick(words, last + 2, position(word)));
    Ok(Rows { words: words.collect::<Result<_>>()?, negated_sums, scales })
}

/// A tile computes every map down to a stored array.
fn stored(b: &mut Builder, x: Value) -> Result<Value> {
    let op = Op::Relayout(Layout::row_major(b.rank(x)));
    b.node(op, &[x])
}

/// The `i32` words whose four bytes lie along the last axis of `quads`.
fn joined_bytes(b: &mut Builder, quads: Value) -> Result<Value> {
    let [first, others @ ..] = [0, 1, 2, 3].map(|place| {
        let byte = b.pick(quads, b.rank(quads) - 1, place)?;
        let byte = b.map(MapFn::Bitcast(U8), &[byte])?;
        b.cast(byte, I32)
    });
    others.into_iter().zip([8, 16, 24]).try_fold(first?, |word, (byte, shift)| {
        let shifted = b.map_with(MapFn::Shl, byte?, shift)?;
        b.map(MapFn::Or, &[word, shifted])
    })
}

fn recognised(
    graph: &Graph,
    labels: &Contraction,
    operands: [Value; 2],
) -> Option<(Blocks, Blocks, Codes, Dots)> {
    let ((depth, rows), [column, facing]) = (labels.left.split_last()?, &labels.right[..]) else {
        return None;
    };
    let is_projection = depth == facing && labels.output.split_last() == Some((column, rows));
    let (x, weights) = (blocks(graph, operands[0])?, blocks(graph, operands[1])?);
    let (codes, shape) = (codes(graph, weights.integers)?, graph.shape(weights.integers));
    let block = shape[2].as_size()?;
    let terms = block.min(MOST_TERMS);
    let suits = is_projection
        && graph.scalar_type(x.integers) == I8
        && graph.shape(x.integers).ends_with(&shape[1..])
        && graph.producer(operands[1]).is_invariant
        && codes.zero_points.is_none_or(|points| is_zero_point(graph, points, weights.scales))
        && [16, 32].contains(&terms)
        && block.is_multiple_of(terms);
    let dots = Dots { terms: terms as u8, bits: codes.bits as u8 };
    suits.then_some((x, weights, codes, dots))
}

fn blocks(graph: &Graph, x: Value) -> Option<Blocks> {
    let [product] = operands(graph, x, |op| matches!(op, Op::Reshape(_)))?;
    let [floats, scales] = operands(graph, product, |op| *op == Op::Map(MapFn::Mul))?;
    let [integers] = operands(graph, floats, |op| *op == Op::Map(MapFn::Cast(F32)))?;
    let (whole, (_, leading)) = (graph.shape(x), graph.shape(integers).split_last()?);
    let suits = leading.len() == whole.len()
        && leading.starts_with(whole.split_last()?.1)
        && graph.shape(scales) == [leading, &[Dim::ONE]].concat();
    suits.then_some(Blocks { integers, scales })
}

/// Reads back what [`narrow`](crate::narrow()) has made of a constant of small unsigned integers.
fn codes(graph: &Graph, integers: Value) -> Option<Codes> {
    let is = |function| move |op: &Op| *op == Op::Map(function);
    let difference = operands(graph, integers, is(MapFn::Sub));
    let codes = difference.map_or(integers, |[codes, _]| codes);
    let (mut bytes, mut bits) = (unchanged_from(graph, codes), 8);
    if let Some([shifted, mask]) = operands(graph, bytes, is(MapFn::And)) {
        let [packed, shifts] = operands(graph, shifted, is(MapFn::Shr))?;
        let mask = graph.constant(mask)?.only_number()?.to_i64();
        bits = [2, 4].into_iter().find(|bits| mask + 1 == 1 << bits)?;
        let shifts = graph.constant(shifts).filter(|shifts| shifts.descriptor().rank() == 1)?;
        let is_unpacking = shifts.numbers().map(|x| x.to_i64()).eq((0..8).step_by(bits))
            && graph.shape(packed).last() == Some(&Dim::ONE);
        bytes = is_unpacking.then(|| unchanged_from(graph, packed))?;
    }
    let bytes = graph.constant(bytes).filter(|bytes| bytes.scalar_type() == U8)?.clone();
    let is_whole = graph.shape(codes) == graph.shape(integers);
    is_whole.then_some(Codes { bytes, bits, zero_points: difference.map(|[_, points]| points) })
}

/// Whether `points` is one number, or a byte for each of the `scales`.
fn is_zero_point(graph: &Graph, points: Value, scales: Value) -> bool {
    let is_byte = |number: graphc_tensor::Number| (0..256).contains(&number.to_i64());
    let are_bytes = match (graph.constant(points), &graph.producer(points).op) {
        (Some(constant), _) => constant.numbers().all(is_byte),
        (_, Op::Map(MapFn::Cast(I32))) => {
            graph.scalar_type(graph.producer(points).operands[0]) == U8
        }
        _ => false,
    };
    are_bytes && (graph.shape(points).is_empty() || graph.shape(points) == graph.shape(scales))
}

/// What `x` comes from by reshapes and by casts that keep a byte.
fn unchanged_from(graph: &Graph, mut x: Value) -> Value {
    let keeps = |op: &Op| matches!(op, Op::Reshape(_) | Op::Map(MapFn::Cast(U8 | I32)));
    while let Some([source]) = operands(graph, x, keeps) {
        x = source;
    }
    x
}

fn operands<const N: usize>(
    graph: &Graph,
    x: Value,
    is_wanted: impl Fn(&Op) -> bool,
) -> Option<[Value; N]> {
    let node = graph.producer(x);
    node.operands[..].try_into().ok().filter(|_| is_wanted(&node.op))
}
