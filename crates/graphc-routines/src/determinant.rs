//! Determinants, by Gaussian elimination with partial pivoting.

use crate::Operand;
use crate::operand::write_doubles;

pub(crate) fn determinants(matrices: &Operand, results: &mut [u8]) {
    let order = matrices.size_from_end(0);
    let (count, area) = (results.len() / size_of::<f64>(), order * order);
    let read = |which: usize| (0..area).map(|at| matrices.double(which * area + at)).collect();
    write_doubles(results, (0..count).map(|which| determinant(read(which), order)));
}

fn determinant(mut matrix: Vec<f64>, order: usize) -> f64 {
    let mut product = 1.0;
    for step in 0..order {
        let magnitude = |row: &usize| matrix[row * order + step].abs();
        let best =
            (step..order).max_by(|a, b| magnitude(a).total_cmp(&magnitude(b))).unwrap_or(step);
        if best != step {
            (0..order).for_each(|column| matrix.swap(best * order + column, step * order + column));
            product = -product;
        }
        let (pivot_row, below) = matrix[step * order..].split_at_mut(order);
        let pivot = pivot_row[step];
        if pivot == 0.0 {
            return 0.0;
        }
        product *= pivot;
        for row in below.chunks_mut(order) {
            let factor = row[step] / pivot;
            row.iter_mut().zip(&*pivot_row).for_each(|(own, above)| *own -= factor * above);
        }
    }
    product
}

#[cfg(test)]
mod tests {
    use super::determinant;

    #[test]
    fn pivots_change_the_sign_and_a_singular_matrix_gives_zero() {
        assert_eq!(determinant(vec![0.0, 2.0, 3.0, 1.0], 2), -6.0);
        assert_eq!(determinant(vec![1.0, 2.0, 2.0, 4.0], 2), 0.0);
        assert_eq!(determinant(vec![], 0), 1.0);
    }
}
