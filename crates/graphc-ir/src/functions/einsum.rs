//! NumPy's `einsum`, as a chain of contractions.

use std::collections::BTreeMap;

use graphc_tensor::dim::List;
use graphc_tensor::{MAX_RANK, ScalarType};

use crate::{Builder, Combine, Contraction, Relation, Result, Value, ensure};

/// An array, with a label for each axis. A letter's label is its code. The axes that an ellipsis
/// stands for have the labels just below [`MAX_RANK`], aligned at the last.
type Term = (Value, Vec<usize>);

impl Builder {
    /// Einstein summation, as in `"bij,bjk->bik"`. Operands are multiplied from left to right.
    pub fn einsum(&mut self, equation: &str, operands: &[Value]) -> Result<Value> {
        let equation: String = equation.split_whitespace().collect();
        let (inputs, output) =
            equation.split_once("->").map_or((&*equation, None), |(a, b)| (a, Some(b)));
        let count = operands.len();
        ensure!(inputs.split(',').count() == count, "`{equation}` is not for {count} operands");
        let mut terms = Vec::new();
        for (text, &x) in inputs.split(',').zip(operands) {
            let letters = text.replacen("...", "", 1).len();
            let labels = labels(text, self.rank(x).saturating_sub(letters))?;
            ensure!(labels.len() == self.rank(x), "`{text}` doesn't fit {}", self.descriptor(x));
            terms.push((x, labels));
        }
        let output = output_labels(output, &terms)?;
        self.broadcast_labels_in_mid_run(&mut terms)?;
        let terms = terms.iter().map(|term| self.without_repeats(term, &terms));
        let mut terms = terms.collect::<Result<Vec<_>>>()?;
        while terms.len() > 1 {
            let (left, right) = (terms.remove(0), terms.remove(0));
            let later = terms.iter().flat_map(|(_, labels)| labels);
            let needed: Vec<_> = output.iter().chain(later).copied().collect();
            terms.insert(0, self.multiply(left, right, &needed)?);
        }
        let (x, labels) = self.sum_all_but(terms.remove(0), &output)?;
        let order = output.iter().filter_map(|label| labels.iter().position(|own| own == label));
        self.transpose(x, &order.collect::<Vec<_>>())
    }

    /// Gives the axes of each label their [joint size](Builder::joint_size), if they have one.
    fn broadcast_labels_in_mid_run(&mut self, terms: &mut [Term]) -> Result<()> {
        let mut places = BTreeMap::<usize, Vec<_>>::new();
        for (term, (_, labels)) in terms.iter().enumerate() {
            for (axis, &label) in labels.iter().enumerate() {
                places.entry(label).or_default().push((term, axis));
            }
        }
        for places in places.into_values() {
            let sizes = places.iter().map(|&(term, axis)| self.extent(terms[term].0, axis));
            let sizes = sizes.collect::<Result<Vec<_>>>()?;
            let Some(joint) = self.joint_size(&sizes) else { continue };
            let why = format!("the sizes {} of one label don't broadcast", List(&sizes));
            for (term, axis) in places {
                terms[term].0 = self.stretch(terms[term].0, axis, &joint, &why)?;
            }
        }
        Ok(())
    }

    /// Takes the diagonal where a label repeats, and drops the axes that broadcast.
    fn without_repeats(&mut self, term: &Term, all: &[Term]) -> Result<Term> {
        let (mut x, mut labels) = term.clone();
        for axis in (0..labels.len()).rev() {
            let label = labels[axis];
            let is_longer = |(other, labels): &Term| {
                labels.iter().zip(self.shape(*other)).any(|(&own, size)| own == label && size != 1)
            };
            if self.extent(x, axis)? == 1 && all.iter().any(is_longer) {
                x = self.squeeze(x, &[axis])?;
            } else if let Some(first) = labels[..axis].iter().position(|&own| own == label) {
                let sizes = [self.extent(x, first)?, self.extent(x, axis)?];
                let why = format!(
                    "{} has no diagonal along the axes {first} and {axis}",
                    self.descriptor(x)
                );
                self.require(sizes[0].clone(), Relation::Equal, sizes[1].clone(), &why)?;
                let (adjacent, steps) =
                    (self.move_axis(x, axis, first)?, self.iota(ScalarType::I32, &sizes[0])?);
                x = self.gather(adjacent, first, &[steps, steps])?;
            } else {
                continue;
            }
            labels.remove(axis);
        }
        Ok((x, labels))
    }

    fn multiply(&mut self, left: Term, right: Term, needed: &[usize]) -> Result<Term> {
        let (a, left) = self.sum_all_but(left, &[needed, &right.1].concat())?;
        let (b, right) = self.sum_all_but(right, &[needed, &left].concat())?;
        let mut output = Vec::new();
        for label in needed {
            if (left.contains(label) || right.contains(label)) && !output.contains(label) {
                output.push(*label);
            }
        }
        Ok((self.contract(a, b, Contraction { left, right, output: output.clone() })?, output))
    }

    fn sum_all_but(&mut self, (x, mut labels): Term, kept: &[usize]) -> Result<Term> {
        let axes: Vec<_> =
            (0..labels.len()).filter(|&axis| !kept.contains(&labels[axis])).collect();
        labels.retain(|label| kept.contains(label));
        let sums = if axes.is_empty() { x } else { self.reduce(Combine::Sum, x, &axes)? };
        Ok((self.squeeze(sums, &axes)?, labels))
    }
}

/// The labels of a term whose ellipsis, if it has one, stands for `hidden` axes.
fn labels(text: &str, hidden: usize) -> Result<Vec<usize>> {
    let (before, hidden, after) =
        text.split_once("...").map_or((text, 0, ""), |(a, b)| (a, hidden, b));
    let is_valid = before.bytes().chain(after.bytes()).all(|letter| letter.is_ascii_alphabetic());
    ensure!(is_valid, "`{text}` must be letters, and one `...` at most");
    let (before, after) = (before.bytes().map(usize::from), after.bytes().map(usize::from));
    Ok(before.chain(MAX_RANK - hidden..MAX_RANK).chain(after).collect())
}

/// Without a stated output, it has the ellipsis and then the letters that occur once, in order.
fn output_labels(text: Option<&str>, terms: &[Term]) -> Result<Vec<usize>> {
    let mut all: Vec<_> = terms.iter().flat_map(|(_, labels)| labels).copied().collect();
    all.sort_unstable();
    let runs = all.chunk_by(usize::eq);
    let Some(text) = text else {
        return Ok(runs
            .filter(|run| run.len() == 1 || run[0] < MAX_RANK)
            .map(|run| run[0])
            .collect());
    };
    let output = labels(text, runs.filter(|run| run[0] < MAX_RANK).count())?;
    let is_valid = |at: usize| all.contains(&output[at]) && !output[..at].contains(&output[at]);
    ensure!((0..output.len()).all(is_valid), "the output `{text}` repeats or invents a letter");
    Ok(output)
}
