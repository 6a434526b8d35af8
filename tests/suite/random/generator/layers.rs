//! Steps for the layers of real networks that take forms of their own, most only when large.

use std::mem;

use graphc::builder::MapFn;
use graphc::{Builder, Dim, ScalarType, Value};
use graphc_ir::{Activation, Cell, Padding, Recurrent, Result, Sliding, ensure};

use super::super::data::awkward;
use super::{Accuracy, Generator, Operand};

/// Weights of about this many elements are kept narrow, fetched ahead, and taken in blocks.
const LARGE_WEIGHTS: [usize; 2] = [66 << 10, 140 << 10];

/// The budget within a large layer.
const LARGE_BUDGET: usize = 256 << 10;

/// What Winograd's transforms add to a convolution's error, in roundings of its largest possible
/// result. That is still well under 1, so a wrong term shows.
const WINOGRAD_ROUNDINGS: usize = 64;

impl Generator {
    /// A layer whose constant weights may be stored in 16 bits, or quantised in blocks.
    pub(super) fn project_with_stored_weights(&mut self, x: Operand) -> Result<Operand> {
        let is_large = self.budget >= 4096 && self.one_in(3);
        let count = if is_large { self.pick(&LARGE_WEIGHTS) } else { self.budget };
        let block = self.pick(&[2, 6, 16, 32, 32, 64]);
        let blocks = self.rng.usize(1..=(2 * count.isqrt()).div_ceil(block));
        let most = count.div_ceil(blocks * block);
        let width = if is_large { most + self.rng.usize(..40) } else { self.any_size(most) };
        ensure!(width <= self.budget, "too wide");

        let rank = self.pick(&[0, 1, 1, 1, 2]);
        let mut shape = self.any_shape(rank, (self.budget / width.max(1)).min(40));
        shape.push((blocks * block).into());
        let ty = if self.ty(x) == ScalarType::F16 { self.ty(x) } else { ScalarType::F32 };
        let x = self.new_operand(ty, &shape, false)?;
        let weights = self.stored_weights(ty, [width, blocks, block])?;
        let y = self.with_large_budget(|g| g.matmul(x, weights))?;
        self.with_bias(y)
    }

    /// Weights `[blocks · block, width]` of the type `ty`.
    fn stored_weights(&mut self, ty: ScalarType, sizes: [usize; 3]) -> Result<Operand> {
        use ScalarType::{BF16, F16, F32, I2, I4, I8, U2, U4, U8};
        let stored = self.pick(&[F32, F32, F16, BF16, I8, I8, U8, I4, U4, U4, I2, U2]);
        let ([width, blocks, block], mut rng) = (sizes.map(Dim::from), self.rng.fork());
        let shape = [width.clone(), blocks.clone(), block.clone()];
        let weights = if (stored, ty) == (F32, F32) && self.one_in(4) {
            let denormal = f32::MIN_POSITIVE / 8.0;
            let element = || rng.choice([-2.0, 1.0, denormal]).unwrap().into();
            let accuracy = Accuracy { bound: 2.0, error: denormal.into() };
            Operand { value: self.filled(stored, &shape, true, element)?, accuracy }
        } else if stored.is_float() {
            // Not every whole number up to 300 is a `bf16`.
            let bound = if stored == F32 && ty == F32 && rng.bool() { 300 } else { 4 };
            let value = self.filled(stored, &shape, true, || rng.i32(-bound..=bound).into())?;
            Operand { value: self.b.cast(value, ty)?, accuracy: Accuracy::exact(bound.into()) }
        } else {
            let each = [width.clone(), self.pick(&[blocks.clone(), Dim::ONE]), Dim::ONE];
            let steps = self.filled(stored, &shape, true, || rng.u32(..).into())?;
            let zero = self.filled(stored, &each, true, || awkward(&mut rng, stored))?;
            let centred = self.b.centred(steps, rng.bool().then_some(zero))?;
            let accuracy = Accuracy::exact(f64::from(1 << stored.bits()));
            let centred = Operand { value: self.b.cast(centred, ty)?, accuracy };
            let scales = self.new_operand(ty, &each, true)?;
            self.combine(MapFn::Mul, [centred, scales])?
        };
        self.vouch_for(weights)?;
        let depth = blocks * block;
        let value = self.b.reshape(weights.value, &[width, depth])?;
        Ok(weights.moved(self.b.transpose(value, &[1, 0])?))
    }

    /// A convolution of a line or a square with enough channels and tiles for Winograd's form.
    pub(super) fn convolve_by_winograd(&mut self, _: Operand) -> Result<Operand> {
        let is_finite = !self.has_nans && !self.has_infinities && !self.has_awkward_floats;
        ensure!(self.budget > 8192 && is_finite, "not now");
        let (rank, taps, dilation, sizes) = match self.rng.bool() {
            true => (1, self.pick(&[3, 4, 5, 6, 7, 11]), self.pick(&[1, 1, 2, 3]), 95..120),
            false => (2, 3, 1, 15..19),
        };
        let [inputs, outputs] = [(); 2].map(|()| Dim::from(self.pick(&[64, 67, 96])));
        let (mut shape, mut amounts) = (vec![self.any_dim(1), inputs.clone()], Vec::new());
        for _ in 0..rank {
            let dim = self.any_dim(sizes.end);
            let suits = dim.as_size().is_none() && self.size(&dim) > (taps - 1) * dilation;
            shape.push(if suits { dim } else { self.rng.usize(sizes.clone()).into() });
            amounts.push((self.rng.usize(..3).into(), self.rng.usize(..3).into()));
        }
        let image = self.new_operand(ScalarType::F32, &shape, false)?;
        let summed = [vec![inputs], vec![taps.into(); rank]].concat();
        let weights =
            self.new_operand(ScalarType::F32, &[&[outputs], &summed[..]].concat(), true)?;
        let padding = Padding::Explicit(amounts);
        let sliding = Sliding { strides: vec![1; rank], dilations: vec![dilation; rank], padding };
        let y = self.with_large_budget(|g| {
            g.product([image, weights], &summed, |g, x, w| g.b.conv(x, w, &sliding, 1))
        })?;
        self.is_direct = false;
        self.with_bias(self.rounded(y.value, y.accuracy, WINOGRAD_ROUNDINGS))
    }

    /// A recurrent layer whose gates are clamped, so that all its numbers stay small and whole.
    pub(super) fn recur(&mut self, _: Operand) -> Result<Operand> {
        ensure!(!self.has_infinities && !self.has_awkward_floats, "gates would meet extremes");
        let gate: Activation = &|b: &mut Builder, x: Value| b.clamp(x, 0, 1);
        let squash: Activation = &|b: &mut Builder, x: Value| b.clamp(x, -2, 2);
        let (ty, most, flag) = (ScalarType::F32, self.budget.isqrt(), self.rng.bool());
        let [time, batch] = [6, 3].map(|most| self.any_dim(most));
        let (features, hidden) = (self.any_dim(most), Dim::from(self.any_size(most.min(70))));
        let (gates, states, cell) = match self.rng.u8(..4) {
            0 => (1, 1, Cell::Simple(squash)),
            1 => (3, 1, Cell::Gru { activations: [gate, squash], reset_after: flag }),
            _ => {
                let activations = [gate, squash, squash];
                (4, 2, Cell::Lstm { activations, peepholes: None, coupled: flag, clip: None })
            }
        };
        let (width, has_biases, has_lengths) = (&hidden * gates, self.rng.bool(), self.one_in(4));
        let (mut rng, each_row) = (self.rng.fork(), [batch.clone()]);
        let lengths = self.filled(ScalarType::I32, &each_row, false, || rng.i32(0..7).into())?;
        let x = self.new_operand(ty, &[time.clone(), batch.clone(), features.clone()], false)?;
        let (reverse, bias) = (self.rng.bool(), [width.clone()]);
        let mut fresh = |shape: &[Dim]| self.fresh(ty, shape).map(|x| x.value);
        let layer = Recurrent {
            cell,
            input_weights: fresh(&[width.clone(), features])?,
            hidden_weights: fresh(&[width, hidden.clone()])?,
            biases: Some([fresh(&bias)?, fresh(&bias)?]).filter(|_| has_biases),
            lengths: has_lengths.then_some(lengths),
            reverse,
            rounding: None,
        };
        let initial = [fresh(&[batch.clone(), hidden.clone()])?, fresh(&[batch, hidden])?];
        let results = self.b.recurrent(x.value, &layer, &initial[..states])?;
        // An LSTM's memory starts within 4, and grows by up to 2 in a step.
        let accuracy = Accuracy::exact(4.0 + 2.0 * self.size(&time) as f64);
        results[..states].iter().try_for_each(|&value| self.keep(Operand { value, accuracy }))?;
        Ok(Operand { value: results[states], accuracy })
    }

    fn with_large_budget<T>(&mut self, build: impl FnOnce(&mut Self) -> T) -> T {
        let usual = mem::replace(&mut self.budget, LARGE_BUDGET);
        let result = build(self);
        self.budget = usual;
        result
    }
}
