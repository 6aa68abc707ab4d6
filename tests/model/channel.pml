/*
 * A model of src/channel for Spin: the slot word, the two locks, sleeping and waking, completion
 * and recovery, with a death allowed at each step. Names are those of the C code.
 * docs/reliability.md says what it leaves out.
 *
 * check.sh sets the sizes: WRITERS, READERS and SLOTS (1 or 2), OPERATORS (0 or 1), MESSAGES,
 * CAPACITY, and the most CRASHES.
 */
#include "world.pml"
#include "sync.pml"

/* ---- The segment ---- */

#define FREE   0
#define QUEUED 1
#define RETRY  2
#define LEASED 3

/* A word. It needs no generation, as a reader here holds one lease at a time. */
#define STATE(w)          ((w) & 3)
#define REVOKED           4
#define OWNER(w)          ((w) >> 3 & 1)
#define CHANGED(w, state) ((w) & ~(3 | 8) | (state))

#define MY_ROW          (me - FIRST_READER)
#define MARK(r, s)      marks[2 * (r) + (s)]
#define PINNED(s)       (word[s] & REVOKED && (MARK(0, s) || MARK(1, s)))
#define REUSABLE(s)     (STATE(word[s]) == FREE && !PINNED(s))
#define LEASED_TO(r, s) (MARK(r, s) && STATE(word[s]) == LEASED && OWNER(word[s]) == r)

byte word[2];
byte id[2]; /* stands for the payload too */
bit marks[4];
bit completed;

/* Derived from the words. */
byte admitted, committing, head, tail;
byte ring[MESSAGES + 1]; /* 1 + a slot, or 0 */
bit retries[2];

#define QUEUE_LENGTH    (tail - head + retries[0] + retries[1])
#define ANYTHING_QUEUED (ring[head] || retries[0] || retries[1])
#define ANYTHING_LEASED (LEASED_TO(0, 0) || LEASED_TO(0, 1) || LEASED_TO(1, 0) || LEASED_TO(1, 1))

/* What really happened, for the assertions alone. */
byte begun, committed, first_delivered, acked;

/* ---- Recovery ---- */

inline count_last_commit()
{
    admitted = admitted + (STATE(word[committing]) == QUEUED && id[committing] == admitted + 1)
}

/* The worst that a death halfway through a rebuild can leave. */
inline forget_derived()
{
    for (each : 0 .. MESSAGES) { ring[each] = 0 };
    tail = head; retries[0] = 0; retries[1] = 0
}

inline rebuild()
{
    for (other : 1 .. MESSAGES) {
        for (each : 0 .. SLOTS - 1) {
            if
            :: id[each] == other && STATE(word[each]) == QUEUED -> ring[tail] = 1 + each; tail++
            :: id[each] == other && STATE(word[each]) == RETRY -> retries[each] = 1
            :: else
            fi
        }
    }
}

inline repair()
{
    STEP(dirty[WRITERS_LOCK] = 1; dirty[READERS_LOCK] = 1);
    STEP(count_last_commit());
    STEP(forget_derived());
    STEP(rebuild());
    channel_wake_all();
    STEP(dirty[READERS_LOCK] = 0);
    STEP(dirty[WRITERS_LOCK] = 0)
}

inline lock_both()
{
    acquire(WRITERS_LOCK);
    acquire(READERS_LOCK);
    if
    :: dirty[WRITERS_LOCK] || dirty[READERS_LOCK] -> repair()
    :: else
    fi
}

inline lock_side(lock)
{
    acquire(lock);
    if
    :: dirty[lock] -> release(lock); lock_both(); release(1 - lock)
    :: else
    fi
}

inline requeue_if_held(row, slot)
{
    if
    :: STEP(LEASED_TO(row, slot) -> word[slot] = CHANGED(word[slot], RETRY)); /* COMMIT */
       STEP(retries[slot] = 1)
    :: !LEASED_TO(row, slot)
    fi
}

inline reap_if_gone(row)
{
    if
    :: unreaped[FIRST_READER + row] ->
        requeue_if_held(row, 0);
        requeue_if_held(row, 1);
        STEP(MARK(row, 0) = 0; MARK(row, 1) = 0);
        STEP(unreaped[FIRST_READER + row] = 0);
        channel_wake_all()
    :: else
    fi
}

#define NEEDS_RECOVERY                                                                             \
    (NEEDS_REPAIR(WRITERS_LOCK) || NEEDS_REPAIR(READERS_LOCK) || unreaped[FIRST_READER] ||         \
     unreaped[FIRST_READER + 1])

inline recovery_check()
{
    if
    :: NEEDS_RECOVERY ->
        lock_both();
        reap_if_gone(0);
        reap_if_gone(1);
        release(READERS_LOCK);
        release(WRITERS_LOCK)
    :: else
    fi
}

/* ---- Waiting ---- */

inline wait_step(cond)
{
    if
    :: armed_on != cond -> arm(cond)
    :: else -> sleep(cond); arm(cond); slept_on = cond; recovery_check()
    fi
}

inline pass_on()
{
    if
    :: slept_on == MESSAGE && (ANYTHING_QUEUED || completed) -> signal(MESSAGE)
    :: slept_on == ROOM && tail - head < CAPACITY -> signal(ROOM)
    :: else
    fi
}

inline wait_end()
{
    if
    :: armed_on -> pass_on(); atomic { slept_on = 0; armed_on = 0; ticket[me] = 0 }
    :: else
    fi
}

/* ---- A writer ---- */

inline commit()
{
    assert(!completed); /* no send succeeds after the end */
    word[s] = QUEUED;
    committed++;
    assert(id[s] == committed) /* ids have no gap and no repeat */
}

inline enqueue()
{
    STEP(id[s] = admitted + 1; committing = s);
    STEP(commit()); /* COMMIT */
    STEP(admitted++);
    STEP(ring[tail] = 1 + s);
    STEP(tail++; s = 0)
}

/* Leaves in `seen` what to wait for, or 0. */
inline try_to_send()
{
    lock_side(WRITERS_LOCK);
    if
    :: completed -> release(WRITERS_LOCK)
    :: !completed && QUEUE_LENGTH >= CAPACITY -> release(WRITERS_LOCK); seen = ROOM
    :: else ->
        do
        :: s < SLOTS && !REUSABLE(s) -> s++
        :: else -> break
        od;
        if
        :: s < SLOTS -> enqueue(); release(WRITERS_LOCK); signal(MESSAGE)
        :: else -> s = 0; release(WRITERS_LOCK); seen = SETTLED
        fi
    fi
}

inline send()
{
    do
    :: try_to_send();
       if
       :: seen -> wait_step(seen); seen = 0
       :: else -> break
       fi
    od;
    wait_end()
}

inline complete()
{
    lock_side(WRITERS_LOCK);
    STEP(completed = 1); /* COMMIT */
    channel_wake_all();
    release(WRITERS_LOCK)
}

/* It need not complete the channel, which wakes everybody and so would hide a lost wake-up. */
inline write()
{
    do
    :: atomic { begun < MESSAGES -> begun++ }; send()
    :: me == FIRST_WRITER -> complete(); break
    :: break
    od
}

proctype writer(byte me) { LIFE(write()) }

/* ---- A reader ---- */

inline lease()
{
    assert(STATE(word[s]) == QUEUED || STATE(word[s]) == RETRY); /* one holder at a time */
    first_delivered = first_delivered + (STATE(word[s]) == QUEUED);
    assert(STATE(word[s]) == RETRY || id[s] == first_delivered); /* in the order of admission */
    receipt = CHANGED(word[s], LEASED) + 8 * MY_ROW;
    word[s] = receipt;
    seen = id[s]
}

/* Leaves a receipt; or, in `seen`, whether this is the end. */
inline try_to_receive()
{
    lock_side(READERS_LOCK);
    seen = completed;
    if
    :: STEP(retries[0] || retries[1] -> s = !retries[0]; MARK(MY_ROW, s) = 1);
       STEP(lease()); /* COMMIT */
       STEP(retries[s] = 0)
    :: STEP(!retries[0] && !retries[1] && ring[head] -> s = ring[head] - 1; MARK(MY_ROW, s) = 1);
       STEP(lease()); /* COMMIT */
       STEP(ring[head] = 0; head++)
    :: !ANYTHING_QUEUED ->
       atomic {
           seen = seen && !ANYTHING_QUEUED && !ANYTHING_LEASED;
           assert(!seen || acked == committed) /* the end comes after every message */
       }
    fi;
    release(READERS_LOCK)
}

inline receive()
{
    do
    :: try_to_receive();
       if
       :: receipt -> signal(ROOM); break
       :: !receipt && seen -> break
       :: else -> wait_step(MESSAGE)
       fi
    od;
    wait_end()
}

inline ack()
{
    assert(id[s] == seen); /* its bytes are its own until now, even if its lease is not */
    if
    :: STEP(word[s] == receipt -> word[s] = word[s] & REVOKED; acked++) /* COMMIT */
    :: word[s] != receipt
    fi;
    STEP(MARK(MY_ROW, s) = 0; s = 0; receipt = 0; seen = 0);
    signal(SETTLED);
    if
    :: completed -> signal(MESSAGE)
    :: else
    fi
}

/* It may leave after any message, and so cannot be counted on to take the next wake-up. */
inline read()
{
    do
    :: receive();
       if
       :: receipt -> ack()
       :: else -> break
       fi
    :: break
    od
}

proctype reader(byte me) { LIFE(read()) }

/* ---- An operator ---- */

/* As shmq-drain --requeue does, or a lease running out. */
inline revoke()
{
    lock_side(READERS_LOCK);
    if
    :: STEP(STATE(word[0]) == LEASED -> word[0] = CHANGED(word[0], RETRY) | REVOKED); /* COMMIT */
       STEP(retries[0] = 1);
       channel_wake_all()
    :: STATE(word[0]) != LEASED
    fi;
    release(READERS_LOCK)
}

proctype operator(byte me) { LIFE(revoke()) }

/* ---- Time, and the verdict ---- */

#define STILL(p) (ended[p] || sleeping[p])
#define AT_REST  (STILL(0) && STILL(1) && STILL(2) && STILL(3) && STILL(4))
#define OWED(p)  (sleeping[p] && owed_slice[p])

/* Only when nobody can move, and only once a crash: a wake-up lost with no crash is a bug. */
inline end_slice(sleeper)
{
    d_step { AT_REST && OWED(sleeper) -> owed_slice[sleeper] = 0; sleeping[sleeper] = 0 }
}

/* Whoever still sleeps has good reason to, and the derived counts are true. */
inline check_at_rest()
{
    for (each : 0 .. PROCESSES - 1) {
        assert(!sleeping[each] || !completed);
        assert(sleeping[each] != MESSAGE || acked == committed);
        assert(sleeping[each] != ROOM || committed - acked >= CAPACITY);
        assert(sleeping[each] != SETTLED || committed - acked == SLOTS)
    };
    assert(NEEDS_RECOVERY || (admitted == committed && QUEUE_LENGTH == committed - acked))
}

init
{
    atomic {
        run writer(FIRST_WRITER);
        run reader(FIRST_READER);
        if
        :: WRITERS > 1 -> run writer(FIRST_WRITER + 1)
        :: else -> ended[FIRST_WRITER + 1] = 1
        fi;
        if
        :: READERS > 1 -> run reader(FIRST_READER + 1)
        :: else -> ended[FIRST_READER + 1] = 1
        fi;
        if
        :: OPERATORS -> run operator(OPERATOR)
        :: else -> ended[OPERATOR] = 1
        fi
    };
    do
    :: end_slice(0) :: end_slice(1) :: end_slice(2) :: end_slice(3)
    :: d_step { AT_REST && !OWED(0) && !OWED(1) && !OWED(2) && !OWED(3) -> check_at_rest() }; break
    :: timeout -> assert(false) /* somebody waits for a lock that will never be free */
    od
}
