//! The constants that a set-up plan reads. One that lies in a file is in memory only from the step
//! that loads it to the step that releases it.

use std::{io, slice};

use graphc_tensor::{AlignedBytes, Blob};

use crate::executable::allocate;
use crate::{Error, Slot};

/// A released buffer up to this size is kept for the next constant, which saves the system from
/// zeroing new pages for each. A larger one could add much to the peak of memory, so it is kept
/// only if the next constant nearly fills it.
const LARGEST_SPARE_BYTES: usize = 16 << 20;

pub(crate) struct Sources<'a> {
    constants: &'a [(Blob, Slot)],
    /// The buffer of each constant that has been read, with its number.
    loaded: Vec<(usize, AlignedBytes)>,
    spare: Option<AlignedBytes>,
}

impl<'a> Sources<'a> {
    #[inline]
    pub fn new(constants: &'a [(Blob, Slot)]) -> Self {
        Self { constants, loaded: Vec::new(), spare: None }
    }

    /// # Safety
    /// `to` is initialised memory with room for the constant, which nothing else uses meanwhile.
    pub unsafe fn copy(&self, source: usize, to: *mut u8) -> Result<(), Error> {
        let (data, _) = &self.constants[source];
        // SAFETY: passed on to the caller.
        data.read_into(0, unsafe { slice::from_raw_parts_mut(to, data.len()) }).map_err(unreadable)
    }

    /// The constant's slot, and an address that holds until it is released.
    pub fn load(&mut self, source: usize) -> Result<(Slot, *const u8), Error> {
        let (data, slot) = &self.constants[source];
        if let Some(bytes) = data.in_memory() {
            return Ok((*slot, bytes.as_ptr()));
        }
        let spare = self.spare.take().filter(|spare| spare.len() >= data.len());
        let mut buffer = spare.map_or_else(|| allocate(data.len()), Ok)?;
        data.read_into(0, &mut buffer[..data.len()]).map_err(unreadable)?;
        let address = buffer.as_ptr();
        self.loaded.push((source, buffer));
        Ok((*slot, address))
    }

    pub fn release(&mut self, source: usize) {
        if let Some(position) = self.loaded.iter().rposition(|(own, _)| *own == source) {
            let (_, buffer) = self.loaded.swap_remove(position);
            let next = self.constants.get(source + 1).map_or(0, |(data, _)| data.len());
            let is_worth_keeping = buffer.len().saturating_sub(next) <= LARGEST_SPARE_BYTES;
            self.spare = is_worth_keeping.then_some(buffer);
        }
    }
}

fn unreadable(cause: io::Error) -> Error {
    Error::System(format!("can't read the model's weights: {cause}"))
}
