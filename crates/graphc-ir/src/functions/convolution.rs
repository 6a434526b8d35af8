//! Convolutions of images `[batch, channels, sizes…]`, with padding.

use graphc_tensor::Dim;

use crate::{Builder, Convolution, Op, PadMode, Result, Value, ensure};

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
}
