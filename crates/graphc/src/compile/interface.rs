//! Where a plan finds its arguments, and the formulas for their sizes.

use std::collections::{BTreeMap, BTreeSet};

use graphc_ir::{Graph, RandomKey, Requirement};
use graphc_runtime::{Argument, Formula, NamedSizes, Plan, Slot, StateStorage};
use graphc_tensor::{Dim, MAX_ELEMENTS, NDArrayDescriptor, Symbol};
use serde::{Deserialize, Serialize};

use super::Key;
use crate::descriptor::{Parameter, plain_positions};
use crate::{Error, FunctionDescriptor, Result};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Interface {
    /// The inputs in the order of a call, and then the states.
    pub inputs: Vec<Port>,
    /// The outputs, and then the states' next values.
    pub outputs: Vec<Port>,
    /// For each state, how it is appended to, if it is.
    pub states: Vec<Option<StateStorage>>,
    /// Where the address of the run's [`RandomKey`] goes, if the plan draws random numbers.
    pub random_key: Option<Slot>,
    /// The dimensions along which states change their size.
    pub growing: Vec<Variable>,
    /// The named sizes in the ports' formulas. Those that depend on data are right after a run.
    pub sizes: NamedSizes,
    /// How many slots follow the plan's own: one for each symbol of the inputs that the plan has no
    /// use for, and one for each of `sizes`.
    pub extra_slots: usize,
    /// Whether the importer has guessed that runs only append to some states.
    pub guesses: bool,
}

/// An input or an output of a plan.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Port {
    pub name: String,
    pub descriptor: NDArrayDescriptor,
    pub slot: Slot,
    /// As [`Argument::is_supplied`].
    pub is_supplied: bool,
    /// Whether the shape is known only after a run.
    pub depends_on_data: bool,
    /// For each axis, the symbol that is its whole size, if one is.
    pub variables: Vec<Option<Variable>>,
    pub sizes: Vec<Formula>,
    pub strides: Vec<Formula>,
    /// The elements that the array spans.
    pub span: Formula,
}

/// A symbol's slot and bounds.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Variable {
    pub slot: Slot,
    pub least: i64,
    pub most: i64,
}

impl Variable {
    pub fn is_bounded(&self) -> bool {
        self.most < MAX_ELEMENTS
    }
}

impl Interface {
    /// `graph` still has the arguments' own scalar types.
    pub fn new(graph: &Graph, plan: &Plan, key: &Key) -> Result<Self> {
        let input_dims = graph.inputs().iter().flat_map(|input| graph.shape(input.value));
        let given: BTreeSet<_> = input_dims.flat_map(Dim::symbols).collect();
        let mut slots: BTreeMap<_, _> = plan.symbols.iter().cloned().collect();
        let mut extra_slots = (plan.slot_count..).map(Slot);
        for (symbol, slot) in given
            .iter()
            .filter(|x| !slots.contains_key(x))
            .zip(&mut extra_slots)
            .collect::<Vec<_>>()
        {
            slots.insert(symbol.clone(), slot);
        }
        let sizes = name_sizes(graph, plan, &mut slots, extra_slots);
        let extra_slots = slots.values().filter(|slot| slot.0 >= plan.slot_count).count();
        let port = |name: &str, value, argument: &Argument| {
            Port::new(name, graph.descriptor(value), argument, &slots, &given)
        };
        let input =
            |at: usize| port(&graph.inputs()[at].name, graph.inputs()[at].value, &plan.inputs[at]);
        let output = |at: usize| {
            port(&graph.outputs()[at].name, graph.outputs()[at].value, &plan.outputs[at])
        };

        let (mut inputs, mut outputs) = plain_positions(graph);
        inputs.sort_by_key(|&at| key.overridden.contains(&graph.inputs()[at].name));
        inputs.extend(graph.states().iter().map(|state| state.input));
        outputs.extend(graph.states().iter().map(|state| state.output));
        let storage = |input| plan.appended_states.iter().find(|x| x.input == input).cloned();
        let mut interface = Self {
            inputs: inputs.into_iter().map(input).collect::<Result<_>>()?,
            outputs: outputs.into_iter().map(output).collect::<Result<_>>()?,
            states: graph.states().iter().map(|state| storage(state.input)).collect(),
            random_key: graph.random_key().map(|at| key_slot(&plan.inputs[at])).transpose()?,
            growing: Vec::new(),
            sizes,
            extra_slots,
            guesses: graph.requirements().iter().any(|x| x.message.ends_with(Requirement::GUESS)),
        };
        interface.growing = interface.growing_variables();
        Ok(interface)
    }

    #[inline]
    pub fn input_count(&self) -> usize {
        self.inputs.len() - self.states.len()
    }

    #[inline]
    pub fn output_count(&self) -> usize {
        self.outputs.len() - self.states.len()
    }

    /// The positions of a state among the inputs and among the outputs.
    #[inline]
    pub fn state_positions(&self, state: usize) -> (usize, usize) {
        (self.input_count() + state, self.output_count() + state)
    }

    /// Whether all the memory that states will need can be set aside in advance.
    pub fn has_bounded_states(&self) -> bool {
        self.growing.iter().all(Variable::is_bounded)
            && self.outputs[self.output_count()..].iter().all(|next| !next.depends_on_data)
    }

    /// `declared`, with the shapes and the layouts that the passes have settled on.
    pub fn describe(&self, declared: &FunctionDescriptor) -> FunctionDescriptor {
        let parameters = |ports: &[Port]| {
            ports.iter().map(|port| Parameter::new(&port.name, &port.descriptor)).collect()
        };
        let (inputs, states) = self.inputs.split_at(self.input_count());
        FunctionDescriptor {
            inputs: parameters(inputs),
            outputs: parameters(&self.outputs[..self.output_count()]),
            states: parameters(states),
            ..declared.clone()
        }
    }

    fn growing_variables(&self) -> Vec<Variable> {
        let states = self.inputs[self.input_count()..].iter();
        let axes = states
            .zip(&self.outputs[self.output_count()..])
            .flat_map(|(now, next)| now.variables.iter().zip(now.sizes.iter().zip(&next.sizes)));
        axes.filter_map(|(variable, (now, next))| variable.filter(|_| now != next)).collect()
    }
}

/// The key is given as it is, so no product may have chosen another layout for it.
fn key_slot(key: &Argument) -> Result<Slot> {
    let refusal =
        || Error::Unsupported(format!("`{}` can't be {}", RandomKey::NAME, key.descriptor));
    (key.descriptor == RandomKey::descriptor()).then_some(key.slot).ok_or_else(refusal)
}

/// Gives a slot to each named size of the outputs whose symbols have slots.
fn name_sizes(
    graph: &Graph,
    plan: &Plan,
    slots: &mut BTreeMap<Symbol, Slot>,
    mut unused: impl Iterator<Item = Slot>,
) -> NamedSizes {
    let declared = graph.outputs().iter().flat_map(|output| graph.shape(output.value));
    let stored = plan.outputs.iter().flat_map(|output| output.descriptor.shape());
    let mut sizes = NamedSizes::default();
    for dim in declared.chain(stored) {
        for symbol in dim.dependencies(|symbol| slots.contains_key(symbol)) {
            let has_slots = |dim: &&Dim| dim.leaves().iter().all(|leaf| slots.contains_key(leaf));
            if let Some(definition) = symbol.definition().filter(has_slots)
                && let Some(slot) = unused.next()
            {
                sizes.0.push((slot, Formula::new(definition, &mut |leaf| slots[leaf])));
                slots.insert(symbol, slot);
            }
        }
    }
    sizes
}

impl Port {
    /// The size of this many of its elements.
    pub fn bytes(&self, elements: usize) -> usize {
        self.descriptor.scalar_type().byte_count(elements).unwrap_or(usize::MAX)
    }

    fn new(
        name: &str,
        declared: &NDArrayDescriptor,
        argument: &Argument,
        slots: &BTreeMap<Symbol, Slot>,
        given: &BTreeSet<Symbol>,
    ) -> Result<Self> {
        let (scalar_type, stored) = (declared.scalar_type(), &argument.descriptor);
        // Kernels see elements that are narrower than a byte as one vector of bytes.
        let descriptor = match scalar_type.bits() < 8 {
            true => NDArrayDescriptor::new(scalar_type, declared.shape()),
            false => {
                NDArrayDescriptor::new(scalar_type, stored.shape()).with_layout(stored.layout())
            }
        };
        let symbols: Vec<_> = descriptor.shape().iter().flat_map(Dim::symbols).collect();
        if let Some(lost) = symbols.iter().find(|symbol| !slots.contains_key(symbol)) {
            let cause = format!("`{name}` is {descriptor}, and a run does not report `{lost}`");
            return Err(Error::Unsupported(cause));
        }
        let formula = |dim: &Dim| Formula::new(dim, &mut |symbol| slots[symbol]);
        let variable = |symbol: &Symbol| {
            let (least, most) = symbol.bounds();
            Variable { slot: slots[symbol], least, most }
        };
        let (strides, span) = descriptor.layout().strides(descriptor.shape());
        Ok(Self {
            name: name.into(),
            slot: argument.slot,
            is_supplied: argument.is_supplied,
            depends_on_data: symbols.iter().any(|symbol| !given.contains(symbol)),
            variables: descriptor.shape().iter().map(|dim| dim.as_symbol().map(variable)).collect(),
            sizes: descriptor.shape().iter().map(formula).collect(),
            strides: strides.iter().map(formula).collect(),
            span: formula(&span),
            descriptor,
        })
    }
}
