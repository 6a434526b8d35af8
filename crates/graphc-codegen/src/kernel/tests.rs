//! Tests of what the builder hoists, shares, drops and splits.

use graphc_schedule::{Isa, LARGEST_PICKED_STRIDE};
use graphc_tensor::ScalarType;

use super::*;

fn builder(lanes: usize) -> Builder {
    let isa = match lanes {
        16 => Isa::Avx512,
        8 => Isa::Avx2,
        _ => Isa::Portable,
    };
    Builder::new(Machine {
        lanes,
        isa,
        has_fma: true,
        byte_dots: false,
        signed_byte_dots: false,
        registers: 16,
    })
}

impl Builder {
    /// Loads a vector from the array in an argument, at a `position` in bytes.
    fn load_argument(&mut self, ty: ScalarType, argument: usize, position: Option<Reg>) -> Reg {
        let address = Address {
            index: position.map(|bytes| (bytes, 1)),
            ..Address::at(self.argument(argument), 0)
        };
        self.load(ty, (address, Lanes::Strided(1)), None, false)
    }

    fn store_result(&mut self, ty: ScalarType, value: Reg) {
        let address = Address::at(self.argument(0), 0);
        self.store(ty, (address, Lanes::Strided(1)), None, value);
    }

    fn ten_times(&mut self, build: impl FnOnce(&mut Self, Reg)) {
        let (start, end) = (self.i64(0), self.i64(10));
        self.repeat(start, end, build);
    }
}

/// Each register that is set, with its instruction, in order.
fn instructions(statements: &[Statement]) -> Vec<(Reg, &Inst)> {
    let own = statements.iter().flat_map(|statement| match statement {
        Statement::Set(reg, inst) => vec![(*reg, inst)],
        Statement::Loop { body, .. } | Statement::IfLess(_, _, body) => instructions(body),
        _ => Vec::new(),
    });
    own.collect()
}

fn count(statements: &[Statement], is_counted: fn(&Inst) -> bool) -> usize {
    instructions(statements).into_iter().filter(|(_, inst)| is_counted(inst)).count()
}

fn first_loop(kernel: &Kernel) -> &[Statement] {
    let body = kernel.body.iter().find_map(|statement| match statement {
        Statement::Loop { body, .. } => Some(body),
        _ => None,
    });
    body.unwrap()
}

#[test]
fn an_instruction_goes_to_the_outermost_loop_that_has_its_operands() {
    let mut b = builder(8);
    b.ten_times(|b, outer| {
        b.ten_times(|b, inner| {
            let rows =
                [None, Some(outer), Some(inner)].map(|at| b.load_argument(ScalarType::F32, 1, at));
            let roots = rows.map(|row| b.unary(Unary::Sqrt, row));
            assert_eq!(roots.map(|root| b.depth(root)), [0, 1, 2]);
        });
    });
}

#[test]
fn a_load_stays_under_its_condition_and_arithmetic_does_not() {
    let mut b = builder(8);
    let (x, size, zero) = (b.load_argument(ScalarType::F32, 1, None), b.argument(2), b.i64(0));
    b.if_less(zero, size, |b| {
        let (loaded, root) = (b.load_argument(ScalarType::F32, 3, None), b.unary(Unary::Sqrt, x));
        assert_eq!((b.depth(loaded), b.depth(root)), (1, 0));
    });
}

#[test]
fn equal_instructions_are_shared_only_within_their_scope() {
    let (mut b, mut loads) = (builder(8), Vec::new());
    let (size, zero) = (b.argument(2), b.i64(0));
    for _ in 0..2 {
        b.if_less(zero, size, |b| {
            loads.push([(); 2].map(|()| b.load_argument(ScalarType::F32, 1, None)))
        });
    }
    assert_eq!(loads[0][0], loads[0][1]);
    assert_ne!(loads[0][0], loads[1][0]);
}

#[test]
fn what_reads_a_variable_or_changing_memory_is_neither_shared_nor_hoisted() {
    let mut b = builder(8);
    let (x, address) = (b.load_argument(ScalarType::F32, 1, None), Address::at(b.argument(1), 0));
    let variable = b.variable(x);
    b.ten_times(|b, _| {
        let roots = [(); 2].map(|()| b.unary(Unary::Sqrt, variable));
        let load =
            |b: &mut Builder| b.load(ScalarType::F32, (address, Lanes::Strided(1)), None, false);
        let loads = [(); 2].map(|()| b.with_volatile_loads(load));
        for [first, second] in [roots, loads] {
            assert!(first != second && b.depth(first) == 1);
        }
    });
}

#[test]
fn what_nothing_reads_is_dropped_but_a_check_is_kept() {
    let mut b = builder(8);
    let x = b.load_argument(ScalarType::F32, 1, None);
    let is_bad = b.compare_with(Compare::Less, x, 0);
    b.unary(Unary::Sqrt, x);
    b.unless(x, is_bad, 1);
    let kernel = b.finish();
    assert_eq!(count(&kernel.body, |inst| matches!(inst, Inst::Unary(Unary::Sqrt, _))), 0);
    assert_eq!(count(&kernel.body, |inst| matches!(inst, Inst::Unless(..))), 1);
}

#[test]
fn an_accumulator_is_updated_without_copies() {
    for (ty, registers) in [(ScalarType::F32, 1), (ScalarType::F64, 2)] {
        let mut b = builder(8);
        let zero = b.literal(ty, 0);
        let sum = b.variable(zero);
        b.ten_times(|b, position| {
            let x = b.load_argument(ty, 1, Some(position));
            let next = b.multiply_add(ty, x, x, sum);
            b.assign(sum, next);
        });
        let kernel = b.finish();
        let body = instructions(first_loop(&kernel));
        assert_eq!(body.iter().filter(|(reg, inst)| inst.reads(*reg)).count(), registers);
        assert_eq!(body.len(), 2 * registers);
    }
}

#[test]
fn a_selection_by_a_64_bit_comparison_keeps_its_mask_in_halves() {
    let mut b = builder(16);
    let [x, y] = [1, 2].map(|argument| b.load_argument(ScalarType::F64, argument, None));
    let (is_less, is_positive) =
        (b.compare(Compare::Less, x, y), b.compare_with(Compare::Less, y, 0));
    let both = b.binary(Binary::And, is_less, is_positive);
    let chosen = b.select(both, x, y);
    b.store_result(ScalarType::F64, chosen);
    let kernel = b.finish();
    assert_eq!(count(&kernel.body, |inst| matches!(inst, Inst::Select(..))), 2);
    assert_eq!(count(&kernel.body, |inst| matches!(inst, Inst::Widen(..) | Inst::Narrow(..))), 0);
    let mut types =
        instructions(&kernel.body).into_iter().map(|(reg, _)| kernel.types[reg.index()]);
    assert!(types.all(|ty| ty.lanes != LaneCount::All));
}

/// The byte offsets of the elements that each store writes, in a kernel that only moves them.
fn stored_offsets(kernel: &Kernel) -> Vec<i32> {
    let (mut registers, mut stored) = (vec![Vec::new(); kernel.types.len()], Vec::new());
    for statement in &kernel.body {
        match statement {
            Statement::Set(reg, Inst::Load(element, address, Span::All)) => {
                let is_half = kernel.types[reg.index()].lanes == LaneCount::Half;
                let lanes = 0..(kernel.lanes >> usize::from(is_half)) as i32;
                registers[reg.index()] =
                    lanes.map(|lane| address.offset + lane * element.bits() as i32 / 8).collect();
            }
            Statement::Set(reg, Inst::Shuffle(a, b, pattern)) => {
                let sources = [&registers[a.index()][..], &registers[b.index()]].concat();
                registers[reg.index()] =
                    pattern.iter().map(|&at| sources[usize::from(at)]).collect();
            }
            Statement::Store { value, .. } => stored.extend(&registers[value.index()]),
            _ => {}
        }
    }
    stored
}

/// Each count of lanes with a type of each size, and that size in bytes.
fn vector_types() -> impl Iterator<Item = (i32, ScalarType, i32)> {
    let types = [ScalarType::U8, ScalarType::I16, ScalarType::F32, ScalarType::F64];
    [4, 8, 16].into_iter().flat_map(move |lanes| types.map(|ty| (lanes, ty, ty.bits() as i32 / 8)))
}

#[test]
fn a_transposition_exchanges_lanes_and_vectors() {
    for (lanes, ty, bytes) in vector_types() {
        let mut b = builder(lanes as usize);
        let load = |row| {
            let address = Address::at(b.argument(1), row * lanes * bytes);
            b.load(ty, (address, Lanes::Strided(1)), None, false)
        };
        let rows = (0..lanes).map(load).collect();
        b.transpose(rows).into_iter().for_each(|column| b.store_result(ty, column));
        let expected = (0..lanes * lanes).map(|at| (at % lanes * lanes + at / lanes) * bytes);
        assert_eq!(stored_offsets(&b.finish()), expected.collect::<Vec<_>>());
    }
}

#[test]
fn a_strided_load_picks_its_elements_from_whole_vectors() {
    for (lanes, ty, bytes) in vector_types() {
        for stride in (-LARGEST_PICKED_STRIDE..=LARGEST_PICKED_STRIDE).filter(|&stride| stride != 0)
        {
            let mut b = builder(lanes as usize);
            let address = Address::at(b.argument(1), 0);
            let picked = b.load(ty, (address, Lanes::Strided(stride)), None, false);
            b.store_result(ty, picked);
            let expected = (0..lanes).map(|lane| lane * stride as i32 * bytes);
            assert_eq!(stored_offsets(&b.finish()), expected.collect::<Vec<_>>());
        }
    }
}
