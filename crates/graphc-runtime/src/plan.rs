//! What the compiler tells the runtime.

use std::fmt;

use graphc_routines::Routine;
use graphc_tensor::dim::List;
use graphc_tensor::{NDArrayDescriptor, ScalarType, Symbol};
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::{Formula, NamedSizes, Recipe, Work};

/// Every array that the runtime places starts at a multiple of this many bytes, and as many may
/// be read past its end, so that a kernel's last vector needs no mask.
pub const ALIGNMENT: usize = 64;

/// A place in a frame for one address or size.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Slot(pub u32);

impl Slot {
    /// The address of [`math::TABLE`](crate::math::TABLE).
    pub const MATH: Self = Self(0);
    /// The number of threads.
    pub const THREADS: Self = Self(1);
    /// How many slots have a fixed meaning.
    pub const RESERVED: u32 = 2;

    /// The position in the frame.
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

/// How to run one function.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Plan {
    /// The number of slots.
    pub slot_count: u32,
    /// The slot of each symbol: those of the inputs, those that steps bind, and named sizes.
    pub symbols: Vec<(Symbol, Slot)>,
    /// One for each input of the graph, states included.
    pub inputs: Vec<Argument>,
    /// One for each output of the graph, states included.
    pub outputs: Vec<Argument>,
    /// The states that are updated inside their own storage.
    pub appended_states: Vec<StateStorage>,
    /// The named sizes that follow from the inputs' symbols.
    pub sizes: NamedSizes,
    /// What must hold of the inputs' symbols.
    pub checks: Vec<Check>,
    /// The slots that hold an address in the weights, and its offset.
    pub weights: Vec<(Slot, usize)>,
    /// The slots that hold the address of another executable's weight. Such a plan is never saved.
    #[serde(skip)]
    pub borrowed_weights: Vec<(Slot, Recipe)>,
    /// The parts of the workspace, in order.
    pub regions: Vec<Region>,
    /// The number of arrays that [`Step::Reserve`] allocates.
    pub heap_count: usize,
    /// What to do.
    pub steps: Vec<Step>,
}

/// An input or an output.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Argument {
    /// Its type, its shape, and the layout in which kernels find it.
    pub descriptor: NDArrayDescriptor,
    /// Where its address goes.
    pub slot: Slot,
    /// Whether the caller puts an address in the slot. If not, the slot tells the caller where the
    /// output lies after a run: its shape depends on data, or it is an appended state.
    pub is_supplied: bool,
}

/// A state to which each run appends, without moving what is there.
///
/// The caller lays it out row-major, as if `axis` had the size that it puts in `capacity`, and puts
/// the address of the first element in the input's slot. A run writes only past the present
/// elements, up to position `filled` of the axis, which must fit. The next state has the output's
/// shape and ends at `filled`: it is all of that if the state grows, and less if it slides.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StateStorage {
    /// A position in [`Plan::inputs`].
    pub input: usize,
    /// The axis that is appended to.
    pub axis: usize,
    /// The slot for the allocated size of the axis.
    pub capacity: Slot,
    /// The present size of the axis plus what a run appends.
    pub filled: Formula,
}

/// A part of the workspace, which arrays use one after another.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Region {
    /// The sizes in bytes of its arrays.
    pub sizes: Vec<Formula>,
    /// The slots that hold its address.
    pub slots: Vec<Slot>,
}

/// A relation between sizes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Check {
    /// The first side.
    pub left: Formula,
    /// Whether the first side may also be less than the second.
    pub may_be_less: bool,
    /// The second side.
    pub right: Formula,
    /// What is wrong if it fails.
    pub message: String,
    /// The symbols whose values explain a failure, as positions in [`Plan::symbols`].
    pub symbols: Vec<usize>,
    /// Whether the inputs' shapes decide it, with no data.
    pub follows_from_shapes: bool,
}

/// One thing to do. Jumps name positions in [`Plan::steps`].
#[derive(Clone, Debug, Serialize, Deserialize)]
#[expect(missing_docs, reason = "each variant's comment covers its fields")]
pub enum Step {
    /// Runs generated code.
    Kernel(KernelCall),
    /// Runs a routine.
    Routine(RoutineCall),
    /// Puts a value in a slot.
    Set { slot: Slot, value: Formula },
    /// Puts in `slot` the `i64`, or the `bool`, at the address in `from`.
    Read { slot: Slot, from: Slot, is_bool: bool },
    /// Exchanges what two slots hold.
    Swap(Slot, Slot),
    /// Fails the run unless the check holds.
    Check(Check),
    /// Grows array number `heap` to `bytes` at least, and puts its address in `slot`.
    Reserve { slot: Slot, heap: usize, bytes: Formula, keeps_contents: bool },
    /// Goes on at step `to` unless `condition` is positive.
    JumpUnless { condition: Formula, to: usize },
    /// In a set-up plan: copies the source with this number to the address in `to`.
    CopySource { source: usize, to: Slot },
    /// In a set-up plan: puts the address of the source with this number in its slot, reading it
    /// if it lies in a file.
    LoadSource(usize),
    /// In a set-up plan: frees what was read of the source with this number.
    ReleaseSource(usize),
}

/// A call of `extern "C" fn(arguments: *const i64, start: usize, end: usize, scratch: *mut u8) ->
/// u32`, which does the items of work from `start` up to `end`, at least one. The result is 0, or
/// one more than a position in `failures`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KernelCall {
    /// The kernel, as a position in [`Artifact::functions`](crate::Artifact::functions).
    pub kernel: usize,
    /// The slots whose contents it takes.
    pub arguments: SmallVec<[Slot; 12]>,
    /// The number of items of work.
    pub items: Formula,
    /// Whether the items must run in order. Otherwise each is independent of the others.
    pub is_serial: bool,
    /// About how many cycles all items take.
    pub cycles: Formula,
    /// The slot with the address of the first thread's scratch, and the bytes for each thread.
    pub scratch: Option<(Slot, Formula)>,
    /// What each status means.
    pub failures: Vec<String>,
    /// What it computes, for dumps and profiles.
    pub label: String,
    /// How much it does, for profiles.
    pub work: Box<Work>,
}

/// A call of a routine.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RoutineCall {
    /// The routine.
    pub routine: Routine,
    /// What it reads.
    pub operands: Vec<Array>,
    /// What it writes.
    pub results: Vec<Array>,
    /// The node, for messages.
    pub origin: String,
}

/// A row-major array.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Array {
    /// The slot with its address.
    pub slot: Slot,
    /// The type of its elements.
    pub scalar_type: ScalarType,
    /// The size of each axis.
    pub shape: Vec<Formula>,
}

impl Check {
    /// Whether it passes if its sides have these values.
    #[inline]
    pub fn holds(&self, left: i64, right: i64) -> bool {
        left == right || self.may_be_less && left < right
    }
}

impl Plan {
    /// Whether a run on one thread allocates nothing and calls neither a lock nor the system.
    pub fn is_real_time(&self) -> bool {
        !self.steps.iter().any(|step| matches!(step, Step::Routine(_) | Step::Reserve { .. }))
    }

    /// The calls of generated code, in order.
    pub fn kernel_calls(&self) -> impl Iterator<Item = &KernelCall> {
        self.steps.iter().filter_map(|step| match step {
            Step::Kernel(call) => Some(call),
            _ => None,
        })
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "s{}", self.0)
    }
}

impl fmt::Display for Check {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let relation = if self.may_be_less { "<=" } else { "==" };
        write!(f, "check {} {relation} {}", self.left, self.right)
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let slots = |arrays: &[Array]| arrays.iter().map(|array| array.slot).collect::<Vec<_>>();
        match self {
            Self::Kernel(KernelCall { label, arguments, items, .. }) => {
                write!(f, "kernel {label} on {}, items: {items}", List(arguments))
            }
            Self::Routine(RoutineCall { routine, operands, results, .. }) => {
                let (operands, results) = (slots(operands), slots(results));
                write!(f, "{} from {} to {}", routine.name(), List(&operands), List(&results))
            }
            Self::Set { slot, value } => write!(f, "{slot} = {value}"),
            Self::Read { slot, from, .. } => write!(f, "{slot} = *{from}"),
            Self::Swap(a, b) => write!(f, "swap {a}, {b}"),
            Self::Check(check) => write!(f, "{check}"),
            Self::Reserve { slot, bytes, .. } => write!(f, "{slot} = reserve {bytes} bytes"),
            Self::JumpUnless { condition: Formula::Constant(0), to } => write!(f, "go to {to}"),
            Self::JumpUnless { condition, to } => write!(f, "go to {to} unless {condition} > 0"),
            Self::CopySource { source, to } => write!(f, "copy constant {source} to {to}"),
            Self::LoadSource(source) => write!(f, "load constant {source}"),
            Self::ReleaseSource(source) => write!(f, "release constant {source}"),
        }
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (symbol, slot) in &self.symbols {
            writeln!(f, "  {slot}: size {symbol}")?;
        }
        for (slot, formula) in &self.sizes.0 {
            writeln!(f, "  {slot} = {formula}")?;
        }
        for (role, arguments) in [("input", &self.inputs), ("output", &self.outputs)] {
            for Argument { slot, descriptor, .. } in arguments {
                writeln!(f, "  {slot}: {role} {descriptor}")?;
            }
        }
        for (slot, offset) in &self.weights {
            writeln!(f, "  {slot}: weights at {offset}")?;
        }
        for Region { slots, sizes } in &self.regions {
            writeln!(f, "  {}: workspace, bytes {}", List(slots), List(sizes))?;
        }
        self.checks.iter().try_for_each(|check| writeln!(f, "  {check}"))?;
        self.steps.iter().enumerate().try_for_each(|(at, step)| writeln!(f, "  {at}: {step}"))
    }
}
