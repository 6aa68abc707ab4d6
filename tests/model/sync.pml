/* src/os/lock.h and cond.h: locks that outlive their holders, and the futex condition variable. */

#define WRITERS_LOCK 0
#define READERS_LOCK 1

bit dirty[2];

#define IS_FREE(lock)      (holder[lock] == NOBODY || holder[lock] == OWNER_DIED)
#define NEEDS_REPAIR(lock) (dirty[lock] || holder[lock] == OWNER_DIED)

inline acquire(lock)
{
    STEP(IS_FREE(lock) -> dirty[lock] = NEEDS_REPAIR(lock); holder[lock] = me)
}

inline release(lock)
{
    STEP(holder[lock] = NOBODY)
}

/* The futex words. A signal wakes one sleeper on MESSAGE or ROOM, and all on SETTLED. */
#define MESSAGE 1
#define ROOM    2
#define SETTLED 3

bit armed[4];

inline arm(cond)
{
    STEP(armed[cond] = 1; ticket[me] = cond; armed_on = cond)
}

inline sleep(cond)
{
    STEP(sleeping[me] = (ticket[me] == cond -> cond : 0); ticket[me] = 0);
    STEP(!sleeping[me])
}

#define CLEAR_ALL(list, cond)                                                                      \
    for (each : 0 .. PROCESSES - 1) { list[each] = (list[each] == cond -> 0 : list[each]) }

/* The kernel may wake either of the two that can sleep on a word. */
inline wake(cond, first)
{
    if
    :: STEP(cond == SETTLED -> CLEAR_ALL(sleeping, cond))
    :: STEP(cond != SETTLED && sleeping[first] == cond -> sleeping[first] = 0)
    :: STEP(cond != SETTLED && sleeping[first + 1] == cond -> sleeping[first + 1] = 0)
    :: cond != SETTLED && sleeping[first] != cond && sleeping[first + 1] != cond
    fi
}

inline signal(cond)
{
    if
    :: STEP(armed[cond] -> armed[cond] = 0; CLEAR_ALL(ticket, cond));
       wake(cond, (cond == MESSAGE -> FIRST_READER : FIRST_WRITER))
    :: !armed[cond]
    fi
}

inline channel_wake_all()
{
    STEP(for (each : 0 .. PROCESSES - 1) { ticket[each] = 0; sleeping[each] = 0 })
}
