/* The harness as a process on a PC. Its system.h, from ../linux or ../windows, defines wb_port_read,
 * wb_port_write, start_clock and nanoseconds. That comes first, as it chooses what the system's headers declare. */
#include "system.h"

#include "port.h"

#define ROWS_BYTES (256u << 20) /* untouched pages cost nothing */

uint32_t wb_port_ticks(void) { return (uint32_t)nanoseconds(); }

uint64_t wb_port_microseconds(void) { return nanoseconds() / 1000; }

void wb_port_show(const char *text, size_t size) {
    (void)text;
    (void)size;
}

int main(void) {
    static float rows[ROWS_BYTES / sizeof(float)];
    const wb_machine machine = {rows, ROWS_BYTES, WB_NANOSECONDS, 1000000000, 1000000000};
    start_clock();
    wb_serve(&machine);
    return 0;
}
