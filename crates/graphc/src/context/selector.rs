//! Chooses the variant that suits a call, and keeps it bound.

use std::sync::Arc;

use graphc_ir::{Guard, Requirement};
use graphc_runtime::Step;

use super::binding::{Arguments, Binding};
use crate::compile::{Key, Variant, firm_shapes};
use crate::fit::contradicted;
use crate::{Error, FunctionDescriptor, Program, Result};

pub(super) struct Selector {
    pub program: Program,
    pub function: usize,
    /// The last binding that succeeded.
    pub binding: Option<Binding>,
    /// Whether a run has shown that the importer's guess about the states is wrong for this caller.
    pub is_cautious: bool,
}

impl Selector {
    pub fn new(program: Program, function: usize) -> Self {
        Self { program, function, binding: None, is_cautious: false }
    }

    #[inline]
    pub fn descriptor(&self) -> &FunctionDescriptor {
        &self.program.functions()[self.function]
    }

    /// What the function accepts, which may be more than its general variant does.
    pub fn declared(&self) -> &FunctionDescriptor {
        &self.program.shared.declarations[self.function].descriptor
    }

    /// Binds a variant to the arguments, or returns the guard that they can't answer.
    ///
    /// In an imported model a dimension's name is a hint. Arguments that contradict it get a variant
    /// in which each axis of that name has its own size, if the graph allows their shapes.
    pub fn select(&mut self, overridden: &[String], arguments: Arguments) -> Result<Option<Guard>> {
        let is_cautious = self.is_cautious;
        let key = || Key { overridden: overridden.into(), is_cautious, ..Key::default() };
        let refusal = match self.select_from(key(), arguments) {
            Err(refusal) if self.program.shared.has_variants => refusal,
            outcome => return outcome,
        };
        let given = self.declared().given(overridden).zip((0..).map(arguments));
        let key = Key { split: contradicted(&firm_shapes(&given.collect::<Vec<_>>())), ..key() };
        let pinned = || {
            let mut pinned = key.clone();
            self.answer(&mut pinned, &all_shapes(), arguments).map(|_| pinned)
        };
        if key.split.is_empty() || !self.program.is_worth_compiling(&key, pinned) {
            return Err(refusal);
        }
        self.select_from(key, arguments).map_err(|error| match error {
            Error::Invalid(_)
            | Error::Requirement(_)
            | Error::Clash { .. }
            | Error::WrongSize { .. } => refusal,
            other => other,
        })
    }

    /// Shapes that break what a symbolic graph assumed may be right all the same, as when a
    /// dimension turns out to be a broadcast 1. They get a variant of their own.
    fn select_from(&mut self, key: Key, arguments: Arguments) -> Result<Option<Guard>> {
        let variant = match self.find(key, arguments)? {
            Ok(variant) => variant,
            Err(guard) => return Ok(Some(guard)),
        };
        let refusal = match self.bind(&variant, arguments) {
            Ok(()) => return Ok(None),
            Err(refusal) => refusal,
        };
        let mut key = variant.key.clone();
        if !self.program.shared.has_variants || !self.answer(&mut key, &all_shapes(), arguments)? {
            return Err(refusal);
        }
        match self.find(key, arguments) {
            Ok(Ok(pinned)) => self.bind(&pinned, arguments).map(|()| None),
            Ok(Err(guard)) => Ok(Some(guard)),
            Err(Error::Invalid(_)) => Err(refusal),
            Err(error) => Err(error),
        }
    }

    /// After a run has failed with `error`, binds the variant for just these shapes if that may
    /// succeed, and says whether it did. What a branch or a loop assumes of the inputs' shapes is
    /// checked only when it runs. A variant that guessed how its states grow gives way to one that
    /// doesn't.
    #[cold]
    pub fn recover(&mut self, error: &Error, arguments: Arguments) -> bool {
        let Some(Binding { variant, .. }) = &self.binding else { return false };
        let is_about_states = match error {
            Error::Run(message) => message.contains(Requirement::GUESS),
            Error::WrongSize { is_next_state, .. } => *is_next_state,
            other => matches!(other, Error::WrongResultShape { .. }),
        };
        if variant.interface.guesses && self.program.shared.has_variants && is_about_states {
            let key = Key { is_cautious: true, ..variant.key.clone() };
            self.is_cautious = matches!(self.select_from(key, arguments), Ok(None));
            return self.is_cautious;
        }
        let Error::Run(message) = error else { return false };
        let is_cause = |step: &Step| matches!(step, Step::Check(check) if check.follows_from_shapes && message.starts_with(&check.message));
        if !self.program.shared.has_variants || !variant.plan().steps.iter().any(is_cause) {
            return false;
        }
        let mut key = variant.key.clone();
        self.answer(&mut key, &all_shapes(), arguments).is_ok_and(|is_new| is_new)
            && matches!(self.select_from(key, arguments), Ok(None))
    }

    /// Follows guards from `key` to a variant.
    fn find(&self, mut key: Key, arguments: Arguments) -> Result<Result<Arc<Variant>, Guard>> {
        let general = self.program.shared.general.get(self.function);
        if let Some(general) = general.filter(|general| general.key == key) {
            return Ok(Ok(general.clone()));
        }
        loop {
            match self.program.variant(&key)? {
                Err(guard) if self.answer(&mut key, &guard, arguments)? => {}
                outcome => return Ok(outcome),
            }
        }
    }

    fn answer(&self, key: &mut Key, guard: &Guard, arguments: Arguments) -> Result<bool> {
        let overridden = key.overridden.clone();
        let given = self.declared().given(&overridden).zip((0..).map(arguments));
        key.answer(guard, &given.collect::<Vec<_>>())
    }

    fn bind(&mut self, variant: &Arc<Variant>, arguments: Arguments) -> Result<()> {
        match &mut self.binding {
            Some(binding) if Arc::ptr_eq(&binding.variant, variant) => binding.bind(arguments),
            other => {
                let mut binding = Binding::new(variant.clone(), &self.program.pool);
                binding.bind(arguments)?;
                *other = Some(binding);
                Ok(())
            }
        }
    }
}

/// The guard that asks for the shapes of all arguments.
fn all_shapes() -> Guard {
    Guard { shapes: true, ..Guard::default() }
}
