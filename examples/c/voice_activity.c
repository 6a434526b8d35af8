/* Prints when someone speaks in a WAV file, with Silero's detector compiled ahead of time.
 *
 *   graphc compile silero_vad.onnx -o vad.o --state stateN=state \
 *       --dim input_0=1 --dim input_1=576 --dim state_1=1
 *   cc -I. examples/c/voice_activity.c vad.o -o voice_activity
 *   ./voice_activity interview.wav
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "vad.h"

enum {
    RATE = 16000,
    STEP = 512,    /* new samples in each run */
    OVERLAP = 64,  /* earlier samples that the model sees again */
    PCM = 1,       /* a WAV file's tag for integer samples */
    EXTENSIBLE = 0xfffe
};
static const float STARTS_ABOVE = 0.5f, ENDS_BELOW = 0.35f;

static void require(bool holds, const char *complaint) {
    if (!holds) {
        fprintf(stderr, "%s\n", complaint);
        exit(1);
    }
}

static uint32_t little_endian(const unsigned char *bytes, int count) {
    uint32_t number = 0;
    while (count--) number = number << 8 | bytes[count];
    return number;
}

typedef struct {
    FILE *file;
    uint32_t channels, bytes_left;
} Wav;

/* Leaves the file at its first sample. */
static Wav open_wav(const char *path) {
    Wav wav = {fopen(path, "rb"), 0, 0};
    unsigned char head[12], format[26] = {0};
    require(wav.file != NULL, "the file can't be opened");
    require(fread(head, 12, 1, wav.file) && !memcmp(head + 8, "WAVE", 4), "this is no WAV file");
    for (;;) {
        require(fread(head, 8, 1, wav.file), "the file has no samples");
        wav.bytes_left = little_endian(head + 4, 4);
        if (!memcmp(head, "data", 4)) break;
        size_t wanted = wav.bytes_left < sizeof format ? wav.bytes_left : sizeof format;
        size_t read = memcmp(head, "fmt ", 4) ? 0 : fread(format, 1, wanted, wav.file);
        fseek(wav.file, (long)(wav.bytes_left - read + wav.bytes_left % 2), SEEK_CUR);
    }
    uint32_t tag = little_endian(format + (little_endian(format, 2) == EXTENSIBLE ? 24 : 0), 2);
    wav.channels = little_endian(format + 2, 2);
    require(tag == PCM && wav.channels && little_endian(format + 4, 4) == RATE &&
                little_endian(format + 14, 2) == 16,
            "the samples must have 16 bits at 16 kHz: ffmpeg -i IN -ar 16000 OUT.wav converts them");
    return wav;
}

/* Reads up to STEP samples, each the mean of its channels, and says whether there were any. */
static bool read_step(Wav *wav, float *samples) {
    unsigned char bytes[2];
    uint32_t count = 0;
    memset(samples, 0, STEP * sizeof *samples);
    while (count < STEP * wav->channels && wav->bytes_left >= 2 && fread(bytes, 2, 1, wav->file)) {
        samples[count++ / wav->channels] += (int16_t)little_endian(bytes, 2) / 32768.0f / wav->channels;
        wav->bytes_left -= 2;
    }
    return count > 0;
}

int main(int count, char **arguments) {
    require(count == 2, "usage: voice_activity FILE.wav");
    require(vad_is_supported(), "this CPU lacks the instructions that vad.o was compiled for");
    Wav wav = open_wav(arguments[1]);
    void *workspace = aligned_alloc(64, vad_workspace_size());
    require(workspace != NULL, "out of memory");

    const int64_t rate = RATE;
    float window[OVERLAP + STEP] = {0}, state[2][128] = {{0}}, probability;
    bool was_speech = false, has_samples = true;
    for (long step = 0; has_samples; step++) {
        memcpy(window, window + STEP, OVERLAP * sizeof *window);
        has_samples = read_step(&wav, window + OVERLAP);
        require(!vad_run(window, &rate, &probability, state[0], workspace), "the run has failed");
        bool is_speech = has_samples && probability > (was_speech ? ENDS_BELOW : STARTS_ABOVE);
        if (is_speech != was_speech)
            printf(is_speech ? "%7.2f s to " : "%7.2f s\n", (double)step * STEP / RATE);
        was_speech = is_speech;
    }
    free(workspace);
    fclose(wav.file);
    return 0;
}
