//! `DequantizePacked`: the bytes of a GGUF tensor as floats.
//!
//! A format is a block of bytes that holds a few dozen codes, and the scales that they share. The
//! formats whose codes are positions in large tables of vectors are not supported.

use std::ops::Range;

use graphc_ir::{Builder, Constant, MapFn, Relation, Result, Value, ensure};
use graphc_tensor::ScalarType::{F16, F32, I8, I32, U8, U16};
use graphc_tensor::{Dim, MAX_ELEMENTS};

use crate::Operator;
use crate::import::Node;
use crate::registry::one;

pub(super) const OPERATORS: &[Operator] = &[one(
    "DequantizePacked",
    "format=gguf:q4_0|gguf:q4_1|gguf:q5_0|gguf:q5_1|gguf:q8_0|gguf:q8_1|gguf:q2_k|gguf:q3_k|\
     gguf:q4_k|gguf:q5_k|gguf:q6_k|gguf:q8_k|gguf:iq4_nl|gguf:iq4_xs|gguf:tq1_0|gguf:tq2_0|\
     gguf:mxfp4|gguf:nvfp4|gguf:q1_0|gguf:q2_0 output_dtype shape",
    dequantize_packed,
)];

/// The elements and the bytes of a block, and the function that gives the elements of all blocks.
type Format = (usize, usize, fn(&mut Blocks) -> Result<Value>);

#[rustfmt::skip]
const FORMATS: &[(&str, Format)] = &[
    ("gguf:q4_0", (32, 18, |x| x.symmetric(2..18, (4, 16), 8, 0))),
    ("gguf:q4_1", (32, 20, |x| x.fields(4..20, 4, 16).and_then(|codes| x.affine(codes)))),
    ("gguf:q5_0", (32, 22, |x| x.five_bits(2).and_then(|codes| x.centred(codes, 16, 0)))),
    ("gguf:q5_1", (32, 24, |x| x.five_bits(4).and_then(|codes| x.affine(codes)))),
    ("gguf:q8_0", (32, 34, |x| x.signed(2..34).and_then(|codes| x.centred(codes, 0, 0)))),
    ("gguf:q8_1", (32, 36, |x| x.signed(4..36).and_then(|codes| x.centred(codes, 0, 0)))),
    ("gguf:q2_k", (256, 84, q2_k)),
    ("gguf:q3_k", (256, 110, q3_k)),
    ("gguf:q4_k", (256, 144, |x| x.fields(16..144, 4, 32).and_then(|codes| six_bit_scales(x, codes)))),
    ("gguf:q5_k", (256, 176, q5_k)),
    ("gguf:q6_k", (256, 210, q6_k)),
    ("gguf:q8_k", (256, 292, q8_k)),
    ("gguf:iq4_nl", (32, 18, |x| x.looked_up(2..18, 16, &UNEVEN_STEPS).and_then(|steps| x.centred(steps, 0, 0)))),
    ("gguf:iq4_xs", (256, 136, iq4_xs)),
    ("gguf:tq1_0", (256, 54, tq1_0)),
    ("gguf:tq2_0", (256, 66, |x| x.symmetric(0..64, (2, 32), 1, 64))),
    ("gguf:mxfp4", (32, 17, mxfp4)),
    ("gguf:nvfp4", (64, 36, nvfp4)),
    ("gguf:q1_0", (128, 18, q1_0)),
    ("gguf:q2_0", (64, 18, |x| x.symmetric(2..18, (2, 1), 1, 0))),
];

/// What the codes of the two `iq4` formats stand for.
const UNEVEN_STEPS: [i32; 16] =
    [-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113];

/// Twice the floats of 4 bits. The formats' scales are halved to match.
const DOUBLED_FLOATS: [i32; 16] = [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12];

fn dequantize_packed(b: &mut Builder, n: &Node) -> Result<Value> {
    n.required("format", Node::text)?;
    let ((elements, bytes, decode), sizes) =
        (n.choice("format", FORMATS)?, n.required("shape", Node::ints)?);
    let count =
        sizes.iter().try_fold(1i64, |count, &size| count.checked_mul(size).filter(|_| size >= 0));
    let is_whole = sizes.last().is_some_and(|last| last % elements as i64 == 0);
    let count = count.filter(|&count| is_whole && count <= MAX_ELEMENTS);
    ensure!(count.is_some(), "the shape {sizes:?} is not rows of whole blocks of {elements}");
    let (x, blocks) = (n.input(0)?, Dim::from(count.unwrap_or(0)) / elements);
    let why = format!("{} must be {blocks} blocks of {bytes} bytes", b.descriptor(x));
    ensure!(b.scalar_type(x) == U8, "{why}");
    let [length] = b.extents(x)?;
    b.require(length, Relation::Equal, &blocks * bytes, &why)?;
    let bytes = b.reshape(x, &[blocks, bytes.into()])?;
    let floats = decode(&mut Blocks { b, bytes })?;
    let floats = b.reshape(floats, &sizes.into_iter().map(Dim::from).collect::<Vec<_>>())?;
    b.cast(floats, n.scalar_type("output_dtype")?.unwrap_or(F32))
}

/// Reads the same part of every block. All arrays are `[blocks, elements]`, and integers are `i32`.
struct Blocks<'a> {
    b: &'a mut Builder,
    bytes: Value,
}

impl Blocks<'_> {
    fn unsigned(&mut self, range: Range<usize>) -> Result<Value> {
        let bytes = self.b.slice(self.bytes, 1, range.start, range.len())?;
        self.b.cast(bytes, I32)
    }

    fn signed(&mut self, range: Range<usize>) -> Result<Value> {
        let bytes = self.b.slice(self.bytes, 1, range.start, range.len())?;
        let bytes = self.b.map(MapFn::Bitcast(I8), &[bytes])?;
        self.b.cast(bytes, I32)
    }

    /// `low`, with `high` above its first `bits`.
    fn joined(&mut self, low: Value, high: Value, bits: i32) -> Result<Value> {
        let high = self.b.map_with(MapFn::Shl, high, bits)?;
        self.b.map(MapFn::Or, &[low, high])
    }

    fn two_bytes(&mut self, at: usize) -> Result<Value> {
        let (low, high) = (self.unsigned(at..at + 1)?, self.unsigned(at + 1..at + 2)?);
        self.joined(low, high, 8)
    }

    /// The `f16` at a byte, as an `f32`.
    fn half(&mut self, at: usize) -> Result<Value> {
        let bits = self.two_bytes(at)?;
        let bits = self.b.cast(bits, U16)?;
        let half = self.b.map(MapFn::Bitcast(F16), &[bits])?;
        self.b.cast(half, F32)
    }

    /// The fields of `bits` bits in these bytes. Each `run` of bytes gives all its lowest fields first,
    /// then the next, and so on.
    fn fields(&mut self, range: Range<usize>, bits: usize, run: usize) -> Result<Value> {
        let (runs, bytes) = (range.len() / run, self.unsigned(range)?);
        let b = &mut *self.b;
        let bytes = b.reshape(bytes, &[b.extent(bytes, 0)?, runs.into(), Dim::ONE, run.into()])?;
        let shifts =
            b.constant(Constant::from_numbers(I32, [8 / bits, 1], (0..8).step_by(bits))?)?;
        let shifted = b.map(MapFn::Shr, &[bytes, shifts])?;
        let fields = b.map_with(MapFn::And, shifted, (1 << bits) - 1)?;
        b.merge_axes(fields, 1..4)
    }

    /// 32 codes: four bytes with their fifth bits, and then their other bits.
    fn five_bits(&mut self, at: usize) -> Result<Value> {
        let (high, low) = (self.fields(at..at + 4, 1, 1)?, self.fields(at + 4..at + 20, 4, 16)?);
        self.joined(low, high, 4)
    }

    fn looked_up(&mut self, range: Range<usize>, run: usize, table: &[i32; 16]) -> Result<Value> {
        let codes = self.fields(range, 4, run)?;
        let table = self.b.constant(Constant::from_numbers(I32, [16], *table)?)?;
        self.b.gather(table, 0, &[codes])
    }

    /// Each of the `scales` times an equal share of the integers `codes - zero`.
    fn scaled(&mut self, codes: Value, zero: i32, scales: Value) -> Result<Value> {
        let b = &mut *self.b;
        let steps = b.map_with(MapFn::Sub, codes, zero)?;
        let steps = b.cast(steps, F32)?;
        let (groups, scales) =
            (b.split_axis(steps, 1, b.extent(scales, 1)?)?, b.unsqueeze(scales, &[2])?);
        let products = b.mul(groups, scales)?;
        b.merge_axes(products, 1..3)
    }

    /// `codes - zero` times the `f16` at a byte.
    fn centred(&mut self, codes: Value, zero: i32, at: usize) -> Result<Value> {
        let scale = self.half(at)?;
        self.scaled(codes, zero, scale)
    }

    fn symmetric(
        &mut self,
        range: Range<usize>,
        (bits, run): (usize, usize),
        zero: i32,
        at: usize,
    ) -> Result<Value> {
        let codes = self.fields(range, bits, run)?;
        self.centred(codes, zero, at)
    }

    /// `codes` times the block's first `f16`, plus its second.
    fn affine(&mut self, codes: Value) -> Result<Value> {
        let (scaled, offset) = (self.centred(codes, 0, 0)?, self.half(2)?);
        self.b.add(scaled, offset)
    }

    /// `codes` times a scale less a minimum for each group. Those are integers too, and are scaled by
    /// the two `f16`s at a byte.
    fn with_minima(
        &mut self,
        codes: Value,
        [scales, minima]: [Value; 2],
        at: usize,
    ) -> Result<Value> {
        let (scales, minima) = (self.centred(scales, 0, at)?, self.centred(minima, 0, at + 2)?);
        let scaled = self.scaled(codes, 0, scales)?;
        let group = self.b.extent(codes, 1)? / self.b.extent(minima, 1)?;
        let minima = self.b.repeat_each(minima, 1, &group)?;
        self.b.sub(scaled, minima)
    }
}

fn q2_k(x: &mut Blocks) -> Result<Value> {
    let (codes, both) = (x.fields(16..80, 2, 32)?, x.fields(0..16, 4, 16)?);
    let both = x.b.chunks(both, 1)?;
    x.with_minima(codes, both, 80)
}

fn q3_k(x: &mut Blocks) -> Result<Value> {
    let (low, high) = (x.fields(96..104, 4, 8)?, x.fields(104..108, 2, 4)?);
    let scales = x.joined(low, high, 4)?;
    let (low, high) = (x.fields(32..96, 2, 32)?, x.fields(0..32, 1, 32)?);
    let (codes, scales) = (x.joined(low, high, 2)?, x.centred(scales, 32, 108)?);
    x.scaled(codes, 4, scales)
}

fn q5_k(x: &mut Blocks) -> Result<Value> {
    let (low, high) = (x.fields(48..176, 4, 32)?, x.fields(16..48, 1, 32)?);
    let codes = x.joined(low, high, 4)?;
    six_bit_scales(x, codes)
}

/// Eight scales and eight minima share twelve bytes. The first four of each have a byte's low bits,
/// and the others get that byte's top bits and half of a later byte.
fn six_bit_scales(x: &mut Blocks, codes: Value) -> Result<Value> {
    let halves = x.fields(12..16, 4, 4)?;
    let halves: [Value; 2] = x.b.chunks(halves, 1)?;
    let [scales, minima] = [(4, halves[0]), (8, halves[1])].map(|(at, low)| {
        let bytes = x.unsigned(at..at + 4)?;
        let (first, top) =
            (x.b.map_with(MapFn::And, bytes, 63)?, x.b.map_with(MapFn::Shr, bytes, 6)?);
        let last = x.joined(low, top, 4)?;
        x.b.concat(&[first, last], 1)
    });
    x.with_minima(codes, [scales?, minima?], 0)
}

fn q6_k(x: &mut Blocks) -> Result<Value> {
    let (low, high) = (x.fields(0..128, 4, 64)?, x.fields(128..192, 2, 32)?);
    let (codes, scales) = (x.joined(low, high, 4)?, x.signed(192..208)?);
    let scales = x.centred(scales, 0, 208)?;
    x.scaled(codes, 32, scales)
}

fn q8_k(x: &mut Blocks) -> Result<Value> {
    let (low, high) = (x.two_bytes(0)?, x.two_bytes(2)?);
    let bits = x.joined(low, high, 16)?;
    let (codes, scale) = (x.signed(4..260)?, x.b.map(MapFn::Bitcast(F32), &[bits])?);
    x.scaled(codes, 0, scale)
}

fn iq4_xs(x: &mut Blocks) -> Result<Value> {
    let (low, high) = (x.fields(4..8, 4, 1)?, x.fields(2..4, 2, 1)?);
    let scales = x.joined(low, high, 4)?;
    let (steps, scales) = (x.looked_up(8..136, 16, &UNEVEN_STEPS)?, x.centred(scales, 32, 0)?);
    x.scaled(steps, 0, scales)
}

/// A byte is a fraction of 256, whose first digits in base 3 are codes.
fn tq1_0(x: &mut Blocks) -> Result<Value> {
    let mut parts = Vec::new();
    for (range, digits) in [(0..32, 5), (32..48, 5), (48..52, 4)] {
        let (bytes, b) = (x.unsigned(range)?, &mut *x.b);
        let powers =
            Constant::from_numbers(I32, [digits, 1], (0..digits as u32).map(|at| 3i32.pow(at)))?;
        let (bytes, powers) = (b.unsqueeze(bytes, &[1])?, b.constant(powers)?);
        let mut codes = b.mul(bytes, powers)?;
        for (function, number) in [(MapFn::And, 255), (MapFn::Mul, 3), (MapFn::Shr, 8)] {
            codes = b.map_with(function, codes, number)?;
        }
        parts.push(b.merge_axes(codes, 1..3)?);
    }
    let codes = x.b.concat(&parts, 1)?;
    x.centred(codes, 1, 52)
}

fn mxfp4(x: &mut Blocks) -> Result<Value> {
    let scale = scales_of_bytes(x, 0..1, |byte| 2f64.powi(byte - 128))?;
    let steps = x.looked_up(1..17, 16, &DOUBLED_FLOATS)?;
    x.scaled(steps, 0, scale)
}

/// A scale is a float of 7 bits, of which the one for NaN counts as 0.
fn nvfp4(x: &mut Blocks) -> Result<Value> {
    let scales = scales_of_bytes(x, 0..4, |byte| match (byte >> 3 & 15, f64::from(byte & 7)) {
        _ if byte == 127 => 0.0,
        (0, fraction) => fraction / 1024.0,
        (exponent, fraction) => (8.0 + fraction) * 2f64.powi(exponent - 11),
    })?;
    let steps = x.looked_up(4..36, 8, &DOUBLED_FLOATS)?;
    x.scaled(steps, 0, scales)
}

fn scales_of_bytes(x: &mut Blocks, range: Range<usize>, scale: fn(i32) -> f64) -> Result<Value> {
    let (bytes, table) =
        (x.unsigned(range)?, Constant::from_numbers(F32, [256], (0..256).map(scale))?);
    let table = x.b.constant(table)?;
    x.b.gather(table, 0, &[bytes])
}

fn q1_0(x: &mut Blocks) -> Result<Value> {
    let signs = x.fields(2..18, 1, 1)?;
    let doubled = x.b.add(signs, signs)?;
    x.centred(doubled, 1, 0)
}
