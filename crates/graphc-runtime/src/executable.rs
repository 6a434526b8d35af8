//! A compiled module: as data, and loaded.

use std::ops::Range;
use std::sync::Arc;

use graphc_tensor::{AlignedBytes, Blob, memory};
use serde::{Deserialize, Serialize};

use crate::code::Code;
use crate::sources::Sources;
use crate::{ALIGNMENT, Catalog, Error, Frame, Plan, Pool, Recipe, Region, Slot, Watchdog, Weight};

/// The machine code and the plans of a module. It has no addresses, so it can be saved.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Artifact {
    /// Every kernel.
    pub code: Vec<u8>,
    /// Where in `code` each kernel lies, and then the wrapper.
    pub functions: Vec<Function>,
    /// The function through which kernels are called, with their address as a fifth argument.
    pub wrapper: Option<usize>,
    /// A plan for each function.
    pub plans: Vec<Plan>,
}

/// A part of [`Artifact::code`] that may be moved to any multiple of [`ALIGNMENT`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Function {
    /// Its constants and its instructions.
    pub bytes: Range<usize>,
    /// Where among them the instructions start.
    pub entry: usize,
    /// What it computes. Equal kernels are one, with the first's label.
    pub label: String,
}

impl Function {
    /// The name for profilers, which the function's `number` makes unique.
    pub(crate) fn name(&self, number: usize) -> String {
        format!("graphc: {} #{number}", self.label.replace(char::is_control, " "))
    }
}

/// How to make a module's weights from its constants.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// A plan with no arguments, which writes the weights.
    pub plan: Plan,
    /// The constants, and the slots through which the plan's kernels read them.
    pub sources: Vec<(Blob, Slot)>,
    /// The size of all weights together.
    pub weight_bytes: usize,
    /// Where each of them lies.
    pub made: Vec<(Recipe, Range<usize>)>,
    /// The weights that exist already, and are not made again.
    pub borrowed: Catalog,
}

/// A module that is ready to run, from any number of threads at once.
#[derive(Debug)]
pub struct Executable {
    artifact: Artifact,
    pub(crate) code: Code,
    weights: Blob,
    /// The weights that it has made or borrowed. Those that it got from a file are not listed.
    catalog: Catalog,
}

impl Executable {
    /// Installs the code and runs the set-up plan.
    ///
    /// # Safety
    /// Both come from one run of graphc's compiler, for a CPU whose features this one has.
    pub unsafe fn set_up(artifact: Artifact, setup: &Setup, pool: &Pool) -> Result<Self, Error> {
        let code = Code::install(&artifact)?;
        let mut weights = allocate(setup.weight_bytes.saturating_add(ALIGNMENT))?;
        let mut frame = Frame::for_plan(&setup.plan, 0, weights.as_mut_ptr(), pool);
        frame.check(&setup.plan)?;
        let bytes = |region: &Region| {
            let largest = region.sizes.iter().map(|size| size.size(frame.slots())).max();
            largest.unwrap_or(0).next_multiple_of(ALIGNMENT)
        };
        let regions: Vec<_> = setup.plan.regions.iter().map(bytes).collect();
        let mut workspace =
            allocate(regions.iter().copied().fold(ALIGNMENT, usize::saturating_add))?;
        check_memory(weights.len() + workspace.len())?;
        frame.place(&setup.plan, workspace.as_mut_ptr(), &regions);
        // SAFETY: the plan's only arrays are the sources, the weights and the workspace.
        unsafe {
            frame.execute(&setup.plan, &code, pool, &mut Sources::new(&setup.sources), None)?
        };
        let weights = bytes::Bytes::from_owner(weights);
        let constants: Arc<[_]> = setup.sources.iter().map(|(data, _)| data.clone()).collect();
        let made = setup.made.iter().map(|(recipe, range)| {
            let data = weights.slice(range.clone()).into();
            (*recipe, Weight { data, _constants: constants.clone() })
        });
        let catalog = made.chain(setup.borrowed.clone()).collect();
        Ok(Self { artifact, code, weights: weights.into(), catalog })
    }

    /// Installs the code beside weights that were set up before, without reading them.
    ///
    /// # Safety
    /// They are the [`artifact`](Self::artifact) and the [`weights`](Self::weights) of one
    /// executable of this build, for a CPU whose features this one has, and the weights start at
    /// a multiple of [`ALIGNMENT`].
    pub unsafe fn with_weights(artifact: Artifact, weights: Blob) -> Result<Self, Error> {
        let code = Code::install(&artifact)?;
        Ok(Self { code, artifact, weights, catalog: Catalog::new() })
    }

    /// The code and the plans.
    pub fn artifact(&self) -> &Artifact {
        &self.artifact
    }

    /// The weights that another compilation with the same options may borrow.
    pub fn catalog(&self) -> &Catalog {
        &self.catalog
    }

    /// Its own weights, as the kernels read them.
    pub fn weights(&self) -> &Blob {
        &self.weights
    }

    /// New slots for the plan with this number, to run on `pool`, and after them as many for the
    /// caller's own sizes as make `slot_count`.
    pub fn frame(&self, function: usize, slot_count: u32, pool: &Pool) -> Frame {
        let plan = &self.artifact.plans[function];
        let mut frame = Frame::for_plan(plan, slot_count, self.weights.as_ptr(), pool);
        for (slot, recipe) in &plan.borrowed_weights {
            frame.set_address(*slot, self.catalog[recipe].data.as_ptr());
        }
        frame
    }

    /// Runs the plan with this number, until it ends or `watchdog` ends it.
    ///
    /// # Safety
    /// `frame` is from [`Executable::frame`] with the same function and pool. Its symbols are set
    /// within their bounds, and since then it has passed [`Frame::check`] and been given a workspace
    /// by [`Frame::place`]. Each supplied argument's slot holds the address of an array that fits
    /// the argument's descriptor, and nothing else uses the outputs or the workspace meanwhile.
    #[inline]
    pub unsafe fn run(
        &self,
        function: usize,
        frame: &mut Frame,
        pool: &Pool,
        watchdog: &Watchdog,
    ) -> Result<(), Error> {
        let (plan, mut watch) = (&self.artifact.plans[function], watchdog.start()?);
        // SAFETY: passed on to the caller.
        unsafe { frame.execute(plan, &self.code, pool, &mut Sources::new(&[]), watch.as_mut()) }
    }
}

/// Refuses arrays that come to this many bytes together, though each may have been granted.
pub(crate) fn check_memory(bytes: usize) -> Result<(), Error> {
    memory::check(bytes).map_err(|_| Error::OutOfMemory(bytes))
}

pub(crate) fn allocate(bytes: usize) -> Result<AlignedBytes, Error> {
    AlignedBytes::zeroed(bytes).map_err(|_| Error::OutOfMemory(bytes))
}
