use std::alloc::{GlobalAlloc, Layout as Allocation, System};
use std::cell::Cell;
use std::collections::HashSet;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::ScalarType::{Bool, F32, I4, U2, U4, U8, U16, U32, U64};
use crate::*;

/// The offset of every element in logical order, straight from the definition.
fn offsets(shape: &StridedShape<'_>) -> Vec<usize> {
    let mut offsets = vec![0];
    for (axis, (&size, &stride)) in shape.dimensions().iter().zip(shape.strides()).enumerate() {
        let along = |i: usize| match shape.interleave_layout() {
            Some(cut) if cut.dimension == axis => i / cut.factor * stride + i % cut.factor,
            _ => i * stride,
        };
        offsets = offsets.iter().flat_map(|at| (0..size).map(move |i| at + along(i))).collect();
    }
    offsets
}

fn interleaves(rank: usize) -> impl Strategy<Value = Option<InterleaveLayout>> {
    (0..=rank, 1..6_usize).prop_map(move |(dimension, factor)| {
        (dimension < rank).then_some(InterleaveLayout { dimension, factor })
    })
}

/// Any order of the axes, with gaps between rows, and any interleave.
fn writable_shapes(sizes: Vec<usize>) -> impl Strategy<Value = StridedShape<'static>> {
    let rank = sizes.len();
    let order = Just((0..rank).collect::<Vec<_>>()).prop_shuffle();
    let gaps = prop::collection::vec(prop_oneof![3 => Just(0), 1 => 1..4_usize], rank);
    (order, gaps, interleaves(rank)).prop_map(move |(order, gaps, interleave)| {
        let (mut strides, mut span) = (vec![0; rank], interleave.map_or(1, |cut| cut.factor));
        for axis in order {
            let factor = interleave.filter(|cut| cut.dimension == axis).map_or(1, |cut| cut.factor);
            strides[axis] = span + gaps[axis];
            span = strides[axis] * sizes[axis].div_ceil(factor);
        }
        StridedShape::new(&sizes, strides).with_interleave(interleave)
    })
}

fn any_shapes(sizes: Vec<usize>) -> impl Strategy<Value = StridedShape<'static>> {
    (prop::collection::vec(0..12_usize, sizes.len()), interleaves(sizes.len()))
        .prop_map(move |(strides, cut)| StridedShape::new(&sizes, strides).with_interleave(cut))
}

fn sizes() -> impl Strategy<Value = Vec<usize>> {
    prop_oneof![prop::collection::vec(0..8_usize, 0..5), prop::collection::vec(28..70_usize, 1..3)]
}

fn noise(len: usize, seed: usize) -> AlignedBytes {
    let mut bytes = AlignedBytes::zeroed(len).unwrap();
    for (index, byte) in bytes.iter_mut().enumerate() {
        *byte = ((index + seed).wrapping_mul(0x9e37_79b9) >> 13) as u8;
    }
    bytes
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 1000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
    })]

    #[test]
    fn a_copy_moves_every_element_and_nothing_else(
        ty in prop::sample::select(&[U2, U4, U8, U16, U32, U64][..]),
        (from, to) in sizes().prop_flat_map(|sizes| {
            let source = prop_oneof![writable_shapes(sizes.clone()), any_shapes(sizes.clone())];
            (source, writable_shapes(sizes))
        }),
    ) {
        let source = noise(from.allocation_size(ty)?, 1);
        let mut destination = noise(to.allocation_size(ty)? + 8, 77);
        let mut expected = destination.to_vec();
        for (from, to) in offsets(&from).into_iter().zip(offsets(&to)) {
            ty.write_bits(&mut expected, to, ty.read_bits(&source, from));
        }
        let source = NDArrayView::from_bytes(ty, &source, from)?;
        let mut view = NDArrayViewMut::from_bytes(ty, &mut destination, to)?;
        view.copy_from(&source)?;
        prop_assert_eq!(view.to_bytes()?, source.to_bytes()?);
        prop_assert_eq!(&*destination, expected);
    }

    #[test]
    fn views_stay_in_their_buffers_and_writable_ones_never_overlap(
        shape in prop::collection::vec(0..4_usize, 0..4).prop_flat_map(any_shapes),
        len in 0..60_usize,
    ) {
        let (offsets, mut memory) = (offsets(&shape), vec![0_u8; len]);
        if NDArrayView::from_slice(&memory, shape.clone()).is_ok() {
            prop_assert!(offsets.iter().all(|&offset| offset < len));
        }
        if NDArrayViewMut::from_slice(&mut memory, shape).is_ok() {
            prop_assert_eq!(offsets.iter().collect::<HashSet<_>>().len(), offsets.len());
        }
    }
}

fn counting(shape: &[usize]) -> NDArray {
    let count = shape.iter().product::<usize>() as i32;
    NDArray::from_elements(&(0..count).collect::<Vec<_>>(), shape).unwrap()
}

fn in_blocks_of_4() -> StridedShape<'static> {
    StridedShape::new([6, 2], [8, 4]).with_interleave(InterleaveLayout { dimension: 0, factor: 4 })
}

#[test]
fn slices_and_permutations_select_the_right_elements() -> Result<(), ArrayError> {
    let array = counting(&[2, 3, 4]);
    let part = array.view().slice(2, 1..3)?.permuted([2, 0, 1])?.slice(2, 2..3)?;
    assert_eq!((part.dimensions(), part.to_vec::<i32>()?), (&[2, 2, 1][..], vec![9, 21, 10, 22]));
    assert!(array.view().slice(0, 2..2)?.as_slice::<i32>()?.is_empty());

    let blocked = NDArray::from_elements(counting(&[12]).as_slice::<i32>()?, in_blocks_of_4())?;
    assert_eq!(blocked.view().transposed().slice(1, 4..6)?.to_vec::<i32>()?, [8, 10, 9, 11]);
    assert!(matches!(blocked.view().slice(0, 0..3), Err(ArrayError::SliceMisaligned { .. })));
    assert_eq!(blocked.clone().strides(), [8, 4]);
    assert_eq!(*blocked.into_blob()?, *counting(&[12]).to_bytes()?);
    Ok(())
}

#[test]
fn narrow_types_are_sliced_at_bytes_and_packed_without_their_neighbours() -> Result<(), ArrayError>
{
    let nibbles = NDArray::from_bytes(I4, &[0x21, 0xf3, 0x65], [6])?;
    assert_eq!(nibbles.to_string(), "[ 1,  2,  3, -1,  5,  6]");
    assert_eq!(*nibbles.view().slice(0, 2..5)?.to_bytes()?, [0xf3, 0x05]);
    assert!(matches!(nibbles.view().slice(0, 1..3), Err(ArrayError::SliceMisaligned { .. })));
    Ok(())
}

#[test]
fn strides_that_are_never_taken_may_differ() -> Result<(), ArrayError> {
    let array = NDArray::zeros(U8, StridedShape::new([2, 1, 3], [3, 99, 1]))?;
    assert!(array.is_row_major() && array.has_strides(&[3, 3, 1], None));
    assert!(!array.has_strides(&[4, 3, 1], None) && !array.has_strides(&[3, 3], None));
    let blocked = NDArray::zeros(U8, in_blocks_of_4())?;
    assert!(blocked.has_strides(&[8, 4], blocked.interleave_layout()));
    assert!(!blocked.has_strides(&[8, 4], None));
    Ok(())
}

#[test]
fn faults_say_what_was_expected_and_what_came() {
    fn fault<T: std::fmt::Debug>(result: Result<T, ArrayError>) -> String {
        result.unwrap_err().to_string()
    }
    let (array, bytes) = (counting(&[2, 3]), noise(16, 0));
    let faults = [
        (fault(array.to_vec::<f32>()), "expected elements of type f32, found i32"),
        (fault(array.get::<i32>([2, 0])), "the index [2, 0] is outside the shape [2, 3]"),
        (fault(array.view().slice(1, 2..4)), "2..4 of axis 1 is outside the shape [2, 3]"),
        (fault(array.view().permuted([0, 0])), "must have each of the 2 axes once"),
        (fault(array.view().transposed().as_slice::<i32>()), "not contiguous"),
        (fault(counting(&[3, 2]).view_mut().copy_from(&array.view())), "[3, 2], found [2, 3]"),
        (fault(NDArray::from_elements(&[1], [2])), "holds 2 elements, but 1 were given"),
        (fault(NDArray::from_bytes(Bool, &[1, 2], [2])), "byte 1 is 2"),
        (fault(NDArrayViewMut::from_bytes(Bool, &mut [3], [1])), "byte 0 is 3"),
        (fault(NDArrayView::from_bytes(F32, &bytes, [5])), "takes 20 bytes, but 16 were given"),
        (fault(NDArrayView::from_bytes(F32, &bytes[1..], [2])), "unaligned"),
        (fault(NDArray::zeros(F32, StridedShape::new([2, 2], [1, 1]))), "may overlap"),
        (fault(NDArray::zeros(F32, StridedShape::new([2, 2], [1]))), "need 2 strides"),
        (fault(NDArray::zeros(F32, StridedShape::new([3], [usize::MAX]))), "overflows"),
        (fault(NDArray::zeros(U8, StridedShape::new([2], [1 << 60]))), "out of memory"),
        (fault(NDArray::zeros(F32, [1 << 20, 1 << 20])), "limit of 2147483647 elements"),
        (fault(NDArray::zeros(F32, [1; 33])), "limit of 32"),
    ];
    for (message, expected) in faults {
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn memory_of_every_size_is_aligned_and_zero() {
    for len in [0, 1, 1000, 3 << 20] {
        let bytes = AlignedBytes::zeroed(len).unwrap();
        assert_eq!((bytes.len(), bytes.as_ptr().addr() % 64), (len, 0));
        assert!(bytes.iter().all(|&byte| byte == 0));
    }
}

#[test]
fn display_aligns_columns_and_leaves_out_the_middle() -> Result<(), ArrayError> {
    let floats = |values: &[f32]| NDArray::from_elements(values, [values.len()]).unwrap();
    assert_eq!(floats(&[1.0, -0.25, f32::NAN]).to_string(), "[ 1.00, -0.25,   NaN]");
    assert_eq!(floats(&[1.5e-7, 20.0]).to_string(), "[1.5e-7,  2.0e1]");
    assert_eq!(format!("{:.3}", floats(&[1.0 / 3.0])), "[0.333]");
    assert_eq!(NDArray::full(true, [])?.to_string(), "true");
    assert_eq!(NDArray::zeros(F32, [3, 0])?.to_string(), "[]");
    assert_eq!(counting(&[2, 2, 1]).to_string(), "[[[0],\n  [1]],\n\n [[2],\n  [3]]]");
    let long =
        "[[   0,    1,    2, ...,  997,  998,  999],\n [1000, 1001, 1002, ..., 1997, 1998, 1999]]";
    assert_eq!(counting(&[2, 1000]).to_string(), long);
    assert!(counting(&[100]).to_string().lines().all(|line| line.len() <= 80));
    Ok(())
}

struct CountingAllocator;

thread_local!(static ALLOCATIONS: Cell<usize> = const { Cell::new(0) });

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

// SAFETY: every call is passed on to the system's allocator.
unsafe impl GlobalAlloc for CountingAllocator {
    unsafe fn alloc(&self, layout: Allocation) -> *mut u8 {
        ALLOCATIONS.set(ALLOCATIONS.get() + 1);
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Allocation) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[test]
fn viewing_and_copying_allocate_nothing() -> Result<(), ArrayError> {
    let start = ALLOCATIONS.get();
    let (deep, mut blocked) = (counting(&[2; 10]), NDArray::full(0, in_blocks_of_4())?);
    let (mut memory, reversed) = ([0_i32; 1024], [1, 2, 4, 8, 16, 32, 64, 128, 256, 512]);
    let before = ALLOCATIONS.get();
    assert!(before > start);

    let shape = StridedShape::borrowed(deep.dimensions(), &reversed);
    NDArrayViewMut::from_slice(&mut memory, shape)?.copy_from(&deep.view())?;
    let part = NDArrayView::from_slice(&memory, [2, 512])?.slice(1, 0..6)?.transposed();
    blocked.view_mut().copy_from(&part)?;

    assert_eq!(ALLOCATIONS.get(), before);
    assert_eq!(blocked.get::<i32>([1, 1])?, 513);
    Ok(())
}
