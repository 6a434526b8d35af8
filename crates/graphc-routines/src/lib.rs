//! The irregular work that graphc calls rather than generates, such as sorting.
//!
//! A routine's results have shapes that follow from its operands' shapes. One that finds a varying
//! number of things returns room for the most it could find, and the count.

mod sort;

use graphc_tensor::{NDArrayDescriptor, Number, ScalarType};
use serde::{Deserialize, Serialize};

/// A routine, with its attributes.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Routine {
    /// The `i64` positions that sort each row of the last axis. Equal elements keep their order,
    /// and NaN is the greatest value.
    ArgSort {
        /// Whether the greatest element comes first.
        descending: bool,
    },
}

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
    fn count(&self) -> usize {
        self.shape.iter().product()
    }

    fn number(&self, index: usize) -> Number {
        self.scalar_type.decode(self.scalar_type.read_bits(self.bytes, index))
    }
}

impl Routine {
    /// The routine's name in messages and dumps.
    pub fn name(&self) -> &'static str {
        match self {
            Self::ArgSort { .. } => "arg_sort",
        }
    }

    /// Whether equal operands always give equal results, so that a call may be folded or shared.
    pub fn is_pure(&self) -> bool {
        match self {
            Self::ArgSort { .. } => true,
        }
    }

    /// The descriptors of the results, or why the operands don't suit.
    pub fn results(
        &self,
        operands: &[&NDArrayDescriptor],
    ) -> Result<Vec<NDArrayDescriptor>, String> {
        match (self, operands) {
            (Self::ArgSort { .. }, [keys]) if keys.rank() > 0 => {
                Ok(vec![NDArrayDescriptor::new(ScalarType::I64, keys.shape())])
            }
            (Self::ArgSort { .. }, _) => Err("takes one operand, which has an axis".into()),
        }
    }

    /// Fills every byte of the row-major `results`, for operands that [`Routine::results`] accepts.
    pub fn run(&self, operands: &[Operand], results: &mut [&mut [u8]]) -> Result<(), String> {
        match self {
            Self::ArgSort { descending } => sort::arg_sort(&operands[0], *descending, results[0]),
        }
        Ok(())
    }
}
