//! Chooses the variant that suits a call, and keeps it bound.

use std::sync::Arc;

use graphc_ir::Guard;

use super::binding::{Arguments, Binding};
use crate::compile::{Key, Variant};
use crate::{Error, FunctionDescriptor, Program, Result};

pub(super) struct Selector {
    pub program: Program,
    pub function: usize,
    /// The last binding that succeeded.
    pub binding: Option<Binding>,
}

impl Selector {
    pub fn new(program: Program, function: usize) -> Self {
        Self { program, function, binding: None }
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
    /// Shapes that break what a symbolic graph assumed may be right all the same, as when a
    /// dimension turns out to be a broadcast 1. They get a variant of their own.
    pub fn select(&mut self, overridden: &[String], arguments: Arguments) -> Result<Option<Guard>> {
        let key = Key { overridden: overridden.into(), ..Key::default() };
        let variant = match self.find(key, arguments)? {
            Ok(variant) => variant,
            Err(guard) => return Ok(Some(guard)),
        };
        let refusal = match self.bind(&variant, arguments) {
            Ok(()) => return Ok(None),
            Err(refusal) => refusal,
        };
        let (mut key, shapes) = (variant.key.clone(), Guard { shapes: true, ..Guard::default() });
        if !self.program.shared.has_variants || !self.answer(&mut key, &shapes, arguments)? {
            return Err(refusal);
        }
        match self.find(key, arguments) {
            Ok(Ok(pinned)) => self.bind(&pinned, arguments).map(|()| None),
            Ok(Err(guard)) => Ok(Some(guard)),
            Err(Error::Invalid(_)) => Err(refusal),
            Err(error) => Err(error),
        }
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
