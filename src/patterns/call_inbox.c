/* A client's reply channel: see call_inbox.h. */
#include "patterns/call_inbox.h"

#include "channel/api/internal.h"
#include "os/presence.h"

#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    PARTICIPANTS_MOST = 4096,
    SPARE_SLOTS = 32, /* for the table, the reply in hand, and large replies being copied in */
    ALIGNMENT = 64,
};

static shmq_config config_for(const shmq_config *requests, const shmq_client_options *options)
{
    uint64_t table_bytes = roundup(options->max_calls * sizeof(uint64_t), ALIGNMENT);
    shmq_config config = SHMQ_CONFIG_INIT;
    config.flags = requests->flags & SHMQ_CONTAINERS;
    config.capacity = 2 * (uint64_t)options->max_calls; /* late and repeated replies come too */
    config.spare_slots = SPARE_SLOTS;
    config.max_size = MAX(MAX(options->max_reply_size, table_bytes), SHMQ_REASON_MAX);
    config.memory = table_bytes + roundup(MAX(options->reply_memory, config.max_size), ALIGNMENT);
    config.max_participants = MIN(requests->max_participants + 2, PARTICIPANTS_MOST);
    config.mode = requests->mode | S_IRUSR | S_IWUSR;
    config.group = requests->group;
    return config;
}

/* Whoever may serve the request channel must be able to write to this one. */
static int create(const char *name, shmq_config config, shmq_claim **claim)
{
    if (config.group == getegid())
        config.group = SHMQ_OWN_GROUP;
    int rc = shmq_create_temporary(name, &config, claim);
    if (rc == SHMQ_OK || rc == SHMQ_ENOSPC || config.group == SHMQ_OWN_GROUP)
        return rc;
    /* The client is not in that group, so its own group gets only what everybody does. */
    config.group = SHMQ_OWN_GROUP;
    config.mode = (config.mode & ~(uint32_t)S_IRWXG) | (config.mode & S_IRWXO) << 3;
    return shmq_create_temporary(name, &config, claim);
}

/* The owner's servers could not write to root's file. If this fails, they will say so. */
static void give_to_owner(const struct segment *replies, const struct segment *requests)
{
    if (geteuid() == 0 && requests->owner != 0)
        (void)!fchown(segment_descriptor(replies), requests->owner, (gid_t)-1);
}

static int reserve_table(struct inbox *inbox, uint32_t max_calls)
{
    shmq_buffer table;
    int rc = shmq_reserve(inbox->writer, max_calls * sizeof(uint64_t), &table, SHMQ_NOWAIT);
    if (rc != SHMQ_OK)
        return rc;
    memset(table.data, 0, table.size);
    inbox->withdrawn = table.data;
    inbox->withdrawn_at =
        (uint32_t)((char *)table.data - (char *)writer_waiter(inbox->writer)->segment->header);
    return SHMQ_OK;
}

int inbox_open(struct inbox *inbox, shmq_writer *requests, const shmq_client_options *options)
{
    const struct segment *segment = writer_waiter(requests)->segment;
    *inbox = (struct inbox){.name = reply_name(shmq_writer_identity(requests), segment->serial)};
    const char *name = inbox->name.text;
    inbox_remove_orphans();

    shmq_claim *claim;
    int rc = create(name, config_for(shmq_writer_config(requests), options), &claim);
    if (rc != SHMQ_OK)
        return rc;
    shmq_reader_options reading = {sizeof reading, .spin = options->spin,
                                   .cancel = options->cancel};
    rc = shmq_reader_open(name, &reading, &inbox->reader);
    shmq_claim_close(claim); /* unlike a handle, it would live on in a forked child */
    if (rc != SHMQ_OK) {
        segment_remove_orphans_named(name);
        return rc;
    }
    give_to_owner(reader_waiter(inbox->reader)->segment, segment);
    rc = shmq_writer_open(name, NULL, &inbox->writer);
    return rc == SHMQ_OK ? reserve_table(inbox, options->max_calls) : rc;
}

void inbox_close(struct inbox *inbox)
{
    if (inbox->reader && !presence_forked(reader_waiter(inbox->reader)->segment))
        shmq_remove(inbox->name.text, SHMQ_REMOVE_FORCE);
    shmq_writer_abandon(inbox->writer);
    shmq_reader_close(inbox->reader);
}

void inbox_remove_orphans(void)
{
    segment_remove_orphans_named(REPLY_PREFIX);
}
