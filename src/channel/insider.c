/* A view into a handle, for code that is built with the library. */
#include "channel/insider.h"

#include "channel/reader.h"
#include "channel/writer.h"

static struct mapping mapping_of(const struct member *m)
{
    return (struct mapping){m->ch.segment.header, m->ch.segment.bytes};
}

struct mapping insider_reader_mapping(shmq_reader *r)
{
    return mapping_of(reader_member(r));
}

struct mapping insider_writer_mapping(shmq_writer *w)
{
    return mapping_of(writer_member(w));
}

void insider_reader_stop_waiting(shmq_reader *r)
{
    wait_announce(reader_member(r), SHMQ_WAITING_NOT);
}

void insider_writer_stop_waiting(shmq_writer *w)
{
    wait_announce(writer_member(w), SHMQ_WAITING_NOT);
}

bool insider_held_up(const shmq_reader *r)
{
    return r->held_up;
}

bool insider_writer_has_ended(const shmq_writer *w)
{
    return channel_has_ended(&w->member.ch);
}

void insider_keep_turn(shmq_writer *w, bool keeps)
{
    if (!w)
        return;
    w->keeps_turn = keeps;
    if (!keeps)
        room_leave_line(w);
}
