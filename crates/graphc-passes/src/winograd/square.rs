//! A 3×3 convolution of an image, in tiles of 4×4 results and 36 points.
//!
//! A dilated convolution is a plain one of each phase of the image. All arrays between the transforms
//! have the tile as their first axis, so fusion can take a few tiles at a time through all five steps.

use graphc_ir::{Builder, Constant, Op, Result, Value};
use graphc_schedule::typical;
use graphc_tensor::{Dim, Layout, ScalarType};

use super::guard::{self, Reach};
use super::{FEWEST_TILES, Form, OUTPUTS, contract, either, extended, matrix, tiles};

const FORM: Form = Form { taps: 3 };

/// What it costs to transform and to guard one element of the image, and to transform one of the
/// result and put it in its place, in multiply-adds. Half of each is passes through memory.
const IMAGE_COST: usize = 80;
const RESULT_COST: usize = 60;

/// The image is extended to whole tiles of every phase. If its size is symbolic, that is sure to add
/// little only up to this dilation.
const MOST_PHASES: usize = 4;

pub(super) fn pays(weights: &[usize], dilations: &[usize], result: &[Dim]) -> bool {
    let (&[outputs, inputs, 3, 3], [_, _, height, width]) = (weights, result) else { return false };
    let sides = [height, width].into_iter().zip(dilations);
    let across = |(size, &phases): (&Dim, &usize)| {
        let is_known = size.as_constant().is_some() || phases <= MOST_PHASES;
        is_known.then_some(typical(size).div_ceil(phases.checked_mul(OUTPUTS)?) * phases)
    };
    let Some(tiles) = sides.map(|side| Some(across(side)? as f64)).product::<Option<f64>>() else {
        return false;
    };
    let transforms = OUTPUTS.pow(2) * (IMAGE_COST * inputs + RESULT_COST * outputs);
    let each_tile = FORM.points().pow(2) * inputs * outputs + transforms;
    let direct = typical(height) as f64 * typical(width) as f64 * (9 * inputs * outputs) as f64;
    tiles >= FEWEST_TILES as f64 && tiles * (each_tile as f64) < direct
}

pub(super) fn convolve(
    b: &mut Builder,
    [image, weights]: [Value; 2],
    phases: &[usize],
    shape: &[Dim],
) -> Result<Value> {
    let (batch, outputs, inputs) = (&shape[0], &shape[1], &b.shape(weights)[1]);
    let [down, across] = [0, 1].map(|side| shape[2 + side].div_ceil(phases[side] * OUTPUTS));
    let [height, width] = [&down, &across].map(|tiles| tiles * OUTPUTS + (FORM.taps - 1));
    let [rows, columns] = [0, 1].map(|side| Dim::from(phases[side]));
    let image = extended(b, image, &[(2, &height * &rows), (3, &width * &columns)])?;
    let image = b.node(Op::Relayout(Layout::ordered(vec![0, 2, 3, 1])), &[image])?;
    let split = [batch, inputs, &height, &rows, &width, &columns].map(Dim::clone);
    let by_phase = |b: &mut Builder| b.reshape(image, &split);
    let crop = |b: &mut Builder, y: Value| {
        let whole = [&down * &rows * OUTPUTS, &across * &columns * OUTPUTS];
        let y = b.reshape(y, &[&b.shape(y)[..2], &whole].concat())?;
        let y = b.slice(y, 2, 0, &shape[2])?;
        b.slice(y, 3, 0, &shape[3])
    };
    let reaches = [2, 4].map(|axis| Reach { axis, taps: FORM.taps, tile: FORM.points() });
    let suits = by_phase(b).and_then(|x| guard::suits_results(b, x, weights, &reaches))?;
    let suits = crop(b, suits)?;

    // Both arms give `[tiles, 4, 4, outputs]`.
    let (side, count) = (Dim::from(OUTPUTS), batch * &down * &rows * &across * &columns);
    let fast = |b: &mut Builder| {
        let x = by_phase(b)?;
        let x = tiles(b, x, 2, FORM)?;
        let x = tiles(b, x, 4, FORM)?;
        let x = b.transpose(x, &[0, 2, 3, 4, 5, 6, 7, 1])?;
        let x = b.merge_axes(x, 0..5)?;
        by_tiles(b, x, weights)
    };
    let direct = |b: &mut Builder| {
        let y = super::convolve(b, [image, weights], phases)?;
        let y = b.reshape(
            y,
            &[batch, outputs, &down, &side, &rows, &across, &side, &columns].map(Dim::clone),
        )?;
        let y = b.transpose(y, &[0, 2, 4, 5, 7, 3, 6, 1])?;
        b.reshape(y, &[&count, &side, &side, outputs].map(Dim::clone))
    };
    let y = either(b, (suits, weights), fast, direct)?;
    let y = b.reshape(
        y,
        &[batch, &down, &rows, &across, &columns, &side, &side, outputs].map(Dim::clone),
    )?;
    let y = b.transpose(y, &[0, 7, 1, 5, 2, 3, 6, 4])?;
    crop(b, y)
}

/// `x` is `[tiles, 6, 6, channels]`.
fn by_tiles(b: &mut Builder, x: Value, weights: Value) -> Result<Value> {
    // t: tile; p, q: point; i, j: position in a tile; c, o: channel in, out.
    let (from_image, to_result) = (matrix(b, FORM.image())?, matrix(b, FORM.result())?);
    let x = contract(b, (from_image, "pi"), (x, "tijc"), "tpjc")?;
    let x = contract(b, (from_image, "qj"), (x, "tpjc"), "tpqc")?;
    let weights = kernel_at_points(b, weights)?;
    let y = contract(b, (x, "tpqc"), (weights, "pqco"), "tpqo")?;
    let y = contract(b, (to_result, "ip"), (y, "tpqo"), "tiqo")?;
    contract(b, (to_result, "jq"), (y, "tiqo"), "tijo")
}

/// Both axes are transformed at once, as this runs only at set-up.
fn kernel_at_points(b: &mut Builder, weights: Value) -> Result<Value> {
    let (side, shape) = (FORM.kernel(), [FORM.points(), FORM.points(), FORM.taps, FORM.taps]);
    let rows = side.iter().flat_map(|p| side.iter().map(move |q| (p, q)));
    let products = rows.flat_map(|(p, q)| p.iter().flat_map(move |x| q.iter().map(move |y| x * y)));
    let both = b.constant(Constant::from_numbers(ScalarType::F32, shape, products)?)?;
    contract(b, (both, "pqhw"), (weights, "ochw"), "pqco")
}
