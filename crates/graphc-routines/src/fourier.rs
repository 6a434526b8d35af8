//! The fast Fourier transform, of any length.

use rustfft::num_complex::Complex;
use rustfft::{FftDirection, FftPlannerScalar};

use crate::Operand;
use crate::operand::write_doubles;

pub(crate) fn transform(signal: &Operand, inverse: bool, result: &mut [u8]) {
    let length = signal.size_from_end(1);
    if signal.count() == 0 {
        return;
    }
    let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
    let plan = FftPlannerScalar::new().plan_fft(length, direction);
    let mut row = vec![Complex::ZERO; length];
    let mut scratch = vec![Complex::ZERO; plan.get_inplace_scratch_len()];
    for (which, result) in result.chunks_mut(length * size_of::<Complex<f64>>()).enumerate() {
        for (position, element) in (which * length..).zip(&mut row) {
            *element = Complex::new(signal.double(2 * position), signal.double(2 * position + 1));
        }
        plan.process_with_scratch(&mut row, &mut scratch);
        write_doubles(result, row.iter().flat_map(|element| [element.re, element.im]));
    }
}
