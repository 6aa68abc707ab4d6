/* A callback's results: kept until it has succeeded, and then sent as one step with the ack. */
#include "supervisor/stages/emitter.h"

#include "os/error.h"

#include <unistd.h>

enum {
    PADDING_BYTES = 64, /* the most that a channel adds to a payload */
};

static size_t kept_count(const struct emitter *emitter)
{
    return emitter->items.size / sizeof(shmq_item);
}

static shmq_item *kept_items(const struct emitter *emitter)
{
    shmq_item *items = (shmq_item *)emitter->items.data;
    for (size_t i = 0, at = 0; i < kept_count(emitter); at += items[i++].size)
        items[i].data = emitter->data.data + at;
    return items;
}

static bool tries_again(const struct emitter *emitter, int rc)
{
    if (rc != SHMQ_EDEADFULL || !emitter->is_own)
        return false;
    usleep(1000);
    return true;
}

static int send_now(const struct emitter *emitter, const void *data, size_t size)
{
    int rc;
    do
        rc = shmq_send(emitter->writer, data, size, SHMQ_FOREVER);
    while (tries_again(emitter, rc));
    return rc;
}

static int stop_keeping(struct emitter *emitter)
{
    const shmq_item *items = kept_items(emitter);
    int rc = SHMQ_OK;
    for (size_t i = 0; i < kept_count(emitter) && rc == SHMQ_OK; i++)
        rc = send_now(emitter, items[i].data, items[i].size);
    emitter_begin(emitter, false);
    return rc;
}

/* Half of what a forward may take, so that the next stage's leases leave room. One always fits. */
static bool has_room(const struct emitter *emitter, size_t size)
{
    const shmq_config *config = shmq_writer_config(emitter->writer);
    size_t count = kept_count(emitter) + 1;
    return count == 1 || (count <= config->spare_slots / 2 &&
                          emitter->data.size + size + count * PADDING_BYTES <= config->memory / 2);
}

void emitter_begin(struct emitter *emitter, bool can_forward)
{
    emitter->keeps = can_forward;
    emitter->items.size = emitter->data.size = 0;
}

int emitter_add(struct emitter *emitter, const void *data, size_t size)
{
    /* The send says what is wrong with such a result. */
    if (!emitter->keeps || size > shmq_writer_config(emitter->writer)->max_size || (!data && size))
        return send_now(emitter, data, size);
    if (!has_room(emitter, size)) {
        int rc = stop_keeping(emitter);
        return rc == SHMQ_OK ? send_now(emitter, data, size) : rc;
    }
    if (!bytes_reserve(&emitter->items, sizeof(shmq_item)) ||
        !bytes_append(&emitter->data, data, size))
        return error_from_errno("cannot keep a result");
    bytes_append(&emitter->items, &(shmq_item){.size = size}, sizeof(shmq_item));
    return SHMQ_OK;
}

int emitter_finish(struct emitter *emitter, shmq_reader *reader, const shmq_msg *input)
{
    if (!emitter->keeps)
        return shmq_ack(reader, input);
    int rc;
    do
        rc = shmq_forward_batch(reader, input, emitter->writer, kept_items(emitter),
                                kept_count(emitter), SHMQ_FOREVER);
    while (tries_again(emitter, rc));
    return rc;
}
