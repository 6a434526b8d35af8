//! Spells out fast Fourier transforms as products with small matrices, so that they need no routine.
//!
//! A length `p·m` is cut by Cooley and Tukey's rule into transforms of `p` and of `m`. One with a large
//! prime factor becomes a convolution at a power of two, after Bluestein. Complex arrays here have their
//! real and imaginary parts on the first axis, and are transformed along the last.

use std::f64::consts::TAU;

use graphc_ir::{
    Builder, Constant, Contraction, Graph, NodeId, Op, Result, Routine, Rule, Value, rewrite,
};
use graphc_tensor::{Dim, ScalarType};

/// A step takes this many multiplications for each element, and one pass through memory. Around here
/// the two cost the same.
const LARGEST_RADIX: usize = 16;

/// Up to this prime, a plain matrix is quicker than Bluestein's two transforms of twice the length.
const LARGEST_PRIME: usize = 127;

/// Rewrites each transform of a fixed length, and returns `None` if the graph has no transform.
pub fn expand_fourier(graph: &Graph) -> Result<Option<Graph>> {
    let expand = || rewrite(graph, Builder::new(), Default::default(), &mut Expand);
    has_transform(graph).then(expand).transpose()
}

fn has_transform(graph: &Graph) -> bool {
    graph.nodes().any(|(_, node)| {
        matches!(node.op, Op::Call(Routine::Fourier { .. }))
            || node.op.bodies().iter().any(|body| has_transform(body))
    })
}

struct Expand;

impl Rule for Expand {
    fn node(
        &mut self,
        b: &mut Builder,
        _: (&Graph, NodeId),
        op: Op,
        operands: &[Value],
    ) -> Result<Vec<Value>> {
        let Op::Call(Routine::Fourier { inverse }) = op else { return b.add_node(op, operands) };
        let shape = b.shape(operands[0]);
        let (rows, length) = (&shape[..shape.len() - 2], &shape[shape.len() - 2]);
        match length.as_size() {
            None => b.add_node(op, operands),
            Some(0 | 1) => Ok(operands.into()),
            Some(size) => {
                let x =
                    b.reshape(operands[0], &[rows.iter().product(), length.clone(), 2.into()])?;
                let x = b.transpose(x, &[2, 0, 1])?;
                let y = transform(b, x, size, if inverse { 1.0 } else { -1.0 })?;
                let y = b.transpose(y, &[1, 2, 0])?;
                Ok(vec![b.reshape(y, &shape)?])
            }
        }
    }
}

/// `y[k] = Σ x[j] · exp(sign · 2πi·jk/length)` for `x` of `[2, rows, length]`.
fn transform(b: &mut Builder, x: Value, length: usize, sign: f64) -> Result<Value> {
    let divides = |radix: &usize| length.is_multiple_of(*radix);
    let radix = (2..=LARGEST_RADIX).rev().chain(LARGEST_RADIX..=LARGEST_PRIME).find(divides);
    let Some(radix) = radix else { return by_convolution(b, x, length, sign) };
    let (rows, rest) = (b.extent(x, 1)?, length / radix);
    let x = b.reshape(x, &[2.into(), rows.clone(), radix.into(), rest.into()])?;
    let roots = (0..radix * radix).map(|at| root(at / radix * (at % radix), radix, sign));
    let matrices = as_matrices(b, [radix, radix], roots)?;
    // 0, 1: the parts before and after; 2: rows; 3, 4: the radix before and after; 5: the rest.
    let labels =
        Contraction { left: vec![0, 2, 3, 5], right: vec![0, 1, 3, 4], output: vec![1, 2, 4, 5] };
    let mut y = b.contract(x, matrices, labels)?;
    if rest > 1 {
        let twiddles = (0..length).map(|at| root(at / rest * (at % rest), length, sign));
        let twiddles = complex(b, &[1, radix, rest], twiddles)?;
        y = times(b, y, twiddles)?;
        y = b.reshape(y, &[2.into(), &rows * radix, rest.into()])?;
        y = transform(b, y, rest, sign)?;
        y = b.reshape(y, &[2.into(), rows.clone(), radix.into(), rest.into()])?;
        y = b.transpose(y, &[0, 1, 3, 2])?;
    }
    b.reshape(y, &[2.into(), rows, length.into()])
}

/// The same by `jk = (j² + k² - (k - j)²) / 2`.
fn by_convolution(b: &mut Builder, x: Value, length: usize, sign: f64) -> Result<Value> {
    let long = (2 * length - 1).next_power_of_two();
    let chirp = |at: usize, sign| root(at * at, 2 * length, sign);
    let factors = complex(b, &[1, length], (0..length).map(|at| chirp(at, sign)))?;
    let taps = (0..long).map(|at| match at.min(long - at) {
        distance if distance < length => chirp(distance, -sign).map(|part| part / long as f64),
        _ => [0.0; 2],
    });
    let taps = complex(b, &[1, long], taps)?;
    let (x, zero) = (times(b, x, factors)?, b.scalar(ScalarType::F64, 0)?);
    let x = b.pad_axis(x, 2, (Dim::ZERO, (long - length).into()), zero)?;
    let (x, taps) = (transform(b, x, long, -1.0)?, transform(b, taps, long, -1.0)?);
    let spectrum = times(b, x, taps)?;
    let y = transform(b, spectrum, long, 1.0)?;
    let y = b.slice(y, 2, 0, length)?;
    times(b, y, factors)
}

/// `exp(sign · 2πi · steps/order)`, which is exact at whole quarters of a turn.
fn root(steps: usize, order: usize, sign: f64) -> [f64; 2] {
    let quarters = 4 * (steps % order);
    let (sin, cos) = (TAU / 4.0 * (quarters % order) as f64 / order as f64).sin_cos();
    let [real, imaginary] = [[cos, sin], [-sin, cos], [-cos, -sin], [sin, -cos]][quarters / order];
    [real, sign * imaginary]
}

/// A constant of `[2, shape…]`.
fn complex(
    b: &mut Builder,
    shape: &[usize],
    numbers: impl Iterator<Item = [f64; 2]> + Clone,
) -> Result<Value> {
    let parts = (0..2).flat_map(|part| numbers.clone().map(move |number| number[part]));
    b.constant(Constant::from_numbers(ScalarType::F64, &[&[2], shape].concat()[..], parts)?)
}

/// A constant of `[2, 2, shape…]`, with the real matrix that multiplies by each of the numbers.
fn as_matrices(
    b: &mut Builder,
    [rows, columns]: [usize; 2],
    numbers: impl Iterator<Item = [f64; 2]> + Clone,
) -> Result<Value> {
    let entry = |at: usize| numbers.clone().map(move |[re, im]| [re, im, -im, re][at]);
    b.constant(Constant::from_numbers(
        ScalarType::F64,
        [2, 2, rows, columns],
        (0..4).flat_map(entry),
    )?)
}

fn times(b: &mut Builder, x: Value, y: Value) -> Result<Value> {
    let ([x_re, x_im], [y_re, y_im]) = (b.chunks(x, 0)?, b.chunks(y, 0)?);
    let (reals, imaginaries) = (b.mul(x_re, y_re)?, b.mul(x_im, y_im)?);
    let (first, second) = (b.mul(x_re, y_im)?, b.mul(x_im, y_re)?);
    let parts = [b.sub(reals, imaginaries)?, b.add(first, second)?];
    b.concat(&parts, 0)
}
