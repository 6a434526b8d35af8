//! Keeps denormal numbers out of the tiles of products, without losing them.
//!
//! Weight decay leaves denormal weights in channels that training gave up, and those channels then
//! hold denormals too. Some CPUs take a hundred times as long to multiply one. Powers of two lift
//! both operands exactly, and bring the sum back down.

use graphc_ir::{Builder, Combine, Graph, MapFn, NodeId, Op, Result, Rule, Value, rewrite};
use graphc_tensor::ScalarType;

/// Makes every denormal a normal number.
const LIFT: f64 = (1 << 24) as f64;

/// No sum of lifted products overflows while its operands are under these.
const LARGEST_WEIGHT: f32 = (1 << 10) as f32;
const LARGEST_ELEMENT: f64 = (1u64 << 32) as f64;

/// Denormals are looked for in a few runs of the weights, so that few pages are read.
const SAMPLES: usize = 4;
const SAMPLE_BYTES: usize = 4096;

/// Rewrites each product whose weights have denormals, and returns `None` if there is none.
pub fn lift_denormals(graph: &Graph) -> Result<Option<Graph>> {
    let any = graph.nodes().any(|(id, _)| side_of_weights(graph, id).is_some());
    any.then(|| rewrite(graph, Builder::new(), Default::default(), &mut Lift)).transpose()
}

struct Lift;

impl Rule for Lift {
    fn node(
        &mut self,
        b: &mut Builder,
        (old, id): (&Graph, NodeId),
        op: Op,
        operands: &[Value],
    ) -> Result<Vec<Value>> {
        let Some(side) = side_of_weights(old, id) else { return b.add_node(op, operands) };
        let (mut lifted, x) = (operands.to_vec(), operands[1 - side]);
        let lift = lift_for(b, x)?;
        (lifted[side], lifted[1 - side]) = (b.scale(operands[side], LIFT)?, b.mul(x, lift)?);
        let sum = b.node(op, &lifted)?;
        let back = b.scalar_like(x, LIFT.recip())?;
        let back = b.div(back, lift)?;
        Ok(vec![b.mul(sum, back)?])
    }
}

/// The scalar by which `x` is multiplied. Lowering `x` to make up for the weights costs its tiniest
/// elements their digits, so only finite elements that could overflow a sum bring that about.
fn lift_for(b: &mut Builder, x: Value) -> Result<Value> {
    let sizes = b.node(Op::Map(MapFn::Abs), &[x])?;
    let sizes = b.finite_or_zero(sizes)?;
    let largest = b.reduce(Combine::Max, sizes, &(0..b.rank(x)).collect::<Vec<_>>())?;
    let (largest, down) = (b.reshape(largest, &[])?, b.scalar_like(x, LIFT.recip())?);
    [1.0, LIFT].into_iter().try_fold(down, |lesser, lift| {
        let has_room = b.map_with(MapFn::Lt, largest, LARGEST_ELEMENT * LIFT / lift)?;
        let lift = b.scalar_like(x, lift)?;
        b.select(has_room, lift, lesser)
    })
}

/// Which operand of the node is weights that should be lifted, if it is such a product. One with
/// groups has too little work to pay for two more passes over its image.
fn side_of_weights(graph: &Graph, id: NodeId) -> Option<usize> {
    let node = graph.node(id);
    let is_dense = match &node.op {
        Op::Convolution(convolution) => convolution.groups == 1,
        op => matches!(op, Op::Contraction(_)),
    };
    let suits = is_dense && !node.is_invariant && node.results[0].scalar_type() == ScalarType::F32;
    (0..2).find(|&side| suits && has_liftable_denormals(graph, node.operands[side]))
}

fn has_liftable_denormals(graph: &Graph, mut weights: Value) -> bool {
    while graph.producer(weights).op.is_view() {
        weights = graph.producer(weights).operands[0];
    }
    let Some(data) = graph.constant(weights).map(|constant| constant.data()) else { return false };
    let step = SAMPLE_BYTES * data.len().div_ceil(SAMPLE_BYTES * SAMPLES).max(1);
    let run = |start: usize| data.peek(start..data.len().min(start + SAMPLE_BYTES));
    (0..data.len()).step_by(step).any(|start| floats(&run(start)).any(f32::is_subnormal))
        && data.blocks().all(|block| floats(&block).all(|weight| weight.abs() < LARGEST_WEIGHT))
}

fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word))
}
