//! What programs compute.

use graphc::{Error, Stage};

use super::notation::Draft;
use super::runner::{Written, array, assert_outputs, check, options};
use crate::proto::*;

#[test]
fn a_layer_with_weights_in_a_file() {
    check(
        "input x:fp32[?,1,3]
         w:fp32[2,1,2] = const val=@fp32[2,1,2]:1,10,-1,0; same:string[] = const val='same'
         c:fp32[?,2,3] = conv x=x weight=w bias=fp32[2]:0,2 pad_type=same pad=0,0
         y:fp32[?,2,3] = relu x=c; return y",
        "x=fp32[1,1,3]:1,2,3",
        "y=fp32[1,2,3]:21,32,3,1,0,0",
    );
}

#[test]
fn f16_is_rounded_by_casts_steps_and_outputs_but_not_within_arithmetic() {
    // 2049 is no f16, and rounds to 2048.
    check(
        "input x:fp32[1]; h:fp16[1] = cast x=x dtype='fp16'
         more:fp16[1] = add x=h y=fp16[]:1; back:fp16[1] = sub x=more y=h
         same:bool[1] = equal x=more y=h; wide:fp32[1] = cast x=more dtype='fp32'
         return back same wide more",
        "x=fp32[1]:2048.5",
        "back=fp16[1]:1 same=bool[1]:1 wide=fp32[1]:2048 more=fp16[1]:2048",
    );
}

#[test]
fn flexible_sizes_have_names_and_bounds() {
    let package = Written::new("input x:fp32[2..5,?,3]; y:fp32[?,?,3] = abs x=x; return y");
    let program = package.load().compile(&options()).unwrap();
    let main = program.function("main").unwrap();
    assert_eq!(main.descriptor().output_descriptor("y").unwrap().to_string(), "f32[x_0, x_1, 3]");
    let run = |x| main.run([("x", array(x).view())]);
    assert_outputs(&run("fp32[2,1,3]:-1").unwrap(), "y=fp32[2,1,3]:1");
    assert_outputs(&run("fp32[5,9,3]:-2").unwrap(), "y=fp32[5,9,3]:2");
    assert!(matches!(run("fp32[6,1,3]:0"), Err(Error::WrongSize { axis: 0, .. })));
    assert_eq!(program.compilations(), 1);
}

#[test]
fn enumerated_shapes_and_images_give_bounds() {
    let shapes = [[1, 8], [1, 2]].map(|sizes| ArrayShape { sizes: sizes.into() }).into();
    let array = ArrayFeatureType { enumerated: Some(EnumeratedShapes { shapes }), range: None };
    let sizes = [(4, 3), (9, 6)].map(|(width, height)| ImageSize { width, height }).into();
    let image = ImageFeatureType { enumerated: Some(EnumeratedImageSizes { sizes }), range: None };
    let mut draft = Draft::parse("input x:fp32[1,?]; input i:fp32[1,3,?,?]; return x i");
    let features = &mut draft.description.functions[0].input;
    features[0].r#type = Some(FeatureType { array: Some(array), image: None });
    features[1].r#type = Some(FeatureType { array: None, image: Some(image) });
    let model = draft.write().load();
    let bounds = |name, axis: usize| {
        model.functions()[0].input_descriptor(name).unwrap().shape()[axis].bounds()
    };
    assert_eq!([bounds("x", 1), bounds("i", 2), bounds("i", 3)], [(2, 8), (3, 6), (4, 9)]);
}

#[test]
fn a_flexible_size_may_be_a_broadcast_one() {
    let sum = Written::new("input x:fp32[?]; input y:fp32[?]; z:fp32[?] = add x=x y=y; return z");
    let main = sum.load().compile(&options()).unwrap().function("main").unwrap();
    let (x, y) = (array("fp32[1]:10"), array("fp32[3]:1,2,3"));
    assert_outputs(&main.run([("x", x.view()), ("y", y.view())]).unwrap(), "z=fp32[3]:11,12,13");
}

#[test]
fn sizes_stay_symbolic_through_16_bits_and_division() {
    let program = "input x:fp32[?]; s:int32[1] = shape x=x; t:int16[1] = cast x=s dtype='int16'
         u:int16[] = gather x=t indices=uint16[]:0; n:int32[] = cast x=u dtype='int32'
         half:int32[] = floor_div x=n y=2; y:int32[?] = range_1d start=0 end=half step=1
         return y u";
    check(program, "x=fp32[7]:0", "y=int32[3]:0,1,2 u=int16[]:7");
    let dump = Written::new(program).load().dump(Stage::Import, &options(), &[]).unwrap();
    assert!(!dump.to_string().contains("bind"), "{dump}");
}

#[test]
fn a_size_from_data_may_stand_beside_minus_one() {
    check(
        "input x:fp32[6]; input n:int32[]; s:int32[2] = concat values=n+-1 axis=0
         y:fp32[?,?] = reshape x=x shape=s; return y",
        "x=fp32[6]:1,2,3,4,5,6 n=int32[]:3",
        "y=fp32[3,2]:1,2,3,4,5,6",
    );
}

#[test]
fn a_state_is_read_as_it_was_last_written() {
    let package = Written::new(
        "input x:fp16[?]; input at:int32[1]; state cache:fp16[4]; state idle:fp16[1]
         before:fp16[4] = read_state input=cache; n:int32[1] = shape x=x; end:int32[1] = add x=at y=n
         next:fp16[4] = slice_update x=before update=x begin=at end=end
         = write_state input=cache data=next
         after:fp16[4] = read_state input=cache; return before after",
    );
    let main = package.load().compile(&options()).unwrap().function("main").unwrap();
    assert!(main.descriptor().state_names().eq(["cache", "idle"]));
    let mut context = main.context().unwrap();
    let mut run = |x, at| context.run([("x", array(x).view()), ("at", array(at).view())]).unwrap();
    assert_outputs(&run("fp16[2]:1,2", "int32[1]:0"), "before=fp16[4]:0 after=fp16[4]:1,2,0,0");
    assert_outputs(&run("fp16[1]:3", "int32[1]:2"), "before=fp16[4]:1,2,0,0 after=fp16[4]:1,2,3,0");
}

#[test]
fn a_loop_tests_before_each_iteration() {
    let program = "input n:int32[]; input x:fp16[2]
         block i:int32[] v:fp16[2]; go:bool[] = less x=i y=n; return go
         block i:int32[] v:fp16[2]; j:int32[] = add x=i y=1; w:fp16[2] = add x=v y=x; return j w
         count:int32[] y:fp16[2] = while_loop loop_vars=0+x; return count y";
    check(program, "n=int32[]:3 x=fp16[2]:1,2", "count=int32[]:3 y=fp16[2]:4,8");
    check(program, "n=int32[]:0 x=fp16[2]:1,2", "count=int32[]:0 y=fp16[2]:1,2");
}

#[test]
fn a_branch_takes_its_first_block_for_true() {
    let program = "input p:int32[1]; input x:fp32[?]; is:bool[1] = cast x=p dtype='bool'
         block; twice:fp32[?] = concat values=x+x axis=0; return twice
         block; return x
         y:fp32[?] = cond pred=is; return y";
    check(program, "p=int32[1]:5 x=fp32[2]:1,2", "y=fp32[4]:1,2");
    check(program, "p=int32[1]:0 x=fp32[2]:1,2", "y=fp32[2]:1,2");
}

#[test]
fn a_list_holds_the_steps_of_a_loop() {
    check(
        "input x:fp32[3,2]; empty:list = make_list init_length=3 elem_shape=2 dtype='fp32'
         steps:list = list_scatter ls=empty indices=2,1,0 value=x; n:int32[] = list_length ls=steps
         block i:int32[] l:list; go:bool[] = less x=i y=n; return go
         block i:int32[] l:list; v:fp32[2] = list_read ls=steps index=i; w:fp32[2] = square x=v
           m:list = list_write ls=l index=i value=w; j:int32[] = add x=i y=1; return j m
         count:int32[] all:list = while_loop loop_vars=0+empty
         y:fp32[2,2] = list_gather ls=all indices=0,2; return y",
        "x=fp32[3,2]:1,2,3,4,5,6",
        "y=fp32[2,2]:25,36,1,4",
    );
}

#[test]
fn a_reversed_layer_gives_its_steps_in_the_order_of_reading() {
    check(
        "input x:fp32[?,1,1]
         y:fp32[?,1,1] h:fp32[1,1] = rnn x=x initial_h=fp32[1,1]:0 weight_ih=fp32[1,1]:1 \
           weight_hh=fp32[1,1]:10 direction='reverse' activation='linear' output_sequence=true
         return y h",
        "x=fp32[3,1,1]:1,2,3",
        "y=fp32[3,1,1]:3,32,321 h=fp32[1,1]:321",
    );
}

#[test]
fn palettes_of_every_width() {
    // Few enough elements to be expanded during the import, and too many.
    for (bits, count) in [1, 2, 3, 4, 6, 8].into_iter().flat_map(|bits| [(bits, 5), (bits, 1051)]) {
        let (entries, last) = (1 << bits, (1 << bits) - 1);
        let table: String = (0..entries).map(|code| format!("{},", code + 100)).collect();
        let program = format!(
            "input x:fp32[]; w:fp32[{count}] = constexpr_lut_to_dense \
               indices=@uint{bits}[{count}]:{last},0,1 lut=fp32[1,{entries},1]:{table}
             y:fp32[{count}] = sub x=w y=x; return y"
        );
        check(&program, "x=fp32[]:100", &format!("y=fp32[{count}]:{last},0,1"));
    }
}

#[test]
fn quantised_blocks_and_sparse_weights() {
    check(
        "q:fp16[2,4] = constexpr_blockwise_shift_scale data=@int4[2,4]:-8,7,1,2,0,1,2,3 \
           scale=fp16[2,2]:1,10,0.5,2 offset=int4[2,2]:0,1,-2,0
         s:fp32[2,3] = constexpr_sparse_to_dense nonzero_data=@fp32[3]:7,8,9 mask=uint1[2,3]:0,1
         old:fp32[5] = constexpr_sparse_to_dense nonzero_data=fp32[2]:7,8 mask=uint8[1]:12 \
           shape=uint32[1]:5
         return q s old",
        "",
        "q=fp16[2,4]:-8,7,0,10,1,1.5,4,6 s=fp32[2,3]:0,7,0,8,0,9 old=fp32[5]:0,0,7,8,0",
    );
}

#[test]
fn zeros_in_a_shape_are_matched_by_the_opset() {
    for (opset, shape) in [("CoreML6", "2,12"), ("CoreML7", "3,8")] {
        let program = format!(
            "function main {opset}; input x:fp32[2,3,4]; y:fp32[?,?] = reshape x=x shape=0,-1
             return y"
        );
        check(&program, "x=fp32[2,3,4]:1", &format!("y=fp32[{shape}]:1"));
    }
}

#[test]
fn a_scatter_divides_exactly() {
    // In `f32`, 41 times the reciprocal of 41 is not 1, and 1e-40 has no reciprocal.
    check(
        "input x:fp32[4]; input u:fp32[4]
         y:fp32[4] = scatter data=x indices=0,1,2,2 updates=u mode='div'; return y",
        "x=fp32[4]:41,1e-40,42,5 u=fp32[4]:41,1e-40,7,3",
        "y=fp32[4]:1,1,2,5",
    );
}

#[test]
fn a_list_grows_to_hold_a_write() {
    check(
        "input x:fp32[2]; empty:list = make_list init_length=1 elem_shape=2 dtype='fp32'
         long:list = list_write ls=empty index=3 value=x; n:int32[] = list_length ls=long
         y:fp32[2,2] = list_gather ls=long indices=3,2; return n y",
        "x=fp32[2]:1,2",
        "n=int32[]:4 y=fp32[2,2]:1,2,0,0",
    );
}

#[test]
fn a_product_of_integers_and_floats_has_the_type_of_its_input() {
    check(
        "input x:fp16[1,2]; input i:int32[1,2]
         y:fp16[1,1] = matmul x=x y=int32[2,1]:2,100; j:int32[1,1] = matmul x=i y=fp16[2,1]:0.5,2
         z:fp16[1,1] = linear x=x weight=int32[1,2]:2,100 bias=int32[1]:7; return y j z",
        "x=fp16[1,2]:0.25,3 i=int32[1,2]:4,5",
        "y=fp16[1,1]:300.5 j=int32[1,1]:12 z=fp16[1,1]:307.5",
    );
}

#[test]
fn an_lstm_clips_its_memory() {
    // Every gate is the input, so the memory is `x · memory + x²`, and the result `x · memory`.
    check(
        "input x:fp32[3,1,1]
         y:fp32[3,1,1] h:fp32[1,1] c:fp32[1,1] = lstm x=x initial_h=fp32[1,1]:0 \
           initial_c=fp32[1,1]:0 weight_ih=fp32[4,1]:1 weight_hh=fp32[4,1]:0 clip=5.0 \
           recurrent_activation='linear' cell_activation='linear' activation='linear' \
           output_sequence=true
         return y c",
        "x=fp32[3,1,1]:2,2,-3",
        "y=fp32[3,1,1]:8,10,15 c=fp32[1,1]:-5",
    );
}

#[test]
fn boxes_that_a_better_one_overlaps_are_suppressed() {
    // The first two boxes overlap, and are best in different classes. The third lies apart.
    let older = |is_per_class: bool| {
        format!(
            "function main CoreML6; input b:fp32[?,?,4]; input s:fp32[?,?,2]
             kept:fp32[?,4,4] scores:fp32[?,4,2] at:int32[?,4] count:int32[?] = \
               non_maximum_suppression boxes=b scores=s iou_threshold=0.5 score_threshold=1.5 \
               max_boxes=4 per_class_suppression={is_per_class}
             return at count"
        )
    };
    let inputs = "b=fp32[2,3,4]:0,0,4,4,1,0,4,4,9,9,2,2 s=fp32[2,3,2]:3,0,0,4,2,1,0,0,0,0,1,0";
    check(&older(false), inputs, "at=int32[2,4]:1,2,-1,-1,2,-1,-1,-1 count=int32[2]:2,1");
    check(&older(true), inputs, "at=int32[2,4]:1,0,2,-1,2,-1,-1,-1 count=int32[2]:3,1");
    check(
        "input b:fp16[1,4,?]; input s:fp16[1,1,?]
         kept:fp16[1,4,3] scores:fp16[1,1,3] at:int32[1,3] = non_maximum_suppression boxes=b \
           scores=s iou_threshold=fp16[]:0.5 max_boxes=3
         return kept scores at",
        "b=fp16[1,4,3]:0,1,9,0,0,9,4,4,2,4,4,2 s=fp16[1,1,3]:3,4,-2",
        "kept=fp16[1,4,3]:1,9,0,0,9,0,4,2,0,4,2,0 scores=fp16[1,1,3]:4,-2,0 at=int32[1,3]:1,2,-1",
    );
}

#[test]
fn a_shape_from_data_may_hold_minus_one_and_zero_and_broadcast() {
    let program = "input x:fp32[?,?]; input t:int32[2]; r:fp32[?,?] = reshape x=x shape=t
         y:fp32[?,?] = add x=r y=fp32[2]:10,20; return y";
    check(program, "x=fp32[2,2]:1,2,3,4 t=int32[2]:0,-1", "y=fp32[2,2]:11,22,13,24");
    check(program, "x=fp32[1,2]:1,2 t=int32[2]:-1,1", "y=fp32[2,2]:11,21,12,22");
}

#[test]
fn a_size_of_zero_from_data_keeps_an_axis_of_a_resized_image() {
    let program = "input x:fp32[1,?,?]; input s:int32[3]
         y:fp32[1,?,?] = resize x=x shape=s resized_dims=2 interpolation_mode='NEAREST_NEIGHBOR'
         return y";
    check(program, "x=fp32[1,1,2]:1,2 s=int32[3]:1,0,0", "y=fp32[1,1,2]:1,2");
    check(program, "x=fp32[1,1,2]:1,2 s=int32[3]:1,0,4", "y=fp32[1,1,4]:1,1,2,2");
}
