//! What the CPU that we run on can do.

use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use graphc_ir::{Error, Result};
use graphc_schedule::{Isa, Target};

use crate::emit::cranelift;

/// Whether this machine runs code for `isa`. The x86 emitter uses the System V convention, so on
/// Windows there is only [`Isa::Portable`].
pub fn supports(isa: Isa) -> bool {
    #[cfg(all(target_arch = "x86_64", not(windows)))]
    {
        use std::arch::is_x86_feature_detected as has;
        match isa {
            Isa::Avx2 => return has!("avx2") && has!("fma") && has!("f16c"),
            Isa::Avx512 => {
                return supports(Isa::Avx2)
                    && has!("avx512f")
                    && has!("avx512bw")
                    && has!("avx512dq");
            }
            _ => {}
        }
    }
    isa == Isa::Portable
}

/// The fastest instructions that this machine runs.
pub fn native_isa() -> Isa {
    [Isa::Avx512, Isa::Avx2].into_iter().find(|&isa| supports(isa)).unwrap_or(Isa::Portable)
}

/// This machine as a target for `isa`. Products are rounded to `bf16` only if that is allowed and
/// the CPU is quicker for it.
pub fn host_target(isa: Isa, is_bf16_allowed: bool) -> Target {
    #[cfg(target_arch = "x86_64")]
    let (vnni, bf16) =
        (is_x86_feature_detected!("avx512vnni"), is_x86_feature_detected!("avx512bf16"));
    #[cfg(not(target_arch = "x86_64"))]
    let (vnni, bf16) = (false, false);
    let is_avx512 = isa == Isa::Avx512;
    let mut target = Target::new(isa);
    target.byte_dots = is_avx512 && vnni;
    target.bf16_dots = is_avx512 && bf16 && is_bf16_allowed;
    target.slow_denormals = is_intel();
    if cfg!(target_arch = "aarch64") && isa == Isa::Portable {
        target.registers = 32;
    }
    target
}

fn is_intel() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::arch::x86_64::__cpuid(0).ebx == u32::from_le_bytes(*b"Genu");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// A text that is equal on two machines only if each runs the other's code.
pub fn host_features() -> String {
    let flags = host().map(|backend| backend.isa_flags()).unwrap_or_default();
    let present = flags.iter().filter(|flag| flag.as_bool() == Some(true)).map(|flag| flag.name);
    let platform = [std::env::consts::ARCH, std::env::consts::OS];
    format!(
        "{:?} {}",
        host_target(native_isa(), true),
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
