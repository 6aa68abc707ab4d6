/* Reading the kernel's boot id from /proc. */
#include "os/boot.h"

#include "os/descriptor.h"

#include <fcntl.h>
#include <stdlib.h>
#include <unistd.h>

uint32_t boot_id(void)
{
    char digits[9] = ""; /* the first group of a random UUID */
    int fd = descriptor_open("/proc/sys/kernel/random/boot_id", O_RDONLY);
    if (fd < 0)
        return 0;
    ssize_t size = read(fd, digits, sizeof digits - 1);
    close(fd);
    return size == sizeof digits - 1 ? (uint32_t)strtoul(digits, NULL, 16) : 0;
}
