/* The POSIX part of ../process/port.c: a clock, and frames on standard input and output. */
#define _POSIX_C_SOURCE 200809L
#define _DARWIN_C_SOURCE

#include "port.h"

#include <time.h>
#include <unistd.h>

#ifdef __APPLE__
#define CLOCK CLOCK_UPTIME_RAW /* Its CLOCK_MONOTONIC gives whole microseconds. */
#else
#define CLOCK CLOCK_MONOTONIC
#endif

static void start_clock(void) {}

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
