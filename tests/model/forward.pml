/*
 * A model of shmq_forward() for Spin: workers that each try one input, with a death allowed at each
 * step and a lease that may be taken back at any moment, beside a writer of other messages. Names
 * are those of src/channel/api/forward.c and src/channel/state/provenance.h.
 *
 * check.sh sets the sizes: WORKERS, RESULTS in a group, and the most CRASHES and EXPIRIES.
 */
#define NOBODY 255

/* ---- The input ---- */

byte holder = NOBODY; /* of its lease */
byte lease;           /* counts the leases, as a word's generation does */
bit acked, revoked, has_history;
bit marks[WORKERS];

#define PINNED (marks[0] || marks[1] || marks[WORKERS - 1])

/* ---- The output ---- */

byte locked_by = NOBODY;
bit dirty;
byte admitted, promised, promiser;
byte record; /* its result_id */
byte reserved[WORKERS]; /* how many of a worker's results have ids and are not yet queued */

/* What really happened, for the assertions alone. */
byte queued[WORKERS];
byte crashes, expiries;

#define ALL_QUEUED (queued[0] + queued[1] + (WORKERS > 2 -> queued[WORKERS - 1] : 0))

inline provenance_settle()
{
    if
    :: promised > admitted ->
        queued[promiser] = queued[promiser] + reserved[promiser];
        reserved[promiser] = 0;
        admitted = promised
    :: else
    fi;
    record = (record > admitted -> 0 : record)
}

inline lock_writers(who)
{
    atomic {
        locked_by == NOBODY;
        locked_by = who;
        if
        :: dirty -> provenance_settle(); dirty = 0
        :: else
        fi
    }
}

/* A worker may die before any step. Reaping frees what it held, and another takes its place. */
#define STEP(action) if :: atomic { action } :: atomic { crashes < CRASHES -> goto die } fi

proctype worker(byte me)
{
    byte receipt, result_id;
    bit was_revoked, succeeded;
again:
    atomic {
        receipt = 0; result_id = 0; was_revoked = 0; succeeded = 0
    }
    atomic {
        if
        :: acked -> goto done
        :: !acked && holder == NOBODY ->
            holder = me; lease++; receipt = lease; was_revoked = revoked; marks[me] = 1
        fi
    }
    lock_writers(me);
    /* examine() */
    STEP(succeeded = holder == me && lease == receipt && !has_history);
    STEP(result_id = (succeeded -> 0 : record));
    STEP(succeeded = !result_id && holder == me && lease == receipt);
    if
    :: succeeded ->
        STEP(result_id = admitted + RESULTS; record = result_id);
        STEP(reserved[me] = RESULTS; promiser = me);
        STEP(promised = result_id); /* COMMIT */
        do
        :: reserved[me] -> STEP(reserved[me]--; queued[me]++)
        :: else -> break
        od;
        STEP(admitted = result_id)
    :: else
    fi;
    STEP(locked_by = NOBODY);

    /* finish() */
    STEP(succeeded = holder == me && lease == receipt;
         acked = acked || succeeded; holder = (succeeded -> NOBODY : holder));
    assert(!succeeded || result_id);
    STEP(marks[me] = 0);
    STEP(succeeded = (succeeded && !was_revoked) || (acked && !PINNED));
    STEP(record = (succeeded && record == result_id -> 0 : record));
    goto again;
die:
    atomic {
        crashes++;
        dirty = dirty || locked_by == me;
        locked_by = (locked_by == me -> NOBODY : locked_by)
    }
    atomic { /* the input's reaper */
        has_history = has_history || holder == me;
        holder = (holder == me -> NOBODY : holder);
        marks[me] = 0
    }
    lock_writers(WORKERS + 1); /* the output's */
    atomic { reserved[me] = 0; locked_by = NOBODY }
    goto again;
done:
    skip
}

proctype lease_runs_out()
{
end:
    do
    :: atomic {
        expiries < EXPIRIES && holder != NOBODY ->
        expiries++; has_history = 1; revoked = 1; holder = NOBODY
       }
    od
}

/* It takes the ids that a record which never came true had named. */
proctype other_writer()
{
    lock_writers(WORKERS);
    atomic { admitted = admitted + RESULTS; locked_by = NOBODY }
}

init
{
    byte each;
    atomic {
        for (each : 0 .. WORKERS - 1) { run worker(each) };
        run lease_runs_out();
        run other_writer()
    }
    timeout;
    lock_writers(WORKERS);
    assert(acked && ALL_QUEUED == RESULTS);
    assert(queued[0] == RESULTS || queued[1] == RESULTS || queued[WORKERS - 1] == RESULTS)
}
