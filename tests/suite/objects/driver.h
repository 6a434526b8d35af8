/* What the C programs that tests write for objects have in common. */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Bytes after each array, which no run may change. */
enum { FENCE = 64 };

static void require(int holds, const char *what) {
    if (!holds) {
        fprintf(stderr, "%s\n", what);
        exit(1);
    }
}

/* Memory that is aligned to 64 and full of NaN. It is never freed. */
static void *fenced(size_t bytes) {
    char *start = malloc(bytes + 64 + FENCE);
    require(start != NULL, "out of memory");
    start += 64 - (uintptr_t)start % 64;
    return memset(start, 0xff, bytes + FENCE);
}

static void check_fence(const void *array, size_t bytes) {
    for (int i = 0; i < FENCE; i++)
        require(((const uint8_t *)array)[bytes + i] == 0xff, "a run has written past an array");
}

static size_t bytes_of(const int64_t *shape, int rank, size_t bits) {
    for (int axis = 0; axis < rank; axis++) bits *= (size_t)shape[axis];
    return (bits + 7) / 8;
}

static void *read_array(const char *path, size_t bytes, size_t room) {
    void *array = fenced(room);
    FILE *file = fopen(path, "rb");
    require(file && fread(array, 1, bytes, file) == bytes && !fclose(file), path);
    return array;
}

/* Writes the shape, and then the elements. */
static void write_array(const char *path, const void *array, const int64_t *shape, int rank, size_t bits) {
    FILE *file = fopen(path, "wb");
    require(file != NULL, path);
    fwrite(shape, sizeof *shape, (size_t)rank, file);
    fwrite(array, 1, bytes_of(shape, rank, bits), file);
    require(!fclose(file), path);
}

/* A parallel-for whose last task comes first, and so does all the work in the last scratch. */
static void backwards(void *pool, int count, void (*task)(void *job, int i), void *job) {
    (void)pool;
    while (count > 0) task(job, --count);
}
