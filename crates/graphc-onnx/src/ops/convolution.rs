//! Convolutions.

use graphc_ir::{Builder, Padding, Relation, Result, Sliding, Value, ensure};
use graphc_tensor::dim::List;
use graphc_tensor::{Dim, MAX_ELEMENTS};

use crate::Operator;
use crate::import::Node;
use crate::registry::one;

pub(super) const CONV: &str =
    "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER dilations group kernel_shape pads strides";

pub(super) const OPERATORS: &[Operator] = &[
    one("Conv", CONV, |b, n| convolve(b, n, n.first()?, n.optional(2)?)),
    one(
        "ConvTranspose",
        "auto_pad=NOTSET|VALID|SAME_UPPER|SAME_LOWER \
         dilations group kernel_shape output_padding output_shape pads strides",
        conv_transpose,
    ),
];

/// The number of axes of the image `x` after its batch and its channels.
pub(super) fn spatial_rank(b: &Builder, x: Value) -> Result<usize> {
    ensure!(b.rank(x) > 2, "{} has no spatial axis", b.descriptor(x));
    Ok(b.rank(x) - 2)
}

/// The attributes `strides`, `dilations`, `pads` and `auto_pad`.
pub(super) fn sliding(n: &Node, rank: usize) -> Result<Sliding> {
    let [strides, dilations] = ["strides", "dilations"].map(|name| {
        n.counts(name).map(|all| all.filter(|all| !all.is_empty()).unwrap_or(vec![1; rank]))
    });
    let pads = amounts(n, "pads", 2 * rank)?;
    let pairs = pads[..rank].iter().cloned().zip(pads[rank..].iter().cloned());
    let explicit = Padding::Explicit(pairs.collect());
    let none = Padding::Explicit(vec![(Dim::ZERO, Dim::ZERO); rank]);
    let choices = [
        ("NOTSET", &explicit),
        ("", &explicit),
        ("VALID", &none),
        ("SAME_UPPER", &Padding::SameUpper),
        ("SAME_LOWER", &Padding::SameLower),
    ];
    let padding = n.choice("auto_pad", &choices)?.clone();
    let sliding = Sliding { strides: strides?, dilations: dilations?, padding };
    sliding.check(rank).map(|()| sliding)
}

/// An attribute of `count` numbers that are not negative, and 0 by default.
fn amounts(n: &Node, name: &str, count: usize) -> Result<Vec<Dim>> {
    let amounts = n.ints(name)?.filter(|all| !all.is_empty()).unwrap_or(vec![0; count]);
    let fits = amounts.len() == count && amounts.iter().all(|x| (0..=MAX_ELEMENTS).contains(x));
    ensure!(fits, "`{name}` must be {count} sizes, and is {amounts:?}");
    Ok(amounts.into_iter().map(Dim::from).collect())
}

/// The spatial sizes of `weights`, which `kernel_shape` may repeat.
pub(super) fn kernel(b: &mut Builder, n: &Node, weights: Value, rank: usize) -> Result<Vec<Dim>> {
    let kernel = b.image_shape(weights, rank)?.split_off(2);
    if let Some(stated) = n.counts("kernel_shape")? {
        let why = format!("`kernel_shape` is {stated:?}, and the weights have {}", List(&kernel));
        ensure!(stated.len() == rank, "{why}");
        for (stated, size) in stated.iter().zip(&kernel) {
            b.require(size.clone(), Relation::Equal, stated.into(), &why)?;
        }
    }
    Ok(kernel)
}

/// The convolution that the node's attributes describe.
pub(super) fn convolve(
    b: &mut Builder,
    n: &Node,
    [x, weights]: [Value; 2],
    bias: Option<Value>,
) -> Result<Value> {
    let rank = spatial_rank(b, x)?;
    kernel(b, n, weights, rank)?;
    let y = b.conv(x, weights, &sliding(n, rank)?, n.count("group")?.unwrap_or(1))?;
    bias.map_or(Ok(y), |bias| b.add_per_channel(y, bias))
}

fn conv_transpose(b: &mut Builder, n: &Node) -> Result<Value> {
    let [x, weights] = n.first()?;
    let rank = spatial_rank(b, x)?;
    let (kernel, mut sliding) = (kernel(b, n, weights, rank)?, sliding(n, rank)?);
    let extra = amounts(n, "output_padding", rank)?;
    let target = n.counts("output_shape")?.filter(|sizes| !sizes.is_empty());
    ensure!(target.as_ref().is_none_or(|sizes| sizes.len() >= rank), "`output_shape` is too short");
    let crop = |(axis, size): (usize, &Dim)| {
        let stride = sliding.strides[axis];
        let full = (size - 1) * stride + sliding.span(axis, &kernel[axis]) + &extra[axis];
        let (wanted, sides) = match (&target, &sliding.padding) {
            (None, sides) => (size * stride, sides),
            (Some(sizes), Padding::SameUpper) => {
                (sizes[sizes.len() - rank + axis].into(), &Padding::SameUpper)
            }
            (Some(sizes), _) => (sizes[sizes.len() - rank + axis].into(), &Padding::SameLower),
        };
        let (before, after) = sides.split(axis, (&full - &wanted).greater(0));
        let shortfall = if matches!(sides, Padding::Explicit(_)) {
            Dim::ZERO
        } else {
            (wanted - full).greater(0)
        };
        (before, after - &extra[axis] - shortfall)
    };
    sliding.padding = Padding::Explicit(b.shape(x)[2..].iter().enumerate().map(crop).collect());
    let y = b.conv_transpose(x, weights, &sliding, n.count("group")?.unwrap_or(1))?;
    n.optional(2)?.map_or(Ok(y), |bias| b.add_per_channel(y, bias))
}
