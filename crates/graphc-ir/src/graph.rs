//! Graphs, and how to read them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use graphc_tensor::{Dim, NDArrayDescriptor, ScalarType, Symbol};
use petgraph::graph::{DiGraph, NodeIndex};
use rustc_hash::FxHashSet;

use crate::{Constant, Op, ProductPlan, RandomKey, Requirement, Result, ensure};

/// A node of one [`Graph`]. Ids rise in the order in which nodes may run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct NodeId(u32);

impl NodeId {
    /// The node's position in its graph.
    pub fn index(self) -> usize {
        self.0 as usize
    }

    /// The node's result with this number.
    pub fn result(self, port: usize) -> Value {
        Value { node: self, port: port as u32 }
    }
}

/// An array in a graph: one result of one node.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Value {
    node: NodeId,
    port: u32,
}

impl Value {
    /// The node that yields the value.
    #[doc(hidden)]
    pub fn node(self) -> NodeId {
        self.node
    }

    /// Which of its node's results the value is.
    #[doc(hidden)]
    pub fn port(self) -> usize {
        self.port as usize
    }
}

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.port {
            0 => write!(f, "v{}", self.node.0),
            port => write!(f, "v{}_{port}", self.node.0),
        }
    }
}

/// One operation with its operands and its results' descriptors.
#[derive(Clone, Debug)]
pub struct Node {
    /// What it computes.
    pub op: Op,
    /// What it reads, all from earlier nodes.
    pub operands: Vec<Value>,
    /// What it yields.
    pub results: Vec<NDArrayDescriptor>,
    /// Where it comes from in the user's model, for messages.
    pub origin: Arc<str>,
    /// Whether the results follow from constants alone, so that they are computed only once.
    pub is_invariant: bool,
    /// How a product is computed, once the layout pass has decided that.
    pub plan: Option<ProductPlan>,
}

/// A value that the caller supplies.
#[derive(Clone, Debug)]
pub struct Input {
    /// The name, which is empty in a body.
    pub name: String,
    /// The result of an [`Op::Input`].
    pub value: Value,
}

/// A value that the caller receives.
#[derive(Clone, Debug)]
pub struct Output {
    /// The name, which is empty in a body.
    pub name: String,
    /// Any value of the graph.
    pub value: Value,
}

/// An input that an output replaces after each run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct State {
    /// A position in [`Graph::inputs`].
    pub input: usize,
    /// A position in [`Graph::outputs`].
    pub output: usize,
}

/// A function from arrays to arrays, as made by a [`Builder`](crate::Builder).
///
/// Nodes are only ever appended, so their order is topological, and each symbol that is bound in
/// mid-run is bound before any node uses it.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    /// An edge runs from each operand's node to its user.
    dag: DiGraph<Node, ()>,
    pub(crate) inputs: Vec<Input>,
    pub(crate) outputs: Vec<Output>,
    pub(crate) states: Vec<State>,
    pub(crate) requirements: Vec<Requirement>,
    pub(crate) names: BTreeMap<String, Value>,
}

/// Named functions, which may share weights.
#[derive(Clone, Debug, Default)]
pub struct Module {
    /// Each function's name and graph, in the order of the source.
    pub functions: Vec<(String, Graph)>,
}

impl Graph {
    /// The inputs, states included.
    pub fn inputs(&self) -> &[Input] {
        &self.inputs
    }

    /// The outputs, the next values of states included.
    pub fn outputs(&self) -> &[Output] {
        &self.outputs
    }

    /// The outputs that replace inputs.
    pub fn states(&self) -> &[State] {
        &self.states
    }

    /// Unties the states, which leaves their inputs and outputs as ordinary ones, and returns them.
    pub fn take_states(&mut self) -> Vec<State> {
        std::mem::take(&mut self.states)
    }

    /// The position among the inputs of the [`RandomKey`], if the graph draws random numbers.
    pub fn random_key(&self) -> Option<usize> {
        let position = self.inputs.iter().position(|input| input.name == RandomKey::NAME)?;
        let is_key = *self.descriptor(self.inputs[position].value) == RandomKey::descriptor()
            && self.states.iter().all(|state| state.input != position);
        is_key.then_some(position)
    }

    /// What must hold of the symbols whenever the graph runs.
    pub fn requirements(&self) -> &[Requirement] {
        &self.requirements
    }

    /// The values that have a name in the user's model.
    pub fn names(&self) -> &BTreeMap<String, Value> {
        &self.names
    }

    /// The number of nodes.
    pub fn node_count(&self) -> usize {
        self.dag.node_count()
    }

    /// Every node, in an order in which they may run.
    pub fn nodes(&self) -> impl DoubleEndedIterator<Item = (NodeId, &Node)> + ExactSizeIterator {
        let nodes = self.dag.raw_nodes().iter().enumerate();
        nodes.map(|(index, node)| (NodeId(index as u32), &node.weight))
    }

    /// The node with this id.
    pub fn node(&self, id: NodeId) -> &Node {
        &self.dag[NodeIndex::new(id.index())]
    }

    /// The nodes that read one of this node's results, once for each read, latest first.
    pub fn users(&self, id: NodeId) -> impl Iterator<Item = NodeId> {
        self.dag.neighbors(NodeIndex::new(id.index())).map(|user| NodeId(user.index() as u32))
    }

    /// The node that yields `value`.
    pub fn producer(&self, value: Value) -> &Node {
        self.node(value.node)
    }

    /// The type, shape and layout of `value`.
    pub fn descriptor(&self, value: Value) -> &NDArrayDescriptor {
        &self.producer(value).results[value.port()]
    }

    /// The shape of `value`.
    pub fn shape(&self, value: Value) -> &[Dim] {
        self.descriptor(value).shape()
    }

    /// The scalar type of `value`.
    pub fn scalar_type(&self, value: Value) -> ScalarType {
        self.descriptor(value).scalar_type()
    }

    /// The elements of `value`, if its node is a constant.
    pub fn constant(&self, value: Value) -> Option<&Constant> {
        match &self.producer(value).op {
            Op::Constant(constant) => Some(constant),
            _ => None,
        }
    }

    /// Whether `value` is one of the outputs.
    pub fn is_output(&self, value: Value) -> bool {
        self.outputs.iter().any(|output| output.value == value)
    }

    /// Makes `value`, which is of this graph, one more output.
    pub fn add_output(&mut self, name: &str, value: Value) {
        self.outputs.push(Output { name: name.into(), value });
    }

    /// Makes an output replace an input after each run. Both positions must exist.
    pub fn add_state(&mut self, state: State) -> Result<()> {
        let (input, output) = (&self.inputs[state.input], &self.outputs[state.output]);
        let (name, next) = (&input.name, &output.name);
        let shares = |other: &State| other.input == state.input || other.output == state.output;
        ensure!(!self.states.iter().any(shares), "`{name}` or `{next}` is part of a state already");
        let (now, then) = (self.descriptor(input.value), self.descriptor(output.value));
        let alike = (now.scalar_type(), now.rank()) == (then.scalar_type(), then.rank());
        ensure!(alike, "the state `{name}` is {now}, and can't become `{next}`, which is {then}");
        self.states.push(state);
        Ok(())
    }

    /// Whether each node, by [`NodeId::index`], is an input or matters to an output or a
    /// requirement.
    pub fn liveness(&self) -> Vec<bool> {
        let mut live = vec![false; self.node_count()];
        let roots = self.inputs.iter().map(|input| input.value);
        for value in roots.chain(self.outputs.iter().map(|output| output.value)) {
            live[value.node.index()] = true;
        }
        let mut needed = FxHashSet::default();
        self.collect_required_symbols(&mut needed);
        for (id, node) in self.nodes().rev() {
            live[id.index()] |= node.op.bound_symbols().into_iter().any(|s| needed.contains(s));
            if live[id.index()] {
                node.operands.iter().for_each(|operand| live[operand.node.index()] = true);
                node.collect_symbols(&mut needed);
            }
        }
        live
    }

    /// The symbols that some node of this graph binds in mid-run, not counting bodies.
    pub fn bound_symbols(&self) -> FxHashSet<&Symbol> {
        self.nodes().flat_map(|(_, node)| node.op.bound_symbols()).collect()
    }

    /// The symbols that the nodes bind or count iterations with, in bodies too.
    #[doc(hidden)]
    pub fn declared_symbols(&self) -> Vec<&Symbol> {
        let mut symbols = Vec::new();
        for (_, node) in self.nodes() {
            symbols.extend(node.op.bound_symbols());
            if let Op::Loop(repeat) = &node.op {
                symbols.push(&repeat.index);
            }
            symbols.extend(node.op.bodies().iter().flat_map(|body| body.declared_symbols()));
        }
        symbols
    }

    fn collect_required_symbols(&self, symbols: &mut FxHashSet<Symbol>) {
        let sides = self.requirements.iter().flat_map(|fact| [&fact.left, &fact.right]);
        sides.for_each(|side| side.add_dependencies(symbols));
    }

    pub(crate) fn holds(&self, value: Value) -> bool {
        let node = self.dag.node_weight(NodeIndex::new(value.node.index()));
        node.is_some_and(|node| value.port() < node.results.len())
    }

    pub(crate) fn descriptor_mut(&mut self, value: Value) -> &mut NDArrayDescriptor {
        &mut self.dag[NodeIndex::new(value.node.index())].results[value.port()]
    }

    pub(crate) fn set_plan(&mut self, id: NodeId, plan: ProductPlan) {
        self.dag[NodeIndex::new(id.index())].plan = Some(plan);
    }

    pub(crate) fn push(&mut self, node: Node) -> NodeId {
        let sources: Vec<_> = node.operands.iter().map(|value| value.node.index()).collect();
        let user = self.dag.add_node(node);
        for source in sources {
            self.dag.add_edge(NodeIndex::new(source), user, ());
        }
        NodeId(user.index() as u32)
    }

    /// Removes and returns the nodes from position `start` on.
    pub(crate) fn split_off(&mut self, start: usize) -> Vec<(NodeId, Node)> {
        let tail = (start..self.node_count()).rev().filter_map(|index| {
            Some((NodeId(index as u32), self.dag.remove_node(NodeIndex::new(index))?))
        });
        let mut tail: Vec<_> = tail.collect();
        tail.reverse();
        tail
    }
}

impl Node {
    /// Adds the symbols that the node and its bodies depend on.
    fn collect_symbols(&self, symbols: &mut FxHashSet<Symbol>) {
        self.op.symbolic_dims().iter().for_each(|dim| dim.add_dependencies(symbols));
        for body in self.op.bodies() {
            body.collect_required_symbols(symbols);
            body.nodes().for_each(|(_, node)| node.collect_symbols(symbols));
        }
    }
}
