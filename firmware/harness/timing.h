/* The timed loops. Every figure includes the loop and the call; wb_idle_slot() measures those alone. */
#ifndef WB_TIMING_H
#define WB_TIMING_H

#include "image.h"
#include "port.h"

typedef struct {
    uint64_t passes, ticks, microseconds;
} wb_timing;

/* A slot like this one, whose function does nothing. */
wb_slot wb_idle_slot(const wb_slot *like);

/* The ticks that `passes` passes over `count` rows take, modulo 2^32. Both numbers are at least 1. */
uint32_t wb_time_passes(const wb_slot *slot, const float *rows, uint32_t count, uint32_t passes, float *out);

/* One pass to warm the caches, then whole passes until `microseconds` have been timed. */
wb_timing wb_time(const wb_machine *machine, const wb_slot *slot, uint32_t count, uint32_t microseconds,
                  float *out);

#endif
