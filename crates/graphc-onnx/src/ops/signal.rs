//! Fourier transforms, windows and mel filters, all worked out in `f64`. A last axis of size 2
//! holds real and imaginary parts.

use std::f64::consts::TAU;

use graphc_ir::{Builder, MapFn, Op, PadMode, Result, Routine, Value, ensure};
use graphc_tensor::Dim;
use graphc_tensor::ScalarType::{F32, F64, I32};

use super::scalar;
use crate::Operator;
use crate::import::Node;
use crate::registry::one;

pub(super) const OPERATORS: &[Operator] = &[
    one("BlackmanWindow", "output_datatype periodic", |b, n| window(b, n, &[0.42, -0.5, 0.08])),
    one("DFT", "axis inverse onesided", dft),
    one("HammingWindow", "alpha beta output_datatype periodic", hamming_window),
    one("HannWindow", "output_datatype periodic", |b, n| window(b, n, &[0.5, -0.5])),
    one("MelWeightMatrix", "output_datatype", mel_weights),
    one("STFT", "onesided", stft),
];

fn dft(b: &mut Builder, n: &Node) -> Result<Value> {
    let x = n.input(0)?;
    let stated_length = n.optional(1)?.map(|length| n.size(b, length)).transpose();
    let axis = match n.opset {
        ..20 => n.int("axis", 1)?,
        _ => n.optional(2)?.map_or(Ok(-2), |axis| n.number(b, axis).map(|axis| axis.to_i64()))?,
    };
    let (axis, rows) = (b.axis(x, axis)?, b.axis(x, -2)?);
    ensure!(axis <= rows, "the last axis holds the parts of a number, and can't be transformed");
    let (inverse, one_sided) = (n.flag("inverse", false)?, n.flag("onesided", false)?);
    let own = b.extent(x, axis)?;
    let length = stated_length?.unwrap_or(if inverse && one_sided { own * 2 - 2 } else { own });
    let signal = b.swap_axes(x, axis, rows)?;
    let result = if inverse {
        backward(b, signal, &length, one_sided)?
    } else {
        forward(b, signal, &length, one_sided)?
    };
    let result = b.swap_axes(result, axis, rows)?;
    b.convert(result, b.scalar_type(x))
}

fn forward(b: &mut Builder, signal: Value, length: &Dim, one_sided: bool) -> Result<Value> {
    let signal = complex_rows(b, signal, length)?;
    let spectrum = b.node(Op::Call(Routine::Fourier { inverse: false }), &[signal])?;
    if one_sided { b.slice(spectrum, b.rank(signal) - 2, 0, length / 2 + 1) } else { Ok(spectrum) }
}

fn backward(b: &mut Builder, mut spectrum: Value, length: &Dim, one_sided: bool) -> Result<Value> {
    let rows = b.rank(spectrum) - 2;
    if one_sided {
        // A bin's missing mirror image doubles its real part. The first and the middle have none.
        let half = complex_rows(b, spectrum, &(length / 2 + 1))?;
        let (bins, length) = (b.positions(I32, &b.shape(half), rows)?, b.size(I32, length)?);
        let twice = b.map_with(MapFn::Mul, bins, 2)?;
        let (is_first, is_middle) = (b.map_with(MapFn::Eq, bins, 0)?, b.eq(twice, length)?);
        let (is_alone, doubled) = (b.or(is_first, is_middle)?, b.scale(half, 2.0)?);
        spectrum = b.select(is_alone, half, doubled)?;
    }
    let spectrum = complex_rows(b, spectrum, length)?;
    let (sums, count) =
        (b.node(Op::Call(Routine::Fourier { inverse: true }), &[spectrum])?, b.size(F64, length)?);
    let signal = b.div(sums, count)?;
    b.slice(signal, rows + 1, 0, if one_sided { 1 } else { 2 })
}

/// Rows of real or complex numbers as complex `f64`s, cut or padded to this length.
fn complex_rows(b: &mut Builder, x: Value, length: &Dim) -> Result<Value> {
    let (shape, rank) = (b.shape(x), b.rank(x));
    let is_number = shape[rank - 1].as_constant().is_none_or(|parts| parts == 1 || parts == 2);
    ensure!(is_number, "the last axis of {} must have size 1 or 2", b.descriptor(x));
    let mut amounts = vec![(Dim::ZERO, Dim::ZERO); rank];
    amounts[rank - 2].1 = length - &shape[rank - 2];
    amounts[rank - 1].1 = Dim::from(2) - &shape[rank - 1];
    let (wide, zero) = (b.convert(x, F64)?, b.scalar(F64, 0)?);
    b.pad_or_crop(wide, &amounts, PadMode::Constant(zero))
}

fn stft(b: &mut Builder, n: &Node) -> Result<Value> {
    let (signal, window) = (n.input(0)?, n.optional(2)?);
    // Exporters leave out the last axis of a real signal.
    let samples = if b.rank(signal) == 2 { b.unsqueeze(signal, &[2])? } else { signal };
    let ([_, total, _], stride) = (b.extents(samples)?, n.number(b, n.input(1)?));
    let size = match (n.optional(3)?, window) {
        (Some(size), _) => n.size(b, size)?,
        (None, Some(window)) => b.extent(window, 0)?,
        (None, None) => total,
    };
    let stride = stride?.to_i64().max(0) as usize;
    let frames =
        b.node(Op::Window { axis: 1, size: size.clone(), stride, dilation: 1 }, &[samples])?;
    let mut frames = b.swap_axes(frames, 2, 3)?;
    if let Some(window) = window {
        // Rounded products can cancel to exactly 0 in a faint bin, whose phase is then 0 / 0.
        let window = b.unsqueeze(window, &[1])?;
        let (wide, window) = (b.convert(frames, F64)?, b.convert(window, F64)?);
        frames = b.mul(wide, window)?;
    }
    let spectra = forward(b, frames, &size, n.flag("onesided", true)?)?;
    b.convert(spectra, b.scalar_type(signal))
}

fn hamming_window(b: &mut Builder, n: &Node) -> Result<Value> {
    match n.opset {
        ..29 => window(b, n, &[25.0 / 46.0, -21.0 / 46.0]),
        _ => window(b, n, &[n.float("alpha", 0.54)?, -n.float("beta", 0.46)?]),
    }
}

/// The sum of cosines of 0, 1, … turns over the window, with these coefficients.
fn window(b: &mut Builder, n: &Node, coefficients: &[f64]) -> Result<Value> {
    let size = n.size(b, n.input(0)?)?;
    let period = b.size(F64, &(&size - i64::from(!n.flag("periodic", true)?)))?;
    let steps = b.iota(F64, size)?;
    let (turns, mut sum) = (b.div(steps, period)?, b.scalar(F64, coefficients[0])?);
    for (harmonic, &coefficient) in coefficients.iter().enumerate().skip(1) {
        let angles = b.scale(turns, TAU * harmonic as f64)?;
        let wave = b.map(MapFn::Cos, &[angles])?;
        let term = b.scale(wave, coefficient)?;
        sum = b.add(sum, term)?;
    }
    b.convert(sum, n.scalar_type("output_datatype")?.unwrap_or(F32))
}

/// A triangle for each mel band, which peaks at one corner and falls to the two beside it.
fn mel_weights(b: &mut Builder, n: &Node) -> Result<Value> {
    let [bands, length] = [0, 1].map(|position| n.size(b, n.input(position)?));
    let (bands, length) = (bands?, length?);
    let corners = mel_corners(b, n, &bands, &length)?;
    let [low, peak, high] = [0, 1, 2].map(|first| b.slice(corners, 0, first, &bands));
    let (peak, bins) = (peak?, b.positions(F64, &[length / 2 + 1, bands], 0)?);
    let is_rising = b.lt(bins, peak)?;
    let foot = b.select(is_rising, low?, high?)?;
    let (offset, width) = (b.sub(bins, peak)?, b.sub(foot, peak)?);
    let (offset, width) = (b.abs(offset)?, b.abs(width)?);
    let width = b.map_with(MapFn::Max, width, 1)?;
    let fallen = b.div(offset, width)?;
    let height = b.affine(fallen, -1.0, 1.0)?;
    let weights = b.relu(height)?;
    b.convert(weights, n.scalar_type("output_datatype")?.unwrap_or(F32))
}

/// The bins of `bands + 2` frequencies that are evenly spaced in mels.
fn mel_corners(b: &mut Builder, n: &Node, bands: &Dim, length: &Dim) -> Result<Value> {
    /// A mel is proportional to `log(1 + hertz / KNEE)`.
    const KNEE: f64 = 700.0;
    let [rate, lowest, highest] = [2, 3, 4].map(|position| {
        let number = scalar(b, n.input(position)?)?;
        b.convert(number, F64)
    });
    let [lowest, highest] = [lowest?, highest?].map(|hertz| {
        let relative = b.scale(hertz, 1.0 / KNEE)?;
        b.map(MapFn::Log1p, &[relative])
    });
    let (lowest, count) = (lowest?, bands + 2);
    let (range, steps, count) =
        (b.sub(highest?, lowest)?, b.iota(F64, &count)?, b.size(F64, &count)?);
    let step = b.div(range, count)?;
    let above = b.mul(steps, step)?;
    let pitches = b.add(above, lowest)?;
    let relative = b.map(MapFn::Expm1, &[pitches])?;
    let (hertz, bins) = (b.scale(relative, KNEE)?, b.size(F64, &(length + 1))?);
    let scaled = b.mul(hertz, bins)?;
    let corners = b.div(scaled, rate?)?;
    b.floor(corners)
}
