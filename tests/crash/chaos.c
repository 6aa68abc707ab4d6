/* Dice and freezing for the storms. */
#include "chaos.h"

#include "support/fixture.h"

#include <bsd/stdlib.h>
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <sys/time.h>

static unsigned short dice[3];
static struct freezer *own_freezer;

uint64_t choose_seed(void)
{
    uint64_t seed = setting("SHMQ_STORM_SEED", arc4random());
    print_message("SHMQ_STORM_SEED=%" PRIu64 "\n", seed);
    return seed;
}

void seed_dice(uint64_t seed, uint64_t life)
{
    uint64_t mixed = (seed + life * 0x9e3779b97f4a7c15) * 0xbf58476d1ce4e5b9;
    for (size_t i = 0; i < COUNT_OF(dice); i++)
        dice[i] = mixed >> (16 * i + 16);
}

size_t roll(size_t sides)
{
    return nrand48(dice) % sides;
}

size_t size_for_ticket(uint64_t ticket, size_t max_size)
{
    uint64_t hash = (ticket * 0x9e3779b97f4a7c15) >> 32;
    size_t limit = hash % 64 == 0 ? max_size : hash % 2 ? 128 : 1024;
    return (hash >> 6) % (limit + 1);
}

static void freeze(int signal_number)
{
    int saved = errno;
    (void)signal_number;
    for (own_freezer->frozen = true; own_freezer->frozen;)
        sleep_ns(SHMQ_MS(1));
    errno = saved;
}

void freeze_soon_if_asked(struct freezer *freezer)
{
    if (!freezer->asked)
        return;
    freezer->asked = false;
    own_freezer = freezer;
    signal(SIGALRM, freeze);
    setitimer(ITIMER_REAL,
              &(struct itimerval){.it_value.tv_usec = 8 + roll(30 + freezer->extra_us)}, NULL);
}
