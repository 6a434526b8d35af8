//! Memory with an inaccessible page on each side.

use std::ops::{Deref, DerefMut};
use std::sync::LazyLock;

use memmap2::MmapMut;

/// A multiple of the page size on every platform.
const GUARD_BYTES: usize = 64 << 10;

/// How far the end of a buffer is from its guard. QEMU reads the idle lanes of a masked load, and
/// so needs a vector's worth.
static GAP: LazyLock<usize> =
    LazyLock::new(|| std::env::var("GRAPHC_GUARD_GAP").map_or(0, |bytes| bytes.parse().unwrap()));

/// Which end of a buffer touches its guard.
#[derive(Clone, Copy, Debug)]
pub enum Edge {
    Start,
    End,
}

impl Edge {
    /// What fresh memory holds: NaN, or no small number of any type. It differs between the edges,
    /// so a result that depends on it does too.
    pub fn litter(self) -> u8 {
        match self {
            Self::Start => 0xff,
            Self::End => 0x7b,
        }
    }
}

/// Bytes next to which any access faults.
pub struct Guarded {
    map: MmapMut,
    start: usize,
    len: usize,
}

impl Guarded {
    pub fn new(len: usize, edge: Edge) -> Self {
        let room = (len + *GAP).next_multiple_of(GUARD_BYTES);
        let mut map = MmapMut::map_anon(room + 2 * GUARD_BYTES).unwrap();
        for guard in [0, GUARD_BYTES + room] {
            let guard = map[guard..].as_mut_ptr().cast();
            // SAFETY: the pages are this map's, and no slice of them is ever read.
            assert_eq!(unsafe { libc::mprotect(guard, GUARD_BYTES, libc::PROT_NONE) }, 0);
        }
        let start = match edge {
            Edge::Start => GUARD_BYTES,
            Edge::End => GUARD_BYTES + room - len - *GAP,
        };
        let mut guarded = Self { map, start, len };
        guarded.fill(edge.litter());
        guarded
    }
}

impl Deref for Guarded {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.map[self.start..][..self.len]
    }
}

impl DerefMut for Guarded {
    fn deref_mut(&mut self) -> &mut [u8] {
        &mut self.map[self.start..][..self.len]
    }
}

impl AsRef<[u8]> for Guarded {
    fn as_ref(&self) -> &[u8] {
        self
    }
}
