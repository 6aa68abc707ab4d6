/* The trials of a scenario: what the survivor does about the strike, and what it then checks. */
#include "crash/channel/scenario.h"

#include <string.h>

struct variant {
    const char *title;
    int signal;
    bool containers;       /* is also tried on such a channel, which differs only in its locks */
    void (*survive)(void); /* what the survivor does, with the victim dead or stopped */
    peer_wait *wait;       /* or how it is waiting already */
};

static const struct scenario *scenario;
static const struct variant *variant;
static shmq_config config;
static bool *outcomes_seen; /* shared with the trials */

/* In a trial. */
static int64_t struck_ns;
static bool victim_had_returned;

/* ---- For the scenarios ---- */

static void act_and_hold(const void *deed)
{
    actor_forked();
    (*(void (*const *)(void))deed)();
}

void crash_doing(void (*deed)(void))
{
    crash_after(act_and_hold, &deed);
    book_rebase();
}

void put_some(size_t count)
{
    for (size_t i = 0; i < count; i++)
        assert_ok(put(i % 2 ? IN_ARENA : IN_SLOT, SHMQ_NOWAIT));
}

void queue_one(void)
{
    assert_ok(put(IN_ARENA, SHMQ_NOWAIT));
}

void fill_queue(void)
{
    put_some(config.capacity);
}

void take_one(void)
{
    assert_ok(get(SHMQ_NOWAIT));
}

/* ---- Striking ---- */

static void act_and_leave(const void *deed)
{
    act_and_hold(deed);
    ack_all();
    detach_reader();
    detach_writer();
}

static void check_outcome(void)
{
    const char *outcome = book_describe();
    for (size_t i = 0; i < OUTCOMES_MAX && scenario->outcomes[i]; i++) {
        bool last = i + 1 == OUTCOMES_MAX || !scenario->outcomes[i + 1];
        if (strcmp(outcome, scenario->outcomes[i]) == 0 && (last || !victim_had_returned)) {
            outcomes_seen[i] = true;
            return;
        }
    }
    fail_msg("the kill left \"%s\"", outcome);
}

static void strike(int signal)
{
    victim_had_returned = victim_strike(signal);
    struck_ns = now_ns();
    actor_may_meet_lock = signal == SIGSTOP;
}

static void strike_blind(void)
{
    strike(way.signal);
    if (way.signal == SIGKILL)
        book_rebase();
}

/* ---- What survivors do ---- */

static void write_first(void)
{
    put(IN_ARENA, SHMQ_MS(1));
    get(SHMQ_MS(1));
}

static void read_first(void)
{
    get_batch(2, SHMQ_NOWAIT);
    nack(0);
    put(IN_SLOT, SHMQ_NOWAIT);
}

static void drain_first(void)
{
    drain_with(0);
    write_first();
}

/* Recover, expire and use every slot again, so that all the victim has seen is out of date. */
static void churn(void)
{
    simtime_pass(RECOVERY_MAX + config.lease_ns);
    for (size_t i = 0; i < config.capacity + config.spare_slots + 1; i++) {
        get(SHMQ_NOWAIT);
        ack_all();
        put(i % 2 ? IN_SLOT : IN_ARENA, SHMQ_NOWAIT);
    }
    drain_with(0);
}

static void receive_all(void)
{
    do
        ack_all();
    while (get(SHMQ_NOWAIT) == SHMQ_OK);
}

static void end_it(void)
{
    complete(NULL);
    receive_all();
}

/* ---- The checks at the end ---- */

static void check_recovered(void)
{
    simtime_pass(struck_ns + RECOVERY_MAX - now_ns());
    flush(SHMQ_NOWAIT); /* any call will do */
    const shmq_status *s = status_of(book->name);
    assert_false(s->needs_repair);
    assert_int_equal(s->orphaned + s->reserved + s->damaged, 0);
    assert_int_equal(s->participant_count, 2);
    assert_int_equal(s->leased, s->participants[0].holding + s->participants[1].holding);
}

static void empty_it(void)
{
    simtime_pass(RECOVERY_MAX); /* for nacks' delays */
    receive_all();
    const shmq_status *s = status_of(book->name);
    for (const shmq_message_info *m = s->messages; m < s->messages + s->message_count; m++)
        if (m->state == SHMQ_MESSAGE_DEAD)
            assert_true(book->entries[m->tag].condemned || m->deliveries >= config.max_deliveries);
    if (s->dead || s->aborted)
        assert_ok(drain_with(s->aborted ? SHMQ_DRAIN_ALL : SHMQ_DRAIN_PURGE_DEAD));

    s = status_of(book->name);
    assert_int_equal(s->message_count, 0);
    assert_int_equal(s->memory_used, 0);
    if (s->state == SHMQ_STATE_DONE)
        assert_rc(SHMQ_ECLOSED, get(SHMQ_NOWAIT));
}

/* By taking it: every slot, all the memory in one piece, and every place in the queue. */
static void check_all_room_is_back(void)
{
    shmq_buffer buffers[16];
    size_t slots = config.capacity + config.spare_slots;
    assert_true(slots <= COUNT_OF(buffers));
    for (size_t i = 0; i < slots; i++)
        assert_ok(shmq_reserve(my_writer(), i ? 1 : config.memory, &buffers[i], SHMQ_NOWAIT));
    for (size_t i = 0; i < slots; i++)
        assert_ok(shmq_unreserve(my_writer(), &buffers[i]));

    put_some(config.capacity);
    assert_int_equal(status_of(book->name)->queued, config.capacity);
    if (config.full_mode == SHMQ_FULL_WAIT)
        assert_rc(SHMQ_ETIMEDOUT, put(IN_SLOT, SHMQ_NOWAIT));
    receive_all();
}

static void finish(void)
{
    if (way.signal == SIGSTOP) {
        status_of(book->name); /* it cannot be blocked */
        actor_may_meet_lock = false;
        victim_resume();
    }
    check_recovered();
    empty_it();
    if (status_of(book->name)->state == SHMQ_STATE_OPEN)
        check_all_room_is_back();
    book_audit();
    if (scenario->check)
        scenario->check();
}

/* ---- The trials ---- */

static void plain_trial(void)
{
    victim_on_sleep(scenario->cue);
    strike(way.signal);
    if (way.signal == SIGKILL) {
        check_outcome();
        book_rebase();
    }
    variant->survive();
}

static void blocked_trial(void)
{
    int rc = variant->wait(scenario->blocked, strike_blind, 2 * RECOVERY_MAX);
    assert_int_not_equal(struck_ns, 0);
    if (rc == SHMQ_ETIMEDOUT) {
        assert_true(!victim_had_returned || scenario->undone);
        if (way.signal == SIGKILL)
            assert_ok(drain_with(0));
        if (peer_call(scenario->blocked, SHMQ_NOWAIT) != SHMQ_ETIMEDOUT)
            fail_msg("the peer slept through what it was waiting for");
        return;
    }
    assert_in_range(now_ns() - struck_ns, 0, RECOVERY_MAX);
    /* A stopped victim holds on to all it has, so only its operation can have ended the wait. */
    if (way.signal == SIGSTOP && victim_had_returned && variant->wait != peer_poll &&
        !simtime_sleep_was_signalled())
        fail_msg("the operation sent no wake-up");
}

static void recover_by_attaching(void)
{
    victim_arm();
    attach_reader();
}

static void second_strike_trial(void)
{
    static void (*const recover)(void) = recover_by_attaching;
    strike(SIGKILL);
    book_rebase();
    pid_t second = victim_start(act_and_leave, &recover);
    strike(way.signal);

    /* Recovery has no outcome of its own, so the book stands, but for the second crash. */
    const shmq_status *s = status_of(book->name);
    for (size_t i = 0; i < s->participant_count; i++)
        book->base.crashes += s->participants[i].pid == second && !s->participants[i].alive;
    variant->survive();
}

static void trial(const void *name)
{
    book_open(name);
    shmq_unlink(name);
    assert_ok(shmq_create(name, &config));
    assert_ok(attach_writer());
    assert_ok(attach_reader());
    if (scenario->set_up)
        scenario->set_up();
    victim_start(act_and_leave, &scenario->victim);
    if (scenario->twice)
        second_strike_trial();
    else if (variant->wait)
        blocked_trial();
    else
        plain_trial();
    finish();
}

static const struct variant single_strikes[] = {
    {"a writer goes on", SIGKILL, true, write_first, NULL},
    {"a reader goes on", SIGKILL, true, read_first, NULL},
    {"an operator drains", SIGKILL, false, drain_first, NULL},
    {"a peer is blocked", SIGKILL, true, NULL, peer_block},
    {"a peer selects", SIGKILL, false, NULL, peer_select},
    {"a peer polls", SIGKILL, true, NULL, peer_poll},
    {"others go on", SIGSTOP, false, write_first, NULL},
    {"others go far", SIGSTOP, true, churn, NULL},
    {"others finish", SIGSTOP, false, end_it, NULL},
    {"a peer is blocked", SIGSTOP, true, NULL, peer_block},
    {"a peer selects", SIGSTOP, false, NULL, peer_select},
    {"a peer polls", SIGSTOP, false, NULL, peer_poll},
    {0},
};

/* A repairer is stopped at each point by the sweeps of draining, which always repairs. */
static const struct variant second_strikes[] = {
    {"after a first kill", SIGKILL, true, read_first, NULL},
    {0},
};

static bool variant_applies(void)
{
    if (config.flags & SHMQ_CONTAINERS && !variant->containers)
        return false;
    if (variant->wait == peer_block)
        return scenario->blocked != FOR_NOTHING;
    return !variant->wait || peer_can_watch(scenario->blocked, &config);
}

static void run_variants(const char *title, const char *name)
{
    for (variant = scenario->twice ? second_strikes : single_strikes; variant->title; variant++) {
        way = (struct way){variant->signal, config.flags & SHMQ_CONTAINERS};
        if (variant_applies())
            sweep(title, variant->title, trial, name);
    }
}

void scenario_run(const char *title, const struct scenario *given)
{
    scenario = given;
    config = *(scenario->config ? scenario->config : TINY());
    outcomes_seen = shared_memory(OUTCOMES_MAX * sizeof *outcomes_seen);
    const char *name = unique_name();
    run_variants(title, name);
    config.flags |= SHMQ_CONTAINERS;
    run_variants(title, name);
    for (size_t i = 0; i < OUTCOMES_MAX && scenario->outcomes[i]; i++)
        if (!outcomes_seen[i])
            fail_msg("no kill left \"%s\"", scenario->outcomes[i]);
}
