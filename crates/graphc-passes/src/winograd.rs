//! Winograd's F(4×4, 3×3): a 3×3 convolution in a quarter of the multiplications.
//!
//! Each 6×6 tile of the image and each kernel are taken to 36 points, where the convolution is 36
//! independent matrix products, and the results are taken back. All of these are contractions.

use graphc_ir::{Builder, Constant, Contraction, Graph, NodeId, Op, Result, Rule, Value, rewrite};
use graphc_tensor::{Dim, ScalarType};

/// The results along one side of a tile, and the inputs that they need.
const OUTPUTS: usize = 4;
const POINTS: usize = 6;

/// The transforms for the points 0, 1, -1, 2, -2 and infinity.
const FROM_IMAGE: [[f64; POINTS]; POINTS] = [
    [4.0, 0.0, -5.0, 0.0, 1.0, 0.0],
    [0.0, -4.0, -4.0, 1.0, 1.0, 0.0],
    [0.0, 4.0, -4.0, -1.0, 1.0, 0.0],
    [0.0, -2.0, -1.0, 2.0, 1.0, 0.0],
    [0.0, 2.0, -1.0, -2.0, 1.0, 0.0],
    [0.0, 4.0, 0.0, -5.0, 0.0, 1.0],
];
const FROM_KERNEL: [[f64; 3]; POINTS] = [
    [1.0 / 4.0, 0.0, 0.0],
    [-1.0 / 6.0, -1.0 / 6.0, -1.0 / 6.0],
    [-1.0 / 6.0, 1.0 / 6.0, -1.0 / 6.0],
    [1.0 / 24.0, 1.0 / 12.0, 1.0 / 6.0],
    [1.0 / 24.0, -1.0 / 12.0, 1.0 / 6.0],
    [0.0, 0.0, 1.0],
];
const TO_RESULT: [[f64; POINTS]; OUTPUTS] = [
    [1.0, 1.0, 1.0, 1.0, 1.0, 0.0],
    [0.0, 1.0, -1.0, 2.0, -2.0, 0.0],
    [0.0, 1.0, 1.0, 4.0, 4.0, 0.0],
    [0.0, 1.0, -1.0, 8.0, -8.0, 1.0],
];

/// With fewer tiles, reading four times the weights takes longer than the arithmetic that is saved.
const FEWEST_TILES: usize = 16;

/// The channels on both sides that pay for the transforms: while the transformed image stays in the
/// cache, as it does up to `CACHED_ELEMENTS` in and out together, and once it doesn't.
const FEWEST_CHANNELS: [usize; 2] = [64, 128];
const CACHED_ELEMENTS: usize = 512 << 10;

/// Rewrites the convolutions for which it pays, and returns `None` if there are none. An infinity
/// in the image may then turn its whole tile into NaN.
pub fn winograd(graph: &Graph) -> Result<Option<Graph>> {
    let any = graph.nodes().any(|(id, _)| pays(graph, id));
    any.then(|| rewrite(graph, Builder::new(), Default::default(), &mut Winograd)).transpose()
}

fn pays(graph: &Graph, id: NodeId) -> bool {
    let node = graph.node(id);
    let Op::Convolution(convolution) = &node.op else { return false };
    let weights = node.operands[1];
    let is_plain = (&convolution.strides[..], &convolution.dilations[..], convolution.groups)
        == (&[1, 1], &[1, 1], 1)
        && graph.scalar_type(weights) == ScalarType::F32
        && graph.producer(weights).is_invariant;
    let sizes = graph.shape(weights).iter().chain(&node.results[0].shape()[2..]).map(Dim::as_size);
    let Some(&[outputs, inputs, 3, 3, height, width]) =
        sizes.collect::<Option<Vec<_>>>().as_deref()
    else {
        return false;
    };
    let is_cached = height * width * (inputs + outputs) <= CACHED_ELEMENTS;
    is_plain
        && height.min(width) >= OUTPUTS
        && height.div_ceil(OUTPUTS) * width.div_ceil(OUTPUTS) >= FEWEST_TILES
        && inputs.min(outputs) >= FEWEST_CHANNELS[usize::from(!is_cached)]
}

struct Winograd;

impl Rule for Winograd {
    fn node(
        &mut self,
        b: &mut Builder,
        (old, id): (&Graph, NodeId),
        op: Op,
        operands: &[Value],
    ) -> Result<Vec<Value>> {
        if !pays(old, id) {
            return b.add_node(op, operands);
        }
        let shape = old.shape(id.result(0));
        let whole = [2, 3].map(|axis| shape[axis].div_ceil(OUTPUTS) * OUTPUTS);
        let image = extended(b, operands[0], [&whole[0] - &shape[2], &whole[1] - &shape[3]])?;

        // n: batch; t, s: tile; p, q: point; j: position in a tile; c, o: channel in, out.
        let image = b.transpose(image, &[0, 2, 3, 1])?;
        let (from_image, to_result) = (matrix(b, &FROM_IMAGE)?, matrix(b, &TO_RESULT)?);
        let x = tiles(b, image, 1)?;
        let x = contract(b, (from_image, "pj"), (x, "ntwcj"), "ntpwc")?;
        let x = tiles(b, x, 3)?;
        let x = contract(b, (from_image, "qj"), (x, "ntpscj"), "pqntsc")?;
        let weights = kernel_at_points(b, operands[1])?;
        let y = contract(b, (x, "pqntsc"), (weights, "pqco"), "pqntso")?;
        let y = contract(b, (to_result, "ip"), (y, "pqntso"), "ntiqso")?;
        let y = contract(b, (to_result, "jq"), (y, "ntiqso"), "ntisjo")?;

        let [height, width] = whole;
        let y = b.reshape(y, &[shape[0].clone(), height, width, shape[1].clone()])?;
        let y = b.slice(y, 1, 0, &shape[2])?;
        let y = b.slice(y, 2, 0, &shape[3])?;
        Ok(vec![b.transpose(y, &[0, 3, 1, 2])?])
    }
}

/// The image with more rows and columns, which only reach results that are cut off again.
fn extended(b: &mut Builder, image: Value, more: [Dim; 2]) -> Result<Value> {
    let node = b.graph().producer(image).clone();
    let fill = node.operands.get(1).and_then(|&fill| b.known_constant(fill)?.only_number());
    let (inside, mut amounts) = match node.op {
        Op::Pad(amounts) if fill.is_some_and(|fill| fill.to_f64() == 0.0) => {
            (node.operands[0], amounts)
        }
        _ => (image, vec![(Dim::ZERO, Dim::ZERO); 4]),
    };
    amounts[2..].iter_mut().zip(more).for_each(|((_, after), more)| *after = &*after + more);
    let zero = b.scalar_like(image, 0)?;
    b.pad(inside, &amounts, zero)
}

fn tiles(b: &mut Builder, x: Value, axis: usize) -> Result<Value> {
    b.node(Op::Window { axis, size: POINTS.into(), stride: OUTPUTS, dilation: 1 }, &[x])
}

/// Both axes are transformed at once, as this runs only at set-up.
fn kernel_at_points(b: &mut Builder, weights: Value) -> Result<Value> {
    let rows = FROM_KERNEL.iter().flat_map(|p| FROM_KERNEL.iter().map(move |q| (p, q)));
    let products = rows.flat_map(|(p, q)| p.iter().flat_map(move |x| q.iter().map(move |y| x * y)));
    let both =
        b.constant(Constant::from_numbers(ScalarType::F32, [POINTS, POINTS, 3, 3], products)?)?;
    contract(b, (both, "pqhw"), (weights, "ochw"), "pqco")
}

fn matrix(b: &mut Builder, rows: &[[f64; POINTS]]) -> Result<Value> {
    b.constant(Constant::from_numbers(ScalarType::F32, [rows.len(), POINTS], rows.concat())?)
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
