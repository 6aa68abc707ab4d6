/* Sorting a list of slots that is most often nearly in order. */
#include "channel/index/slot_list.h"

#include <stdlib.h>

static int by_key(const void *a, const void *b)
{
    uint64_t a_key = ((const struct keyed_slot *)a)->key;
    uint64_t b_key = ((const struct keyed_slot *)b)->key;
    return (a_key > b_key) - (a_key < b_key);
}

static void reverse(struct keyed_slot *first, struct keyed_slot *end)
{
    while (end - first > 1) {
        struct keyed_slot swapped = *first;
        *first++ = *--end;
        *end = swapped;
    }
}

/* The length of the ascending run that starts the list. */
static size_t run_length(const struct keyed_slot *slots, size_t count)
{
    size_t length = count > 0;
    while (length < count && slots[length - 1].key <= slots[length].key)
        length++;
    return length;
}

/* Slots and memory are handed out in a circle, so a rotation is most often all that it takes. */
void sort_by_key(struct keyed_slot *slots, size_t count)
{
    size_t run = run_length(slots, count);
    if (run == count)
        return;
    reverse(slots, slots + run);
    reverse(slots + run, slots + count);
    reverse(slots, slots + count);
    if (run_length(slots, count) < count)
        qsort(slots, count, sizeof *slots, by_key);
}
