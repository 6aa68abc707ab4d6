/* The ways in which the fuzz targets overwrite a part of a segment. */
#ifndef SHMQ_TESTS_FUZZ_DAMAGE_H
#define SHMQ_TESTS_FUZZ_DAMAGE_H

#include "fuzz/fuzz.h"

#include <stdbool.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

struct area {
    void *start;
    size_t size;
};

/*
 * The two bounds are values that the segment's indexes should stay below. Returns true if the
 * caller should then mend the settings' checksum, as a writer that knows the format might.
 */
static inline bool damage_area(struct input *input, struct area area, uint32_t bound,
                               uint32_t other_bound)
{
    size_t offset = next_byte(input) % MIN(area.size, 256);
    unsigned char *at = (unsigned char *)area.start + offset;
    unsigned char *word = (unsigned char *)area.start + offset / 4 * 4;
    uint8_t value = next_byte(input);
    uint32_t plausible[] = {0,
                            UINT32_MAX,
                            bound,
                            other_bound,
                            (uint32_t)gettid(),
                            1,
                            0x40000000 /* its owner died */,
                            0x7ffffffe /* not recoverable */};
    switch (next_byte(input) % 6) {
    case 0:
        *at ^= 1 << value % 8;
        return false;
    case 1:
        *at = value;
        return false;
    case 2:
        *at += value % 8 - 4;
        return false;
    case 3:
        memcpy(word, &plausible[value % 8], sizeof *plausible);
        return false;
    case 4:
        memset(at, value, area.size - offset);
        return false;
    default:
        *at = value;
        return true;
    }
}

#endif
