/* How far this thread's monotonic clock is from the machine's. */
#ifndef SHMQ_OS_TIME_NAMESPACE_H
#define SHMQ_OS_TIME_NAMESPACE_H

#include <stdint.h>

/* It is 0 outside a time namespace. Returns SHMQ_OK, SHMQ_ENAMESPACE or a system call's error. */
int time_namespace_offset(int64_t *offset_ns);

#endif
