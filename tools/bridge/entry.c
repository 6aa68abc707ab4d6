/* A stream's entries: their ids, their fields, and the origin that names a message everywhere. */
#include "bridge/entry.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define DECIMAL "0123456789"

enum {
    IDENTITY_DIGITS = 16,
    SEQUENCE_BITS = 22, /* leaves milliseconds enough for the year 2109 */
};

static bool is_number(const char *text)
{
    size_t digits = strspn(text, DECIMAL);

    return digits >= 1 && digits <= strlen("18446744073709551615") && text[digits] == '\0';
}

bool entry_id_parse(const redisReply *reply, struct entry_id *id)
{
    char *dash;

    if (reply == NULL || reply->type != REDIS_REPLY_STRING || reply->len >= sizeof(struct id_text))
        return false;
    id->ms = strtoull(reply->str, &dash, 10);
    if (*dash != '-' || !is_number(dash + 1))
        return false;
    id->sequence = strtoull(dash + 1, NULL, 10);
    return true;
}

struct id_text entry_id_text(struct entry_id id)
{
    struct id_text out;

    snprintf(out.text, sizeof out.text, "%" PRIu64 "-%" PRIu64, id.ms, id.sequence);
    return out;
}

static const redisReply *field_value(const redisReply *fields, const char *name)
{
    size_t length = strlen(name);
    const redisReply *field;

    for (size_t i = 0; (field = reply_part(fields, i, REDIS_REPLY_STRING)) != NULL; i += 2)
        if (field->len == length && memcmp(field->str, name, length) == 0)
            return reply_part(fields, i + 1, REDIS_REPLY_STRING);
    return NULL;
}

/* Another client's field of the same name must not pass for an origin: repeats get discarded. */
static bool is_origin(const redisReply *value)
{
    return value != NULL && strspn(value->str, DECIMAL "abcdef") == IDENTITY_DIGITS &&
           value->str[IDENTITY_DIGITS] == ':' && is_number(value->str + IDENTITY_DIGITS + 1);
}

bool entry_parse(const redisReply *reply, struct stream_entry *entry)
{
    const redisReply *id = reply_part(reply, 0, REDIS_REPLY_STRING);

    *entry = (struct stream_entry){.fields = reply_part(reply, 1, REDIS_REPLY_ARRAY)};
    if (!entry_id_parse(id, &entry->id))
        return false;
    entry->payload = field_value(entry->fields, job.field);

    const redisReply *origin = field_value(entry->fields, ORIGIN_FIELD);
    if (!is_origin(origin)) {
        entry->origin = id->str;
        entry->origin_number = (entry->id.ms << SEQUENCE_BITS) + entry->id.sequence;
        return true;
    }
    /* Each channel counts up from a random place, so two all but never meet. */
    entry->origin = origin->str;
    entry->origin_number =
        strtoull(origin->str, NULL, 16) + strtoull(origin->str + IDENTITY_DIGITS + 1, NULL, 10);

    const redisReply *tag = field_value(entry->fields, TAG_FIELD);
    entry->tag = tag != NULL ? strtoull(tag->str, NULL, 10) : 0;
    return true;
}

static void append_to_stream(struct link *link, uint64_t identity, const shmq_msg *msg)
{
    struct id_text origin;
    struct short_text tag = msg->tag != 0 ? number_text(msg->tag) : (struct short_text){""};
    const char *words[] = {"XADD",       job.stream,  "*",       job.field, msg->data,
                           ORIGIN_FIELD, origin.text, TAG_FIELD, tag.text};
    size_t sizes[sizeof words / sizeof *words];
    size_t count = sizeof words / sizeof *words - (msg->tag != 0 ? 0 : 2);

    snprintf(origin.text, sizeof origin.text, "%016" PRIx64 ":%" PRIu64, identity, msg->id);
    for (size_t i = 0; i < count; i++)
        sizes[i] = words[i] == msg->data ? msg->size : strlen(words[i]);
    link_append_words(link, count, words, sizes);
}

void entry_append(struct link *link, uint64_t identity, const shmq_msg *msg)
{
    if (job.list != NULL)
        link_append(link, "LPUSH %s %b", job.list, msg->data, msg->size);
    else
        append_to_stream(link, identity, msg);
}

static size_t count_words(const char *const *words)
{
    size_t count = 0;

    while (words[count] != NULL)
        count++;
    return count;
}

void entry_append_copy(struct link *link, const char *const *before,
                       const struct stream_entry *entry, size_t own, const char *const *after)
{
    size_t first = count_words(before);
    size_t last = first + own;
    size_t count = last + count_words(after);
    const char **words = must(calloc(count + 1, sizeof *words));
    size_t *sizes = must(calloc(count + 1, sizeof *sizes));

    for (size_t i = 0; i < count; i++) {
        if (i >= first && i < last) {
            words[i] = entry->fields->element[i - first]->str;
            sizes[i] = entry->fields->element[i - first]->len;
        } else {
            words[i] = i < first ? before[i] : after[i - last];
            sizes[i] = strlen(words[i]);
        }
    }
    link_append_words(link, count, words, sizes);
    free(sizes);
    free(words);
}
