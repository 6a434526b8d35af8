//! The wrapper that calls a kernel with denormals flushed to zero, and restores the caller's mode.
//! It takes the kernel's address as a fifth argument.

use cranelift_codegen::isa::{CallConv, TargetIsa};
use graphc_ir::{Error, Result};

use super::MachineCode;

#[rustfmt::skip]
const SYSTEM_V: &[u8] = &[
    0x50,                                     // push rax
    0x0f, 0xae, 0x1c, 0x24,                   // stmxcsr [rsp]
    0x8b, 0x04, 0x24,                         // mov eax, [rsp]
    0x0d, 0x40, 0x80, 0x00, 0x00,             // or eax, FTZ | DAZ
    0x89, 0x44, 0x24, 0x04,                   // mov [rsp + 4], eax
    0x0f, 0xae, 0x54, 0x24, 0x04,             // ldmxcsr [rsp + 4]
    0x41, 0xff, 0xd0,                         // call r8
    0x0f, 0xae, 0x14, 0x24,                   // ldmxcsr [rsp]
    0x59,                                     // pop rcx
    0xc3,                                     // ret
];

/// The fifth argument is on the stack, and the kernel may use the 32 bytes above its return address.
#[rustfmt::skip]
const WINDOWS_X64: &[u8] = &[
    0x48, 0x83, 0xec, 0x38,                   // sub rsp, 56
    0x0f, 0xae, 0x5c, 0x24, 0x20,             // stmxcsr [rsp + 32]
    0x8b, 0x44, 0x24, 0x20,                   // mov eax, [rsp + 32]
    0x0d, 0x40, 0x80, 0x00, 0x00,             // or eax, FTZ | DAZ
    0x89, 0x44, 0x24, 0x24,                   // mov [rsp + 36], eax
    0x0f, 0xae, 0x54, 0x24, 0x24,             // ldmxcsr [rsp + 36]
    0xff, 0x54, 0x24, 0x60,                   // call [rsp + 96]
    0x0f, 0xae, 0x54, 0x24, 0x20,             // ldmxcsr [rsp + 32]
    0x48, 0x83, 0xc4, 0x38,                   // add rsp, 56
    0xc3,                                     // ret
];

const AARCH64: [u32; 8] = [
    0xd53b4409, // mrs x9, fpcr
    0xa9bf7be9, // stp x9, x30, [sp, #-16]!
    0xb2680129, // orr x9, x9, #FZ
    0xd51b4409, // msr fpcr, x9
    0xd63f0080, // blr x4
    0xa8c17be9, // ldp x9, x30, [sp], #16
    0xd51b4409, // msr fpcr, x9
    0xd65f03c0, // ret
];

pub(crate) fn wrapper(backend: &dyn TargetIsa) -> Result<MachineCode> {
    let bytes = match (backend.name(), backend.default_call_conv()) {
        ("x64", CallConv::WindowsFastcall) => WINDOWS_X64.to_vec(),
        ("x64", _) => SYSTEM_V.to_vec(),
        ("aarch64", _) => AARCH64.iter().flat_map(|word| word.to_le_bytes()).collect(),
        _ => return Err(Error::unsupported("denormals can't be flushed on this platform")),
    };
    Ok(MachineCode { bytes, entry: 0 })
}
