//! What an object's functions take, and where its plan finds that.

use graphc_runtime::{Formula, NamedSizes, Slot};
use graphc_tensor::{NDArrayDescriptor, Symbol};
use rustc_hash::FxHashSet;

/// A model's name for a thing is cut to this many characters in an identifier.
const LONGEST_NAME: usize = 48;

/// The arguments of an object's functions.
#[derive(Clone, Debug)]
pub struct Signature {
    /// A C identifier, with which the names of all functions start.
    pub prefix: String,
    /// The sizes that the caller chooses.
    pub dimensions: Vec<Dimension>,
    /// The inputs, the outputs and the states, in this order.
    pub arrays: Vec<Array>,
    /// The named sizes in the ports' formulas that the plan doesn't compute.
    pub sizes: NamedSizes,
    /// The number of slots, the plan's included.
    pub slot_count: usize,
}

/// A size that the caller chooses.
#[derive(Clone, Debug)]
pub struct Dimension {
    /// Its name and its bounds.
    pub symbol: Symbol,
    /// Where it goes.
    pub slot: Slot,
}

/// One of the caller's arrays.
#[derive(Clone, Debug)]
pub enum Array {
    /// It is read.
    Input(Port),
    /// It is written.
    Output(Port),
    /// It is read as the first, and after a run is overwritten with the second.
    State(Box<[Port; 2]>),
}

/// A row-major input or output of the plan.
#[derive(Clone, Debug)]
pub struct Port {
    /// The model's name for it.
    pub name: String,
    /// Its type and shape.
    pub descriptor: NDArrayDescriptor,
    /// Where its address goes.
    pub slot: Slot,
    /// As in [`Argument`](graphc_runtime::Argument).
    pub is_supplied: bool,
    /// The size of each axis.
    pub sizes: Vec<Formula>,
    /// The number of elements.
    pub count: Formula,
}

impl Array {
    /// The port that names it.
    pub(super) fn first(&self) -> &Port {
        match self {
            Self::Input(port) | Self::Output(port) => port,
            Self::State(ports) => &ports[0],
        }
    }

    /// What it holds after a run, if that writes it.
    pub(super) fn result(&self) -> Option<&Port> {
        match self {
            Self::Input(_) => None,
            Self::Output(port) => Some(port),
            Self::State(ports) => Some(&ports[1]),
        }
    }

    /// Whether its shape is known only after a run, which then reports it through one more argument.
    pub(super) fn reports_shape(&self) -> bool {
        self.result().is_some_and(|port| !port.is_supplied)
    }
}

impl Signature {
    /// The word for each dimension in identifiers.
    pub(super) fn dimension_words(&self) -> Vec<String> {
        words(self.dimensions.iter().map(|dimension| dimension.symbol.name()))
    }

    /// The same for each array.
    pub(super) fn array_words(&self) -> Vec<String> {
        words(self.arrays.iter().map(|array| array.first().name.as_str()))
    }

    /// The number of pointers that a run takes for its arrays and their shapes.
    pub(super) fn pointer_count(&self) -> usize {
        self.arrays.len() + self.arrays.iter().filter(|array| array.reports_shape()).count()
    }
}

/// A distinct word for each name: its runs of ASCII letters and digits, joined by underscores.
fn words<'a>(names: impl Iterator<Item = &'a str>) -> Vec<String> {
    let mut taken = FxHashSet::default();
    let word = |(position, name): (usize, &str)| {
        let name: String = name.chars().take(LONGEST_NAME).collect();
        let runs = name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|run| !run.is_empty());
        let mut word = runs.collect::<Vec<_>>().join("_");
        while word.is_empty() || !taken.insert(word.clone()) {
            word =
                if word.is_empty() { position.to_string() } else { format!("{word}_{position}") };
        }
        word
    };
    names.enumerate().map(word).collect()
}
