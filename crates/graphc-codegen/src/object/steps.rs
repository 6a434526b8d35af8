//! A plan's steps as code, which does what the runtime's loop over them would.

use cranelift_codegen::ir::InstBuilder;
use cranelift_codegen::ir::types::{I8, I64};
use cranelift_module::{DataId, FuncId};
use graphc_runtime::{Plan, Slot, Step};
use rustc_hash::FxHashMap;

use super::clif::Function;
use super::frame::{Frame, Statuses};
use super::launch::{Launcher, Threads};
use super::routines::Routines;

/// The parts of an object that its plan uses.
pub(super) struct Contents {
    pub(super) launcher: Launcher,
    pub(super) weights: DataId,
    /// The entries of the kernels' table of functions that they call.
    pub(super) math: Vec<Option<FuncId>>,
    pub(super) routines: Routines,
}

/// Writes all the steps. The frame has its sizes, its workspace and the caller's arrays.
pub(super) fn write(
    f: &mut Function,
    frame: Frame,
    plan: &Plan,
    (contents, threads): (&Contents, Threads),
    statuses: &mut Statuses,
) {
    give_addresses(f, frame, plan, contents);
    let job = contents.launcher.start(f, plan, threads);
    let mut targets = FxHashMap::default();
    for step in &plan.steps {
        if let Step::JumpUnless { to, .. } = step {
            targets.entry(*to).or_insert_with(|| f.b.create_block());
        }
    }
    let arrive = |f: &mut Function, position: usize| {
        if let Some(&block) = targets.get(&position) {
            f.b.ins().jump(block, &[]);
            f.b.switch_to_block(block);
        }
    };
    for (position, step) in plan.steps.iter().enumerate() {
        arrive(f, position);
        match step {
            Step::Kernel(call) => {
                let status = contents.launcher.call(f, job, frame, call);
                if !call.failures.is_empty() {
                    let before_first = statuses.first_of(&call.failures) - 1;
                    f.return_if(status, |f| f.b.ins().iadd_imm_s(status, before_first));
                }
            }
            Step::Routine(call) => contents.routines.call(f, frame, call, statuses),
            Step::Set { slot, value } => {
                let value = frame.evaluate(f, value);
                frame.set(f, *slot, value);
            }
            Step::Read { slot, from, is_bool } => {
                let address = frame.get(f, *from);
                let value = f.load(if *is_bool { I8 } else { I64 }, address, 0);
                let value = f.extended(value);
                frame.set(f, *slot, value);
            }
            Step::Swap(a, b) => {
                let (first, second) = (frame.get(f, *a), frame.get(f, *b));
                frame.set(f, *a, second);
                frame.set(f, *b, first);
            }
            Step::Check(check) => frame.verify(f, check, statuses),
            Step::JumpUnless { condition, to } => {
                let (value, next) = (frame.evaluate(f, condition), f.b.create_block());
                let holds = f.less(0, value);
                f.b.ins().brif(holds, next, &[], targets[to], &[]);
                f.b.switch_to_block(next);
            }
            Step::Reserve { .. }
            | Step::CopySource { .. }
            | Step::LoadSource(_)
            | Step::ReleaseSource(_) => {
                unreachable!("an object's plan has no step such as `{step}`")
            }
        }
    }
    arrive(f, plan.steps.len());
}

/// Fills the slots of the weights, and the table of functions. That is on the stack, so that the
/// object has no data for a loader to write to.
fn give_addresses(f: &mut Function, frame: Frame, plan: &Plan, contents: &Contents) {
    let (weights, table) =
        (f.data_address(contents.weights), f.words_on_stack(contents.math.len()));
    for &(slot, offset) in &plan.weights {
        let address = f.add(weights, offset as i64);
        frame.set(f, slot, address);
    }
    for (position, function) in contents.math.iter().enumerate() {
        if let Some(function) = *function {
            let address = f.function_address(function);
            f.set_word(table, position, address);
        }
    }
    frame.set(f, Slot::MATH, table);
}
