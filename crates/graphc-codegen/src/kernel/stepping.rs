//! Gives the innermost loops pointers that step, in place of addresses that are computed from the counter.
//!
//! An AArch64 load adds a register or a constant to its base, but not both, and multiplies neither. So
//! without this, each load in a tile would have a multiplication of its own.

use rustc_hash::{FxHashMap, FxHashSet};

use super::{Address, Binary, Inst, Kernel, Reg, Statement, Type, Unary};

/// The registers of an address: its base, and its index if it has one.
type Sum = (Reg, Option<Reg>);

impl Kernel {
    /// The same kernel, with no multiplication for an address that is linear in an innermost counter.
    pub(crate) fn with_stepping_pointers(&self) -> Self {
        let mut kernel = self.clone();
        rewrite_loops(&mut kernel.body, &mut kernel.types);
        kernel
    }
}

fn rewrite_loops(statements: &mut Vec<Statement>, types: &mut Vec<Type>) {
    for mut statement in std::mem::take(statements) {
        match &mut statement {
            Statement::Loop { counter, start, body, .. } if !has_loop(body) => {
                statements.extend(Stepper::new(types, (*counter, *start), body).rewrite(body));
            }
            Statement::Loop { body, .. } | Statement::IfLess(_, _, body) => {
                rewrite_loops(body, types)
            }
            _ => {}
        }
        statements.push(statement);
    }
}

fn has_loop(statements: &[Statement]) -> bool {
    statements.iter().any(|statement| match statement {
        Statement::Loop { .. } => true,
        Statement::IfLess(_, _, body) => has_loop(body),
        _ => false,
    })
}

/// Calls `visit` on each statement of a loop's body, those under conditions too.
fn for_each(statements: &mut [Statement], visit: &mut impl FnMut(&mut Statement)) {
    for statement in statements {
        match statement {
            Statement::IfLess(_, _, body) => for_each(body, visit),
            _ => visit(statement),
        }
    }
}

fn for_each_address(statements: &mut [Statement], mut visit: impl FnMut(&mut Address)) {
    for_each(statements, &mut |statement| {
        if let Statement::Set(_, Inst::Load(_, address, _)) | Statement::Store { address, .. } =
            statement
            && address.index.is_none_or(|(_, scale)| scale == 1)
        {
            visit(address);
        }
    });
}

fn sum_of(address: &Address) -> Sum {
    (address.base, address.index.map(|(index, _)| index))
}

/// Rewrites one loop.
struct Stepper<'a> {
    types: &'a mut Vec<Type>,
    /// The registers that the loop sets.
    inside: FxHashSet<Reg>,
    /// For those that are linear in the counter: their values in the first two iterations.
    linear: FxHashMap<Reg, [Reg; 2]>,
    /// What runs before the loop, and at the end of each iteration.
    before: Vec<Statement>,
    advances: Vec<Statement>,
    /// The variable that has the value of each sum.
    variables: FxHashMap<Sum, Reg>,
    /// The step of the sums with these linear registers.
    steps: FxHashMap<[Option<Reg>; 2], Reg>,
}

impl<'a> Stepper<'a> {
    fn new(types: &'a mut Vec<Type>, (counter, start): (Reg, Reg), body: &mut [Statement]) -> Self {
        let mut inside = FxHashSet::from_iter([counter]);
        for_each(body, &mut |statement| {
            if let Statement::Set(reg, _) = statement {
                inside.insert(*reg);
            }
        });
        let (linear, before, advances, variables, steps) = Default::default();
        let mut stepper = Self { types, inside, linear, before, advances, variables, steps };
        let one = stepper.compute(Inst::Constant(1));
        let second = stepper.compute(Inst::Binary(Binary::Add, start, one));
        stepper.linear.insert(counter, [start, second]);
        body.iter().for_each(|statement| stepper.note_if_linear(statement));
        stepper
    }

    fn note_if_linear(&mut self, statement: &Statement) {
        let &Statement::Set(reg, Inst::Binary(op, a, b)) = statement else { return };
        let is_linear = match op {
            Binary::Add | Binary::Sub => true,
            Binary::Mul => !(self.inside.contains(&a) && self.inside.contains(&b)),
            _ => false,
        };
        if let (true, Some(a), Some(b)) = (is_linear, self.first_two(a), self.first_two(b))
            && self.types[reg.index()] == Type::INDEX
        {
            let values = [0, 1].map(|turn| self.compute(Inst::Binary(op, a[turn], b[turn])));
            self.linear.insert(reg, values);
        }
    }

    /// Returns what must run before the loop. Addresses with no offset share a stepping index, as the
    /// rows of a matrix with a symbolic width do, and each other gets a stepping pointer.
    fn rewrite(mut self, body: &mut Vec<Statement>) -> Vec<Statement> {
        let mut with_offsets = FxHashSet::default();
        for_each_address(body, |address| {
            with_offsets.extend((address.offset != 0).then(|| sum_of(address)))
        });
        for_each_address(body, |address| match sum_of(address) {
            sum @ (base, Some(index))
                if !self.inside.contains(&base) && !with_offsets.contains(&sum) =>
            {
                address.index = Some((self.variable((index, None)).unwrap_or(index), 1));
            }
            sum => {
                *address =
                    self.variable(sum).map_or(*address, |base| Address::at(base, address.offset))
            }
        });
        body.extend(self.advances);
        self.before
    }

    /// A variable that steps through the values of a sum, if that is linear and not constant.
    fn variable(&mut self, sum @ (base, index): Sum) -> Option<Reg> {
        if let Some(&known) = self.variables.get(&sum) {
            return Some(known);
        }
        let moving = [Some(base), index].map(|reg| reg.filter(|reg| self.inside.contains(reg)));
        let mut values = self.first_two(base).filter(|_| moving != [None; 2])?;
        if let Some(index) = index {
            let offsets = self.first_two(index)?;
            values = [0, 1]
                .map(|turn| self.compute(Inst::Binary(Binary::Add, values[turn], offsets[turn])));
        }
        let step = self.steps.get(&moving).copied();
        let step =
            step.unwrap_or_else(|| self.compute(Inst::Binary(Binary::Sub, values[1], values[0])));
        let variable = self.compute(Inst::Unary(Unary::Copy, values[0]));
        self.advances.push(Statement::Set(variable, Inst::Binary(Binary::Add, variable, step)));
        self.steps.insert(moving, step);
        self.variables.insert(sum, variable);
        Some(variable)
    }

    fn first_two(&self, reg: Reg) -> Option<[Reg; 2]> {
        if self.inside.contains(&reg) { self.linear.get(&reg).copied() } else { Some([reg; 2]) }
    }

    /// A new `INDEX`, which is set before the loop.
    fn compute(&mut self, inst: Inst) -> Reg {
        let reg = Reg(self.types.len() as u32);
        self.types.push(Type::INDEX);
        self.before.push(Statement::Set(reg, inst));
        reg
    }
}
