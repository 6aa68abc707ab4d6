/*
 * A model of src/stream for Spin: committing, freeing, cursors, joining, seeking back, copying
 * readers, sleeping and completion, with a death allowed at each step. Names are those of the C
 * code. docs/reliability.md says what it leaves out.
 *
 * check.sh sets the sizes: MESSAGES, CAPACITY (1 or 2), the subscription's POLICY, whether it is
 * DURABLE, whether its reader SEEKS back once, whether an outsider COMPLETES, and the most CRASHES.
 */
#define BLOCK 0
#define SKIP  1

#define WRITER    0
#define READER    1
#define COMPLETER 2

/* ---- The segment. Each message takes one place, so the entries stand for the memory too. ---- */

#define RING     2
#define AT(id)   ((id) % RING)
#define NEXT_ID  (head + (entry_id[AT(head)] >= head))
#define BLOCKING (subscribed && POLICY == BLOCK)

byte entry_id[RING];
byte payload[RING]; /* the id that it was written for */
byte head = 1, oldest = 1;
bit rescan, completed;
byte end_id;

bit subscribed; /* the one subscription */
byte cursor, mark;

/* What really happened, for the assertions alone. */
byte admitted;  /* the latest id whose send returned OK */
byte refused;   /* the id of a commit that was then refused */
byte got;       /* the highest id that a reader was given */
byte acked;     /* the latest id whose ack returned */

/* ---- Sleeping. Each side has a condvar that it alone waits on. ---- */

bit armed[2], ticket[2], sleeping[2];
bit owed_slice[2]; /* one more of its sleeps may end with no wake-up */
bit done[3];
bit reader_is_dead;
byte crashes;

/* One access to shared memory: or death instead, after which a new process takes the same part. */
#define STEP(change)                                                                               \
    if                                                                                             \
    :: d_step { change; skip }                                                                     \
    :: atomic { crashes < CRASHES -> d_step { die(); skip }; goto start }                          \
    fi

inline die()
{
    crashes++;
    reader_is_dead = reader_is_dead || (me == READER && subscribed);
    owed_slice[WRITER] = 1; owed_slice[READER] = 1;
    if
    :: me != COMPLETER -> sleeping[me] = 0; ticket[me] = 0
    :: else
    fi;
    id = 0; limit = 0; seen = 0; sealed = 0; is_armed = 0
}

#define LOCALS byte id, limit, seen, sealed; bit is_armed

inline signal(side)
{
    STEP(sleeping[side] = sleeping[side] && !armed[side];
         ticket[side] = ticket[side] && !armed[side]; armed[side] = 0)
}

inline wait_step()
{
    if
    :: !is_armed -> STEP(armed[me] = 1; ticket[me] = 1; is_armed = 1)
    :: else ->
        STEP(sleeping[me] = ticket[me]; is_armed = 0);
        STEP(!sleeping[me] || owed_slice[me] -> owed_slice[me] = owed_slice[me] && !sleeping[me];
             sleeping[me] = 0)
    fi
}

/* ---- The end ---- */

inline seal()
{
    STEP(sealed = NEXT_ID);
    STEP(end_id = (end_id -> end_id : sealed); sealed = end_id)
}

inline complete()
{
    STEP(completed = 1);
    signal(READER);
    signal(WRITER);
    seal()
}

active [COMPLETES] proctype completer()
{
    byte me = COMPLETER;
    LOCALS;
start:
    complete();
    done[me] = 1
}

/* ---- The writer. `limit` is room.id_end. ---- */

inline free_oldest()
{
    STEP(rescan = 0);
    STEP(seen = (BLOCKING -> cursor : id));
    if
    :: seen + CAPACITY > id ->
        STEP(limit = (rescan -> 0 : id + 1); oldest = (rescan -> oldest : id + 1 - CAPACITY))
    :: else ->
        if
        :: STEP(!DURABLE && reader_is_dead -> subscribed = 0; reader_is_dead = 0)
        :: DURABLE || !reader_is_dead -> wait_step()
        fi
    fi;
    seen = 0
}

active proctype writer()
{
    byte me = WRITER;
    LOCALS;
start:
    STEP(id = NEXT_ID; limit = oldest + CAPACITY);
    STEP(head = id); /* state_catch_up() */
    do
    :: id > MESSAGES || completed -> break
    :: id <= MESSAGES && !completed && id >= limit -> free_oldest()
    :: id <= MESSAGES && !completed && id < limit ->
        STEP(assert(entry_id[AT(id)] < id); payload[AT(id)] = id; is_armed = 0);
        STEP(entry_id[AT(id)] = id);
        STEP(head = id + 1);
        signal(READER);
        if
        :: completed -> seal()
        :: else
        fi;
        if
        :: d_step { sealed && id >= sealed -> refused = id; assert(got < id) }
        :: d_step { !sealed || id < sealed -> admitted = id; assert(!end_id || id < end_id) }
        fi;
        id++
    od;
    if
    :: COMPLETES
    :: else -> complete()
    fi;
    done[me] = 1
}

/* ---- The reader. `id` is next_id, and `limit` is kept_id. ---- */

inline hold()
{
    STEP(rescan = rescan || POLICY == BLOCK; limit = oldest)
}

inline subscribe()
{
    STEP(id = oldest);
    STEP(cursor = id; mark = 0; subscribed = 1; reader_is_dead = 0; acked = 0; got = 0)
}

inline ack()
{
    STEP(assert(POLICY == SKIP || payload[AT(id)] == id); cursor = id + 1; acked = id);
    signal(WRITER);
    id++
}

inline deliver()
{
    /* It is whole, it was not acked, and it shows as a repeat if it is one. */
    STEP(assert(seen == id && id > acked && id != refused && (id > got || mark > id));
         mark = (mark > id -> mark : id + 1); is_armed = 0; seen = 0);
    got = (got > id -> got : id);
    ack()
}

active proctype reader()
{
    byte me = READER;
    bit has_moved;
    LOCALS;
start:
    if
    :: DURABLE && subscribed -> STEP(reader_is_dead = 0)
    :: !DURABLE || !subscribed -> subscribe()
    :: !DURABLE && reader_is_dead -> goto gone /* nobody comes in its place */
    fi;
place:
    hold();
    /* Once it has been held, a blocking subscription misses nothing, whoever dies. */
    d_step { assert(POLICY == SKIP || !acked || limit <= cursor); id = cursor };
    do
    :: SEEKS && !has_moved && acked ->
        STEP(id = oldest; has_moved = 1);
        STEP(cursor = id; acked = 0);
        signal(WRITER);
        goto place
    :: if
       :: completed -> seal()
       :: else
       fi;
       STEP(limit = (POLICY == SKIP -> oldest : limit); id = (id > limit -> id : limit));
       if
       :: sealed && id >= sealed -> break
       :: else ->
           if
           :: entry_id[AT(id)] == id ->
               STEP(seen = payload[AT(id)]);
               if
               :: (POLICY == SKIP && oldest > id) || (completed && !sealed) -> seen = 0
               :: else -> deliver()
               fi
           :: entry_id[AT(id)] > id -> assert(POLICY == SKIP)
           :: entry_id[AT(id)] < id -> wait_step()
           fi
       fi
    od;
    assert(id > admitted);
gone:
    done[me] = 1
}

/* Once nothing can move, nobody may be left asleep. */
active proctype judge()
{
    timeout -> assert(done[WRITER] && done[READER])
}
