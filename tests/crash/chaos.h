/* What the storms share: dice, and a way to have a busy worker killed at an arbitrary instruction.
 */
#ifndef SHMQ_TESTS_CHAOS_H
#define SHMQ_TESTS_CHAOS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* $SHMQ_STORM_SEED, or a random one. It is printed, so that a run's choices can be repeated. */
uint64_t choose_seed(void);

/* This process's dice. Each run of a worker has a life of its own, and the killer's is 0. */
void seed_dice(uint64_t seed, uint64_t life);
size_t roll(size_t sides);

/* A message's size. Half are up to 128 bytes, most others up to 1 KiB, and a few up to max_size. */
size_t size_for_ticket(uint64_t ticket, size_t max_size);

/* In memory that a worker shares with the killer. */
struct freezer {
    _Atomic bool asked;
    _Atomic bool frozen; /* clearing it lets the worker go on */
    unsigned extra_us;   /* for a worker whose steps are long */
};

/*
 * With more workers than cores, a kill from outside mostly finds its victim asleep. If it has been
 * asked, a busy worker sets a timer here that interrupts it at an arbitrary instruction, where it
 * then waits for the kill.
 */
void freeze_soon_if_asked(struct freezer *freezer);

#endif
