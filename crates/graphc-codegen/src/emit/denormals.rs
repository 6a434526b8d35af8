//! The wrapper that calls a kernel with denormals flushed to zero, and restores the caller's mode.
//! It takes the kernel's address as a fifth argument.

use graphc_ir::{Error, Result};

#[rustfmt::skip]
const X86_64: &[u8] = &[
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

pub(crate) fn wrapper() -> Result<Vec<u8>> {
    if cfg!(all(target_arch = "x86_64", not(windows))) {
        Ok(X86_64.to_vec())
    } else if cfg!(target_arch = "aarch64") {
        Ok(AARCH64.iter().flat_map(|word| word.to_le_bytes()).collect())
    } else {
        Err(Error::unsupported("denormals can't be flushed on this platform"))
    }
}
