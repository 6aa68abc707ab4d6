/*
 * The line for memory. All of these are called under the writers' lock.
 *
 * Small messages would take each gap before it grew big enough for a large one. So a writer that
 * waits for memory claims the next turn, and one that has waited longer takes the claim from it.
 * While the queue only has to drain, the claim is on all the memory. While messages that are held
 * stand in the way, which may be for long, it is on one region, and others may use the rest.
 */
#ifndef SHMQ_CHANNEL_API_LINE_H
#define SHMQ_CHANNEL_API_LINE_H

#include "channel/index/arena.h"
#include "channel/wait/handle.h"

/* The memory that this writer must leave to one that is ahead of it. Its end is 0 if there is none.
 */
struct region line_claimed_ahead(const struct handle *h);

/* Wait for the writer that is ahead. Returns BLOCKED. */
int line_wait(const struct channel *ch, struct wait *wait);

/* Make the claim, or renew it, for a writer that is in the line and has nobody ahead of it. */
void line_claim(const struct handle *h, size_t size);

#endif
