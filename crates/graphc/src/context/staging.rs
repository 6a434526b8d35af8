//! Gives a plan its arguments: in place if they have its layout, and else through the workspace.

use std::ptr;

use graphc_tensor::{MAX_RANK, NDArrayView, NDArrayViewMut, StridedShape};

use super::binding::{Binding, Extent};
use super::state::{Need, dense_strides};
use crate::compile::Port;
use crate::{Error, Result};

/// The workspace must be [placed](Binding::place), and arrays checked against their ports, before
/// any other of these is called.
impl Binding {
    /// Lays the workspace out from `start`, which is aligned and has `workspace_bytes`.
    #[inline]
    pub fn place(&mut self, start: *mut u8) {
        if self.workspace != start.expose_provenance() {
            self.workspace = start.addr();
            self.frame.place(self.variant.plan(), start);
        }
    }

    #[inline]
    pub fn give_input(&mut self, position: usize, array: &NDArrayView<'_>) -> Result<()> {
        let (port, extent) = (&self.variant.interface.inputs[position], &self.inputs[position]);
        let mut address = array.as_ptr();
        if !array.has_strides(&extent.strides, port.descriptor.interleave_layout()) {
            address = self.stage(extent.staging, shape(port, extent), array)?;
        }
        self.frame.set_address(port.slot, address);
        Ok(())
    }

    /// Tells the plan where an output goes: into `array`, if it can write there.
    #[inline]
    pub fn give_output(&mut self, position: usize, array: Option<&mut NDArrayViewMut<'_>>) {
        let (port, extent) = (&self.variant.interface.outputs[position], &self.outputs[position]);
        if port.is_supplied {
            let direct = array.filter(|array| is_direct(port, extent, array));
            let address = direct.map_or_else(|| self.staged(extent.staging), |x| x.as_mut_ptr());
            self.frame.set_address(port.slot, address);
        }
    }

    /// Gives the plan a state of the caller's, whose next value it leaves in the workspace.
    pub fn give_state(&mut self, state: usize, array: &NDArrayView<'_>) -> Result<()> {
        let (input, output) = self.variant.interface.state_positions(state);
        let interface = &self.variant.interface;
        let (Some(storage), Need::Append { axis, filled, .. }) =
            (&interface.states[state], self.needs[state])
        else {
            self.give_output(output, None);
            return self.give_input(input, array);
        };
        let (mut strides, rank) = ([0; MAX_RANK], array.rank());
        dense_strides(array.dimensions(), Some((axis, filled)), &mut strides[..rank]);
        let spaced = StridedShape::borrowed(array.dimensions(), &strides[..rank]);
        let address = self.stage(self.inputs[input].staging, spaced, array)?;
        self.frame.set_address(interface.inputs[input].slot, address);
        self.frame.set(storage.capacity, filled as i64);
        Ok(())
    }

    /// Copies the next value of a state that [`give_state`](Self::give_state) gave into its array.
    pub fn take_state(&self, state: usize, array: &mut NDArrayViewMut<'_>) -> Result<()> {
        let (input, output) = self.variant.interface.state_positions(state);
        let Need::Append { axis, filled, .. } = self.needs[state] else {
            return Ok(array.copy_from(&self.result(output)?)?);
        };
        let dimensions = &self.inputs[input].dimensions;
        let (mut strides, rank) = ([0; MAX_RANK], dimensions.len());
        dense_strides(dimensions, Some((axis, filled)), &mut strides[..rank]);
        let dropped = (filled - dimensions[axis]) * strides[axis] * array.scalar_type().bits() / 8;
        let first = self.staged(self.inputs[input].staging + dropped);
        let spaced = StridedShape::borrowed(dimensions, &strides[..rank]);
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
        // SAFETY: the run has stored the output there, in memory that only the next run writes.
        Ok(unsafe { NDArrayView::from_raw_parts(scalar_type, address, shape(port, extent))? })
    }

    /// Copies `array` to the staging area at `offset`, in the layout of `shape`.
    fn stage(&self, offset: usize, shape: StridedShape, array: &NDArrayView) -> Result<*const u8> {
        let address = self.staged(offset);
        // SAFETY: the area was measured for this shape, and no other argument uses it.
        let mut copy =
            unsafe { NDArrayViewMut::from_raw_parts(array.scalar_type(), address, shape)? };
        copy.copy_from(array)?;
        Ok(address)
    }

    #[inline]
    fn staged(&self, offset: usize) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.workspace + offset)
    }
}

fn shape<'a>(port: &Port, extent: &'a Extent) -> StridedShape<'a> {
    StridedShape::borrowed(&extent.dimensions, &extent.strides)
        .with_interleave(port.descriptor.interleave_layout())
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
