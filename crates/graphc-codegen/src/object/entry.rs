//! The functions that an object exports, but for its check of the CPU. [`header`](super::header) has
//! their contracts.

use cranelift_codegen::ir::types::{I8, I8X16, I32, I64};
use cranelift_codegen::ir::{InstBuilder, Value};
use cranelift_module::FuncId;
use graphc_ir::Result;
use graphc_runtime::{ALIGNMENT, Plan, Slot};
use graphc_tensor::MAX_ELEMENTS;

use super::Unit;
use super::clif::{Function, Operand, Prototype};
use super::frame::{Frame, Statuses, after};
use super::launch::Threads;
use super::signature::{Array, Port, Signature};
use super::steps::{self, Contents};

/// What the exported functions share.
struct Entries<'a> {
    signature: &'a Signature,
    /// `fn(slots) -> status`: computes the sizes that follow from the dimensions, and checks them.
    bind: FuncId,
    /// `fn(slots, workspace) -> bytes`: gives each array its place.
    lay_out: FuncId,
    /// `fn(to, from, bytes)`.
    copy: FuncId,
}

/// Adds the functions, and returns what their statuses mean.
pub(super) fn define(
    unit: &mut Unit,
    signature: &Signature,
    plan: &Plan,
    contents: &Contents,
) -> Result<Vec<String>> {
    let mut statuses = Statuses::default();
    statuses.first_of(&[MISALIGNED.into()]);
    let entries = Entries {
        signature,
        bind: bind(unit, signature, plan, &mut statuses)?,
        lay_out: lay_out(unit, signature, plan)?,
        copy: copy(unit)?,
    };
    entries.workspace_sizes(unit)?;
    for (array, word) in signature.arrays.iter().zip(signature.array_words()) {
        array.result().map(|port| entries.shape(unit, &word, port)).transpose()?;
    }
    entries.runs(unit, plan, contents, &mut statuses)?;
    Ok(statuses.messages)
}

const MISALIGNED: &str = "the workspace is null, or not aligned to 64 bytes";

fn bind(
    unit: &mut Unit,
    signature: &Signature,
    plan: &Plan,
    statuses: &mut Statuses,
) -> Result<FuncId> {
    unit.function("bind", Prototype::local(&[I64], &[I32]), |f, parameters| {
        let frame = Frame(parameters[0]);
        for dimension in &signature.dimensions {
            let ((least, most), size) = (dimension.symbol.bounds(), frame.get(f, dimension.slot));
            let (is_small, is_large) = (f.less(size, least), f.less(most, size));
            let (is_bad, name) = (f.or(is_small, is_large), dimension.symbol.name());
            statuses.fail_if(f, is_bad, &format!("`{name}` must be from {least} to {most}"));
        }
        frame.name_sizes(f, &plan.sizes);
        frame.name_sizes(f, &signature.sizes);
        plan.checks.iter().for_each(|check| frame.verify(f, check, statuses));
        let ports = signature.arrays.iter().flat_map(|x| [Some(x.first()), x.result()]).flatten();
        for port in ports.filter(|port| port.is_supplied && port.descriptor.fixed_shape().is_none())
        {
            let count = frame.evaluate(f, &port.count);
            let is_bad = f.less(MAX_ELEMENTS, count);
            statuses.fail_if(f, is_bad, &format!("an array has over {MAX_ELEMENTS} elements"));
        }
        vec![f.as_int(0)]
    })
}

fn lay_out(unit: &mut Unit, signature: &Signature, plan: &Plan) -> Result<FuncId> {
    unit.function("lay_out", Prototype::local(&[I64; 2], &[I64]), |f, parameters| {
        let (frame, workspace, mut offset) = (Frame(parameters[0]), parameters[1], 0.value(f));
        let mut place = |f: &mut Function, slots: &[Slot], bytes: Value| {
            let address = f.add(workspace, offset);
            slots.iter().for_each(|&slot| frame.set(f, slot, address));
            offset = after(f, offset, bytes);
        };
        for region in &plan.regions {
            let sizes: Vec<_> = region.sizes.iter().map(|size| frame.evaluate(f, size)).collect();
            let largest = sizes.into_iter().fold(0.value(f), |a, b| f.max(a, b));
            place(f, &region.slots, largest);
        }
        // A state's next value waits in the workspace, so that a run that fails changes no state.
        for array in signature.arrays.iter().filter(|array| matches!(array, Array::State(_))) {
            if let Some(next) = array.result().filter(|next| next.is_supplied) {
                let bytes = frame.bytes(f, next);
                place(f, &[next.slot], bytes);
            }
        }
        // Kernels may read a vector past the last array.
        let padding = (ALIGNMENT as i64).value(f);
        vec![after(f, offset, padding)]
    })
}

fn copy(unit: &mut Unit) -> Result<FuncId> {
    unit.function("copy", Prototype::local(&[I64; 3], &[]), |f, parameters| {
        let &[to, from, bytes] = parameters else { unreachable!("it has three") };
        let (zero, vectors, whole) = (0.value(f), f.div(bytes, 16), f.and(bytes, -16));
        for (ty, start, end) in [(I8X16, zero, vectors), (I8, whole, bytes)] {
            f.count(start, end, |f, position| {
                let part = f.load(ty, from, position);
                f.store(to, position, part);
            });
        }
        Vec::new()
    })
}

impl Entries<'_> {
    /// A frame on the stack for these dimensions and this many threads, and the status of binding it.
    fn bound_frame(
        &self,
        f: &mut Function,
        dimensions: &[Value],
        threads: Value,
    ) -> (Frame, Value) {
        let frame = Frame(f.words_on_stack(self.signature.slot_count));
        for (dimension, &size) in self.signature.dimensions.iter().zip(dimensions) {
            frame.set(f, dimension.slot, size);
        }
        let threads = f.b.ins().sextend(I64, threads);
        let threads = f.max(threads, 1);
        frame.set(f, Slot::THREADS, threads);
        (frame, f.call(self.bind, &[frame.0])[0])
    }

    fn workspace_sizes(&self, unit: &mut Unit) -> Result<FuncId> {
        let dimensions = vec![I64; self.signature.dimensions.len()];
        let with_threads = [&dimensions[..], &[I32]].concat();
        let prototype = Prototype::exported(&with_threads, &[I64]);
        let general = unit.function("parallel_workspace_size", prototype, |f, parameters| {
            let (frame, status) = self.bound_frame(f, parameters, parameters[dimensions.len()]);
            let nothing = 0.value(f);
            f.return_if(status, |_| nothing);
            f.call(self.lay_out, &[frame.0, nothing])
        })?;
        unit.function(
            "workspace_size",
            Prototype::exported(&dimensions, &[I64]),
            |f, parameters| {
                let one = f.as_int(1);
                f.call(general, &[parameters, &[one]].concat())
            },
        )
    }

    /// The shape of a result. An axis whose size follows from data gets its bound.
    fn shape(&self, unit: &mut Unit, word: &str, port: &Port) -> Result<FuncId> {
        let dimensions = &self.signature.dimensions;
        let types = vec![I64; dimensions.len() + 1];
        unit.function(
            &format!("{word}_shape"),
            Prototype::exported(&types, &[I32]),
            |f, parameters| {
                let one = f.as_int(1);
                let (frame, status) = self.bound_frame(f, parameters, one);
                f.return_if(status, |_| status);
                for (axis, (dim, formula)) in
                    port.descriptor.shape().iter().zip(&port.sizes).enumerate()
                {
                    let is_known =
                        dim.symbols().iter().all(|x| dimensions.iter().any(|own| own.symbol == *x));
                    let size =
                        if is_known { frame.size(f, formula) } else { dim.bounds().1.value(f) };
                    f.set_word(parameters[dimensions.len()], axis, size);
                }
                vec![status]
            },
        )
    }

    fn runs(
        &self,
        unit: &mut Unit,
        plan: &Plan,
        contents: &Contents,
        statuses: &mut Statuses,
    ) -> Result<FuncId> {
        let dimensions = self.signature.dimensions.len();
        let plain = vec![I64; dimensions + self.signature.pointer_count() + 1];
        let with_threads = [&plain[..], &[I32, I64, I64]].concat();
        let general =
            unit.function("run_parallel", Prototype::exported(&with_threads, &[I32]), |f, all| {
                let [given @ .., workspace, threads, parallel_for, pool] = all else {
                    unreachable!("it has four or more")
                };
                let (is_null, excess) =
                    (f.equal(*workspace, 0), f.and(*workspace, ALIGNMENT as i64 - 1));
                statuses.fail_if(f, is_null, MISALIGNED);
                statuses.fail_if(f, excess, MISALIGNED);
                let (frame, status) = self.bound_frame(f, given, *threads);
                f.return_if(status, |_| status);
                f.call(self.lay_out, &[frame.0, *workspace]);
                let arguments = self.arguments(&given[dimensions..]);
                for &(array, address, _) in
                    arguments.iter().filter(|(array, ..)| array.first().is_supplied)
                {
                    frame.set(f, array.first().slot, address);
                }
                let threads = Threads {
                    count: frame.get(f, Slot::THREADS),
                    parallel_for: *parallel_for,
                    pool: *pool,
                };
                steps::write(f, frame, plan, (contents, threads), statuses);
                frame.name_sizes(f, &self.signature.sizes);
                arguments.into_iter().for_each(|argument| self.deliver(f, frame, argument));
                vec![status]
            })?;
        unit.function("run", Prototype::exported(&plain, &[I32]), |f, parameters| {
            let (one, null) = (f.as_int(1), 0.value(f));
            f.call(general, &[parameters, &[one, null, null]].concat())
        })
    }

    /// Each array with its address, and that for its shape if a run reports it.
    fn arguments(&self, pointers: &[Value]) -> Vec<(&Array, Value, Option<Value>)> {
        let mut pointers = pointers.iter().copied();
        let mut next = || pointers.next().expect("each has been counted");
        self.signature
            .arrays
            .iter()
            .map(|array| (array, next(), array.reports_shape().then(&mut next)))
            .collect()
    }

    /// Hands over a result that the plan has left in the workspace.
    fn deliver(
        &self,
        f: &mut Function,
        frame: Frame,
        (array, address, shape): (&Array, Value, Option<Value>),
    ) {
        let is_in_workspace = |port: &&Port| !port.is_supplied || matches!(array, Array::State(_));
        let Some(port) = array.result().filter(is_in_workspace) else { return };
        let (from, bytes) = (frame.get(f, port.slot), frame.bytes(f, port));
        f.call(self.copy, &[address, from, bytes]);
        let Some(shape) = shape else { return };
        for (axis, formula) in port.sizes.iter().enumerate() {
            let size = frame.size(f, formula);
            f.set_word(shape, axis, size);
        }
    }
}
