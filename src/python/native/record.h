/* The library's structs, to and from the package's dataclasses, as tables of fields describe. */
#ifndef SHMQ_PYTHON_RECORD_H
#define SHMQ_PYTHON_RECORD_H

#include "values.h"

enum field_type {
    FIELD_BOOL,
    FIELD_INT32,
    FIELD_UINT32,
    FIELD_UINT64,
    FIELD_DOUBLE,
    FIELD_SECONDS, /* int64_t nanoseconds */
    FIELD_FLAG,    /* the bit `number` of a uint32_t */
    FIELD_WORD,    /* an enum, which indexes `number` words */
    FIELD_TEXT,    /* an array of char */
    FIELD_BYTES,   /* an array, whose length is at the offset `number` */
    FIELD_RECORD,  /* a pointer to a struct */
    FIELD_RECORDS, /* a pointer to structs, whose count is at the offset `number` */
};

struct field {
    const char *name;
    size_t offset;
    enum field_type type;
    bool optional; /* the value `number` is None in Python */
    size_t number;
    const char *const *words;
    const struct shape *shape;
};

struct shape {
    const char *module, *class_name;
    size_t size;
    const struct field *fields; /* up to one with no name */
};

/* Call a class with a dictionary of keywords, which it takes over and which may be NULL. */
PyObject *record_of(const char *module, const char *class_name, PyObject *fields);

/* A new instance of the shape's class. */
PyObject *record_new(const struct shape *shape, const void *from);

/* Fill in a struct that has its defaults, which a field of None leaves. Raises if it gives false.
 */
bool record_read(const struct shape *shape, PyObject *record, void *to);

/* An enum's value from one of the words of a FIELD_WORD. Raises if it gives false. */
bool word_read(const struct field *field, PyObject *word, uint32_t *value);

/* For the tables, each of which first defines STRUCT as its type. */
/* clang-format off */
#define TYPE_OF(member) _Generic(((STRUCT *)0)->member, bool: FIELD_BOOL, int32_t: FIELD_INT32,    \
    uint32_t: FIELD_UINT32, uint64_t: FIELD_UINT64, double: FIELD_DOUBLE, int64_t: FIELD_SECONDS,  \
    char *: FIELD_TEXT)
#define AT(word, member)         .name = (word), .offset = offsetof(STRUCT, member)
#define NAMED(word, member)      {AT(word, member), .type = TYPE_OF(member)}
#define PLAIN(member)            NAMED(#member, member)
#define TIME(word)               NAMED(#word, word##_ns)
#define OPTIONAL(word, member, none)                                                               \
    {AT(word, member), .type = TYPE_OF(member), .optional = true, .number = (none)}
#define FLAG(word, bit)          {AT(word, flags), .type = FIELD_FLAG, .number = (bit)}
#define WORD(word, member, list)                                                                   \
    {AT(word, member), .type = FIELD_WORD, .words = (list), .number = sizeof(list) / sizeof *(list)}
#define BYTES(member, length)                                                                      \
    {AT(#member, member), .type = FIELD_BYTES, .number = offsetof(STRUCT, length)}
#define RECORD(member, of)       {AT(#member, member), .type = FIELD_RECORD, .shape = &(of)}
#define RECORDS(member, count, of)                                                                 \
    {AT(#member, member), .type = FIELD_RECORDS, .shape = &(of), .number = offsetof(STRUCT, count)}
#define SHAPE(module, class_name, ...)                                                             \
    {module, class_name, sizeof(STRUCT), (const struct field[]){__VA_ARGS__, {0}}}
/* clang-format on */

#endif
