//! A graph with its inputs, and the check that every way to compile it agrees with the interpreter.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::io::{Write, stderr};
use std::sync::LazyLock;

use fastrand::Rng;
use graphc::builder::Constant;
use graphc::{
    Builder, CompileOptions, Dim, InterleaveLayout, Isa, Layout, Model, NDArrayDescriptor,
    Precision, Symbol, Value,
};
use graphc_ir::{Graph, Node, interpret};

use super::compare::{Tolerance, compare};
use super::data::array;
use super::guarded::Edge;
use super::run::Trial;

/// The instruction sets that this machine runs. The first call names the others as skipped.
pub fn host_isas() -> impl Iterator<Item = Isa> {
    static SUPPORTED: LazyLock<Vec<Isa>> = LazyLock::new(|| {
        let all = [Isa::Avx512, Isa::Avx2, Isa::Portable].into_iter();
        let (supported, others): (Vec<_>, Vec<_>) = all.partition(|isa| isa.is_supported());
        others.iter().for_each(|isa| say_skipped(&format!("every run of {isa:?} code")));
        supported
    });
    SUPPORTED.iter().copied()
}

/// Says that this CPU can't run `what`. The harness would hide a passing test's `eprintln!`.
#[expect(clippy::explicit_write)]
pub fn say_skipped(what: &str) {
    writeln!(stderr(), "skipped on this CPU: {what}").unwrap();
}

/// The part of `graph` that leads from `inputs` to `outputs`.
#[derive(Clone)]
pub struct Case {
    pub graph: Graph,
    /// The elements of each input. An inner value that is listed here becomes an input too.
    pub inputs: HashMap<Value, Constant>,
    pub outputs: Vec<Value>,
    /// Inputs, each with the value that replaces it. They are states where that is an output.
    pub states: Vec<(Value, Value)>,
    /// The values that can serve as outputs, in order.
    pub tolerances: Vec<(Value, Tolerance)>,
    pub isas: Vec<Isa>,
    pub precision: Precision,
    /// Whether no convolution may take Winograd's form, which rounds whole numbers too.
    pub is_direct: bool,
    /// The threads of the run that must give the bits that one thread gives.
    pub threads: usize,
    /// The seed for the arguments' layouts. Without one they are row-major.
    pub layouts: Option<u64>,
    /// The seed for the arrays' strides. Without one they are those that need no copy.
    pub strides: Option<u64>,
    /// The inputs whose shapes are pinned at compile time, as a bit for each position up to 64.
    pub pinned: u64,
    /// An input that holds only indices, and the seed for the one that a last run puts out of range.
    pub bad_index: Option<(Value, u64)>,
}

impl Case {
    /// A case for every instruction set, whose outputs are all the values with a tolerance.
    pub fn new(
        graph: Graph,
        inputs: HashMap<Value, Constant>,
        tolerances: Vec<(Value, Tolerance)>,
    ) -> Self {
        Self {
            graph,
            inputs,
            outputs: tolerances.iter().map(|x| x.0).collect(),
            states: Vec::new(),
            tolerances,
            isas: host_isas().collect(),
            precision: Precision::F32,
            is_direct: true,
            threads: 3,
            layouts: None,
            strides: None,
            pinned: 0,
            bad_index: None,
        }
    }

    /// The outputs by the interpreter.
    pub fn expected(&self) -> graphc_ir::Result<Vec<Constant>> {
        let (builder, inputs) = self.build()?;
        interpret(builder.graph(), &inputs)
    }

    /// Compares the compiled results with the [`expected`](Self::expected).
    pub fn check(&self, expected: &[Constant]) -> Result<(), String> {
        let check = |&isa| self.check_on(isa, expected).map_err(|why| format!("{isa:?}: {why}"));
        self.isas.iter().try_for_each(check)
    }

    fn check_on(&self, isa: Isa, expected: &[Constant]) -> Result<(), Box<dyn Error>> {
        let (builder, inputs) = self.build()?;
        let options = self.options(builder.graph(), &inputs).isa(isa).threads(1);
        let graph = builder.graph().clone();
        let program = Model::from_builders([("main", builder)])?.compile(&options)?;
        let trial = Trial { graph: &graph, inputs: &inputs, expected, strides: self.strides };
        let alone = trial.run(&program, Edge::End, 1)?;
        let shared = trial.run(&program.with_threads(self.threads), Edge::Start, 2)?;
        for (at, &output) in self.outputs.iter().enumerate() {
            let name = &graph.outputs()[at].name;
            let (_, tolerance) = self.tolerances.iter().find(|x| x.0 == output).unwrap();
            compare(&alone[at], &expected[at], *tolerance)
                .map_err(|why| format!("{name} {why}"))?;
            if shared[at].data()[..] != alone[at].data()[..] {
                return Err(format!("{name} differs in a run on {} threads", self.threads).into());
            }
        }
        let Some(spoiled) = self.with_bad_index() else { return Ok(()) };
        let inputs = &spoiled.build()?.1;
        match (Trial { inputs, ..trial }).run(&program, Edge::End, 1) {
            Ok(outputs)
                if outputs.iter().zip(&alone).all(|(a, b)| a.data()[..] == b.data()[..]) =>
            {
                Ok(())
            }
            Ok(_) => Err("an index out of range has changed a result".into()),
            Err(error) if error.to_string().contains("out of range") => Ok(()),
            Err(error) => Err(error),
        }
    }

    fn with_bad_index(&self) -> Option<Self> {
        let (input, seed) = self.bad_index?;
        let (indices, mut rng) = (&self.inputs[&input], Rng::with_seed(seed));
        let mut numbers: Vec<_> = indices.numbers().collect();
        *rng.choice(&mut numbers)? = rng.choice([1 << 30, -1 << 30])?.into();
        let (mut numbers, mut case) = (numbers.into_iter(), self.clone());
        let sizes = indices.shape().dimensions();
        case.inputs.insert(input, array(indices.scalar_type(), sizes, || numbers.next().unwrap()));
        Some(case)
    }

    pub fn options(&self, graph: &Graph, inputs: &[Constant]) -> CompileOptions {
        let mut options = CompileOptions::default()
            .precision(self.precision)
            .row_major_inputs(true)
            .direct_convolutions(self.is_direct);
        let states: Vec<_> = graph.states().iter().map(|state| state.input).collect();
        let is_pinned = |at: &usize| self.pinned >> (at % 64) & 1 == 1 && !states.contains(at);
        for at in (0..inputs.len()).filter(is_pinned) {
            options = options.shape(&graph.inputs()[at].name, inputs[at].shape().clone());
        }
        let Some(mut rng) = self.layouts.map(Rng::with_seed) else { return options };
        options = options.row_major_inputs(rng.bool()).preferred_output_layouts(rng.bool());
        let inputs = graph.inputs().iter().map(|input| (&input.name, input.value));
        for (name, value) in inputs.chain(graph.outputs().iter().map(|x| (&x.name, x.value))) {
            let is_state = states.iter().any(|&at| graph.inputs()[at].name == *name);
            if rng.bool() && !is_state && graph.scalar_type(value).bits() >= 8 {
                options = options.layout(name, random_layout(&mut rng, graph.shape(value).len()));
            }
        }
        options
    }

    /// A graph of only the nodes that the outputs need, and its inputs.
    pub fn build(&self) -> graphc_ir::Result<(Builder, Vec<Constant>)> {
        let (mut b, mut copies, mut inputs) = (Builder::new(), HashMap::new(), Vec::new());
        let live = self.live_nodes();
        for (id, node) in self.graph.nodes().filter(|(id, _)| live[id.index()]) {
            let results = match self.inputs.get(&id.result(0)) {
                Some(array) => {
                    let name = format!("x{}", inputs.len());
                    inputs.push(array.clone());
                    vec![b.input(&name, node.results[0].clone())?]
                }
                None => {
                    let operands: Vec<_> = node.operands.iter().map(|x| copies[x]).collect();
                    b.add_node(node.op.clone(), &operands)?
                }
            };
            copies.extend((0..).map(|port| id.result(port)).zip(results));
        }
        for (at, output) in self.outputs.iter().enumerate() {
            let state = self.states.iter().find(|(_, next)| next == output);
            match state.and_then(|(state, _)| copies.get(state)) {
                Some(&state) => b.update(state, copies[output])?,
                None => b.output(&format!("y{at}"), copies[output])?,
            }
        }
        Ok((b, inputs))
    }

    /// Whether each node leads to an output, or gives a needed symbol its value.
    pub fn live_nodes(&self) -> Vec<bool> {
        let mut live = vec![false; self.graph.node_count()];
        self.outputs.iter().for_each(|output| live[output.node().index()] = true);
        let (mut needed, mut given) = (HashSet::new(), HashSet::new());
        for (id, node) in self.graph.nodes().rev() {
            let is_input = self.inputs.contains_key(&id.result(0));
            let gives: Vec<_> = match is_input {
                true => node.results[0].shape().iter().filter_map(Dim::as_symbol).collect(),
                false => node.op.bound_symbols(),
            };
            live[id.index()] |= gives.iter().any(|&x| needed.contains(x) && !given.contains(x));
            if live[id.index()] {
                given.extend(gives);
                collect_symbols(node, &mut needed);
                let operands = node.operands.iter().filter(|_| !is_input);
                operands.for_each(|operand| live[operand.node().index()] = true);
            }
        }
        live
    }
}

fn collect_symbols(node: &Node, symbols: &mut HashSet<Symbol>) {
    symbols.extend(node.results.iter().flat_map(NDArrayDescriptor::shape).flat_map(Dim::symbols));
    symbols.extend(node.op.symbolic_dims().iter().flat_map(Dim::symbols));
    let inner = node.op.bodies().iter().flat_map(|body| body.nodes());
    inner.for_each(|(_, node)| collect_symbols(node, symbols));
}

pub fn random_layout(rng: &mut Rng, rank: usize) -> Layout {
    let mut layout = Layout::row_major(rank);
    rng.shuffle(&mut layout.order);
    if rank > 0 && rng.u8(..3) == 0 {
        let factor = rng.choice([2, 3, 4, 8, 16, 32]).unwrap();
        layout.interleave = Some(InterleaveLayout { dimension: rng.usize(..rank), factor });
    }
    layout
}
