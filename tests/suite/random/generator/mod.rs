//! Builds a random graph step by step, and knows how far each value may be from the interpreter's.
//!
//! Floats hold small whole numbers, on which sums and products are exact in any order, so most
//! results must be equal. A step that rounds gives its result a worst-case [`Accuracy`] instead,
//! and no later step compares or truncates that. Denormals and extremes go only through steps
//! that can't round twice.

mod accuracy;
mod control;
mod layers;
mod maps;
mod movement;
mod operands;
mod products;
mod routines;
mod rows;
mod states;

use std::collections::HashMap;

use fastrand::Rng;
use graphc::builder::Constant;
use graphc::{Builder, Dim, Symbol, Value};
use graphc_ir::{Result, ensure};

use self::accuracy::Accuracy;
use super::case::{Case, host_isas};
use super::compare::Tolerance;

/// Makes a new value from an old one, or declines to.
type Step = fn(&mut Generator, Operand) -> Result<Operand>;

/// Each step, and how often it is tried.
const STEPS: &[(Step, usize)] = &[
    (Generator::unary, 3),
    (Generator::binary, 8),
    (Generator::select, 2),
    (Generator::cast, 3),
    (Generator::smooth, 3),
    (Generator::add_positions, 1),
    (Generator::measure, 1),
    (Generator::transpose, 4),
    (Generator::reshape, 5),
    (Generator::broadcast, 2),
    (Generator::slice, 3),
    (Generator::window, 1),
    (Generator::pad, 2),
    (Generator::concat, 2),
    (Generator::gather, 3),
    (Generator::scatter, 2),
    (Generator::relayout, 1),
    (Generator::reduce, 4),
    (Generator::centre, 2),
    (Generator::scan, 1),
    (Generator::softmax, 2),
    (Generator::normalize, 2),
    (Generator::sort, 1),
    (Generator::call, 1),
    (Generator::contract, 4),
    (Generator::project, 4),
    (Generator::multiply_integers, 6),
    (Generator::project_with_stored_weights, 2),
    (Generator::convolve_by_winograd, 1),
    (Generator::recur, 1),
    (Generator::embed, 1),
    (Generator::attend, 3),
    (Generator::convolve, 6),
    (Generator::pool, 1),
    (Generator::branch, 2),
    (Generator::repeat, 3),
    (Generator::bind, 1),
    (Generator::nonzero, 1),
    (Generator::append, 2),
    (Generator::accumulate, 1),
];

/// The elements that an array may have, one chosen for each graph. Threads share only the largest.
const BUDGETS: [usize; 10] = [64, 256, 256, 1024, 1024, 1024, 4096, 4096, 8192, 48 << 10];

/// The multiplications in a product, for each element of the budget.
const WORK_PER_ELEMENT: usize = 64;

/// The threads that are compared with one: counts that divide many sizes, few, and more than some.
const THREADS: [usize; 8] = [2, 2, 3, 3, 4, 5, 7, 16];

#[derive(Clone, Copy)]
struct Operand {
    value: Value,
    accuracy: Accuracy,
}

struct Generator {
    b: Builder,
    rng: Rng,
    budget: usize,
    /// What later steps may read.
    operands: Vec<Operand>,
    inputs: HashMap<Value, Constant>,
    /// The inputs that are read only as indices.
    index_inputs: Vec<Value>,
    /// Inputs, each with the value that replaces it after a run.
    states: Vec<(Value, Value)>,
    /// The dimensions that the inputs give.
    dims: Vec<Dim>,
    /// The value that each symbol will have.
    sizes: HashMap<Symbol, i64>,
    /// If so, nothing may round: the sign of a rounded zero would decide between two infinities.
    has_infinities: bool,
    has_nans: bool,
    has_awkward_floats: bool,
    /// Whether every convolution's accuracy counts on its being summed directly.
    is_direct: bool,
    /// How many branches and loops are being built, one inside the other.
    depth: usize,
}

/// The seed also picks one instruction set, and the layouts, pinned shapes and threads.
pub fn generate(seed: u64) -> Case {
    let mut generator = Generator::new(Rng::with_seed(seed));
    generator.declare_dims().unwrap();
    let most = if generator.one_in(12) && generator.budget <= 1024 { 60 } else { 12 };
    let count = generator.rng.usize(1..most);
    generator.take_steps(count);
    generator.finish()
}

impl Generator {
    fn new(mut rng: Rng) -> Self {
        Self {
            b: Builder::new(),
            budget: rng.choice(BUDGETS).unwrap(),
            operands: Vec::new(),
            inputs: HashMap::new(),
            index_inputs: Vec::new(),
            states: Vec::new(),
            dims: Vec::new(),
            sizes: HashMap::new(),
            has_infinities: rng.u8(..6) == 0,
            has_nans: rng.u8(..6) == 0,
            has_awkward_floats: rng.u8(..6) == 0,
            is_direct: true,
            depth: 0,
            rng,
        }
    }

    /// Returns the last step's result.
    fn take_steps(&mut self, count: usize) -> Operand {
        let weighted = STEPS.iter().flat_map(|&(step, weight)| std::iter::repeat_n(step, weight));
        let (steps, mut taken): (Vec<_>, _) = (weighted.collect(), 0);
        while taken < count {
            let (step, x) = (self.pick(&steps), self.any_operand());
            taken += usize::from(step(self, x).and_then(|y| self.keep(y)).is_ok());
        }
        self.operands[self.operands.len() - 1]
    }

    /// Offers a value to later steps, if it is neither too large nor too vague.
    fn keep(&mut self, x: Operand) -> Result<()> {
        self.vouch_for(x)?;
        let room: usize = self.shape(x).iter().map(|dim| self.size(dim).max(1)).product();
        ensure!(room <= 2 * self.budget && self.rank(x) <= 6, "too large");
        self.operands.retain(|kept| kept.value != x.value || self.depth > 0);
        self.operands.push(x);
        Ok(())
    }

    /// The outputs are the last value, most that nothing reads, and a few others.
    fn finish(mut self) -> Case {
        let (graph, rng) = (self.b.finish(), &mut self.rng);
        let values = || self.operands.iter().map(|x| x.value);
        let is_wanted = |&value: &Value| {
            let is_unread = graph.users(value.node()).next().is_none();
            let is_state = self.states.iter().any(|&(_, next)| next == value);
            is_state
                || Some(value) == values().next_back()
                || rng.u8(..10) < if is_unread { 7 } else { 1 }
        };
        let outputs = values().filter(is_wanted).collect();
        let tolerance = |x: &Operand| (x.value, Tolerance::Absolute(x.accuracy.error));
        let tolerances = self.operands.iter().map(tolerance).collect();
        let [layouts, strides] = [3, 4].map(|odds| (rng.u8(..odds) == 0).then(|| rng.u64(..)));
        let (some, isas) = (rng.u64(..) & rng.u64(..), Vec::from_iter(host_isas()));
        Case {
            outputs,
            bad_index: rng.choice(self.index_inputs).map(|input| (input, rng.u64(..))),
            states: self.states,
            is_direct: self.is_direct,
            threads: rng.choice(THREADS).unwrap(),
            layouts,
            strides,
            pinned: rng.choice([0, 0, 0, 0, 0, 0, some, u64::MAX]).unwrap(),
            isas: Vec::from_iter(rng.choice(isas)),
            ..Case::new(graph, self.inputs, tolerances)
        }
    }

    fn one_in(&mut self, count: usize) -> bool {
        self.rng.usize(..count) == 0
    }

    fn pick<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())].clone()
    }

    /// What `dim` will be in the run.
    fn size(&self, dim: &Dim) -> usize {
        dim.evaluate(&|symbol| self.sizes.get(symbol).copied()).unwrap() as usize
    }

    fn count(&self, shape: &[Dim]) -> usize {
        shape.iter().map(|dim| self.size(dim)).product()
    }

    fn shape(&self, x: Operand) -> Vec<Dim> {
        self.b.shape(x.value)
    }

    fn rank(&self, x: Operand) -> usize {
        self.b.rank(x.value)
    }

    fn ty(&self, x: Operand) -> graphc::ScalarType {
        self.b.scalar_type(x.value)
    }

    /// An axis of `x`, most often the last, and its dimension.
    fn axis(&mut self, x: Operand) -> Result<(usize, Dim)> {
        let shape = self.shape(x);
        ensure!(!shape.is_empty(), "no axis");
        let axis = self.rng.usize(..=shape.len()).min(shape.len() - 1);
        Ok((axis, shape[axis].clone()))
    }
}

impl Operand {
    /// A value that holds only elements of this one.
    fn moved(self, value: Value) -> Self {
        Self { value, ..self }
    }
}
