//! Runs a model that thinks in planes on a window of an RGBA image, with no repacking.
//!
//! `cargo run --release --example strided_buffers`

use graphc::{CompileOptions, InterleaveLayout, Layout, Model, NDArray, NDArrayView, StridedShape};

const GREY: &str = "
    fn main(rgb: f32[3, height, width]) -> (grey) {
      grey = 0.299 * rgb[0] + 0.587 * rgb[1] + 0.114 * rgb[2]
    }";

fn main() -> graphc::Result<()> {
    // Three channels in blocks of four are RGBA pixels, of which the model ignores the A.
    let rgba = InterleaveLayout { dimension: 0, factor: 4 };
    let layout = Layout { order: vec![0, 1, 2], interleave: Some(rgba) };
    let options = CompileOptions::default().layout("rgb", layout);
    let main = Model::parse(GREY)?.compile(&options)?.function("main")?;

    let pixels: Vec<f32> =
        [[1.0, 0.0, 0.0, 1.0], [0.0, 1.0, 0.0, 1.0], [0.0, 0.0, 1.0, 1.0]].repeat(2).concat();
    let strides = main.fill_strides("rgb", [3, 2, 3])?;
    let shape = StridedShape::new([3, 2, 3], &strides).with_interleave(rgba);
    let image = NDArrayView::from_slice(&pixels, shape)?;
    let outputs = main.run([("rgb", image.view())])?;
    println!("in place, with the strides {strides:?}:\n{:.3}", outputs["grey"]);

    // Any other layout costs one copy: here two columns go into the middle of a larger canvas.
    let mut canvas = NDArray::full(0.0_f32, [2, 4])?;
    main.run_with([("rgb", image.slice(2, 1..3)?)], [("grey", canvas.view_mut().slice(1, 1..3)?)])?;
    println!("a window, into a canvas:\n{canvas:.3}");
    Ok(())
}
