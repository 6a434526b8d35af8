//! Resampling an array on a finer or coarser grid, one axis at a time.
//!
//! Positions and weights are small tables, worked out in `f64` so that ties fall exactly.

use graphc_tensor::ScalarType::{F32, F64, I32, I64};
use graphc_tensor::{Dim, MAX_ELEMENTS};

use crate::{Builder, Combine, MapFn, Result, Value};

/// Up to this many neighbours are added one by one, so that the sum is a plain map.
const UNROLLED_TAPS: usize = 4;

/// How one axis is resampled.
#[derive(Clone, Debug, PartialEq)]
pub struct Resize {
    /// The axis.
    pub axis: usize,
    /// Its new size.
    pub size: Dim,
    /// The magnification.
    pub scale: Scale,
    /// Where each new element lies among the old ones.
    pub grid: Grid,
    /// How a new element is made of its neighbours.
    pub filter: Filter,
}

/// By how much an axis is magnified.
#[derive(Clone, Debug, PartialEq)]
pub enum Scale {
    /// A numerator and a denominator: the new and the old size, unless the new one was rounded.
    Ratio(Dim, Dim),
    /// A positive `f32` scalar, which a run reads.
    Factor(Value),
}

/// The old position of the new position `i`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grid {
    /// `i / scale`.
    Asymmetric,
    /// `(i + ½) / scale`.
    Centres,
    /// `(i + ½) / scale - ½`.
    HalfPixel,
    /// [`Grid::HalfPixel`], but 0 if the new size is 1.
    HalfPixelOrFirst,
    /// [`Grid::HalfPixel`], shifted so that the middles of the two grids meet.
    HalfPixelSymmetric,
    /// Evenly from the first element to the last.
    AlignCorners,
    /// Evenly through a part of the axis, in which 0 is the first element and 1 the last.
    Region {
        /// The `f64` scalar at which the part starts.
        start: Value,
        /// The `f64` scalar at which it ends.
        end: Value,
        /// The result outside the array.
        fill: f64,
    },
}

/// How an element is made of its neighbours.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Filter {
    /// It is one of them.
    Nearest(Rounding),
    /// It is their weighted sum.
    Weighted {
        /// The weight at each distance.
        curve: Curve,
        /// Whether the curve is stretched by the factor by which the axis shrinks.
        antialias: bool,
        /// Whether neighbours outside the array have no weight, instead of repeating its edge.
        exclude_outside: bool,
    },
}

/// Which neighbour is the nearest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rounding {
    /// The one below.
    Down,
    /// The one above.
    Up,
    /// The closer one, or the one below in a tie.
    HalfDown,
    /// The closer one, or the one above in a tie.
    HalfUp,
    /// The one above if the axis shrinks, and else the one below.
    UpIfShrinking,
}

/// A neighbour's weight as a function of its distance.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Curve {
    /// A triangle.
    Linear,
    /// Keys's cubic, with this coefficient `a`.
    Cubic(f64),
}

impl Curve {
    /// The distance from which the weight is zero.
    pub(super) fn reach(self) -> i64 {
        if self == Self::Linear { 1 } else { 2 }
    }
}

impl Resize {
    /// Whether an axis of this length is likely to shrink. One of any length is if it gets a fixed
    /// size, unless that is 1: a batch is "resized" to the size that it has.
    fn shrinks(&self, length: &Dim) -> bool {
        match self.size.as_constant() {
            Some(size) => size > 1 && size < length.bounds().1,
            None => self.size.typical() < length.typical(),
        }
    }

    /// The number of times that each element repeats, if that is all that happens.
    fn repeats(&self, length: &Dim) -> Option<Dim> {
        use {Grid::*, Rounding::*};
        let Scale::Ratio(magnified, original) = &self.scale else { return None };
        let factor = magnified / original;
        let whole = factor.as_constant().filter(|&factor| factor > 0)?;
        let is_exact = &factor * original == *magnified && &factor * length == self.size;
        let repeats = match (self.grid, self.filter) {
            (Region { .. }, _) => false,
            (Asymmetric | Centres, Filter::Nearest(Down | UpIfShrinking)) => true,
            (Centres, _) => false,
            (Asymmetric, Filter::Nearest(HalfDown)) => whole <= 2,
            (
                HalfPixel | HalfPixelOrFirst | HalfPixelSymmetric,
                Filter::Nearest(HalfDown | HalfUp),
            ) => true,
            _ => whole == 1,
        };
        (is_exact && repeats).then_some(factor)
    }
}

impl Builder {
    /// `x` resampled along some axes. Integers are rounded to nearest.
    pub fn resize(&mut self, x: Value, axes: &[Resize]) -> Result<Value> {
        let ty = self.scalar_type(x);
        let blends = axes.iter().any(|resize| matches!(resize.filter, Filter::Weighted { .. }));
        let working_type = if !blends {
            ty
        } else if ty == F64 || (ty.is_integer() && ty.bits() > 16) {
            F64
        } else {
            F32
        };
        let mut x = self.convert(x, working_type)?;
        // The last axis has the dearest gather, so it comes after the others that shrink, and before
        // those that grow.
        let shape = self.shape(x);
        let shrinks = |resize: &&Resize| shape.get(resize.axis).is_some_and(|x| resize.shrinks(x));
        let (shrinking, growing): (Vec<_>, Vec<_>) = axes.iter().partition(shrinks);
        for resize in shrinking.into_iter().chain(growing.into_iter().rev()) {
            x = self.resize_axis(x, resize)?;
        }
        if blends && !ty.is_float() {
            x = self.map(MapFn::Round, &[x])?;
        }
        self.convert(x, ty)
    }

    fn resize_axis(&mut self, x: Value, resize: &Resize) -> Result<Value> {
        let (axis, length) = (resize.axis, self.extent(x, resize.axis)?);
        if let Some(times) = resize.repeats(&length) {
            return self.repeat_each(x, axis, &times);
        }
        let positions = self.old_positions(resize, &length)?;
        let is_kept = self.is_kept(resize, &length)?;
        let resized = match resize.filter {
            Filter::Nearest(rounding) => {
                let mut nearest = self.round_by(positions, rounding, &resize.scale)?;
                if let Some(is_kept) = is_kept {
                    let own = self.iota(F64, &resize.size)?;
                    nearest = self.select(is_kept, own, nearest)?;
                }
                let indices = self.clamped_indices(nearest, &length)?;
                self.gather(x, axis, &[indices])?
            }
            Filter::Weighted { curve, antialias, exclude_outside } => {
                let stretch = antialias.then_some((&resize.scale, &length));
                let [neighbours, weights] = self.neighbourhoods(positions, curve, stretch)?;
                let mut weights = match exclude_outside {
                    true => self.where_inside(neighbours, &length, weights, 0.0)?,
                    false => weights,
                };
                if antialias || exclude_outside {
                    let total = self.reduce(Combine::Sum, weights, &[1])?;
                    weights = self.div(weights, total)?;
                }
                let indices = self.clamped_indices(neighbours, &length)?;
                let blended = self.blend(x, axis, indices, weights)?;
                match is_kept {
                    Some(is_kept) => {
                        let own = self.iota(I32, &resize.size)?;
                        let own = self.clamped_indices(own, &length)?;
                        let kept = self.gather(x, axis, &[own])?;
                        self.select(is_kept, kept, blended)?
                    }
                    None => blended,
                }
            }
        };
        let Grid::Region { fill, .. } = resize.grid else { return Ok(resized) };
        let positions = self.along_axis(positions, axis, self.rank(x))?;
        self.where_inside(positions, &length, resized, fill)
    }

    /// Whether the axis stays as it is, if only a run can tell. It must then not be blended, since a
    /// weight of 0 would still spread an infinity from one image or channel to the next.
    fn is_kept(&mut self, resize: &Resize, length: &Dim) -> Result<Option<Value>> {
        match (&resize.scale, resize.grid) {
            (_, Grid::Region { .. }) => Ok(None),
            (&Scale::Factor(factor), _) => self.map_with(MapFn::Eq, factor, 1).map(Some),
            (Scale::Ratio(magnified, original), _) => {
                if !self.depends_on_data(&resize.size) {
                    return Ok(None);
                }
                let [a, b] = [magnified - original, &resize.size - length].map(|x| x.greater(-&x));
                let change = self.size(I64, &(a + b))?;
                self.map_with(MapFn::Eq, change, 0).map(Some)
            }
        }
    }

    /// Where each new element lies on the old axis.
    fn old_positions(&mut self, resize: &Resize, length: &Dim) -> Result<Value> {
        let size = &resize.size;
        let (magnified, original) = match (&resize.scale, resize.grid) {
            (Scale::Ratio(magnified, original), _) => (magnified, original),
            (Scale::Factor(_), Grid::AlignCorners | Grid::Region { .. }) => (size, length),
            (&Scale::Factor(factor), _) => return self.positions_by_factor(resize, factor, length),
        };
        let (several, gaps) = ((size - 1).lesser(1), (size - 1).greater(1));
        // Each grid is `(slope · i + offset) / divisor`, in whole numbers.
        let (slope, offset, divisor) = match resize.grid {
            Grid::Asymmetric => (original.clone(), Dim::ZERO, magnified.clone()),
            Grid::Centres => (original * 2, original.clone(), magnified * 2),
            Grid::HalfPixel => (original * 2, original - magnified, magnified * 2),
            Grid::HalfPixelOrFirst => {
                (original * 2, (original - magnified) * several, magnified * 2)
            }
            Grid::HalfPixelSymmetric => {
                (original * 2, (length - 1) * magnified - (size - 1) * original, magnified * 2)
            }
            Grid::AlignCorners => (length - 1, Dim::ZERO, gaps),
            Grid::Region { .. } => ((length - 1) * 2, (length - 1) * (-several + 1), gaps * 2),
        };
        let [slope, offset, divisor] = [slope, offset, divisor].map(|dim| self.size(F64, &dim));
        let steps = self.iota(F64, size)?;
        let scaled = self.mul(steps, slope?)?;
        let shifted = self.add(scaled, offset?)?;
        let positions = self.div(shifted, divisor?)?;
        let Grid::Region { start, end, .. } = resize.grid else { return Ok(positions) };
        let (share, last) = (self.sub(end, start)?, self.size(F64, &(length - 1))?);
        let (within, first) = (self.mul(positions, share)?, self.mul(start, last)?);
        self.add(first, within)
    }

    /// [`Builder::old_positions`] on a grid that follows from the scale.
    fn positions_by_factor(
        &mut self,
        resize: &Resize,
        factor: Value,
        length: &Dim,
    ) -> Result<Value> {
        let (steps, factor) = (self.iota(F64, &resize.size)?, self.cast(factor, F64)?);
        let centres =
            self.affine(steps, 1.0, if resize.grid == Grid::Asymmetric { 0.0 } else { 0.5 })?;
        let mut positions = self.div(centres, factor)?;
        if matches!(resize.filter, Filter::Nearest(_)) {
            // The `f32` for 0.6 is a little more. Only at that precision is 3 / 0.6 the 5 that is meant.
            let rounded = self.cast(positions, F32)?;
            positions = self.cast(rounded, F64)?;
        }
        if matches!(resize.grid, Grid::Asymmetric | Grid::Centres) {
            return Ok(positions);
        }
        let positions = self.affine(positions, 1.0, -0.5)?;
        match resize.grid {
            Grid::HalfPixelOrFirst => {
                let several = self.size(F64, &(&resize.size - 1).lesser(1))?;
                self.mul(positions, several)
            }
            Grid::HalfPixelSymmetric => {
                let (size, length) = (self.size(F64, &resize.size)?, self.size(F64, length)?);
                let unrounded = self.mul(length, factor)?;
                let unrounded = self.cast(unrounded, F32)?;
                let unrounded = self.cast(unrounded, F64)?;
                let share = self.div(size, unrounded)?;
                let covered = self.mul(share, length)?;
                let left_over = self.sub(length, covered)?;
                let shift = self.scale(left_over, 0.5)?;
                self.add(positions, shift)
            }
            _ => Ok(positions),
        }
    }

    /// The scale as an `f64` scalar, or 1 if it is more.
    fn shrinkage(&mut self, scale: &Scale) -> Result<Value> {
        match scale {
            Scale::Ratio(magnified, original) => {
                let wide = self.size(F64, &original.greater(magnified))?;
                let narrow = self.size(F64, magnified)?;
                self.div(narrow, wide)
            }
            &Scale::Factor(factor) => {
                let factor = self.cast(factor, F64)?;
                self.map_with(MapFn::Min, factor, 1)
            }
        }
    }

    /// How many neighbours on each side a curve covers, once it is stretched by what an axis of this
    /// length shrinks.
    fn stretched_reach(&mut self, curve: Curve, scale: &Scale, length: &Dim) -> Result<Dim> {
        if let Scale::Ratio(magnified, original) = scale {
            return Ok((original.greater(magnified) * curve.reach()).div_ceil(magnified));
        }
        let (plain, shrinkage) = (self.scalar(F64, curve.reach())?, self.shrinkage(scale)?);
        let reach = self.div(plain, shrinkage)?;
        let reach = self.map(MapFn::Ceil, &[reach])?;
        // A scale that reaches further leaves no element.
        let most = self.size(F64, &((length + 1) * curve.reach()))?;
        let reach = self.min(reach, most)?;
        let reach = self.cast(reach, I64)?;
        self.bind(reach, "reach", (1, MAX_ELEMENTS))
    }

    fn round_by(&mut self, x: Value, rounding: Rounding, scale: &Scale) -> Result<Value> {
        let (shift, function) = match rounding {
            Rounding::UpIfShrinking => {
                let shrinkage = self.shrinkage(scale)?;
                let shrinks = self.map_with(MapFn::Lt, shrinkage, 1)?;
                let (above, below) = (self.map(MapFn::Ceil, &[x])?, self.floor(x)?);
                return self.select(shrinks, above, below);
            }
            Rounding::Down => (0.0, MapFn::Floor),
            Rounding::Up => (0.0, MapFn::Ceil),
            Rounding::HalfDown => (-0.5, MapFn::Ceil),
            Rounding::HalfUp => (0.5, MapFn::Floor),
        };
        let shifted = self.affine(x, 1.0, shift)?;
        self.map(function, &[shifted])
    }

    /// The neighbours of each position and their weights, both `[positions, taps]`.
    fn neighbourhoods(
        &mut self,
        positions: Value,
        curve: Curve,
        stretch: Option<(&Scale, &Dim)>,
    ) -> Result<[Value; 2]> {
        let (reach, shrink) = match stretch {
            Some((scale, length)) => {
                (self.stretched_reach(curve, scale, length)?, self.shrinkage(scale)?)
            }
            None => (curve.reach().into(), self.scalar(F64, 1)?),
        };
        let (taps, back) = (self.iota(F64, &reach * 2)?, self.size(F64, &(reach - 1))?);
        let positions = self.unsqueeze(positions, &[1])?;
        let (below, offsets) = (self.floor(positions)?, self.sub(taps, back)?);
        let neighbours = self.add(below, offsets)?;
        let distances = self.sub(neighbours, positions)?;
        let distances = self.mul(distances, shrink)?;
        Ok([neighbours, self.weight_at(distances, curve)?])
    }

    /// The curve's value at each distance, of either sign.
    pub(super) fn weight_at(&mut self, distance: Value, curve: Curve) -> Result<Value> {
        let distance = self.abs(distance)?;
        let distance = self.map_with(MapFn::Min, distance, curve.reach())?;
        let Curve::Cubic(a) = curve else { return self.affine(distance, -1.0, 1.0) };
        let near = self.polynomial(distance, [a + 2.0, -a - 3.0, 0.0, 1.0])?;
        let far = self.polynomial(distance, [a, -5.0 * a, 8.0 * a, -4.0 * a])?;
        let is_near = self.map_with(MapFn::Le, distance, 1)?;
        self.select(is_near, near, far)
    }

    /// The coefficients start with that of `x³`.
    fn polynomial(&mut self, x: Value, [first, second, rest @ ..]: [f64; 4]) -> Result<Value> {
        let start = self.affine(x, first, second)?;
        rest.into_iter().try_fold(start, |sum, coefficient| {
            let product = self.mul(sum, x)?;
            self.affine(product, 1.0, coefficient)
        })
    }

    /// The whole floats `positions` as `i32` indices, moved into an axis of this length.
    pub(super) fn clamped_indices(&mut self, positions: Value, length: &Dim) -> Result<Value> {
        let (indices, last) = (self.cast(positions, I32)?, self.size(I32, &(length - 1))?);
        let raised = self.map_with(MapFn::Max, indices, 0)?;
        self.min(raised, last)
    }

    /// `x` where `positions` lie from 0 to `length - 1`, and else `fill`.
    pub fn where_inside(
        &mut self,
        positions: Value,
        length: &Dim,
        x: Value,
        fill: f64,
    ) -> Result<Value> {
        let last = self.size(self.scalar_type(positions), &(length - 1))?;
        let (is_before, is_after) =
            (self.map_with(MapFn::Lt, positions, 0)?, self.lt(last, positions)?);
        let (is_outside, fill) = (self.or(is_before, is_after)?, self.scalar_like(x, fill)?);
        self.select(is_outside, fill, x)
    }

    /// The weighted sums along an axis, for `indices` and `weights` of shape `[size, taps]`.
    fn blend(&mut self, x: Value, axis: usize, indices: Value, weights: Value) -> Result<Value> {
        let (rank, weights) = (self.rank(x), self.cast(weights, self.scalar_type(x))?);
        let Some(taps) =
            self.extent(weights, 1)?.as_size().filter(|taps| (1..=UNROLLED_TAPS).contains(taps))
        else {
            let neighbours = self.gather(x, axis, &[indices])?;
            let weights = self.unsqueeze(weights, &(2..rank + 1 - axis).collect::<Vec<_>>())?;
            let terms = self.mul(neighbours, weights)?;
            let sums = self.reduce(Combine::Sum, terms, &[axis + 1])?;
            return self.squeeze(sums, &[axis + 1]);
        };
        let term = |tap: usize| {
            let (indices, weights) = (self.pick(indices, 1, tap)?, self.pick(weights, 1, tap)?);
            let (neighbours, weights) =
                (self.gather(x, axis, &[indices])?, self.along_axis(weights, axis, rank)?);
            self.mul(neighbours, weights)
        };
        let terms = (0..taps).map(term).collect::<Result<Vec<_>>>()?;
        terms[1..].iter().try_fold(terms[0], |sum, &term| self.add(sum, term))
    }
}
