/* Tests the library as a C caller sees it. `.ci/c` links it with the allocator wrapped, and runs it
 * in an empty folder. */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "graphc.h"

static int passed, failed;
static size_t allocations;

#define COUNTED(result, name, parameters, arguments)           \
    result __real_##name parameters;                           \
    result __wrap_##name parameters {                          \
        __atomic_add_fetch(&allocations, 1, __ATOMIC_RELAXED); \
        return __real_##name arguments;                        \
    }
COUNTED(void *, malloc, (size_t size), (size))
COUNTED(void *, calloc, (size_t count, size_t size), (count, size))
COUNTED(void *, realloc, (void *old, size_t size), (old, size))
COUNTED(int, posix_memalign, (void **made, size_t align, size_t size), (made, align, size))

static void record(bool holds, int line) {
    if (!holds) printf("line %d fails; the last error is: %s\n", line, graphc_last_error());
    *(holds ? &passed : &failed) += 1;
}

#define CHECK(condition) record(condition, __LINE__)
#define OK(call) CHECK((call) == GRAPHC_STATUS_OK)
#define FAILS(call, status, words) \
    CHECK((call) == GRAPHC_STATUS_##status && strstr(graphc_last_error(), words))
#define HOLDS(array, type, ...) \
    CHECK(!memcmp(array, (type[]){__VA_ARGS__}, sizeof((type[]){__VA_ARGS__})))
#define VECTOR(type, array)                                                                   \
    ((graphc_tensor){.data_type = GRAPHC_TYPE_##type, .rank = 1, .data = array,               \
                     .shape = {sizeof array / sizeof *array}, .data_size_in_bytes = sizeof array})

/* Takes the model. */
static graphc_context *context_of(graphc_model *model) {
    graphc_program *program;
    graphc_context *context;
    OK(graphc_model_set_threads(model, 1));
    OK(graphc_program_compile(model, &program));
    OK(graphc_context_create(program, NULL, &context));
    graphc_model_destroy(model);
    graphc_program_destroy(program);
    return context;
}

static graphc_model *parse(const char *text) {
    graphc_model *model;
    OK(graphc_model_parse(text, &model));
    return model;
}

static void descriptions_follow_the_shapes(void) {
    graphc_context *context = context_of(parse("fn f(x: f32[n, 3]) -> (y) { y = sum(x, 1) }"));
    graphc_tensor x, y;
    const char *name;
    size_t count, bytes;
    OK(graphc_context_get_count(context, GRAPHC_ROLE_OUTPUT, &count));
    OK(graphc_context_get_name(context, GRAPHC_ROLE_INPUT, 0, &name));
    CHECK(count == 1 && !strcmp(name, "x"));
    FAILS(graphc_context_get_name(context, GRAPHC_ROLE_STATE, 0, &name), INVALID_ARGUMENT, "past");
    FAILS(graphc_context_get_count(context, 7, &count), INVALID_ARGUMENT, "GRAPHC_ROLE_");
    FAILS(graphc_context_get_tensor(context, "z", &x), INVALID_ARGUMENT, "no argument `z`");

    OK(graphc_context_get_tensor(context, "x", &x));
    CHECK(x.data_type == GRAPHC_TYPE_F32 && x.rank == 2 && !x.data && !strcmp(x.name, "x"));
    HOLDS(x.shape, ptrdiff_t, GRAPHC_DYNAMIC, 3);
    FAILS(graphc_tensor_get_allocation_size(&x, &bytes), INVALID_ARGUMENT, "axis 0 is -1");

    x.shape[0] = 2;
    OK(graphc_context_fill_strides(context, &x));
    HOLDS(x.stride, ptrdiff_t, 3, 1);
    OK(graphc_tensor_get_allocation_size(&x, &bytes));
    OK(graphc_context_set_dynamic_shapes(context, &x, 1, &y, 1));
    CHECK(bytes == 24 && y.rank == 1 && y.shape[0] == 2 && y.data_size_in_bytes == 8);

    float numbers[] = {1, 2, 3, 4, 5, 6}, sums[2];
    x.data = numbers, x.data_size_in_bytes = sizeof numbers, y.data = sums;
    OK(graphc_context_run(context, &x, 1, &y, 1));
    HOLDS(sums, float, 6, 15);
    x.stride[0] = 1, x.stride[1] = 2;
    OK(graphc_context_run(context, &x, 1, &y, 1));
    HOLDS(sums, float, 9, 12);
    x.stride[0] = x.stride[1] = 0;
    OK(graphc_context_run(context, &x, 1, &y, 1));
    HOLDS(sums, float, 6, 15);
    graphc_context_destroy(context);
}

static void preferred_layouts_hold_the_same_numbers(void) {
    enum { N = 96 };
    graphc_model *model = parse("fn main(a: f32[96, 96], b: f32[96, 96]) -> (y) { y = a @ b }");
    OK(graphc_model_set_flag(model, GRAPHC_FLAG_PREFERRED_LAYOUTS, true));
    graphc_context *context = context_of(model);
    static float identity[N][N], product[N][N];
    graphc_tensor square = {.data_type = GRAPHC_TYPE_F32, .rank = 2, .shape = {N, N}};
    graphc_tensor inputs[2] = {square, square}, y = square, *b = &inputs[1];
    inputs[0].data = identity, y.data = product;
    inputs[0].data_size_in_bytes = y.data_size_in_bytes = sizeof product;
    b->name = "b";
    OK(graphc_context_fill_strides(context, b));
    OK(graphc_tensor_get_allocation_size(b, &b->data_size_in_bytes));
    CHECK(b->interleave_factor > 1 && b->interleave_axis == 1);

    float *panels = b->data = calloc(1, b->data_size_in_bytes);
    int factor = b->interleave_factor ? (int)b->interleave_factor : 1, wrong = 0;
    for (int i = 0; i < N; i++) {
        identity[i][i] = 1;
        for (int j = 0; j < N; j++)
            panels[i * b->stride[0] + j / factor * b->stride[1] + j % factor] = (float)(i * N + j);
    }
    OK(graphc_context_run(context, inputs, 2, &y, 1));
    for (int at = 0; at < N * N; at++) wrong += product[at / N][at % N] != (float)at;
    CHECK(wrong == 0);
    free(panels);
    graphc_context_destroy(context);
}

static void bad_tensors_are_refused(void) {
    graphc_context *context = context_of(parse("fn main(x: f32[4]) -> (y) { y = -x }"));
    float in[4] = {1, 2, 3, 4}, out[4] = {0};
    const graphc_tensor good_x = VECTOR(F32, in), good_y = VECTOR(F32, out);
    graphc_tensor x, y;
#define REFUSED(change, words) \
    x = good_x, y = good_y, change; \
    FAILS(graphc_context_run(context, &x, 1, &y, 1), INVALID_ARGUMENT, words)
    REFUSED(x.data = NULL, "`x`: `data` is null");
    REFUSED(y.data = NULL, "`y`: `data` is null");
    REFUSED(x.data_size_in_bytes = 15, "`x`: the array takes 16 bytes, but 15");
    REFUSED(y.stride[0] = 2, "`y`: the array takes 28 bytes, but 16");
    REFUSED(x.data = (char *)in + 1, "unaligned");
    REFUSED(x.stride[0] = -1, "stride of axis 0 is -1");
    REFUSED(x.stride[0] = PTRDIFF_MAX, "overflows");
    REFUSED(x.rank = 9, "at most 8 axes");
    REFUSED(x.data_type = 0, "GRAPHC_TYPE_");
    REFUSED(x.data_type = GRAPHC_TYPE_I32, "must be f32, but is i32");
    REFUSED(x.data_type = GRAPHC_TYPE_BOOL, "a bool is 0 or 1");
    REFUSED(x.shape[0] = 3, "must be 4, but is 3");
    REFUSED(y.shape[0] = 3, "comes out with the shape [4]");
    REFUSED(x.name = "y", "`y` is in the position of `x`");
    REFUSED(y.data = in, "overlap");
    FAILS(graphc_context_run(context, NULL, 1, &good_y, 1), INVALID_ARGUMENT, "`inputs` is null");
    FAILS(graphc_context_run(context, &good_x, 1, NULL, 0), INVALID_ARGUMENT, "expected 1 output");
    FAILS(graphc_context_run(NULL, &good_x, 1, &good_y, 1), INVALID_ARGUMENT, "`context` is null");
    HOLDS(out, float, 0, 0, 0, 0);
    OK(graphc_context_run(context, &good_x, 1, &good_y, 1));
    HOLDS(out, float, -1, -2, -3, -4);
    graphc_context_destroy(context);
}

static void bad_models_are_refused(void) {
    graphc_model *model = parse("fn a() -> (y) { y = 1 }\nfn b() -> (y) { y = 2 }"), *other = model;
    graphc_program *program;
    graphc_context *context;
    FAILS(graphc_model_load("absent.onnx", &other), FILE, "absent.onnx");
    CHECK(other == NULL);
    FAILS(graphc_model_load(NULL, &other), INVALID_ARGUMENT, "`path` is null");
    FAILS(graphc_model_parse("fn main() -> (y) { y = z }", &other), INVALID_MODEL, "`z`");
    FAILS(graphc_model_parse("\xff", &other), INVALID_ARGUMENT, "not UTF-8");
    FAILS(graphc_model_parse("", NULL), INVALID_ARGUMENT, "`model` is null");
    FAILS(graphc_model_from_onnx("<html>", 6, &other), INVALID_MODEL, "HTML");
    FAILS(graphc_model_set_flag(model, 0, true), INVALID_ARGUMENT, "GRAPHC_FLAG_");
    FAILS(graphc_program_compile(NULL, &program), INVALID_ARGUMENT, "`model` is null");
    OK(graphc_program_compile(model, &program));
    FAILS(graphc_context_create(program, NULL, &context), INVALID_ARGUMENT, "has `a`, `b`");
    OK(graphc_context_create(program, "b", &context));
    graphc_context_destroy(context);
    graphc_context_destroy(NULL);
    graphc_program_destroy(program);
    graphc_model_destroy(model);
}

static void states_advance_without_allocating(void) {
    graphc_model *model = parse("fn main(x: f32[n], total: f32[n]) -> (next) { next = total + x }");
    OK(graphc_model_add_state(model, "next", "total"));
    OK(graphc_model_set_dimension(model, "n", 2, 2));
    size_t before = allocations;
    graphc_context *context = context_of(model);
    CHECK(allocations > before);
    float step[] = {1, 2}, sums[] = {10, 20};
    graphc_tensor x = VECTOR(F32, step), total = VECTOR(F32, sums);
    total.name = "total";
    bool is_real_time = false;
    OK(graphc_context_is_real_time(context, &is_real_time));
    OK(graphc_context_set_state(context, &total));

    before = allocations;
    for (int run = 0; run < 3; run++) OK(graphc_context_run(context, &x, 1, NULL, 0));
    CHECK(is_real_time && allocations == before);
    OK(graphc_context_get_state(context, &total));
    HOLDS(sums, float, 13, 26);
    OK(graphc_context_reset_states(context));
    OK(graphc_context_get_state(context, &total));
    HOLDS(sums, float, 0, 0);
    graphc_context_destroy(context);
}

static void a_size_may_depend_on_data(void) {
    graphc_context *context = context_of(parse(
        "fn main(x: i64[n]) -> (places, steps) {\n"
        "  places = nonzero(x)\n"
        "  bind count = sum(x) where count <= 3\n"
        "  steps = iota(count)\n"
        "}"));
    int64_t flags[] = {0, 1, 0, 1}, places[4], steps[3] = {9, 9, 9};
    graphc_tensor x = VECTOR(I64, flags), outputs[2], found;
    x.name = "x";
    OK(graphc_context_set_dynamic_shapes(context, &x, 1, outputs, 2));
    CHECK(outputs[0].shape[1] == GRAPHC_DYNAMIC && outputs[1].data_size_in_bytes == sizeof steps);

    outputs[0].shape[1] = 4, outputs[0].data_size_in_bytes = sizeof places;
    outputs[0].data = places, outputs[1].data = steps;
    OK(graphc_context_run(context, &x, 1, outputs, 2));
    OK(graphc_context_get_output_shape(context, 0, &found));
    HOLDS(found.shape, ptrdiff_t, 1, 2);
    HOLDS(places, int64_t, 1, 3);
    HOLDS(steps, int64_t, 0, 1, 9);

    const char *label = "";
    OK(graphc_context_get_label(context, 0, 0, &label));
    CHECK(label == NULL);
    graphc_context_destroy(context);
}

static void a_run_can_fail_or_time_out(void) {
    graphc_context *context = context_of(parse(
        "fn main(x: f32[2], at: i32[1]) -> (y) {\n"
        "  y = for i in 0..1_000_000_000_000 with (y = x[at]) { yield y + 1 }\n"
        "}"));
    float in[2] = {0}, out[1];
    int32_t at[1] = {5};
    graphc_tensor inputs[] = {VECTOR(F32, in), VECTOR(I32, at)}, y = VECTOR(F32, out);
    OK(graphc_context_set_timeout(context, 50000));
    FAILS(graphc_context_run(context, inputs, 2, &y, 1), RUN_FAILED, "index");
    at[0] = 0;
    FAILS(graphc_context_run(context, inputs, 2, &y, 1), TIMED_OUT, "50ms");
    graphc_context_destroy(context);
}

static void a_seed_repeats_the_random_numbers(void) {
    graphc_model *model = parse(
        "fn main(`graphc:random_key`: u32[4]) -> (y) { y = `graphc:random_key`[2:] }");
    OK(graphc_model_set_seed(model, 7));
    graphc_context *context = context_of(model);
    uint32_t first[2], next[2];
    OK(graphc_context_run(context, NULL, 0, &VECTOR(U32, first), 1));
    OK(graphc_context_run(context, NULL, 0, &VECTOR(U32, next), 1));
    CHECK(first[0] != next[0]);
    OK(graphc_context_set_seed(context, 7));
    OK(graphc_context_run(context, NULL, 0, &VECTOR(U32, next), 1));
    HOLDS(next, uint32_t, first[0], first[1]);
    graphc_context_destroy(context);
}

static void a_saved_program_loads_every_way(void) {
    graphc_model *model = parse("fn main(x: f32[2]) -> (y) { y = 3 * x }");
    graphc_program *program;
    graphc_context *contexts[4];
    OK(graphc_program_compile(model, &program));
    OK(graphc_program_save(program, "triple.gcx"));
    graphc_program_destroy(program);
    graphc_model_destroy(model);

    OK(graphc_model_load("triple.gcx", &model));
    contexts[0] = context_of(model);
    OK(graphc_program_load_trusted("triple.gcx", 1, &program));
    OK(graphc_context_create(program, "main", &contexts[1]));
    graphc_program_destroy(program);

    static char bytes[1 << 16];
    FILE *file = fopen("triple.gcx", "rb");
    size_t size = fread(bytes, 1, sizeof bytes, file);
    fclose(file);
    OK(graphc_model_from_saved(bytes, size, &model));
    contexts[2] = context_of(model);
    OK(graphc_program_from_trusted_bytes(bytes, size, 1, &program));
    memset(bytes, 0, size);
    OK(graphc_context_create(program, "main", &contexts[3]));
    graphc_program_destroy(program);
    for (int way = 0; way < 4; way++) {
        float in[] = {1, 2}, out[2] = {0};
        OK(graphc_context_run(contexts[way], &VECTOR(F32, in), 1, &VECTOR(F32, out), 1));
        HOLDS(out, float, 3, 6);
        graphc_context_destroy(contexts[way]);
    }
}

int main(void) {
    descriptions_follow_the_shapes();
    preferred_layouts_hold_the_same_numbers();
    bad_tensors_are_refused();
    bad_models_are_refused();
    states_advance_without_allocating();
    a_size_may_depend_on_data();
    a_run_can_fail_or_time_out();
    a_seed_repeats_the_random_numbers();
    a_saved_program_loads_every_way();
    printf("%d passed, %d failed\n", passed, failed);
    return failed > 0;
}
