//! The loop tree after each rewrite that schedules it, and the kernels of CPUs that this one may not be.

use graphc_codegen::{Listing, Options};
use graphc_passes::Settings;
use graphc_schedule::{Rewrite, Target, fuse};
use insta::assert_snapshot;

fn kernels(source: &str, target: Target, listing: Listing) -> String {
    let graph = graphc_text::text::parse(source, None).unwrap().functions.remove(0).1;
    let fused = fuse(graphc_passes::run(&graph, .., &Settings::new(target)).unwrap());
    let platform =
        graphc_codegen::Platform::named(Some("x86_64-unknown-linux-gnu"), Some(target.isa), &[])
            .unwrap();
    let options = Options { platform, target, flush_denormals: false, threads: 1 };
    graphc_codegen::listing(&[fused], &options, listing).unwrap()
}

/// The last kernel of `source`. Those before it pack its operands.
fn listing(source: &str, target: Target, listing: Listing) -> String {
    let all = kernels(source, target, listing);
    all[all.rfind("kernel ").unwrap()..].into()
}

/// The source, and its tree before and after `rewrite`, which must change it.
fn effect_of(rewrite: Rewrite, source: &str) -> String {
    let tree = |last| listing(source, Target::AVX2, Listing::Loops(last));
    let earlier = Rewrite::ALL.iter().copied().rfind(|&other| other < rewrite);
    let (before, after) = (earlier.map(tree).unwrap_or_default(), tree(rewrite));
    assert_ne!(before, after);
    format!("{source}\n\n{before}becomes\n\n{after}")
}

const DENSE: &str =
    "fn main(x: f32[m, 600]) -> (y) { y = x @ reshape(iota(19200, f32), [600, 32]) }";

#[test]
fn row_blocks() {
    assert_snapshot!(effect_of(
        Rewrite::RowBlocks,
        "fn main(x: f32[n, 256]) -> (y) { y = softmax(x) }"
    ));
}

#[test]
fn a_running_softmax_skips_what_a_mask_hides() {
    let source = "fn main(q: f32[1200, 16], k: f32[1280, 16], v: f32[1280, 16]) -> (y) {
    is_past = iota(1280, i32) <= reshape(iota(1200, i32), [1200, 1])
    y = softmax(select(is_past, q @ transpose(k), -inf)) @ v
}";
    assert_snapshot!(effect_of(Rewrite::RowBlocks, source));
}

#[test]
fn threads_share_the_keys_of_one_query() {
    let source = "fn main(q: f32[2, 1, 16], k: f32[2, n, 16], v: f32[2, n, 16]) -> (y) {
        y = softmax(q @ transpose(k, [0, 2, 1])) @ v
    }";
    assert_snapshot!(kernels(source, Target::AVX2, Listing::Loops(Rewrite::RowBlocks)));
}

#[test]
fn a_loop_is_one_kernel() {
    let source = "fn main(x: f32[t, 16], first: f32[16], w: f32[16, 16]) -> (last, all) {
    last, all = for i in 0..t with (h = first) {
        next = tanh(h @ w + reshape(slice(x, 0, i, 1), [16]))
        yield next, next
    }
}";
    let all = kernels(source, Target::AVX2, Listing::Loops(Rewrite::LAST));
    assert_snapshot!(all.split("\n\n").find(|kernel| kernel.contains("resumable")).unwrap());
}

#[test]
fn stage_operand() {
    let source =
        "fn main(x: f32[1, 8, 512, 512]) -> (y) { y = max_pool(x, [3, 3], [2, 2], padding = 1) }";
    assert_snapshot!(effect_of(Rewrite::StageOperand, source));
}

#[test]
fn block_products() {
    let source = "fn main(a: f32[96, 8192], b: f32[8192, 256]) -> (y) { y = relu(a @ b) }";
    assert_snapshot!(effect_of(Rewrite::BlockProducts, source));
}

#[test]
fn straighten() {
    assert_snapshot!(effect_of(Rewrite::Straighten, "fn main(x: f32[n, 5, 7]) -> (y) { y = -x }"));
}

#[test]
fn decode_panels() {
    let source = "fn main(x: f32[m, 256]) -> (y) {
    codes = reshape(i8(iota(65536, i32)), [256, 256])
    y = x @ (f32(codes) * (iota(256, f32) + 1))
}";
    assert_snapshot!(effect_of(Rewrite::DecodePanels, source));
}

#[test]
fn stream_rows() {
    let source = "fn main(x: f32[n, 1024]) -> (y) { y = sum(x, 0) }";
    assert_snapshot!(effect_of(Rewrite::StreamRows, source));
}

#[test]
fn versions() {
    assert_snapshot!(effect_of(Rewrite::Versions, DENSE));
}

#[test]
fn tile() {
    assert_snapshot!(effect_of(Rewrite::Tile, &DENSE.replace("[m,", "[60,")));
}

#[test]
fn a_scan_has_lanes_across_its_serial_loop() {
    assert_snapshot!(effect_of(
        Rewrite::Tile,
        "fn main(x: f32[n, 64]) -> (y) { y = scan(x, sum, 0) }"
    ));
}

#[test]
fn block_sums() {
    assert_snapshot!(effect_of(Rewrite::BlockSums, "fn main(x: f32[n]) -> (y) { y = sum(x) }"));
}

#[test]
fn parallelize() {
    assert_snapshot!(effect_of(Rewrite::Parallelize, &DENSE.replace("[m,", "[60,")));
}

#[test]
fn peel_tails() {
    assert_snapshot!(effect_of(Rewrite::PeelTails, "fn main(x: f32[n]) -> (y) { y = -x }"));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "Cranelift is built without its x86-64 backend")]
fn bytes_are_multiplied_with_vnni() {
    let source = "fn main(x: u8[2, 8]) -> (y) {
        y = i32(x) @ i32(i8(reshape(iota(2048, i32), [8, 256])))
    }";
    let code = listing(source, Target::AVX512_VNNI, Listing::Asm);
    assert!(code.contains("vpdpbusd"));
    assert_snapshot!(code);
    assert!(listing(source, Target::AVX2_VNNI, Listing::Asm).contains("vpdpbusd ymm"));
}

#[test]
#[cfg_attr(not(target_arch = "x86_64"), ignore = "Cranelift is built without its x86-64 backend")]
fn floats_are_multiplied_in_bf16() {
    let source = "fn main(x: f32[2, 4]) -> (y) { y = x @ reshape(iota(64, f32), [4, 16]) }";
    let code = listing(source, Target { bf16_dots: true, ..Target::AVX512_VNNI }, Listing::Asm);
    assert!(code.contains("vdpbf16ps"));
    assert_snapshot!(code);
}
