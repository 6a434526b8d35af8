//! What the CPU that we run on can do.

use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use graphc_ir::{Error, Isa, Result};

use crate::emit::cranelift;

/// Whether this machine runs code for `isa`. The wide emitter uses the System V convention, so on
/// Windows there is only [`Isa::Portable`].
pub fn supports(isa: Isa) -> bool {
    #[cfg(all(target_arch = "x86_64", not(windows)))]
    {
        use std::arch::is_x86_feature_detected as has;
        match isa {
            Isa::Avx2 => return has!("avx2") && has!("fma"),
            Isa::Avx512 => return supports(Isa::Avx2) && has!("avx512f") && has!("avx512dq"),
            _ => {}
        }
    }
    isa == Isa::Portable
}

/// The fastest instructions that this machine runs.
pub fn native_isa() -> Isa {
    [Isa::Avx512, Isa::Avx2].into_iter().find(|&isa| supports(isa)).unwrap_or(Isa::Portable)
}

/// A text that is equal on two machines only if each runs the other's code.
pub fn host_features() -> String {
    let flags = host().map(|backend| backend.isa_flags()).unwrap_or_default();
    let present = flags.iter().filter(|flag| flag.as_bool() == Some(true)).map(|flag| flag.name);
    let platform = [std::env::consts::ARCH, std::env::consts::OS];
    format!(
        "{:?} {}",
        native_isa(),
        platform.into_iter().chain(present).collect::<Vec<_>>().join(" ")
    )
}

/// Cranelift's backend for this machine.
pub(crate) fn host() -> Result<OwnedTargetIsa> {
    cranelift::backend(cranelift_native::builder().map_err(Error::unsupported)?)
}

/// Whether `fma` is one instruction. Where it is not, Cranelift calls a library for each lane.
pub(crate) fn has_fma(backend: &dyn TargetIsa) -> bool {
    backend.has_native_fma()
}
