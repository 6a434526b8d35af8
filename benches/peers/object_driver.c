/* Runs and times one object. objects.py writes call.h, whose macros are particular to the model. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <time.h>

#include "call.h"
#include "net.h"

/* PR_SET_MDWE and PR_MDWE_REFUSE_EXEC_GAIN, which older headers lack. */
enum { SET_MDWE = 65, REFUSE_EXEC_GAIN = 1 };

static void require(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "%s\n", what);
        exit(1);
    }
}

static double seconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec + now.tv_nsec * 1e-9;
}

static void *aligned(size_t bytes) {
    void *memory = aligned_alloc(64, bytes / 64 * 64 + 64);
    require(memory != NULL, "out of memory");
    return memory;
}

/* Reads or writes the file that has an array's number as its name. */
static void transfer(int number, void *array, size_t bytes, int writes) {
    char path[16];
    snprintf(path, sizeof path, "%d", number);
    FILE *file = fopen(path, writes ? "wb" : "rb");
    require(file != NULL, path);
    size_t done = writes ? fwrite(array, 1, bytes, file) : fread(array, 1, bytes, file);
    require(done == bytes && !fclose(file), path);
}

/* Takes the seconds to repeat the run for, and prints the microseconds of each. With any, it first
   forbids executable memory, which an emulator would need. */
int main(int count, char **arguments) {
    double duration = count > 1 ? atof(arguments[1]) : 0;
    require(duration == 0 || !prctl(SET_MDWE, REFUSE_EXEC_GAIN, 0, 0, 0), "no PR_SET_MDWE");
    require(net_is_supported(), "this CPU can't run the object");
    const size_t sizes[] = {SIZES};
    enum { ARRAYS = sizeof sizes / sizeof *sizes };
    void *a[ARRAYS], *workspace = aligned(net_workspace_size());
    for (int i = 0; i < ARRAYS; i++) transfer(i, a[i] = aligned(sizes[i]), sizes[i], 0);
    require(net_run(ARGUMENTS, workspace) == 0, "the run has failed");
    for (int i = 0; i < ARRAYS; i++) transfer(i, a[i], sizes[i], 1);
    for (double end = seconds() + duration, start; (start = seconds()) < end;) {
        net_run(ARGUMENTS, workspace);
        printf("%f\n", (seconds() - start) * 1e6);
    }
    return 0;
}
