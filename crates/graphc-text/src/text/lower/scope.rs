//! What names mean.
//!
//! An input and a dimension may share a name, as they can in an imported model. So arrays have a
//! namespace of their own, and the [`Context`] decides which is asked first.

use graphc_ir::{Value, ensure};
use rustc_hash::FxHashMap;

use super::item::Item;
use crate::text::error::{Fault, Result};
use crate::text::syntax::Name;

/// What an expression is expected to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Context {
    Array,
    Size,
    /// One of a few words, such as a scalar type, for which quotes are optional.
    Word,
}

#[derive(Clone, Default)]
struct Meanings {
    array: Option<Value>,
    other: Option<Item>,
    /// How many loops were open when the name was last assigned.
    loops: usize,
}

/// The names in one function's body.
#[derive(Default)]
pub struct Scope<'a> {
    /// The function's position among the definitions of its file.
    pub position: usize,
    /// Whether the body is being built for a call.
    pub is_inlined: bool,
    /// The next value of each state, in the order of the statements that give them.
    pub updates: Vec<(&'a Name, Value)>,
    names: FxHashMap<&'a str, Meanings>,
    /// For each open block, the meanings that it has hidden.
    hidden: Vec<Vec<(&'a str, Meanings)>>,
    loops: usize,
}

impl<'a> Scope<'a> {
    pub fn new(position: usize) -> Self {
        Self { position, ..Self::default() }
    }

    pub fn get(&self, name: &str, context: Context) -> Option<Item> {
        let meanings = self.names.get(name)?;
        let array = meanings.array.map(Item::Array);
        match context {
            Context::Array => array.or_else(|| meanings.other.clone()),
            _ => meanings.other.clone().or(array),
        }
    }

    pub fn has_size(&self, name: &str) -> bool {
        self.names.get(name).is_some_and(|meanings| meanings.other.is_some())
    }

    /// Gives `name` a meaning until the end of the block. An array hides no dimension.
    pub fn define(&mut self, name: &'a str, item: Item) {
        let meanings = self.names.entry(name).or_default();
        if let Some(hidden) = self.hidden.last_mut() {
            hidden.push((name, meanings.clone()));
        }
        meanings.loops = self.loops;
        match item {
            Item::Array(value) => meanings.array = Some(value),
            other => (meanings.array, meanings.other) = (None, Some(other)),
        }
    }

    /// Like [`Scope::define`], but refuses what looks like a change that outlasts an iteration.
    pub fn assign(&mut self, name: &'a Name, item: Item) -> Result<()> {
        check_assignable(name)?;
        let outer = self.names.get(&*name.text).filter(|old| old.loops < self.loops);
        ensure!(
            outer.is_none_or(|old| old.array.is_none() && old.other.is_none()),
            "{name} is from outside the loop; carry it with `with ({0} = {0})`, or use a new name",
            name.text
        );
        self.define(&name.text, item);
        Ok(())
    }

    pub fn is_in_block(&self) -> bool {
        !self.hidden.is_empty()
    }

    pub fn open(&mut self, is_loop: bool) {
        self.hidden.push(Vec::new());
        self.loops += usize::from(is_loop);
    }

    pub fn close(&mut self, is_loop: bool) {
        self.names.extend(self.hidden.pop().into_iter().flatten().rev());
        self.loops -= usize::from(is_loop);
    }
}

/// What a word such as `true` stands for.
pub fn literal(name: &Name) -> Option<Item> {
    match &*name.text {
        _ if name.is_quoted => None,
        "true" => Some(Item::Bool(true)),
        "false" => Some(Item::Bool(false)),
        "inf" => Some(Item::Number(f64::INFINITY.into())),
        "nan" => Some(Item::Number(f64::NAN.into())),
        _ => None,
    }
}

pub fn check_assignable(name: &Name) -> Result<()> {
    match literal(name) {
        Some(_) => Err(Fault::new(format!("as a name, {name} needs backticks")).at(name.span)),
        None => Ok(()),
    }
}
