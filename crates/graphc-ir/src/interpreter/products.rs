//! Contractions and convolutions, both as one loop nest over `sums[i] += left[j] * right[k]`.

use std::num::Wrapping;
use std::ops::{AddAssign, Mul};

use graphc_tensor::Number;

use super::array::{Positions, Target, filled, shape, strides};
use crate::{Constant, Contraction, Convolution, Result};

/// One loop of the nest.
#[derive(Clone, Copy)]
struct Level {
    count: usize,
    /// How far a step moves in the left operand, the right operand and the result.
    steps: [usize; 3],
}

pub(super) fn contract(
    labels: &Contraction,
    [left, right]: [&Constant; 2],
    to: &Target,
) -> Result<Constant> {
    let arrays =
        [(&labels.left, shape(left)), (&labels.right, shape(right)), (&labels.output, to.shape())];
    let level = |(label, &count): (&usize, &usize)| {
        let steps = arrays.map(|(labels, shape)| {
            labels.iter().position(|own| own == label).map_or(0, |axis| strides(shape)[axis])
        });
        Level { count, steps }
    };
    // The right operand's axes go innermost, as weights are best read in their order.
    let only_left = labels.left.iter().zip(shape(left)).filter(|(l, _)| !labels.right.contains(l));
    let nest: Vec<_> = only_left.chain(labels.right.iter().zip(shape(right))).map(level).collect();
    sum_products(&nest, [left, right], to)
}

pub(super) fn convolve(
    convolution: &Convolution,
    [image, weights]: [&Constant; 2],
    to: &Target,
) -> Result<Constant> {
    let (x, w, y) = (strides(shape(image)), strides(shape(weights)), strides(to.shape()));
    let (inputs, outputs) = (shape(weights)[1], shape(weights)[0] / convolution.groups);
    let mut nest = vec![
        Level { count: to.shape()[0], steps: [x[0], 0, y[0]] },
        Level { count: convolution.groups, steps: [inputs * x[1], outputs * w[0], outputs * y[1]] },
        Level { count: outputs, steps: [0, w[0], y[1]] },
        Level { count: inputs, steps: [x[1], w[1], 0] },
    ];
    nest.extend((2..).zip(&convolution.dilations).map(|(axis, &dilation)| Level {
        count: shape(weights)[axis],
        steps: [x[axis].wrapping_mul(dilation), w[axis], 0],
    }));
    nest.extend((2..).zip(&convolution.strides).map(|(axis, &stride)| Level {
        count: to.shape()[axis],
        steps: [x[axis].wrapping_mul(stride), 0, y[axis]],
    }));
    sum_products(&nest, [image, weights], to)
}

fn sum_products(nest: &[Level], operands: [&Constant; 2], to: &Target) -> Result<Constant> {
    if operands.iter().any(|x| x.shape().count() == 0) {
        to.of_bytes(to.zeroed()?.into())
    } else if to.scalar_type.is_float() {
        let sums = accumulate(nest, operands, to.count(), Number::to_f64)?;
        to.of_numbers(sums.into_iter().map(Number::from))
    } else {
        let low_bits = |number| Wrapping(graphc_tensor::ScalarType::U64.encode(number));
        let sums = accumulate(nest, operands, to.count(), low_bits)?;
        to.of_numbers(sums.into_iter().map(|sum| sum.0.into()))
    }
}

fn accumulate<T: Copy + Default + AddAssign + Mul<Output = T>>(
    nest: &[Level],
    operands: [&Constant; 2],
    sum_count: usize,
    widen: impl Fn(Number) -> T,
) -> Result<Vec<T>> {
    let [left, right] = operands.map(|x| x.numbers().map(&widen).collect::<Vec<_>>());
    let mut sums = filled(T::default(), sum_count)?;
    let mut outer: Vec<_> = nest.iter().copied().filter(|level| level.count != 1).collect();
    let inner = outer.pop().unwrap_or(Level { count: 1, steps: [0; 3] });
    let counts: Vec<_> = outer.iter().map(|level| level.count).collect();
    let [lefts, rights, results] = [0, 1, 2].map(|array| {
        let steps: Vec<_> = outer.iter().map(|level| level.steps[array]).collect();
        Positions::new(&counts, &steps, 0)
    });
    let [left_step, right_step, result_step] = inner.steps;
    for ((a, b), sum) in lefts.zip(rights).zip(results) {
        for i in 0..inner.count {
            sums[sum + i * result_step] += left[a + i * left_step] * right[b + i * right_step];
        }
    }
    Ok(sums)
}
