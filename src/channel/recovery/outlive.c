/* Times to live. No timer runs: readers and the periodic check look at the front of the queue. */
#include "channel/recovery/outlive.h"

#include "channel/index/queue.h"
#include "channel/state/transitions.h"

enum {
    FREED_PER_LOCK = 8192,
};

/* Free the first of the heaps or of the ring, whichever is outlived. BLOCKED if neither is. */
static int free_one(const struct channel *ch, bool skip_last_tries)
{
    struct heap_search search = {.now_ns = clock_now_ns(), .skip_last_tries = skip_last_tries};
    int rc = heaps_search(ch, &search);
    if (rc == SHMQ_OK && is_outlived(ch, search.index, search.word)) {
        slot_outlive(ch, search.index, search.word);
        heaps_remove(ch, &search);
        return SHMQ_OK;
    }
    struct pick pick;
    if (rc < 0 || (rc = order_first(ch, &pick, &(uint64_t){0})) != SHMQ_OK)
        return rc;
    if (!is_outlived(ch, pick.index, pick.word))
        return BLOCKED;
    slot_outlive(ch, pick.index, pick.word);
    order_drop_first(ch);
    return SHMQ_OK;
}

int free_outlived(const struct channel *ch, bool skip_last_tries)
{
    int rc = SHMQ_OK;
    int freed = 0;
    while (freed < FREED_PER_LOCK && (rc = free_one(ch, skip_last_tries)) == SHMQ_OK)
        freed++;
    if (freed)
        channel_wake_all(ch);
    return rc == BLOCKED ? SHMQ_OK : rc;
}
