//! Machine code in this process, in a module of Cranelift's JIT.

use std::ops::Range;
use std::sync::{Mutex, PoisonError};
use std::{fmt, io};

use cranelift_jit::{JITBuilder, JITModule};
use cranelift_module::{Linkage, Module, ModuleError, default_libcall_names};

use crate::{ALIGNMENT, Artifact, Error};

/// The signature of a kernel, and with the last parameter that of a wrapper around one.
type Entry = unsafe extern "C" fn(*const i64, usize, usize, *mut u8, usize) -> u32;

/// Machine code that is ready to run, and freed when dropped.
pub(crate) struct Code {
    /// It is only there to be freed. The lock is never taken: a module can't be shared without one.
    module: Mutex<Option<JITModule>>,
    /// The address of each function's first instruction.
    entries: Box<[usize]>,
    wrapper: Option<usize>,
}

impl Code {
    /// Copies the artifact's code to executable memory.
    pub(crate) fn install(artifact: &Artifact) -> Result<Self, Error> {
        #[cfg_attr(not(target_os = "macos"), expect(unused_mut))]
        let mut builder = JITBuilder::new(default_libcall_names()).map_err(refused)?;
        #[cfg(target_os = "macos")]
        builder.memory_provider(Box::new(crate::apple_memory::JitPages::default()));
        let mut module = JITModule::new(builder);
        let entries = define(&mut module, artifact);
        let mut code = Self { module: Some(module).into(), entries: Box::default(), wrapper: None };
        code.entries = entries?;
        code.wrapper = artifact.wrapper.map(|number| code.entries[number]);
        Ok(code)
    }

    /// The address of the first instruction of the function with this number.
    pub(crate) fn entry(&self, number: usize) -> usize {
        self.entries[number]
    }

    /// Runs items of the kernel with this `number`, and returns its status.
    ///
    /// # Safety
    /// The parameters are what a call in one of the artifact's plans gives.
    #[inline]
    pub(crate) unsafe fn call(
        &self,
        number: usize,
        arguments: &[i64],
        items: Range<usize>,
        scratch: *mut u8,
    ) -> u32 {
        let kernel = self.entries[number];
        let entry = std::ptr::with_exposed_provenance(self.wrapper.unwrap_or(kernel));
        // SAFETY: the caller vouches for the code. A kernel ignores the parameter that it doesn't
        // have, which no calling convention leaves for it to remove.
        unsafe {
            let entry = std::mem::transmute::<*const u8, Entry>(entry);
            entry(arguments.as_ptr(), items.start, items.end, scratch, kernel)
        }
    }
}

/// Gives the module each function, and returns their entries. Cranelift tells their names to `perf`.
fn define(module: &mut JITModule, artifact: &Artifact) -> Result<Box<[usize]>, Error> {
    let (signature, mut ids) = (module.make_signature(), Vec::new());
    for (number, function) in artifact.functions.iter().enumerate() {
        let (name, bytes) = (function.name(number), &artifact.code[function.bytes.clone()]);
        let id = module.declare_function(&name, Linkage::Local, &signature).map_err(refused)?;
        module.define_function_bytes(id, ALIGNMENT as u64, bytes, &[]).map_err(refused)?;
        ids.push(id);
    }
    module.finalize_definitions().map_err(refused)?;
    let starts = ids.into_iter().map(|id| module.get_finalized_function(id).expose_provenance());
    let entry = |(start, own): (usize, &crate::Function)| start + (own.entry - own.bytes.start);
    Ok(starts.zip(&artifact.functions).map(entry).collect())
}

fn refused(error: ModuleError) -> Error {
    Error::System(match error {
        ModuleError::Allocation { err, .. } if err.kind() == io::ErrorKind::OutOfMemory => {
            format!("no memory for machine code: {err}")
        }
        _ => {
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |x| x.source());
            let cause = causes.last().unwrap_or(&error);
            format!(
                "this system allows no executable memory ({cause}); compile the model ahead of time, \
                 with `graphc compile MODEL -o net.o`, and link that object"
            )
        }
    })
}

impl Drop for Code {
    fn drop(&mut self) {
        if let Some(module) = self.module.get_mut().unwrap_or_else(PoisonError::into_inner).take() {
            // SAFETY: the code only runs while `self` is borrowed.
            unsafe { module.free_memory() };
        }
    }
}

impl fmt::Debug for Code {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Code({} functions)", self.entries.len())
    }
}
