/* Decodes standard input into an exactly sized buffer, and encodes each sound frame again. */
#include <stdio.h>
#include <stdlib.h>

#include "frame.h"

int main(void) {
    wb_decoder decoder = {.body = malloc(600 + WB_CRC_BYTES), .capacity = 600 + WB_CRC_BYTES};
    for (int byte; (byte = getchar()) != EOF;) {
        size_t size = wb_decode(&decoder, (uint8_t)byte);
        if (size) {
            uint8_t *wire = malloc(WB_WIRE_BYTES(size));
            fwrite(wire, 1, wb_encode(decoder.body, size, wire), stdout);
            free(wire);
        }
    }
    free(decoder.body);
    return 0;
}
