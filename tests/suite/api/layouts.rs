use graphc::{
    Buffers, Error, InterleaveLayout, Layout, NDArray, NDArrayView, ScalarType, StridedShape,
};

use super::{elements, main_of, options, ramp, zeros};

const DOUBLE: &str = "fn main(x: f32[n, 6]) -> (y) { y = 2 * x }";

#[test]
fn any_layout_goes_in_and_out() {
    let blocks = InterleaveLayout { dimension: 0, factor: 4 };
    let layouts = [
        StridedShape::from([5, 6]),
        StridedShape::new([5, 6], [1, 5]),
        StridedShape::new([5, 6], [20, 3]),
        StridedShape::new([5, 6], [24, 4]).with_interleave(blocks),
    ];
    let blocked = Layout { order: vec![0, 1], interleave: Some(blocks) };
    let values = elements(&ramp([5, 6]));
    let doubled: Vec<_> = values.iter().map(|x| 2.0 * x).collect();
    for options in [options(), options().layout("x", blocked.clone()).layout("y", blocked)] {
        let mut context = main_of(DOUBLE, &options).context().unwrap();
        for (from, to) in layouts.iter().flat_map(|from| layouts.iter().map(move |to| (from, to))) {
            let x = NDArray::from_elements(&values, from.clone()).unwrap();
            let mut y = NDArray::zeros(ScalarType::F32, to.clone()).unwrap();
            context.run_into(&[x.view()], &mut [y.view_mut()]).unwrap();
            assert_eq!(elements(&y), doubled, "{from:?} to {to:?}");
        }
    }
}

#[test]
fn slices_and_repeats_touch_only_their_elements() {
    let mut context = main_of(DOUBLE, &options()).context().unwrap();
    let repeated = NDArrayView::from_slice(&[3.0_f32], StridedShape::new([2, 6], [0, 0])).unwrap();
    let mut canvas = zeros([2, 8]);
    context.run_into(&[repeated], &mut [canvas.view_mut().slice(1, 1..7).unwrap()]).unwrap();
    assert_eq!(elements(&canvas), [0.0, 6.0, 6.0, 6.0, 6.0, 6.0, 6.0, 0.0].repeat(2));
}

/// A copy of an argument would show in the workspace that the caller lends.
#[test]
fn the_preferred_layout_is_used_in_place() {
    let text =
        "fn main(a: f32[16, 40], b: f32[70, 40]) -> (y) { y = contract(a, b, \"ik,jk->ij\") }";
    let main = main_of(text, &options());
    let descriptor = main.descriptor().input_descriptor("b").unwrap();
    let (a, mut row_major) = (ramp([16, 40]), zeros([70, 40]));
    let marker = 0.001_234_f32;
    row_major.as_mut_slice().unwrap()[1234] = marker;
    let mut preferred = NDArray::from_descriptor(descriptor).unwrap();
    preferred.view_mut().copy_from(&row_major.view()).unwrap();
    assert!(!preferred.is_row_major());
    assert_eq!(main.fill_strides("b", [70, 40]).unwrap(), preferred.strides());

    let mut context = main.context().unwrap();
    let mut run = |b: &NDArray| {
        let (mut y, mut workspace) = (zeros([16, 70]), vec![0; context.workspace_size()]);
        let buffers = Buffers::default().workspace(&mut workspace);
        context.run_into_with(&[a.view(), b.view()], &mut [y.view_mut()], buffers).unwrap();
        (elements(&y), workspace.windows(4).any(|bytes| bytes == marker.to_ne_bytes()))
    };
    let ((direct, copied_preferred), (staged, copied_row_major)) =
        (run(&preferred), run(&row_major));
    assert!(!copied_preferred && copied_row_major);
    assert_eq!(direct, staged);
    assert_eq!(direct[30], 34.0 * marker);

    let fixed = main_of(text, &options().row_major_inputs(true));
    assert_eq!(fixed.fill_strides("b", [70, 40]).unwrap(), [40, 1]);
}

#[test]
fn a_short_workspace_is_refused() {
    let mut context = main_of(DOUBLE, &options().dim("n", 1)).context().unwrap();
    let mut workspace = vec![0; context.workspace_size() - 1];
    let buffers = Buffers::default().workspace(&mut workspace);
    let outcome =
        context.run_into_with(&[ramp([1, 6]).view()], &mut [zeros([1, 6]).view_mut()], buffers);
    let Err(Error::WorkspaceTooSmall { expected, found, .. }) = outcome else {
        panic!("{outcome:?}");
    };
    assert_eq!(expected, found + 1);
}

#[test]
fn elements_narrower_than_a_byte_keep_their_neighbours() {
    let text = "fn main(x: u4[n]) -> (y) { y = cast(cast(x, u8) + 1, u4) }";
    let mut context = main_of(text, &options()).context().unwrap();
    let x = NDArray::from_bytes(ScalarType::U4, &[0x21, 0x03], [3]).unwrap();
    let mut y = NDArray::from_bytes(ScalarType::U4, &[0x00, 0xf0], [4]).unwrap();
    context.run_into(&[x.view()], &mut [y.view_mut().slice(0, 0..3).unwrap()]).unwrap();
    assert_eq!(*y.to_bytes().unwrap(), [0x32, 0xf4]);
}
