/* Which boot of the machine this is. */
#ifndef SHMQ_OS_BOOT_H
#define SHMQ_OS_BOOT_H

#include <stdint.h>

/* 32 random bits that differ from boot to boot, or 0 where /proc/sys is hidden. */
uint32_t boot_id(void);

#endif
