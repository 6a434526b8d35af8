//! Builds what is known of the inputs' sizes into the graph.

use std::collections::BTreeMap;

use graphc_ir::{Builder, Error, Graph, Relation, Requirement, Result, ensure, rewrite};
use graphc_tensor::{Dim, Symbol};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::prune::prune;

/// How often equalities are applied, as applying some can bring out others. Those that remain are
/// still checked before each run.
const MAX_ROUNDS: usize = 8;

/// Puts `dims` in place of the inputs' symbols of those names, unifies the input symbols that must
/// equal each other or a number, and infers every shape again.
///
/// A replacement must lie within its symbol's bounds, except that a symbol of the same name only
/// narrows them. A name that no input has is ignored.
pub fn shapes(graph: &Graph, dims: &BTreeMap<String, Dim>) -> Result<Graph> {
    let mut graph = substitute(graph, pins(graph, dims)?)?;
    for _ in 0..MAX_ROUNDS {
        let equal = equalities(&graph);
        if equal.is_empty() {
            break;
        }
        graph = substitute(&graph, equal)?;
    }
    check_inputs_give_their_symbols(&graph)?;
    prune(graph)
}

fn substitute(graph: &Graph, dims: FxHashMap<Symbol, Dim>) -> Result<Graph> {
    rewrite(graph, Builder::folding(), dims, &mut ())
}

fn input_dims(graph: &Graph) -> impl Iterator<Item = &Dim> {
    graph.inputs().iter().flat_map(|input| graph.shape(input.value))
}

fn pins(graph: &Graph, dims: &BTreeMap<String, Dim>) -> Result<FxHashMap<Symbol, Dim>> {
    let mut pins = FxHashMap::default();
    for symbol in input_dims(graph).flat_map(Dim::symbols) {
        let (name, (least, most)) = (symbol.name(), symbol.bounds());
        let Some(given) = dims.get(name) else { continue };
        let (low, high) = given.bounds();
        let replacement = match given.as_symbol().filter(|given| given.name() == name) {
            Some(given) => narrowed(&symbol, given.bounds()).map(Dim::from),
            None => (least <= low && high <= most).then(|| given.clone()),
        };
        let replacement = replacement.ok_or_else(|| {
            let wanted =
                if low == high { low.to_string() } else { format!("from {low} to {high}") };
            Error::invalid(format!(
                "`{name}` must be from {least} to {most}, and can't be {wanted}"
            ))
        })?;
        pins.insert(symbol, replacement);
    }
    Ok(pins)
}

/// The symbol with its bounds cut down to lie within others, unless nothing is left.
fn narrowed(symbol: &Symbol, (low, high): (i64, i64)) -> Option<Symbol> {
    let (least, most) = (symbol.bounds().0.max(low), symbol.bounds().1.min(high));
    (least <= most).then(|| Symbol::bounded(symbol.name(), least, most))
}

/// What takes the place of each input symbol that a requirement equates with another or a number.
fn equalities(graph: &Graph) -> FxHashMap<Symbol, Dim> {
    let mut classes = Classes::of(input_dims(graph).filter_map(Dim::as_symbol));
    for fact in graph.requirements().iter().filter(|fact| fact.relation == Relation::Equal) {
        // Multiples count too: a reshape asks that `4 * n == 4 * m`.
        let difference = &fact.left - &fact.right;
        if difference.has_named_size() {
            continue;
        }
        match &difference.symbols()[..] {
            [a] => {
                if let Some(root) = root(&difference, a) {
                    classes.confine(a, (root, root));
                } else if let Some(most) = ceiling(fact, a) {
                    classes.confine(a, (i64::MIN, most));
                }
            }
            [a, b] => {
                let scale = difference.slope(a).filter(|scale| scale.as_constant().is_some());
                if scale.is_some_and(|scale| difference == (Dim::from(a) - b) * scale) {
                    classes.join(a, b);
                }
            }
            _ => {}
        }
    }
    classes.replacements()
}

/// The value of `symbol` at which a linear expression of it alone is zero.
fn root(linear: &Dim, symbol: &Symbol) -> Option<i64> {
    let (slope, offset) = (linear.slope(symbol)?.as_constant()?, linear.offset());
    (offset.checked_rem(slope)? == 0).then(|| (offset / slope).checked_neg())?
}

/// The `c` of `symbol == min(symbol, c)`, which a slice of a table of positions asks for. As a bound
/// of the symbol, it makes both sides the same.
fn ceiling(fact: &Requirement, symbol: &Symbol) -> Option<i64> {
    let (plain, most) = (Dim::from(symbol), fact.left.bounds().1.min(fact.right.bounds().1));
    let sides = [&fact.left, &fact.right];
    let is_cut = most < symbol.bounds().1 && sides.contains(&&plain.lesser(most));
    (is_cut && sides.contains(&&plain)).then_some(most)
}

/// Sets of symbols that are equal. What would contradict a set's bounds is left out, for its
/// requirement to report.
struct Classes {
    positions: FxHashMap<Symbol, usize>,
    /// For each position, that of an earlier member of its set, or its own.
    parents: Vec<usize>,
    /// At a set's first position, the symbol that stands for it.
    leaders: Vec<Symbol>,
}

impl Classes {
    fn of<'a>(symbols: impl Iterator<Item = &'a Symbol>) -> Self {
        let mut seen = FxHashSet::default();
        let leaders: Vec<_> = symbols.filter(|&symbol| seen.insert(symbol)).cloned().collect();
        let positions = leaders.iter().cloned().zip(0..).collect();
        Self { positions, parents: (0..leaders.len()).collect(), leaders }
    }

    fn find(&mut self, symbol: &Symbol) -> Option<usize> {
        let mut position = *self.positions.get(symbol)?;
        while self.parents[position] != position {
            self.parents[position] = self.parents[self.parents[position]];
            position = self.parents[position];
        }
        Some(position)
    }

    fn confine(&mut self, symbol: &Symbol, bounds: (i64, i64)) {
        if let Some(class) = self.find(symbol)
            && let Some(confined) = narrowed(&self.leaders[class], bounds)
        {
            self.leaders[class] = confined;
        }
    }

    fn join(&mut self, a: &Symbol, b: &Symbol) {
        let (Some(a), Some(b)) = (self.find(a), self.find(b)) else { return };
        let (first, second) = (a.min(b), a.max(b));
        if let Some(joint) = narrowed(&self.leaders[first], self.leaders[second].bounds()) {
            self.leaders[first] = joint;
            self.parents[second] = first;
        }
    }

    fn replacements(mut self) -> FxHashMap<Symbol, Dim> {
        let symbols: Vec<_> = self.positions.keys().cloned().collect();
        let replaced = symbols.into_iter().filter_map(|symbol| {
            let class = self.find(&symbol)?;
            (self.leaders[class] != symbol).then(|| (symbol, Dim::from(&self.leaders[class])))
        });
        replaced.collect()
    }
}

/// A run reads each symbol off an axis whose size is that symbol and nothing more.
fn check_inputs_give_their_symbols(graph: &Graph) -> Result<()> {
    let given: FxHashSet<_> = input_dims(graph).filter_map(Dim::as_symbol).collect();
    for dim in input_dims(graph) {
        for symbol in dim.symbols() {
            ensure!(
                given.contains(&symbol),
                "an input has the size {dim}, and none has just `{}`: pin that dimension",
                symbol.name()
            );
        }
    }
    Ok(())
}
