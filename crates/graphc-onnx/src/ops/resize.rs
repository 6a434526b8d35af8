//! Resize, and the older Upsample.

use graphc_ir::{Builder, Curve, Error, Filter, Grid, Resize, Result, Rounding, Value, ensure};
use graphc_tensor::{Dim, MAX_ELEMENTS, ScalarType};

use super::slicing::axes_or_all;
use crate::Operator;
use crate::import::Node;
use crate::registry::one;

pub(super) const OPERATORS: &[Operator] = &[
    one(
        "Resize",
        "antialias axes coordinate_transformation_mode=half_pixel|half_pixel_symmetric|\
         pytorch_half_pixel|align_corners|asymmetric|tf_half_pixel_for_nn|tf_crop_and_resize \
         cubic_coeff_a exclude_outside extrapolation_value \
         keep_aspect_ratio_policy=stretch|not_larger|not_smaller \
         mode=nearest|linear|bilinear|cubic \
         nearest_mode=round_prefer_floor|round_prefer_ceil|floor|ceil",
        |b, n| if n.opset < 11 { upsample(b, n) } else { resize(b, n) },
    ),
    one("Upsample", "mode=nearest|linear|bilinear scales", upsample),
];

/// An axis's new size, and its magnification as a fraction.
type Target = (Dim, (Dim, Dim));

/// Upsample, and Resize at opset 10.
fn upsample(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let scales =
        if n.opset < 9 { n.required("scales", Node::floats)? } else { n.reals(b, n.input(1)?)? };
    let is_linear =
        n.choice("mode", &[("nearest", false), ("linear", true), ("bilinear", true)])?;
    let resize = |(axis, (size, scale))| {
        let filter = match is_linear {
            true => {
                Filter::Weighted { curve: Curve::Linear, antialias: false, exclude_outside: false }
            }
            false if scales[axis] < 1.0 => Filter::Nearest(Rounding::Up),
            false => Filter::Nearest(Rounding::Down),
        };
        Resize { axis, size, scale, grid: Grid::Asymmetric, filter }
    };
    let targets = scaled(&b.shape(x), &scales)?;
    b.resize(x, &targets.into_iter().enumerate().map(resize).collect::<Vec<_>>())
}

fn resize(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let axes = axes_or_all(n.ints("axes")?, b.rank(x))?;
    let lengths: Vec<_> = axes.iter().map(|&axis| b.shape(x)[axis].clone()).collect();
    let (targets, filter) = (targets(b, n, &lengths)?, filter(n)?);
    let mut resizes = Vec::new();
    for (position, (size, scale)) in targets.into_iter().enumerate() {
        let grid = grid(b, n, position, axes.len())?;
        // An axis that keeps its size is left alone, whatever the grid, unless it is cropped.
        if scale.0 != scale.1 || matches!(grid, Grid::Region { .. }) {
            resizes.push(Resize { axis: axes[position], size, scale, grid, filter });
        }
    }
    b.resize(x, &resizes)
}

/// An input that has elements. Exporters pass an empty tensor for one that they leave out.
fn given(b: &Builder, n: &Node, position: usize) -> Result<Option<Value>> {
    let Some(x) = n.optional(position)? else { return Ok(None) };
    Ok((n.fixed(b, &b.descriptor(x).count())? > 0).then_some(x))
}

#[derive(Clone, Copy, PartialEq)]
enum Aspect {
    Stretch,
    NotLarger,
    NotSmaller,
}

fn targets(b: &mut Builder, n: &Node, lengths: &[Dim]) -> Result<Vec<Target>> {
    let policies = [
        ("stretch", Aspect::Stretch),
        ("not_larger", Aspect::NotLarger),
        ("not_smaller", Aspect::NotSmaller),
    ];
    let aspect = n.choice("keep_aspect_ratio_policy", &policies)?;
    let sizes = match (given(b, n, 2)?, given(b, n, 3)?) {
        (Some(scales), None) => return scaled(lengths, &n.reals(b, scales)?),
        (None, Some(sizes)) => n.sizes(b, sizes)?,
        _ => return Err(Error::invalid("exactly one of `scales` and `sizes` must be given")),
    };
    ensure!(sizes.len() == lengths.len(), "{} sizes don't fit {} axes", sizes.len(), lengths.len());
    let scales = sizes.into_iter().zip(lengths.iter().cloned());
    if aspect == Aspect::Stretch {
        return Ok(scales.map(|scale| (scale.0.clone(), scale)).collect());
    }
    let fixed = scales.map(|(size, length)| Ok((n.fixed(b, &size)?, n.fixed(b, &length)?)));
    let mut scales = fixed.collect::<Result<Vec<_>>>()?;
    scales.sort_by(|x, y| (x.0 as f64 / x.1 as f64).total_cmp(&(y.0 as f64 / y.1 as f64)));
    let (new, old) = scales[if aspect == Aspect::NotLarger { 0 } else { scales.len() - 1 }];
    let rounded = |length: &Dim| (length * new * 2 + old) / (2 * old);
    Ok(lengths.iter().map(|length| (rounded(length), (new.into(), old.into()))).collect())
}

fn scaled(lengths: &[Dim], scales: &[f64]) -> Result<Vec<Target>> {
    ensure!(
        scales.len() == lengths.len(),
        "the scales {scales:?} don't fit {} axes",
        lengths.len()
    );
    let target = |(length, &scale): (&Dim, _)| {
        let (numerator, denominator) = fraction(scale)?;
        Ok((length * numerator / denominator, (numerator.into(), denominator.into())))
    };
    lengths.iter().zip(scales).map(target).collect()
}

/// The first convergent of `scale` that is the same `f32`. It is what the model's author meant: ten
/// elements scaled by 0.7 are seven, though that `f32` is a little under 0.7.
fn fraction(scale: f64) -> Result<(i64, i64)> {
    let most = MAX_ELEMENTS as f64;
    ensure!((1.0 / most..=most).contains(&scale), "{scale} is no scale");
    let (mut previous, mut current, mut rest) = ((0.0, 1.0), (1.0, 0.0), scale);
    while (current.0 / current.1) as f32 != scale as f32 {
        let whole = rest.floor();
        (previous, current) =
            (current, (whole * current.0 + previous.0, whole * current.1 + previous.1));
        rest = 1.0 / (rest - whole);
    }
    Ok((current.0 as i64, current.1 as i64))
}

fn filter(n: &Node) -> Result<Filter> {
    let roundings = [
        ("round_prefer_floor", Rounding::HalfDown),
        ("round_prefer_ceil", Rounding::HalfUp),
        ("floor", Rounding::Down),
        ("ceil", Rounding::Up),
    ];
    let (antialias, exclude_outside) =
        (n.flag("antialias", false)?, n.flag("exclude_outside", false)?);
    let weighted = |curve| Filter::Weighted { curve, antialias, exclude_outside };
    let filters = [
        ("nearest", Filter::Nearest(n.choice("nearest_mode", &roundings)?)),
        ("linear", weighted(Curve::Linear)),
        ("cubic", weighted(Curve::Cubic(n.float("cubic_coeff_a", -0.75)?))),
    ];
    n.choice("mode", &filters)
}

/// The grid of the axis at this position among the `count` that are resized.
fn grid(b: &mut Builder, n: &Node, position: usize, count: usize) -> Result<Grid> {
    let grids = [
        ("half_pixel", Some(Grid::HalfPixel)),
        ("half_pixel_symmetric", Some(Grid::HalfPixelSymmetric)),
        ("pytorch_half_pixel", Some(Grid::HalfPixelOrFirst)),
        ("align_corners", Some(Grid::AlignCorners)),
        ("asymmetric", Some(Grid::Asymmetric)),
        ("tf_half_pixel_for_nn", Some(Grid::Centres)),
        ("tf_crop_and_resize", None),
    ];
    let (region, fill) = (n.optional(1)?, n.float("extrapolation_value", 0.0)?);
    if let Some(grid) = n.choice("coordinate_transformation_mode", &grids)? {
        return Ok(grid);
    }
    let region = region.ok_or_else(|| Error::invalid("tf_crop_and_resize needs `roi`"))?;
    let region = b.cast(region, ScalarType::F64)?;
    let region = b.reshape(region, &[(2 * count).into()])?;
    let (start, end) = (b.pick(region, 0, position)?, b.pick(region, 0, count + position)?);
    Ok(Grid::Region { start, end, fill })
}

#[cfg(test)]
mod tests {
    #[test]
    fn scales_are_the_fractions_that_they_stand_for() {
        let fraction = |scale: f32| super::fraction(scale.into()).unwrap();
        assert_eq!([0.7, 2.0, 1.0 / 3.0, 1.25].map(fraction), [(7, 10), (2, 1), (1, 3), (5, 4)]);
        for scale in (0x3080_0000..0x4e00_0000).step_by(9973).map(f32::from_bits) {
            let (numerator, denominator) = fraction(scale);
            assert_eq!((numerator as f64 / denominator as f64) as f32, scale);
        }
    }
}
