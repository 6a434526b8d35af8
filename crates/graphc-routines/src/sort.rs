//! Sorting, and finding equal rows by it.

use graphc_tensor::Number;

use crate::Operand;
use crate::operand::write_integers;

pub(crate) fn arg_sort(keys: &Operand, descending: bool, positions: &mut [u8]) {
    let length = keys.size_from_end(0).max(1);
    let flip = if descending { u64::MAX } else { 0 };
    let mut row = Vec::new();
    let starts = (0..keys.count()).step_by(length);
    for (start, positions) in starts.zip(positions.chunks_mut(length * size_of::<i64>())) {
        row.clear();
        row.extend((0..length).map(|position| (key(keys, start + position) ^ flip, position)));
        row.sort_unstable();
        write_integers(positions, row.iter().map(|&(_, position)| position));
    }
}

pub(crate) fn unique(matrix: &Operand, sorted: bool, results: &mut [&mut [u8]]) {
    let (rows, width) = (matrix.shape[0], matrix.shape[1]);
    let keys: Vec<_> = (0..matrix.count()).map(|index| key(matrix, index)).collect();
    let row = |position: usize| &keys[position * width..][..width];
    let mut order: Vec<_> = (0..rows).collect();
    order.sort_by_key(|&position| row(position));
    let mut groups: Vec<_> = order.chunk_by(|&a, &b| row(a) == row(b)).collect();
    if !sorted {
        groups.sort_unstable_by_key(|group| group[0]);
    }
    let mut group_of = vec![0; rows];
    for (number, group) in groups.iter().enumerate() {
        group.iter().for_each(|&position| group_of[position] = number);
    }
    write_integers(results[0], groups.iter().map(|group| group[0]));
    write_integers(results[1], group_of);
    write_integers(results[2], groups.iter().map(|group| group.len()));
    write_integers(results[3], [groups.len()]);
}

/// A word that orders as the element does, with the two zeros equal and NaN above everything.
fn key(array: &Operand, index: usize) -> u64 {
    const SIGN: u64 = 1 << 63;
    match array.number(index) {
        Number::Int(value) if array.scalar_type.is_signed() => value as u64 ^ SIGN,
        Number::Int(value) => value as u64,
        Number::Float(value) if value.is_nan() => u64::MAX,
        Number::Float(value) if value < 0.0 => !value.to_bits(),
        Number::Float(value) => value.to_bits() | SIGN,
    }
}

#[cfg(test)]
mod tests {
    use graphc_tensor::ScalarType;

    use super::*;

    fn integers(bytes: &[u8]) -> Vec<i64> {
        bytes.as_chunks().0.iter().map(|&word| i64::from_le_bytes(word)).collect()
    }

    #[test]
    fn equal_keys_keep_their_order_and_nan_is_greatest() {
        let keys = [0.0, f32::NAN, -0.0, -2.0, f32::INFINITY, -1.0].map(f32::to_le_bytes);
        let keys =
            Operand { scalar_type: ScalarType::F32, shape: &[6], bytes: keys.as_flattened() };
        let mut order = [0xff; 48];
        arg_sort(&keys, false, &mut order);
        assert_eq!(integers(&order), [3, 5, 0, 2, 4, 1]);
        arg_sort(&keys, true, &mut order);
        assert_eq!(integers(&order), [1, 4, 0, 2, 5, 3]);
    }

    #[test]
    fn unique_rows_fill_all_their_room() {
        let bytes = [5, 1, 0xff, 2, 5, 1];
        let matrix = Operand { scalar_type: ScalarType::I8, shape: &[3, 2], bytes: &bytes };
        let mut results = [24, 24, 24, 8].map(|size| vec![0xff; size]);
        unique(&matrix, true, &mut results.each_mut().map(Vec::as_mut_slice));
        let expected: [&[i64]; 4] = [&[1, 0, 0], &[1, 0, 1], &[1, 2, 0], &[2]];
        assert_eq!(results.map(|bytes| integers(&bytes)), expected);
    }
}
