//! The irregular work that graphc calls rather than generates, such as sorting.
//!
//! A routine's results have shapes that follow from its operands' shapes. One that finds a varying
//! number of things returns room for the most it could find, and the count.

mod determinant;
mod fourier;
mod operand;
mod sort;
mod suppression;

use graphc_tensor::ScalarType::{Bool, F32, F64, I64};
use graphc_tensor::{Dim, NDArrayDescriptor};
use serde::{Deserialize, Serialize};

pub use operand::Operand;

/// Tells this build of the crate from any other, for stored machine code.
pub const SOURCE_DIGEST: u64 = graphc_digest::of_sources!();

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
    /// The first `k` positions that [`Routine::ArgSort`] gives for each row, found without sorting
    /// the rest. `k` is the length of the second operand, a vector whose elements are not read.
    TopK {
        /// Whether the greatest element comes first.
        descending: bool,
    },
    /// The `i64` positions at which a `bool` vector is true, and their count.
    Nonzero,
    /// The different rows of a matrix, as `i64`s: where each first occurs, which of them each row
    /// is, how often each occurs, and their count.
    Unique {
        /// Whether they come in rising order, instead of that of their first occurrence.
        sorted: bool,
    },
    /// For each image and class, the boxes with the best scores that no better one overlaps.
    ///
    /// The operands are two opposite corners of each box, `f32[images, boxes, 4]`; the scores,
    /// `f32[images, classes, boxes]`; the most boxes to keep in a class, `i64[]`; the intersection
    /// over union above which boxes overlap, `f32[]`; and the score that a box must exceed, `f32[]`.
    /// The results are rows of an image, a class and a box, `i64[_, 3]`, and their count.
    SuppressOverlaps {
        /// A second limit on the boxes in a class, which bounds the room for the results.
        most: u32,
    },
    /// The determinant of each matrix of an `f64[…, n, n]`.
    Determinant,
    /// The discrete Fourier transform of each row of complex numbers in an `f64[…, n, 2]`.
    Fourier {
        /// Whether the exponent is positive. The result is not divided by `n`.
        inverse: bool,
    },
}

impl Routine {
    /// The routine's name in messages and dumps.
    pub fn name(&self) -> &'static str {
        match self {
            Self::ArgSort { .. } => "arg_sort",
            Self::TopK { .. } => "top_k",
            Self::Nonzero => "nonzero",
            Self::Unique { .. } => "unique",
            Self::SuppressOverlaps { .. } => "suppress_overlaps",
            Self::Determinant => "determinant",
            Self::Fourier { .. } => "fourier",
        }
    }

    /// Whether equal operands always give equal results, so that a call may be folded or shared.
    pub fn is_pure(&self) -> bool {
        true
    }

    /// The descriptors of the results, or why the operands don't suit.
    pub fn results(
        &self,
        operands: &[&NDArrayDescriptor],
    ) -> Result<Vec<NDArrayDescriptor>, String> {
        let integers = |shape: &[Dim]| NDArrayDescriptor::new(I64, shape);
        let kinds: Vec<_> = operands.iter().map(|x| (x.scalar_type(), x.shape())).collect();
        match (self, kinds.as_slice()) {
            (Self::ArgSort { .. }, [(_, shape @ [_, ..])]) => Ok(vec![integers(shape)]),
            (Self::ArgSort { .. }, _) => Err("takes one operand, which has an axis".into()),
            (Self::TopK { .. }, [(_, [rows @ .., _]), (_, k @ [_])]) => {
                Ok(vec![integers(&[rows, k].concat())])
            }
            (Self::TopK { .. }, _) => Err("takes an operand that has an axis, and a vector".into()),
            (Self::Nonzero, [(Bool, shape @ [_])]) => Ok(vec![integers(shape), integers(&[])]),
            (Self::Nonzero, _) => Err("takes one bool vector".into()),
            (Self::Unique { .. }, [(_, [rows, _])]) => {
                let vector = integers(std::slice::from_ref(rows));
                Ok(vec![vector.clone(), vector.clone(), vector, integers(&[])])
            }
            (Self::Unique { .. }, _) => Err("takes one matrix".into()),
            (
                Self::SuppressOverlaps { most },
                [(F32, corners), (F32, [images, classes, boxes]), (I64, []), (F32, []), (F32, [])],
            ) if *corners == [images.clone(), boxes.clone(), 4.into()] => {
                let room = images * classes * boxes.lesser(i64::from(*most));
                Ok(vec![integers(&[room, 3.into()]), integers(&[])])
            }
            (Self::SuppressOverlaps { .. }, _) => {
                Err("takes f32[i, b, 4], f32[i, c, b], i64[], f32[] and f32[]".into())
            }
            (Self::Determinant, [(F64, [batch @ .., rows, columns])]) if rows == columns => {
                Ok(vec![NDArrayDescriptor::new(F64, batch)])
            }
            (Self::Determinant, _) => Err("takes square matrices of f64".into()),
            (Self::Fourier { .. }, [(F64, shape @ [.., _, parts])]) if *parts == 2 => {
                Ok(vec![NDArrayDescriptor::new(F64, *shape)])
            }
            (Self::Fourier { .. }, _) => Err("takes one f64[…, n, 2]".into()),
        }
    }

    /// Fills every byte of the row-major `results`, for operands that [`Routine::results`] accepts.
    pub fn run(&self, operands: &[Operand], results: &mut [&mut [u8]]) -> Result<(), String> {
        let x = &operands[0];
        match *self {
            Self::ArgSort { descending } => {
                sort::first_positions(x, x.size_from_end(0), descending, results[0]);
            }
            Self::TopK { descending } => match (operands[1].count(), x.size_from_end(0)) {
                (k, length) if k > length => {
                    return Err(format!("{length} elements have no top {k}"));
                }
                (k, _) => sort::first_positions(x, k, descending, results[0]),
            },
            Self::Nonzero => {
                // Each position is written, and then kept or not: a branch would be mispredicted.
                let (room, mut count) = (results[0].as_chunks_mut().0, 0);
                for (position, &flag) in (0i64..).zip(x.bytes) {
                    room[count] = position.to_le_bytes();
                    count += usize::from(flag != 0);
                }
                operand::write_integers(results[1], [count]);
            }
            Self::Unique { sorted } => sort::unique(x, sorted, results),
            Self::SuppressOverlaps { most } => suppression::suppress(operands, most, results),
            Self::Determinant => determinant::determinants(x, results[0]),
            Self::Fourier { inverse } => fourier::transform(x, inverse, results[0]),
        }
        Ok(())
    }
}
