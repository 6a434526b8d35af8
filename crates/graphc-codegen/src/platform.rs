//! The machine that code is for: its system, its instruction set and its optional features.

use std::collections::BTreeSet;
use std::fmt;

use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::Configurable;
use graphc_ir::{Error, Result, ensure};
use graphc_schedule::{Isa, Target};
use target_lexicon::{
    Aarch64Architecture, Architecture, BinaryFormat, OperatingSystem, PointerWidth, Triple,
};

use crate::emit::cranelift;

/// Instructions that only some CPUs of an [`Isa`] have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Feature {
    AvxVnni,
    Avx512Vnni,
    Avx512Bf16,
    DotProd,
    I8mm,
}

impl Feature {
    /// Each with its name in Rust and LLVM, and the instructions that it adds to. Those of
    /// [`Isa::Portable`] are AArch64's.
    const ALL: [(Self, &str, Isa); 5] = [
        (Self::AvxVnni, "avxvnni", Isa::Avx2),
        (Self::Avx512Vnni, "avx512vnni", Isa::Avx512),
        (Self::Avx512Bf16, "avx512bf16", Isa::Avx512),
        (Self::DotProd, "dotprod", Isa::Portable),
        (Self::I8mm, "i8mm", Isa::Portable),
    ];

    fn is_on_this_machine(self) -> bool {
        match self {
            #[cfg(target_arch = "x86_64")]
            Self::AvxVnni => is_x86_feature_detected!("avxvnni"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Vnni => is_x86_feature_detected!("avx512vnni"),
            #[cfg(target_arch = "x86_64")]
            Self::Avx512Bf16 => is_x86_feature_detected!("avx512bf16"),
            #[cfg(target_arch = "aarch64")]
            Self::DotProd => std::arch::is_aarch64_feature_detected!("dotprod"),
            #[cfg(target_arch = "aarch64")]
            Self::I8mm => std::arch::is_aarch64_feature_detected!("i8mm"),
            _ => false,
        }
    }
}

/// A kind of machine.
#[derive(Clone, Debug)]
pub struct Platform {
    pub(crate) triple: Triple,
    pub(crate) isa: Isa,
    pub(crate) features: BTreeSet<Feature>,
    /// Whether the code runs in this process, so that Cranelift may use all that the CPU has.
    is_host: bool,
}

/// Whether this machine runs code for `isa`.
pub fn supports(isa: Isa) -> bool {
    #[cfg(target_arch = "x86_64")]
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

/// A text that is equal on two machines only if each runs the other's code.
pub fn host_features() -> String {
    let backend = Platform::host(Isa::Portable).backend();
    let flags = backend.map(|backend| backend.isa_flags()).unwrap_or_default();
    let present = flags.iter().filter(|flag| flag.as_bool() == Some(true)).map(|flag| flag.name);
    let platform = [std::env::consts::ARCH, std::env::consts::OS];
    format!(
        "{:?} {}",
        [native_isa(), Isa::Avx2].map(|isa| Platform::host(isa).target(true)),
        platform.into_iter().chain(present).collect::<Vec<_>>().join(" ")
    )
}

impl Platform {
    /// This machine, with the vectors of `isa`. If it lacks those, it is a machine that has them, whose
    /// code can only be dumped.
    pub fn host(isa: Isa) -> Self {
        if !supports(isa) {
            let triple = Triple { architecture: Architecture::X86_64, ..Triple::host() };
            return Self { triple, isa, features: BTreeSet::new(), is_host: false };
        }
        let present =
            Feature::ALL.into_iter().filter(|(x, _, own)| *own == isa && x.is_on_this_machine());
        Self {
            triple: Triple::host(),
            isa,
            features: present.map(|x| x.0).collect(),
            is_host: true,
        }
    }

    /// The machines of a `triple`, or of this one's, that have `isa` and the `features`.
    ///
    /// With neither a triple nor an ISA, those are the machines that have all that this one has. Otherwise
    /// x86-64 has AVX2 by default, and a Mac has the dot products of its first Arm CPU.
    pub fn named(triple: Option<&str>, isa: Option<Isa>, features: &[String]) -> Result<Self> {
        let mut platform = match (triple, isa) {
            (None, None) => Self { is_host: false, ..Self::host(native_isa()) },
            _ => Self::plainest(triple.map_or(Ok(Triple::host()), parse)?, isa),
        };
        let (triple, isa) = (&platform.triple, &platform.isa);
        let is_aarch64 = triple.architecture == Architecture::Aarch64(Aarch64Architecture::Aarch64);
        let is_known = (platform.is_x86() || is_aarch64)
            && triple.pointer_width() == Ok(PointerWidth::U64)
            && [BinaryFormat::Elf, BinaryFormat::Macho, BinaryFormat::Coff]
                .contains(&triple.binary_format);
        if !is_known {
            let cause = format!(
                "objects are ELF, Mach-O or COFF for x86-64 or AArch64, and not for {triple}"
            );
            return Err(Error::unsupported(cause));
        }
        ensure!(platform.is_x86() || *isa == Isa::Portable, "{triple} has no {isa:?} instructions");
        let known = Feature::ALL
            .into_iter()
            .filter(|(.., own)| own == isa && is_aarch64 == (*own == Isa::Portable));
        let known: Vec<_> = known.collect();
        for name in features {
            let Some((feature, ..)) = known.iter().find(|(_, own, _)| own == name) else {
                let names: Vec<_> = known.iter().map(|(_, name, _)| *name).collect();
                let choices = if names.is_empty() { "none".into() } else { names.join(", ") };
                return Err(Error::invalid(format!(
                    "`{name}` is no feature of {isa:?} code for {triple}, which may have: {choices}"
                )));
            };
            platform.features.insert(*feature);
        }
        Ok(platform)
    }

    fn plainest(triple: Triple, isa: Option<Isa>) -> Self {
        let is_x86 = triple.architecture == Architecture::X86_64;
        let is_mac = matches!(
            triple.operating_system,
            OperatingSystem::Darwin(_) | OperatingSystem::MacOSX(_)
        );
        let features = (is_mac && !is_x86).then_some(Feature::DotProd).into_iter().collect();
        let isa = isa.unwrap_or(if is_x86 { Isa::Avx2 } else { Isa::Portable });
        Self { triple, isa, features, is_host: false }
    }

    /// What passes may ask of it. Products are rounded to `bf16` only if that is allowed and the CPU is
    /// quicker for it.
    pub fn target(&self, is_bf16_allowed: bool) -> Target {
        let has = |feature| self.features.contains(&feature);
        let is_aarch64 = matches!(self.triple.architecture, Architecture::Aarch64(_));
        let plain = if is_aarch64 { Target::AARCH64 } else { Target::new(self.isa) };
        Target {
            // Where `fma` is not one instruction, Cranelift calls a library for each lane.
            has_fma: plain.has_fma || self.backend().is_ok_and(|backend| backend.has_native_fma()),
            byte_dots: has(Feature::AvxVnni) || has(Feature::Avx512Vnni) || has(Feature::I8mm),
            signed_byte_dots: has(Feature::DotProd),
            bf16_dots: has(Feature::Avx512Bf16) && is_bf16_allowed,
            slow_denormals: if self.is_host { is_intel() } else { self.is_x86() },
            loads_per_cycle: if self.is_host && is_intel() && self.isa == Isa::Avx512 {
                1
            } else {
                2
            },
            ..plain
        }
    }

    pub(crate) fn is_x86(&self) -> bool {
        self.triple.architecture == Architecture::X86_64
    }

    /// Cranelift's backend for code that needs no relocation.
    pub(crate) fn backend(&self) -> Result<OwnedTargetIsa> {
        cranelift::backend(self.cpu()?, false)
    }

    /// The backend for an object's own functions. Cranelift's position-independent code goes through a
    /// global offset table, which COFF lacks: there the loader moves addresses instead.
    pub(crate) fn object_backend(&self) -> Result<OwnedTargetIsa> {
        cranelift::backend(self.cpu()?, self.triple.binary_format != BinaryFormat::Coff)
    }

    fn cpu(&self) -> Result<isa::Builder> {
        let unknown =
            |why: &dyn fmt::Display| Error::unsupported(format!("{}: {why}", self.triple));
        let mut cpu = match self.is_host {
            true => cranelift_native::builder().map_err(|why| unknown(&why))?,
            false => isa::lookup(self.triple.clone()).map_err(|why| unknown(&why))?,
        };
        let is_other_x86 = self.is_x86() && !self.is_host;
        let flags: [(bool, &[&str]); 4] = [
            (is_other_x86, &["has_sse3", "has_ssse3", "has_sse41", "has_sse42"]),
            (is_other_x86 && self.isa != Isa::Portable, &["has_avx", "has_avx2", "has_fma"]),
            (self.features.contains(&Feature::DotProd), &["has_dotprod"]),
            (self.features.contains(&Feature::I8mm), &["has_i8mm"]),
        ];
        for flag in flags.into_iter().filter(|(has, _)| *has).flat_map(|(_, flags)| flags) {
            cpu.enable(flag).map_err(|why| unknown(&why))?;
        }
        Ok(cpu)
    }
}

fn parse(triple: &str) -> Result<Triple> {
    triple.parse().map_err(|why| {
        Error::invalid(format!(
            "`{triple}` is no target triple, as aarch64-unknown-linux-gnu is: {why}"
        ))
    })
}

fn is_intel() -> bool {
    #[cfg(target_arch = "x86_64")]
    return std::arch::x86_64::__cpuid(0).ebx == u32::from_le_bytes(*b"Genu");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// The triple, and the instructions that the CPU needs.
impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let vectors = match self.isa {
            Isa::Avx512 => "AVX-512 F, BW, DQ",
            Isa::Avx2 => "AVX2, FMA, F16C",
            _ if self.is_x86() => "SSE4.2",
            _ => "NEON",
        };
        write!(f, "{} with {vectors}", self.triple)?;
        let mut features = Feature::ALL.into_iter().filter(|x| self.features.contains(&x.0));
        features.try_for_each(|(_, name, _)| write!(f, ", {name}"))
    }
}
