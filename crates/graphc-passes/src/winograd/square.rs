//! A 3×3 convolution of an image, in tiles of 4×4 results and 36 points.

use graphc_ir::{Builder, Constant, Result, Value};
use graphc_schedule::typical;
use graphc_tensor::{Dim, ScalarType};

use super::guard::{self, Reach};
use super::{FEWEST_TILES, Form, OUTPUTS, contract, either, extended, matrix, tiles};

const FORM: Form = Form { taps: 3 };

/// The channels on both sides that pay for the transforms, for up to so many elements in and out
/// together. The transformed image is over twice as large, and leaves first L2 and then L3.
const FEWEST_CHANNELS: [(i64, usize); 3] = [(512 << 10, 48), (4 << 20, 64), (i64::MAX, 128)];

pub(super) fn pays(weights: &[usize], dilations: &[usize], result: &[Dim]) -> bool {
    let (&[outputs, inputs, 3, 3], [1, 1], [_, _, height, width]) = (weights, dilations, result)
    else {
        return false;
    };
    let (_, elements) = (height * width * (inputs + outputs)).bounds();
    let suffice =
        |&(most, fewest): &(i64, usize)| elements <= most && inputs.min(outputs) >= fewest;
    let [height, width] = [height, width].map(typical);
    height.min(width) >= OUTPUTS
        && height.div_ceil(OUTPUTS).saturating_mul(width.div_ceil(OUTPUTS)) >= FEWEST_TILES
        && FEWEST_CHANNELS.iter().any(suffice)
}

pub(super) fn convolve(
    b: &mut Builder,
    image: Value,
    weights: Value,
    shape: &[Dim],
) -> Result<Value> {
    let [height, width] = [2, 3].map(|axis| shape[axis].div_ceil(OUTPUTS) * OUTPUTS);
    let image = extended(b, image, &[(2, &height + 2), (3, &width + 2)])?;

    let crop = |b: &mut Builder, y: Value| {
        let y = b.slice(y, 2, 0, &shape[2])?;
        b.slice(y, 3, 0, &shape[3])
    };
    let reaches = [2, 3].map(|axis| Reach { axis, taps: FORM.taps, tile: FORM.points() });
    let suits = guard::suits_results(b, image, weights, &reaches)?;
    let suits = crop(b, suits)?;

    // Both arms give whole tiles, with channels last.
    let tiled = [shape[0].clone(), height, width, shape[1].clone()];
    let fast = |b: &mut Builder| {
        let y = by_tiles(b, image, weights)?;
        b.reshape(y, &tiled)
    };
    let direct = |b: &mut Builder| {
        let y = super::convolve(b, [image, weights], &[1, 1])?;
        b.transpose(y, &[0, 2, 3, 1])
    };
    let y = either(b, (suits, weights), fast, direct)?;
    let y = b.transpose(y, &[0, 3, 1, 2])?;
    crop(b, y)
}

fn by_tiles(b: &mut Builder, image: Value, weights: Value) -> Result<Value> {
    // n: batch; t, s: tile; p, q: point; i, j: position in a tile; c, o: channel in, out.
    let image = b.transpose(image, &[0, 2, 3, 1])?;
    let (from_image, to_result) = (matrix(b, FORM.image())?, matrix(b, FORM.result())?);
    let x = tiles(b, image, 1, FORM)?;
    let x = contract(b, (from_image, "pj"), (x, "ntwcj"), "ntpwc")?;
    let x = tiles(b, x, 3, FORM)?;
    let x = contract(b, (from_image, "qj"), (x, "ntpscj"), "pqntsc")?;
    let weights = kernel_at_points(b, weights)?;
    let y = contract(b, (x, "pqntsc"), (weights, "pqco"), "pqntso")?;
    let y = contract(b, (to_result, "ip"), (y, "pqntso"), "ntiqso")?;
    contract(b, (to_result, "jq"), (y, "ntiqso"), "ntisjo")
}

/// Both axes are transformed at once, as this runs only at set-up.
fn kernel_at_points(b: &mut Builder, weights: Value) -> Result<Value> {
    let (side, shape) = (FORM.kernel(), [FORM.points(), FORM.points(), FORM.taps, FORM.taps]);
    let rows = side.iter().flat_map(|p| side.iter().map(move |q| (p, q)));
    let products = rows.flat_map(|(p, q)| p.iter().flat_map(move |x| q.iter().map(move |y| x * y)));
    let both = b.constant(Constant::from_numbers(ScalarType::F32, shape, products)?)?;
    contract(b, (both, "pqhw"), (weights, "ochw"), "pqco")
}
