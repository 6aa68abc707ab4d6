/* Find out whether two cores share a cache, by passing a word back and forth between them. */
#include "placement.h"

#include "process.h"
#include "transport.h"
#include "trial.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/param.h>

#define FAR_NS      450 /* a round trip takes about 100 to 250 ns near, and 700 or more far */
#define BURSTS      32
#define TRIPS       64 /* in a burst */
#define PATIENCE_NS (50 * MILLISECOND_NS)

struct probe {
    _Alignas(APART) _Atomic unsigned out;
    _Alignas(APART) _Atomic unsigned back;
    _Alignas(APART) const cpu_set_t *cores;
    int64_t deadline_ns;
    int64_t best_ns; /* of a burst; 0 unless all were timed */
};

const char *placement_name(enum placement placement)
{
    return (const char *[]){"near", "far", "unknown"}[placement];
}

static void take_core(const struct probe *probe, unsigned rank)
{
    require(sched_setaffinity(0, sizeof *probe->cores, probe->cores) == 0, "choose a core");
    process_confine(rank, 1);
}

/* Returns false at the deadline. */
static bool await_word(const struct probe *probe, const _Atomic unsigned *word, unsigned value)
{
    for (unsigned spins = 1; atomic_load_explicit(word, memory_order_acquire) != value; spins++)
        if (spins % 65536 == 0 && clock_now_ns() > probe->deadline_ns)
            return false;
    return true;
}

static void *answer(void *argument)
{
    struct probe *probe = argument;
    take_core(probe, 1);
    for (unsigned trip = 1; trip <= BURSTS * TRIPS && await_word(probe, &probe->out, trip); trip++)
        atomic_store_explicit(&probe->back, trip, memory_order_release);
    return NULL;
}

/* The best burst counts, since any other may have been interrupted. */
static void *serve(void *argument)
{
    struct probe *probe = argument;
    int64_t best_ns = INT64_MAX;
    take_core(probe, 0);
    for (unsigned trip = 0; trip < BURSTS * TRIPS;) {
        int64_t start_ns = clock_now_ns();
        do {
            atomic_store_explicit(&probe->out, ++trip, memory_order_release);
            if (!await_word(probe, &probe->back, trip))
                return NULL;
        } while (trip % TRIPS != 0);
        int64_t took_ns = clock_now_ns() - start_ns;
        best_ns = MIN(best_ns, took_ns);
    }
    probe->best_ns = best_ns;
    return NULL;
}

static pthread_t start_thread(void *(*body)(void *), struct probe *probe)
{
    pthread_t thread;
    errno = pthread_create(&thread, NULL, body, probe);
    require(errno == 0, "start a thread");
    return thread;
}

enum placement placement_probe(const cpu_set_t *cores)
{
    if (CPU_COUNT(cores) < 2)
        return PLACEMENT_UNKNOWN;
    struct probe probe = {.cores = cores, .deadline_ns = clock_now_ns() + PATIENCE_NS};
    pthread_t answerer = start_thread(answer, &probe), server = start_thread(serve, &probe);
    pthread_join(answerer, NULL);
    pthread_join(server, NULL);
    if (probe.best_ns == 0)
        return PLACEMENT_UNKNOWN;
    return probe.best_ns / TRIPS < FAR_NS ? PLACEMENT_NEAR : PLACEMENT_FAR;
}
