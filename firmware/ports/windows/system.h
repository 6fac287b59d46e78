/* The Windows part of ../process/port.c: a clock, and frames on standard input and output. No line ends are
 * translated. */
#define WIN32_LEAN_AND_MEAN

#include "port.h"

#include <windows.h>

#define CALIBRATION_MILLISECONDS 50

/* Windows's own clock ticks every 100 ns, which is longer than most predictions. So time comes from the CPU's
 * time-stamp counter, whose constant rate is measured against that clock at the start. */
static uint64_t first_stamp;
static double nanoseconds_per_stamp;

static uint64_t stamp(void) {
    __builtin_ia32_lfence(); /* Earlier instructions finish first. */
    return __builtin_ia32_rdtsc();
}

/* Reads both clocks at one moment. It keeps the quickest of several tries, since any one may be interrupted. */
static void read_both(uint64_t *stamps, int64_t *counts) {
    uint64_t quickest = UINT64_MAX;
    for (int i = 0; i < 100; i++) {
        LARGE_INTEGER now;
        const uint64_t before = stamp();
        QueryPerformanceCounter(&now);
        const uint64_t taken = stamp() - before;
        if (taken < quickest) {
            quickest = taken;
            *stamps = before;
            *counts = now.QuadPart;
        }
    }
}

static void start_clock(void) {
    LARGE_INTEGER frequency;
    uint64_t last_stamp = 0;
    int64_t first_count = 0, last_count = 0;
    QueryPerformanceFrequency(&frequency);
    read_both(&first_stamp, &first_count);
    Sleep(CALIBRATION_MILLISECONDS);
    read_both(&last_stamp, &last_count);
    const double seconds = (double)(last_count - first_count) / (double)frequency.QuadPart;
    nanoseconds_per_stamp = 1e9 * seconds / (double)(last_stamp - first_stamp);
}

static uint64_t nanoseconds(void) { return (uint64_t)((double)(stamp() - first_stamp) * nanoseconds_per_stamp); }

size_t wb_port_read(uint8_t *bytes, size_t capacity) {
    DWORD count;
    return ReadFile(GetStdHandle(STD_INPUT_HANDLE), bytes, (DWORD)capacity, &count, NULL) ? count : 0;
}

void wb_port_write(const uint8_t *bytes, size_t size) {
    const HANDLE out = GetStdHandle(STD_OUTPUT_HANDLE);
    for (DWORD count; size && WriteFile(out, bytes, (DWORD)size, &count, NULL); size -= count) {
        bytes += count;
    }
}
