/* Frames on a byte stream: a zero, COBS(body, CRC-32 of the body), a zero. See docs/frames.md. */
#ifndef WB_FRAME_H
#define WB_FRAME_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define WB_CRC_BYTES 4
/* The most bytes on the wire for a body of `size` bytes. */
#define WB_WIRE_BYTES(size) ((size) + WB_CRC_BYTES + ((size) + WB_CRC_BYTES) / 254 + 3)

/* Set `body` and `capacity` (which includes the CRC), and zero the rest. */
typedef struct {
    uint8_t *body;
    size_t capacity;
    size_t size;
    uint8_t left;   /* bytes to come in this COBS block */
    bool owes_zero; /* whether a zero lies between this block and the next */
    bool overflowed;
} wb_decoder;

/* Takes one byte. Returns the body's size when it ends a sound frame, else 0. */
size_t wb_decode(wb_decoder *decoder, uint8_t byte);

/* Writes a frame to `wire` and returns its size. `body` needs room for the CRC after its `size` bytes. */
size_t wb_encode(uint8_t *body, size_t size, uint8_t *wire);

static inline uint32_t wb_get32(const uint8_t *at) {
    return at[0] | (uint32_t)at[1] << 8 | (uint32_t)at[2] << 16 | (uint32_t)at[3] << 24;
}

/* Returns the position after the word. */
static inline uint8_t *wb_put32(uint8_t *at, uint32_t word) {
    for (int shift = 0; shift < 32; shift += 8) *at++ = (uint8_t)(word >> shift);
    return at;
}

#endif
