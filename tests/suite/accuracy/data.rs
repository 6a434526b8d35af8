//! Real numbers of the kinds on which plain sums go wrong.

use fastrand::Rng;
use graphc::NDArray;

/// `count` numbers from one of several distributions.
pub fn reals(rng: &mut Rng, count: usize) -> Vec<f32> {
    let (kind, level) = (rng.u8(..6), rng.f32() + 0.1);
    let draw = |position| match kind {
        0 => rng.f32() - 0.5,
        1 => rng.f32(),
        // Far from zero.
        2 => 300.0 + rng.f32(),
        // Equal terms round the same way each time.
        3 => level,
        // After a large first term, each small one is lost in turn.
        4 => level * if position == 0 { 1e7 } else { 0.5 },
        _ => (rng.f32() - 0.5) * if rng.u16(..5000) == 0 { 1e6 } else { 1.0 },
    };
    (0..count).map(draw).collect()
}

/// A length of up to `most`, and for half of all seeds over half of that.
pub fn length(rng: &mut Rng, most: usize) -> usize {
    if rng.bool() { rng.usize(most / 2..=most) } else { (most as f64).powf(rng.f64()) as usize }
}

pub fn array(elements: &[f32], shape: &[usize]) -> NDArray {
    NDArray::from_elements(elements, shape).unwrap()
}
