/* The first and last steps of the kernels that take one row with a tree in each byte of a vector.
 *
 * The row becomes a rank for each column: how many of the column's thresholds it has passed, less 128. The ranks
 * stay in registers. At the end, each tree's byte is the number of its leaf.
 */
#if LIMITS <= 256
#define UNROLLED_RANKS UNROLLED
#else
#define UNROLLED_RANKS
#endif

HELPER words picked(const float *x, const int32_t *features)
{
    if (VECTOR > 16 && WIDTH_IN <= 4 * LANES)
        return lookup(x, WIDTH_IN, load_words(features));
    words bits = {0};
    UNROLLED for (int lane = 0; lane < LANES; lane++)
        bits[lane] = BITS(features[lane]);
    return bits;
}

HELPER words ranks_of(const float *x, int column, const int32_t *limit, int count)
{
    const words missing = load_words(column_missing + column);
    words keys = keys_of(picked(x, column_feature + column), missing);
#if BANDED
    keys = banded(keys, load_words(column_band_low + column), load_words(column_band_high + column), missing);
#endif
    words a = all_words(-128), b = {0}, c = {0}, d = {0};
    UNROLLED_RANKS for (; count >= 8; count -= 4, limit += 64) {
        a = count_above(a, keys, load_words(limit));
        b = count_above(b, keys, load_words(limit + 16));
        c = count_above(c, keys, load_words(limit + 32));
        d = count_above(d, keys, load_words(limit + 48));
    }
    UNROLLED for (int i = 0; i < (count & 7); i++) {
        if (i % 2)
            b = count_above(b, keys, load_words(limit + 16 * i));
        else
            a = count_above(a, keys, load_words(limit + 16 * i));
    }
    return (a + c) + (b + d);
}

HELPER void rank_row(const float *x, byte_table *ranks)
{
    sixteen pieces[16];
    const int32_t *limits = column_limits;
    UNROLLED for (int piece = 0; piece < NUMERIC_PIECES; piece++) {
        words wide[16 / LANES];
        UNROLLED for (int i = 0; i < 16 / LANES; i++)
            wide[i] = ranks_of(x, 16 * piece + LANES * i, limits + LANES * i, piece_limits[piece]);
        pieces[piece] = narrowed(wide);
        limits += 16 * piece_limits[piece];
    }
#if PIECES > NUMERIC_PIECES
    int8_t sides[16 * (PIECES - NUMERIC_PIECES)] = {0};
    put_sides(x, sides, 1);
    memcpy(pieces + NUMERIC_PIECES, sides, sizeof sides);
#endif
    table_of(pieces, PIECES, ranks);
}

typedef struct { ALIGNED uint8_t of[(TREES + 63) / 64 * 64]; } leaf_numbers;

HELPER void add_leaves(leaf_numbers *found, sum_t *sums)
{
    const uint8_t *const leaf = found->of;
    __asm__("" : "+m"(*found)); /* Bytes come quicker from memory than out of a vector. */
#ifdef ADD_LEAVES
    ADD_LEAVES
#else
    for (int tree = 0, output = 0; output < WIDTH_OUT; output += LEAF_WIDTH) {
        sum_t own[LEAF_WIDTH] = {0};
        _Pragma("GCC unroll 4") for (const int end = output_end[output / LEAF_WIDTH]; tree < end; tree++)
            for (int i = 0; i < LEAF_WIDTH; i++)
                own[i] += row_leaves[((size_t)first_leaf[tree] + leaf[tree]) * LEAF_WIDTH + i];
        for (int i = 0; i < LEAF_WIDTH; i++)
            sums[output + i] += own[i];
    }
#endif
}
