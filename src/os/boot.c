/* Reading the kernel's boot id from /proc. */
#include "os/boot.h"

#include "os/descriptor.h"

#include <stdlib.h>

uint32_t boot_id(void)
{
    char digits[9] = ""; /* the first group of a random UUID */
    return read_short_file("/proc/sys/kernel/random/boot_id", digits, sizeof digits)
               ? (uint32_t)strtoul(digits, NULL, 16)
               : 0;
}
