/* Filters interleaved stereo block by block, as an audio host's callback would.
 *
 *   cargo build --release -p graphc-capi
 *   cc examples/c/stereo_filter.c -I crates/graphc-capi/include \
 *      target/release/libgraphc_capi.a -lm -o stereo_filter
 */

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "graphc.h"

enum { SAMPLE_RATE = 48000, CHANNELS = 2, BLOCK = 128, BLOCKS = 100 };

/* A low-pass filter of 64 taps. The state is the end of each channel's earlier blocks. */
static const char LOW_PASS[] =
    "fn main(block: f32[2, n], state history: f32[2, 63]) -> (filtered) {\n"
    "  hann = 1 - cos(2 * pi * (iota(64, f32) + 0.5) / 64)\n"
    "  signal = concat(history, block, axis = 1)\n"
    "  history <- slice(signal, axis = 1, start = n, count = 63)\n"
    "  filtered = window(signal, axis = 1, size = 64) @ (hann / sum(hann))\n"
    "}";

static void check(graphc_status status) {
    if (status != GRAPHC_STATUS_OK) {
        fprintf(stderr, "%s\n", graphc_last_error());
        exit(EXIT_FAILURE);
    }
}

/* The model wants a row for each channel, and the host keeps a frame's samples together. */
static graphc_tensor channels(const char *name, float frames[BLOCK][CHANNELS]) {
    return (graphc_tensor){
        .name = name,
        .data_type = GRAPHC_TYPE_F32,
        .rank = 2,
        .shape = {CHANNELS, BLOCK},
        .stride = {1, CHANNELS},
        .data = frames,
        .data_size_in_bytes = sizeof(float[BLOCK][CHANNELS]),
    };
}

static graphc_context *make_filter(void) {
    graphc_model *model;
    graphc_program *program;
    graphc_context *context;
    check(graphc_model_parse(LOW_PASS, &model));
    check(graphc_model_set_threads(model, 1));
    check(graphc_model_set_flag(model, GRAPHC_FLAG_FLUSH_DENORMALS, true));
    check(graphc_program_compile(model, &program));
    check(graphc_context_create(program, NULL, &context));
    graphc_model_destroy(model);
    graphc_program_destroy(program);
    return context;
}

int main(void) {
    static float dry[BLOCK][CHANNELS], wet[BLOCK][CHANNELS];
    const graphc_tensor input = channels("block", dry), output = channels("filtered", wet);
    graphc_context *filter = make_filter();
    check(graphc_context_set_dynamic_shapes(filter, &input, 1, NULL, 0));

    const double hertz[CHANNELS] = {100, 1000}, turn = 2 * acos(-1);
    float peak[CHANNELS] = {0};
    for (int start = 0; start < BLOCKS * BLOCK; start += BLOCK) {
        for (int frame = 0; frame < BLOCK; frame++)
            for (int side = 0; side < CHANNELS; side++)
                dry[frame][side] = (float)sin(turn * hertz[side] * (start + frame) / SAMPLE_RATE);

        /* The host's callback is this one call. It allocates nothing and takes no lock. */
        check(graphc_context_run(filter, &input, 1, &output, 1));

        /* The first block holds the click with which the tones start. */
        for (int frame = 0; start > 0 && frame < BLOCK; frame++)
            for (int side = 0; side < CHANNELS; side++)
                peak[side] = fmaxf(peak[side], fabsf(wet[frame][side]));
    }
    for (int side = 0; side < CHANNELS; side++)
        printf("%4.0f Hz comes through at %5.1f dB\n", hertz[side], 20 * log10(peak[side]));
    graphc_context_destroy(filter);
    return EXIT_SUCCESS;
}
