/* One row, with a tree in each byte of a vector.
 *
 * All trees start at leaf 0, and take their tests together: test n moves a tree to leaf n + 1 if it is at the leaf
 * that the test divides and the row goes right. STEP tests at a time do not depend on each other. An oblivious
 * tree's tests are the bits of its leaf's number instead.
 *
 * row_tests holds, for 64 trees at a time and for each test in turn, 64 columns, 64 limits and 64 divided leaves.
 */
#define TEST_BYTES (OBLIVIOUS ? 128 : 192)
/* With AVX-512 a step mostly waits, so its tests take two ways. At most one moves a tree, and to a higher leaf. */
#define WAYS (VECTOR == 64 && STEP > 2 ? 2 : 1)
#define FRESH(i) (WAYS == 2 ? plus(fresh, all_bytes((int8_t)(i + 1))) : (fresh = plus(fresh, one)))

HELPER bytes leaves_of(const byte_table *ranks, const int8_t *test, int tests)
{
#define RANK(test) shuffle(ranks, PIECES, load_bytes(test))
    const int8_t *const end = test + tests * TEST_BYTES;
    const bytes one = all_bytes(1);
    bytes leaf = count_bytes_above(all_bytes(0), RANK(test), load_bytes(test + 64)), fresh = one;
    for (test += TEST_BYTES; test != end;) {
        const bytes before = leaf;
        bytes moved[WAYS] = {leaf};
        UNROLLED for (int i = 0; i < STEP; i++, test += TEST_BYTES) {
            const bytes rank = RANK(test), limit = load_bytes(test + 64);
            if (OBLIVIOUS)
                moved[0] = count_bytes_above(plus(leaf, leaf), rank, limit);
            else
                moved[i % WAYS] = where_both(rank, limit, before, load_bytes(test + 128), FRESH(i), moved[i % WAYS]);
        }
        leaf = moved[0];
#if WAYS == 2
        leaf = (bytes)_mm512_max_epu8(Z(leaf), Z(moved[1]));
        fresh = plus(fresh, all_bytes(STEP));
#endif
    }
    return leaf;
}

HELPER void add_row(const float *x, sum_t *sums)
{
    byte_table ranks;
    leaf_numbers leaves;
    rank_row(x, &ranks);
    const int8_t *tests = row_tests;
    for (int first = 0; first < TREES; first += 64) {
        const int count = group_tests[TREES > 64 ? first / 64 : 0];
        for (int lane = 0; lane < 64 && first + lane < TREES; lane += VECTOR) {
            const bytes found = leaves_of(&ranks, tests + lane, count);
            memcpy(leaves.of + first + lane, &found, VECTOR);
        }
        tests += count * TEST_BYTES;
    }
    add_leaves(&leaves, sums);
}
