/* Processes, and their deaths. */

#define FIRST_WRITER 0
#define FIRST_READER 2
#define OPERATOR     4
#define PROCESSES    5

#define NOBODY     255
#define OWNER_DIED 254

hidden byte each, other; /* loop counters, within one step only */

byte holder[2] = NOBODY;  /* of each lock */
byte ticket[PROCESSES];   /* the futex word that it armed, until that word changes */
byte sleeping[PROCESSES]; /* the futex word that it sleeps on, or 0 */
bit ended[PROCESSES];
bit unreaped[PROCESSES];    /* a reader that has died, and whose row is not yet freed */
bit owed_slice[PROCESSES];  /* one more of its sleeps may end with no wake-up */
byte crashes;

/* What the kernel does. */
inline die()
{
    crashes++;
    ended[me] = 1;
    unreaped[me] = me == FIRST_READER || me == FIRST_READER + 1;
    sleeping[me] = 0;
    for (each : 0 .. 1) { holder[each] = (holder[each] == me -> OWNER_DIED : holder[each]) };
    for (each : 0 .. PROCESSES - 1) { owed_slice[each] = !ended[each] }
}

/*
 * One change to shared memory, one system call or one wait: or death instead. A death anywhere else
 * looks to the others like one at the next step.
 */
#define STEP(change)                                                                               \
    if                                                                                             \
    :: d_step { change; skip }                                                                     \
    :: atomic { crashes < CRASHES -> d_step { die(); skip }; goto gone }                           \
    fi

#define LIFE(body)                                                                                 \
    byte s, receipt, seen, armed_on, slept_on;                                                     \
    body;                                                                                          \
gone:                                                                                              \
    atomic { ended[me] = 1; ticket[me] = 0; owed_slice[me] = 0;                                    \
             s = 0; receipt = 0; seen = 0; armed_on = 0; slept_on = 0 }
