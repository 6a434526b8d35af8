//! Random numbers, as a hash of the run, the node, the iteration and each element's position.
//!
//! They need no state in the graph, and no order among threads. All that changes from run to run is
//! the *random key*, an input that the runtime supplies and that callers never see. Being an input,
//! it also keeps passes from taking a draw for a constant.

use std::f64::consts::TAU;

use graphc_tensor::ScalarType::{F32, F64, U32};
use graphc_tensor::{Dim, NDArrayDescriptor, ScalarType};

use crate::infer::check_shape;
use crate::{Builder, Combine, Constant, MapFn, Result, Value};

/// The bits of an `f32`'s significand.
const PRECISION: u32 = 24;

/// The value of a run's random key: two words for the nodes that have a seed of their own, and then
/// two for the others.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RandomKey(pub [u32; 4]);

impl RandomKey {
    /// The name of the input. Only one that also has the key's descriptor is the key.
    pub const NAME: &str = "graphc:random_key";

    /// The key of the run with this number in the sequence that `seed` stands for.
    pub fn new(seed: u64, run: u64) -> Self {
        let ([a, b], [c, d]) = (words(mix(run)), words(join(seed, run)));
        Self([a, b, c, d])
    }

    /// The key as an input for the interpreter.
    pub fn to_constant(self) -> Result<Constant> {
        Constant::from_numbers(U32, [self.0.len()], self.0)
    }

    /// The type and shape of the input.
    pub fn descriptor() -> NDArrayDescriptor {
        NDArrayDescriptor::new(U32, [4_usize])
    }
}

/// Which numbers a node draws. An importer keeps one for the place that it has reached.
#[derive(Clone, Debug, Default)]
pub struct RandomStream {
    /// A hash of the positions that lead to the node. Unlike a count of the nodes so far, it is the
    /// same in each variant of a model, and whether or not a loop is unrolled.
    place: u64,
    seed: Option<u64>,
    /// The index of each loop around the node.
    iterations: Vec<Dim>,
}

impl RandomStream {
    /// The stream of the node, or the subgraph, at this position inside the present one.
    pub fn child(&self, position: usize) -> Self {
        Self { place: join(self.place, position as u64), ..self.clone() }
    }

    /// The stream inside a loop, if there is an index.
    pub fn in_iteration(mut self, index: Option<&Dim>) -> Self {
        self.iterations.extend(index.cloned());
        self
    }

    /// With a seed, the numbers follow from that, the iterations and the run's number alone.
    pub fn with_seed(self, seed: Option<u64>) -> Self {
        Self { seed, ..self }
    }

    fn of_key(key: &[Dim]) -> Self {
        Self { place: 0, seed: Some(0), iterations: key.to_vec() }
    }
}

impl Builder {
    /// `f32`s spread evenly from 0 up to but not including 1, and new in each run. Each `key` gives
    /// another sequence: it holds a seed, and the index of each loop around the caller.
    pub fn random_uniform(&mut self, key: &[Dim], shape: &[Dim]) -> Result<Value> {
        self.draw_fractions(&RandomStream::of_key(key), shape)
    }

    /// Standard normal `f32`s. See [`Builder::random_uniform`].
    pub fn random_normal(&mut self, key: &[Dim], shape: &[Dim]) -> Result<Value> {
        self.draw_normal(&RandomStream::of_key(key), shape, F32, (0.0, 1.0))
    }

    /// `f32`s from 0 up to but not including 1.
    #[doc(hidden)]
    pub fn draw_fractions(&mut self, stream: &RandomStream, shape: &[Dim]) -> Result<Value> {
        self.fractions(stream, 0, shape)
    }

    /// Numbers of a type from `low` up to but not including `high`.
    #[doc(hidden)]
    pub fn draw_uniform(
        &mut self,
        stream: &RandomStream,
        shape: &[Dim],
        ty: ScalarType,
        (low, high): (f64, f64),
    ) -> Result<Value> {
        let mut fractions = self.fractions(stream, 0, shape)?;
        if ty == F64 {
            let further = self.fractions(stream, 1, shape)?;
            let (coarse, further) = (self.cast(fractions, F64)?, self.cast(further, F64)?);
            let fine = self.scale(further, 1.0 / f64::from(1 << PRECISION))?;
            fractions = self.add(coarse, fine)?;
        }
        let mut numbers = self.affine(fractions, high - low, low)?;
        // Rounding would reach `high`, in `f16` for one draw in 4,096.
        if let Some(greatest) = greatest_below(ty, high).filter(|&greatest| greatest >= low) {
            numbers = self.map_with(MapFn::Min, numbers, greatest)?;
        }
        self.cast(numbers, ty)
    }

    /// Normal numbers of a type, by the Box-Muller transform.
    #[doc(hidden)]
    pub fn draw_normal(
        &mut self,
        stream: &RandomStream,
        shape: &[Dim],
        ty: ScalarType,
        (mean, deviation): (f64, f64),
    ) -> Result<Value> {
        let (first, second) =
            (self.fractions(stream, 0, shape)?, self.fractions(stream, 1, shape)?);
        let (positive, angle) = (self.affine(first, -1.0, 1.0)?, self.scale(second, TAU)?);
        let logarithm = self.log(positive)?;
        let square = self.scale(logarithm, -2.0)?;
        let (radius, cosine) = (self.sqrt(square)?, self.map(MapFn::Cos, &[angle])?);
        let standard = self.mul(radius, cosine)?;
        let standard = self.cast(standard, if ty == F64 { F64 } else { F32 })?;
        let numbers = self.affine(standard, deviation, mean)?;
        self.cast(numbers, ty)
    }

    /// `samples` positions along the last axis of the `f32` `weights`, each as likely as its weight
    /// is large. A position is the count of the running totals that a draw has passed.
    #[doc(hidden)]
    pub fn draw_classes(
        &mut self,
        stream: &RandomStream,
        weights: Value,
        samples: usize,
    ) -> Result<Value> {
        let axis = self.axis(weights, -1)?;
        let mut shape = self.shape(weights);
        let classes = std::mem::replace(&mut shape[axis], samples.into());
        shape.push(Dim::ONE);
        let totals = self.scan(Combine::Sum, weights, axis)?;
        let totals = self.unsqueeze(totals, &[axis])?;
        let whole = self.slice(totals, axis + 1, classes - 1, 1)?;
        let fractions = self.fractions(stream, 0, &shape)?;
        let draws = self.mul(fractions, whole)?;
        let is_passed = self.le(totals, draws)?;
        let passed = self.cast(is_passed, ScalarType::I32)?;
        let positions = self.reduce(Combine::Sum, passed, &[axis + 1])?;
        self.squeeze(positions, &[axis + 1])
    }

    /// The array of fractions with the number `draw`, of those that one node needs.
    fn fractions(&mut self, stream: &RandomStream, draw: u64, shape: &[Dim]) -> Result<Value> {
        check_shape(shape)?;
        let [first, second] = self.stream_words(stream, draw)?;
        let positions = self.iota(U32, shape.iter().product::<Dim>())?;
        let bits = self.scramble(positions, first)?;
        let bits = self.scramble(bits, second)?;
        let high_bits = self.map_with(MapFn::Shr, bits, 32 - PRECISION)?;
        let whole = self.cast(high_bits, F32)?;
        let fractions = self.scale(whole, 1.0 / f64::from(1 << PRECISION))?;
        self.reshape(fractions, shape)
    }

    /// The 64 bits that decide an array of draws. With 32, some two of 100,000 runs would be equal.
    /// They are two scalars, since a kernel with a 64-bit value in it has no vectors.
    fn stream_words(&mut self, stream: &RandomStream, draw: u64) -> Result<[Value; 2]> {
        let key = self.random_key()?;
        let (start, identity) = stream.seed.map_or((2, stream.place), |seed| (0, seed));
        let [first, second] = [0, 1].map(|half: usize| {
            let word = self.slice(key, 0, start + half, 1)?;
            let word = self.reshape(word, &[])?;
            self.map_with(MapFn::Xor, word, words(join(identity, draw))[half])
        });
        let (mut first, mut second) = (first?, second?);
        for index in &stream.iterations {
            let index = self.size(U32, index)?;
            first = self.scramble(first, index)?;
            second = self.scramble(second, first)?;
        }
        Ok([first, second])
    }

    /// MurmurHash3's finaliser of `bits ^ key`.
    fn scramble(&mut self, bits: Value, key: Value) -> Result<Value> {
        let mut bits = self.map(MapFn::Xor, &[bits, key])?;
        for (shift, factor) in [(16, Some(0x85eb_ca6b_u32)), (13, Some(0xc2b2_ae35)), (16, None)] {
            let high = self.map_with(MapFn::Shr, bits, shift)?;
            bits = self.map(MapFn::Xor, &[bits, high])?;
            if let Some(factor) = factor {
                bits = self.map_with(MapFn::Mul, bits, factor)?;
            }
        }
        Ok(bits)
    }
}

/// The greatest number of a type that is less than `bound`, if the type is one to compute in.
fn greatest_below(ty: ScalarType, bound: f64) -> Option<f64> {
    if !ty.is_float() || ty.is_storage_only() || !bound.is_finite() {
        return None;
    }
    let (nearest, sign) = (ty.encode(bound.into()), 1 << (ty.bits() - 1));
    let below = match ty.decode(nearest).to_f64() {
        number if number < bound => nearest,
        number if number > 0.0 => nearest - 1,
        _ => (nearest | sign) + 1,
    };
    Some(ty.decode(below).to_f64())
}

/// A hash of two numbers, which differs whenever only one of them does.
fn join(first: u64, second: u64) -> u64 {
    mix(mix(first).wrapping_add(second))
}

/// One step of SplitMix64 from this state.
fn mix(state: u64) -> u64 {
    let bits = state.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let bits = (bits ^ bits >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
    bits ^ bits >> 31
}

fn words(bits: u64) -> [u32; 2] {
    [bits as u32, (bits >> 32) as u32]
}
