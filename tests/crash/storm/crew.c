/* Starting, freezing, stopping and killing a storm's workers. */
#include "crash/storm/crew.h"

enum {
    TICKETS_AHEAD = 500, /* writers this far past the killer's latest look wait for it */
    UNAIDED_EVERY = 250, /* kills, the survivors must recover with no newcomer's help */
};

struct storm *storm;
struct worker *self;

shmq_reader *open_storm_reader(void)
{
    shmq_reader *r = open_reader(storm->name);
    self->attached = true;
    return r;
}

void assert_whole(const shmq_msg *msg)
{
    if (msg->size != storm->plan.size_for(msg->tag) || !has_pattern(msg->data, msg->size, msg->tag))
        fail_msg("ticket %" PRIu64 " is torn", msg->tag);
}

static void work(const void *argument)
{
    self = (struct worker *)argument;
    seed_dice(storm->seed, self->life);
    if (self->index < WRITERS)
        write_messages();
    else if (self->index < WRITERS + READERS)
        storm->plan.read();
    else
        storm->plan.operate();
}

static void start_worker(int index)
{
    struct worker *worker = &storm->workers[index];
    *worker = (struct worker){.index = index, .life = ledger_new_life()};
    if (index >= WRITERS + READERS)
        worker->freezer.extra_us = 200; /* an operator opens the channel for each step */
    pid_t pid = storm->plan.start(work, worker);
    worker->pid = pid;
}

void storm_prepare(const struct storm_plan *plan)
{
    storm = shared_memory(sizeof *storm);
    storm->plan = *plan;
    storm->plan.config.max_participants = 2 * (WRITERS + READERS);
    storm->name = new_channel(&storm->plan.config);
    storm->seed = choose_seed();
    storm->worker_count = WRITERS + READERS + (plan->operate != NULL);
    storm->max_tickets = (plan->kills + 1000) * 16 * TICKETS_AHEAD;
    seed_dice(storm->seed, 0);
    ledger_open(plan->kills + WORKERS_MAX, storm->max_tickets);
}

void storm_begin(void)
{
    for (int i = 0; i < storm->worker_count; i++)
        start_worker(i);
}

static bool no_crash_is_unrecovered(void)
{
    const shmq_status *status = status_of(storm->name);
    for (size_t i = 0; i < status->participant_count; i++)
        if (!status->participants[i].alive)
            return false;
    return true;
}

/* Keeps the writers supplied with tickets, so it belongs in every wait that needs traffic. */
static bool has_traffic_since(uint64_t acks)
{
    storm->ticket_limit = ledger_tickets() + TICKETS_AHEAD;
    return ledger_acks() > acks;
}

static struct worker *catch_one(void)
{
    struct worker *victim = &storm->workers[roll(storm->worker_count)];
    if (roll(4) == 0) {
        sleep_ns(roll(200000));
    } else {
        victim->freezer.asked = true;
        WAIT_UNTIL(has_traffic_since(UINT64_MAX) || victim->freezer.frozen);
    }
    return victim;
}

static void kill_worker(const struct worker *victim)
{
    ledger_doom(victim->life);
    child_kill(victim->pid);
    storm->kills++;
    storm->reader_kills += victim->index >= WRITERS && victim->index < WRITERS + READERS;
    storm->attached_kills += victim->attached;
}

void kill_one(void)
{
    struct worker *victim = catch_one();
    kill_worker(victim);
    uint64_t acks = ledger_acks();
    /* With no operator, dead letters may rightly stop the traffic. */
    if (storm->kills % UNAIDED_EVERY == 0 && victim->index < WRITERS + READERS)
        WAIT_UNTIL(has_traffic_since(acks) && no_crash_is_unrecovered());
    start_worker(victim->index);
    WAIT_UNTIL(has_traffic_since(acks));
}

void stop_one(int64_t duration_ns)
{
    struct worker *victim = catch_one();
    struct worker *other = &storm->workers[roll(storm->worker_count)];
    child_stop(victim->pid);
    victim->freezer.frozen = false;
    if (other != victim && roll(2)) {
        kill_worker(other);
        start_worker(other->index);
    }
    storm->ticket_limit = ledger_tickets() + TICKETS_AHEAD;
    sleep_ns(duration_ns);
    child_continue(victim->pid);
    uint64_t acks = ledger_acks();
    WAIT_UNTIL(has_traffic_since(acks));
}

/* A message on its way back can slip past a look, but not past the totals. */
static bool all_is_settled(void)
{
    const shmq_status *status = status_of(storm->name);
    return status->reserved + status->queued + status->leased + status->dead == 0 &&
           status->acked + status->drained == status->sent;
}

void storm_end(void)
{
    storm->writers_stop = true;
    for (int i = 0; i < WRITERS; i++)
        child_join(storm->workers[i].pid);
    WAIT_UNTIL(all_is_settled());
    storm->readers_stop = true;
    for (int i = WRITERS; i < storm->worker_count; i++)
        child_join(storm->workers[i].pid);
}

void assert_no_room_was_lost(void)
{
    const shmq_config *config = &storm->plan.config;
    shmq_writer *w = open_writer(storm->name);
    for (uint64_t i = 0; i < config->capacity; i++)
        assert_ok(send_pattern(w, i == 0 ? config->memory : 1, 0, PATIENCE));
    assert_rc(SHMQ_ETIMEDOUT, send_pattern(w, 1, 0, SHMQ_NOWAIT));
    shmq_buffer buffer;
    for (uint32_t i = 0; i < config->spare_slots; i++)
        assert_ok(shmq_reserve(w, 1, &buffer, SHMQ_NOWAIT));
}
