/* A language binding's view into a handle. */
#include "channel/binding.h"

#include "channel/reader.h"
#include "channel/writer.h"

static struct mapping take_mapping(struct member *m)
{
    struct segment *segment = &m->ch.segment;
    segment->stays_mapped = true;
    return (struct mapping){segment->header, segment->bytes};
}

struct mapping binding_take_reader_mapping(shmq_reader *r)
{
    return take_mapping(reader_member(r));
}

struct mapping binding_take_writer_mapping(shmq_writer *w)
{
    return take_mapping(writer_member(w));
}

bool binding_held_up(const shmq_reader *r)
{
    return r->held_up;
}
