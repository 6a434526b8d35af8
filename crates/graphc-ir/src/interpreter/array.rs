//! Reading arrays by position, and making new ones.

use graphc_tensor::memory::{self, Shortage};
use graphc_tensor::{Blob, MAX_ELEMENTS, Number, ScalarType, Shape};

use crate::{Constant, Error, Result};

/// The type and the concrete shape of an array that is yet to be computed.
pub(super) struct Target {
    pub scalar_type: ScalarType,
    shape: Shape,
}

impl Target {
    pub fn new(scalar_type: ScalarType, shape: Shape) -> Result<Self> {
        if shape.count() > MAX_ELEMENTS as usize {
            let message =
                format!("{scalar_type}{shape} is past the limit of {MAX_ELEMENTS} elements");
            return Err(Error::limit(message));
        }
        Ok(Self { scalar_type, shape })
    }

    pub fn shape(&self) -> &[usize] {
        self.shape.dimensions()
    }

    pub fn count(&self) -> usize {
        self.shape.count()
    }

    /// Room for the packed elements.
    pub fn zeroed(&self) -> Result<Vec<u8>> {
        filled(0, self.scalar_type.byte_count(self.count()).unwrap_or(usize::MAX))
    }

    pub fn of_bytes(&self, bytes: Blob) -> Result<Constant> {
        Constant::new(self.scalar_type, self.shape.clone(), bytes)
    }

    pub fn of_bits(&self, patterns: impl IntoIterator<Item = u64>) -> Result<Constant> {
        let mut bytes = self.zeroed()?;
        for (position, pattern) in patterns.into_iter().enumerate() {
            self.scalar_type.write_bits(&mut bytes, position, pattern);
        }
        self.of_bytes(bytes.into())
    }

    /// The array of these numbers, each rounded or wrapped to the type.
    pub fn of_numbers(&self, numbers: impl IntoIterator<Item = Number>) -> Result<Constant> {
        self.of_bits(numbers.into_iter().map(|number| self.scalar_type.encode(number)))
    }
}

/// `vec![element; count]`, with an error where memory is short.
pub(super) fn filled<T: Clone>(element: T, count: usize) -> Result<Vec<T>> {
    let mut elements = Vec::new();
    let bytes = count.saturating_mul(size_of::<T>());
    if memory::check(bytes).is_err() || elements.try_reserve_exact(count).is_err() {
        return Err(Error::limit(Shortage(bytes).to_string()));
    }
    elements.resize(count, element);
    Ok(elements)
}

pub(super) fn bits(x: &Constant, position: usize) -> u64 {
    x.scalar_type().read_bits(x.data(), position)
}

pub(super) fn number(x: &Constant, position: usize) -> Number {
    x.scalar_type().decode(bits(x, position))
}

pub(super) fn shape(x: &Constant) -> &[usize] {
    x.shape().dimensions()
}

/// The elements in an array of this shape. An empty array's other axes may be of any size.
pub(super) fn count(shape: &[usize]) -> usize {
    shape.iter().fold(1, |count, &size| count.saturating_mul(size))
}

/// The row-major strides.
pub(super) fn strides(shape: &[usize]) -> Vec<usize> {
    (1..=shape.len()).map(|next| count(&shape[next..])).collect()
}

/// For each element of shape `to`, the position that broadcasting reads in shape `from`.
pub(super) fn broadcast_positions(from: &[usize], to: &[usize]) -> Positions {
    let mut steps = vec![0; to.len() - from.len()];
    let own = from.iter().zip(strides(from));
    steps.extend(own.map(|(&size, stride)| if size == 1 { 0 } else { stride }));
    Positions::new(to, &steps, 0)
}

/// `start + Σ index[k] * strides[k]` for each index into a shape, in row-major order.
///
/// The arithmetic wraps, so a stride may be negative, in two's complement.
#[derive(Clone)]
pub(super) struct Positions {
    axes: Vec<Axis>,
    next: usize,
    remaining: usize,
}

#[derive(Clone)]
struct Axis {
    index: usize,
    size: usize,
    stride: usize,
}

impl Positions {
    pub fn new(shape: &[usize], strides: &[usize], start: usize) -> Self {
        let axes = shape.iter().zip(strides);
        let axes = axes.map(|(&size, &stride)| Axis { index: 0, size, stride }).collect();
        Self { axes, next: start, remaining: count(shape) }
    }
}

impl Iterator for Positions {
    type Item = usize;

    fn next(&mut self) -> Option<usize> {
        self.remaining = self.remaining.checked_sub(1)?;
        let position = self.next;
        for axis in self.axes.iter_mut().rev() {
            axis.index += 1;
            self.next = self.next.wrapping_add(axis.stride);
            if axis.index < axis.size {
                break;
            }
            axis.index = 0;
            self.next = self.next.wrapping_sub(axis.stride.wrapping_mul(axis.size));
        }
        Some(position)
    }
}
