/* Reads a buffer as fast as this CPU can: the limit for a network whose weights are that large. */
#include <stddef.h>

typedef int line __attribute__((vector_size(64)));

int read_all(const line *buffer, size_t lines, size_t passes)
{
    line a = {0}, b = {0}, c = {0}, d = {0};
    for (; passes; passes--) {
        for (const line *at = buffer; at + 4 <= buffer + lines; at += 4)
            a |= at[0], b |= at[1], c |= at[2], d |= at[3];
        __asm__ volatile("" ::: "memory");
    }
    int found = 0;
    for (int i = 0; i < 16; i++)
        found |= (a | b | c | d)[i];
    return found;
}
