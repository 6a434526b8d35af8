//! Compiles the model for the crate's target. The compiler runs here, and is not linked.

use std::error::Error;
use std::path::PathBuf;
use std::{env, fs};

use graphc::{CompileOptions, Model};

const MODEL: &str = "../layer.graph";

fn main() -> Result<(), Box<dyn Error>> {
    let options = CompileOptions::default().target(&env::var("TARGET")?);
    let object = Model::load(MODEL)?.compile_object("layer", &options)?;

    let folder = PathBuf::from(env::var("OUT_DIR")?);
    object.save(folder.join("layer.o"))?;
    fs::write(folder.join("layer.rs"), object.rust_declarations())?;
    println!("cargo::rustc-link-arg={}", folder.join("layer.o").display());
    println!("cargo::rerun-if-changed={MODEL}");
    Ok(())
}
