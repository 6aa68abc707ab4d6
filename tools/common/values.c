/* Numbers, sizes, times and rates as people type them, and the option setters over them. */
#include "common/values.h"

#include <bsd/stdlib.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "common/messages.h"
#include "common/verb.h"

#define TOO_LARGE 0x1p63

bool parse_number(const char *text, uint64_t *out)
{
    const char *problem;
    long long value = strtonum(text, 0, LLONG_MAX, &problem);

    if (problem == NULL)
        *out = (uint64_t)value;
    return problem == NULL;
}

/* Read a plain decimal, with no sign or exponent. Returns what follows it, or NULL. */
static const char *parse_decimal(const char *text, double *out)
{
    char *end;

    *out = strtod(text, &end);
    if (end == text || end != text + strspn(text, "0123456789."))
        return NULL;
    return end + (end[0] == ' ' && end[1] != '\0');
}

/* 0 if it is no unit. */
static double bytes_in(const char *unit)
{
    static const char *const spellings[][3] = {
        {"", "b", "b"},     {"k", "kb", "kib"}, {"m", "mb", "mib"},
        {"g", "gb", "gib"}, {"t", "tb", "tib"},
    };

    for (size_t power = 0; power < sizeof spellings / sizeof spellings[0]; power++)
        for (size_t i = 0; i < 3; i++)
            if (strcasecmp(unit, spellings[power][i]) == 0)
                return (double)(1ULL << (10 * power));
    return 0;
}

static double nanoseconds_in(const char *unit)
{
    static const struct {
        const char *name;
        double ns;
    } units[] = {{"ns", 1},    {"us", 1e3}, {"ms", 1e6},   {"", 1e9},     {"s", 1e9},
                 {"sec", 1e9}, {"m", 60e9}, {"min", 60e9}, {"h", 3600e9}, {"d", 86400e9}};

    for (size_t i = 0; i < sizeof units / sizeof units[0]; i++)
        if (strcasecmp(unit, units[i].name) == 0)
            return units[i].ns;
    return 0;
}

static bool parse_scaled(const char *text, double (*scale_of)(const char *unit), uint64_t *out)
{
    double value;
    const char *unit = parse_decimal(text, &value);
    double scale = unit == NULL ? 0 : scale_of(unit);

    if (scale == 0 || value * scale >= TOO_LARGE)
        return false;
    if (scale == 1 && value != (double)(uint64_t)value)
        return false;
    *out = (uint64_t)(value * scale + 0.5);
    return true;
}

bool parse_size(const char *text, uint64_t *out)
{
    return parse_scaled(text, bytes_in, out);
}

bool parse_time(const char *text, int64_t *out_ns)
{
    uint64_t ns;

    if (!parse_scaled(text, nanoseconds_in, &ns))
        return false;
    *out_ns = (int64_t)ns;
    return true;
}

bool parse_rate(const char *text, double *out_per_s)
{
    double count;
    const char *rest = parse_decimal(text, &count);
    int64_t period_ns;

    if (rest == NULL || count <= 0 || count >= TOO_LARGE)
        return false;
    if (rest[0] == '/' && rest[1] != '\0')
        rest++;
    else if (rest[0] != '\0')
        return false;
    if (!parse_time(rest, &period_ns))
        period_ns = (int64_t)nanoseconds_in(rest);
    if (period_ns == 0)
        return false;
    *out_per_s = count * 1e9 / (double)period_ns;
    return true;
}

static char expected[160];

static bool in_range(const struct verb_option *option, uint64_t value)
{
    return value >= option->min && (option->max == 0 || value <= option->max);
}

static struct short_text duration_text(uint64_t ns)
{
    return time_text((int64_t)ns);
}

static const char *expect_range(const struct verb_option *option, const char *kind,
                                struct short_text (*show)(uint64_t))
{
    if (option->max != 0)
        snprintf(expected, sizeof expected, "%s from %s to %s", kind, show(option->min).text,
                 show(option->max).text);
    else if (option->min == 1)
        snprintf(expected, sizeof expected, "%s above 0", kind);
    else
        snprintf(expected, sizeof expected, "%s of %s or more", kind, show(option->min).text);
    return expected;
}

const char *set_flag(const struct verb_option *option, const char *text)
{
    (void)text;
    *(bool *)option->target = true;
    return NULL;
}

const char *set_text(const struct verb_option *option, const char *text)
{
    *(const char **)option->target = text;
    return NULL;
}

const char *set_only_file(const struct verb_option *option, const char *text)
{
    return *(const char **)option->target != NULL ? "one file" : set_text(option, text);
}

const char *set_number(const struct verb_option *option, const char *text)
{
    uint64_t *value = option->target;

    if (parse_number(text, value) && in_range(option, *value))
        return NULL;
    return expect_range(option, "a whole number", number_text);
}

const char *set_size(const struct verb_option *option, const char *text)
{
    uint64_t *bytes = option->target;

    if (!parse_size(text, bytes))
        return "a size such as 4096, 64k or 1M";
    return in_range(option, *bytes) ? NULL : expect_range(option, "a size", size_text);
}

const char *set_time(const struct verb_option *option, const char *text)
{
    int64_t *ns = option->target;

    if (!parse_time(text, ns))
        return "a time such as 250ms, 5s or 2m";
    return in_range(option, (uint64_t)*ns) ? NULL : expect_range(option, "a time", duration_text);
}

const char *set_rate(const struct verb_option *option, const char *text)
{
    return parse_rate(text, option->target) ? NULL : "a rate such as 10/s or 30/m";
}

const char *set_choice(const struct verb_option *option, const char *text)
{
    const char *word = option->value;

    for (int position = 0; *word != '\0'; position++) {
        size_t length = strcspn(word, "|");

        if (strlen(text) == length && strncasecmp(text, word, length) == 0) {
            *(int *)option->target = position;
            return NULL;
        }
        word += length + (word[length] == '|');
    }
    snprintf(expected, sizeof expected, "one of %s", option->value);
    return expected;
}
