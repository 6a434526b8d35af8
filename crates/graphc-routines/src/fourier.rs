//! The fast Fourier transform, of any length.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, PoisonError};

use rustfft::num_complex::Complex;
use rustfft::{Fft, FftDirection, FftPlannerScalar};

use crate::Operand;
use crate::operand::write_doubles;

/// How many plans are kept. A model has a few lengths, each in up to two directions.
const KEPT_PLANS: usize = 8;

/// A plan's tables take some tens of bytes for each element, so a longer one is not kept.
const LONGEST_KEPT: usize = 1 << 14;

/// The oldest comes first.
static PLANS: Mutex<VecDeque<Arc<dyn Fft<f64>>>> = Mutex::new(VecDeque::new());

pub(crate) fn transform(signal: &Operand, inverse: bool, result: &mut [u8]) {
    let length = signal.size_from_end(1);
    if signal.count() == 0 {
        return;
    }
    let direction = if inverse { FftDirection::Inverse } else { FftDirection::Forward };
    let plan = plan(length, direction);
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

/// Planning takes as long as several transforms, and a stream asks for one transform in each call.
fn plan(length: usize, direction: FftDirection) -> Arc<dyn Fft<f64>> {
    let plans = || PLANS.lock().unwrap_or_else(PoisonError::into_inner);
    let suits =
        |plan: &&Arc<dyn Fft<f64>>| plan.len() == length && plan.fft_direction() == direction;
    if let Some(kept) = plans().iter().find(suits) {
        return kept.clone();
    }
    let plan = FftPlannerScalar::new().plan_fft(length, direction);
    if length <= LONGEST_KEPT {
        let mut plans = plans();
        if plans.len() == KEPT_PLANS {
            plans.pop_front();
        }
        plans.push_back(plan.clone());
    }
    plan
}
