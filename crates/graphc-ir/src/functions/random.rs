//! Random numbers as a hash of a key and each element's position, so that they need no state and
//! are the same on every run and for every thread count.

use std::f64::consts::TAU;

use graphc_tensor::Dim;
use graphc_tensor::ScalarType::{F32, U32};

use crate::infer::check_shape;
use crate::{Builder, MapFn, Result, Value};

/// The bits of an `f32`'s significand.
const PRECISION: u32 = 24;

impl Builder {
    /// `f32`s spread evenly from 0 up to but not including 1. Each `key` gives other numbers: it
    /// holds a seed, and the index of each loop around the caller.
    pub fn random_uniform(&mut self, key: &[Dim], shape: &[Dim]) -> Result<Value> {
        let mut stream = self.scalar(U32, 0x9e37_79b9_u32)?;
        for part in key {
            let part = self.size(U32, part)?;
            stream = self.scramble(stream, part)?;
        }
        check_shape(shape)?;
        let positions = self.iota(U32, shape.iter().product::<Dim>())?;
        let bits = self.scramble(positions, stream)?;
        let bits = self.scramble(bits, stream)?;
        let high_bits = self.map_with(MapFn::Shr, bits, 32 - PRECISION)?;
        let whole = self.cast(high_bits, F32)?;
        let fractions = self.scale(whole, 1.0 / f64::from(1 << PRECISION))?;
        self.reshape(fractions, shape)
    }

    /// Standard normal `f32`s, by the Box-Muller transform. See [`Builder::random_uniform`].
    pub fn random_normal(&mut self, key: &[Dim], shape: &[Dim]) -> Result<Value> {
        let [first, second] =
            [Dim::ZERO, Dim::ONE].map(|half| self.random_uniform(&[key, &[half]].concat(), shape));
        let (positive, angle) = (self.affine(first?, -1.0, 1.0)?, self.scale(second?, TAU)?);
        let logarithm = self.log(positive)?;
        let square = self.scale(logarithm, -2.0)?;
        let (radius, cosine) = (self.sqrt(square)?, self.map(MapFn::Cos, &[angle])?);
        self.mul(radius, cosine)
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
