//! Finds the states to which a run only appends.

use graphc_tensor::Dim;

use crate::{Graph, Node, Op, State, Value};

/// A state whose next value is the old one with more appended, or the end of that.
#[derive(Clone, Copy, Debug)]
pub struct Append {
    /// The state.
    pub state: State,
    /// The concatenation, which is built in the state's own storage.
    pub joined: Value,
    /// The axis of the concatenation.
    pub axis: usize,
}

impl Graph {
    /// The states that can be updated by writing only their new part.
    pub fn appends(&self) -> Vec<Append> {
        self.states().iter().filter_map(|&state| self.append(state)).collect()
    }

    fn append(&self, state: State) -> Option<Append> {
        let next = self.outputs()[state.output].value;
        let (joined, cut_axis) = match self.producer(next) {
            node @ Node { op: Op::Slice { axis, start, step: 1, count }, .. } => {
                let whole = node.operands[0];
                (start + count == self.shape(whole)[*axis]).then_some((whole, Some(*axis)))?
            }
            _ => (next, None),
        };
        let node = self.producer(joined);
        let Op::Concat(axis) = node.op else { return None };
        let extends_state = node.operands[0] == self.inputs()[state.input].value;
        // The caller makes room before the run, so no size may depend on data.
        let given = || self.inputs().iter().flat_map(|input| self.shape(input.value));
        let mut symbols =
            [joined, next].into_iter().flat_map(|x| self.shape(x)).flat_map(Dim::symbols);
        let is_known = symbols.all(|symbol| given().any(|dim| dim.mentions(&symbol)));
        (extends_state && is_known && cut_axis.is_none_or(|cut| cut == axis)).then_some(Append {
            state,
            joined,
            axis,
        })
    }
}
