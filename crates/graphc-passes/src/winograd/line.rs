//! A convolution along one axis, as of sound or text.
//!
//! A long kernel is cut into groups of as many taps as a tile has results. Each group then reads the
//! transform of a later tile, so the image is still transformed only once. A dilated convolution is
//! as many plain ones as it has phases.

use graphc_ir::{Builder, Op, Result, Value};
use graphc_schedule::typical;
use graphc_tensor::Dim;

use super::guard::{self, Reach};
use super::transforms::MOST_POINTS;
use super::{FEWEST_TILES, Form, contract, either, extended, matrix, tiles};

/// The results in a tile.
const RESULTS: usize = 4;

/// What it costs to transform one element of the image or the result, in multiply-adds. Most of it
/// is the trip through memory.
const TRANSFORM_COST: usize = 64;

pub(super) struct Line {
    axis: usize,
    phases: usize,
    groups: usize,
    form: Form,
}

impl Line {
    pub(super) fn if_it_pays(
        weights: &[usize],
        dilations: &[usize],
        result: &[Dim],
    ) -> Option<Self> {
        let mut long = (2..weights.len()).filter(|&axis| weights[axis] != 1 || result[axis] != 1);
        let (Some(axis), None) = (long.next(), long.next()) else { return None };
        let (outputs, inputs, taps) = (weights[0], weights[1], weights[axis]);
        let form = Form {
            taps: if taps + RESULTS - 1 <= MOST_POINTS { taps } else { RESULTS },
            results: RESULTS,
        };
        let (phases, groups) = (dilations[axis - 2], taps.div_ceil(form.taps.max(1)));

        let length = typical(&result[axis]);
        let tiles = length.div_ceil(phases.checked_mul(RESULTS)?) * phases;
        let products = |count: usize, each: usize| count as f64 * (each * inputs * outputs) as f64;
        let transforms = (tiles * RESULTS) as f64 * (TRANSFORM_COST * (inputs + outputs)) as f64;
        let pays = products(tiles, groups * form.points()) + transforms < products(length, taps);
        (pays && tiles >= FEWEST_TILES).then_some(Self { axis, phases, groups, form })
    }

    pub(super) fn convolve(
        &self,
        b: &mut Builder,
        image: Value,
        weights: Value,
        shape: &[Dim],
    ) -> Result<Value> {
        let Self { axis, phases, groups, form } = *self;
        let (batch, outputs, inputs) = (&shape[0], &shape[1], &b.shape(weights)[1]);
        let whole = shape[axis].div_ceil(phases * RESULTS) * RESULTS;
        let steps = &whole + groups * form.taps - 1;
        let image = extended(b, image, &[(axis, &steps * phases)])?;
        let image = b.reshape(image, &[batch.clone(), inputs.clone(), steps, phases.into()])?;
        let taps = b.shape(weights)[axis].as_size().expect("weights have a fixed shape");
        let reach =
            Reach { axis: 2, taps, results: RESULTS, tile: RESULTS + groups * form.taps - 1 };
        let suits = guard::suits_results(b, image, weights, &[reach])?;
        let suits = b.merge_axes(suits, 2..4)?;
        let suits = b.slice(suits, 2, 0, &shape[axis])?;

        // Both arms give whole tiles, with channels last.
        let tiled = [batch.clone(), whole * phases, outputs.clone()];
        let fast = |b: &mut Builder| {
            let y = self.by_tiles(b, image, weights)?;
            b.reshape(y, &tiled)
        };
        let direct = |b: &mut Builder| {
            let image = b.merge_axes(image, 2..4)?;
            let image = b.slice(image, 2, 0, &tiled[1] + (taps - 1) * phases)?;
            let weights = b.reshape(weights, &[outputs.clone(), inputs.clone(), taps.into()])?;
            let y = super::convolve(b, [image, weights], &[phases])?;
            b.transpose(y, &[0, 2, 1])
        };
        let y = either(b, (suits, weights), RESULTS, fast, direct)?;
        let y = b.slice(y, 1, 0, &shape[axis])?;
        let y = b.transpose(y, &[0, 2, 1])?;
        b.reshape(y, shape)
    }

    /// `image` is `[batch, channels, steps, phases]`.
    fn by_tiles(&self, b: &mut Builder, image: Value, weights: Value) -> Result<Value> {
        let Self { axis, groups, form, .. } = *self;
        let weights = extended(b, weights, &[(axis, (groups * form.taps).into())])?;
        let grouped = [&b.shape(weights)[..2], &[groups.into(), form.taps.into()]].concat();
        let weights = b.reshape(weights, &grouped)?;

        // n: batch; t: tile; d: phase; p: point; i, j: position in a tile; g: group of taps; c, o:
        // channel in, out.
        let (from_image, from_kernel, to_result) =
            (matrix(b, form.image())?, matrix(b, form.kernel())?, matrix(b, form.result())?);
        let x = tiles(b, image, 2, form)?;
        let x = contract(b, (from_image, "pj"), (x, "nctdj"), "pntdc")?;
        let x =
            b.node(Op::Window { axis: 2, size: groups.into(), stride: 1, dilation: 1 }, &[x])?;
        let x = b.transpose(x, &[0, 1, 2, 3, 5, 4])?;
        let weights = contract(b, (from_kernel, "pj"), (weights, "ocgj"), "pgco")?;
        let y = contract(b, (x, "pntdgc"), (weights, "pgco"), "pntdo")?;
        contract(b, (to_result, "ip"), (y, "pntdo"), "ntido")
    }
}
