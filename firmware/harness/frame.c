#include "frame.h"

/* zlib's CRC-32. The table is filled on first use. */
static uint32_t crc32(const uint8_t *bytes, size_t size) {
    static uint32_t table[256];
    if (!table[1]) {
        for (uint32_t byte = 0; byte < 256; byte++) {
            uint32_t crc = byte;
            for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xEDB88320u : 0);
            table[byte] = crc;
        }
    }
    uint32_t crc = 0xFFFFFFFFu;
    while (size--) crc = crc >> 8 ^ table[(crc ^ *bytes++) & 0xFF];
    return ~crc;
}

static void append(wb_decoder *decoder, uint8_t byte) {
    if (decoder->size < decoder->capacity) {
        decoder->body[decoder->size++] = byte;
    } else {
        decoder->overflowed = true;
    }
}

static size_t finish(wb_decoder *decoder) {
    bool whole = !decoder->overflowed && !decoder->left && decoder->size > WB_CRC_BYTES;
    size_t size = whole ? decoder->size - WB_CRC_BYTES : 0;
    decoder->size = decoder->left = 0;
    decoder->owes_zero = decoder->overflowed = false;
    return whole && crc32(decoder->body, size) == wb_get32(decoder->body + size) ? size : 0;
}

size_t wb_decode(wb_decoder *decoder, uint8_t byte) {
    if (!byte) return finish(decoder);
    if (decoder->left) {
        append(decoder, byte);
        decoder->left--;
    } else {
        if (decoder->owes_zero) append(decoder, 0);
        decoder->left = (uint8_t)(byte - 1);
        decoder->owes_zero = byte != 0xFF;
    }
    return 0;
}

size_t wb_encode(uint8_t *body, size_t size, uint8_t *wire) {
    const uint8_t *end = wb_put32(body + size, crc32(body, size));
    uint8_t *block = wire + 1, *out = wire + 2;
    wire[0] = 0;
    for (; body != end; body++) {
        if (*body) *out++ = *body;
        if (!*body || out - block == 0xFF) {
            *block = (uint8_t)(out - block);
            block = out++;
        }
    }
    *block = (uint8_t)(out - block);
    *out++ = 0;
    return (size_t)(out - wire);
}
