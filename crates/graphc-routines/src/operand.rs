//! Reading operands and writing results, whose bytes may have any alignment.

use graphc_tensor::{Number, ScalarType};

/// A row-major array that a routine reads.
#[derive(Clone, Copy, Debug)]
pub struct Operand<'a> {
    /// The type of the elements.
    pub scalar_type: ScalarType,
    /// The size of each axis.
    pub shape: &'a [usize],
    /// The elements.
    pub bytes: &'a [u8],
}

impl Operand<'_> {
    pub(crate) fn count(&self) -> usize {
        self.shape.iter().product()
    }

    /// The size of an axis, where 0 is the last.
    pub(crate) fn size_from_end(&self, axis: usize) -> usize {
        self.shape[self.shape.len() - 1 - axis]
    }

    pub(crate) fn number(&self, index: usize) -> Number {
        self.scalar_type.decode(self.scalar_type.read_bits(self.bytes, index))
    }

    /// An element of an `f32` operand.
    pub(crate) fn single(&self, index: usize) -> f32 {
        f32::from_le_bytes(self.bytes.as_chunks().0[index])
    }

    /// An element of an `f64` operand.
    pub(crate) fn double(&self, index: usize) -> f64 {
        f64::from_le_bytes(self.bytes.as_chunks().0[index])
    }
}

/// Fills an `i64` result with these numbers and then zeros, and returns how many there were.
pub(crate) fn write_integers(result: &mut [u8], numbers: impl IntoIterator<Item = usize>) -> usize {
    write_words(result, numbers.into_iter().map(|number| number as u64))
}

/// Fills an `f64` result.
pub(crate) fn write_doubles(result: &mut [u8], numbers: impl IntoIterator<Item = f64>) {
    write_words(result, numbers.into_iter().map(f64::to_bits));
}

fn write_words(result: &mut [u8], words: impl Iterator<Item = u64>) -> usize {
    let (slots, _) = result.as_chunks_mut();
    let count = slots.iter_mut().zip(words).map(|(slot, word)| *slot = word.to_le_bytes()).count();
    slots[count..].fill([0; 8]);
    count
}
