/* A language binding's view into a handle. */
#include "channel/binding.h"

#include "channel/reader.h"
#include "channel/writer.h"

static struct mapping mapping_of(const struct member *m)
{
    return (struct mapping){m->ch.segment.header, m->ch.segment.bytes};
}

struct mapping binding_reader_mapping(shmq_reader *r)
{
    return mapping_of(reader_member(r));
}

struct mapping binding_writer_mapping(shmq_writer *w)
{
    return mapping_of(writer_member(w));
}

void binding_reader_stop_waiting(shmq_reader *r)
{
    wait_announce(reader_member(r), SHMQ_WAITING_NOT);
}

void binding_writer_stop_waiting(shmq_writer *w)
{
    wait_announce(writer_member(w), SHMQ_WAITING_NOT);
}

bool binding_held_up(const shmq_reader *r)
{
    return r->held_up;
}
