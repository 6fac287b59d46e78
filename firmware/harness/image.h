/* The models in one firmware image. The host generates the definition of `wb_this_image`. */
#ifndef WB_IMAGE_H
#define WB_IMAGE_H

#include <stdint.h>

#define WB_HASH_BYTES 16

/* One model's entry point: exactly one of the two functions is set. */
typedef struct {
    void (*values)(const float *x, float *out);
    int32_t (*label)(const float *x);
    uint32_t features;
    uint32_t answer_words;
} wb_slot;

typedef struct {
    uint8_t hash[WB_HASH_BYTES];
    uint32_t slot_count;
    const wb_slot *slots;
} wb_image;

extern const wb_image wb_this_image;

#endif
