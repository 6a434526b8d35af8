//! Runs kernels in the Windows convention, on any x86-64 machine.

use std::arch::asm;

use cranelift_codegen::isa::CallConv;
use graphc_ir::MapFn;
use graphc_schedule::{Isa, Target};
use graphc_tensor::ScalarType::F32;
use memmap2::{Mmap, MmapMut};

use crate::emit::{MachineCode, denormals};
use crate::kernel::{Address, Binary, Builder, Kernel, Lanes, Machine, Parameter, Type};
use crate::{Platform, supports};

/// As many vectors as the kernel holds at once, which is more than there are registers.
const VECTORS: usize = 40;

/// Stores `sin(x) + start + end` in its scratch for each `x` of its second argument.
fn kernel(isa: Isa) -> Kernel {
    let target = Target::new(isa);
    let mut b = Builder::new(Machine::new(target, target.lanes));
    let place =
        |base, at: usize| (Address::at(base, (4 * target.lanes * at) as i32), Lanes::Strided(1));
    let [start, end, scratch] =
        [Parameter::Start, Parameter::End, Parameter::Scratch].map(|x| b.parameter(x));
    let (input, sum) = (b.argument(1), b.binary(Binary::Add, start, end));
    let sum = b.convert(sum, Type::I32);
    let sum = b.convert(sum, Type::F32);
    let all: Vec<_> = (0..VECTORS).map(|at| b.load(F32, place(input, at), None, false)).collect();
    for (at, x) in all.into_iter().enumerate() {
        let sine = b.apply(MapFn::Sin, F32, &[x]);
        let result = b.binary(Binary::Add, sine, sum);
        b.store(F32, place(scratch, at), None, result);
    }
    b.finish()
}

/// Stands for the runtime's sine, and writes all over the space that its caller must leave it.
#[unsafe(naked)]
extern "win64" fn rude_identity(_: f64, _: f64) -> f64 {
    std::arch::naked_asm!(
        "mov qword ptr [rsp + 8], -1",
        "mov qword ptr [rsp + 16], -1",
        "mov qword ptr [rsp + 24], -1",
        "mov qword ptr [rsp + 32], -1",
        "ret"
    )
}

fn mapped(code: &MachineCode) -> (Mmap, usize) {
    let mut map = MmapMut::map_anon(code.bytes.len()).unwrap();
    map.copy_from_slice(&code.bytes);
    let map = map.make_exec().unwrap();
    let entry = map[code.entry..].as_ptr() as usize;
    (map, entry)
}

/// Calls `entry` with a number of its own in each register that it must keep, and checks those after.
fn call_watching_registers(entry: usize, arguments: [usize; 5]) -> u32 {
    let (mut general, mut vectors) =
        ([1_u64, 2, 3, 4, 5, 6], [7.0, 8.0, 9.0, 10.0, 11.0, 12.0, 13.0, 14.0, 15.0, 16.0]);
    let (before, mut status, mut changed) = ((general, vectors), entry, arguments[4]);
    // SAFETY: the callers give a kernel with its arguments. The stack is left as it was.
    unsafe {
        asm!(
            "push rbx", "push rbp", "mov rbx, 17", "mov rbp, 18",
            "sub rsp, 48", "mov [rsp + 32], r10", "call rax", "add rsp, 48",
            "xor rbx, 17", "xor rbp, 18", "mov r10, rbx", "or r10, rbp", "pop rbp", "pop rbx",
            inout("rax") status, inout("r10") changed,
            in("rcx") arguments[0], in("rdx") arguments[1], in("r8") arguments[2], in("r9") arguments[3],
            inout("rdi") general[0], inout("rsi") general[1], inout("r12") general[2],
            inout("r13") general[3], inout("r14") general[4], inout("r15") general[5],
            inout("xmm6") vectors[0], inout("xmm7") vectors[1], inout("xmm8") vectors[2],
            inout("xmm9") vectors[3], inout("xmm10") vectors[4], inout("xmm11") vectors[5],
            inout("xmm12") vectors[6], inout("xmm13") vectors[7], inout("xmm14") vectors[8],
            inout("xmm15") vectors[9],
            clobber_abi("win64"),
        );
    }
    assert_eq!(((general, vectors), changed), (before, 0));
    status as u32
}

#[test]
fn a_windows_kernel_finds_its_parameters_and_keeps_its_callers_registers() {
    for isa in [Isa::Avx2, Isa::Avx512].into_iter().filter(|&isa| supports(isa)) {
        let code = super::compile(&kernel(isa), isa, CallConv::WindowsFastcall).unwrap();
        let windows = Platform::named(Some("x86_64-pc-windows-msvc"), Some(isa), &[]).unwrap();
        let wrapper = denormals::wrapper(&*windows.backend().unwrap()).unwrap();
        let ((_code, kernel), (_wrapper, wrapper)) = (mapped(&code), mapped(&wrapper));

        // Arguments this large go to the table's function.
        let input: Vec<_> =
            (0..VECTORS * Target::new(isa).lanes).map(|at| 1e6 + at as f32).collect();
        let table = [rude_identity as *const (); graphc_runtime::math::NAMES.len()];
        let arguments = [table.as_ptr() as usize, input.as_ptr() as usize];
        for entry in [kernel, wrapper] {
            let mut output = vec![0.0_f32; input.len()];
            let parameters =
                [arguments.as_ptr() as usize, 3, 4, output.as_mut_ptr() as usize, kernel];
            assert_eq!(call_watching_registers(entry, parameters), 0);
            assert_eq!(output, input.iter().map(|x| x + 7.0).collect::<Vec<_>>());
        }
    }
}
