use std::cmp::Ordering;

use graphc_tensor::{Number, ScalarType};

use crate::Operand;

pub(crate) fn arg_sort(keys: &Operand, descending: bool, positions: &mut [u8]) {
    let length = keys.shape[keys.shape.len() - 1].max(1);
    let mut row = Vec::new();
    for start in (0..keys.count()).step_by(length) {
        row.clear();
        row.extend((0..length).map(|position| (keys.number(start + position), position)));
        row.sort_by(|(a, _), (b, _)| if descending { compare(*b, *a) } else { compare(*a, *b) });
        for (rank, (_, position)) in row.iter().enumerate() {
            ScalarType::I64.write_bits(positions, start + rank, *position as u64);
        }
    }
}

/// The usual order, with NaN above everything else.
fn compare(a: Number, b: Number) -> Ordering {
    if let (Number::Int(a), Number::Int(b)) = (a, b) {
        return a.cmp(&b);
    }
    let (a, b) = (a.to_f64(), b.to_f64());
    a.partial_cmp(&b).unwrap_or_else(|| a.is_nan().cmp(&b.is_nan()))
}
