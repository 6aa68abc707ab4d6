/* shmq_peek(). */
#include "channel/inspect/copies.h"
#include "os/options.h"

struct peek {
    struct channel ch;
    shmq_peek_options options;
    int (*visit)(void *context, const shmq_msg *msg, shmq_message_state state, const char *note);
    void *context;
};

static bool is_wanted(void *context, uint32_t index, uint64_t word)
{
    const struct peek *p = context;
    return word_in(word, ADMITTED) &&
           (!p->options.state || p->options.state == word_message_state(word)) &&
           (!p->options.id || p->options.id == load_relaxed(&p->ch.slots[index].id));
}

static int show(void *context, const struct message_copy *copy)
{
    const struct peek *p = context;
    int rc = p->visit(p->context, &copy->msg, word_message_state(copy->word), copy->note);
    return rc == SHMQ_OK ? rc : error_set(rc, "the visitor stopped the walk");
}

static int peek(struct peek *p, const char *name, const shmq_peek_options *options)
{
    int rc = options_import(&p->options, sizeof p->options, options);
    if (rc != SHMQ_OK)
        return rc;
    if (!p->visit)
        return error_set(SHMQ_EINVAL, "visit is NULL");
    if ((unsigned)p->options.state > SHMQ_MESSAGE_DEAD || p->options.state == SHMQ_MESSAGE_RESERVED)
        return error_set(SHMQ_EINVAL, "the state must be queued, leased or dead");
    rc = channel_open(name, SEGMENT_READ, &p->ch);
    if (rc == SHMQ_OK) {
        rc = show_copies(&p->ch, &(struct copy_request){is_wanted, show, p});
        channel_close(&p->ch);
    }
    return rc;
}

int shmq_peek(const char *name, const shmq_peek_options *options,
              int (*visit)(void *context, const shmq_msg *msg, shmq_message_state state,
                           const char *note),
              void *context)
{
    struct peek p = {.options = SHMQ_PEEK_OPTIONS_INIT, .visit = visit, .context = context};
    return error_context(peek(&p, name, options), "peek at", name);
}
