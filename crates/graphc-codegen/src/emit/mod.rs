//! From the kernel IR to machine code, which has no relocations and may be copied anywhere.

pub(crate) mod cranelift;
pub(crate) mod denormals;
pub(crate) mod x86;

/// The bytes of one function, which must be placed at a multiple of 64.
#[derive(Clone, Debug)]
pub(crate) struct MachineCode {
    pub(crate) bytes: Vec<u8>,
    /// Where the instructions start. Constants may come before them.
    pub(crate) entry: usize,
}
