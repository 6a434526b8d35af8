//! Rules for the nodes that run other graphs.

use graphc_tensor::{Dim, MAX_ELEMENTS, ScalarType};

use super::{Descriptor, Inference, scalar_of};
use crate::{Error, Graph, If, Join, Loop, Result, ensure};

impl Inference<'_> {
    pub(super) fn choice(&mut self, choice: &If) -> Result<Vec<Descriptor>> {
        let [first, second] = &choice.branches;
        let split = 1 + first.inputs().len();
        ensure!(self.operands.len() >= split, "if needs a condition and its branches' inputs");
        scalar_of(self.operands[0], ScalarType::Bool, "a condition")?;
        let yes = self.call(first, &self.operands[1..split])?;
        let no = self.call(second, &self.operands[split..])?;
        ensure!(yes.len() == no.len(), "the branches give {} and {} results", yes.len(), no.len());
        let local = [first.bound_symbols(), second.bound_symbols()];
        let mut results = Vec::new();
        for (output, (yes, no)) in yes.iter().zip(&no).enumerate() {
            let message = || format!("one branch gives {yes}, and the other {no}");
            let alike = (yes.scalar_type(), yes.rank()) == (no.scalar_type(), no.rank());
            ensure!(alike, "{}", message());
            let mut shape = Vec::new();
            for (axis, (a, b)) in yes.shape().iter().zip(no.shape()).enumerate() {
                match choice.joins.iter().find(|join| (join.output, join.axis) == (output, axis)) {
                    Some(Join { symbol, .. }) => {
                        let (least, most) = symbol.bounds();
                        let holds = |size: &Dim| {
                            let (low, high) = size.bounds();
                            least <= low.max(0) && high.min(MAX_ELEMENTS) <= most
                        };
                        let fits = holds(a) && holds(b);
                        ensure!(fits, "{}: {symbol} may leave {least} to {most}", message());
                        shape.push(symbol.into());
                    }
                    None => {
                        let escapes = a.symbols().iter().any(|symbol| local[0].contains(symbol));
                        ensure!(a == b && !escapes, "{}", message());
                        shape.push(a.clone());
                    }
                }
            }
            results.push(Descriptor::new(yes.scalar_type(), shape));
        }
        let exists = |output: usize, axis| results.get(output).is_some_and(|x| axis < x.rank());
        let joins_exist = choice.joins.iter().all(|join| exists(join.output, join.axis));
        ensure!(joins_exist, "a joined size is of no result");
        Ok(results)
    }

    pub(super) fn repeat(&mut self, repeat: &Loop) -> Result<Vec<Descriptor>> {
        let mut outputs = self.call(&repeat.body, self.operands)?;
        if repeat.exit.is_some() {
            let go_on = outputs.pop().ok_or_else(|| Error::invalid("the loop has no condition"))?;
            scalar_of(go_on, ScalarType::Bool, "a condition")?;
        }
        let carried = repeat.carried;
        ensure!(carried <= outputs.len().min(self.operands.len()), "a carried value is missing");
        self.sizes(std::slice::from_ref(&repeat.limit))?;
        let most = Dim::from(repeat.index.bounds().1.saturating_add(1));
        ensure!(repeat.index.bounds().0 <= 0, "a loop's index starts at 0");
        self.at_most(&repeat.limit, &most, || format!("a loop can run at most {most} times"))?;

        let mut local = repeat.body.bound_symbols();
        local.insert(&repeat.index);
        let trips = repeat.exit.as_ref().map_or(repeat.limit.clone(), Dim::from);
        let mut results = Vec::new();
        for (position, output) in outputs.into_iter().enumerate() {
            if output.shape().iter().flat_map(Dim::symbols).any(|symbol| local.contains(&symbol)) {
                let message = format!("the shape {output} may change from iteration to iteration");
                return Err(Error::unsupported(message));
            }
            results.push(match self.operands.get(position).filter(|_| position < carried) {
                Some(first) => {
                    self.same_array(first, output, "a carried value and its successor")?
                }
                None => {
                    let shape = [&trips].into_iter().chain(output.shape());
                    Descriptor::new(output.scalar_type(), shape)
                }
            });
        }
        Ok(results)
    }

    /// The outputs of `body`, which must take these arguments.
    fn call<'g>(
        &mut self,
        body: &'g Graph,
        arguments: &[&Descriptor],
    ) -> Result<Vec<&'g Descriptor>> {
        let (taken, given) = (body.inputs().len(), arguments.len());
        ensure!(taken == given, "a body takes {taken} inputs, and is given {given}");
        for (input, argument) in body.inputs().iter().zip(arguments) {
            self.same_array(body.descriptor(input.value), argument, "an input and its argument")?;
        }
        Ok(body.outputs().iter().map(|output| body.descriptor(output.value)).collect())
    }
}
