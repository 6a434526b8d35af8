//! The distinct kernels of a module, and their machine code.

use std::fmt::Write;
use std::thread;

use cranelift_codegen::isa::OwnedTargetIsa;
use graphc_ir::{Isa, Result, Target};
use rustc_hash::FxHashMap;

use crate::emit::{MachineCode, cranelift, wide};
use crate::kernel::Kernel;
use crate::lower::{FlatKernel, Lowered, lower};
use crate::{Listing, cpu};

/// Starting a thread costs about as much as compiling this many kernels.
const KERNELS_PER_THREAD: usize = 4;

pub(crate) struct Library {
    target: Target,
    cranelift: OwnedTargetIsa,
    numbers: FxHashMap<FlatKernel, usize>,
    /// Each kernel, with the label of its first use.
    kernels: Vec<(Lowered, String)>,
}

impl Library {
    pub(crate) fn new(target: Target, cranelift: OwnedTargetIsa) -> Self {
        Self { target, cranelift, numbers: FxHashMap::default(), kernels: Vec::new() }
    }

    /// The kernel's number, which an equal one may have had before.
    pub(crate) fn add(&mut self, flat: FlatKernel, label: &str) -> (usize, &Lowered) {
        let number = *self.numbers.entry(flat).or_insert_with_key(|flat| {
            let has_fma = self.target.isa != Isa::Portable || cpu::has_fma(&*self.cranelift);
            self.kernels.push((lower(flat, self.target, has_fma), label.into()));
            self.kernels.len() - 1
        });
        (number, &self.kernels[number].0)
    }

    /// The machine code of each kernel, by number.
    pub(crate) fn emit(&self, threads: usize) -> Result<Vec<MachineCode>> {
        let emit_all = |kernels: &[(Lowered, String)]| -> Result<Vec<_>> {
            kernels.iter().map(|(lowered, _)| self.emit_one(&lowered.kernel)).collect()
        };
        let mut shares = self
            .kernels
            .chunks(self.kernels.len().div_ceil(threads.max(1)).max(KERNELS_PER_THREAD));
        let own = shares.next().unwrap_or_default();
        thread::scope(|scope| {
            let spawn = |share| {
                (share, thread::Builder::new().spawn_scoped(scope, move || emit_all(share)))
            };
            let others: Vec<_> = shares.map(spawn).collect();
            let mut code = emit_all(own)?;
            for (share, thread) in others {
                code.extend(match thread {
                    Ok(thread) => {
                        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))?
                    }
                    Err(_) => emit_all(share)?,
                });
            }
            Ok(code)
        })
    }

    fn is_wide(&self, kernel: &Kernel) -> bool {
        kernel.lanes > 1 && self.target.isa != Isa::Portable
    }

    fn emit_one(&self, kernel: &Kernel) -> Result<MachineCode> {
        match self.is_wide(kernel) {
            true => wide::compile(kernel, self.target.isa),
            false => cranelift::compile(kernel, &*self.cranelift),
        }
    }

    pub(crate) fn listing(&self, listing: Listing) -> Result<String> {
        let mut text = String::new();
        for (number, (Lowered { kernel, .. }, label)) in self.kernels.iter().enumerate() {
            let body = match listing {
                Listing::Kernels => kernel.to_string(),
                Listing::Clif if self.is_wide(kernel) => {
                    "  ; from the wide emitter; under the portable ISA, Cranelift compiles it\n"
                        .into()
                }
                Listing::Clif => {
                    cranelift::translate(kernel, &*self.cranelift).display().to_string()
                }
                Listing::Asm => disassemble(
                    &self.emit_one(kernel)?,
                    self.is_wide(kernel) || self.cranelift.name() == "x64",
                ),
            };
            let _ = writeln!(text, "kernel {number}: {label}\n{body}");
        }
        Ok(text)
    }
}

/// Intel's syntax for x86-64, and words in hexadecimal for other CPUs.
fn disassemble(code: &MachineCode, is_x86: bool) -> String {
    let instructions = &code.bytes[code.entry..];
    if !is_x86 {
        let words = instructions.as_chunks().0.iter();
        return words
            .map(|&word| format!("  .inst {:#010x}\n", u32::from_le_bytes(word)))
            .collect();
    }
    let decoder = iced_x86::Decoder::with_ip(64, instructions, code.entry as u64, 0);
    decoder
        .into_iter()
        .map(|instruction| format!("  {:5x}  {instruction}\n", instruction.ip()))
        .collect()
}
