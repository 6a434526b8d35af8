//! Gives other forms to two kinds of convolution that would waste most of a tile's work.

use graphc_ir::{
    Builder, Contraction, Convolution, Graph, NodeId, Op, Result, Rule, Value, rewrite,
};
use graphc_schedule::typical_side;
use graphc_tensor::{Dim, ScalarType};

use crate::padding::zero_padding;

/// A group with more results than this fills enough of a vector by itself.
const LARGEST_MULTIPLIER: usize = 8;

/// A convolution is split if no more than this share of its terms lies inside the image. With more,
/// Winograd's form saves as much.
const LARGEST_SHARE_INSIDE: f64 = 0.6;

/// Each tap stores its results, which takes about a tenth of the time of a sum over this many channels.
const FEWEST_CHANNELS: usize = 128;

/// Each tap takes kernels of its own.
const MOST_TAPS: usize = 9;

/// Rewrites the convolutions for which it pays, and returns `None` if there are none.
pub fn reform_convolutions(graph: &Graph) -> Result<Option<Graph>> {
    let any = graph.nodes().any(|(_, node)| form(graph, &node.op, &node.operands).is_some());
    any.then(|| rewrite(graph, Builder::new(), Default::default(), &mut Reform)).transpose()
}

enum Form {
    /// Each channel gives this many results. Repeated so often, the channels make a depthwise convolution.
    Repeated(usize),
    /// Dilated taps lie mostly in the padding, as in DeepLab's pyramid. Each tap becomes a product
    /// with the part of the image that it meets.
    ByTap(Vec<Vec<Overlap>>),
}

/// Where one tap meets the image, along one axis.
struct Overlap {
    tap: usize,
    /// The first position in the image, and how many there are.
    start: Dim,
    count: Dim,
    /// The results before and after those.
    margins: (Dim, Dim),
}

struct Reform;

impl Rule for Reform {
    fn node(
        &mut self,
        b: &mut Builder,
        _: (&Graph, NodeId),
        op: Op,
        operands: &[Value],
    ) -> Result<Vec<Value>> {
        let (Some(form), Op::Convolution(convolution)) = (form(b.graph(), &op, operands), &op)
        else {
            return b.add_node(op, operands);
        };
        let (image, weights) = (operands[0], operands[1]);
        Ok(vec![match form {
            Form::Repeated(times) => {
                let image = with_channels_repeated(b, image, times)?;
                let depthwise =
                    Convolution { groups: convolution.groups * times, ..convolution.clone() };
                b.node(Op::Convolution(depthwise), &[image, weights])?
            }
            Form::ByTap(overlaps) => {
                let inside = b.graph().producer(image).operands[0];
                sum_over_taps(b, [inside, weights], &overlaps, &[])?
            }
        }])
    }
}

fn form(graph: &Graph, op: &Op, operands: &[Value]) -> Option<Form> {
    let Op::Convolution(convolution) = op else { return None };
    let taps = graph.descriptor(operands[1]).fixed_shape()?;
    let (taps, groups) = (taps.dimensions(), convolution.groups);
    if groups > 1 {
        let suits = taps[1] == 1 && (2..=LARGEST_MULTIPLIER).contains(&(taps[0] / groups));
        return suits.then_some(Form::Repeated(taps[0] / groups));
    }
    let suits = taps.len() > 3
        && taps[1] >= FEWEST_CHANNELS
        && taps[2..].iter().product::<usize>() <= MOST_TAPS
        && convolution.strides.iter().all(|&stride| stride == 1)
        && convolution.dilations.iter().any(|&dilation| dilation > 1);
    let (inside, amounts) = padded_planes(graph, operands[0]).filter(|_| suits)?;
    let (mut all, mut share) = (Vec::new(), 1.0);
    for (axis, &dilation) in (2..).zip(&convolution.dilations) {
        let own = overlaps(&graph.shape(inside)[axis], &amounts[axis], taps[axis], dilation);
        let Overlap { count, margins, .. } = own.first()?;
        let results = typical_side(&(count + &margins.0 + &margins.1));
        let met: usize = own.iter().map(|overlap| typical_side(&overlap.count)).sum();
        share *= met as f64 / (taps[axis] * results) as f64;
        all.push(own);
    }
    // A weight that is not finite makes NaN of the padding.
    let is_finite = || Some(graph.constant(operands[1])?.numbers().all(|x| x.to_f64().is_finite()));
    let is_plain = graph.scalar_type(inside) == ScalarType::F32;
    (is_plain && share <= LARGEST_SHARE_INSIDE && is_finite()?).then_some(Form::ByTap(all))
}

/// What `image` pads and by how much, if that is with zeros around its planes.
fn padded_planes(graph: &Graph, image: Value) -> Option<(Value, &[(Dim, Dim)])> {
    let is_none = |(before, after): &(Dim, Dim)| *before == 0 && *after == 0;
    zero_padding(graph, image).filter(|(_, amounts)| amounts[..2].iter().all(is_none))
}

/// Those of the taps that may meet an axis of this `size`.
fn overlaps(
    size: &Dim,
    (before, after): &(Dim, Dim),
    taps: usize,
    dilation: usize,
) -> Vec<Overlap> {
    let results = size + before + after - taps.saturating_sub(1) * dilation;
    let overlap = |tap: usize| {
        // The position in the image that the first result reads.
        let first = -before + tap * dilation;
        let (start, skipped) =
            (first.greater(0).lesser(size), (-&first).greater(0).lesser(&results));
        let count = (size - &start).lesser(&results - &skipped);
        let margins = (skipped.clone(), &results - skipped - &count);
        Overlap { tap, start, count, margins }
    };
    (0..taps).map(overlap).filter(|overlap| overlap.count != 0).collect()
}

/// The sum over the taps of the axes that are `left`, at one `chosen` tap of each axis before them.
fn sum_over_taps(
    b: &mut Builder,
    [mut image, mut weights]: [Value; 2],
    left: &[Vec<Overlap>],
    chosen: &[&Overlap],
) -> Result<Value> {
    if let Some((own, left)) = left.split_first() {
        let terms = own
            .iter()
            .map(|tap| sum_over_taps(b, [image, weights], left, &[chosen, &[tap]].concat()));
        let terms = terms.collect::<Result<Vec<_>>>()?;
        return terms[1..].iter().try_fold(terms[0], |sum, &term| b.add(sum, term));
    }
    let mut margins = vec![(Dim::ZERO, Dim::ZERO); 2];
    for (axis, overlap) in (2..).zip(chosen) {
        image = b.slice(image, axis, &overlap.start, &overlap.count)?;
        weights = b.slice(weights, axis, overlap.tap, 1)?;
        margins.push(overlap.margins.clone());
    }
    // Unlike a convolution, a contraction takes an empty image.
    let rank = margins.len();
    let (pixels, weights) = (2..rank, b.squeeze(weights, &Vec::from_iter(2..rank))?);
    let output = [0].into_iter().chain(pixels).chain([rank]).collect();
    let labels = Contraction { left: (0..rank).collect(), right: vec![rank, 1], output };
    let part = b.contract(image, weights, labels)?;
    let planes: Vec<_> = [0, rank - 1].into_iter().chain(1..rank - 1).collect();
    let (part, zero) = (b.transpose(part, &planes)?, b.scalar_like(image, 0)?);
    b.pad(part, &margins, zero)
}

/// The padding stays last, so that it can join the convolution's kernel.
fn with_channels_repeated(b: &mut Builder, image: Value, times: usize) -> Result<Value> {
    let Some((inside, amounts)) = padded_planes(b.graph(), image) else {
        return b.repeat_each(image, 1, &times.into());
    };
    let amounts = amounts.to_vec();
    let (repeated, zero) = (b.repeat_each(inside, 1, &times.into())?, b.scalar_like(image, 0)?);
    b.pad(repeated, &amounts, zero)
}
