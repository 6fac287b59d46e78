/* One row through groups of ABREAST trees, whose walks all take as many steps as the group's deepest tree needs.
 *
 * From the top, a node has 16 bits for its left child's place in the group, 32 for the complement of its limit, and
 * 16 for the number of its key. Adding the key carries into the place exactly when the row goes right. A leaf stays
 * where it is, since key 0 is zero. In place of a limit it has its value, or the place of its values.
 */
typedef uint64_t long_words __attribute__((vector_size(2 * VECTOR)));

/* It is apart because its vectors would make the walks give up a register, to align the stack. */
static APART void put_keys(const float *x, uint64_t *keys)
{
    UNROLLED for (int next = 0; next < WIDTH_IN; next += LANES) {
        /* The last vector overlaps the one before, so that it reads nothing past the row. */
        const int first = next + LANES < WIDTH_IN || WIDTH_IN < LANES ? next : WIDTH_IN - LANES;
        words bits = {0};
#if WIDTH_IN >= LANES
        bits = load_words(x + first);
#else
        UNROLLED for (int lane = 0; lane < WIDTH_IN; lane++)
            bits[lane] = BITS(lane);
#endif
        UNROLLED for (int side = 0; side < SIDES; side++) {
            const words missing = all_words(side_missing[side]);
            words own = keys_of(bits, missing);
#if BANDED
            own = banded(own, load_words(band_low + first), load_words(band_high + first), missing);
#endif
            const long_words in_line = __builtin_convertvector((unsigned_words)(own ^ INT32_MIN), long_words) << 16;
            memcpy(keys + side * WIDTH_IN + first, &in_line, sizeof in_line);
        }
    }
}

HELPER size_t child_of(uint64_t node, const uint64_t *keys) { return (size_t)((node + keys[node & 0xFFFF]) >> 48); }

HELPER void add_group(size_t group, const uint64_t *keys, sum_t *sums)
{
    const uint64_t *own = nodes + first_node[group];
    size_t at[ABREAST];
    UNROLLED for (size_t i = 0; i < ABREAST; i++)
        at[i] = child_of(own[i], keys);
    for (int level = 1; level < group_depth[group]; level++)
        UNROLLED for (size_t i = 0; i < ABREAST; i++)
            at[i] = child_of(own[at[i]], keys);
    UNROLLED for (size_t i = 0; i < ABREAST; i++) {
        sum_t *sum = sums + (WIDTH_OUT > LEAF_WIDTH ? tree_output[group * ABREAST + i] : 0);
        int32_t leaf;
        memcpy(&leaf, (const char *)(own + at[i]) + 2, sizeof leaf);
#if LEAF_WIDTH == 1
        *sum += leaf;
#else
        for (int lane = 0; lane < LEAF_WIDTH; lane++)
            sum[lane] += row_leaves[leaf + lane];
#endif
    }
}

HELPER void add_row(const float *x, sum_t *sums)
{
    uint64_t keys[1 + SIDES * WIDTH_IN + LANES];
    keys[0] = 0;
    put_keys(x, keys + 1);
#if SPELT_OUT
    UNROLLED
#endif
    for (size_t group = 0; group < GROUPS; group++)
        add_group(group, keys, sums);
}
