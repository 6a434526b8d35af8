//! Transposed convolutions, as plain ones. With a stride `s`, the results at `s·i + r` are phase `r`, which
//! only the taps at `s·j + r` reach.

use graphc_tensor::Dim;

use crate::{BlockOrder, Builder, Convolution, Op, Padding, Result, Sliding, Value};

/// The most phases that get a convolution each: those of a stride of 2 in three dimensions.
const MOST_PHASES: usize = 8;

/// The padding of each axis, if the phases have different numbers of taps, and can be taken one by one.
fn uneven_phases(sliding: &Sliding, kernel: &[Dim]) -> Option<Vec<(usize, Dim)>> {
    let amounts = |(axis, (taps, &stride)): (usize, (&Dim, &usize))| {
        let (before, after) = sliding.padding.split(axis, sliding.span(axis, taps) - stride);
        let (before, taps) = (before.as_size()?, taps.as_size()?);
        let has_taps = stride == 1 || sliding.dilations[axis] == 1 && stride <= taps;
        (has_taps && before < taps).then_some((before, after))
    };
    let axes = || kernel.iter().zip(&sliding.strides);
    let phases = sliding.strides.iter().try_fold(1usize, |all, &stride| all.checked_mul(stride))?;
    let suits = phases <= MOST_PHASES && axes().any(|(taps, &stride)| taps % stride != 0);
    axes().enumerate().map(amounts).collect::<Option<_>>().filter(|_| suits)
}

impl Builder {
    /// The transpose of [`Builder::conv`], for weights `[channels, outputs / groups, taps…]`.
    ///
    /// Explicit padding is cut off the result, and a negative amount adds zeros. Other padding makes
    /// the result larger than `x` by the strides.
    pub fn conv_transpose(
        &mut self,
        mut x: Value,
        weights: Value,
        sliding: &Sliding,
        groups: usize,
    ) -> Result<Value> {
        let rank = sliding.strides.len();
        sliding.check(rank)?;
        self.image_shape(x, rank)?;
        let kernel = self.image_shape(weights, rank)?.split_off(2);
        if let Some(amounts) = uneven_phases(sliding, &kernel) {
            return self.phase_by_phase([x, weights], sliding, groups, &amounts);
        }
        let zero = self.scalar_like(x, 0)?;
        let (mut phases, mut margins, mut crops) = (Vec::new(), Vec::new(), Vec::new());
        for (axis, (taps, &stride)) in kernel.iter().zip(&sliding.strides).enumerate() {
            // Where the stride divides the kernel, each phase of the result is a convolution of its
            // own. Elsewhere the image gets zeros between its elements.
            let divides = sliding.dilations[axis] == 1 && taps % stride == 0;
            let (phase, spread) = if divides { (stride, 1) } else { (1, stride) };
            x = self.spread(x, 2 + axis, spread, zero)?;
            let reach = sliding.span(axis, &(taps / phase)) - 1;
            let (before, after) = sliding.padding.split(axis, sliding.span(axis, taps) - stride);
            margins.push((&reach - &before / phase, reach - (spread - 1) - &after / phase));
            crops.push((-(before % phase), -(after % phase)));
            phases.push(phase);
        }
        let x = self.pad_image(x, &margins, zero)?;
        // With channels last in memory, phases before channels are already the larger image. Groups
        // must stay outermost, though.
        let order = if groups == 1 { BlockOrder::ChannelsLast } else { BlockOrder::ChannelsFirst };
        let weights = self.weights_by_phase(weights, &phases, groups, order)?;
        let (strides, dilations) = (vec![1; rank], sliding.dilations.clone());
        let convolution = Op::Convolution(Convolution { strides, dilations, groups });
        let by_phase = self.node(convolution, &[x, weights])?;
        let whole = self.depth_to_space(by_phase, &phases, order)?;
        self.pad_image(whole, &crops, zero)
    }

    /// A transposed convolution of stride 1 for each phase of the result. Filling the kernel with zeros
    /// would make it one convolution, but through those an infinity would reach results that don't read it.
    fn phase_by_phase(
        &mut self,
        [x, weights]: [Value; 2],
        sliding: &Sliding,
        groups: usize,
        amounts: &[(usize, Dim)],
    ) -> Result<Value> {
        let (image, kernel, strides) = (self.shape(x), self.shape(weights), &sliding.strides);
        let length = |(axis, (before, after)): (usize, &(usize, Dim))| {
            (&image[2 + axis] - 1) * strides[axis] + sliding.span(axis, &kernel[2 + axis])
                - *before
                - after
        };
        let lengths: Vec<_> = amounts.iter().enumerate().map(length).collect();
        let mut phases = Vec::new();
        for number in 0..strides.iter().product::<usize>() {
            let (mut own, mut padding) = (weights, Vec::new());
            for (axis, &stride) in strides.iter().enumerate() {
                let first = number / strides[axis + 1..].iter().product::<usize>() % stride
                    + amounts[axis].0;
                let count = (&kernel[2 + axis] - first % stride).div_ceil(stride);
                let whole = &image[2 + axis] - 1 + sliding.span(axis, &count);
                let taps = Op::Slice {
                    axis: 2 + axis,
                    start: (first % stride).into(),
                    step: stride as i64,
                    count,
                };
                own = self.node(taps, &[own])?;
                padding.push((
                    (first / stride).into(),
                    whole - first / stride - lengths[axis].div_ceil(stride),
                ));
            }
            let (strides, padding) = (vec![1; strides.len()], Padding::Explicit(padding));
            let plain = Sliding { strides, padding, dilations: sliding.dilations.clone() };
            phases.push(self.conv_transpose(x, own, &plain, groups)?);
        }
        let by_phase = self.concat(&phases, 1)?;
        let whole = self.depth_to_space(by_phase, strides, BlockOrder::ChannelsLast)?;
        (2..)
            .zip(lengths)
            .try_fold(whole, |whole, (axis, length)| self.slice(whole, axis, 0, length))
    }

    /// `x` with `distance - 1` zeros after each position of an axis.
    fn spread(&mut self, x: Value, axis: usize, distance: usize, zero: Value) -> Result<Value> {
        if distance == 1 {
            return Ok(x);
        }
        let x = self.unsqueeze(x, &[axis + 1])?;
        let x = self.pad_axis(x, axis + 1, (Dim::ZERO, (distance - 1).into()), zero)?;
        self.merge_axes(x, axis..axis + 2)
    }

    /// Turns a transposed convolution's weights into `[outputs · phases…, channels / groups, taps…]`,
    /// or with the phases first, where each phase has its own share of the taps, in reverse.
    fn weights_by_phase(
        &mut self,
        weights: Value,
        phases: &[usize],
        groups: usize,
        order: BlockOrder,
    ) -> Result<Value> {
        let (shape, rank) = (self.shape(weights), phases.len());
        let mut parts = vec![groups.into(), &shape[0] / groups, shape[1].clone()];
        for (taps, phase) in shape[2..].iter().zip(phases) {
            parts.extend([taps / phase, phase.into()]);
        }
        let tap_axes = (0..rank).map(|axis| 3 + 2 * axis);
        let phase_axes = tap_axes.clone().map(|axis| axis + 1);
        let mut outputs: Vec<_> = phase_axes.collect();
        outputs.insert(if matches!(order, BlockOrder::ChannelsFirst) { 0 } else { rank }, 2);
        let order: Vec<_> = [0].into_iter().chain(outputs).chain([1]).chain(tap_axes).collect();
        let weights = self.reshape(weights, &parts)?;
        let weights = self.transpose(weights, &order)?;
        let weights = self.merge_axes(weights, 0..2 + rank)?;
        (2..2 + rank).try_fold(weights, |weights, axis| self.reverse(weights, axis))
    }
}
