/* A machine for libFuzzer. An input is pieces, each a byte of flags, a byte of length and that many bytes.
 * A piece reaches the harness as it is, or as the body of a sound frame. */
#include "port.h"

#include <assert.h>
#include <string.h>

#include "frame.h"
#include "image.h"

enum { FRAMED = 1, LONGER = 2 };

static const uint8_t *next, *end;
static uint8_t wire[WB_WIRE_BYTES(512)];
static size_t wire_size, wire_sent;
static uint64_t now, step;

static void mirror(const float *x, float *out) {
    for (int i = 0; i < 3; i++) out[i] = x[2 - i];
}

static int32_t sign(const float *x) { return x[6] > 0; }

/* The last has more outputs than a frame holds, so it must never be called. */
static const wb_slot slots[] = {{mirror, NULL, 3, 3}, {NULL, sign, 7, 1}, {mirror, NULL, 1, WB_PAYLOAD_BYTES}};
const wb_image wb_this_image = {{0}, 3, slots};

size_t wb_port_read(uint8_t *bytes, size_t capacity) {
    while (wire_sent == wire_size) {
        if (end - next < 2) return 0;
        uint8_t flags = *next++, body[512 + WB_CRC_BYTES];
        size_t size = *next++ + (flags & LONGER ? 256u : 0);
        if (size > (size_t)(end - next)) size = (size_t)(end - next);
        memcpy(flags & FRAMED ? body : wire, next, size);
        next += size;
        wire_size = flags & FRAMED ? wb_encode(body, size, wire) : size;
        wire_sent = 0;
        step = 500;
    }
    size_t count = wire_size - wire_sent < capacity ? wire_size - wire_sent : capacity;
    memcpy(bytes, wire + wire_sent, count);
    wire_sent += count;
    return count;
}

/* Every reply must be one sound frame. */
void wb_port_write(const uint8_t *bytes, size_t size) {
    uint8_t body[12 + WB_PAYLOAD_BYTES + WB_CRC_BYTES];
    wb_decoder decoder = {.body = body, .capacity = sizeof body};
    for (size_t i = 0; i < size; i++) assert((wb_decode(&decoder, bytes[i]) != 0) == (i == size - 1));
}

uint32_t wb_port_ticks(void) { return (uint32_t)(now * 240); }

/* Time passes ever faster within a request, so that asking for an hour takes a moment. */
uint64_t wb_port_microseconds(void) { return now += step += step / 8; }

void wb_port_show(const char *text, size_t size) {
    static volatile char last;
    while (size--) last = *text++;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    float rows[300] = {0};
    const wb_machine machine = {rows, sizeof rows, (wb_unit)(size % 3), 240000000, 240000000};
    next = data;
    end = data + size;
    wb_serve(&machine);
    return 0;
}
