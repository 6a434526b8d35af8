//! Names for long expressions, which keep sizes small however many steps lead to them.
//!
//! A *named size* is a [`Symbol`] that carries the expression that it stands for. The algebra takes
//! it for one more variable, so an expression stays short while the definitions behind it form a
//! graph that grows by a node at a time. Equal definitions give the same symbol.
//!
//! That graph may be as deep as a model is long, so nothing recurses into definitions. A pass that
//! looks behind the names of many expressions keeps one [`Substitution`], or one set of symbols that
//! it has seen, and so visits each definition once.

use rustc_hash::{FxHashMap, FxHashSet};

use super::checked::count_factors;
use super::division::greatest_common_divisor;
use super::{Atom, Dim, Symbol};

/// The most terms, atoms and levels of nesting in a size that stays without a name. The sizes of
/// ordinary networks have fewer, so their divisions cancel and their offsets are linear.
const MAX_TERMS: usize = 8;
const MAX_ATOMS: usize = 16;
const MAX_LEVELS: usize = 2;

/// The most atoms that a shape's sizes may multiply out to before all of them get names. Strides and
/// offsets are such products.
const MAX_SHAPE_FACTORS: usize = 256;

#[doc(hidden)]
impl Dim {
    /// The same value as a multiple of one symbol plus a constant. What divides every term stays
    /// outside the name, so that it can still be divided out.
    pub fn named_size(&self) -> Dim {
        let coefficients = self.terms().iter().map(|term| term.coefficient.checked_abs());
        let common = coefficients.fold(0, |all, x| greatest_common_divisor(all, x.unwrap_or(1)));
        let terms = self.terms().iter().map(|term| term.shrunk(common)).collect();
        Dim::from_terms(terms, 0).to_one_symbol() * common + self.constant
    }

    /// The same value as one symbol, or as a constant.
    pub fn to_one_symbol(&self) -> Dim {
        match self.as_atom() {
            Some(Atom::Symbol(_)) if self.constant == 0 => self.clone(),
            _ => Symbol::standing_for(self.clone()).into(),
        }
    }

    /// The same value, under a [name](Self::named_size) if the expression is long. Terms with a
    /// loop index in them stay outside the name.
    pub fn compact(&self) -> Dim {
        if !self.is_long() {
            return self.clone();
        }
        let (indexed, size) = self.partition(|term| Dim::from(term.clone()).has_index());
        if size.is_long() { indexed + size.named_size() } else { self.clone() }
    }

    fn is_long(&self) -> bool {
        self.terms().len() > MAX_TERMS || self.complexity() > MAX_ATOMS || self.depth() > MAX_LEVELS
    }

    pub(super) fn has_index(&self) -> bool {
        self.has_leaf(|leaf| leaf.as_index().is_some())
    }

    /// The symbols as they are written, each once: a named size stands for itself.
    pub fn leaves(&self) -> Vec<Symbol> {
        let (mut leaves, mut seen) = (Vec::new(), FxHashSet::default());
        self.for_each_atom(&mut |atom| match atom {
            Atom::Symbol(symbol) if seen.insert(symbol.clone()) => leaves.push(symbol.clone()),
            _ => {}
        });
        leaves
    }

    /// Whether a named size is among the [leaves](Self::leaves).
    pub fn has_named_size(&self) -> bool {
        self.has_leaf(|leaf| leaf.definition().is_some())
    }

    fn has_leaf(&self, is_wanted: impl Fn(&Symbol) -> bool) -> bool {
        let mut found = false;
        self.for_each_atom(&mut |atom| found |= matches!(atom, Atom::Symbol(x) if is_wanted(x)));
        found
    }

    /// The leaves and all symbols behind them, each once, and each after those of its definition.
    /// A symbol that `is_known` is left out, and its definition is not looked at.
    pub fn dependencies(&self, is_known: impl Fn(&Symbol) -> bool) -> Vec<Symbol> {
        let unopened = |dim: &Dim| dim.leaves().into_iter().rev().map(|leaf| (leaf, false));
        let (mut found, mut seen) = (Vec::new(), FxHashSet::default());
        let mut pending: Vec<_> = unopened(self).collect();
        while let Some((symbol, is_opened)) = pending.pop() {
            if is_opened {
                found.push(symbol);
            } else if !is_known(&symbol) && seen.insert(symbol.clone()) {
                pending.push((symbol.clone(), true));
                pending.extend(symbol.definition().into_iter().flat_map(unopened));
            }
        }
        found
    }

    /// Adds the [dependencies](Self::dependencies) to `symbols`, which holds those of its members.
    pub fn add_dependencies(&self, symbols: &mut FxHashSet<Symbol>) {
        symbols.extend(self.dependencies(|symbol| symbols.contains(symbol)));
    }

    /// Like [`Dim::evaluate`], where `named` keeps the values of named sizes from call to call.
    pub fn evaluate_remembering(
        &self,
        value_of: &impl Fn(&Symbol) -> Option<i64>,
        named: &mut FxHashMap<Symbol, i64>,
    ) -> Option<i64> {
        let evaluate = |dim: &Dim, named: &FxHashMap<Symbol, i64>| {
            dim.evaluate_leaves(&|leaf| match leaf.definition() {
                Some(_) => named.get(leaf).copied(),
                None => value_of(leaf),
            })
        };
        if self.has_named_size() {
            for symbol in self.dependencies(|symbol| named.contains_key(symbol)) {
                if let Some(definition) = symbol.definition() {
                    named.insert(symbol.clone(), evaluate(definition, named)?);
                }
            }
        }
        evaluate(self, named)
    }

    /// The expression with what `replacement` gives for each outermost atom that has no loop index
    /// in it. The extents of the indices are changed likewise.
    pub fn replace_sizes(&self, replacement: &impl Fn(&Dim) -> Dim) -> Dim {
        let replace = |atom: &Atom| {
            let whole = Dim::from(atom.clone());
            Some(match atom {
                _ if !whole.has_index() => replacement(&whole),
                Atom::Symbol(index) => index.replace_sizes(replacement).into(),
                Atom::Apply(operator, a, b) => {
                    operator.apply(&a.replace_sizes(replacement), &b.replace_sizes(replacement))
                }
            })
        };
        self.replace_atoms(replace).unwrap_or_else(|| self.clone())
    }
}

impl Symbol {
    /// A loop index with [`Dim::replace_sizes`] applied to its extent. Other symbols stay.
    #[doc(hidden)]
    pub fn replace_sizes(&self, replacement: &impl Fn(&Dim) -> Dim) -> Symbol {
        match self.as_index() {
            Some((id, extent)) => Symbol::index(id, extent.replace_sizes(replacement)),
            None => self.clone(),
        }
    }
}

/// The same shape with names for its long sizes, or for all if their product would be long.
#[doc(hidden)]
pub fn compact_shape(shape: &[Dim]) -> Vec<Dim> {
    let compact: Vec<_> = shape.iter().map(Dim::compact).collect();
    match count_factors(&compact) > MAX_SHAPE_FACTORS {
        true => compact.iter().map(Dim::named_size).collect(),
        false => compact,
    }
}

/// Replaces symbols in many expressions, also behind names.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct Substitution {
    replacements: FxHashMap<Symbol, Dim>,
    /// What each named size that has been met becomes, or `None` if it stays.
    named: FxHashMap<Symbol, Option<Dim>>,
}

impl Substitution {
    /// Puts each of these expressions in the place of its symbol.
    pub fn new(replacements: FxHashMap<Symbol, Dim>) -> Self {
        Self { replacements, named: FxHashMap::default() }
    }

    /// Adds a replacement, before any expression that depends on `symbol`, or changes one.
    pub fn insert(&mut self, symbol: Symbol, dim: Dim) {
        if self.replacements.insert(symbol, dim.clone()).is_some_and(|old| old != dim) {
            self.named.clear();
        }
    }

    /// `dim` with the replacements, simplified.
    pub fn apply(&mut self, dim: &Dim) -> Dim {
        substitute(dim, &|symbol| self.replacements.get(symbol).cloned(), &mut self.named)
    }
}

/// `named` is as in [`Substitution`].
pub(super) fn substitute(
    dim: &Dim,
    replacement: &impl Fn(&Symbol) -> Option<Dim>,
    named: &mut FxHashMap<Symbol, Option<Dim>>,
) -> Dim {
    let changed = |dim: &Dim, named: &FxHashMap<Symbol, Option<Dim>>| {
        dim.substituted(&|leaf| match leaf.definition() {
            Some(_) => named[leaf].clone(),
            None => replacement(leaf),
        })
    };
    if dim.has_named_size() {
        for symbol in dim.dependencies(|symbol| named.contains_key(symbol)) {
            if let Some(definition) = symbol.definition() {
                let new = changed(definition, named).filter(|new| new != definition);
                named.insert(symbol.clone(), new.as_ref().map(Dim::compact));
            }
        }
    }
    changed(dim, named).unwrap_or_else(|| dim.clone())
}
