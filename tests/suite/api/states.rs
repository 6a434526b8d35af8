use graphc::{Buffers, Context, Error, Model, NDArray, ScalarType, Shape, StridedShape};

use super::onnx::{FLOAT, model};
use super::{elements, floats, main_of, options, ramp, zeros};

const TOTAL: &str = "fn main(x: f32[n], i: i64[], state total: f32[n]) -> (y) {
    total <- total + x
    y = total[i]
}";

pub const CACHE: &str = "fn main(x: f32[2, new], state cache: f32[2, past]) -> (y) {
    all = concat(cache, x, axis = 1)
    cache <- all
    y = sum(all, 1)
}";

pub const HISTORY: &str = "fn main(x: f32[2, new], state history: f32[2, 5]) -> (y) {
    all = concat(history, x, axis = 1)
    history <- slice(all, axis = 1, start = new, count = 5)
    y = sum(all, 1)
}";

fn state(context: &Context, name: &str) -> Vec<f32> {
    context.state(name).unwrap().to_vec().unwrap()
}

fn add(context: &mut Context, x: &NDArray, index: i64) -> graphc::Result<f32> {
    let outputs = context.run([("x", x.view()), ("i", NDArray::full(index, [])?.view())])?;
    Ok(outputs["y"].get([])?)
}

#[test]
fn a_state_is_kept_set_and_reset() {
    let mut context = main_of(TOTAL, &options()).context().unwrap();
    let sums: Vec<_> = (0..3).map(|_| add(&mut context, &ramp([3]), 2).unwrap()).collect();
    assert_eq!(sums, [0.0, 2.0, 4.0]);
    let clash = add(&mut context, &ramp([4]), 0).unwrap_err();
    assert_eq!(clash.to_string(), "`n` is 4 in `x`, but 3 in `total`");

    context.reset_states().unwrap();
    add(&mut context, &ramp([4]), 0).unwrap();
    assert_eq!(state(&context, "total"), [0.0, 1.0, 2.0, 3.0]);
    context.set_state("total", &floats(&[7.0, 8.0], [2]).view()).unwrap();
    assert_eq!(add(&mut context, &ramp([2]), 1).unwrap(), 8.0);
}

#[test]
fn an_error_leaves_states_as_they_were() {
    let main = main_of(TOTAL, &options());
    let mut context = main.context().unwrap();
    add(&mut context, &ramp([3]), 0).unwrap();
    assert!(matches!(add(&mut context, &ramp([3]), 99), Err(Error::Run(_))));
    assert!(add(&mut context, &ramp([3, 1]), 0).is_err());
    assert_eq!(state(&context, "total"), [0.0, 1.0, 2.0]);
    assert_eq!(add(&mut context, &ramp([3]), 2).unwrap(), 2.0);

    let (mut total, outside) = (ramp([3]), NDArray::full(99_i64, []).unwrap());
    let x = ramp([3]);
    main.run_with([("x", x.view()), ("i", outside.view())], [("total", total.view_mut())])
        .unwrap_err();
    assert_eq!(elements(&total), [0.0, 1.0, 2.0]);
}

#[test]
fn appended_states_match_a_plain_list() {
    let cases = [
        (CACHE, "cache", options(), None),
        (CACHE, "cache", options().dim_bounds("past", 0..=200), None),
        (HISTORY, "history", options(), Some(5)),
    ];
    for (text, name, options, kept) in cases {
        let mut context = main_of(text, &options).context().unwrap();
        for _ in 0..2 {
            let mut rows = [vec![0.0; kept.unwrap_or(0)], vec![0.0; kept.unwrap_or(0)]];
            for step in 0..40 {
                let new = [1, 1, 3, 0, 1, 7][step % 6];
                let x: Vec<_> = (0..2 * new).map(|at| (step * 3 + at) as f32).collect();
                let outputs = context.run([("x", floats(&x, [2, new]).view())]).unwrap();
                rows[0].extend(&x[..new]);
                rows[1].extend(&x[new..]);
                assert_eq!(
                    elements(&outputs["y"]),
                    rows.each_ref().map(|row| row.iter().sum::<f32>())
                );
                rows.iter_mut().for_each(|row| drop(row.drain(..kept.map_or(0, |_| new))));
                assert_eq!(state(&context, name), rows.concat(), "{name} at step {step}");
            }
            context.reset_states().unwrap();
        }
    }
}

#[test]
fn a_bounded_cache_never_moves_and_stops_at_its_bound() {
    let mut context = main_of(CACHE, &options().dim_bounds("past", 0..=9)).context().unwrap();
    context.set_dynamic_shapes([("x", Shape::from([2, 1]))]).unwrap();
    let strides = context.state("cache").unwrap().strides().to_vec();
    let mut addresses = std::collections::BTreeSet::new();
    for _ in 0..9 {
        context.run([("x", ramp([2, 1]).view())]).unwrap();
        addresses.insert(context.state("cache").unwrap().as_ptr());
    }
    assert_eq!((addresses.len(), strides), (1, vec![10, 1]));
    let full = context.run([("x", ramp([2, 1]).view())]).unwrap_err();
    let message = "axis 1 of `cache` must be past, from 0 to 9, but this run would make it 10";
    assert_eq!(full.to_string(), message);
}

#[test]
fn a_run_that_would_pass_a_bound_changes_no_state() {
    // One is appended to in place, one is written anew, and one has a size from data.
    for next in ["concat(seen, x)", "concat(x, seen)", "concat(seen, x[nonzero(x)[0]])"] {
        let text = format!(
            "fn main(x: f32[n], state runs: f32, state seen: f32[m]) -> () where m <= 5 {{
                runs <- runs + 1
                seen <- {next}
            }}"
        );
        let mut context = main_of(&text, &options()).context().unwrap();
        let mut runs = 0.0;
        for (count, held) in [(6, 0), (3, 3), (3, 3), (2, 5), (1, 5)] {
            let before = state(&context, "seen").len();
            match context.run([("x", floats(&vec![7.0; count], [count]).view())]) {
                Ok(_) => runs += 1.0,
                Err(Error::WrongSize { found, .. }) => assert_eq!(found, before + count),
                Err(error) => panic!("{error}"),
            }
            assert_eq!(state(&context, "seen"), vec![7.0; held], "{next}");
            assert_eq!(state(&context, "runs"), [runs], "{next}");
        }
        assert_eq!(runs, 2.0);
    }
}

#[test]
fn a_state_neither_shrinks_past_its_bound_nor_leaves_a_fixed_size() {
    for (declared, runs) in [("f32[m]) -> () where m >= 2", 2), ("f32[4]) -> ()", 0)] {
        let text = format!("fn main(state rest: {declared} {{ rest <- rest[1:] }}");
        let mut context = main_of(&text, &options()).context().unwrap();
        context.set_state("rest", &ramp([4]).view()).unwrap();
        assert_eq!((0..4).filter(|_| context.run([]).is_ok()).count(), runs);
        assert_eq!(state(&context, "rest"), elements(&ramp([4]))[runs..]);
    }
}

#[test]
fn a_state_may_grow_by_a_size_that_depends_on_data() {
    let text =
        "fn main(x: f32[n], state found: i64[m]) -> () { found <- concat(found, nonzero(x)[0]) }";
    let mut context = main_of(text, &options()).context().unwrap();
    [3, 1, 5000].into_iter().for_each(|n| drop(context.run([("x", ramp([n]).view())]).unwrap()));
    let expected: Vec<i64> = (1..3).chain(1..5000).collect();
    assert_eq!(context.state("found").unwrap().to_vec::<i64>().unwrap(), expected);
}

#[test]
fn the_caller_may_own_a_state_in_any_layout() {
    let mut context = main_of(HISTORY, &options()).context().unwrap();
    let mut history = NDArray::zeros(ScalarType::F32, StridedShape::new([2, 5], [1, 3])).unwrap();
    for _ in 0..2 {
        let mut states = [history.view_mut()];
        let buffers = Buffers::default().states(&mut states);
        context
            .run_into_with(&[ramp([2, 2]).view()], &mut [zeros([2]).view_mut()], buffers)
            .unwrap();
    }
    assert_eq!(elements(&history), [0.0, 0.0, 1.0, 0.0, 1.0, 0.0, 2.0, 3.0, 2.0, 3.0]);
    assert_eq!(state(&context, "history"), [0.0; 10]);

    let (main, x) = (main_of(CACHE, &options()), ramp([2, 1]));
    assert!(matches!(main.run([("x", x.view())]), Err(Error::MissingArgument { .. })));
    let grown = main.run_with([("x", x.view())], [("cache", ramp([2, 3]).view_mut())]);
    assert!(matches!(grown, Err(Error::WrongResultShape { .. })));
}

#[test]
fn an_onnx_output_is_tied_to_an_input() {
    let sum = model("Add", &[("x", FLOAT, &["n"]), ("total", FLOAT, &["m"])], None);
    let model = Model::from_onnx(sum).unwrap();
    let main = model.compile(&options().state("y", "total")).unwrap().function("main").unwrap();
    assert!(main.descriptor().state_names().eq(["total"]));
    let mut context = main.context().unwrap();
    (0..3).for_each(|_| drop(context.run([("x", ramp([3]).view())]).unwrap()));
    assert_eq!(state(&context, "total"), [0.0, 3.0, 6.0]);
    assert!(matches!(
        model.compile(&options().state("z", "total")),
        Err(Error::UnknownName { .. })
    ));
}
