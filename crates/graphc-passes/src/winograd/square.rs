//! A 3×3 convolution of an image, in tiles of 4×4 results and 36 points, or of 2×2 and 16.
//!
//! A dilated convolution is a plain one of each phase of the image. All arrays between the transforms
//! have the tile as their first axis, so fusion can take a few tiles at a time through all five steps.

use graphc_ir::{Builder, Constant, Op, Result, Value};
use graphc_schedule::{Target, typical_side};
use graphc_tensor::{Dim, Layout, ScalarType};

use super::guard::{self, Reach};
use super::{
    FEWEST_TILES, Form, contract, either, extended, matrix, may_have_too_few_tiles, tiles,
};

const FORMS: [Form; 2] = [Form { taps: 3, results: 4 }, Form { taps: 3, results: 2 }];

/// While a weight comes from memory, each lane of a core does about this many multiply-adds. So a small
/// image is quicker in small tiles, whose weights are under half as many.
const WEIGHT_COST_PER_LANE: usize = 2;
/// The weights of a smaller layer than this are taken to stay in the cache.
const FEWEST_STREAMED_WEIGHTS: usize = 32 << 10;

/// What it costs to transform and to guard one element of the image, and to transform one of the
/// result and put it in its place, in multiply-adds. Half of each is passes through memory.
const IMAGE_COST: usize = 80;
const RESULT_COST: usize = 60;

/// The image is extended to whole tiles of every phase. If its size is symbolic, that is sure to add
/// little only up to this dilation.
const MOST_PHASES: usize = 4;

pub(super) struct Square {
    form: Form,
    phases: Vec<usize>,
}

impl Square {
    /// The quickest form, if it is quicker than the direct one.
    pub(super) fn if_it_pays(
        weights: &[usize],
        dilations: &[usize],
        result: &[Dim],
        target: Target,
    ) -> Option<Self> {
        let (&[outputs, inputs, 3, 3], [_, _, height, width]) = (weights, result) else {
            return None;
        };
        let is_streamed = 9 * inputs * outputs >= FEWEST_STREAMED_WEIGHTS;
        let weight_cost = if is_streamed { WEIGHT_COST_PER_LANE * target.lanes } else { 0 };
        let cost = |form: Form| {
            let across = |(size, &phases): (&Dim, &usize)| {
                let is_known = size.as_constant().is_some() || phases <= MOST_PHASES;
                let tiles = typical_side(size).div_ceil(phases.checked_mul(form.results)?) * phases;
                is_known.then_some(tiles as f64)
            };
            let tiles: f64 =
                [height, width].into_iter().zip(dilations).map(across).product::<Option<_>>()?;
            let transforms = form.results.pow(2) * (IMAGE_COST * inputs + RESULT_COST * outputs);
            let weights = (form.points().pow(2) * inputs * outputs) as f64;
            let cost = weights * tiles.max(weight_cost as f64) + tiles * transforms as f64;
            (tiles >= FEWEST_TILES as f64).then_some((cost, form))
        };
        let (cost, form) = FORMS.into_iter().filter_map(cost).min_by(|a, b| a.0.total_cmp(&b.0))?;
        let direct = typical_side(height) as f64
            * typical_side(width) as f64
            * (9 * inputs * outputs) as f64;
        (cost < direct).then(|| Self { form, phases: dilations.into() })
    }

    pub(super) fn convolve(
        &self,
        b: &mut Builder,
        image: Value,
        weights: Value,
        shape: &[Dim],
    ) -> Result<Value> {
        let (form, phases) = (self.form, &self.phases[..]);
        let (batch, outputs, inputs) = (&shape[0], &shape[1], &b.shape(weights)[1]);
        let [down, across] =
            [0, 1].map(|side| shape[2 + side].div_ceil(phases[side] * form.results));
        let [height, width] = [&down, &across].map(|tiles| tiles * form.results + (form.taps - 1));
        let [rows, columns] = [0, 1].map(|side| Dim::from(phases[side]));
        let image = extended(b, image, &[(2, &height * &rows), (3, &width * &columns)])?;
        let image = b.node(Op::Relayout(Layout::ordered(vec![0, 2, 3, 1])), &[image])?;
        let split = [batch, inputs, &height, &rows, &width, &columns].map(Dim::clone);
        let by_phase = |b: &mut Builder| b.reshape(image, &split);
        let crop = |b: &mut Builder, y: Value| {
            let whole = [&down * &rows * form.results, &across * &columns * form.results];
            let y = b.reshape(y, &[&b.shape(y)[..2], &whole].concat())?;
            let y = b.slice(y, 2, 0, &shape[2])?;
            b.slice(y, 3, 0, &shape[3])
        };
        let reaches = [2, 4].map(|axis| Reach {
            axis,
            taps: form.taps,
            results: form.results,
            tile: form.points(),
        });
        let suits = by_phase(b).and_then(|x| guard::suits_results(b, x, weights, &reaches))?;
        let suits = crop(b, suits)?;

        // Both arms give `[tiles, side, side, outputs]`.
        let (side, count) = (Dim::from(form.results), batch * &down * &rows * &across * &columns);
        let fast = |b: &mut Builder| {
            let x = by_phase(b)?;
            let x = tiles(b, x, 2, form)?;
            let x = tiles(b, x, 4, form)?;
            let x = b.transpose(x, &[0, 2, 3, 4, 5, 6, 7, 1])?;
            let x = b.merge_axes(x, 0..5)?;
            by_tiles(b, x, weights, form)
        };
        let direct = |b: &mut Builder| {
            let y = match may_have_too_few_tiles(b, image, weights) {
                true => without_overhang(b, [image, weights], phases, shape)?,
                false => super::convolve(b, [image, weights], phases)?,
            };
            let y = b.reshape(
                y,
                &[batch, outputs, &down, &side, &rows, &across, &side, &columns].map(Dim::clone),
            )?;
            let y = b.transpose(y, &[0, 2, 4, 5, 7, 3, 6, 1])?;
            b.reshape(y, &[&count, &side, &side, outputs].map(Dim::clone))
        };
        let y = either(b, (suits, weights), form.results.pow(2), fast, direct)?;
        let y = b.reshape(
            y,
            &[batch, &down, &rows, &across, &columns, &side, &side, outputs].map(Dim::clone),
        )?;
        let y = b.transpose(y, &[0, 7, 1, 5, 2, 3, 6, 4])?;
        crop(b, y)
    }
}

/// The direct convolution of `image`, with zeros beyond this `shape`. On a small image, the rest of the
/// last tiles would be much of the work.
fn without_overhang(
    b: &mut Builder,
    [mut image, weights]: [Value; 2],
    dilations: &[usize],
    shape: &[Dim],
) -> Result<Value> {
    let mut whole = Vec::new();
    for (axis, dilation) in (2..).zip(dilations) {
        whole.push((axis, b.extent(image, axis)? - 2 * dilation));
        image = b.slice(image, axis, 0, &shape[axis] + 2 * dilation)?;
    }
    let y = super::convolve(b, [image, weights], dilations)?;
    extended(b, y, &whole)
}

/// `x` is `[tiles, points, points, channels]`.
fn by_tiles(b: &mut Builder, x: Value, weights: Value, form: Form) -> Result<Value> {
    // t: tile; p, q: point; i, j: position in a tile; c, o: channel in, out.
    let (from_image, to_result) = (matrix(b, form.image())?, matrix(b, form.result())?);
    let x = contract(b, (from_image, "pi"), (x, "tijc"), "tpjc")?;
    let x = contract(b, (from_image, "qj"), (x, "tpjc"), "tpqc")?;
    let weights = kernel_at_points(b, weights, form)?;
    let y = contract(b, (x, "tpqc"), (weights, "pqco"), "tpqo")?;
    let y = contract(b, (to_result, "ip"), (y, "tpqo"), "tiqo")?;
    contract(b, (to_result, "jq"), (y, "tiqo"), "tijo")
}

/// Both axes are transformed at once, as this runs only at set-up.
fn kernel_at_points(b: &mut Builder, weights: Value, form: Form) -> Result<Value> {
    let (side, shape) = (form.kernel(), [form.points(), form.points(), form.taps, form.taps]);
    let rows = side.iter().flat_map(|p| side.iter().map(move |q| (p, q)));
    let products = rows.flat_map(|(p, q)| p.iter().flat_map(move |x| q.iter().map(move |y| x * y)));
    let both = b.constant(Constant::from_numbers(ScalarType::F32, shape, products)?)?;
    contract(b, (both, "pqhw"), (weights, "ochw"), "pqco")
}
