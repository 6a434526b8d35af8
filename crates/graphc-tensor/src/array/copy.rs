//! Copies between any two layouts, with no allocation.
//!
//! Interleaved axes are cut into pieces in which both offsets are linear. Each piece is a nest of
//! loops, which is ordered for the destination, merged, and run two loops at a time.

use std::cmp::Reverse;
use std::ptr;

use super::strided_shape::Step;
use crate::{MAX_RANK, NDArrayView, NDArrayViewMut, StridedShape};

/// The side of the squares in which a transpose moves: both sides of one stay in the first cache.
const TILE: usize = 32;

/// One loop for each axis, and one more for each side's interleave.
const MAX_LOOPS: usize = MAX_RANK + 2;

/// A distance or a place in the source and in the destination, in elements.
#[derive(Clone, Copy, Default, PartialEq)]
struct Offsets {
    from: usize,
    to: usize,
}

#[derive(Clone, Copy)]
struct Loop {
    count: usize,
    step: Offsets,
}

#[derive(Clone, Copy)]
struct Nest {
    start: Offsets,
    loops: [Loop; MAX_LOOPS],
    depth: usize,
}

/// Two buffers that don't overlap, of elements that have `BITS` bits and any alignment.
#[derive(Clone, Copy)]
struct Buffers<const BITS: usize> {
    from: *const u8,
    to: *mut u8,
}

/// Copies every element. The views must agree in type and dimensions.
pub(super) fn copy(source: &NDArrayView<'_>, destination: &mut NDArrayViewMut<'_>) {
    assert!(source.scalar_type() == destination.scalar_type());
    assert!(source.dimensions() == destination.dimensions());
    match source.scalar_type().bits() {
        2 => copy_as::<2>(source, destination),
        4 => copy_as::<4>(source, destination),
        8 => copy_as::<8>(source, destination),
        16 => copy_as::<16>(source, destination),
        32 => copy_as::<32>(source, destination),
        64 => copy_as::<64>(source, destination),
        bits => unreachable!("no scalar type has {bits} bits"),
    }
}

fn copy_as<const BITS: usize>(source: &NDArrayView<'_>, destination: &mut NDArrayViewMut<'_>) {
    let buffers = Buffers::<BITS> { from: source.as_ptr(), to: destination.as_mut_ptr() };
    if source.is_row_major() && destination.is_row_major() {
        // SAFETY: each view is one run of this many elements, and one of them is exclusive.
        return unsafe { buffers.copy_run(Offsets::default(), source.count()) };
    }
    let shapes = (source.strided_shape(), destination.strided_shape());
    for_each_piece(shapes, 0, &mut Nest::new(), &mut |mut nest| {
        nest.arrange();
        // SAFETY: a piece visits only elements of the views, and one of them is exclusive.
        unsafe { buffers.copy_nest(nest.start, &nest.loops[..nest.depth]) }
    });
}

/// Adds loops for the axes from `axis` on to `nest`, and visits each nest that results.
fn for_each_piece(
    shapes: (&StridedShape<'_>, &StridedShape<'_>),
    axis: usize,
    nest: &mut Nest,
    visit: &mut impl FnMut(Nest),
) {
    let Some(&size) = shapes.0.dimensions().get(axis) else { return visit(*nest) };
    let (from, to) = (shapes.0.step(axis), shapes.1.step(axis));
    let at = |index| Offsets { from: from.offset(index), to: to.offset(index) };
    let (start, depth) = (nest.start, nest.depth);
    let mut piece = |first: usize, blocks: usize, lanes: usize| {
        (nest.start, nest.depth) = (start.advanced(at(first), 1), depth);
        if blocks > 1 {
            nest.push(Loop { count: blocks, step: at(lanes) });
        }
        if lanes > 1 {
            nest.push(Loop { count: lanes, step: at(1) });
        }
        for_each_piece(shapes, axis + 1, nest, visit);
    };

    let block = from.factor.max(to.factor);
    let blocks_agree = from.factor == to.factor || from.factor.min(to.factor) == 1;
    let mut done = if blocks_agree { size - size % block } else { 0 };
    if done > 0 {
        piece(0, size / block, block);
    }
    while done < size {
        let left =
            |step: Step| if step.factor > 1 { step.factor - done % step.factor } else { size };
        let lanes = (size - done).min(left(from)).min(left(to));
        piece(done, 1, lanes);
        done += lanes;
    }
}

impl Offsets {
    const ADJACENT: Self = Self { from: 1, to: 1 };

    #[inline]
    fn advanced(self, step: Self, times: usize) -> Self {
        Self { from: self.from + step.from * times, to: self.to + step.to * times }
    }
}

impl Loop {
    const ONCE: Self = Self { count: 1, step: Offsets::ADJACENT };
}

impl Nest {
    fn new() -> Self {
        Self { start: Offsets::default(), loops: [Loop::ONCE; MAX_LOOPS], depth: 0 }
    }

    fn push(&mut self, inner: Loop) {
        self.loops[self.depth] = inner;
        self.depth += 1;
    }

    /// Puts the destination's smallest step innermost and the source's next, in the fewest loops.
    fn arrange(&mut self) {
        self.loops[..self.depth].sort_unstable_by_key(|each| Reverse(each.step.to));
        for index in 0..std::mem::take(&mut self.depth) {
            let inner = self.loops[index];
            match self.loops[..self.depth].last_mut() {
                Some(outer)
                    if outer.step == Offsets::default().advanced(inner.step, inner.count) =>
                {
                    *outer = Loop { count: outer.count * inner.count, ..inner };
                }
                _ => self.push(inner),
            }
        }
        if let [outer @ .., inner] = &mut self.loops[..self.depth]
            && let Some(nearest) = (0..outer.len()).min_by_key(|&index| outer[index].step.from)
            && outer[nearest].step.from < inner.step.from
        {
            outer[nearest..].rotate_left(1);
        }
    }
}

/// Each method is safe if all the offsets that it visits are those of elements.
impl<const BITS: usize> Buffers<BITS> {
    unsafe fn copy_nest(self, start: Offsets, loops: &[Loop]) {
        // SAFETY: each arm visits the offsets of `loops` from `start`.
        unsafe {
            match *loops {
                [] => self.copy_element(start),
                [inner] => self.copy_plane(start, Loop::ONCE, inner),
                [outer, inner] => self.copy_plane(start, outer, inner),
                [outer, ref rest @ ..] => (0..outer.count)
                    .for_each(|index| self.copy_nest(start.advanced(outer.step, index), rest)),
            }
        }
    }

    unsafe fn copy_plane(self, start: Offsets, outer: Loop, inner: Loop) {
        if inner.step == Offsets::ADJACENT {
            for row in 0..outer.count {
                // SAFETY: this is one row of the plane.
                unsafe { self.copy_run(start.advanced(outer.step, row), inner.count) };
            }
            return;
        }
        let tiles = |count: usize| (0..count).step_by(TILE).map(move |at| at..count.min(at + TILE));
        for rows in tiles(outer.count) {
            for columns in tiles(inner.count) {
                for row in rows.clone() {
                    let row_start = start.advanced(outer.step, row);
                    for column in columns.clone() {
                        // SAFETY: this is one element of the plane.
                        unsafe { self.copy_element(row_start.advanced(inner.step, column)) };
                    }
                }
            }
        }
    }

    unsafe fn copy_run(self, start: Offsets, count: usize) {
        let (from, to) = (start.from * BITS, start.to * BITS);
        let bytes = if (from | to).is_multiple_of(8) { count * BITS / 8 } else { 0 };
        // SAFETY: the bytes hold only elements of the run, and the loop takes those that remain.
        unsafe {
            ptr::copy_nonoverlapping(self.from.add(from / 8), self.to.add(to / 8), bytes);
            for index in bytes * 8 / BITS..count {
                self.copy_element(start.advanced(Offsets::ADJACENT, index));
            }
        }
    }

    #[inline]
    unsafe fn copy_element(self, at: Offsets) {
        // SAFETY: only the bytes that hold the two elements are touched.
        unsafe {
            if BITS >= 8 {
                let width = BITS / 8;
                let (from, to) = (self.from.add(at.from * width), self.to.add(at.to * width));
                return ptr::copy_nonoverlapping(from, to, width);
            }
            let (from, to, mask) = (at.from * BITS, at.to * BITS, !(u8::MAX << (BITS % 8)));
            let value = self.from.add(from / 8).read() >> (from % 8) & mask;
            let byte = self.to.add(to / 8);
            byte.write(byte.read() & !(mask << (to % 8)) | value << (to % 8));
        }
    }
}
