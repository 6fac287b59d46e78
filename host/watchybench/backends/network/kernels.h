/* The layers. Every argument but the data is a constant, so each call becomes loops made for its sizes.
 *
 * A table of weights has the bias for its first row, then a row for each input, with a column for each output.
 * A kernel keeps a block of columns' sums in registers, and adds each input times its row to them. After a
 * ReLU about half the inputs are zero, and their rows are never read. */
struct table {
    const float *weights;
    int rows, outputs;
    int width; /* With PADDED, the floats in a row. Else each block of this many columns is stored apart. */
    int skips; /* Whether to look for inputs that are zero. */
    struct activation activation;
};

/* A kernel's height and width, and the floats between things in the input and the output. */
struct window {
    int down, across, tall, wide, channels;
    int place_down, place_across, tap_down, tap_across, out_down;
};

#define VECTORS(floats) (((floats) + LANES - 1) / LANES)
#define EACH(i, count) UNROLLED for (int i = 0, i##_end = (count); i < i##_end; i++)

/* The outputs in a block: as even a share as `most` vectors allow. */
HELPER int block_of(struct table t, int most)
{
    const int blocks = (VECTORS(t.outputs) + most - 1) / most;
    return PADDED ? (VECTORS(t.outputs) + blocks - 1) / blocks * LANES : t.width;
}

/* The table of `count` columns from `first`. */
HELPER struct table columns(struct table t, int first, int count)
{
    t.weights += PADDED ? first : first * t.rows;
    t.width = PADDED ? t.width : count;
    t.outputs = count;
    return t;
}

#define EACH_BLOCK(t, most, kernel, out, ...)                                              \
    do {                                                                                   \
        const int block = block_of(t, most), rest = t.outputs % block;                     \
        for (int first = 0; first < t.outputs - rest; first += block)                      \
            kernel(columns(t, first, block), out + first, __VA_ARGS__);                    \
        if (rest)                                                                          \
            kernel(columns(t, t.outputs - rest, rest), out + t.outputs - rest, __VA_ARGS__); \
    } while (0)

HELPER int32_t bits_at(const float *x)
{
#if defined(__GNUC__)
    return *(const float_bits *)x;
#else
    return BITS(0);
#endif
}

HELPER void add_row(vec *sums, int vectors, float x, const float *row)
{
    EACH(v, vectors) {
        sums[v] = multiply_add(all(x), load(row + v * LANES), sums[v]);
#if XTENSA_FPU
        /* Three loads at a time. GCC would start them all at once, and spill the sums to make room. */
        if (v % 3 == 2)
            __asm__ volatile("" : "+f"(sums[v - 2]), "+f"(sums[v - 1]), "+f"(sums[v]));
#endif
    }
}

HELPER void finish(struct table t, const vec *sums, float *out)
{
    EACH(v, VECTORS(t.outputs)) store_some(out + v * LANES, activate(t.activation, sums[v]), t.outputs - v * LANES);
}

/* Adds `count` inputs, or those in `list`, times their rows. A narrow block keeps several chains of sums, so
 * that no multiply-add waits for the one before. */
HELPER void add_rows(struct table t, vec *sums, int chains, const float *x, int count, const int32_t *list, const float *rows)
{
    const int vectors = VECTORS(t.outputs);
    if (!PADDED) {
        for (const float *end = x + count; x != end; x++, rows += t.width)
            if (!t.skips || bits_at(x))
                add_row(sums, vectors, *x, rows);
        return;
    }
    const int whole = count - count % chains;
    for (int k = 0; k < whole; k += chains)
        EACH(c, chains) {
            const ptrdiff_t i = list ? list[k + c] : k + c;
            add_row(sums + c * vectors, vectors, x[i], rows + i * t.width);
        }
    for (int k = whole; k < count; k++) {
        const ptrdiff_t i = list ? list[k] : k;
        add_row(sums, vectors, x[i], rows + i * t.width);
    }
}

/* The outputs for the inputs `x`, followed by `more` of them from `state`. */
HELPER void dense_block(struct table t, float *out, const float *x, int count, const int32_t *list, const float *state, int more)
{
    const int vectors = VECTORS(t.outputs), chains = !PADDED || vectors > 6 ? 1 : vectors > 3 ? 2 : vectors > 1 ? 4 : 8;
    vec sums[SUMS] = {0};
    EACH(v, vectors) sums[v] = load(t.weights + v * LANES);
    add_rows(t, sums, chains, x, count, list, t.weights + t.width);
    if (more)
        add_rows(t, sums, chains, state, more, NULL, t.weights + (t.rows - more) * t.width);
    EACH(round, 3) EACH(v, (chains >> (round + 1)) * vectors) sums[v] += sums[v + (chains >> (round + 1)) * vectors];
    finish(t, sums, out);
}

/* Lists the inputs that are not zero, with no branch. It may write 16 entries past them. */
HELPER int nonzero(const float *x, int count, int32_t *list)
{
    int found = 0;
#if LANES == 16
    mask places = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    for (int i = 0; i < count; i += LANES, places += LANES) {
        const __m512i bits = (__m512i)load_some(x + i, count - i);
        const __mmask16 kept = _mm512_test_epi32_mask(bits, bits);
        _mm512_storeu_si512(list + found, _mm512_mask_compress_epi32((__m512i)places, kept, (__m512i)places));
        found += __builtin_popcount(kept);
    }
#else
    for (int i = 0; i < count; i++) {
        list[found] = i;
        found += bits_at(x + i) != 0;
    }
#endif
    return found;
}

HELPER void dense(struct table t, const float *x, float *out, int32_t *list)
{
    const int listed = PADDED && t.skips, count = listed ? nonzero(x, t.rows - 1, list) : t.rows - 1;
    EACH_BLOCK(t, SUMS, dense_block, out, x, count, listed ? list : NULL, NULL, 0);
}

/* With `spare`, the states take turns there and in `out`, which ends with the last. Else `out` takes all. */
HELPER void recurrent(struct table t, int steps, const float *state, const float *x, float *out, float *spare)
{
    const int inputs = t.rows - 1 - t.outputs;
    for (int step = 0; step < steps; step++, x += inputs) {
        float *next = !spare ? out + step * t.outputs : (steps - step) % 2 ? out : spare;
        EACH_BLOCK(t, SUMS, dense_block, next, x, inputs, NULL, state, t.outputs);
        state = next;
    }
}

/* Some pixels side by side, which share each load of weights. */
HELPER void pixels(struct table t, struct window w, int count, int out_across, const float *x, float *out)
{
    const int vectors = VECTORS(t.outputs), joined = w.tap_across == w.channels;
    const int run = joined ? w.wide * w.channels : w.channels;
    const float *rows = t.weights + t.width;
    vec sums[SUMS] = {0};
    EACH(p, count) EACH(v, vectors) sums[p * vectors + v] = load(t.weights + v * LANES);
    for (int i = 0; i < w.tall; i++)
        for (int j = 0; j < (joined ? 1 : w.wide); j++, rows += run * t.width) {
            const float *tap = x + i * w.tap_down + j * w.tap_across;
            if (count == 1)
                add_rows(t, sums, 1, tap, run, NULL, rows);
            else
                for (int k = 0; k < run; k++)
                    EACH(p, count) add_row(sums + p * vectors, vectors, tap[p * w.place_across + k], rows + k * t.width);
        }
    EACH(p, count) finish(t, sums + p * vectors, out + p * out_across);
}

HELPER void convolution_block(struct table t, float *out, struct window w, int out_across, const float *x)
{
    const int most = PADDED ? SUMS / VECTORS(t.outputs) : 1, tiles = (w.across + most - 1) / most;
    const int count = (w.across + tiles - 1) / tiles;
    for (int row = 0; row < w.down; row++, x += w.place_down, out += w.out_down)
        for (int tile = 0; tile < tiles; tile++) {
            const int at = count == 1 || tile < tiles - 1 ? tile * count : w.across - count; /* The last may overlap. */
            pixels(t, w, count, out_across, x + at * w.place_across, out + at * out_across);
        }
}

HELPER void convolution(struct table t, struct window w, const float *x, float *out)
{
    EACH_BLOCK(t, LANES == 16 ? 4 : 2, convolution_block, out, w, t.outputs, x);
}

#if PADDED
/* Winograd's F(2, 3), down the image: a kernel of three rows gives two rows of output for the multiply-adds of
 * four kernel rows, not six. With the input's rows a, b, c, d and the kernel's rows f, g, h:
 *
 *     both = (b + c) (f + g + h) / 2        upper = both + apart + (a - c) f
 *     apart = (c - b) (f - g + h) / 2       lower = both - apart + (d - b) h
 *
 * The table holds the kernel's four factors, in the order both, apart, upper, lower. `mixed` holds the input's
 * four, each of w.tap_down floats. */
HELPER void paired_pixels(struct table t, struct window w, int count, int out_across, const float *mixed, float *out)
{
    const int vectors = VECTORS(t.outputs), run = w.wide * w.channels, half = count * vectors;
    vec sums[SUMS] = {0};
    EACH(p, count) EACH(v, vectors) sums[p * vectors + v] = load(t.weights + v * LANES);
    EACH(round, 2) {
        for (int k = 0; k < run; k++)
            EACH(side, 2) EACH(p, count) {
                const int factor = 2 * round + side;
                const float x = mixed[factor * w.tap_down + p * w.place_across + k];
                add_row(sums + side * half + p * vectors, vectors, x, t.weights + (1 + factor * run + k) * t.width);
            }
        EACH(i, round ? 0 : half) {
            const vec both = sums[i], apart = sums[half + i];
            sums[i] = both + apart, sums[half + i] = both - apart;
        }
    }
    EACH(side, 2) EACH(p, count) finish(t, sums + side * half + p * vectors, out + side * w.out_down + p * out_across);
}

HELPER void paired_block(struct table t, float *out, struct window w, int out_across, const float *mixed)
{
    const int most = SUMS / 2 / VECTORS(t.outputs);
    /* Tiles that divide the row repeat no pixel. They are taken if they still fill most of the registers. */
    const int fewest = (w.across + most - 1) / most, tiles = fewest + (w.across % fewest && w.across % (fewest + 1) == 0 && fewest > 1);
    const int count = (w.across + tiles - 1) / tiles;
    for (int tile = 0; tile < tiles; tile++) {
        const int at = tile < tiles - 1 ? tile * count : w.across - count; /* The last may overlap. */
        paired_pixels(t, w, count, out_across, mixed + at * w.place_across, out + at * out_across);
    }
}

HELPER void paired_convolution(struct table t, struct window w, const float *x, float *out, float *mixed)
{
    const int line = w.tap_down;
    for (int pair = 0; pair < w.down; pair += 2) {
        const int row = pair + 1 < w.down ? pair : pair - 1; /* The last may overlap. */
        for (int i = 0; i < line; i += LANES) {
            vec in[4];
            EACH(k, 4) in[k] = load_some(x + (row + k) * line + i, line - i);
            const vec factors[4] = {in[1] + in[2], in[2] - in[1], in[0] - in[2], in[3] - in[1]};
            EACH(k, 4) store_some(mixed + k * line + i, factors[k], line - i);
        }
        EACH_BLOCK(t, LANES == 16 ? 4 : 2, paired_block, out + row * w.out_down, w, t.outputs, mixed);
    }
}
#endif

HELPER void pool(struct window w, int average, struct activation f, const float *x, float *out)
{
    for (int row = 0; row < w.down; row++, x += w.place_down, out += w.out_down)
        for (int at = 0; at < w.across; at++)
            for (int c = 0; c < w.channels; c += LANES) {
                const float *corner = x + at * w.place_across + c;
                vec found = average ? all(0) : load_some(corner, w.channels - c);
                for (int i = 0; i < w.tall; i++)
                    for (int j = 0; j < w.wide; j++) {
                        const vec next = load_some(corner + i * w.tap_down + j * w.tap_across, w.channels - c);
                        found = average ? found + next : larger(found, next);
                    }
                found = average ? found * (1.0f / (float)(w.tall * w.wide)) : found;
                store_some(out + at * w.channels + c, activate(f, found), w.channels - c);
            }
}

/* `terms` holds `period` offsets, then as many factors and shifts. */
HELPER void scale(const float *terms, int period, int size, struct activation f, const float *x, float *out)
{
    const int run = period == 1 ? size : period;
    for (const float *end = x + size; x != end; x += run, out += run)
        for (int i = 0; i < run; i += LANES) {
            vec term[3];
            EACH(k, 3) term[k] = period == 1 ? all(terms[k]) : load_some(terms + k * period + i, run - i);
            store_some(out + i, activate(f, multiply_add(load_some(x + i, run - i) - term[0], term[1], term[2])), run - i);
        }
}

HELPER void fill(float *out, int count, float value)
{
    for (int i = 0; i < count; i += LANES)
        store_some(out + i, all(value), count - i);
}

/* Surrounds `rows` runs of floats, which start at `first`, `step` apart. They are copied from `x`, if given. */
HELPER void pad(int rows, int run, int first, int step, int size, float value, const float *x, float *out)
{
    fill(out, first, value);
    for (int row = 0; row < rows; row++) {
        float *to = out + first + row * step;
        for (int i = 0; x && i < run; i += LANES)
            store_some(to + i, load_some(x + row * run + i, run - i), run - i);
        if (row < rows - 1)
            fill(to + run, step - run, value);
    }
    const int end = first + (rows - 1) * step + run;
    fill(out + end, size - end, value);
}

HELPER void pick(const int32_t *places, int count, const float *x, float *out)
{
    for (int i = 0; i < count; i++)
        out[i] = x[places[i]];
}

HELPER void impute(const float *fillers, int count, const float *x, float *out)
{
    for (int i = 0; i < count; i++)
        out[i] = (bits_at(x + i) & INT32_MAX) > 0x7f800000 ? fillers[i] : x[i];
}

/* Whether no input is infinite, and only those that are imputed are NaN. */
HELPER int all_usable(const int32_t *imputed, const float *x, int count)
{
    for (int i = 0; i < count; i++) {
        const int32_t size = bits_at(x + i) & INT32_MAX;
        if (size >= 0x7f800000 && (size == 0x7f800000 || !imputed[i]))
            return 0;
    }
    return 1;
}

/* Input i has the points from starts[i] up to starts[i + 1], each a knot and its value. */
HELPER void curves(const int32_t *starts, const float *points, int count, const float *x, float *out)
{
    for (int i = 0; i < count; i++) {
        const float *at = points + 2 * starts[i];
        int spans = starts[i + 1] - starts[i] - 1;
        out[i] = x[i];
        if (spans < 1)
            continue;
        const float within = x[i] < at[0] ? at[0] : x[i] > at[2 * spans] ? at[2 * spans] : x[i];
        for (; spans > 1; spans -= spans / 2)
            at += within >= at[spans / 2 * 2] ? spans / 2 * 2 : 0;
        out[i] = at[1] + (at[3] - at[1]) * ((within - at[0]) / (at[2] - at[0]));
    }
}

/* Whether no input is NaN or infinite: adding one to such an exponent carries into the sign. */
HELPER int all_finite(const float *x, int count)
{
    uint32_t carried = 0;
    const int whole = count - count % (PADDED ? 16 : 1);
    for (int i = 0; i < whole; i++)
        carried |= (uint32_t)(bits_at(x + i) & INT32_MAX) + 0x800000u;
    for (int i = whole; i < count; i++)
        carried |= (uint32_t)(bits_at(x + i) & INT32_MAX) + 0x800000u;
    return !(carried >> 31);
}
