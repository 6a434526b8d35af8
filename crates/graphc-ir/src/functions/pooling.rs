//! Reductions over sliding windows of images `[batch, channels, sizes…]`.

use graphc_tensor::{Dim, ScalarType};

use crate::infer::count_windows;
use crate::{Builder, Combine, MapFn, Node, Op, Relation, Result, Sliding, Value};

/// What it costs to store an element and load it again, in steps of a reduction.
const PASS_COST: f64 = 6.0;

/// The most maps in a dequantisation: a cast, a subtraction, a cast and a product.
const DEQUANTIZING_STEPS: usize = 4;

/// The windows that an image is pooled over.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pooling {
    /// The elements of a window along each spatial axis.
    pub kernel: Vec<Dim>,
    /// How the window moves.
    pub sliding: Sliding,
    /// Whether a last window that hangs over the padding counts, if it starts inside the image.
    pub ceil_mode: bool,
    /// What happens along an axis that is shorter than a window, padding included.
    pub short_image: ShortImage,
}

/// How an axis that is shorter than a window is pooled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ShortImage {
    /// That is an error, unless [`Pooling::ceil_mode`] finds a window.
    Refused,
    /// It has one window if it lacks less than a stride, none if it lacks less than two, and is
    /// otherwise an error. The part of the window past the end never counts.
    Clipped,
    /// Likewise, but without [`Pooling::ceil_mode`] that part counts as padding.
    Padded,
}

/// Where the windows lie along one axis.
struct Extent {
    padding: (Dim, Dim),
    /// How far past the padding the last window may reach.
    overhang: Dim,
    count: Dim,
}

impl Pooling {
    /// `travel` is how far a window can move within the padded axis.
    fn extent(&self, axis: usize, size: &Dim, padding: (Dim, Dim), travel: &Dim) -> Extent {
        let stride = self.sliding.strides[axis];
        if !self.ceil_mode {
            return Extent { padding, overhang: Dim::ZERO, count: count_windows(travel, stride) };
        }
        let mut count = travel.div_ceil(stride) + 1;
        if !(&padding.1 + stride).is_at_most(&self.sliding.span(axis, &self.kernel[axis])) {
            count = count.lesser((size + &padding.0).div_ceil(stride));
        }
        let overhang = ((&count - 1) * stride - travel).as_constant();
        let overhang = overhang.map_or((stride - 1).into(), |exact| exact.max(0).into());
        Extent { padding, overhang, count }
    }

    /// Makes room for one window where `travel` is negative.
    fn allow_for_short_image(&self, axis: usize, extent: &mut Extent, travel: &Dim) {
        let (stride, lack) = (self.sliding.strides[axis], (-travel).greater(0));
        if !self.ceil_mode {
            // The quotient of `travel` rounds towards zero.
            extent.count = travel.greater(0) / stride - &lack / stride + 1;
        }
        if self.short_image == ShortImage::Padded && !self.ceil_mode {
            extent.padding.1 = &extent.padding.1 + lack;
        } else {
            extent.overhang = extent.overhang.greater(lack);
        }
    }

    /// Whether windows are large enough, and overlap enough, to be combined one axis at a time.
    fn is_quicker_by_axis(&self) -> bool {
        let sides = || self.kernel.iter().map(|side| side.bounds().0 as f64);
        let skipped: f64 = self.sliding.strides.iter().map(|&stride| stride as f64).product();
        sides().map(|side| side * skipped + PASS_COST).sum::<f64>() < sides().product()
    }

    /// The axes of [`Builder::windows`] that run through a window.
    fn window_axes(&self) -> Vec<usize> {
        (2 + self.kernel.len()..2 + 2 * self.kernel.len()).collect()
    }
}

impl Builder {
    /// The windows `[batch, channels, positions…, kernel…]` of an image padded with `fill`.
    pub fn windows(&mut self, x: Value, pooling: &Pooling, fill: Value) -> Result<Value> {
        let (mut x, extents) = self.padded_for_windows(x, pooling, fill)?;
        for (axis, extent) in extents.iter().enumerate() {
            x = self.windows_along(x, 2 + axis, pooling, axis, extent)?;
        }
        Ok(x)
    }

    fn padded_for_windows(
        &mut self,
        x: Value,
        pooling: &Pooling,
        fill: Value,
    ) -> Result<(Value, Vec<Extent>)> {
        let extents = self.window_extents(x, pooling)?;
        let amount =
            |Extent { padding, overhang, .. }: &Extent| (padding.0.clone(), &padding.1 + overhang);
        Ok((self.pad_image(x, &extents.iter().map(amount).collect::<Vec<_>>(), fill)?, extents))
    }

    /// Combines the elements of each window, leaving out the padding.
    pub fn pool(&mut self, combine: Combine, x: Value, pooling: &Pooling) -> Result<Value> {
        if combine == Combine::Max
            && let Some((bytes, steps)) = self.rising_function_of_bytes(x)
            && self.windows_meet_image(x, pooling)?
        {
            let greatest = self.pool(combine, bytes, pooling)?;
            return steps.into_iter().rev().try_fold(greatest, |y, step| {
                self.node(step.op, &[&[y], &step.operands[1..]].concat())
            });
        }
        let fill = self.scalar_like(x, combine.identity(self.scalar_type(x)))?;
        let (mut x, extents) = self.padded_for_windows(x, pooling, fill)?;
        let (rank, is_separated) = (self.rank(x), pooling.is_quicker_by_axis());
        for (axis, extent) in extents.iter().enumerate() {
            x = self.windows_along(x, 2 + axis, pooling, axis, extent)?;
            if is_separated || axis + 1 == extents.len() {
                let within: Vec<_> = (rank..self.rank(x)).collect();
                let combined = self.reduce(combine, x, &within)?;
                x = self.squeeze(combined, &within)?;
            }
        }
        Ok(x)
    }

    /// The bytes that `x` is dequantised from, and the maps between them, the last first. They keep the
    /// order of numbers, so a maximum can be taken of the bytes, which are a quarter of the memory.
    fn rising_function_of_bytes(&self, mut x: Value) -> Option<(Value, Vec<Node>)> {
        let mut steps = Vec::new();
        while !matches!(self.scalar_type(x), ScalarType::I8 | ScalarType::U8) {
            let node = self.graph().producer(x);
            let scalar = |&x: &Value| self.known_constant(x).filter(|_| self.rank(x) == 0);
            let number =
                node.operands.get(1).and_then(|x| Some(scalar(x)?.only_number()?.to_f64()));
            let rises = match (&node.op, self.scalar_type(x), number) {
                (Op::Map(MapFn::Cast(ScalarType::F32)), ..) => true,
                (Op::Map(MapFn::Cast(ScalarType::I32)), ..) => {
                    self.scalar_type(node.operands[0]).bits() == 8
                }
                (Op::Map(MapFn::Sub), ScalarType::I32, Some(zero_point)) => {
                    zero_point.abs() < 256.0
                }
                (Op::Map(MapFn::Mul), ScalarType::F32, Some(scale)) => {
                    scale > 0.0 && scale.is_finite()
                }
                _ => false,
            };
            if !rises || steps.len() == DEQUANTIZING_STEPS {
                return None;
            }
            steps.push(node.clone());
            x = node.operands[0];
        }
        (!steps.is_empty()).then_some((x, steps))
    }

    /// Whether every window is sure to hold an element of `x`. One that doesn't yields the padding's value.
    fn windows_meet_image(&mut self, x: Value, pooling: &Pooling) -> Result<bool> {
        let (shape, extents) = (self.shape(x), self.window_extents(x, pooling)?);
        Ok(extents.iter().enumerate().all(|(axis, Extent { padding, overhang, .. })| {
            let size = &shape[2 + axis];
            pooling.sliding.dilations[axis] == 1
                && (&padding.0 + &padding.1 + overhang + 1).is_at_most(&pooling.kernel[axis])
                && *size != 0
                && !self.depends_on_data(size)
        }))
    }

    /// The mean of each window. The padding counts as zeros, or not at all.
    pub fn average_pool(
        &mut self,
        x: Value,
        pooling: &Pooling,
        count_padding: bool,
    ) -> Result<Value> {
        self.at_full_precision(x, |b, x| {
            let sums = b.pool(Combine::Sum, x, pooling)?;
            let (ty, shape) = (b.scalar_type(x), b.shape(x));
            let (zero, mut divisor) = (b.scalar(ty, 0)?, b.scalar(ty, 1)?);
            for (axis, extent) in b.window_extents(x, pooling)?.iter().enumerate() {
                let (before, after) = extent.padding.clone();
                let (counted, skipped) = match count_padding {
                    true => {
                        (&shape[2 + axis] + before + after, (Dim::ZERO, extent.overhang.clone()))
                    }
                    false => (shape[2 + axis].clone(), (before, after + &extent.overhang)),
                };
                let counts = if skipped.0 == 0 && skipped.1 == 0 {
                    b.size(ty, &pooling.kernel[axis])?
                } else {
                    let ones = b.filled(ty, &[counted], 1)?;
                    let ones = b.pad(ones, &[skipped], zero)?;
                    let windows = b.windows_along(ones, 0, pooling, axis, extent)?;
                    let counts = b.reduce(Combine::Sum, windows, &[1])?;
                    b.along_axis(counts, 2 + axis, shape.len())?
                };
                divisor = b.mul(divisor, counts)?;
            }
            b.div(sums, divisor)
        })
    }

    /// The [`Builder::lp_norm`] of each window.
    pub fn lp_pool(&mut self, x: Value, pooling: &Pooling, p: usize) -> Result<Value> {
        let zero = self.scalar_like(x, 0)?;
        let windows = self.windows(x, pooling, zero)?;
        let norms = self.lp_norm(windows, &pooling.window_axes(), p)?;
        self.squeeze(norms, &pooling.window_axes())
    }

    /// The `i32` position in all of `x`, in row-major order, of each window's first greatest element.
    pub fn max_pool_positions(&mut self, x: Value, pooling: &Pooling) -> Result<Value> {
        let axes = pooling.window_axes();
        let lowest = self.scalar_like(x, Combine::Max.identity(self.scalar_type(x)))?;
        let windows = self.windows(x, pooling, lowest)?;
        let is_greatest = self.is_extreme(Combine::Max, windows, &axes)?;
        let never = self.scalar(ScalarType::I32, i32::MAX)?;
        let positions = self.iota(ScalarType::I32, self.descriptor(x).count())?;
        let positions = self.reshape(positions, &self.shape(x))?;
        let positions = self.windows(positions, pooling, never)?;
        let candidates = self.select(is_greatest, positions, never)?;
        let first = self.reduce(Combine::Min, candidates, &axes)?;
        self.squeeze(first, &axes)
    }

    /// Where the windows lie along each spatial axis of `x`.
    fn window_extents(&mut self, x: Value, pooling: &Pooling) -> Result<Vec<Extent>> {
        let sizes = self.image_shape(x, pooling.kernel.len())?.split_off(2);
        let mut extents = Vec::new();
        for (axis, padding) in
            pooling.sliding.amounts(&sizes, &pooling.kernel)?.into_iter().enumerate()
        {
            let span = pooling.sliding.span(axis, &pooling.kernel[axis]);
            let travel = &sizes[axis] + &padding.0 + &padding.1 - &span;
            let mut extent = pooling.extent(axis, &sizes[axis], padding, &travel);
            // An input that turns out short gets a variant, which keeps the usual graph simple.
            let is_settled = travel.as_constant().is_some() || self.depends_on_data(&travel);
            if pooling.short_image != ShortImage::Refused
                && is_settled
                && !Dim::ZERO.is_at_most(&travel)
            {
                pooling.allow_for_short_image(axis, &mut extent, &travel);
                let image = self.descriptor(x);
                let why = format!(
                    "a window that spans {span} doesn't fit in axis {} of {image}",
                    2 + axis
                );
                self.require(Dim::ZERO, Relation::AtMost, extent.count.clone(), &why)?;
            }
            extents.push(extent);
        }
        Ok(extents)
    }

    /// Slides the window of one spatial axis along an axis of `padded`.
    fn windows_along(
        &mut self,
        padded: Value,
        axis: usize,
        pooling: &Pooling,
        spatial_axis: usize,
        extent: &Extent,
    ) -> Result<Value> {
        let window = Op::Window {
            axis,
            size: pooling.kernel[spatial_axis].clone(),
            stride: pooling.sliding.strides[spatial_axis],
            dilation: pooling.sliding.dilations[spatial_axis],
        };
        let windows = self.node(window, &[padded])?;
        self.slice(windows, axis, 0, &extent.count)
    }
}
