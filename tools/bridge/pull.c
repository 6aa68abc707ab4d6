/*
 * shmq-bridge pull: from a stream or a list to a channel. This is the loop, and how it ends.
 *
 * An entry stays pending in Redis for as long as its message is in the channel. So if the whole
 * machine is lost, Redis still knows what was not finished, and another puller claims it.
 */
#include "bridge/pull.h"

#include <sys/param.h>

#include "bridge/channel.h"
#include "bridge/retry.h"
#include "common/signals.h"

#define CHORES_NS      SHMQ_MS(200)
#define PAUSE_MAX_NS   SHMQ_MS(20) /* between looks at what the workers have done */
#define PROBE_EVERY_NS SHMQ_MS(3000)
#define PROBE_NS       SHMQ_MS(150)

/* A session's own state. */
struct loop {
    int channel; /* what shmq_room() last gave: SHMQ_OK while the channel is open */
    uint64_t places;
    int64_t pause_ns;
    int64_t chores_due_ns;
    bool should_look_for_end;
};

/* A channel that counts its writers is ended by our closing it, which comes last of all. */
static bool ends_by_closing(const struct puller *p)
{
    return p->config->writers > 0;
}

/* What is in our channel need not be finished first: some workers finish only at the end. */
static enum step look_for_end(struct puller *p)
{
    enum step step = stream_ending(&p->link, ends_by_closing(p) ? 0 : p->ledger.count, &p->ending);

    p->has_seen_run |= step == STEP_OK && !p->ending.ended;
    if (step != STEP_OK || !p->ending.ended || (ends_by_closing(p) && !p->ending.failed))
        return step;
    int rc = shmq_writer_complete(p->writer, p->ending.failed ? p->ending.error : NULL);
    if (rc != SHMQ_EBUSY)
        return step_for(rc);
    p->ending.ended = false; /* a stopped process has the lock: try again later */
    return STEP_OK;
}

static enum step refresh_if_due(struct puller *p)
{
    if (clock_now_ns() < p->refresh_due_ns)
        return STEP_OK;
    p->refresh_due_ns = clock_now_ns() + job.claim_after_ns / 4;
    enum step step = keep_fresh(p);
    return step == STEP_OK ? stream_remove_consumers(&p->link, false) : step;
}

static bool wants_entries(const struct puller *p, const struct loop *loop)
{
    return loop->channel == SHMQ_OK && !p->ending.ended && stop_signal() == 0;
}

static enum step take_more(struct puller *p, struct loop *loop, bool eager)
{
    enum step step = STEP_OK;

    if (!wants_entries(p, loop) || !intake_is_idle(p))
        return STEP_OK;
    if (loop->should_look_for_end && !p->intake.recovering) {
        loop->should_look_for_end = false;
        step = look_for_end(p);
    }
    return step == STEP_OK && !p->ending.ended ? intake_ask(p, loop->places, eager) : step;
}

/* Redis can wake us and the workers cannot, so while they have our messages the waits are short. */
static enum step rest(struct puller *p, struct loop *loop)
{
    int64_t most_ns = p->ledger.count > 0 ? PAUSE_MAX_NS : CHORES_NS;

    loop->pause_ns = p->moved ? 0 : longer_pause(loop->pause_ns, most_ns);
    p->moved = false;
    if (p->intake.asked != SOURCE_NONE)
        return intake_receive(p, p->ledger.count > 0 ? loop->pause_ns : most_ns);
    pause_for(loop->pause_ns);
    return STEP_OK;
}

/* What the channel's name leads to now. */
enum named {
    NAMED_USABLE,
    NAMED_ABORTED,
    NAMED_GONE,
};

static enum named look_up_channel(const struct puller *p)
{
    shmq_status *status = own_status(shmq_writer_identity(p->writer));
    enum named named = NAMED_GONE;

    if (status != NULL)
        named = status->aborted ? NAMED_ABORTED : NAMED_USABLE;
    shmq_status_free(status);
    return named;
}

/*
 * Entries must not be kept fresh for ever in a channel that no worker can read. Once its name is
 * gone, a flush finds out whether a worker is still attached, but only if it has to wait: for an
 * entry that this process did not send, standing still has to be proof enough.
 */
static enum step check_on_workers(struct puller *p, const struct loop *loop)
{
    /* A channel that has failed and lost its name was removed, which aborts. */
    if (loop->channel == SHMQ_EFAILED && look_up_channel(p) != NAMED_USABLE)
        p->deserted = true;
    if (p->deserted || p->ledger.count == 0 || clock_now_ns() - p->settled_ns < PROBE_EVERY_NS)
        return STEP_OK;
    p->settled_ns = clock_now_ns();
    if (look_up_channel(p) != NAMED_GONE)
        return STEP_OK;

    int rc = shmq_flush(p->writer, PROBE_NS);
    p->deserted = rc == SHMQ_ENOENT || (rc == SHMQ_OK && !TAILQ_FIRST(&p->ledger.held)->sent_here);
    if (!p->deserted)
        return STEP_OK;
    report("cannot pull into \"%s\": it was unlinked, and no worker is finishing its messages",
           job.channel);
    hint("what was not finished stays in \"%s\", for another puller", job.stream);
    return STEP_FAILED;
}

static enum step keep_links_alive(struct puller *p)
{
    enum step step = link_keep_alive(&p->link);

    return step == STEP_OK && p->intake.asked == SOURCE_NONE ? link_keep_alive(&p->intake.link)
                                                             : step;
}

static enum step take_turn(struct puller *p, struct loop *loop)
{
    bool chores = clock_now_ns() >= loop->chores_due_ns;
    enum step step = intake_deliver(p);

    loop->places = 0;
    loop->channel = shmq_room(p->writer, &loop->places);
    if (chores) {
        loop->chores_due_ns = clock_now_ns() + CHORES_NS;
        loop->should_look_for_end = job.pushers > 0;
        session_is_healthy();
    }
    if (step == STEP_OK && chores)
        step = check_on_workers(p, loop);
    if (step == STEP_OK && chores)
        step = keep_links_alive(p);
    if (step == STEP_OK && loop->channel != SHMQ_OK && p->intake.count > 0) {
        step = give_up_unsent(p);
        intake_close(p);
    }
    if (step == STEP_OK)
        step = take_more(p, loop, chores);
    if (step == STEP_OK)
        step = settle(p, chores);
    if (step == STEP_OK)
        step = refresh_if_due(p);
    return step == STEP_OK ? rest(p, loop) : step;
}

static bool has_work(const struct puller *p, const struct loop *loop)
{
    bool in_flight = p->ledger.count > 0 || !intake_is_idle(p);

    return wants_entries(p, loop) || (in_flight && !p->deserted && !grace_is_over());
}

/* It was not we who ended the channel, unless it was before a restart. */
static enum step explain_early_end(struct puller *p)
{
    enum step step = p->ledger.count == 0 && !p->ending.ended && job.pushers > 0
                         ? stream_ending(&p->link, 0, &p->ending)
                         : STEP_OK;
    uint64_t places;

    if (step != STEP_OK || (p->ending.ended && p->ledger.count == 0))
        return step;
    step = step_for(shmq_room(p->writer, &places));
    hint("what was not finished stays in \"%s\", for another puller", job.stream);
    return step;
}

static enum step run_loop(struct puller *p)
{
    struct loop loop = {.channel = SHMQ_OK};
    enum step step = STEP_OK;

    p->refresh_due_ns = 0;
    p->settled_ns = clock_now_ns();
    while (step == STEP_OK && has_work(p, &loop))
        step = take_turn(p, &loop);
    if (step == STEP_OK)
        step = settle(p, true);
    if (step == STEP_OK)
        step = give_up_unsent(p);
    if (step == STEP_OK)
        step = stream_remove_consumers(&p->link, true);
    if (step != STEP_OK || stop_signal() != 0)
        return step;
    /* Even if the stream has ended, the restored channel may have yet to be told. */
    if (is_closed_by_save(shmq_room(p->writer, &loop.places)))
        return step_for_save();
    return loop.channel != SHMQ_OK ? explain_early_end(p) : STEP_OK;
}

static enum step session(void *context)
{
    struct puller *p = context;
    enum step step = link_open(&p->link);

    if (step == STEP_OK)
        step = stream_prepare(&p->link, job.group);
    if (step == STEP_OK)
        step = intake_open(p);
    if (step == STEP_OK)
        step = run_loop(p);
    intake_close(p);
    link_close(&p->link);
    return step;
}

static void set_trouble(void *context, const char *trouble)
{
    shmq_writer_set_trouble(((struct puller *)context)->writer, trouble);
}

static void explain_old_end(void)
{
    report("\"%s\" had ended before this puller started, and has nothing more for it", job.key);
    hint("if a new run is meant, delete \"%s\" in Redis first, or give --pushers 0",
         job.pushers_key);
}

int pull(shmq_writer *writer)
{
    struct puller p = {.writer = writer, .config = shmq_writer_config(writer)};

    ledger_remove_orphans();
    if (!ledger_open(&p.ledger, writer))
        return EXIT_FAILURE;
    p.has_seen_run = p.ledger.count > 0;
    int status = run_sessions(session, set_trouble, &p);
    if (p.ending.ended && !p.has_seen_run)
        explain_old_end();
    if (stop_signal() != 0 && p.ledger.count > 0)
        report("%zu of the entries that it read are not finished, and stay pending in \"%s\"",
               p.ledger.count, job.stream);
    ledger_close(&p.ledger, p.ledger.count > 0 && !p.deserted);
    if (!p.ending.failed)
        return status;
    report("\"%s\" ended with an error: %s", job.key, p.ending.error);
    return EXIT_FAILURE;
}
