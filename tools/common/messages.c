/* What the tools say on stderr, and the codes they exit with. */
#include "common/messages.h"

/* Only settles the argument order of strnvis(), which bsd/vis.h otherwise warns about. */
#define LIBBSD_NETBSD_VIS

#include <bsd/stdlib.h>
#include <bsd/vis.h>
#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <shmq/shmq.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <wchar.h>
#include <wctype.h>

#include "common/kinds.h"
#include "common/signals.h"

const char *program_name = "shmq";

void *must(void *pointer)
{
    if (pointer == NULL) {
        fprintf(stderr, "%s: out of memory\n", program_name);
        exit(EXIT_FAILURE);
    }
    return pointer;
}

char *formatted(const char *format, va_list arguments)
{
    char *text = NULL;

    return must(vasprintf(&text, format, arguments) < 0 ? NULL : text);
}

/* These count as printable, but make a terminal show the rest of the line in another order. */
static bool sets_direction(wchar_t character)
{
    return (character >= 0x202a && character <= 0x202e) ||
           (character >= 0x2066 && character <= 0x2069);
}

/* The length of the printable character beyond ASCII that starts text, or 0. */
static int printable_length(const char *text, size_t size)
{
    mbstate_t state = {0};
    wchar_t character;
    size_t length = mbrtowc(&character, text, size, &state);

    return length <= size && iswprint((wint_t)character) && !sets_direction(character) ? (int)length
                                                                                       : 0;
}

/* vis() is kept to ASCII: in a UTF-8 locale it takes stray bytes for Latin-1 and lets them by. */
char *escaped(const void *data, size_t size)
{
    const char *next = data;
    const char *end = next + size;
    char *text = must(calloc(size + 1, 4));

    for (char *out = text; next < end;) {
        int length = isascii(*next) ? 0 : printable_length(next, (size_t)(end - next));

        if (length > 0)
            out = mempcpy(out, next, (size_t)length);
        else if (isascii(*next) && *next != '\0')
            out = vis(out, *next, VIS_CSTYLE | VIS_OCTAL | VIS_NL | VIS_TAB, '\0');
        else
            out += sprintf(out, "\\%03o", (unsigned char)*next);
        next += length > 0 ? length : 1;
    }
    return text;
}

__attribute__((format(printf, 2, 0))) static void say(const char *prefix, const char *format,
                                                      va_list arguments)
{
    char *line = formatted(format, arguments);
    char *safe = escaped(line, strlen(line));

    fprintf(stderr, "%s: %s\n", prefix, safe);
    free(safe);
    free(line);
}

void report(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say(program_name, format, arguments);
    va_end(arguments);
}

void hint(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say("hint", format, arguments);
    va_end(arguments);
}

int usage_error(const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    say(program_name, format, arguments);
    va_end(arguments);
    hint("\"%s --help\" shows how to use it", program_name);
    return EXIT_USAGE;
}

void hint_for_namespace(const char *noun, const char *creator)
{
    if (strstr(shmq_last_error(), "time namespace") != NULL)
        hint("\"unshare --time --monotonic SECONDS\" runs a command with another offset");
    else
        hint("containers can share a %s that was made with \"%s --containers\"", noun, creator);
}

static void hint_for(int rc, const char *channel)
{
    switch (rc) {
    case SHMQ_ENOENT:
        if (!hint_at_other_kind(channel, KIND_CHANNEL))
            hint("\"shmq-stat\" lists the channels, and \"shmq-create %s\" makes this one",
                 channel);
        break;
    case SHMQ_EBUSY:
        hint("\"shmq-stat %s\" lists the processes on it", channel);
        break;
    case SHMQ_EACCES:
        hint("\"ls -l %s\" shows the owners; shmq-create's --mode and --group let others in",
             shmq_directory());
        break;
    case SHMQ_ECORRUPT:
        hint("after \"shmq-drain %s --all --print > FILE\", \"shmq-rm --force %s\" removes it",
             channel, channel);
        break;
    case SHMQ_ENOSPC:
        hint("lower --memory or --capacity, or make room: see \"df -h %s\"", shmq_directory());
        break;
    case SHMQ_EDEADFULL:
        hint("\"shmq-drain %s --purge-dead --print > FILE\" saves and frees them", channel);
        break;
    case SHMQ_ENAMESPACE:
        hint_for_namespace("channel", "shmq-create");
        break;
    default:
        break;
    }
}

int exit_code_for(int rc, const char *channel)
{
    if (rc == SHMQ_OK)
        return EXIT_SUCCESS;
    if (rc == SHMQ_EINVAL)
        return usage_error("%s", shmq_last_error());
    if (rc != SHMQ_ECANCELED || stop_signal() == 0)
        report("%s", shmq_last_error());
    return hint_and_exit_code(rc, channel);
}

int hint_and_exit_code(int rc, const char *channel)
{
    if (rc == SHMQ_ECANCELED && stop_signal() != 0)
        return EXIT_SIGNAL + stop_signal();
    if (channel != NULL)
        hint_for(rc, channel);
    return rc == SHMQ_ETIMEDOUT ? EXIT_TIMED_OUT : EXIT_FAILURE;
}

int exit_code_for_stdout(int error)
{
    if (error == EINTR && stop_signal() != 0)
        return EXIT_SIGNAL + stop_signal();
    if (error == EPIPE)
        return EXIT_SIGNAL + SIGPIPE;
    report("cannot write to stdout: %s", strerror(error));
    return EXIT_FAILURE;
}

int finish_stdout(void)
{
    if (fflush(stdout) == 0 && !ferror(stdout))
        return EXIT_SUCCESS;
    clearerr(stdout);
    return exit_code_for_stdout(errno);
}

struct short_text number_text(uint64_t value)
{
    struct short_text out;

    snprintf(out.text, sizeof out.text, "%" PRIu64, value);
    return out;
}

struct short_text size_text(uint64_t bytes)
{
    struct short_text out;

    /* The width is what makes it scale: it picks the smallest unit that fits. */
    humanize_number(out.text, sizeof "999K", (int64_t)(bytes & INT64_MAX), "", HN_AUTOSCALE,
                    HN_B | HN_DECIMAL | HN_NOSPACE);
    return out;
}

struct short_text time_text(int64_t ns)
{
    struct short_text out;
    int64_t ms = ns / SHMQ_MS(1);
    int seconds = (int)(ms / 1000 % 60);
    int minutes = (int)(ms / 60000);
    int hours = minutes / 60;

    if (ms < 1000)
        snprintf(out.text, sizeof out.text, "%" PRId64 "ms", ms);
    else if (minutes == 0 && ms % 1000 < 100)
        snprintf(out.text, sizeof out.text, "%ds", seconds);
    else if (minutes == 0)
        snprintf(out.text, sizeof out.text, "%d.%ds", seconds, (int)(ms % 1000 / 100));
    else if (hours == 0)
        snprintf(out.text, sizeof out.text, "%dm%02ds", minutes, seconds);
    else if (hours < 48)
        snprintf(out.text, sizeof out.text, "%dh%02dm", hours, minutes % 60);
    else
        snprintf(out.text, sizeof out.text, "%dd%02dh", hours / 24, hours % 24);
    return out;
}

const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

const char *was_or_were(uint64_t count)
{
    return count == 1 ? "was" : "were";
}
