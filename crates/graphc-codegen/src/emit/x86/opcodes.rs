//! The vector instructions that AVX2 and AVX-512 both have, with the same operands.

use graphc_tensor::ScalarType;
use iced_x86::Code::{self, *};

use crate::kernel::Binary;
use crate::kernel::Element::{self, F32, F64, I32, I64};

/// One instruction in AVX2 and in AVX-512.
#[derive(Clone, Copy)]
pub(super) struct Opcode(pub(super) Code, pub(super) Code);

/// Defines constants, and a list of them for the test that both forms of each are one instruction.
macro_rules! opcodes {
    ($($name:ident $avx2:ident $avx512:ident)*) => {
        $(pub(super) const $name: Opcode = Opcode($avx2, $avx512);)*
        #[cfg(test)]
        const ALL: &[Opcode] = &[$($name),*];
    };
}

opcodes! {
    LOAD VEX_Vmovups_ymm_ymmm256 EVEX_Vmovups_zmm_k1z_zmmm512
    LOAD_64 VEX_Vmovupd_ymm_ymmm256 EVEX_Vmovupd_zmm_k1z_zmmm512
    LOAD_I8 VEX_Vpmovsxbd_ymm_xmmm64 EVEX_Vpmovsxbd_zmm_k1z_xmmm128
    LOAD_U8 VEX_Vpmovzxbd_ymm_xmmm64 EVEX_Vpmovzxbd_zmm_k1z_xmmm128
    LOAD_I16 VEX_Vpmovsxwd_ymm_xmmm128 EVEX_Vpmovsxwd_zmm_k1z_ymmm256
    LOAD_U16 VEX_Vpmovzxwd_ymm_xmmm128 EVEX_Vpmovzxwd_zmm_k1z_ymmm256
    STORE VEX_Vmovups_ymmm256_ymm EVEX_Vmovups_zmmm512_k1z_zmm
    STORE_64 VEX_Vmovupd_ymmm256_ymm EVEX_Vmovupd_zmmm512_k1z_zmm
    STORE_FIRST VEX_Vmovss_m32_xmm EVEX_Vmovss_m32_k1_xmm
    BROADCAST_32 VEX_Vbroadcastss_ymm_m32 EVEX_Vbroadcastss_zmm_k1z_xmmm32
    BROADCAST_64 VEX_Vbroadcastsd_ymm_m64 EVEX_Vbroadcastsd_zmm_k1z_xmmm64
    FIRST_32 VEX_Vmovd_rm32_xmm EVEX_Vmovd_rm32_xmm
    FIRST_64 VEX_Vmovq_rm64_xmm EVEX_Vmovq_rm64_xmm
    GATHER_32 VEX_Vgatherdps_ymm_vm32y_ymm EVEX_Vgatherdps_zmm_k1_vm32z
    GATHER_64 VEX_Vgatherqpd_ymm_vm64y_ymm EVEX_Vgatherqpd_zmm_k1_vm64z

    F16_TO_F32 VEX_Vcvtph2ps_ymm_xmmm128 EVEX_Vcvtph2ps_zmm_k1z_ymmm256_sae
    F32_TO_F16 VEX_Vcvtps2ph_xmmm128_ymm_imm8 EVEX_Vcvtps2ph_ymmm256_k1z_zmm_imm8_sae
    F32_TO_F64 VEX_Vcvtps2pd_ymm_xmmm128 EVEX_Vcvtps2pd_zmm_k1z_ymmm256b32_sae
    F32_TO_I32 VEX_Vcvttps2dq_ymm_ymmm256 EVEX_Vcvttps2dq_zmm_k1z_zmmm512b32_sae
    F64_TO_F32 VEX_Vcvtpd2ps_xmm_ymmm256 EVEX_Vcvtpd2ps_ymm_k1z_zmmm512b64_er
    I32_TO_F32 VEX_Vcvtdq2ps_ymm_ymmm256 EVEX_Vcvtdq2ps_zmm_k1z_zmmm512b32_er
    I32_TO_F64 VEX_Vcvtdq2pd_ymm_xmmm128 EVEX_Vcvtdq2pd_zmm_k1z_ymmm256b32_er
    I32_TO_I64 VEX_Vpmovsxdq_ymm_xmmm128 EVEX_Vpmovsxdq_zmm_k1z_ymmm256

    ADD_F32 VEX_Vaddps_ymm_ymm_ymmm256 EVEX_Vaddps_zmm_k1z_zmm_zmmm512b32_er
    ADD_F64 VEX_Vaddpd_ymm_ymm_ymmm256 EVEX_Vaddpd_zmm_k1z_zmm_zmmm512b64_er
    ADD_I32 VEX_Vpaddd_ymm_ymm_ymmm256 EVEX_Vpaddd_zmm_k1z_zmm_zmmm512b32
    ADD_I64 VEX_Vpaddq_ymm_ymm_ymmm256 EVEX_Vpaddq_zmm_k1z_zmm_zmmm512b64
    SUB_F32 VEX_Vsubps_ymm_ymm_ymmm256 EVEX_Vsubps_zmm_k1z_zmm_zmmm512b32_er
    SUB_F64 VEX_Vsubpd_ymm_ymm_ymmm256 EVEX_Vsubpd_zmm_k1z_zmm_zmmm512b64_er
    SUB_I32 VEX_Vpsubd_ymm_ymm_ymmm256 EVEX_Vpsubd_zmm_k1z_zmm_zmmm512b32
    SUB_I64 VEX_Vpsubq_ymm_ymm_ymmm256 EVEX_Vpsubq_zmm_k1z_zmm_zmmm512b64
    MUL_F32 VEX_Vmulps_ymm_ymm_ymmm256 EVEX_Vmulps_zmm_k1z_zmm_zmmm512b32_er
    MUL_F64 VEX_Vmulpd_ymm_ymm_ymmm256 EVEX_Vmulpd_zmm_k1z_zmm_zmmm512b64_er
    MUL_I32 VEX_Vpmulld_ymm_ymm_ymmm256 EVEX_Vpmulld_zmm_k1z_zmm_zmmm512b32
    MUL_ADD_I16 VEX_Vpmaddwd_ymm_ymm_ymmm256 EVEX_Vpmaddwd_zmm_k1z_zmm_zmmm512
    MUL_ADD_BYTES VEX_Vpmaddubsw_ymm_ymm_ymmm256 EVEX_Vpmaddubsw_zmm_k1z_zmm_zmmm512
    ADD_I16 VEX_Vpaddw_ymm_ymm_ymmm256 EVEX_Vpaddw_zmm_k1z_zmm_zmmm512
    DOT_BYTES VEX_Vpdpbusd_ymm_ymm_ymmm256 EVEX_Vpdpbusd_zmm_k1z_zmm_zmmm512b32
    DIV_F32 VEX_Vdivps_ymm_ymm_ymmm256 EVEX_Vdivps_zmm_k1z_zmm_zmmm512b32_er
    DIV_F64 VEX_Vdivpd_ymm_ymm_ymmm256 EVEX_Vdivpd_zmm_k1z_zmm_zmmm512b64_er
    MIN_F32 VEX_Vminps_ymm_ymm_ymmm256 EVEX_Vminps_zmm_k1z_zmm_zmmm512b32_sae
    MIN_F64 VEX_Vminpd_ymm_ymm_ymmm256 EVEX_Vminpd_zmm_k1z_zmm_zmmm512b64_sae
    MIN_I32 VEX_Vpminsd_ymm_ymm_ymmm256 EVEX_Vpminsd_zmm_k1z_zmm_zmmm512b32
    MAX_F32 VEX_Vmaxps_ymm_ymm_ymmm256 EVEX_Vmaxps_zmm_k1z_zmm_zmmm512b32_sae
    MAX_F64 VEX_Vmaxpd_ymm_ymm_ymmm256 EVEX_Vmaxpd_zmm_k1z_zmm_zmmm512b64_sae
    MAX_I32 VEX_Vpmaxsd_ymm_ymm_ymmm256 EVEX_Vpmaxsd_zmm_k1z_zmm_zmmm512b32
    SQRT_F32 VEX_Vsqrtps_ymm_ymmm256 EVEX_Vsqrtps_zmm_k1z_zmmm512b32_er
    SQRT_F64 VEX_Vsqrtpd_ymm_ymmm256 EVEX_Vsqrtpd_zmm_k1z_zmmm512b64_er
    FMA_213_F32 VEX_Vfmadd213ps_ymm_ymm_ymmm256 EVEX_Vfmadd213ps_zmm_k1z_zmm_zmmm512b32_er
    FMA_213_F64 VEX_Vfmadd213pd_ymm_ymm_ymmm256 EVEX_Vfmadd213pd_zmm_k1z_zmm_zmmm512b64_er
    FMA_231_F32 VEX_Vfmadd231ps_ymm_ymm_ymmm256 EVEX_Vfmadd231ps_zmm_k1z_zmm_zmmm512b32_er
    FMA_231_F64 VEX_Vfmadd231pd_ymm_ymm_ymmm256 EVEX_Vfmadd231pd_zmm_k1z_zmm_zmmm512b64_er
    COMPARE_F32 VEX_Vcmpps_ymm_ymm_ymmm256_imm8 EVEX_Vcmpps_kr_k1_zmm_zmmm512b32_imm8_sae
    COMPARE_F64 VEX_Vcmppd_ymm_ymm_ymmm256_imm8 EVEX_Vcmppd_kr_k1_zmm_zmmm512b64_imm8_sae

    AND VEX_Vandps_ymm_ymm_ymmm256 EVEX_Vandps_zmm_k1z_zmm_zmmm512b32
    OR VEX_Vorps_ymm_ymm_ymmm256 EVEX_Vorps_zmm_k1z_zmm_zmmm512b32
    XOR VEX_Vxorps_ymm_ymm_ymmm256 EVEX_Vxorps_zmm_k1z_zmm_zmmm512b32
    SHL_I32 VEX_Vpsllvd_ymm_ymm_ymmm256 EVEX_Vpsllvd_zmm_k1z_zmm_zmmm512b32
    SHL_I64 VEX_Vpsllvq_ymm_ymm_ymmm256 EVEX_Vpsllvq_zmm_k1z_zmm_zmmm512b64
    SHR_I32 VEX_Vpsravd_ymm_ymm_ymmm256 EVEX_Vpsravd_zmm_k1z_zmm_zmmm512b32
    SHR_U32 VEX_Vpsrlvd_ymm_ymm_ymmm256 EVEX_Vpsrlvd_zmm_k1z_zmm_zmmm512b32
    SHR_U64 VEX_Vpsrlvq_ymm_ymm_ymmm256 EVEX_Vpsrlvq_zmm_k1z_zmm_zmmm512b64

    SHL_I32_IMM VEX_Vpslld_ymm_ymm_imm8     EVEX_Vpslld_zmm_k1z_zmmm512b32_imm8
    SHL_I64_IMM VEX_Vpsllq_ymm_ymm_imm8     EVEX_Vpsllq_zmm_k1z_zmmm512b64_imm8
    SHR_I32_IMM VEX_Vpsrad_ymm_ymm_imm8     EVEX_Vpsrad_zmm_k1z_zmmm512b32_imm8
    SHR_U32_IMM VEX_Vpsrld_ymm_ymm_imm8     EVEX_Vpsrld_zmm_k1z_zmmm512b32_imm8
    SHR_U64_IMM VEX_Vpsrlq_ymm_ymm_imm8     EVEX_Vpsrlq_zmm_k1z_zmmm512b64_imm8
    PERMUTE VEX_Vpermps_ymm_ymm_ymmm256 EVEX_Vpermps_zmm_k1z_zmm_zmmm512b32
    PERMUTE_QUADS VEX_Vpermilps_ymm_ymmm256_imm8 EVEX_Vpermilps_zmm_k1z_zmmm512b32_imm8
    SHUFFLE_QUADS VEX_Vshufps_ymm_ymm_ymmm256_imm8 EVEX_Vshufps_zmm_k1z_zmm_zmmm512b32_imm8
    UNPACK_LOW VEX_Vunpcklps_ymm_ymm_ymmm256 EVEX_Vunpcklps_zmm_k1z_zmm_zmmm512b32
    UNPACK_HIGH VEX_Vunpckhps_ymm_ymm_ymmm256 EVEX_Vunpckhps_zmm_k1z_zmm_zmmm512b32
}

// These have another name in AVX-512, but do the same with the immediates that graphc gives them.
pub(super) const ROUND_F32: Opcode =
    Opcode(VEX_Vroundps_ymm_ymmm256_imm8, EVEX_Vrndscaleps_zmm_k1z_zmmm512b32_imm8_sae);
pub(super) const ROUND_F64: Opcode =
    Opcode(VEX_Vroundpd_ymm_ymmm256_imm8, EVEX_Vrndscalepd_zmm_k1z_zmmm512b64_imm8_sae);
pub(super) const EXTRACT_HALF: Opcode =
    Opcode(VEX_Vextractf128_xmmm128_ymm_imm8, EVEX_Vextractf64x4_ymmm256_k1z_zmm_imm8);
pub(super) const INSERT_HALF: Opcode =
    Opcode(VEX_Vinsertf128_ymm_ymm_xmmm128_imm8, EVEX_Vinsertf64x4_zmm_k1z_zmm_ymmm256_imm8);

/// The instruction for `op` on lanes of `element`, if both instruction sets have one.
pub(super) fn binary(op: Binary, element: Element) -> Option<Opcode> {
    Some(match (op, element) {
        (Binary::Add, F32) => ADD_F32,
        (Binary::Add, F64) => ADD_F64,
        (Binary::Add, I32) => ADD_I32,
        (Binary::Add, I64) => ADD_I64,
        (Binary::Sub, F32) => SUB_F32,
        (Binary::Sub, F64) => SUB_F64,
        (Binary::Sub, I32) => SUB_I32,
        (Binary::Sub, I64) => SUB_I64,
        (Binary::Mul, F32) => MUL_F32,
        (Binary::Mul, F64) => MUL_F64,
        (Binary::Mul, I32) => MUL_I32,
        (Binary::BytePairs, I32) => MUL_ADD_BYTES,
        (Binary::AddPairs, I32) => ADD_I16,
        (Binary::Div, F32) => DIV_F32,
        (Binary::Div, F64) => DIV_F64,
        (Binary::Min, F32) => MIN_F32,
        (Binary::Min, F64) => MIN_F64,
        (Binary::Min, I32) => MIN_I32,
        (Binary::Max, F32) => MAX_F32,
        (Binary::Max, F64) => MAX_F64,
        (Binary::Max, I32) => MAX_I32,
        (Binary::And, _) => AND,
        (Binary::Or, _) => OR,
        (Binary::Xor, _) => XOR,
        (Binary::ShiftLeft, I32) => SHL_I32,
        (Binary::ShiftLeft, I64) => SHL_I64,
        (Binary::ShiftRight, I32) => SHR_I32,
        (Binary::ShiftRightUnsigned, I32) => SHR_U32,
        (Binary::ShiftRightUnsigned, I64) => SHR_U64,
        _ => return None,
    })
}

/// The instruction for an `op` that only AVX-512 has.
pub(super) fn avx512_binary(op: Binary, element: Element) -> Code {
    match (op, element) {
        (Binary::Mul, I64) => EVEX_Vpmullq_zmm_k1z_zmm_zmmm512b64,
        (Binary::Min, I64) => EVEX_Vpminsq_zmm_k1z_zmm_zmmm512b64,
        (Binary::Max, I64) => EVEX_Vpmaxsq_zmm_k1z_zmm_zmmm512b64,
        (Binary::ShiftRight, I64) => EVEX_Vpsravq_zmm_k1z_zmm_zmmm512b64,
        (Binary::Scale, F32) => EVEX_Vscalefps_zmm_k1z_zmm_zmmm512b32_er,
        (Binary::Scale, F64) => EVEX_Vscalefpd_zmm_k1z_zmm_zmmm512b64_er,
        _ => unreachable!("the builder makes no {op:?} of {element:?} vectors"),
    }
}

/// The instruction that loads adjacent elements into lanes of at least 32 bits. A mask has one bit
/// for each element.
pub(super) fn load(element: ScalarType) -> Opcode {
    match element {
        ScalarType::F16 => F16_TO_F32,
        ScalarType::I8 => LOAD_I8,
        ScalarType::U8 => LOAD_U8,
        ScalarType::I16 => LOAD_I16,
        ScalarType::U16 => LOAD_U16,
        _ if element.bits() == 64 => LOAD_64,
        _ => LOAD,
    }
}

/// The form of a shift that takes its count as an immediate, if both instruction sets have one.
pub(super) fn shift_by_constant(op: Binary, element: Element) -> Option<Opcode> {
    Some(match (op, element) {
        (Binary::ShiftLeft, I32) => SHL_I32_IMM,
        (Binary::ShiftLeft, I64) => SHL_I64_IMM,
        (Binary::ShiftRight, I32) => SHR_I32_IMM,
        (Binary::ShiftRightUnsigned, I32) => SHR_U32_IMM,
        (Binary::ShiftRightUnsigned, I64) => SHR_U64_IMM,
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Most machines that run the tests can only run one of the two.
    #[test]
    fn both_forms_of_an_opcode_are_the_same_instruction() {
        for &Opcode(avx2, avx512) in ALL {
            assert_eq!(avx2.mnemonic(), avx512.mnemonic());
        }
    }
}
