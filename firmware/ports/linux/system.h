/* The harness as a POSIX process: frames on standard input and output. */
#define _POSIX_C_SOURCE 200809L
#define _DARWIN_C_SOURCE

#include "port.h"

#include <time.h>
#include <unistd.h>

#define ROWS_BYTES (256u << 20) /* untouched pages cost nothing */

#ifdef __APPLE__
#define CLOCK CLOCK_UPTIME_RAW /* Its CLOCK_MONOTONIC gives whole microseconds. */
#else
#define CLOCK CLOCK_MONOTONIC
#endif

static uint64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK, &now);
    return (uint64_t)now.tv_sec * 1000000000u + (uint64_t)now.tv_nsec;
}

size_t wb_port_read(uint8_t *bytes, size_t capacity) {
    ssize_t count = read(STDIN_FILENO, bytes, capacity);
    return count > 0 ? (size_t)count : 0;
}

void wb_port_write(const uint8_t *bytes, size_t size) {
    for (ssize_t count; size && (count = write(STDOUT_FILENO, bytes, size)) > 0; size -= (size_t)count) {
        bytes += count;
    }
}

uint32_t wb_port_ticks(void) { return (uint32_t)nanoseconds(); }

uint64_t wb_port_microseconds(void) { return nanoseconds() / 1000; }

void wb_port_show(const char *text, size_t size) {
    (void)text;
    (void)size;
}

int main(void) {
    static float rows[ROWS_BYTES / sizeof(float)];
    const wb_machine machine = {rows, ROWS_BYTES, WB_NANOSECONDS, 1000000000, 1000000000};
    wb_serve(&machine);
    return 0;
}
