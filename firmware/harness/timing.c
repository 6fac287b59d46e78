#include "timing.h"

/* Passes are timed in batches about this long, so that reading the clocks costs nothing measurable. */
#define BATCH_MICROSECONDS 2000

static WB_HOT void no_values(const float *x, float *out) {
    (void)x;
    (void)out;
}

static WB_HOT int32_t no_label(const float *x) {
    (void)x;
    return 0;
}

wb_slot wb_idle_slot(const wb_slot *like) {
    wb_slot idle = *like;
    idle.values = like->values ? no_values : NULL;
    idle.label = like->label ? no_label : NULL;
    return idle;
}

/* The loops are functions of their own so that everything they use stays in registers. */
static WB_HOT __attribute__((noinline)) void values_pass(void (*predict)(const float *, float *),
                                                         const float *row, const float *end, size_t stride,
                                                         float *out) {
    do {
        predict(row, out);
        row += stride;
    } while (row != end);
}

static WB_HOT __attribute__((noinline)) void label_pass(int32_t (*predict)(const float *), const float *row,
                                                        const float *end, size_t stride) {
    do {
        predict(row);
        row += stride;
    } while (row != end);
}

WB_HOT uint32_t wb_time_passes(const wb_slot *slot, const float *rows, uint32_t count, uint32_t passes,
                               float *out) {
    const float *end = rows + (size_t)count * slot->features;
    uint32_t start = wb_port_ticks();
    do {
        if (slot->label) {
            label_pass(slot->label, rows, end, slot->features);
        } else {
            values_pass(slot->values, rows, end, slot->features, out);
        }
    } while (--passes);
    return wb_port_ticks() - start;
}

/* Restores the wraps that a 32-bit count of ticks has lost, from the time that went by. */
static uint64_t unwrapped(uint32_t ticks, uint64_t microseconds, uint32_t ticks_per_second) {
    uint64_t about = microseconds * (ticks_per_second / 1000000);
    uint64_t wraps = about > ticks ? (about - ticks + (UINT64_C(1) << 31)) >> 32 : 0;
    return ticks + (wraps << 32);
}

wb_timing wb_time(const wb_machine *machine, const wb_slot *slot, uint32_t count, uint32_t microseconds,
                  float *out) {
    wb_timing total = {0, 0, 0};
    uint32_t passes = 1;
    wb_time_passes(slot, machine->rows, count, 1, out);
    do {
        uint64_t start = wb_port_microseconds();
        uint32_t ticks = wb_time_passes(slot, machine->rows, count, passes, out);
        uint64_t elapsed = wb_port_microseconds() - start;
        total.passes += passes;
        total.ticks += unwrapped(ticks, elapsed, machine->ticks_per_second);
        total.microseconds += elapsed;
        if (elapsed < BATCH_MICROSECONDS) passes *= 2;
    } while (total.microseconds < microseconds && machine->unit != WB_INSTRUCTIONS);
    return total;
}
