//! The distinct kernels of a module, and their machine code.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::sync::Arc;
use std::thread;

use cranelift_codegen::isa::OwnedTargetIsa;
use graphc_ir::Result;
use graphc_runtime::{ALIGNMENT, Artifact, Function, Plan};
use graphc_schedule::flat::FlatKernel;
use graphc_schedule::tree::Tree;
use graphc_schedule::{Isa, Rewrite, Target, schedule};
use graphc_tensor::Dim;
use rustc_hash::FxHashMap;

use crate::emit::{MachineCode, cranelift, denormals, x86};
use crate::kernel::{Kernel, Machine};
use crate::lower::lower;
use crate::{Listing, Options};

/// Starting a thread costs about as much as compiling this many kernels.
const KERNELS_PER_THREAD: usize = 4;

/// The names of the [runtime's functions](graphc_runtime::math) that a kernel calls.
pub(crate) type Callees = BTreeSet<String>;

/// A kernel, and what a plan must know to call it.
pub(crate) struct Scheduled {
    flat: Arc<FlatKernel>,
    tree: Tree,
    /// That of its first use.
    label: String,
    /// The number of items of work.
    pub(crate) items: Dim,
    /// About how long they take together.
    pub(crate) cycles: Dim,
    /// The size of each thread's scratch.
    pub(crate) scratch_bytes: Dim,
}

pub(crate) struct Library {
    target: Target,
    flush_denormals: bool,
    threads: usize,
    /// Whether products were planned for another CPU, whose dot products this one may lack.
    has_foreign_plans: bool,
    cranelift: OwnedTargetIsa,
    numbers: FxHashMap<Arc<FlatKernel>, usize>,
    kernels: Vec<Scheduled>,
}

impl Library {
    pub(crate) fn new(options: &Options) -> Result<Self> {
        Ok(Self {
            target: options.target,
            flush_denormals: options.flush_denormals,
            threads: options.threads,
            has_foreign_plans: false,
            cranelift: options.platform.backend()?,
            numbers: FxHashMap::default(),
            kernels: Vec::new(),
        })
    }

    /// A library for this machine, in which to prepare the weights of the one that `options` name.
    pub(crate) fn on_host(options: &Options) -> Result<Self> {
        let platform = crate::Platform::host(crate::native_isa());
        let own = Options { target: platform.target(false), platform, ..*options };
        Ok(Self { has_foreign_plans: true, ..Self::new(&own)? })
    }

    /// The kernel's number, which an equal one may have had before.
    pub(crate) fn add(&mut self, mut flat: FlatKernel, label: &str) -> (usize, &Scheduled) {
        if self.has_foreign_plans {
            flat.nests
                .iter_mut()
                .flat_map(|nest| &mut nest.product)
                .for_each(|plan| plan.dot = None);
        }
        let number = *self.numbers.entry(Arc::new(flat)).or_insert_with_key(|flat| {
            let tree = schedule(flat, self.target, Rewrite::LAST);
            self.kernels.push(Scheduled {
                flat: flat.clone(),
                label: label.into(),
                items: tree.items(),
                cycles: flat.cycles(tree.lanes),
                scratch_bytes: tree.scratch_bytes.clone(),
                tree,
            });
            self.kernels.len() - 1
        });
        (number, &self.kernels[number])
    }

    fn lowered(&self, Scheduled { flat, tree, .. }: &Scheduled) -> Kernel {
        lower(tree, flat, Machine::new(self.target, tree.lanes))
    }

    /// The machine code of all kernels, with the `plans` that call them, and what each kernel calls.
    pub(crate) fn artifact(&self, plans: Vec<Plan>) -> Result<(Artifact, Vec<Callees>)> {
        let (kernels, callees): (Vec<_>, _) = self.emit()?.into_iter().unzip();
        let labels = self.kernels.iter().map(|kernel| kernel.label.as_str());
        let wrapper =
            self.flush_denormals.then(|| denormals::wrapper(&*self.cranelift)).transpose()?;
        let (mut code, mut functions) = (Vec::new(), Vec::new());
        for (own, label) in
            kernels.into_iter().chain(wrapper).zip(labels.chain(["flush denormals"]))
        {
            let start = code.len().next_multiple_of(ALIGNMENT);
            code.resize(start, 0);
            code.extend(own.bytes);
            functions.push(Function {
                bytes: start..code.len(),
                entry: start + own.entry,
                label: label.into(),
            });
        }
        let wrapper = self.flush_denormals.then_some(self.kernels.len());
        Ok((Artifact { code, functions, wrapper, plans }, callees))
    }

    /// The machine code of each kernel, by number.
    fn emit(&self) -> Result<Vec<(MachineCode, Callees)>> {
        let emit_all = |kernels: &[Scheduled]| -> Result<Vec<_>> {
            let lowered = kernels.iter().map(|kernel| self.lowered(kernel));
            lowered.map(|kernel| Ok((self.emit_one(&kernel)?, kernel.callees))).collect()
        };
        let mut shares = self
            .kernels
            .chunks(self.kernels.len().div_ceil(self.threads.max(1)).max(KERNELS_PER_THREAD));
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

    fn uses_x86_emitter(&self, kernel: &Kernel) -> bool {
        kernel.lanes > 1 && self.target.isa != Isa::Portable
    }

    fn emit_one(&self, kernel: &Kernel) -> Result<MachineCode> {
        match self.uses_x86_emitter(kernel) {
            true => x86::compile(kernel, self.target.isa, self.cranelift.default_call_conv()),
            false => cranelift::compile(kernel, &*self.cranelift),
        }
    }

    pub(crate) fn listing(&self, listing: Listing) -> Result<String> {
        let mut text = String::new();
        for (number, scheduled @ Scheduled { flat, label, .. }) in self.kernels.iter().enumerate() {
            let kernel = &self.lowered(scheduled);
            let body = match listing {
                Listing::Loops(last) => schedule(flat, self.target, last).to_string(),
                Listing::Kernels => kernel.to_string(),
                Listing::Clif if self.uses_x86_emitter(kernel) => {
                    "  ; from the x86 emitter; under the portable ISA, Cranelift compiles it\n"
                        .into()
                }
                Listing::Clif => {
                    cranelift::translate(kernel, &*self.cranelift).display().to_string()
                }
                Listing::Asm => disassemble(
                    &self.emit_one(kernel)?,
                    self.uses_x86_emitter(kernel) || self.cranelift.name() == "x64",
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
