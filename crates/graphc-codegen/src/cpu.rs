//! What the CPU that we run on can do.

use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::Configurable;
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
    let (vnni, bf16) = match isa {
        Isa::Avx512 => {
            (is_x86_feature_detected!("avx512vnni"), is_x86_feature_detected!("avx512bf16"))
        }
        _ => (isa == Isa::Avx2 && is_x86_feature_detected!("avxvnni"), false),
    };
    #[cfg(not(target_arch = "x86_64"))]
    let (vnni, bf16) = (false, false);
    let plain = Target::new(isa);
    let is_aarch64 = cfg!(target_arch = "aarch64") && isa == Isa::Portable;
    Target {
        // Instructions that this machine lacks can only be dumped, as for a machine that has them.
        triple: plain.triple.filter(|_| cfg!(target_arch = "x86_64") && !supports(isa)),
        registers: if is_aarch64 { Target::AARCH64.registers } else { plain.registers },
        // Where `fma` is not one instruction, Cranelift calls a library for each lane.
        has_fma: plain.has_fma || backend(None).is_ok_and(|host| host.has_native_fma()),
        byte_dots: vnni,
        bf16_dots: bf16 && is_bf16_allowed,
        slow_denormals: is_intel(),
        ..plain
    }
}

fn is_intel() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::arch::x86_64::__cpuid(0).ebx == u32::from_le_bytes(*b"Genu");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// A text that is equal on two machines only if each runs the other's code.
pub fn host_features() -> String {
    let flags = backend(None).map(|backend| backend.isa_flags()).unwrap_or_default();
    let present = flags.iter().filter(|flag| flag.as_bool() == Some(true)).map(|flag| flag.name);
    let platform = [std::env::consts::ARCH, std::env::consts::OS];
    format!(
        "{:?} {}",
        [native_isa(), Isa::Avx2].map(|isa| host_target(isa, true)),
        platform.into_iter().chain(present).collect::<Vec<_>>().join(" ")
    )
}

/// Cranelift's backend for a [`Target::triple`], which it must be built with.
pub(crate) fn backend(triple: Option<&str>) -> Result<OwnedTargetIsa> {
    cranelift::backend(match triple {
        None => cranelift_native::builder().map_err(Error::unsupported)?,
        Some(triple) => {
            let unknown = |why| Error::unsupported(format!("{triple}: {why}"));
            let mut cpu = isa::lookup_by_name(triple).map_err(unknown)?;
            // Every x86-64 target but this machine has AVX2.
            if triple.starts_with("x86_64") {
                cpu.enable("haswell").map_err(|why| Error::unsupported(why.to_string()))?;
            }
            cpu
        }
    })
}
