//! Interleaves independent chains of instructions.
//!
//! An exponential is a chain of some twenty instructions, each of which waits for the one before. A
//! CPU looks only a few dozen ahead, so it overlaps several such chains only if they alternate.

use std::collections::VecDeque;

use rustc_hash::FxHashSet;

use super::{Builder, Reg, Statement, Type};

/// A shorter chain overlaps with its neighbours as it is.
const SHORTEST_CHAIN: usize = 12;

/// This many chains keep two units busy, with the overlap that the CPU finds itself.
const MOST_CHAINS: usize = 4;

/// The registers that are left for constants and temporaries.
const SPARE_REGISTERS: usize = 3;

impl Builder {
    /// Interleaves the newest statements, which [lie](Builder::position) in chains that begin at
    /// `starts`. A chain may use an earlier one's registers, but nothing that it stores.
    pub(crate) fn interleave_chains(&mut self, starts: &[usize]) {
        let mut chains: Vec<_> = starts.iter().rev().map(|&at| self.take_statements(at)).collect();
        chains.reverse();
        let is_plain = |statement: &Statement| match statement {
            Statement::Set(reg, _) => !self.is_variable(*reg),
            other => matches!(other, Statement::Store { .. }),
        };
        let last = chains.last().filter(|last| last.len() >= SHORTEST_CHAIN);
        let together = match last.filter(|_| chains.iter().flatten().all(is_plain)) {
            Some(chain) => (self.machine.registers - SPARE_REGISTERS) / self.most_live(chain),
            None => 1,
        };
        let groups = chains.len().div_ceil(together.clamp(1, MOST_CHAINS));
        let size = chains.len().div_ceil(groups.max(1));
        for group in chains.chunks_mut(size.max(1)) {
            alternated(group).into_iter().for_each(|statement| self.statement(statement));
        }
    }

    /// The most vector registers that the chain's own values take at a time, at least one.
    fn most_live(&self, chain: &[Statement]) -> usize {
        let own: FxHashSet<_> = chain.iter().filter_map(result).collect();
        let (mut live, mut most) = (FxHashSet::default(), 1);
        for statement in chain.iter().rev() {
            result(statement).map(|reg| live.remove(&reg));
            statement.for_each_operand(|reg| {
                if own.contains(&reg) && self.ty(reg) != Type::INDEX {
                    live.insert(reg);
                }
            });
            most = most.max(live.len());
        }
        most
    }
}

/// Takes a statement from each chain in turn, unless it needs a result that is yet to come.
fn alternated(chains: &mut [Vec<Statement>]) -> Vec<Statement> {
    let mut pending: FxHashSet<_> = chains.iter().flatten().filter_map(result).collect();
    let mut chains: Vec<_> = chains.iter_mut().map(|x| VecDeque::from(std::mem::take(x))).collect();
    let mut all = Vec::new();
    while chains.iter().any(|chain| !chain.is_empty()) {
        for chain in &mut chains {
            let next = chain.pop_front_if(|statement| {
                let mut is_ready = true;
                statement.for_each_operand(|reg| is_ready &= !pending.contains(&reg));
                is_ready
            });
            next.as_ref().and_then(result).map(|reg| pending.remove(&reg));
            all.extend(next);
        }
    }
    all
}

fn result(statement: &Statement) -> Option<Reg> {
    if let Statement::Set(reg, _) = statement { Some(*reg) } else { None }
}
