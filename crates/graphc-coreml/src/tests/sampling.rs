//! Reading an image at given points.

use super::runner::check;

/// `resample` of one row of `f32` pixels at these columns.
#[track_caller]
fn check_row(pixels: &str, columns: &str, modes: &str, expected: &str) {
    let (width, count) = (pixels.split(',').count(), columns.split(',').count());
    let points: String = columns.split(',').map(|column| format!("{column},0,")).collect();
    check(
        &format!(
            "input x:fp32[1,1,1,?]; input p:fp32[1,1,?,2]
             y:fp32[1,1,1,?] = resample x=x coordinates=p align_corners=true {modes}; return y"
        ),
        &format!("x=fp32[1,1,1,{width}]:{pixels} p=fp32[1,1,{count},2]:{points}"),
        &format!("y=fp32[1,1,1,{count}]:{expected}"),
    );
}

#[test]
fn the_nearest_pixel_of_a_tie_is_the_later_one() {
    let (pixels, nearest) = ("10,11,12,13,14,15,16,17,18", "sampling_mode='nearest'");
    let columns = "6.5,5.5,0.5,0.49999997,-0.5,-0.51,8.5";
    check_row(pixels, columns, &format!("{nearest} padding_value=-1.0"), "17,16,11,10,10,-1,-1");
    let shares = format!("{nearest} coordinates_mode='normalized_zero_to_one'");
    check_row(pixels, "0.0625,0.062499996,0.8125", &shares, "11,10,17");
    check_row("11,22", "6.5,2.5", &format!("{nearest} padding_mode='symmetric'"), "11,11");
}

#[test]
fn the_padding_value_moves_only_the_points_that_read_it() {
    for (fill, half) in [("-1e9", "-5e8"), ("3e38", "1.5e38"), ("-inf", "-inf")] {
        let padding = format!("padding_value=fp32[]:{fill}");
        let expected = format!("11,22,16.5,{half},{fill},{fill},{fill}");
        check_row("11,22", "0,1,0.5,1.5,-1,7.3,inf", &padding, &expected);
        let nearest = format!("{padding} sampling_mode='nearest'");
        check_row("11,22", "0,1.2,2", &nearest, &format!("11,22,{fill}"));
    }
}

#[test]
fn an_affine_map_takes_each_pixel_of_the_result_to_its_source() {
    check(
        "input x:fp32[?,1,2,2]; input m:fp32[?,6]
         y:fp32[?,1,2,3] = affine x=x transform_matrix=m output_height=2 output_width=3 \
           sampling_mode='bilinear' padding_mode='constant' padding_value=0.0 \
           coordinates_mode='normalized_minus_one_to_one' align_corners=true
         return y",
        "x=fp32[2,1,2,2]:1,2,3,4 m=fp32[2,6]:0,1,0,1,0,0,1,0,2,0,1,0",
        "y=fp32[2,1,2,3]:1,2,3,2,3,4,2,1,0,4,2,0",
    );
}

#[test]
fn a_crop_is_filled_where_it_leaves_its_image() {
    let images = "x=fp32[2,1,2,3]:1,2,3,4,5,6,10,20,30,40,50,60";
    let crop = "crop_resize x=x target_height=1 target_width=3 pad_value=fp32[]:-1e9";
    check(
        &format!(
            "input x:fp32[?,1,2,3]; input b:fp32[?,4]
             y:fp32[?,1,1,3] = {crop} boxes=b box_indices=1,0 sampling_mode='ALIGN_CORNERS'
             return y"
        ),
        &format!("{images} b=fp32[2,4]:0,2,1,0,1,1.5,1,2.5"),
        "y=fp32[2,1,1,3]:45,35,25,5.5,6,-1e9",
    );
    let older = format!(
        "{crop} sampling_mode='STRICT_ALIGN_CORNERS' normalized_coordinates=true \
         box_coordinate_mode='CORNERS_WIDTH_FIRST'"
    );
    check(
        &format!(
            "function main CoreML6; input x:fp32[?,1,2,3]
             all:fp32[1,?,1,1,3] = {older} roi=fp32[1,1,4,1,1]:0.5,0,1,1
             one:fp32[1,1,1,1,3] = {older} roi=fp32[1,1,5,1,1]:1,0,1,1,1
             return all one"
        ),
        images,
        "all=fp32[1,2,1,1,3]:2,2.5,3,20,25,30 one=fp32[1,1,1,1,3]:40,50,60",
    );
}
