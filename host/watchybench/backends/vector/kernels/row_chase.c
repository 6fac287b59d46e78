/* One row with AVX-512: it makes every test of 64 trees, and then follows the links that the tests chose.
 *
 * row_tests holds, for 64 tests at a time, their columns, limits, left links and right links. `at` holds a link for
 * each tree. One below 128 is a place in the tree's next table, and any other is 128 plus the number of a leaf.
 * Only the permutes wait for the level before.
 *
 * CHASE calls the macros below in order. `vector` counts in row_tests, and `table` in table_lanes.
 */
#define LINKS(vector) chosen_links(&ranks, row_tests + 256 * (vector))
#define ROOTS(vector) at = LINKS(vector);
#define ONE(table, vector) next |= _mm512_maskz_permutexvar_epi8(lanes[table], at, LINKS(vector));
#define TWO(table, vector) next |= _mm512_maskz_permutex2var_epi8(lanes[table], LINKS(vector), at, LINKS(vector + 1));
#define DESCEND at = _mm512_mask_mov_epi8(next, _mm512_movepi8_mask(at), at), next = _mm512_setzero_si512();
#define FINISH(group) _mm512_store_si512(leaves.of + 64 * (group), at ^ Z(all_bytes(-128)));

HELPER __m512i chosen_links(const byte_table *ranks, const int8_t *tests)
{
    const bytes rank = shuffle(ranks, PIECES, load_bytes(tests));
    const __mmask64 right = _mm512_cmpgt_epi8_mask(Z(rank), Z(load_bytes(tests + 64)));
    return _mm512_mask_mov_epi8(Z(load_bytes(tests + 128)), right, Z(load_bytes(tests + 192)));
}

HELPER void add_row(const float *x, sum_t *sums)
{
    byte_table ranks;
    leaf_numbers leaves;
    __m512i at, next = _mm512_setzero_si512();
    const uint64_t *lanes = table_lanes;
    __asm__("" : "+r"(lanes)); /* A mask comes quicker from memory than from a constant. */
    rank_row(x, &ranks);
    CHASE
    (void)next;
    add_leaves(&leaves, sums);
}
