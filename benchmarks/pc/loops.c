/* The C loops around each engine's entry point. They are compiled apart, so that no call is inlined. */
#include <stddef.h>

typedef struct {
    const float *x;
    float *out;
    size_t rows, features, outputs;
} table;

void each_row(void (*margins)(const float *, float *), const table *t)
{
    const table own = *t;
    for (size_t row = 0; row < own.rows; row++)
        margins(own.x + row * own.features, own.out + row * own.outputs);
}

void each_batch(void (*margins)(const float *, size_t, float *), const table *t, size_t size)
{
    const table own = *t;
    for (size_t row = 0; row + size <= own.rows; row += size)
        margins(own.x + row * own.features, size, own.out + row * own.outputs);
}

/* lleaves adds to its output, and takes a range of rows. */
void each_range(void (*forest_root)(const float *, float *, int, int), const table *t, size_t size)
{
    const table own = *t;
    for (size_t i = 0; i < own.rows * own.outputs; i++)
        own.out[i] = 0;
    for (size_t row = 0; row + size <= own.rows; row += size)
        forest_root(own.x, own.out, (int)row, (int)(row + size));
}
