//! What a context sets aside, and what it gives back.

use std::sync::{Arc, Barrier};
use std::{env, fs, thread};

use graphc::{Buffers, NDArray, NDArrayView, RunOptions, Shape, StridedShape};

use super::command_line::Shell;
use super::{main_of, options, zeros};

const MEGABYTE: usize = 1 << 20;

/// The elements of a large call. An array of them takes 100 MB.
const LARGE: usize = 25 * MEGABYTE;

/// These need such an array in the workspace, for a size from data, and as a copy of an input.
const GREEDY: [&str; 3] = [
    "fn main(x: f32[n]) -> (y) { y = sum(scan(x[::-1], sum)[::1000]) }",
    "fn main(x: f32[n]) -> (y) { bind m = i64(x[0]) + n; y = sum(scan(iota(m, f32), sum)[::1000]) }",
    "fn main(x: f32[n]) -> (y) { y = x[0] }",
];

/// Runs the calling test again in a process of its own, whose memory no other test changes. The
/// result is true in that process.
fn is_alone() -> bool {
    if env::var_os("GRAPHC_TEST_IS_ALONE").is_some() {
        return true;
    }
    let mut command = std::process::Command::new(env::current_exe().unwrap());
    command.args(["--exact", thread::current().name().unwrap()]).env("GRAPHC_TEST_IS_ALONE", "1");
    let printed = String::from_utf8(command.output().unwrap().stdout).unwrap();
    assert!(printed.contains(" 1 passed"), "{printed}");
    false
}

fn resident_megabytes() -> usize {
    let status = fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:")).unwrap();
    line.trim_end_matches("kB").trim().parse::<usize>().unwrap() / 1024
}

/// Zeros that take no memory, and have to be copied.
fn repeated(count: usize) -> NDArrayView<'static> {
    NDArrayView::from_slice(&[0.0_f32], StridedShape::new([count], [0])).unwrap()
}

#[test]
fn no_room_is_set_aside_for_copies_of_huge_arguments() {
    let text = "fn main(x: u8[n]) -> (y) { y = x + 1 }";
    let fixed = main_of(text, &options().dim("n", 1_000_000_000)).context().unwrap();
    let mut set = main_of(text, &options()).context().unwrap();
    set.set_batch_size(1_000_000_000).unwrap();
    assert!(fixed.workspace_size().max(set.workspace_size()) < 1000);

    // The input and the output fit, and a copy of either would not.
    let shell = Shell::new();
    shell.write("next.graph", text);
    shell.save("x.npy", &NDArray::zeros(graphc::ScalarType::U8, [200 * MEGABYTE]).unwrap());
    let line = "run next.graph --inputs x.npy --threads 1";
    shell.expect_after("ulimit -v 600000", 0, line);
    shell.expect_after("ulimit -v 600000", 0, &format!("{line} --dynamic"));
}

#[test]
fn a_huge_argument_is_copied_beside_a_lent_workspace() {
    let text = "fn main(x: f32[n], small: f32[2]) -> (y) { y = x[-1] + small[1] }";
    let mut context = main_of(text, &options().dim("n", LARGE)).context().unwrap();
    let (mut workspace, mut y) = (vec![0; context.workspace_size()], zeros([]));
    assert!(workspace.len() < 1000);
    let inputs = [(&[3.0_f32], LARGE), (&[4.0], 2)]
        .map(|(x, count)| NDArrayView::from_slice(x, StridedShape::new([count], [0])).unwrap());
    let buffers = Buffers::default().workspace(&mut workspace);
    context.run_into_with(&inputs, &mut [y.view_mut()], buffers).unwrap();
    assert_eq!(y.get::<f32>([]).unwrap(), 7.0);
}

#[test]
fn small_calls_give_memory_back_unless_shapes_were_set() {
    if !is_alone() {
        return;
    }
    for (text, has_set_shapes) in GREEDY.into_iter().flat_map(|x| [(x, false), (x, true)]) {
        let mut context = main_of(text, &options()).context().unwrap();
        if has_set_shapes {
            context.set_dynamic_shapes([("x", Shape::from([LARGE]))]).unwrap();
        }
        let before = resident_megabytes();
        context.run([("x", repeated(LARGE))]).unwrap();
        let large = resident_megabytes();
        assert!(large > before + 90, "{text}");
        (0..8).for_each(|_| drop(context.run([("x", repeated(10))]).unwrap()));
        let expected = if has_set_shapes { large } else { before };
        assert!(resident_megabytes().abs_diff(expected) < 10, "{text}, set: {has_set_shapes}");
    }
}

#[test]
fn fixed_shapes_dont_keep_what_a_size_from_data_took() {
    if !is_alone() {
        return;
    }
    let text = "fn main(x: i64) -> (y) { bind m = x; y = sum(scan(iota(m, f32), sum)[::1000]) }";
    let mut context = main_of(text, &options()).context().unwrap();
    let mut run = |size: usize| {
        context.run([("x", NDArray::full(size as i64, []).unwrap().view())]).unwrap();
        resident_megabytes()
    };
    let large = run(LARGE);
    assert!([10; 8].map(run)[7] + 90 < large);
}

#[test]
fn a_function_gives_back_what_calls_at_the_same_time_took() {
    if !is_alone() {
        return;
    }
    let main = main_of(GREEDY[2], &options());
    let (before, all) = (resident_megabytes(), Arc::new(Barrier::new(3)));
    let together = main.with_options(RunOptions::default().cancel_if(move || {
        all.wait();
        false
    }));
    thread::scope(|scope| {
        for _ in 0..3 {
            scope.spawn(|| together.run([("x", repeated(LARGE))]).unwrap());
        }
    });
    assert!(resident_megabytes() > before + 290);
    (0..20).for_each(|_| drop(main.run([("x", repeated(10))]).unwrap()));
    assert!(resident_megabytes() < before + 10);
}
