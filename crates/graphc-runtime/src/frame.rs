//! One caller's slots, and the loop that runs a plan's steps over them.

use std::ops::Range;
use std::slice;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Instant;

use graphc_routines::Operand;

use crate::code::Code;
use crate::executable::check_memory;
use crate::sources::Sources;
use crate::watchdog::{CYCLES_PER_SLICE, CYCLES_PER_STEP, Watch};
use crate::{
    ALIGNMENT, Array, Check, Error, KernelCall, Plan, Pool, RoutineCall, ScratchBuffer, Slot, Step,
    Tally, math,
};

/// A kernel of fewer cycles stays on one thread. Handing work over takes about a microsecond, and
/// the data that moves between cores costs more than that.
pub const PARALLEL_CYCLES: usize = 30_000;

/// A larger one gets a thread for every this many cycles, so that none has less work than its hand-over.
const CYCLES_PER_THREAD: usize = 5_000;

/// A kernel that goes backwards is called on this many ranges of its items.
const BACKWARD_PIECES: usize = 16;

/// How many steps ahead the plan is asked for. Several in a row may be short.
const STEPS_AHEAD: usize = 4;

/// The addresses and sizes with which one caller runs one plan.
///
/// Set the inputs' symbols, [`check`](Frame::check) them, [`place`](Frame::place) the workspace,
/// set the arguments' addresses, and run. None of these allocates.
#[derive(Debug)]
pub struct Frame {
    slots: Vec<i64>,
    /// The contents of the slots that the current kernel takes.
    arguments: Vec<i64>,
    heaps: Vec<ScratchBuffer>,
    /// What each step has cost, while profiling.
    tallies: Option<Vec<Tally>>,
    /// Whether large kernels take their items from the last to the first, as they do in every second turn
    /// of a loop. Weights that overflow the cache are then read starting with the part that is still in it.
    goes_backwards: bool,
}

impl Frame {
    pub(crate) fn for_plan(plan: &Plan, slot_count: u32, weights: *const u8, pool: &Pool) -> Self {
        let most_arguments = plan.kernel_calls().map(|call| call.arguments.len()).max();
        let mut frame = Self {
            slots: vec![0; slot_count.max(plan.slot_count).max(Slot::RESERVED) as usize],
            arguments: vec![0; most_arguments.unwrap_or(0)],
            heaps: (0..plan.heap_count).map(|_| ScratchBuffer::default()).collect(),
            tallies: None,
            goes_backwards: false,
        };
        frame.set_address(Slot::MATH, math::TABLE.as_ptr().cast());
        frame.set(Slot::THREADS, pool.threads() as i64);
        for &(slot, offset) in &plan.weights {
            frame.set_address(slot, weights.wrapping_add(offset));
        }
        frame
    }

    /// Puts a size in a slot.
    #[inline]
    pub fn set(&mut self, slot: Slot, size: i64) {
        self.slots[slot.index()] = size;
    }

    /// Puts an address in a slot.
    #[inline]
    pub fn set_address(&mut self, slot: Slot, address: *const u8) {
        self.set(slot, address.expose_provenance() as i64);
    }

    /// The address in a slot.
    #[inline]
    pub fn address(&self, slot: Slot) -> *mut u8 {
        std::ptr::with_exposed_provenance_mut(self.slots[slot.index()] as usize)
    }

    /// What every slot holds, for [`Formula::evaluate`](crate::Formula::evaluate).
    #[inline]
    pub fn slots(&self) -> &[i64] {
        &self.slots
    }

    /// The size in a slot. Checks keep sizes from being negative.
    #[inline]
    pub fn size(&self, slot: Slot) -> usize {
        self.slots[slot.index()].max(0) as usize
    }

    /// Checks the inputs' symbols against the plan.
    pub fn check(&self, plan: &Plan) -> Result<(), Error> {
        plan.checks.iter().try_for_each(|check| self.verify(plan, check))
    }

    /// Lays the workspace out from `start`, with these `bytes` for each of the plan's regions. All are
    /// multiples of [`ALIGNMENT`].
    pub fn place(&mut self, plan: &Plan, mut start: *mut u8, bytes: &[usize]) {
        for (region, &bytes) in plan.regions.iter().zip(bytes) {
            region.slots.iter().for_each(|&slot| self.set_address(slot, start));
            start = start.wrapping_add(bytes);
        }
    }

    /// Between runs, [trims](ScratchBuffer::trim) the arrays whose sizes depend on data.
    #[inline]
    pub fn trim(&mut self) {
        self.heaps.iter_mut().for_each(ScratchBuffer::trim);
    }

    /// Starts to time each step of later runs, and returns the tallies so far, by step.
    pub fn take_tallies(&mut self, plan: &Plan) -> Vec<Tally> {
        self.tallies.replace(vec![Tally::default(); plan.steps.len()]).unwrap_or_default()
    }

    fn verify(&self, plan: &Plan, check: &Check) -> Result<(), Error> {
        let (left, right) = (check.left.evaluate(&self.slots), check.right.evaluate(&self.slots));
        if check.holds(left, right) {
            return Ok(());
        }
        let mut message = check.message.clone();
        for (position, &symbol) in check.symbols.iter().enumerate() {
            let (symbol, slot) = &plan.symbols[symbol];
            let joint = if position == 0 { ", where" } else { " and" };
            message += &format!("{joint} {symbol} is {}", self.slots[slot.index()]);
        }
        Err(Error::Shape(message))
    }

    /// # Safety
    /// As for [`Executable::run`](crate::Executable::run), with the plan's own code and sources.
    pub(crate) unsafe fn execute(
        &mut self,
        plan: &Plan,
        code: &Code,
        pool: &Pool,
        sources: &mut Sources,
        mut watch: Option<&mut Watch>,
    ) -> Result<(), Error> {
        let mut next = 0;
        self.goes_backwards = false;
        while let Some(step) = plan.steps.get(next) {
            let (position, started) = (next, self.tallies.is_some().then(Instant::now));
            next += 1;
            prefetch_step(plan, position + STEPS_AHEAD);
            if let Some(watch) = &mut watch {
                let is_routine = matches!(step, Step::Routine(_));
                if is_routine { watch.look()? } else { watch.spend(CYCLES_PER_STEP)? }
            }
            match step {
                // SAFETY: the plan has given every array of the kernel an address by now.
                Step::Kernel(call) => unsafe {
                    match &mut watch {
                        Some(watch) => self.call_in_slices(call, code, pool, watch)?,
                        None => {
                            self.call_kernel(call, 0..call.items.size(&self.slots), code, pool)?
                        }
                    }
                },
                // SAFETY: as for a kernel.
                Step::Routine(call) => unsafe { self.call_routine(call)? },
                Step::Set { slot, value } => self.set(*slot, value.evaluate(&self.slots)),
                Step::Read { slot, from, is_bool } => {
                    let address = self.address(*from);
                    // SAFETY: `from` is a scalar of this type, which an earlier step has stored.
                    let value = unsafe {
                        if *is_bool {
                            address.read().into()
                        } else {
                            address.cast::<i64>().read_unaligned()
                        }
                    };
                    self.set(*slot, value);
                }
                Step::Swap(a, b) => self.slots.swap(a.index(), b.index()),
                Step::Check(check) => self.verify(plan, check)?,
                Step::Reserve { slot, heap, bytes, keeps_contents } => {
                    let address = self.reserve(*heap, bytes.size(&self.slots), *keeps_contents)?;
                    self.set_address(*slot, address);
                }
                Step::JumpUnless { condition, to } => {
                    if condition.evaluate(&self.slots) <= 0 {
                        self.goes_backwards ^= *to < position;
                        next = *to;
                    }
                }
                // SAFETY: `to` is this constant's place in the weights.
                Step::CopySource { source, to } => unsafe {
                    sources.copy(*source, self.address(*to))?;
                },
                Step::LoadSource(source) => {
                    let (slot, address) = sources.load(*source)?;
                    self.set_address(slot, address);
                }
                Step::ReleaseSource(source) => sources.release(*source),
            }
            if let (Some(tallies), Some(started)) = (&mut self.tallies, started) {
                tallies[position].add(started.elapsed(), step, &self.slots);
            }
        }
        Ok(())
    }

    /// Does all of a kernel's items, with a pause for `watch` before each slice of them.
    unsafe fn call_in_slices(
        &mut self,
        call: &KernelCall,
        code: &Code,
        pool: &Pool,
        watch: &mut Watch,
    ) -> Result<(), Error> {
        let (items, cycles) = (call.items.size(&self.slots), call.cycles.size(&self.slots));
        let length = match cycles > CYCLES_PER_SLICE {
            true => items.div_ceil(cycles / CYCLES_PER_SLICE).saturating_mul(pool.threads()),
            false => items,
        };
        let mut done = 0;
        while done < items {
            watch.spend(cycles)?;
            let slice = done..items.min(done.saturating_add(length));
            done = slice.end;
            // SAFETY: passed on to the caller, and these are items of the kernel.
            unsafe { self.call_kernel(call, slice, code, pool)? };
        }
        Ok(())
    }

    #[inline]
    unsafe fn call_kernel(
        &mut self,
        call: &KernelCall,
        items: Range<usize>,
        code: &Code,
        pool: &Pool,
    ) -> Result<(), Error> {
        if items.is_empty() {
            return Ok(());
        }
        for (argument, slot) in self.arguments.iter_mut().zip(&call.arguments) {
            *argument = self.slots[slot.index()];
        }
        let (scratch, stride) = match &call.scratch {
            Some((slot, bytes)) => (self.slots[slot.index()] as usize, bytes.size(&self.slots)),
            None => (0, 0),
        };
        let run = |thread: usize, items| {
            let scratch = std::ptr::with_exposed_provenance_mut(scratch + thread * stride);
            // SAFETY: no item reads what another stores, two store the same element only with the
            // same bits, and each thread has scratch of its own.
            unsafe { code.call(call.kernel, &self.arguments, items, scratch) }
        };
        let may_split =
            !call.is_serial && items.len() > 1 && (pool.threads() > 1 || self.goes_backwards);
        let cycles = if may_split { call.cycles.size(&self.slots) } else { 0 };
        let is_large = cycles >= PARALLEL_CYCLES;
        let status = if is_large && pool.threads() > 1 {
            let (threads, worst) = (cycles / CYCLES_PER_THREAD, AtomicU32::new(0));
            let shifted = |part: Range<usize>| items.start + part.start..items.start + part.end;
            pool.split(items.len(), threads, &|thread, part| match run(thread, shifted(part)) {
                0 => {}
                status => _ = worst.fetch_max(status, Ordering::Relaxed),
            });
            worst.into_inner()
        } else if is_large && self.goes_backwards {
            let length = items.len().div_ceil(BACKWARD_PIECES);
            let starts = items.clone().step_by(length).rev();
            starts.map(|start| run(0, start..items.end.min(start + length))).fold(0, u32::max)
        } else {
            run(0, items)
        };
        match status {
            0 => Ok(()),
            _ => Err(Error::Data(call.failures[status as usize - 1].clone())),
        }
    }

    unsafe fn call_routine(&self, call: &RoutineCall) -> Result<(), Error> {
        let shape = |array: &Array| -> Vec<usize> {
            array.shape.iter().map(|size| size.size(&self.slots)).collect()
        };
        let bytes =
            |array: &Array| shape(array).iter().product::<usize>() * array.scalar_type.bits() / 8;
        let shapes: Vec<_> = call.operands.iter().map(shape).collect();
        let operands = call.operands.iter().zip(&shapes).map(|(array, shape)| Operand {
            scalar_type: array.scalar_type,
            shape,
            // SAFETY: the plan stores each operand row-major, apart from every result.
            bytes: unsafe { slice::from_raw_parts(self.address(array.slot), bytes(array)) },
        });
        let results = call.results.iter().map(|array| {
            // SAFETY: each result has initialised memory of its own.
            unsafe { slice::from_raw_parts_mut(self.address(array.slot), bytes(array)) }
        });
        let outcome =
            call.routine.run(&operands.collect::<Vec<_>>(), &mut results.collect::<Vec<_>>());
        outcome.map_err(|cause| Error::Data(format!("{}: {cause}", call.origin)))
    }

    fn reserve(
        &mut self,
        heap: usize,
        bytes: usize,
        keeps_contents: bool,
    ) -> Result<*mut u8, Error> {
        let needed = bytes.saturating_add(ALIGNMENT);
        let capacity = self.heaps[heap].capacity();
        if capacity < needed {
            let held: usize = self.heaps.iter().map(ScratchBuffer::capacity).sum();
            let freed = if keeps_contents { 0 } else { capacity };
            check_memory(needed.saturating_add(held - freed))?;
        }
        self.heaps[heap].reserve_keeping(needed, keeps_contents)
    }
}

/// Asks for a step of the plan, which a large model's weights push out of the caches in every run.
#[inline]
fn prefetch_step(plan: &Plan, position: usize) {
    #[cfg(target_arch = "x86_64")]
    if let Some(step) = plan.steps.get(position) {
        use std::arch::x86_64::{_MM_HINT_T1, _mm_prefetch};
        for line in (0..size_of::<Step>()).step_by(ALIGNMENT) {
            // SAFETY: every x86-64 CPU has the instruction, and it reads nothing.
            unsafe { _mm_prefetch::<_MM_HINT_T1>(std::ptr::from_ref(step).cast::<i8>().add(line)) };
        }
    }
    #[cfg(not(target_arch = "x86_64"))]
    let _ = (plan, position);
}
