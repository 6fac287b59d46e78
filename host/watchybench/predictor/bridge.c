/* From NumPy arrays to a model's batch entry points, in one call from Python.
 *
 * Contiguous float32 rows are passed as they lie. Others are converted a block at a time. It uses a few functions
 * of Python's stable ABI, whose addresses it is given, so that it builds without Python's headers.
 */
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define BLOCK_ROWS 1024
#define BLOCK_VALUES (64 * 1024)
#define FEW_VALUES 512
#define ROWS_WORTH_THE_GIL 8
enum { WRITABLE = 1, STRIDES = 0x18, METH_FASTCALL = 0x80 };
enum { DONE, UNSURE, NO_MEMORY };
enum { AS_GIVEN, PAIR_OF_SHARES, PAIR_OF_SIGNS, CLASS_VALUES };

typedef struct {
    char *buf;
    void *obj;
    ptrdiff_t len, itemsize;
    int readonly, ndim;
    char *format;
    ptrdiff_t *shape, *strides, *suboffsets;
    void *internal;
} Py_buffer;

/* As `_PYTHON_FUNCTIONS` in bridge.py. */
static struct {
    int (*get_buffer)(void *, Py_buffer *, int);
    void (*release_buffer)(Py_buffer *);
    void *(*save_thread)(void);
    void (*restore_thread)(void *);
    void *(*as_pointer)(void *);
    void *(*from_long)(long);
    void *(*no_memory)(void);
    void *(*new_function)(const void *, void *, void *);
} python;

/* The thresholds that lie above one float32 and up to the next. See gaps.py. */
typedef struct {
    uint64_t place;
    double lowest, highest;
} gap;

/* As `_Entry` in bridge.py. */
typedef struct {
    void (*batch)(const float *, size_t, void *);
    size_t ending, finite_only;
    const char *classes;
    const gap *gaps;
    size_t gap_shift;
    const uint8_t *coded;
} entry;

/* A float32 on the same side of every threshold. It is the one below, unless a threshold lies in between. */
static inline float stand_in(const entry *e, uint64_t feature, double value, int *unsure)
{
    float single = (float)value;
    uint32_t bits;
    memcpy(&bits, &single, sizeof bits);
    const uint32_t up = (0u - (bits >> 31)) | 1;
    bits -= up & (0u - (single > value));
    const uint64_t place = (feature + 1) << 32 | bits;
    for (const gap *g = e->gaps + (place * 0x9E3779B97F4A7C15u >> e->gap_shift); g->place; g++) {
        if (g->place == place) {
            bits += value >= g->lowest ? up : 0;
            *unsure |= value >= g->lowest && value < g->highest;
            break;
        }
    }
    *unsure |= e->coded[feature] && (single < value || single > value);
    memcpy(&single, &bits, sizeof bits);
    return single;
}

/* Along whichever axis lies closer in memory. */
#define EACH_CELL(type, result)                                                       \
    for (size_t i = 0; i < (by_rows ? rows : features); i++)                          \
        for (size_t j = 0; j < (by_rows ? features : rows); j++) {                    \
            const size_t row = by_rows ? i : j, feature = by_rows ? j : i;            \
            type value;                                                               \
            memcpy(&value, from + (ptrdiff_t)row * down + (ptrdiff_t)feature * across, sizeof value); \
            to[row * features + feature] = (result);                                  \
        }

static inline __attribute__((always_inline)) int
convert(const entry *e, const Py_buffer *x, const char *from, size_t rows, float *to, int by_rows)
{
    const size_t features = (size_t)x->shape[1];
    const ptrdiff_t down = x->strides[0], across = x->strides[1];
    int unsure = 0;
    if (x->itemsize == sizeof(float)) {
        EACH_CELL(float, value)
    } else if (e->gaps) {
        EACH_CELL(double, stand_in(e, feature, value, &unsure))
    } else if (by_rows && across == sizeof(double) && down == across * (ptrdiff_t)features) {
        for (size_t i = 0; i < rows * features; i++) {
            double value;
            memcpy(&value, from + i * sizeof value, sizeof value);
            to[i] = (float)value;
        }
    } else {
        EACH_CELL(double, (float)value)
    }
    return unsure;
}

static int any_not_finite(const float *x, size_t count)
{
    int found = 0;
    for (size_t i = 0; i < count; i++)
        found |= x[i] - x[i] != 0;
    return found;
}

/* At most BLOCK_ROWS rows, unless the answers are as given. */
static void answer(const entry *e, const float *x, size_t rows, char *out, size_t item)
{
    if (e->ending == AS_GIVEN) {
        e->batch(x, rows, out);
    } else if (e->ending == CLASS_VALUES) {
        int32_t labels[BLOCK_ROWS];
        e->batch(x, rows, labels);
        for (size_t row = 0; row < rows; row++) {
            if (item == 8)
                memcpy(out + 8 * row, e->classes + 8 * (size_t)labels[row], 8);
            else
                memcpy(out + item * row, e->classes + item * (size_t)labels[row], item);
        }
    } else {
        float scores[BLOCK_ROWS], *pairs = (float *)out;
        e->batch(x, rows, scores);
        for (size_t row = 0; row < rows; row++) {
            const float second = e->ending == PAIR_OF_SIGNS ? (1 + scores[row]) / 2 : scores[row];
            pairs[2 * row] = 1 - second;
            pairs[2 * row + 1] = second;
        }
    }
}

static int answer_all(const entry *e, const Py_buffer *x, const Py_buffer *out)
{
    const size_t rows = (size_t)x->shape[0], features = (size_t)x->shape[1];
    const size_t row_bytes = (size_t)out->len / rows;
    const int in_place = x->itemsize == sizeof(float) && (uintptr_t)x->buf % sizeof(float) == 0
                         && (features == 1 || x->strides[1] == sizeof(float))
                         && (rows == 1 || x->strides[0] == (ptrdiff_t)(features * sizeof(float)));
    size_t block = in_place && e->ending == AS_GIVEN ? rows : BLOCK_ROWS;
    while (!in_place && block > 64 && block * features > BLOCK_VALUES)
        block /= 2;
    block = rows < block ? rows : block;

    float few[FEW_VALUES];
    float *converted = in_place || block * features <= FEW_VALUES ? few : malloc(block * features * sizeof(float));
    if (!converted)
        return NO_MEMORY;
    int unsure = 0;
    for (size_t first = 0; first < rows; first += block) {
        const size_t count = rows - first < block ? rows - first : block;
        const char *from = x->buf + (ptrdiff_t)first * x->strides[0];
        if (!in_place && (rows == 1 || llabs(x->strides[1]) <= llabs(x->strides[0])))
            unsure |= convert(e, x, from, count, converted, 1);
        else if (!in_place)
            unsure |= convert(e, x, from, count, converted, 0);
        const float *singles = in_place ? (const float *)from : converted;
        unsure |= e->finite_only && any_not_finite(singles, count * features);
        answer(e, singles, count, out->buf + first * row_bytes, row_bytes);
    }
    if (converted != few)
        free(converted);
    return unsure ? UNSURE : DONE;
}

/* fill(rows, answers): a float32 or float64 array of the model's width, and a contiguous one as long. */
static void *fill(void *address, void *const *arguments, ptrdiff_t count)
{
    Py_buffer x, out;
    (void)count;
    if (python.get_buffer(arguments[0], &x, STRIDES))
        return NULL;
    if (python.get_buffer(arguments[1], &out, WRITABLE)) {
        python.release_buffer(&x);
        return NULL;
    }
    const entry *e = python.as_pointer(address);
    void *thread = x.shape[0] >= ROWS_WORTH_THE_GIL ? python.save_thread() : NULL;
    const int status = x.shape[0] ? answer_all(e, &x, &out) : DONE;
    if (thread)
        python.restore_thread(thread);
    python.release_buffer(&out);
    python.release_buffer(&x);
    return status == NO_MEMORY ? python.no_memory() : python.from_long(status);
}

void connect_python(const void *functions)
{
    memcpy(&python, functions, sizeof python);
}

/* `fill` as a built-in function, for the entry at an address. */
void *filler(void *address)
{
    static const struct {
        const char *name;
        void *(*function)(void *, void *const *, ptrdiff_t);
        int flags;
        const char *doc;
    } definition = {"fill", fill, METH_FASTCALL, NULL};
    return python.new_function(&definition, address, NULL);
}
