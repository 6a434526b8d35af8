//! Kernels for another kind of CPU than this one, to test that Cranelift can compile them.

use cranelift_codegen::isa;
use graphc_ir::{Error, Result};
use graphc_runtime::Catalog;
use graphc_schedule::Target;
use graphc_schedule::fused::Fused;

use crate::emit::cranelift;
use crate::library::Library;

/// The machine code of each distinct kernel, for a `triple` whose backend Cranelift is built with.
pub fn cross_compile(functions: &[Fused], target: Target, triple: &str) -> Result<Vec<Vec<u8>>> {
    let cpu = isa::lookup_by_name(triple).map_err(|why| Error::unsupported(why.to_string()))?;
    let mut library = Library::new(target, cranelift::backend(cpu)?);
    crate::plan(functions, &mut library, &Catalog::new());
    Ok(library.emit(1)?.into_iter().map(|kernel| kernel.bytes).collect())
}
