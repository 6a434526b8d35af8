//! The function with which an object says whether the CPU has its instructions.

use cranelift_codegen::ir::Value;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_module::{FuncId, Linkage};
use graphc_ir::Result;
use graphc_schedule::Isa;
use target_lexicon::BinaryFormat;

use super::Unit;
use super::clif::{Function, Operand, Prototype};
use crate::Platform;
use crate::platform::Feature;

const NAME: &str = "is_supported";
const PROTOTYPE: Prototype = Prototype::exported(&[], &[I32]);

pub(super) fn define(unit: &mut Unit, platform: &Platform) -> Result<FuncId> {
    if platform.is_x86() {
        return unit.machine_code(NAME, PROTOTYPE, &by_cpuid(platform));
    }
    let ask = match platform.triple.binary_format {
        BinaryFormat::Macho => ask_darwin,
        BinaryFormat::Coff => ask_windows,
        _ => ask_id_register,
    };
    let questions = platform.features.iter().map(|&feature| ask(unit, feature));
    let questions = questions.collect::<Result<Vec<_>>>()?;
    unit.function(NAME, PROTOTYPE, |f, _| {
        for question in questions {
            let answer = f.call(question, &[])[0];
            let is_absent = f.equal(answer, 0);
            f.return_if(is_absent, |f| f.as_int(0));
        }
        vec![f.as_int(1)]
    })
}

/// Adds a function whose result is zero if the CPU lacks the feature.
fn question(
    unit: &mut Unit,
    feature: Feature,
    build: impl FnOnce(&mut Function) -> Value,
) -> Result<FuncId> {
    unit.function(&format!("has_{feature:?}"), Prototype::local(&[], &[I64]), |f, _| vec![build(f)])
}

/// Linux and the BSDs answer a program that reads an AArch64 ID register.
fn ask_id_register(unit: &mut Unit, feature: Feature) -> Result<FuncId> {
    let code: [u32; 3] = match feature {
        // mrs x0, ID_AA64ISAR0_EL1; ubfx x0, x0, #44, #4; ret
        Feature::DotProd => [0xd538_0600, 0xd36c_bc00, 0xd65f_03c0],
        // mrs x0, ID_AA64ISAR1_EL1; ubfx x0, x0, #52, #4; ret
        _ => [0xd538_0620, 0xd374_dc00, 0xd65f_03c0],
    };
    unit.machine_code(
        &format!("has_{feature:?}"),
        Prototype::local(&[], &[I64]),
        code.map(u32::to_le_bytes).as_flattened(),
    )
}

fn ask_darwin(unit: &mut Unit, feature: Feature) -> Result<FuncId> {
    let name = if feature == Feature::DotProd { "FEAT_DotProd" } else { "FEAT_I8MM" };
    let key = unit.constant(name, format!("hw.optional.arm.{name}\0").into())?;
    let prototype = Prototype { linkage: Linkage::Import, parameters: &[I64; 5], results: &[I32] };
    let sysctl = unit.declare("sysctlbyname", prototype)?;
    question(unit, feature, |f| {
        let (answer, size, null) = (f.words_on_stack(1), f.words_on_stack(1), 0.value(f));
        f.set_word(answer, 0, 0);
        f.set_word(size, 0, 4);
        let key = f.data_address(key);
        f.call(sysctl, &[key, answer, size, null, null]);
        f.word(answer, 0)
    })
}

fn ask_windows(unit: &mut Unit, feature: Feature) -> Result<FuncId> {
    // PF_ARM_V82_DP_INSTRUCTIONS_AVAILABLE and PF_ARM_V82_I8MM_INSTRUCTIONS_AVAILABLE.
    let number = if feature == Feature::DotProd { 43 } else { 66 };
    let prototype = Prototype { linkage: Linkage::Import, parameters: &[I32], results: &[I32] };
    let is_present = unit.declare("IsProcessorFeaturePresent", prototype)?;
    question(unit, feature, |f| {
        let number = f.as_int(number);
        let answer = f.call(is_present, &[number])[0];
        f.extended(answer)
    })
}

/// A register in which `cpuid` answers, by its number in instructions.
#[derive(Clone, Copy)]
enum Answer {
    Eax = 0,
    Ecx = 1,
    Ebx = 3,
}

/// x86-64 code that suits either calling convention. The bits are those of Intel's manual.
fn by_cpuid(platform: &Platform) -> Vec<u8> {
    let bits = |numbers: &[u32]| numbers.iter().map(|number| 1 << number).sum::<u32>();
    let mut code = Probe(vec![0x49, 0x89, 0xd8]); // mov r8, rbx
    // SSE3, SSSE3, SSE4.1 and SSE4.2.
    code.cpuid(1, 0).require(Answer::Ecx, bits(&[0, 9, 19, 20]));
    if platform.isa != Isa::Portable {
        let is_avx512 = platform.isa == Isa::Avx512;
        // FMA, `xgetbv`, AVX and F16C. A CPU that has all those has leaf 7 too.
        code.cpuid(1, 0).require(Answer::Ecx, bits(&[12, 27, 28, 29]));
        // That the system saves the vector registers.
        code.0.extend([0x31, 0xc9, 0x0f, 0x01, 0xd0]); // xor ecx, ecx; xgetbv
        code.require(Answer::Eax, bits(if is_avx512 { &[1, 2, 5, 6, 7] } else { &[1, 2] }));
        // AVX2, and AVX-512 F, DQ and BW.
        code.cpuid(7, 0)
            .require(Answer::Ebx, bits(if is_avx512 { &[5, 16, 17, 30] } else { &[5] }));
    }
    for feature in &platform.features {
        match feature {
            Feature::Avx512Vnni => code.cpuid(7, 0).require(Answer::Ecx, 1 << 11),
            Feature::AvxVnni => code.cpuid(7, 1).require(Answer::Eax, 1 << 4),
            Feature::Avx512Bf16 => code.cpuid(7, 1).require(Answer::Eax, 1 << 5),
            Feature::DotProd | Feature::I8mm => unreachable!("x86-64 has no {feature:?}"),
        }
    }
    code.finish_with(1);
    code.0
}

/// The code so far, which keeps its caller's `rbx` in `r8`.
struct Probe(Vec<u8>);

impl Probe {
    fn cpuid(&mut self, leaf: u8, subleaf: u8) -> &mut Self {
        self.0.extend([0xb8, leaf, 0, 0, 0]); // mov eax, leaf
        self.0.extend([0xb9, subleaf, 0, 0, 0]); // mov ecx, subleaf
        self.0.extend([0x0f, 0xa2]); // cpuid
        self
    }

    /// Returns 0 unless all of the bits are set.
    fn require(&mut self, register: Answer, bits: u32) {
        self.0.extend([0xf7, 0xd0 + register as u8]); // not register
        self.0.extend([0xf7, 0xc0 + register as u8]); // test register, bits
        self.0.extend(bits.to_le_bytes());
        self.0.extend([0x74, 9]); // jz past the return
        self.finish_with(0);
    }

    fn finish_with(&mut self, result: u8) {
        self.0.extend([0x4c, 0x89, 0xc3]); // mov rbx, r8
        self.0.extend([0xb8, result, 0, 0, 0]); // mov eax, result
        self.0.push(0xc3); // ret
    }
}
