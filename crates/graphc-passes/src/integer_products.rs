//! Takes a product of two dequantised arrays in integers, and scales its result instead:
//! `Σ (a·s)(w·t) = (Σ a·w)·s·t`. The sum is exact, and four times as quick on bytes.

use graphc_ir::{Builder, Graph, MapFn, Node, NodeId, Op, Result, Rule, Value, rewrite};
use graphc_tensor::{Dim, Number, ScalarType};

use crate::layout::{aligned, is_small_integer};
use crate::padding::zero_padding;

/// The longest sum of products of two differences of bytes that can't overflow an `i32`.
const LONGEST_SUM: i64 = i32::MAX as i64 / (383 * 383);

/// Rewrites each product of dequantised operands, and returns `None` if there is none.
pub fn integer_products(graph: &Graph) -> Result<Option<Graph>> {
    let any = graph.nodes().any(|(_, node)| product(graph, &node.op, &node.operands).is_some());
    any.then(|| rewrite(graph, Builder::folding(), Default::default(), &mut IntegerProducts))
        .transpose()
}

/// An operand that is `pad(integers * scale)`.
pub(crate) struct Scaled {
    pub(crate) integers: Value,
    pub(crate) scale: Value,
    pub(crate) padding: Option<Vec<(Dim, Dim)>>,
}

struct IntegerProducts;

impl Rule for IntegerProducts {
    fn node(
        &mut self,
        b: &mut Builder,
        _: (&Graph, NodeId),
        op: Op,
        given: &[Value],
    ) -> Result<Vec<Value>> {
        let Some((op, [mut left, mut right])) = product(b.graph(), &op, given) else {
            return b.add_node(op, given);
        };
        let scales = match &op {
            Op::Contraction(labels) => [
                aligned(b, left.scale, &labels.left, &labels.output)?,
                aligned(b, right.scale, &labels.right, &labels.output)?,
            ],
            _ => {
                let mut channels = vec![Dim::ONE; b.rank(given[1]) - 1];
                channels[0] = b.descriptor(right.scale).count();
                [b.reshape(left.scale, &[])?, b.reshape(right.scale, &channels)?]
            }
        };
        if matches!(op, Op::Convolution(_)) {
            fill_words(b, &mut left, &mut right)?;
        }
        let integers = [left.unscaled(b)?, right.unscaled(b)?];
        let sum = b.node(op, &integers)?;
        let (sum, scale) = (b.cast(sum, ScalarType::F32)?, b.mul(scales[0], scales[1])?);
        Ok(vec![b.mul(sum, scale)?])
    }
}

/// Adds channels of zeros up to a multiple of four, as the three of a photograph need.
fn fill_words(b: &mut Builder, image: &mut Scaled, weights: &mut Scaled) -> Result<()> {
    let channels = b.extent(weights.integers, 1)?;
    let missing = (Dim::ZERO, channels.div_ceil(4) * 4 - channels);
    if missing.1 != 0 {
        let zero = b.scalar_like(weights.integers, 0)?;
        weights.integers = b.pad_axis(weights.integers, 1, missing.clone(), zero)?;
        let none = vec![(Dim::ZERO, Dim::ZERO); b.rank(image.integers)];
        let own = &mut image.padding.get_or_insert(none)[1];
        own.1 = &own.1 + missing.1;
    }
    Ok(())
}

impl Scaled {
    fn unscaled(&self, b: &mut Builder) -> Result<Value> {
        let (integers, zero) =
            (b.cast(self.integers, ScalarType::I32)?, b.scalar(ScalarType::I32, 0)?);
        self.padding.as_ref().map_or(Ok(integers), |amounts| b.pad(integers, amounts, zero))
    }
}

/// The node as a product of dequantised operands, if it is one. A contraction's labels take over the
/// transpositions of its operands.
fn product(graph: &Graph, op: &Op, given: &[Value]) -> Option<(Op, [Scaled; 2])> {
    let Op::Contraction(labels) = op else {
        return operands(graph, op, given).map(|operands| (op.clone(), operands));
    };
    let (mut labels, mut sources) = (labels.clone(), [given[0], given[1]]);
    for (own, source) in [&mut labels.left, &mut labels.right].into_iter().zip(&mut sources) {
        if let Node { op: Op::Transpose(order), operands, .. } = graph.producer(*source) {
            order.iter().zip(own.clone()).for_each(|(&axis, label)| own[axis] = label);
            *source = operands[0];
        }
    }
    let op = Op::Contraction(labels);
    operands(graph, &op, &sources).map(|operands| (op, operands))
}

/// The operands of a product, if both are dequantised and its sum runs through whole words.
fn operands(graph: &Graph, op: &Op, given: &[Value]) -> Option<[Scaled; 2]> {
    // The axes along which each operand's scale may change.
    let (free, depth): ([Vec<usize>; 2], Dim) = match op {
        Op::Contraction(labels) => {
            let axes = |own: &[usize], kept| {
                (0..own.len())
                    .filter(|&axis| labels.output.contains(&own[axis]) == kept)
                    .collect::<Vec<_>>()
            };
            let [summed] = axes(&labels.left, false)[..] else { return None };
            let facing = axes(&labels.right, false);
            let is_shared = facing.iter().map(|&axis| labels.right[axis]).eq([labels.left[summed]]);
            let depth = graph.shape(given[0])[summed].clone();
            is_shared.then_some(([axes(&labels.left, true), axes(&labels.right, true)], depth))?
        }
        // With fewer than three channels, most of each word would be filling.
        Op::Convolution(convolution)
            if convolution.groups == 1 && graph.shape(given[1])[1].as_size() >= Some(3) =>
        {
            let shape = graph.shape(given[1]);
            ([vec![], vec![0]], shape[1].div_ceil(4) * 4 * shape[2..].iter().product::<Dim>())
        }
        _ => return None,
    };
    let suits = &depth % 4 == 0 && depth.bounds().1 <= LONGEST_SUM;
    suits.then_some([scaled(graph, given[0], &free[0])?, scaled(graph, given[1], &free[1])?])
}

/// The parts of `x`, if it is dequantised with a constant scale that changes only along the `free` axes.
pub(crate) fn scaled(graph: &Graph, x: Value, free: &[usize]) -> Option<Scaled> {
    if let Some((inside, amounts)) = zero_padding(graph, x) {
        let inside = scaled(graph, inside, &[]).filter(|inside| inside.padding.is_none())?;
        return Some(Scaled { padding: Some(amounts.to_vec()), ..inside });
    }
    let node = graph.producer(x);
    let (Op::Map(MapFn::Mul), &[floats, scale]) = (&node.op, &node.operands[..]) else {
        return None;
    };
    let cast = graph.producer(floats);
    let integers =
        *cast.operands.first().filter(|_| cast.op == Op::Map(MapFn::Cast(ScalarType::F32)))?;
    let is_small = matches!(graph.scalar_type(integers), ScalarType::U8 | ScalarType::I8)
        || graph.scalar_type(integers) == ScalarType::I32 && is_small_integer(graph, integers);
    // The product of two such scales is a normal number.
    let is_ordinary = |number: Number| (1e-18..1e18).contains(&number.to_f64().abs());
    let first_axis = graph.shape(x).len() - graph.shape(scale).len();
    let mut sizes = (first_axis..).zip(graph.shape(scale));
    let suits = is_small
        && graph.shape(integers) == graph.shape(x)
        && sizes.all(|(axis, size)| *size == 1 || free.contains(&axis))
        && graph.constant(scale)?.numbers().all(is_ordinary);
    suits.then_some(Scaled { integers, scale, padding: None })
}
