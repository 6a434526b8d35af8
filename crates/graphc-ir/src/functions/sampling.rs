//! Reading an image `[batch, channels, sizes…]` between its pixels, at positions that are data.

use graphc_tensor::ScalarType::I32;
use graphc_tensor::{Dim, ScalarType};

use crate::{Builder, Curve, MapFn, Result, Value, ensure};

/// The most spatial axes. Each one multiplies the number of neighbours.
const MAX_SPATIAL_RANK: usize = 4;

/// What lies outside an image.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Border {
    /// This number.
    Constant(f64),
    /// The nearest pixel.
    Edge,
    /// The image mirrored about the middle of its last pixel.
    Reflect,
    /// The image mirrored about the outer side of its last pixel.
    Symmetric,
}

/// The indices of one neighbour along the axes so far, and its weight unless it is the only one.
type Neighbour = (Vec<Value>, Option<Value>);

impl Builder {
    /// The channels at each point, as a last axis. `images` holds each point's position in the batch,
    /// and `positions` its coordinate in pixels along each spatial axis; they broadcast together.
    /// Without a curve, a point takes the nearest pixel, and of two the even one.
    pub fn sample(
        &mut self,
        x: Value,
        images: Value,
        positions: &[Value],
        curve: Option<Curve>,
        border: Border,
    ) -> Result<Value> {
        let terms = self.weighted_neighbours(x, images, positions, curve, border)?;
        let mut sum = terms[1..].iter().try_fold(terms[0], |sum, &term| self.add(sum, term))?;
        if let (Border::Constant(fill), Some(curve)) = (border, curve)
            && fill != 0.0
        {
            // A point out of reach of every pixel gets the fill itself, not a rounded sum of shares.
            let (fill, reach) = (self.scalar_like(x, fill)?, curve.reach());
            for (&position, length) in positions.iter().zip(&self.shape(x)[2..]) {
                let position = self.unsqueeze(position, &[self.rank(position)])?;
                let end = self.size(self.scalar_type(position), &(length - 1 + reach))?;
                let (is_before, is_after) =
                    (self.map_with(MapFn::Le, position, -reach)?, self.le(end, position)?);
                let is_outside = self.or(is_before, is_after)?;
                sum = self.select(is_outside, fill, sum)?;
            }
        }
        Ok(sum)
    }

    /// The terms that [`Builder::sample`] adds up, of which there is at least one.
    pub fn weighted_neighbours(
        &mut self,
        mut x: Value,
        images: Value,
        positions: &[Value],
        curve: Option<Curve>,
        border: Border,
    ) -> Result<Vec<Value>> {
        let (rank, shape) = (positions.len(), self.image_shape(x, positions.len())?);
        ensure!(rank <= MAX_SPATIAL_RANK, "sampling is limited to {MAX_SPATIAL_RANK} spatial axes");
        if let Border::Constant(fill) = border {
            let fill = self.scalar_like(x, fill)?;
            x = self.pad_image(x, &vec![(Dim::ONE, Dim::ONE); rank], fill)?;
        }
        let pixels = self.move_axis(x, 1, rank + 1)?;
        let mut neighbours: Vec<Neighbour> = vec![(vec![images], None)];
        for (&position, length) in positions.iter().zip(&shape[2..]) {
            let mut widened = Vec::new();
            for (place, weight) in self.taps(position, curve)? {
                let index = self.pixel_index(place, length, border)?;
                for (indices, so_far) in &neighbours {
                    let joint = so_far.zip(weight).map(|(a, b)| self.mul(a, b)).transpose()?;
                    widened.push(([indices, &[index][..]].concat(), joint.or(weight)));
                }
            }
            neighbours = widened;
        }
        let term = |(indices, weight): Neighbour| {
            let mut channels = self.gather(pixels, 0, &indices)?;
            let Some(weight) = weight else { return Ok(channels) };
            let weight = self.unsqueeze(weight, &[self.rank(weight)])?;
            let weight = self.convert(weight, self.scalar_type(x))?;
            // A point on the last pixel has the fill as a neighbour of weight 0, and 0 · ∞ is NaN.
            if matches!(border, Border::Constant(fill) if !fill.is_finite()) {
                let is_unread = self.map_with(MapFn::Eq, weight, 0)?;
                channels = self.select(is_unread, weight, channels)?;
            }
            self.mul(channels, weight)
        };
        neighbours.into_iter().map(term).collect()
    }

    /// The whole positions around `position`, with their weights.
    fn taps(
        &mut self,
        position: Value,
        curve: Option<Curve>,
    ) -> Result<Vec<(Value, Option<Value>)>> {
        let Some(curve) = curve else {
            return Ok(vec![(self.map(MapFn::Round, &[position])?, None)]);
        };
        let below = self.floor(position)?;
        let fraction = self.sub(position, below)?;
        let tap = |offset: i64| {
            let distance = self.affine(fraction, 1.0, -offset as f64)?;
            Ok((self.affine(below, 1.0, offset as f64)?, Some(self.weight_at(distance, curve)?)))
        };
        (1 - curve.reach()..=curve.reach()).map(tap).collect()
    }

    /// The index of the pixel that stands for a whole position. A fill lies around the image already.
    fn pixel_index(&mut self, place: Value, length: &Dim, border: Border) -> Result<Value> {
        let (period, mirror) = match border {
            Border::Constant(_) => {
                let shifted = self.affine(place, 1.0, 1.0)?;
                return self.clamped_indices(shifted, &(length + 2));
            }
            Border::Edge => return self.clamped_indices(place, length),
            Border::Reflect => ((length * 2 - 2).greater(1), length * 2 - 2),
            Border::Symmetric => (length * 2, length * 2 - 1),
        };
        let (period, mirror) = (self.size(I32, &period)?, self.size(I32, &mirror)?);
        let index = self.cast(place, I32)?;
        let phase = self.modulo(index, period)?;
        let returning = self.sub(mirror, phase)?;
        self.min(phase, returning)
    }

    /// The position in pixels of a coordinate that runs from -1 to 1 across an axis: between the
    /// middles of its first and last pixel if `align_corners`, and else between their outer sides.
    pub fn in_pixels(
        &mut self,
        coordinate: Value,
        length: &Dim,
        align_corners: bool,
    ) -> Result<Value> {
        let share = self.affine(coordinate, 0.5, 0.5)?;
        self.share_in_pixels(share, length, align_corners)
    }

    /// As [`Builder::in_pixels`], for a coordinate that runs from 0 to 1.
    pub fn share_in_pixels(
        &mut self,
        share: Value,
        length: &Dim,
        align_corners: bool,
    ) -> Result<Value> {
        let across = self.size(self.scalar_type(share), &(length - i64::from(align_corners)))?;
        let position = self.mul(share, across)?;
        self.affine(position, 1.0, if align_corners { 0.0 } else { -0.5 })
    }

    /// The coordinate of each pixel of an axis: the inverse of [`Builder::in_pixels`].
    pub fn pixel_coordinates(
        &mut self,
        ty: ScalarType,
        length: &Dim,
        align_corners: bool,
    ) -> Result<Value> {
        let across = self.size(ty, &(length - i64::from(align_corners)).greater(1))?;
        let steps = self.iota(ty, length)?;
        let doubled = self.affine(steps, 2.0, if align_corners { 0.0 } else { 1.0 })?;
        let share = self.div(doubled, across)?;
        self.affine(share, 1.0, -1.0)
    }
}
