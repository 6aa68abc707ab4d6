/* A participant's own word that it cannot do its work, for shmq_stat() to show. */
#include "channel/api/reader.h"
#include "channel/api/writer.h"

#include <bsd/string.h>

static int set_trouble(struct handle *h, const char *trouble)
{
    int rc = handle_check(h);
    if (rc != SHMQ_OK)
        return error_context(rc, "report trouble on", handle_name(h));
    struct channel_participant *self = h->owner.self;
    bool is_troubled = trouble && *trouble;
    /* An inspector may see parts of two troubles. Taking the mark away meanwhile would be worse: it
     * could find nothing wrong. */
    if (is_troubled)
        strlcpy(self->trouble, trouble, sizeof self->trouble);
    /* COMMIT. Pairs with the acquire in describe_participants(). */
    store_release(&self->troubled, is_troubled ? trouble_mark(h->ch.segment.serial) : 0);
    return SHMQ_OK;
}

int shmq_reader_set_trouble(shmq_reader *r, const char *trouble)
{
    return set_trouble(reader_handle(r), trouble);
}

int shmq_writer_set_trouble(shmq_writer *w, const char *trouble)
{
    return set_trouble(writer_handle(w), trouble);
}
