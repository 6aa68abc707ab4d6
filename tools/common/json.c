/* Builds and prints JSON that is valid whatever bytes users sent. */
#include "common/json.h"

#include <stdlib.h>
#include <string.h>

#include "common/messages.h"

#define REPLACEMENT "\xef\xbf\xbd"

void put(json_t *object, const char *key, json_t *value)
{
    if (json_object_set_new(object, key, value) != 0)
        must(NULL);
}

void put_count(json_t *object, const char *key, uint64_t count)
{
    put(object, key, json_integer((json_int_t)count));
}

void put_seconds(json_t *object, const char *key, int64_t ns)
{
    put(object, key, json_real((double)ns / 1e9));
}

/* The length of the character that starts text, by jansson's idea of UTF-8, or 0. */
static size_t character_length(const char *text, size_t size)
{
    for (size_t length = 1; length <= 4 && length <= size; length++) {
        json_t *trial = json_stringn(text, length);

        if (trial != NULL) {
            json_decref(trial);
            return length;
        }
    }
    return 0;
}

static json_t *mended_string(const char *text, size_t size)
{
    char *mended = must(calloc(size + 1, strlen(REPLACEMENT)));
    char *end = mended;

    for (size_t i = 0; i < size;) {
        size_t length = character_length(text + i, size - i);

        end = length > 0 ? mempcpy(end, text + i, length) : stpcpy(end, REPLACEMENT);
        i += length > 0 ? length : 1;
    }

    json_t *string = json_stringn(mended, (size_t)(end - mended));
    free(mended);
    return string;
}

void put_bytes(json_t *object, const char *key, const void *data, size_t size)
{
    json_t *string = json_stringn(data, size);

    put(object, key, string != NULL ? string : mended_string(data, size));
}

void put_text(json_t *object, const char *key, const char *text)
{
    put_bytes(object, key, text, strlen(text));
}

void print_json(FILE *out, json_t *value)
{
    char *text =
        must(json_dumps(value, JSON_INDENT(2) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12)));

    fprintf(out, "%s\n", text);
    free(text);
    json_decref(value);
}
