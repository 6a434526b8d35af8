//! The time and the work of each kernel.

use std::time::Duration;

use graphc_runtime::{Step, Tally};

use super::{Binding, Context};

/// What one kernel or routine did, summed over all runs of a profile.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelTime {
    /// What it computes. The wording may change between releases.
    pub label: String,
    /// The nodes of the model that it computes, all or in part.
    pub sources: Vec<String>,
    /// The one of those for which it does its main work.
    pub origin: String,
    /// That node's operator in an ONNX or Core ML model.
    pub operator: Option<String>,
    /// The positions in the profile of the earlier kernels whose results it reads.
    pub feeders: Vec<usize>,
    /// Whether it is a routine, such as a sort, and no generated code.
    pub is_routine: bool,
    /// How often it ran: once for each iteration in a loop, and never in a branch not taken.
    pub calls: u64,
    /// The time that it took.
    pub time: Duration,
    /// Its arithmetic: one for each function of elements but a cast, and for each term of a
    /// reduction, so two for a multiply-add. It is 0 for a routine.
    pub operations: u64,
    /// The bytes that it read and wrote, counting each element once in a call.
    pub bytes: u64,
}

impl Context {
    /// Returns what each kernel has done since the last call, in the order in which they run, and
    /// goes on timing. The first call, which must follow a run, only starts the timing.
    ///
    /// ```
    /// # use graphc::{CompileOptions, Model, NDArray};
    /// let model = Model::parse("fn main(x: f32[100]) -> (y) { y = x * x + 1 }")?;
    /// let mut context = model.compile(&CompileOptions::default())?.function("main")?.context()?;
    /// let x = NDArray::full(1.0_f32, [100])?;
    /// context.run([("x", x.view())])?;
    /// context.take_profile();
    /// context.run([("x", x.view())])?;
    /// let kernel = &context.take_profile()[0];
    /// assert_eq!((kernel.calls, kernel.operations, kernel.bytes), (1, 200, 800));
    /// # Ok::<(), graphc::Error>(())
    /// ```
    pub fn take_profile(&mut self) -> Vec<KernelTime> {
        let Some(Binding { variant, frame, .. }) = &mut self.selector.binding else {
            return Vec::new();
        };
        let plan = variant.plan();
        let tallied = plan.steps.iter().zip(frame.take_tallies(plan));
        let kernels = tallied.filter_map(|(step, tally)| match step {
            Step::Kernel(call) => Some((
                call.label.clone(),
                call.work.sources.clone(),
                call.work.origin.to_string(),
                false,
                tally,
            )),
            Step::Routine(call) => {
                let label = format!("{} ({})", call.routine.name(), call.origin);
                Some((label, vec![call.origin.clone()], call.origin.clone(), true, tally))
            }
            _ => None,
        });
        let kernels = kernels.zip(plan.feeders()).map(
            |((label, sources, origin, is_routine, tally), feeders)| {
                let operator = graphc_ir::import::source_operator(&origin).map(String::from);
                let Tally { calls, time, operations, bytes } = tally;
                KernelTime {
                    label,
                    sources,
                    origin,
                    operator,
                    is_routine,
                    feeders,
                    calls,
                    time,
                    operations,
                    bytes,
                }
            },
        );
        kernels.collect()
    }
}
