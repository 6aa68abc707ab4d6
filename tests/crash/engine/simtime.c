/* The stand-ins for libc's clock and timed sleeps. */
#include "crash/engine/simtime.h"

#include "support/fixture.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <sys/auxv.h>
#include <sys/syscall.h>
#include <unistd.h>

#define SECOND_NS  SHMQ_MS(1000)
#define START_NS   (1000 * SECOND_NS)
#define END_NS     (START_NS + 60 * SECOND_NS)
#define READING_NS 25000 /* long, so that spinning takes few instructions */
#define COARSE_NS  SHMQ_MS(4)

enum {
    WAITV_SYSCALL = 449,
    DEADLINE_ARGUMENT = 3, /* of both futex calls */
};

static int (*real_clock_gettime)(clockid_t, struct timespec *);
static int (*real_clocklock)(pthread_mutex_t *, clockid_t, const struct timespec *);
static long (*real_syscall)(long, ...);

static const struct timespec long_ago;
static _Atomic int64_t *clock_ns; /* NULL while time is real */
static void (*during_next_sleep)(void);
static bool was_signalled;
static _Thread_local bool is_first_thread;
static sem_t thread_sleeps, thread_may_run;

__attribute__((constructor)) static void find_libc(void)
{
    real_clock_gettime = dlsym(RTLD_NEXT, "clock_gettime");
    real_clocklock = dlsym(RTLD_NEXT, "pthread_mutex_clocklock");
    real_syscall = dlsym(RTLD_NEXT, "syscall");
}

void simtime_start(void)
{
    clock_ns = shared_memory(sizeof *clock_ns);
    *clock_ns = START_NS;
    is_first_thread = true;
    sem_init(&thread_sleeps, 0, 0);
    sem_init(&thread_may_run, 0, 0);
}

void simtime_pass(int64_t duration_ns)
{
    if (duration_ns > 0 && atomic_fetch_add(clock_ns, duration_ns) + duration_ns > END_NS)
        fail_msg("a wait does not end");
}

void simtime_during_next_sleep(void (*meanwhile)(void))
{
    during_next_sleep = meanwhile;
}

bool simtime_sleep_was_signalled(void)
{
    return was_signalled;
}

void simtime_run_thread(void)
{
    sem_wait(&thread_sleeps);
    sem_post(&thread_may_run);
    sem_wait(&thread_sleeps);
    sem_post(&thread_sleeps);
}

static bool is_endless(const struct timespec *deadline)
{
    return !deadline || deadline->tv_sec > END_NS / SECOND_NS;
}

static int64_t time_until(const struct timespec *deadline)
{
    return deadline->tv_sec * SECOND_NS + deadline->tv_nsec - *clock_ns;
}

static void sleep_until(const struct timespec *deadline)
{
    if (is_endless(deadline))
        fail_msg("a sleep has no end but a wake-up, which a dead process will never send");
    else
        simtime_pass(time_until(deadline));
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): libc's names are reserved */

int clock_gettime(clockid_t id, struct timespec *now)
{
    if (!clock_ns)
        return real_clock_gettime(id, now);
    int64_t ns = atomic_fetch_add(clock_ns, READING_NS) + READING_NS;
    if (id == CLOCK_MONOTONIC_COARSE)
        ns -= ns % COARSE_NS;
    *now = (struct timespec){ns / SECOND_NS, ns % SECOND_NS};
    return 0;
}

/* With no vDSO to be found, the library's coarse clock comes from clock_gettime() too. */
unsigned long getauxval(unsigned long type)
{
    unsigned long (*real_getauxval)(unsigned long) = dlsym(RTLD_NEXT, "getauxval");
    return type == AT_SYSINFO_EHDR ? 0 : real_getauxval(type);
}

int pthread_mutex_clocklock(pthread_mutex_t *mutex, clockid_t id, const struct timespec *deadline)
{
    int result = real_clocklock(mutex, id, clock_ns ? &long_ago : deadline);
    if (clock_ns && result == ETIMEDOUT)
        sleep_until(deadline);
    return result;
}

static long forward(long number, const long a[6])
{
    return real_syscall(number, a[0], a[1], a[2], a[3], a[4], a[5]);
}

static bool futex_has_changed(long number, const long arguments[6])
{
    return forward(number, arguments) < 0 && errno == EAGAIN;
}

/* With no deadline the thread waits for its own process, whose wake-ups are not lost. */
static void sleep_in_further_thread(long number, const long arguments[6],
                                    const struct timespec *deadline)
{
    do {
        sem_post(&thread_sleeps);
        sem_wait(&thread_may_run);
    } while (is_endless(deadline) ? !futex_has_changed(number, arguments)
                                  : time_until(deadline) > 0);
}

static void sleep_in_first_thread(long number, const long arguments[6],
                                  const struct timespec *deadline)
{
    void (*meanwhile)(void) = during_next_sleep;
    if (meanwhile) {
        during_next_sleep = NULL;
        meanwhile();
        was_signalled = futex_has_changed(number, arguments);
    }
    sleep_until(deadline);
}

static long sleep_on_futex(long number, long arguments[6])
{
    const struct timespec *deadline = (const struct timespec *)arguments[DEADLINE_ARGUMENT];
    arguments[DEADLINE_ARGUMENT] = (long)&long_ago;
    long result = forward(number, arguments);
    if (result >= 0 || errno != ETIMEDOUT)
        return result;
    (is_first_thread ? sleep_in_first_thread : sleep_in_further_thread)(number, arguments,
                                                                        deadline);
    errno = ETIMEDOUT;
    return -1;
}

long syscall(long number, ...)
{
    long arguments[6];
    va_list list;
    va_start(list, number);
    for (size_t i = 0; i < COUNT_OF(arguments); i++)
        arguments[i] = va_arg(list, long);
    va_end(list);

    bool sleeps =
        number == WAITV_SYSCALL ||
        (number == SYS_futex && ((int)arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT_BITSET);
    return clock_ns && sleeps ? sleep_on_futex(number, arguments) : forward(number, arguments);
}

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
