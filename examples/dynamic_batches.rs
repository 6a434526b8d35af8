//! Runs batches of several sizes with one compilation, into outputs that the caller allocates.
//!
//! `cargo run --release --example dynamic_batches`

use graphc::{CompileOptions, Model, NDArray};

const LENGTHS: &str = "
    fn main(points: f32[batch, 2]) -> (length) { length = sqrt(sum(points * points, axes = 1)) }";

fn main() -> graphc::Result<()> {
    let options = CompileOptions::default().dim_bounds("batch", 1..=1024);
    let program = Model::parse(LENGTHS)?.compile(&options)?;
    let mut context = program.function("main")?.context()?;

    for batch in [1, 3, 6] {
        let shapes = context.set_batch_size(batch)?;
        let coordinates = (1..=batch).flat_map(|n| [3.0 * n as f32, 4.0 * n as f32]);
        let points = NDArray::from_elements(&coordinates.collect::<Vec<_>>(), [batch, 2])?;
        let mut length = NDArray::from_descriptor(&context.descriptor("length")?)?;
        context.run_into(&[points.view()], &mut [length.view_mut()])?;
        println!("{:?}: {length}", shapes[0]);
    }
    println!("compilations: {}", program.compilations());
    Ok(())
}
