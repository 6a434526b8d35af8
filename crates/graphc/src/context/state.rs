//! The memory of a state that a context owns.
//!
//! An ordinary state has two buffers: a run reads one and writes the other, and they then swap. A
//! state that is appended to has spare room along that axis, through which it slides; only when it
//! reaches the end is it moved back to the start.

use std::mem;

use graphc_runtime::ALIGNMENT;
use graphc_tensor::{
    AlignedBytes, ArrayError, Dim, MAX_RANK, NDArrayView, NDArrayViewMut, ScalarType, StridedShape,
};

use super::staging::same;
use crate::Result;
use crate::compile::{Given, PerAxis};
use crate::descriptor::Parameter;

/// What a state needs for a run.
#[derive(Clone, Copy)]
pub(super) enum Need {
    /// Two buffers of this size.
    Next { bytes: usize },
    /// Room for `least` along `axis`, of which a run fills `filled`. Growth is to `wanted`.
    Append { axis: usize, filled: usize, least: usize, wanted: usize },
}

pub(super) struct State {
    scalar_type: ScalarType,
    dimensions: PerAxis<usize>,
    strides: PerAxis<usize>,
    /// The least and the greatest size that is declared for each axis.
    bounds: PerAxis<(i64, i64)>,
    room: Option<Room>,
    bytes: AlignedBytes,
    spare: AlignedBytes,
    /// The shape that a reset goes back to.
    first: Vec<usize>,
    /// Whether it is zeros that no run has used, so that its shape may still change.
    is_fresh: bool,
}

/// The allocated size of one axis, and where along it the elements start.
#[derive(Clone, Copy)]
struct Room {
    axis: usize,
    capacity: usize,
    start: usize,
}

impl State {
    /// Zeros, with each dynamic dimension of `parameter` at its least. It may become all that `declared` allows.
    pub fn new(parameter: &Parameter, declared: &Parameter) -> Result<Self> {
        let descriptor = parameter.known_descriptor()?;
        let least = descriptor.shape().iter().map(|dim| dim.bounds().0.max(0) as usize);
        let mut state = Self::empty(descriptor.scalar_type());
        state.bounds =
            declared.descriptor.iter().flat_map(|x| x.shape()).map(Dim::bounds).collect();
        state.restart(&least.collect::<Vec<_>>())?;
        Ok(state)
    }

    fn empty(scalar_type: ScalarType) -> Self {
        Self {
            scalar_type,
            dimensions: PerAxis::new(),
            strides: PerAxis::new(),
            bounds: PerAxis::new(),
            room: None,
            bytes: AlignedBytes::default(),
            spare: AlignedBytes::default(),
            first: Vec::new(),
            is_fresh: true,
        }
    }

    #[inline]
    pub fn dimensions(&self) -> &[usize] {
        &self.dimensions
    }

    /// The first axis along which the shape `next` is outside the declared bounds.
    #[inline]
    pub fn axis_out_of_bounds(&self, next: &[usize]) -> Option<usize> {
        let mut axes = self.bounds.iter().zip(next);
        axes.position(|(&(least, most), &size)| !(least..=most).contains(&(size as i64)))
    }

    pub fn given(&self) -> Given<'_> {
        if self.is_fresh { Given::Hint(&self.dimensions) } else { Given::Shape(&self.dimensions) }
    }

    pub fn view(&self) -> Result<NDArrayView<'_>> {
        let shape = StridedShape::borrowed(&self.dimensions, &self.strides);
        let first = self.bytes.as_ptr().wrapping_add(self.offset());
        // SAFETY: the buffer was sized for this shape, and holds zeros or what a run stored.
        Ok(unsafe { NDArrayView::from_raw_parts(self.scalar_type, first, shape)? })
    }

    pub fn set(&mut self, value: &NDArrayView<'_>) -> Result<()> {
        self.reshape(value.dimensions(), self.room_for(value.dimensions()), 0)?;
        self.is_fresh = false;
        self.copy_from(value)
    }

    /// Makes it zeros of this shape, now and at each reset.
    pub fn restart(&mut self, dimensions: &[usize]) -> Result<()> {
        self.reshape(dimensions, self.room_for(dimensions), 0)?;
        dimensions.clone_into(&mut self.first);
        let (rows, pitch, length) = self.rows();
        (0..rows).for_each(|row| self.bytes[row * pitch..][..length].fill(0));
        self.is_fresh = true;
        Ok(())
    }

    pub fn reset(&mut self) -> Result<()> {
        let (mut first, rank) = ([0; MAX_RANK], self.first.len());
        first[..rank].copy_from_slice(&self.first);
        self.restart(&first[..rank])
    }

    /// Keeps the first `length` positions of an axis. The rest becomes its room.
    pub fn truncate(&mut self, axis: usize, length: usize) {
        if let Some(room) = self.room.filter(|room| room.axis != axis) {
            self.close_gaps(room);
        }
        self.room.get_or_insert(Room { axis, capacity: self.dimensions[axis], start: 0 });
        self.dimensions[axis] = length;
    }

    /// Meets `need` at the shape that is bound, which only a fresh state doesn't have yet.
    #[inline]
    pub fn prepare(&mut self, dimensions: &[usize], need: Need) -> Result<()> {
        if !same(&self.dimensions, dimensions) {
            self.restart(dimensions)?;
        }
        match (need, self.room) {
            (Need::Next { bytes }, room) => {
                if room.is_some() || self.bytes.len() < padded(bytes) {
                    self.move_to(None, bytes)?;
                }
                grow(&mut self.spare, bytes)?;
            }
            (Need::Append { axis, filled, least, .. }, Some(room))
                if room.axis == axis && room.capacity >= least =>
            {
                if room.start + filled > room.capacity {
                    self.move_to_start(room);
                }
            }
            (Need::Append { axis, wanted, .. }, _) => {
                self.move_to(Some(Room { axis, capacity: wanted, start: 0 }), 0)?;
            }
        }
        Ok(())
    }

    /// The address of the first element.
    #[inline]
    pub fn address(&mut self) -> *mut u8 {
        self.bytes.as_mut_ptr().wrapping_add(self.offset())
    }

    /// Where an ordinary state's next value goes.
    #[inline]
    pub fn next_address(&mut self) -> *mut u8 {
        self.spare.as_mut_ptr()
    }

    /// The allocated size of the axis that is appended to.
    pub fn capacity(&self) -> usize {
        self.room.map_or(0, |room| room.capacity)
    }

    /// Copies a next value that the run has left elsewhere to where it belongs.
    pub fn receive(&mut self, next: &NDArrayView<'_>) -> Result<()> {
        let bytes = next.to_bytes()?;
        grow(&mut self.spare, bytes.len())?;
        self.spare[..bytes.len()].copy_from_slice(&bytes);
        Ok(())
    }

    /// Takes on the next value, which has the shape `next`, after a run that `need` was met for.
    #[inline]
    pub fn advance(&mut self, next: &[usize], need: Need) {
        self.dimensions.copy_from_slice(next);
        self.is_fresh = false;
        if let (Need::Append { axis, filled, .. }, Some(room)) = (need, &mut self.room) {
            room.start += filled - next[axis];
        } else {
            mem::swap(&mut self.bytes, &mut self.spare);
            dense_strides(next, None, &mut self.strides);
        }
    }

    /// The present room from its start, if it suits this shape.
    fn room_for(&self, dimensions: &[usize]) -> Option<Room> {
        let room = self.room?;
        let mut axes = dimensions.iter().zip(&self.dimensions).enumerate();
        let fits = axes.all(
            |(axis, (&new, &old))| {
                if axis == room.axis { new <= room.capacity } else { new == old }
            },
        );
        fits.then_some(Room { start: 0, ..room })
    }

    /// Takes a shape with unspecified contents, in a buffer of at least `least_bytes`.
    fn reshape(
        &mut self,
        dimensions: &[usize],
        room: Option<Room>,
        least_bytes: usize,
    ) -> Result<()> {
        let spacing = room.map(|room| (room.axis, room.capacity));
        let mut strides = [0; MAX_RANK];
        let rank = dimensions.len();
        let strides = strides.get_mut(..rank).ok_or(ArrayError::TooManyAxes(rank))?;
        let span = dense_strides(dimensions, spacing, strides);
        let bytes = self.scalar_type.byte_count(span).unwrap_or(usize::MAX);
        grow(&mut self.bytes, bytes.max(least_bytes))?;
        for (own, new) in [(&mut self.dimensions, dimensions), (&mut self.strides, strides)] {
            own.clear();
            own.extend_from_slice(new);
        }
        self.room = room;
        Ok(())
    }

    #[cold]
    fn move_to(&mut self, room: Option<Room>, least_bytes: usize) -> Result<()> {
        let mut moved = Self::empty(self.scalar_type);
        moved.reshape(&self.dimensions, room, least_bytes)?;
        moved.copy_from(&self.view()?)?;
        (self.bytes, self.strides, self.room) = (moved.bytes, moved.strides, room);
        Ok(())
    }

    fn move_to_start(&mut self, room: Room) {
        let ((rows, pitch, length), offset) = (self.rows(), self.offset());
        for row in (0..rows).map(|row| row * pitch) {
            self.bytes.copy_within(row + offset..row + offset + length, row);
        }
        self.room = Some(Room { start: 0, ..room });
    }

    /// Moves the elements together, so that no room is left between them.
    fn close_gaps(&mut self, room: Room) {
        self.move_to_start(room);
        let (rows, pitch, length) = self.rows();
        (0..rows).for_each(|row| {
            self.bytes.copy_within(row * pitch..row * pitch + length, row * length)
        });
        dense_strides(&self.dimensions, None, &mut self.strides);
        self.room = None;
    }

    fn copy_from(&mut self, value: &NDArrayView<'_>) -> Result<()> {
        let first = self.address();
        let shape = StridedShape::borrowed(&self.dimensions, &self.strides);
        // SAFETY: the buffer was sized for this shape, and is borrowed exclusively.
        let mut own = unsafe { NDArrayViewMut::from_raw_parts(self.scalar_type, first, shape)? };
        Ok(own.copy_from(value)?)
    }

    /// The number of runs of adjacent elements, the bytes from one to the next, and those of each.
    fn rows(&self) -> (usize, usize, usize) {
        let bytes = |count: usize| (count * self.scalar_type.bits()).div_ceil(8);
        match self.room {
            _ if self.dimensions.contains(&0) => (0, 0, 0),
            Some(Room { axis, capacity, .. }) => {
                let (rows, step) = (self.dimensions[..axis].iter().product(), self.strides[axis]);
                (rows, bytes(capacity * step), bytes(self.dimensions[axis] * step))
            }
            None => (1, 0, bytes(self.dimensions.iter().product())),
        }
    }

    #[inline]
    fn offset(&self) -> usize {
        let elements = self.room.map_or(0, |room| room.start * self.strides[room.axis]);
        elements * self.scalar_type.bits() / 8
    }
}

/// Writes the row-major strides, as if an axis had the size that `spacing` gives it, and returns
/// the elements that they span.
#[inline]
pub(super) fn dense_strides(
    dimensions: &[usize],
    spacing: Option<(usize, usize)>,
    strides: &mut [usize],
) -> usize {
    (0..dimensions.len()).rev().fold(1, |span: usize, axis| {
        strides[axis] = span;
        span.saturating_mul(spacing.filter(|x| x.0 == axis).map_or(dimensions[axis], |x| x.1))
    })
}

/// Kernels may read a vector past the end of an array.
#[inline]
fn padded(bytes: usize) -> usize {
    bytes.saturating_add(ALIGNMENT)
}

/// Makes `buffer` hold `bytes`. If it has to grow, its contents are lost.
#[inline]
fn grow(buffer: &mut AlignedBytes, bytes: usize) -> Result<()> {
    if buffer.len() < padded(bytes) {
        *buffer = AlignedBytes::zeroed(padded(bytes))?;
    }
    Ok(())
}
