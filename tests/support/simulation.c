/* The linker sends the library's clock readings, sleeps and mappings here. */
#include "support/simulation.h"

#include "channel/wait/handle.h"

#include <linux/futex.h>
#include <stdarg.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/syscall.h>

#define BOOT_NS    (1000 * NS_PER_S)
#define READING_NS (10 * NS_PER_US)

/* 16 places, 2 TiB apart, in a part of the address space that ASan leaves to the program. */
#define FIRST_PLACE ((uintptr_t)1 << 45)
#define PLACE_BYTES ((uintptr_t)1 << 41)
enum {
    PLACES = 16,
};

__typeof__(clock_gettime) __real_clock_gettime, __wrap_clock_gettime;
__typeof__(pthread_mutex_clocklock) __real_pthread_mutex_clocklock, __wrap_pthread_mutex_clocklock;
__typeof__(getauxval) __real_getauxval, __wrap_getauxval;
__typeof__(mmap) __real_mmap64, __wrap_mmap64;
long __real_syscall(long number, ...), __wrap_syscall(long number, ...);

static int64_t simulated_ns = BOOT_NS;
static void (*during_next_sleep)(void);

void simulate_passing(int64_t duration_ns)
{
    simulated_ns += duration_ns;
}

void simulate_reboot(void)
{
    simulated_ns = BOOT_NS;
}

void simulate_next_sleep(void (*act)(void))
{
    during_next_sleep = act;
}

static void sleep_until(const struct timespec *until)
{
    void (*act)(void) = during_next_sleep;
    during_next_sleep = NULL;
    if (act)
        act();
    simulated_ns = MAX(simulated_ns, until->tv_sec * NS_PER_S + until->tv_nsec);
}

int __wrap_clock_gettime(clockid_t clock, struct timespec *now)
{
    if (clock != CLOCK_MONOTONIC && clock != CLOCK_MONOTONIC_COARSE)
        return __real_clock_gettime(clock, now);
    *now = clock_timespec(simulated_ns += READING_NS);
    return 0;
}

/* With no vDSO to be found, the library's coarse clock comes from clock_gettime() too. */
unsigned long __wrap_getauxval(unsigned long type)
{
    return type == AT_SYSINFO_EHDR ? 0 : __real_getauxval(type);
}

int __wrap_pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t clock,
                                   const struct timespec *until)
{
    /* The real call still judges the mutex's bytes, with a time that is long past. */
    int result = __real_pthread_mutex_clocklock(mutex, clock, &(struct timespec){0, 1});
    if (result == ETIMEDOUT)
        sleep_until(until);
    return result;
}

/* The library calls syscall() only for futexes. With one thread, nobody is there to wake. */
__attribute__((no_sanitize_address)) long __wrap_syscall(long number, ...)
{
    va_list list;
    va_start(list, number);
    void *arguments[6];
    for (int i = 0; i < 6; i++)
        arguments[i] = va_arg(list, void *);
    va_end(list);
    if (number != SYS_futex && number != SYS_futex_waitv)
        return __real_syscall(number, arguments[0], arguments[1], arguments[2], arguments[3],
                              arguments[4], arguments[5]);
    if (number == SYS_futex_waitv || (int)(intptr_t)arguments[1] == FUTEX_WAIT_BITSET)
        sleep_until(arguments[3]);
    return 0;
}

void *__wrap_mmap64(void *hint, size_t size, int protection, int flags, int fd, off_t offset)
{
    static unsigned turn;
    if (fd >= 0 && protection != PROT_NONE)
        hint = (void *)(FIRST_PLACE + turn++ % PLACES * PLACE_BYTES);
    return __real_mmap64(hint, size, protection, flags, fd, offset);
}

/* Its presence goes, and closing it then touches nothing shared, as in a forked child. */
void simulate_death(struct segment *segment)
{
    presence_end(segment);
    segment->fork_epoch--;
}

void simulate_writer_crash(shmq_writer *w)
{
    simulate_death(&((struct handle *)w)->ch.segment);
    shmq_writer_close(w);
}

void simulate_reader_crash(shmq_reader *r)
{
    simulate_death(&((struct handle *)r)->ch.segment);
    shmq_reader_close(r);
}
