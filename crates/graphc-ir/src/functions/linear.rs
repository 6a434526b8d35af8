//! Products of matrices.

use graphc_tensor::dim::List;

use crate::{Builder, Contraction, Result, Value, ensure};

impl Builder {
    /// NumPy's `a @ b`: leading axes broadcast, and a vector stands for a row or a column.
    pub fn matmul(&mut self, a: Value, b: Value) -> Result<Value> {
        let stretched = self.broadcast_in_mid_run(&[a, b], 2)?;
        let (a, b) = (stretched[0], stretched[1]);
        let shapes = [self.shape(a), self.shape(b)];
        ensure!(
            shapes.iter().all(|shape| !shape.is_empty()),
            "{} and {} can't be multiplied as matrices",
            List(&shapes[0]),
            List(&shapes[1])
        );
        let batches = shapes.each_ref().map(|shape| &shape[..shape.len().saturating_sub(2)]);
        let batch_rank = batches[0].len().max(batches[1].len());
        let [row, column, inner] = [0, 1, 2].map(|label| batch_rank + label);

        let (mut operands, mut labels) = ([a, b], [Vec::new(), Vec::new()]);
        for side in 0..2 {
            let (own, other) = (batches[side], batches[1 - side]);
            let mut repeated = Vec::new();
            for (axis, size) in own.iter().enumerate() {
                let facing = (other.len() + axis).checked_sub(own.len()).map(|at| &other[at]);
                if *size == 1 && facing.is_some_and(|facing| *facing != 1) {
                    repeated.push(axis);
                } else {
                    labels[side].push(batch_rank - own.len() + axis);
                }
            }
            operands[side] = self.squeeze(operands[side], &repeated)?;
        }
        let [mut left, mut right] = labels;
        let (row, column) =
            ((shapes[0].len() > 1).then_some(row), (shapes[1].len() > 1).then_some(column));
        left.extend(row.into_iter().chain([inner]));
        right.extend([inner].into_iter().chain(column));
        let output = (0..batch_rank).chain(row).chain(column).collect();
        self.contract(operands[0], operands[1], Contraction { left, right, output })
    }

    /// `x` times the transpose of the matrix `weights`, as a linear layer has it.
    pub fn project(&mut self, x: Value, weights: Value) -> Result<Value> {
        let inner = self.axis(x, -1)?;
        let (left, output) = ((0..=inner).collect(), (0..inner).chain([inner + 1]).collect());
        self.contract(x, weights, Contraction { left, right: vec![inner + 1, inner], output })
    }
}
