/* Builds and prints JSON that is valid whatever bytes users sent. */
#ifndef TOOLS_JSON_H
#define TOOLS_JSON_H

#include <jansson.h>
#include <stdint.h>
#include <stdio.h>

/* Each sets object[key]. put() takes over the reference to value. */
void put(json_t *object, const char *key, json_t *value);
void put_count(json_t *object, const char *key, uint64_t count);
void put_seconds(json_t *object, const char *key, int64_t ns);

/* Bytes that are not UTF-8 become U+FFFD. */
void put_bytes(json_t *object, const char *key, const void *data, size_t size);
void put_text(json_t *object, const char *key, const char *text);

/* Print value and a newline, in ASCII, and let go of it. */
void print_json(FILE *out, json_t *value);

#endif
