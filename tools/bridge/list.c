/* The commands that pull from a list. */
#include "bridge/list.h"

#include "bridge/stream.h"

/* Redis undoes nothing of a script that fails, so the items leave the list last. */
static const char move_script[] =
    "local items = redis.call('LRANGE', KEYS[2], -ARGV[1], -1)\n"
    "if #items == 0 then return 0 end\n" EVEN_IF_FULL
    "redis.call('LTRIM', KEYS[2], 0, -1)\n" /* changes nothing, but fails now if it is forbidden */
    "for i = #items, 1, -1 do redis.call('XADD', KEYS[1], '*', ARGV[2], items[i]) end\n"
    "redis.call('LTRIM', KEYS[2], 0, -#items - 1)\n"
    "return #items\n";

static const char ack_script[] = "redis.call('XACK', KEYS[1], '" LIST_GROUP "', unpack(ARGV))\n"
                                 "return redis.call('XDEL', KEYS[1], unpack(ARGV))\n";

void list_append_move(struct link *link, size_t most)
{
    link_append(link, "EVAL %s 2 %s %s %s %s", move_script, job.stream, job.list,
                number_text(most).text, job.field);
}

/* A script cannot block. This can, and it puts the item back where it was. */
void list_append_wait(struct link *link, int64_t timeout_ns)
{
    link_append(link, "BLMOVE %s %s RIGHT RIGHT %.3f", job.list, job.list,
                (double)timeout_ns / NS_PER_S);
}

const char *const *list_ack_words(void)
{
    static const char *words[] = {"EVAL", ack_script, "1", NULL, NULL};

    words[3] = job.stream;
    return words;
}
