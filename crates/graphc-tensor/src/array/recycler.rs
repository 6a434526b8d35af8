//! Reuses the memory of dropped arrays. Fresh pages must be faulted in and cleared, which takes
//! longer than a simple kernel does to fill them.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::AlignedBytes;
use crate::ArrayError;

/// The system's allocator reuses smaller blocks by itself, and clears them quickly.
const SMALLEST_BLOCK: usize = 32 << 10;

/// The most that a recycler keeps.
const MOST_KEPT: usize = 128 << 20;

/// The sizes of blocks between two powers of two. An array that grows a little with each run, such as
/// a key-value cache, then mostly fits the block of the run before.
const SIZES_PER_DOUBLING: usize = 8;

type Blocks = Mutex<Vec<AlignedBytes>>;

/// Lends memory to arrays, and keeps it when they are dropped. Arrays may outlive it.
#[derive(Default)]
pub struct Recycler(Arc<Blocks>);

/// A block that goes back to its recycler when this is dropped.
pub(super) struct Loan {
    pub(super) block: AlignedBytes,
    lender: Weak<Blocks>,
}

impl Recycler {
    /// `len` bytes, which are zeros or what an earlier borrower has left.
    pub(super) fn lend(&self, len: usize) -> Result<AlignedBytes, ArrayError> {
        if !(SMALLEST_BLOCK..=MOST_KEPT).contains(&len) {
            return AlignedBytes::zeroed(len);
        }
        let size = len.next_multiple_of((1 << len.ilog2()) / SIZES_PER_DOUBLING);
        let kept = {
            let mut blocks = lock(&self.0);
            blocks.iter().rposition(|block| block.len() == size).map(|at| blocks.swap_remove(at))
        };
        let block = kept.map_or_else(|| AlignedBytes::zeroed(size), Ok)?;
        Ok(AlignedBytes::on_loan(Loan { block, lender: Arc::downgrade(&self.0) }, len))
    }

    /// Frees what it keeps.
    pub fn clear(&self) {
        lock(&self.0).clear();
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        let Some(lender) = self.lender.upgrade() else { return };
        let mut blocks = lock(&lender);
        if blocks.iter().chain([&self.block]).map(|block| block.len()).sum::<usize>() <= MOST_KEPT {
            blocks.push(std::mem::take(&mut self.block));
        }
    }
}

fn lock(blocks: &Blocks) -> MutexGuard<'_, Vec<AlignedBytes>> {
    blocks.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{NDArray, ScalarType, StridedShape};

    fn kept(recycler: &Recycler) -> usize {
        lock(&recycler.0).iter().map(|block| block.len()).sum()
    }

    #[test]
    fn a_dropped_block_serves_a_similar_size_once() {
        let recycler = Recycler::default();
        recycler.lend(100_000).unwrap().fill(7);
        let [first, second] = [101_000; 2].map(|len| recycler.lend(len).unwrap());
        assert_eq!((first.len(), first[0], second[0]), (101_000, 7, 0));
        drop(recycler);
        assert_eq!(first[99_999], 7);
    }

    #[test]
    fn what_is_kept_is_bounded() {
        let recycler = Recycler::default();
        drop([MOST_KEPT / 2; 3].map(|len| recycler.lend(len).unwrap()));
        assert_eq!(kept(&recycler), MOST_KEPT);
        recycler.clear();
        assert_eq!(kept(&recycler), 0);
    }

    #[test]
    fn gaps_and_bools_never_show_earlier_bytes() {
        let recycler = Recycler::default();
        recycler.lend(1 << 16).unwrap().fill(7);
        let with_gaps = StridedShape::new([1 << 15], [2]);
        for (ty, shape) in [(ScalarType::U8, with_gaps), (ScalarType::Bool, [1 << 16].into())] {
            let _array = NDArray::to_overwrite(ty, shape, &recycler).unwrap();
            assert_eq!(kept(&recycler), 1 << 16);
        }
    }
}
