//! Loads a model, compiles it, and runs it on an array from a file.
//!
//! `cargo run --release --example compile_and_run`

use std::path::Path;

use graphc::{CompileOptions, Model};

fn main() -> graphc::Result<()> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"));
    let program = Model::load(folder.join("cycle.graph"))?.compile(&CompileOptions::default())?;
    let main = program.function("main")?;
    println!("{}", main.descriptor());

    let sunspots = graphc::file::read_array(&folder.join("sunspots.npy"))?;
    let outputs = main.run([("series", sunspots.view())])?;
    println!("Sunspots peak every {} years.", outputs["years_per_cycle"].get::<f32>([])?);
    Ok(())
}
