//! Gives a plan its arguments: in place if they have its layout, and else as copies.

use std::ptr;

use graphc_runtime::{ALIGNMENT, ScratchBuffer};
use graphc_tensor::{MAX_RANK, NDArrayView, NDArrayViewMut, StridedShape};

use super::binding::{Binding, Extent};
use super::state::{Need, dense_strides};
use crate::compile::Port;
use crate::{Error, Result};

/// The most bytes that are set aside for copies, which most callers never need. It is enough for a
/// 1080p `f32` frame in and one out. Beside a longer copy, the time to allocate it doesn't count.
const SET_ASIDE_BYTES: usize = 64 << 20;

/// The memory for a copy of one argument.
#[derive(Default)]
pub(super) struct Staging {
    /// The size of the copy once states have grown to their bounds, a multiple of [`ALIGNMENT`].
    pub bytes: usize,
    /// If room is set aside for the copy, where it lies in a workspace that the caller lends.
    offset: Option<usize>,
    /// Where it lies otherwise.
    own: ScratchBuffer,
}

impl Staging {
    /// The address of the room, which stays the same during a run. `lent` is the start of the
    /// caller's workspace.
    fn address(&mut self, lent: Option<*mut u8>) -> Result<*mut u8> {
        match lent.zip(self.offset) {
            Some((start, offset)) => Ok(start.wrapping_add(offset)),
            // Kernels may read a vector past the end of an array.
            None => {
                self.own.reserve(self.bytes.saturating_add(ALIGNMENT)).map_err(Error::of_runtime)
            }
        }
    }

    /// Copies `array` here, in the layout of `shape`.
    fn fill(
        &mut self,
        lent: Option<*mut u8>,
        shape: StridedShape,
        array: &NDArrayView,
    ) -> Result<*const u8> {
        let address = self.address(lent)?;
        // SAFETY: the room was measured for this shape, and no other argument uses it.
        let mut copy =
            unsafe { NDArrayViewMut::from_raw_parts(array.scalar_type(), address, shape)? };
        copy.copy_from(array)?;
        Ok(address)
    }
}

impl Binding {
    pub fn stagings(&mut self) -> impl Iterator<Item = &mut Staging> {
        self.inputs.iter_mut().chain(&mut self.outputs).map(|extent| &mut extent.staging)
    }

    /// Chooses the copies for which room is set aside: each in turn, if it fits the allowance.
    pub fn lay_out_copies(&mut self) {
        let (start, mut taken) = (self.plan_bytes, 0);
        for staging in self.stagings() {
            let fits = staging.bytes <= SET_ASIDE_BYTES - taken;
            staging.offset = fits.then(|| start.saturating_add(taken));
            taken += if fits { staging.bytes } else { 0 };
        }
        self.workspace_bytes = start.saturating_add(taken + ALIGNMENT);
    }

    /// Allocates the room for copies that [`lay_out_copies`](Self::lay_out_copies) chose.
    pub fn set_aside_copies(&mut self) -> Result<()> {
        let mut chosen = self.stagings().filter(|staging| staging.offset.is_some());
        chosen.try_for_each(|staging| staging.address(None).map(drop))
    }

    /// The bytes of a run's arguments and workspace together.
    pub fn footprint(&self) -> usize {
        let arguments = self.inputs.iter().chain(&self.outputs).map(|extent| extent.staging.bytes);
        arguments.fold(self.plan_bytes, usize::saturating_add)
    }

    /// Between runs, [trims](ScratchBuffer::trim) all memory that the binding owns.
    pub fn trim(&mut self) {
        self.frame.trim();
        self.stagings().for_each(|staging| staging.own.trim());
    }
}

/// The workspace must be [placed](Binding::place), and arrays checked against their ports, before
/// any other of these is called. `lent` is the workspace's start, if it is the caller's.
impl Binding {
    /// Lays the workspace out from `start`, which is aligned and has `plan_bytes`.
    #[inline]
    pub fn place(&mut self, start: *mut u8) {
        if self.workspace != start.expose_provenance() {
            self.workspace = start.addr();
            self.frame.place(self.variant.plan(), start, &self.region_bytes);
        }
    }

    #[inline]
    pub fn give_input(
        &mut self,
        position: usize,
        array: &NDArrayView<'_>,
        lent: Option<*mut u8>,
    ) -> Result<()> {
        let port = &self.variant.interface.inputs[position];
        let Extent { dimensions, strides, staging, .. } = &mut self.inputs[position];
        let mut address = array.as_ptr();
        if !array.has_strides(strides, port.descriptor.interleave_layout()) {
            address = staging.fill(lent, shape(port, dimensions, strides), array)?;
        }
        self.frame.set_address(port.slot, address);
        Ok(())
    }

    /// Tells the plan where an output goes: into `array`, if it can write there.
    #[inline]
    pub fn give_output(
        &mut self,
        position: usize,
        array: Option<&mut NDArrayViewMut<'_>>,
        lent: Option<*mut u8>,
    ) -> Result<()> {
        let port = &self.variant.interface.outputs[position];
        let extent = &mut self.outputs[position];
        if port.is_supplied {
            let direct = array.filter(|array| is_direct(port, extent, array));
            let address =
                direct.map_or_else(|| extent.staging.address(lent), |x| Ok(x.as_mut_ptr()));
            self.frame.set_address(port.slot, address?);
        }
        Ok(())
    }

    /// Gives the plan a state of the caller's, whose next value it leaves in a copy.
    pub fn give_state(
        &mut self,
        state: usize,
        array: &NDArrayView<'_>,
        lent: Option<*mut u8>,
    ) -> Result<()> {
        let (input, output) = self.variant.interface.state_positions(state);
        let interface = &self.variant.interface;
        let (Some(storage), Need::Append { axis, filled, .. }) =
            (&interface.states[state], self.needs[state])
        else {
            self.give_output(output, None, lent)?;
            return self.give_input(input, array, lent);
        };
        let (mut strides, rank) = ([0; MAX_RANK], array.rank());
        dense_strides(array.dimensions(), Some((axis, filled)), &mut strides[..rank]);
        let spaced = StridedShape::borrowed(array.dimensions(), &strides[..rank]);
        let address = self.inputs[input].staging.fill(lent, spaced, array)?;
        self.frame.set_address(interface.inputs[input].slot, address);
        self.frame.set(storage.capacity, filled as i64);
        Ok(())
    }

    /// Copies the next value of a state that [`give_state`](Self::give_state) gave into its array.
    pub fn take_state(
        &mut self,
        state: usize,
        array: &mut NDArrayViewMut<'_>,
        lent: Option<*mut u8>,
    ) -> Result<()> {
        let (input, output) = self.variant.interface.state_positions(state);
        let Need::Append { axis, filled, .. } = self.needs[state] else {
            return Ok(array.copy_from(&self.result(output)?)?);
        };
        let Extent { dimensions, staging, .. } = &mut self.inputs[input];
        let (mut strides, rank) = ([0; MAX_RANK], dimensions.len());
        dense_strides(dimensions, Some((axis, filled)), &mut strides[..rank]);
        let dropped = (filled - dimensions[axis]) * strides[axis] * array.scalar_type().bits() / 8;
        let first = staging.address(lent)?.wrapping_add(dropped);
        let spaced = StridedShape::borrowed(&*dimensions, &strides[..rank]);
        // SAFETY: the staging area holds the joined state, of which this is the end.
        let next = unsafe { NDArrayView::from_raw_parts(array.scalar_type(), first, spaced)? };
        Ok(array.copy_from(&next)?)
    }

    /// After a run, copies an output to the start of each axis of `array`, unless it is there.
    #[inline]
    pub fn take_output(&self, position: usize, array: &mut NDArrayViewMut<'_>) -> Result<()> {
        let (port, extent) = (&self.variant.interface.outputs[position], &self.outputs[position]);
        if port.is_supplied && ptr::eq(self.frame.address(port.slot), array.as_ptr()) {
            return Ok(());
        }
        self.check_output(position, array.dimensions(), true)?;
        let mut corner = array.view_mut();
        for (axis, &size) in extent.dimensions.iter().enumerate() {
            if corner.dimensions()[axis] != size {
                corner = corner.slice(axis, 0..size)?;
            }
        }
        Ok(corner.copy_from(&self.result(position)?)?)
    }

    /// Passes if an array of the shape `found` holds an output, exactly or with room to spare.
    #[inline]
    pub fn check_output(
        &self,
        position: usize,
        found: &[usize],
        may_be_larger: bool,
    ) -> Result<()> {
        let expected = &*self.outputs[position].dimensions;
        let holds = |(size, room): (&usize, &usize)| size == room || may_be_larger && size < room;
        if expected.len() == found.len() && expected.iter().zip(found).all(holds) {
            return Ok(());
        }
        let name = self.variant.interface.outputs[position].name.clone();
        Err(Error::WrongResultShape { name, expected: expected.into(), found: found.into() })
    }

    /// An output of the run that has just succeeded, which did not go to an array of the caller's.
    pub fn result(&self, position: usize) -> Result<NDArrayView<'_>> {
        let (port, extent) = (&self.variant.interface.outputs[position], &self.outputs[position]);
        let (scalar_type, address) = (port.descriptor.scalar_type(), self.frame.address(port.slot));
        let shape = shape(port, &extent.dimensions, &extent.strides);
        // SAFETY: the run has stored the output there, in memory that only the next run writes.
        Ok(unsafe { NDArrayView::from_raw_parts(scalar_type, address, shape)? })
    }
}

fn shape<'a>(port: &Port, dimensions: &'a [usize], strides: &'a [usize]) -> StridedShape<'a> {
    StridedShape::borrowed(dimensions, strides).with_interleave(port.descriptor.interleave_layout())
}

/// Whether kernels can write `array` itself. They write whole bytes, and the rest of a last byte
/// may belong to another array.
#[inline]
fn is_direct(port: &Port, extent: &Extent, array: &NDArrayViewMut<'_>) -> bool {
    let bits = array.scalar_type().bits();
    same(array.dimensions(), &extent.dimensions)
        && array.has_strides(&extent.strides, port.descriptor.interleave_layout())
        && (bits >= 8 || (array.count() * bits).is_multiple_of(8))
}

/// Compares shapes in line: they are too short to pay for a call of `memcmp`.
#[inline]
pub(super) fn same(a: &[usize], b: &[usize]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(a, b)| a == b)
}
