//! Winograd's form: a convolution in a half to a quarter of the multiplications.
//!
//! Each tile of the image and each kernel are taken to a few points, where the convolution is one
//! matrix product for each point, and the results are taken back. All of these are contractions.
//! They lie in one arm of a branch, whose other arm is the direct convolution: see [`guard`].

mod guard;
mod line;
mod square;
mod transforms;

use graphc_ir::{
    Builder, Constant, Contraction, Convolution, Graph, MapFn, NodeId, Op, Result, Rule, Value,
    rewrite,
};
use graphc_schedule::Target;
use graphc_tensor::{Dim, ScalarType};

use self::line::Line;
use self::square::Square;
use self::transforms::{Form, Matrix};

/// With fewer tiles, reading the larger weights takes longer than the arithmetic that is saved.
const FEWEST_TILES: usize = 16;

/// This many weights come from memory in Winograd's form, so a run with under half of those tiles takes
/// the direct one. It can't be known before if the image's size is symbolic.
const UNCACHED_WEIGHTS: usize = 512 << 10;

/// Rewrites the convolutions for which it pays, and returns `None` if there are none.
pub fn winograd(graph: &Graph, target: Target) -> Result<Option<Graph>> {
    let any = graph.nodes().any(|(id, _)| choice(graph, id, target).is_some());
    any.then(|| rewrite(graph, Builder::new(), Default::default(), &mut Winograd(target)))
        .transpose()
}

enum Choice {
    Line(Line),
    Square(Square),
}

fn choice(graph: &Graph, id: NodeId, target: Target) -> Option<Choice> {
    let node = graph.node(id);
    let Op::Convolution(convolution) = &node.op else { return None };
    let (weights, result) = (node.operands[1], node.results[0].shape());
    let is_plain = convolution.strides.iter().all(|&stride| stride == 1)
        && convolution.groups == 1
        && graph.scalar_type(weights) == ScalarType::F32
        && graph.producer(weights).is_invariant;
    let weights = graph.descriptor(weights).fixed_shape().filter(|_| is_plain)?;
    let (weights, dilations) = (weights.dimensions(), &convolution.dilations[..]);
    let line = || Line::if_it_pays(weights, dilations, result).map(Choice::Line);
    Square::if_it_pays(weights, dilations, result, target).map(Choice::Square).or_else(line)
}

struct Winograd(Target);

impl Rule for Winograd {
    fn node(
        &mut self,
        b: &mut Builder,
        (old, id): (&Graph, NodeId),
        op: Op,
        operands: &[Value],
    ) -> Result<Vec<Value>> {
        let Some(choice) = choice(old, id, self.0) else { return b.add_node(op, operands) };
        let (image, weights, shape) = (operands[0], operands[1], old.shape(id.result(0)));
        Ok(vec![match choice {
            Choice::Line(line) => line.convolve(b, image, weights, shape)?,
            Choice::Square(square) => square.convolve(b, image, weights, shape)?,
        }])
    }
}

/// The result of `fast` if it is accurate, as `suits` says of each element, and else that of `direct`.
/// A tile has this many `results`.
fn either(
    b: &mut Builder,
    (suits, weights): (Value, Value),
    results: usize,
    fast: impl FnOnce(&mut Builder) -> Result<Value>,
    direct: impl FnOnce(&mut Builder) -> Result<Value>,
) -> Result<Value> {
    let (image_suits, weights_suit) = (guard::all(b, suits)?, guard::suits_weights(b, weights)?);
    let mut is_accurate = b.and(image_suits, weights_suit)?;
    if may_have_too_few_tiles(b, suits, weights) {
        let count = b.size(ScalarType::I32, &b.descriptor(suits).count())?;
        let least = b.scalar(ScalarType::I32, (FEWEST_TILES / 2 * results) as i64)?;
        let pays = b.map(MapFn::Le, &[least, count])?;
        is_accurate = b.and(is_accurate, pays)?;
    }
    let fast = b.body(|b| fast(b).map(|y| vec![y]))?;
    let direct = b.body(|b| direct(b).map(|y| vec![y]))?;
    Ok(b.branch(is_accurate, fast, direct)?[0])
}

/// Whether only a run can tell if `image` has enough tiles for weights that come from memory.
fn may_have_too_few_tiles(b: &Builder, image: Value, weights: Value) -> bool {
    b.descriptor(image).fixed_shape().is_none()
        && b.descriptor(weights).count().as_size() >= Some(UNCACHED_WEIGHTS)
}

/// A convolution with these dilations, no stride and one group.
fn convolve(b: &mut Builder, operands: [Value; 2], dilations: &[usize]) -> Result<Value> {
    let (strides, dilations) = (vec![1; dilations.len()], dilations.into());
    b.node(Op::Convolution(Convolution { strides, dilations, groups: 1 }), &operands)
}

/// `x` with zeros at the end of these axes, up to these sizes. It is padded only once.
fn extended(b: &mut Builder, x: Value, sizes: &[(usize, Dim)]) -> Result<Value> {
    let (node, shape) = (b.graph().producer(x).clone(), b.shape(x));
    if sizes.iter().all(|(axis, size)| shape[*axis] == *size) {
        return Ok(x);
    }
    let fill = node.operands.get(1).and_then(|&fill| b.known_constant(fill)?.only_number());
    let (inside, mut amounts) = match node.op {
        Op::Pad(amounts) if fill.is_some_and(|fill| fill.to_f64() == 0.0) => {
            (node.operands[0], amounts)
        }
        _ => (x, vec![(Dim::ZERO, Dim::ZERO); shape.len()]),
    };
    for (axis, size) in sizes {
        amounts[*axis].1 = &amounts[*axis].1 + size - &shape[*axis];
    }
    let zero = b.scalar_like(x, 0)?;
    b.pad(inside, &amounts, zero)
}

/// The inputs of each tile along `axis`, as a new last axis.
fn tiles(b: &mut Builder, x: Value, axis: usize, form: Form) -> Result<Value> {
    b.node(Op::Window { axis, size: form.points().into(), stride: form.results, dilation: 1 }, &[x])
}

fn matrix(b: &mut Builder, rows: Matrix) -> Result<Value> {
    b.constant(Constant::from_numbers(ScalarType::F32, [rows.len(), rows[0].len()], rows.concat())?)
}

fn contract(
    b: &mut Builder,
    left: (Value, &str),
    right: (Value, &str),
    output: &str,
) -> Result<Value> {
    let labels = |letters: &str| letters.bytes().map(|letter| usize::from(letter - b'a')).collect();
    b.contract(
        left.0,
        right.0,
        Contraction { left: labels(left.1), right: labels(right.1), output: labels(output) },
    )
}
