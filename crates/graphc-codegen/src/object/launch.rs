//! Calls kernels from an object, and shares the large ones between the caller's threads.
//!
//! The caller's parallel-for runs one task for each thread. Tasks claim items from a counter until none
//! is left, so it doesn't matter how many of them really run at once.

use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{AtomicRmwOp, InstBuilder, Value};
use cranelift_module::FuncId;
use graphc_ir::Result;
use graphc_runtime::{Artifact, Formula, KernelCall, PARALLEL_CYCLES, Plan};

use super::Unit;
use super::clif::{Function, MEMORY, Operand, Prototype};
use super::frame::Frame;

/// A kernel, and with the last parameter a wrapper around one.
const KERNEL: Prototype = Prototype::local(&[I64; 5], &[I32]);

/// `fn(pool, count, task, job)`.
const PARALLEL_FOR: Prototype = Prototype::local(&[I64, I32, I64, I64], &[]);

/// Each thread claims items about this many times, so that one that starts late holds up the others little.
const CLAIMS_PER_THREAD: i64 = 4;

/// The words of a job, which describes the current call of a kernel.
#[derive(Clone, Copy)]
enum Field {
    Threads,
    ParallelFor,
    Pool,
    Kernel,
    Items,
    Scratch,
    ScratchStride,
    ItemsPerClaim,
    /// The first item that no task has claimed.
    Next,
    /// The greatest status so far.
    Status,
    /// The first of the kernel's arguments.
    Arguments,
}

/// The address of a job.
#[derive(Clone, Copy)]
pub(super) struct Job(Value);

impl Job {
    fn get(self, f: &mut Function, field: Field) -> Value {
        f.word(self.0, field as usize)
    }

    fn set(self, f: &mut Function, field: Field, value: impl Operand) {
        f.set_word(self.0, field as usize, value);
    }

    fn address(self, f: &mut Function, field: Field) -> Value {
        f.element(I64, self.0, field as i64)
    }

    /// Changes a field in one step, and returns what it held.
    fn update(self, f: &mut Function, field: Field, change: AtomicRmwOp, operand: Value) -> Value {
        let address = self.address(f, field);
        f.b.ins().atomic_rmw(I64, MEMORY, change, address, operand)
    }
}

/// The caller's threads. Without a parallel-for there is only its own.
#[derive(Clone, Copy)]
pub(super) struct Threads {
    pub(super) count: Value,
    pub(super) parallel_for: Value,
    pub(super) pool: Value,
}

/// The kernels in an object.
pub(super) struct Launcher {
    code: Code,
    /// Where in the code each kernel starts.
    entries: Vec<usize>,
    /// `fn(job, cycles) -> status`.
    launch: FuncId,
}

/// All kernels as one function, and where in it the wrapper starts.
#[derive(Clone, Copy)]
struct Code {
    all: FuncId,
    wrapper: Option<usize>,
}

impl Launcher {
    pub(super) fn define(unit: &mut Unit, artifact: &Artifact) -> Result<Self> {
        let entries: Vec<_> = artifact.functions.iter().map(|function| function.entry).collect();
        // A symbol needs a byte, also in a plan that has no kernel.
        let bytes = if artifact.code.is_empty() { &[0; 4] } else { &artifact.code[..] };
        let all = unit.machine_code("kernels", KERNEL, bytes)?;
        let code = Code { all, wrapper: artifact.wrapper.map(|number| entries[number]) };
        let task = code.task(unit)?;
        Ok(Self { code, entries, launch: code.launch(unit, task)? })
    }

    /// A job on the stack, for all the calls of a run.
    pub(super) fn start(&self, f: &mut Function, plan: &Plan, threads: Threads) -> Job {
        let most_arguments = plan.kernel_calls().map(|call| call.arguments.len()).max();
        let job = Job(f.words_on_stack(Field::Arguments as usize + most_arguments.unwrap_or(0)));
        let count = f.select(threads.parallel_for, threads.count, 1);
        job.set(f, Field::Threads, count);
        job.set(f, Field::ParallelFor, threads.parallel_for);
        job.set(f, Field::Pool, threads.pool);
        job
    }

    /// Does all of a kernel's items, and returns its status.
    pub(super) fn call(
        &self,
        f: &mut Function,
        job: Job,
        frame: Frame,
        call: &KernelCall,
    ) -> Value {
        for (position, &slot) in (Field::Arguments as usize..).zip(&call.arguments) {
            let argument = frame.get(f, slot);
            f.set_word(job.0, position, argument);
        }
        let (kernel, items) =
            (self.code.at(f, self.entries[call.kernel]), frame.size(f, &call.items));
        job.set(f, Field::Kernel, kernel);
        job.set(f, Field::Items, items);
        let (scratch, stride) = match &call.scratch {
            Some((slot, bytes)) => (frame.get(f, *slot), frame.size(f, bytes)),
            None => (0.value(f), 0.value(f)),
        };
        job.set(f, Field::Scratch, scratch);
        job.set(f, Field::ScratchStride, stride);
        let shared_cycles =
            frame.size(f, if call.is_serial { &Formula::Constant(0) } else { &call.cycles });
        f.call(self.launch, &[job.0, shared_cycles])[0]
    }
}

impl Code {
    fn at(self, f: &mut Function, offset: usize) -> Value {
        let start = f.function_address(self.all);
        f.add(start, offset as i64)
    }

    fn run(self, f: &mut Function, job: Job, [start, end]: [Value; 2], scratch: Value) -> Value {
        let (kernel, arguments) = (job.get(f, Field::Kernel), job.address(f, Field::Arguments));
        let callee = self.wrapper.map_or(kernel, |wrapper| self.at(f, wrapper));
        f.call_address(KERNEL, callee, &[arguments, start, end, scratch, kernel])[0]
    }

    /// `fn(job, number)`: does items until none is left, with the scratch of that number.
    fn task(self, unit: &mut Unit) -> Result<FuncId> {
        unit.function("task", Prototype::local(&[I64, I32], &[]), |f, parameters| {
            let (job, number) = (Job(parameters[0]), f.extended(parameters[1]));
            let fields = [Field::Items, Field::ItemsPerClaim, Field::Scratch, Field::ScratchStride];
            let [items, share, first_scratch, stride] = fields.map(|field| job.get(f, field));
            let (offset, start) = (f.mul(number, stride), f.variable(0));
            let scratch = f.add(first_scratch, offset);
            let claim = |f: &mut Function| {
                let claimed = job.update(f, Field::Next, AtomicRmwOp::Add, share);
                f.assign(start, claimed);
                f.less(claimed, items)
            };
            f.repeat_while(claim, |f| {
                let end = f.add(start, share);
                let range = [start.value(f), f.min(end, items)];
                let status = self.run(f, job, range, scratch);
                f.when(status, |f| {
                    let status = f.extended(status);
                    job.update(f, Field::Status, AtomicRmwOp::Umax, status);
                });
            });
            Vec::new()
        })
    }

    fn launch(self, unit: &mut Unit, task: FuncId) -> Result<FuncId> {
        unit.function("launch", Prototype::local(&[I64; 2], &[I32]), |f, parameters| {
            let (job, cycles) = (Job(parameters[0]), parameters[1]);
            let (items, threads) = (job.get(f, Field::Items), job.get(f, Field::Threads));
            let has_none = f.equal(items, 0);
            f.return_if(has_none, |f| f.as_int(0));

            let tasks = f.min(threads, items);
            let (is_single, is_small) = (f.equal(tasks, 1), f.less(cycles, PARALLEL_CYCLES as i64));
            let stays = f.or(is_single, is_small);
            f.return_if(stays, |f| {
                let (range, scratch) = ([0.value(f), items], job.get(f, Field::Scratch));
                self.run(f, job, range, scratch)
            });

            let claims = f.mul(tasks, CLAIMS_PER_THREAD);
            let share = f.div(items, claims);
            let share = f.max(share, 1);
            job.set(f, Field::ItemsPerClaim, share);
            job.set(f, Field::Next, 0);
            job.set(f, Field::Status, 0);
            let arguments =
                [job.get(f, Field::Pool), f.as_int(tasks), f.function_address(task), job.0];
            let parallel_for = job.get(f, Field::ParallelFor);
            f.call_address(PARALLEL_FOR, parallel_for, &arguments);
            let status = job.get(f, Field::Status);
            vec![f.as_int(status)]
        })
    }
}
