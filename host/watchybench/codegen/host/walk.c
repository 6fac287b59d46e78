/* Many walks side by side, with no branch that depends on a test: trees for one row, and rows for one tree.
 *
 * A test's children lie `step` and `step + 1` nodes on. A leaf has a step of 0 and tests a last, lowest key, so a
 * walk stays there; its limit is its value, or the place of its values. After each few steps, the walks that have
 * ended leave the list.
 */
#define WALKS 256

typedef struct {
    uint32_t node, number;
} walk;

HELPER const node *stepped(const node *at, const int32_t *keys)
{
    const int32_t key = keys[at->slot];
#if CODE_SLOTS
    const uint32_t by_set = (uint32_t)at->slot - (SLOTS - CODE_SLOTS) < CODE_SLOTS;
    const uint32_t bit = ((uint32_t)at->limit + (uint32_t)key) & (0u - by_set);
    const uint32_t right = (by_set & ~(uint32_t)(set_bits[bit >> 3] >> (bit & 7))) | (~by_set & (key > at->limit));
    return at + at->step + right;
#else
    return at + at->step + (key > at->limit);
#endif
}

/* Each walk's keys start at its number times `stride`, and its leaf goes to ends[number]. */
HELPER void finish_walks(walk *walks, size_t count, const int32_t *keys, size_t stride, int32_t *ends)
{
    while (count) {
        walk *kept = walks;
        for (const walk *next = walks, *const end = walks + count; next != end; next++) {
            const uint32_t number = next->number;
            const node *at = nodes + next->node;
            UNROLLED for (int i = 0; i < STEPS_AT_ONCE; i++)
                at = stepped(at, keys + number * stride);
            ends[number] = at->limit;
            kept->node = (uint32_t)(at - nodes);
            kept->number = number;
            kept += at->step != 0;
        }
        count = (size_t)(kept - walks);
    }
}

HELPER void add_leaf(int32_t end, sum_t *sums, size_t stride)
{
#if LEAVES_APART
    for (size_t i = 0; i < LEAF_WIDTH; i++)
        sums[i * stride] += (sum_t)leaf_values[(size_t)end + i];
#else
    (void)stride;
    *sums += end;
#endif
}

void WALK_ROW(const float *x, sum_t *sums)
{
    int32_t keys[SLOTS + 1], ends[WALKS];
    walk walks[WALKS];
    fill_keys(x, keys);
    keys[SLOTS] = INT32_MIN;
    for (size_t first = 0; first < TREES; first += WALKS) {
        const uint32_t count = TREES - first < WALKS ? (uint32_t)(TREES - first) : WALKS;
        for (uint32_t i = 0; i < count; i++)
            walks[i].node = roots[first + i], walks[i].number = i;
        finish_walks(walks, count, keys, 0, ends);
        for (size_t i = 0; i < count; i++)
            add_leaf(ends[i], sums + (WIDTH_OUT > LEAF_WIDTH ? tree_output[first + i] : 0), 1);
    }
}

#ifdef WALK_BLOCK
/* Adds the trees to sums[output * BLOCK + row]. */
void WALK_BLOCK(const float *x, size_t rows, sum_t *sums)
{
    int32_t keys[ROWS_AT_ONCE * (SLOTS + 1)], ends[ROWS_AT_ONCE];
    walk walks[ROWS_AT_ONCE];
    for (size_t first = 0; first < rows; first += ROWS_AT_ONCE) {
        const uint32_t count = rows - first < ROWS_AT_ONCE ? (uint32_t)(rows - first) : ROWS_AT_ONCE;
        for (size_t i = 0; i < count; i++) {
            fill_keys(x + (first + i) * WIDTH_IN, keys + i * (SLOTS + 1));
            keys[i * (SLOTS + 1) + SLOTS] = INT32_MIN;
        }
        for (size_t tree = 0; tree < TREES; tree++) {
            for (uint32_t i = 0; i < count; i++)
                walks[i].node = roots[tree], walks[i].number = i;
            finish_walks(walks, count, keys, SLOTS + 1, ends);
            for (size_t i = 0; i < count; i++)
                add_leaf(ends[i], sums + (size_t)tree_output[tree] * BLOCK + first + i, BLOCK);
        }
    }
}
#endif
