//! Convolutions of images `[batch, channels, sizes…]`, with padding.

use graphc_tensor::Dim;

use crate::{BlockOrder, Builder, Convolution, Op, PadMode, Result, Value, ensure};

/// How a window moves over an image. Each list has an entry for each spatial axis.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sliding {
    /// The distance between windows.
    pub strides: Vec<usize>,
    /// The distance between a window's elements.
    pub dilations: Vec<usize>,
    /// What lies around the image.
    pub padding: Padding,
}

/// How much an image is padded.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Padding {
    /// These amounts before and after each spatial axis.
    Explicit(Vec<(Dim, Dim)>),
    /// Enough for one window in each stride, with an odd element after the image.
    SameUpper,
    /// The same, with an odd element before the image.
    SameLower,
}

impl Sliding {
    /// The distance from a window's first element to its last along an axis, both included.
    pub fn span(&self, axis: usize, kernel: &Dim) -> Dim {
        (kernel - 1) * self.dilations[axis] + 1
    }

    /// Fails unless every list has an entry for each of `rank` axes, and every distance is positive.
    pub fn check(&self, rank: usize) -> Result<()> {
        let padded =
            if let Padding::Explicit(amounts) = &self.padding { amounts.len() } else { rank };
        let fits = [self.strides.len(), self.dilations.len(), padded] == [rank; 3];
        ensure!(fits, "the strides, dilations and padding are not those of {rank} spatial axes");
        let moves = !self.strides.contains(&0) && !self.dilations.contains(&0);
        ensure!(moves, "strides and dilations must be at least 1");
        Ok(())
    }

    /// The padding before and after each spatial axis, for an image and a kernel of these sizes.
    pub fn amounts(&self, sizes: &[Dim], kernel: &[Dim]) -> Result<Vec<(Dim, Dim)>> {
        self.check(sizes.len())?;
        ensure!(kernel.len() == sizes.len(), "the kernel doesn't have {} axes", sizes.len());
        let amount = |(axis, size): (usize, &Dim)| {
            let past_last_start = (size - 1) % self.strides[axis] + 1;
            self.padding.split(axis, (self.span(axis, &kernel[axis]) - past_last_start).greater(0))
        };
        Ok(sizes.iter().enumerate().map(amount).collect())
    }
}

impl Padding {
    /// The amounts for an axis that needs `total` to keep its size.
    pub fn split(&self, axis: usize, total: Dim) -> (Dim, Dim) {
        let half = &total / 2;
        match self {
            Self::Explicit(amounts) => amounts[axis].clone(),
            Self::SameUpper => (half.clone(), total - half),
            Self::SameLower => (total - &half, half),
        }
    }
}

impl Builder {
    /// Slides weights `[outputs, channels / groups, taps…]` over an image padded with zeros.
    pub fn conv(
        &mut self,
        x: Value,
        weights: Value,
        sliding: &Sliding,
        groups: usize,
    ) -> Result<Value> {
        let rank = sliding.strides.len();
        let (shape, kernel) = (self.image_shape(x, rank)?, self.image_shape(weights, rank)?);
        let zero = self.scalar_like(x, 0)?;
        let padded = self.pad_image(x, &sliding.amounts(&shape[2..], &kernel[2..])?, zero)?;
        let (strides, dilations) = (sliding.strides.clone(), sliding.dilations.clone());
        self.node(Op::Convolution(Convolution { strides, dilations, groups }), &[padded, weights])
    }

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

    /// The image `x` plus one number for each channel.
    pub fn add_per_channel(&mut self, x: Value, bias: Value) -> Result<Value> {
        let bias = self.along_axis(bias, 1, self.rank(x))?;
        self.add(x, bias)
    }

    /// Pads the spatial axes, or crops them where an amount is negative.
    pub(super) fn pad_image(
        &mut self,
        x: Value,
        amounts: &[(Dim, Dim)],
        fill: Value,
    ) -> Result<Value> {
        let amounts = [&[const { (Dim::ZERO, Dim::ZERO) }; 2], amounts].concat();
        self.pad_or_crop(x, &amounts, PadMode::Constant(fill))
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
