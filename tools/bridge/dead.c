/* Writing dead letters for Redis, and reading them again. */
#include "bridge/dead.h"

#include <string.h>

#include "bridge/stream.h"

enum {
    SCRIPT_WORDS_MAX = 7000, /* Lua unpacks fewer than 8000 */
    ADDED_WORDS = 8,
    GROUP_WORD = 5, /* among those */
};

static const char bury_script[] =
    EVEN_IF_FULL "return redis.call('XADD', KEYS[2], '*', unpack(ARGV))\n";

void dead_append(struct link *link, const struct stream_entry *entry, const char *reason)
{
    struct id_text id = entry_id_text(entry->id);
    const char *scripted[] = {"EVAL", bury_script, "2", job.stream, job.dead_key, NULL};
    const char *plain[] = {"XADD", job.dead_key, "*", NULL};
    const char *added[ADDED_WORDS + 1] = {"reason", reason,    "entry",    id.text,
                                          "group",  job.group, "consumer", job.consumer};
    size_t own = entry->fields != NULL ? entry->fields->elements : 0;

    entry_append_copy(link, own <= SCRIPT_WORDS_MAX ? scripted : plain, entry, own, added);
}

/* Counted from the end, since the entry's own fields may have the same names. */
static bool added_word_is(const struct stream_entry *letter, size_t index, const char *text)
{
    size_t words = letter->fields != NULL ? letter->fields->elements : 0;
    const redisReply *word =
        words >= ADDED_WORDS
            ? reply_part(letter->fields, words - ADDED_WORDS + index, REDIS_REPLY_STRING)
            : NULL;

    return word != NULL && word->len == strlen(text) && strcmp(word->str, text) == 0;
}

size_t dead_own_words(const struct stream_entry *letter)
{
    return added_word_is(letter, 0, "reason") ? letter->fields->elements - ADDED_WORDS : 0;
}

bool dead_is_of_group(const struct stream_entry *letter, const char *group)
{
    return added_word_is(letter, GROUP_WORD, group);
}
