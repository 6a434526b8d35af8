//! Runs a model that `build.rs` has compiled, with no library and no JIT.

#[allow(dead_code)]
mod layer {
    include!(concat!(env!("OUT_DIR"), "/layer.rs"));
}

/// A piece of a workspace, which must be aligned so.
#[derive(Clone)]
#[repr(align(64))]
struct Line(#[expect(dead_code)] [u8; 64]);

fn main() -> Result<(), &'static str> {
    let (x, weights, mut bias, mut y) = ([1.0; 64], [0.5; 64 * 80], [0.0; 80], [0.0; 80]);
    bias[7] = 79f32.ln();
    // SAFETY: it only asks the CPU.
    if unsafe { layer::layer_is_supported() } == 0 {
        return Err("this CPU lacks the model's instructions");
    }
    // SAFETY: the CPU suits, and the arrays have the shapes that the declarations give for one row.
    let status = unsafe {
        let mut workspace = vec![Line([0; 64]); layer::layer_workspace_size(1).div_ceil(64)];
        let (x, weights, bias) = (x.as_ptr(), weights.as_ptr(), bias.as_ptr());
        layer::layer_run(1, x, weights, bias, y.as_mut_ptr(), workspace.as_mut_ptr().cast())
    };
    if status != 0 {
        return Err(layer::STATUSES[status as usize]);
    }
    println!("class 7 has a probability of {:.2}", y[7]);
    Ok(())
}
