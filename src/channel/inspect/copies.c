/* Copying messages out from under traffic, for a drain and for shmq_peek(). */
#include "channel/inspect/copies.h"

#include "channel/index/slot_list.h"
#include "channel/state/note.h"
#include "channel/state/slot.h"

#include <stdlib.h>
#include <string.h>

enum {
    COPY_TRIES = 4, /* a message that is leased, handed back or moved meanwhile is copied again */
};

static bool take_copy(const struct channel *ch, const struct copy_request *request,
                      struct keyed_slot listed, unsigned char *bytes, struct message_copy *copy)
{
    copy->index = listed.slot;
    for (int tries = 0; tries < COPY_TRIES; tries++) {
        copy->word = load_acquire(&ch->slots[listed.slot].word);
        if (!request->wanted(request->context, listed.slot, copy->word) ||
            !slot_message(ch, listed.slot, copy->word, &copy->msg) || copy->msg.id != listed.key)
            return false;
        const void *original = copy->msg.data;
        copy->msg.data = memcpy(bytes, original, copy->msg.size);
        copy->msg.deliveries = slot_deliveries(ch, listed.slot, copy->word);
        note_read(ch, listed.slot, copy->note);
        if (payload_unchanged(ch, listed.slot, copy->word, original))
            return true;
    }
    return false;
}

static int show_in_order(const struct channel *ch, const struct copy_request *request,
                         struct slot_list *list, unsigned char *bytes)
{
    for (uint32_t index = 0; index < ch->slot_count; index++)
        if (request->wanted(request->context, index, load_acquire(&ch->slots[index].word)))
            slot_list_add(list, load_relaxed(&ch->slots[index].id), index);
    sort_by_key(list->slots, list->count);
    int rc = SHMQ_OK;
    struct message_copy copy;
    for (size_t i = 0; i < list->count && rc == SHMQ_OK; i++)
        if (take_copy(ch, request, list->slots[i], bytes, &copy))
            rc = request->show(request->context, &copy);
    return rc;
}

int show_copies(const struct channel *ch, const struct copy_request *request)
{
    struct slot_list list = {calloc(ch->slot_count, sizeof *list.slots), 0};
    unsigned char *bytes =
        aligned_alloc(GRANULE_BYTES, granules_for(ch->config.max_size) * GRANULE_BYTES);
    int rc = list.slots && bytes ? show_in_order(ch, request, &list, bytes)
                                 : error_from_errno("copying its messages");
    free(bytes);
    free(list.slots);
    return rc;
}
