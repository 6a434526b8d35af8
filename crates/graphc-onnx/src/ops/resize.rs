//! Resize, and the older Upsample.

use graphc_ir::{
    Builder, Constant, Curve, Error, Filter, Grid, MapFn, Resize, Result, Rounding, Scale, Value,
    ensure,
};
use graphc_tensor::{Dim, MAX_ELEMENTS, ScalarType};

use super::slicing::axes_or_all;
use super::with_length;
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

/// An axis's new size, and its magnification.
type Target = (Dim, Scale);

/// Upsample, and Resize at opset 10.
fn upsample(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let scales = match n.opset {
        ..9 => {
            let listed = n.required("scales", Node::floats)?;
            b.constant(Constant::from_numbers(ScalarType::F32, [listed.len()], listed)?)?
        }
        _ => n.input(1)?,
    };
    let nearest = Filter::Nearest(Rounding::UpIfShrinking);
    let linear =
        Filter::Weighted { curve: Curve::Linear, antialias: false, exclude_outside: false };
    let filter =
        n.choice("mode", &[("nearest", nearest), ("linear", linear), ("bilinear", linear)])?;
    let resize =
        |(axis, (size, scale))| Resize { axis, size, scale, grid: Grid::Asymmetric, filter };
    let targets = scaled(b, n, &b.shape(x), scales)?;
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
        let is_kept = matches!(&scale, Scale::Ratio(new, old) if new == old);
        if !is_kept || matches!(grid, Grid::Region { .. }) {
            resizes.push(Resize { axis: axes[position], size, scale, grid, filter });
        }
    }
    b.resize(x, &resizes)
}

/// The inputs `scales` and `sizes`, where they have elements. Exporters pass an empty tensor for the
/// one that they leave out.
fn given(b: &mut Builder, n: &Node, length: usize) -> Result<[Option<Value>; 2]> {
    let may_have_elements = |&x: &Value| b.descriptor(x).count() != 0;
    let mut inputs = [n.optional(2)?, n.optional(3)?].map(|x| x.filter(may_have_elements));
    let is_alone = inputs.contains(&None);
    for input in &mut inputs {
        *input = match *input {
            Some(x) if is_alone => Some(with_length(b, x, Some(length))?),
            Some(x) if n.fixed(b, &b.descriptor(x).count())? > 0 => Some(x),
            _ => None,
        };
    }
    Ok(inputs)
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
    let sizes = match given(b, n, lengths.len())? {
        [Some(scales), None] => return scaled(b, n, lengths, scales),
        [None, Some(sizes)] => n.sizes(b, sizes)?,
        _ => return Err(Error::invalid("exactly one of `scales` and `sizes` must be given")),
    };
    ensure!(sizes.len() == lengths.len(), "{} sizes don't fit {} axes", sizes.len(), lengths.len());
    let ratios = sizes.into_iter().zip(lengths.iter().cloned());
    if aspect == Aspect::Stretch {
        return Ok(ratios.map(|(new, old)| (new.clone(), Scale::Ratio(new, old))).collect());
    }
    let better = |(a, b): (Dim, Dim), (c, d): (Dim, Dim)| {
        let excess = (&a * &d - &c * &b) * if aspect == Aspect::NotLarger { 1 } else { -1 };
        let switches = excess.greater(0).lesser(1).to_one_symbol();
        let choose = |old: Dim, new: Dim| {
            (old * (-&switches + 1).to_one_symbol() + new * &switches).to_one_symbol()
        };
        (choose(a, c), choose(b, d))
    };
    let Some((new, old)) = ratios.reduce(better) else { return Ok(Vec::new()) };
    let rounded =
        |length: &Dim| ((length * &new * 2 + &old) / (&old * 2).greater(1)).to_one_symbol();
    Ok(lengths
        .iter()
        .map(|length| (rounded(length), Scale::Ratio(new.clone(), old.clone())))
        .collect())
}

/// One by one, since exporters join known scales with unknown ones, and the known must stay so.
fn scaled(b: &mut Builder, n: &Node, lengths: &[Dim], scales: Value) -> Result<Vec<Target>> {
    let scales = with_length(b, scales, Some(lengths.len()))?;
    let (count, listed) = (lengths.len(), b.descriptor(scales));
    ensure!(listed.count() == count as i64, "the scales {listed} don't fit {count} axes");
    let scales = b.reshape(scales, &[count.into()])?;
    let target = |(position, length): (usize, &Dim)| {
        let scale = b.pick(scales, 0, position)?;
        if let Some(known) = b.known_constant(scale).and_then(Constant::only_number) {
            let (numerator, denominator) = fraction(known.to_f64())?;
            let ratio = Scale::Ratio(numerator.into(), denominator.into());
            return Ok((length * numerator / denominator, ratio));
        }
        n.leave_to_the_run(b, scales)?;
        let factor = b.cast(scale, ScalarType::F32)?;
        Ok((scaled_size(b, length, factor)?, Scale::Factor(factor)))
    };
    lengths.iter().enumerate().map(target).collect()
}

/// `length` times the `f32` scalar `factor`, rounded down. A factor that isn't positive fails the run.
fn scaled_size(b: &mut Builder, length: &Dim, factor: Value) -> Result<Dim> {
    let [real_length, whole_length] =
        [ScalarType::F32, ScalarType::I64].map(|ty| b.size(ty, length));
    let product = b.mul(real_length?, factor)?;
    let size = b.cast(product, ScalarType::I64)?;
    // An `f32` doesn't hold every length, and an axis that is left alone must keep its own.
    let is_kept = b.map_with(MapFn::Eq, factor, 1)?;
    let size = b.select(is_kept, whole_length?, size)?;
    let (zero, refused) = (b.scalar_like(factor, 0)?, b.scalar_like(size, -1)?);
    let is_positive = b.lt(zero, factor)?;
    let size = b.select(is_positive, size, refused)?;
    b.bind(size, "scaled_size", (0, MAX_ELEMENTS))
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
