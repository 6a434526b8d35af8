//! Steps that call the routines which no other step reaches. The interpreter calls the same ones,
//! so these test how operands and results get there and back. `routines` has the oracles.

use graphc::builder::MapFn;
use graphc::{Dim, ScalarType};
use graphc_ir::{Op, Result, Routine, ensure};

use super::{Accuracy, Generator, Operand, Step};

impl Generator {
    pub(super) fn call(&mut self, x: Operand) -> Result<Operand> {
        ensure!(self.rank(x) > 0, "no axis");
        let steps: [Step; 4] = [Self::unique, Self::suppress, Self::determinant, Self::fourier];
        self.pick(&steps)(self, x)
    }

    fn unique(&mut self, x: Operand) -> Result<Operand> {
        let (rows, sorted) = (self.as_rows(x)?, self.rng.bool());
        self.results(Routine::Unique { sorted }, &[rows])
    }

    fn suppress(&mut self, x: Operand) -> Result<Operand> {
        let (rows, ty) = (self.as_rows(x)?, ScalarType::F32);
        let scores = self.converted(rows, ty)?;
        let scores = scores.moved(self.b.unsqueeze(scores.value, &[0])?);
        let corners = self.fresh(ty, &[Dim::ONE, self.shape(rows)[1].clone(), 4.into()])?;
        let mut operands = vec![corners, scores];
        for (ty, number) in [(ScalarType::I64, 3.0), (ty, 0.25), (ty, 0.0)] {
            let value = self.scalar(ty, number.into())?;
            operands.push(Operand { value, accuracy: Accuracy::AWKWARD });
        }
        let most = self.rng.u32(1..5);
        self.results(Routine::SuppressOverlaps { most }, &operands)
    }

    fn determinant(&mut self, x: Operand) -> Result<Operand> {
        let (last, order) = (self.rank(x) - 1, self.any_dim(4));
        ensure!(self.size(&order) <= self.size(&self.shape(x)[last]), "too short");
        let starts = x.moved(self.b.slice(x.value, last, 0, &order)?);
        let matrices = self.spread(starts, &[order.clone(), order])?;
        self.results(Routine::Determinant, &[matrices])
    }

    fn fourier(&mut self, x: Operand) -> Result<Operand> {
        let (signal, inverse) = (self.spread(x, &[2.into()])?, self.rng.bool());
        self.results(Routine::Fourier { inverse }, &[signal])
    }

    fn as_rows(&mut self, x: Operand) -> Result<Operand> {
        let mut shape = self.shape(x);
        let width = shape.pop().unwrap();
        Ok(x.moved(self.b.reshape(x.value, &[shape.iter().product(), width])?))
    }

    /// `x` as `f64`, along a new last axis that a new array of this shape gives it.
    fn spread(&mut self, x: Operand, shape: &[Dim]) -> Result<Operand> {
        let x = self.converted(x, ScalarType::F64)?;
        let x = x.moved(self.b.unsqueeze(x.value, &[self.rank(x)])?);
        let other = self.fresh(ScalarType::F64, shape)?;
        self.combine(MapFn::Add, [x, other])
    }

    /// Keeps the routine's results, and returns the first.
    fn results(&mut self, routine: Routine, operands: &[Operand]) -> Result<Operand> {
        operands.iter().try_for_each(|&x| self.need_exact(x).and(self.vouch_for(x)))?;
        let operands: Vec<_> = operands.iter().map(|x| x.value).collect();
        let values = self.b.add_node(Op::Call(routine), &operands)?;
        for &value in &values[1..] {
            self.keep(self.computed(value, Accuracy::AWKWARD, 0))?;
        }
        Ok(self.computed(values[0], Accuracy::AWKWARD, 0))
    }
}
