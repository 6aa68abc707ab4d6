/*
 * The participant table: who is attached to a shared object, and the check of who has died.
 *
 * A table is an array of records in the segment. A record starts with a word, and the store of that
 * word is what takes or frees the record. The rest of the layout belongs to the kind of object.
 *
 * There is no daemon, so callers take turns to ask the kernel who is alive. The kernel walks a list
 * of all the file's locks for each question, so asking about everybody costs the square of their
 * number. A check therefore stops when its time is up, and the next check goes on from there. Those
 * who hold something have most of the time, since only their deaths keep anybody waiting.
 */
#ifndef SHMQ_OBJECT_PARTICIPANTS_H
#define SHMQ_OBJECT_PARTICIPANTS_H

#include "os/coarse_clock.h"
#include "os/cpu.h"
#include "os/presence.h"

#define CHECK_PERIOD_NS (50 * NS_PER_MS)

enum {
    PARTICIPANTS_MAX = 4096,
    COMMAND_BYTES = 32,
};

enum standing {
    STANDING_FREE,    /* nobody has the record */
    STANDING_IDLE,    /* nobody would wait for this participant if it died */
    STANDING_HOLDING, /* somebody might */
    STANDING_LEFT,    /* it has closed its handle, and left its record for anybody to free */
};

/* A record as it was at one moment. */
struct participant {
    uint64_t word;
    uint64_t serial; /* its presence, or 0 if it is tied to no process */
    enum standing standing;
};

/* How one kind of object lays out its records. */
struct participant_kind {
    struct participant (*read)(const void *record); /* with no lock */
    size_t record_bytes;
    size_t pid_at;      /* the offset of an int32_t */
    size_t command_at;  /* the offset of COMMAND_BYTES, or 0 for none */
    const char *plural; /* "participants": the setting that bounds them is max-PLURAL */
};

/* One process's view of a table. */
struct participant_table {
    const struct participant_kind *kind;
    const struct segment *segment;
    void *records;
    uint32_t most;
    int64_t period_ns; /* between checks */
    /* These three are in the segment. Any value of the last two is harmless. */
    _Atomic uint32_t *used;      /* no record from here on was ever taken */
    _Atomic int64_t *checked_ns; /* whoever moves it forward makes the next check */
    _Atomic uint32_t *cursors;   /* where the next check starts: holders low, the idle high */
};

static inline uint32_t participants_used(const struct participant_table *table)
{
    return MIN(load_acquire(table->used), table->most);
}

static inline void *participant_record(const struct participant_table *table, uint32_t index)
{
    return (char *)table->records + index * table->kind->record_bytes;
}

static inline struct participant participant_read(const struct participant_table *table,
                                                  uint32_t index)
{
    return table->kind->read(participant_record(table, index));
}

/* Whether it has left or died. At most one system call. */
bool participant_is_gone(const struct participant_table *table, struct participant participant);

/* Whether it died without leaving, and still has its record. For those who only look. */
bool participant_has_crashed(const struct participant_table *table, uint32_t index,
                             struct participant participant);

/* Find the first free record, which stays free under the object's lock. Else SHMQ_EBUSY. */
int participants_find_free(const struct participant_table *table, uint32_t *index);

/* For a table with no lock, whose free words are 0: set one to `word`. Else SHMQ_EBUSY. */
int participants_claim(const struct participant_table *table, uint64_t word, uint32_t *index);

/* With the rest of a record that was found or claimed filled in: take it, with this word. */
void participant_enter(const struct participant_table *table, uint32_t index, uint64_t word,
                       pid_t pid);

/* Shown each participant that a check reaches. */
typedef void participant_visitor(void *context, uint32_t index, struct participant participant,
                                 bool gone);

/* With no lock needed: visit participants, going on from the last check, for about budget_ns. */
void participants_check(const struct participant_table *table, int64_t budget_ns,
                        participant_visitor *visit, void *context);

/* The same before attaching: brief, unless the table is full and a death may have made room. */
void participants_check_at_open(const struct participant_table *table, participant_visitor *visit,
                                void *context);

/*
 * The periodic check, which every call and every sleeper offers to make:
 *
 *     if (check_is_due(table, now_ns) && (budget_ns = check_begin(table, now_ns))) {
 *         participants_check(table, budget_ns, ...);
 *         check_end(table);
 *     }
 *
 * now_ns is from the coarse clock.
 */
HOT_INLINE bool check_is_due(const struct participant_table *table, int64_t now_ns)
{
    /* Unsigned, so that a time in the future, from damage or another clock, is long past. */
    uint64_t since_ns = (uint64_t)now_ns - (uint64_t)load_relaxed(table->checked_ns);
    return unlikely(since_ns >= (uint64_t)table->period_ns);
}

/* Returns the check's budget, or 0 if another caller has the turn. */
int64_t check_begin(const struct participant_table *table, int64_t now_ns);
void check_end(const struct participant_table *table);

/* All of the above, for an object whose visitor does all that there is to do. */
HOT_INLINE void participants_check_if_due(const struct participant_table *table,
                                          participant_visitor *visit, void *context)
{
    int64_t now_ns = clock_coarse_ns();
    int64_t budget_ns = check_is_due(table, now_ns) ? check_begin(table, now_ns) : 0;
    if (unlikely(budget_ns)) {
        participants_check(table, budget_ns, visit, context);
        check_end(table);
    }
}

#endif
