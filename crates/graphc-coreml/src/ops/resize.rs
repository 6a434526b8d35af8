//! Resampling the last axes of an image, on a new grid.

use graphc_ir::{
    Builder, Curve, Error, Filter, Grid, Resize, Result, Rounding, Scale, Value, ensure,
};
use graphc_tensor::Dim;
use graphc_tensor::ScalarType::F64;

use crate::import::Node;
use crate::registry::{Operator, one, widening};

pub(super) const OPERATORS: &[Operator] = &[
    widening(
        "resize",
        "x shape resized_dims interpolation_mode=LINEAR|NEAREST_NEIGHBOR \
         sampling_mode=DEFAULT|STRICT_ALIGN_CORNERS|ALIGN_CORNERS|OFFSET_CORNERS|UNALIGN_CORNERS",
        resize_to_shape,
    ),
    widening(
        "resize_bilinear",
        "x target_size_height target_size_width \
         sampling_mode=DEFAULT|STRICT_ALIGN_CORNERS|ALIGN_CORNERS|OFFSET_CORNERS|UNALIGN_CORNERS",
        |b, n| resize(b, n.x()?, target_sizes(n)?, Method::Linear(sampling(n)?)),
    ),
    one("resize_nearest_neighbor", "x target_size_height target_size_width", |b, n| {
        resize(b, n.x()?, target_sizes(n)?, Method::Nearest(Grid::Centres))
    }),
    widening(
        "upsample_bilinear",
        "x scale_factor_height scale_factor_width align_corners half_pixel_centers",
        upsample_bilinear,
    ),
    one("upsample_nearest_neighbor", "x scale_factor_height scale_factor_width", |b, n| {
        resize(b, n.x()?, scaled_sizes(b, n)?, Method::Nearest(Grid::Asymmetric))
    }),
];

/// Scale factors that people write, such as 0.7 or 1/3, are fractions with a divisor up to this.
const MAX_SIMPLE_DIVISOR: i64 = 1000;

#[derive(Clone, Copy)]
enum Method {
    Nearest(Grid),
    Linear(Sampling),
}

/// MIL's `sampling_mode`.
#[derive(Clone, Copy, PartialEq)]
enum Sampling {
    Default,
    StrictAlignCorners,
    /// The same, but a single new element lies in the middle.
    AlignCorners,
    /// The middles of equal parts of the way from the first element to the last.
    OffsetCorners,
    UnalignCorners,
}

fn sampling(n: &Node) -> Result<Sampling> {
    let modes = [
        ("DEFAULT", Sampling::Default),
        ("STRICT_ALIGN_CORNERS", Sampling::StrictAlignCorners),
        ("ALIGN_CORNERS", Sampling::AlignCorners),
        ("OFFSET_CORNERS", Sampling::OffsetCorners),
        ("UNALIGN_CORNERS", Sampling::UnalignCorners),
    ];
    n.choice("sampling_mode", &modes)
}

/// `x` with these sizes along its last axes.
fn resize(b: &mut Builder, x: Value, sizes: Vec<Dim>, method: Method) -> Result<Value> {
    let (first, mut axes) = (b.axis(x, -(sizes.len() as i64))?, Vec::new());
    let linear =
        Filter::Weighted { curve: Curve::Linear, antialias: false, exclude_outside: false };
    for (axis, size) in (first..).zip(sizes) {
        let length = b.extent(x, axis)?;
        let (grid, filter, span) = match method {
            Method::Nearest(grid) => (grid, Filter::Nearest(Rounding::Down), length),
            Method::Linear(Sampling::Default) => (Grid::Asymmetric, linear, length),
            Method::Linear(Sampling::StrictAlignCorners) => (Grid::AlignCorners, linear, length),
            Method::Linear(Sampling::AlignCorners) => {
                let (start, end) = (b.scalar(F64, 0)?, b.scalar(F64, 1)?);
                (Grid::Region { start, end, fill: 0.0 }, linear, length)
            }
            Method::Linear(Sampling::OffsetCorners) => {
                (Grid::Centres, linear, (length - 1).greater(1))
            }
            Method::Linear(Sampling::UnalignCorners) => (Grid::HalfPixel, linear, length),
        };
        axes.push(Resize { axis, scale: Scale::Ratio(size.clone(), span), size, grid, filter });
    }
    b.resize(x, &axes)
}

fn target_sizes(n: &Node) -> Result<Vec<Dim>> {
    let size = |name| n.or(name, 1_usize).map(Dim::from);
    Ok(vec![size("target_size_height")?, size("target_size_width")?])
}

/// The sizes times their factors, rounded down. The grid follows from the sizes, not the factors.
fn scaled_sizes(b: &Builder, n: &Node) -> Result<Vec<Dim>> {
    let size = |(name, from_end)| {
        let (axis, factor) = (b.axis(n.x()?, from_end)?, n.or(name, 1.0_f64)? as f32);
        ensure!(factor > 0.0 && factor.is_finite(), "`{name}` is {factor}");
        // The writer's own rounding decides, where it is known.
        if let Some(size) = n.declared_result_size(axis) {
            return Ok(size.into());
        }
        let times = |divisor: i64| (f64::from(factor) * divisor as f64).round();
        let is_exact = |&divisor: &i64| (times(divisor) / divisor as f64) as f32 == factor;
        let divisor = (1..=MAX_SIMPLE_DIVISOR).find(is_exact).unwrap_or(1 << f32::MANTISSA_DIGITS);
        Ok(b.extent(n.x()?, axis)? * (times(divisor) as i64) / divisor)
    };
    [("scale_factor_height", -2), ("scale_factor_width", -1)].into_iter().map(size).collect()
}

fn upsample_bilinear(b: &mut Builder, n: &Node) -> Result<Value> {
    let aligns = n.or("align_corners", true)?;
    let sampling = match (aligns, n.or("half_pixel_centers", !aligns)?) {
        (true, false) => Sampling::StrictAlignCorners,
        (false, true) => Sampling::UnalignCorners,
        (false, false) => Sampling::Default,
        (true, true) => return Err(Error::invalid("aligned corners have no half-pixel centres")),
    };
    resize(b, n.x()?, scaled_sizes(b, n)?, Method::Linear(sampling))
}

fn resize_to_shape(b: &mut Builder, n: &Node) -> Result<Value> {
    let (x, shape, count) = (n.x()?, n.sizes(b, "shape")?, n.get::<usize>("resized_dims")?);
    ensure!(count <= shape.len().min(b.rank(x)), "there are no {count} axes to resize");
    let sizes = shape[shape.len() - count..].iter().zip(b.shape(x).split_off(b.rank(x) - count));
    // A size of 0, which may be computed, keeps the axis as it is.
    let sizes = sizes.map(|(size, own)| match *size == own {
        true => own,
        false => size + own * (-size.lesser(1) + 1),
    });
    let sizes = sizes.collect();
    let is_linear =
        n.choice("interpolation_mode", &[("LINEAR", true), ("NEAREST_NEIGHBOR", false)])?;
    let method = match sampling(n)? {
        sampling if is_linear => Method::Linear(sampling),
        Sampling::Default => Method::Nearest(Grid::Centres),
        _ => return Err(Error::unsupported("NEAREST_NEIGHBOR needs the sampling mode DEFAULT")),
    };
    resize(b, x, sizes, method)
}
