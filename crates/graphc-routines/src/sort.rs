//! Sorting and selecting, and finding equal rows by sorting.

use std::ops::Range;

use graphc_tensor::{Number, ScalarType};

use crate::Operand;
use crate::operand::write_integers;

const SIGN: u64 = 1 << 63;

/// A selection keeps at least this many more candidates than it needs, so that a small `k` doesn't
/// prune after every few elements.
const LEAST_SLACK: usize = 32;

/// For up to this many, each key is merged into the best so far without a branch.
const MOST_MERGED: usize = 4;

/// How many elements are tested at once for a candidate, which takes a few vector instructions.
const STRETCH: usize = 32;

/// The first `k` of the positions that sort each row. `k` is at most a row's length.
pub(crate) fn first_positions(keys: &Operand, k: usize, descending: bool, positions: &mut [u8]) {
    if k == 0 {
        return;
    }
    let (length, flip) = (keys.size_from_end(0), if descending { u64::MAX } else { 0 });
    let rows = positions.chunks_mut(k * size_of::<i64>()).enumerate();
    // An entry has a key in its high bits and a position, which is under 2³¹, in its low 32.
    if keys.scalar_type != ScalarType::F32 {
        let mut best = Vec::new();
        for (row, positions) in rows {
            let entry = |at| u128::from(key(keys, row * length + at) ^ flip) << 32 | at as u128;
            select_least(length, k, &mut best, entry, |_, _| true);
            write_integers(positions, best.iter().map(|&entry| entry as u32 as usize));
        }
        return;
    }
    // Scores are nearly always `f32`, so that type has a loop of its own.
    let (mut best, sign) = (Vec::new(), if descending { -1.0 } else { 1.0 });
    for (row, positions) in rows {
        let row = &keys.bytes.as_chunks().0[row * length..][..length];
        let score = |word: &[u8; 4]| f32::from_le_bytes(*word);
        let entry = |at: usize| (single_key(score(&row[at])) ^ flip) << 32 | at as u64;
        select_least(length, k, &mut best, entry, |stretch, worst| {
            let bar = sign * score(&row[worst as u32 as usize]);
            !row[stretch].iter().fold(true, |all, word| all & (sign * score(word) >= bar))
        });
        write_integers(positions, best.iter().map(|&entry| entry as u32 as usize));
    }
}

/// Leaves the `k` least of `length` entries in `best`, in order, in linear time.
///
/// Candidates gather until there are `2k` or so, and are then pruned to `k`. From then on only an entry
/// under the worst of those is a candidate, and `may_beat` says whether a stretch may have one.
fn select_least<Entry: Copy + Ord>(
    length: usize,
    k: usize,
    best: &mut Vec<Entry>,
    entry: impl Fn(usize) -> Entry,
    may_beat: impl Fn(Range<usize>, Entry) -> bool,
) {
    best.clear();
    if k <= MOST_MERGED && length <= 2 * STRETCH {
        for mut next in (0..length).map(entry) {
            best.iter_mut().for_each(|own| (*own, next) = (next.min(*own), next.max(*own)));
            best.extend((best.len() < k).then_some(next));
        }
        return;
    }
    let (capacity, mut bar) = (k + k.max(LEAST_SLACK), None);
    for stretch in (0..length).step_by(STRETCH).map(|start| start..length.min(start + STRETCH)) {
        if bar.is_none_or(|bar| may_beat(stretch.clone(), bar)) {
            best.extend(stretch.map(&entry).filter(|&entry| bar.is_none_or(|bar| entry < bar)));
        }
        if best.len() >= capacity {
            bar = Some(*best.select_nth_unstable(k - 1).1);
            best.truncate(k);
        }
    }
    best.sort_unstable();
    best.truncate(k);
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
    match array.number(index) {
        Number::Int(value) if array.scalar_type.is_signed() => value as u64 ^ SIGN,
        Number::Int(value) => value as u64,
        Number::Float(value) => float_key(value),
    }
}

/// It has no branch on the sign, which a CPU can't predict.
fn float_key(value: f64) -> u64 {
    // Adding 0 turns -0 into 0.
    let bits = (value + 0.0).to_bits();
    let all_if_negative = (bits as i64 >> 63) as u64;
    if value.is_nan() { u64::MAX } else { bits ^ (all_if_negative | SIGN) }
}

/// The same in the low 32 bits.
fn single_key(value: f32) -> u64 {
    let bits = (value + 0.0).to_bits();
    let all_if_negative = (bits as i32 >> 31) as u32;
    u64::from(if value.is_nan() { u32::MAX } else { bits ^ (all_if_negative | 1 << 31) })
}

#[cfg(test)]
mod tests {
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
        first_positions(&keys, 6, false, &mut order);
        assert_eq!(integers(&order), [3, 5, 0, 2, 4, 1]);
        first_positions(&keys, 6, true, &mut order);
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
