/*
 * shmq-stat --watch: a live view. On a terminal each frame overwrites the last, and no mode is
 * changed, so there is nothing to restore however it ends. Elsewhere frames follow one another.
 */
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

#include "common/messages.h"
#include "common/signals.h"
#include "stat/stat.h"

#define PLAIN  ""
#define BOLD   "\033[1m"
#define RED    "\033[1;31m"
#define YELLOW "\033[33m"

enum {
    BAR_CELLS = 10,
    NAME_MIN = 8,
    CELL_MAX = 32
};

enum column {
    STATE,
    FILL,
    QUEUED,
    LEASED,
    DEAD,
    IN,
    OUT,
    OLDEST,
    PEERS,
    COLUMNS
};

static const struct {
    const char *title;
    int width;
} columns[COLUMNS] = {
    {"STATE", 8}, {"FILL", BAR_CELLS + 2}, {"QUEUED", 7}, {"LEASED", 6}, {"DEAD", 4}, {"IN/s", 6},
    {"OUT/s", 6}, {"OLDEST", 6},           {"W/R", 5},
};

/* The order in which columns give way on a narrow terminal. */
static const enum column expendable[] = {PEERS, STATE, LEASED, DEAD, FILL, IN};

struct screen {
    bool terminal, colour;
    int width, lines_left;
    int name_width;
    bool hidden[COLUMNS];
};

/* How many bytes of text fit in so many columns. */
static int fitting(const char *text, int width)
{
    int used = 0;
    wchar_t character;

    for (int length; (length = mbtowc(&character, text + used, MB_CUR_MAX)) > 0; used += length)
        if ((width -= MAX(wcwidth(character), 0)) < 0)
            break;
    return used;
}

__attribute__((format(printf, 3, 4))) static void draw(struct screen *screen, const char *style,
                                                       const char *format, ...)
{
    va_list arguments;

    if (--screen->lines_left < 0)
        return;
    va_start(arguments, format);
    char *raw = formatted(format, arguments);
    va_end(arguments);

    char *text = escaped(raw, strlen(raw));
    printf("%s%s%.*s%s\n", screen->terminal ? "\033[K" : "", screen->colour ? style : "",
           fitting(text, screen->width), text, screen->colour ? "\033[m" : "");
    free(text);
    free(raw);
}

static struct screen measure_screen(const struct survey *survey)
{
    struct screen screen = {.width = INT_MAX, .lines_left = INT_MAX};
    const char *term = getenv("TERM");
    const char *no_colour = getenv("NO_COLOR");
    struct winsize size;
    int figures = 0;

    screen.terminal = isatty(STDOUT_FILENO) && (term == NULL || strcmp(term, "dumb") != 0);
    screen.colour = screen.terminal && (no_colour == NULL || no_colour[0] == '\0');
    if (screen.terminal && ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0) {
        screen.width = size.ws_col;
        screen.lines_left = size.ws_row - 2; /* one to say what was left out, one for the cursor */
    }
    for (int i = 0; i < COLUMNS; i++)
        figures += 1 + columns[i].width;
    screen.name_width = name_width(survey);
    for (size_t i = 0; i < sizeof expendable / sizeof expendable[0]; i++) {
        if (MIN(screen.name_width, 3 * NAME_MIN) + figures <= screen.width)
            break;
        screen.hidden[expendable[i]] = true;
        figures -= 1 + columns[expendable[i]].width;
    }
    screen.name_width = MIN(screen.name_width, MAX(screen.width - figures, NAME_MIN));
    return screen;
}

static void draw_row(struct screen *screen, const char *style, const char *name,
                     const struct short_text cells[COLUMNS])
{
    char figures[COLUMNS * (CELL_MAX + 1)] = "";
    size_t used = 0;
    int excess = (int)strlen(name) - screen->name_width;

    for (int i = 0; i < COLUMNS; i++)
        if (!screen->hidden[i])
            used +=
                (size_t)snprintf(figures + used, sizeof figures - used, " %*s",
                                 i <= FILL ? -columns[i].width : columns[i].width, cells[i].text);
    /* Names that are cut keep their ends, where related ones differ. */
    if (excess > 0)
        draw(screen, style, "~%s%s", name + excess + 1, figures);
    else
        draw(screen, style, "%-*s%s", screen->name_width, name, figures);
}

/* Of capacity or of memory, whichever is nearer to blocking the writers. */
static struct short_text fill_bar(const shmq_status *s)
{
    struct short_text bar = {"[..........]"};
    uint64_t capacity = MAX(s->config->capacity, 1);
    uint64_t memory = MAX(s->config->memory, 1);
    uint64_t cells =
        MAX(howmany(s->queued * BAR_CELLS, capacity), howmany(s->memory_used * BAR_CELLS, memory));

    memset(bar.text + 1, '#', MIN(cells, BAR_CELLS));
    return bar;
}

static struct short_text rate_text(uint64_t before, uint64_t after, int64_t elapsed_ns)
{
    struct short_text out;
    double rate = after > before ? (double)(after - before) * 1e9 / (double)elapsed_ns : 0;

    if (rate >= 1e6)
        snprintf(out.text, sizeof out.text, "%.1fM", rate / 1e6);
    else if (rate >= 1e4)
        snprintf(out.text, sizeof out.text, "%.0fk", rate / 1e3);
    else
        snprintf(out.text, sizeof out.text, "%.*f", rate > 0 && rate < 10, rate);
    return out;
}

static const shmq_status *earlier_status(const struct survey *before, const char *name)
{
    for (size_t i = 0; i < before->count; i++)
        if (strcmp(before->channels[i].name, name) == 0)
            return before->channels[i].status;
    return NULL;
}

static void draw_channel(struct screen *screen, const struct channel *channel,
                         const struct survey *before, int64_t elapsed_ns)
{
    const shmq_status *s = channel->status;
    const shmq_status *earlier = earlier_status(before, channel->name);
    struct short_text cells[COLUMNS];

    for (int i = 0; i < COLUMNS; i++)
        cells[i] = (struct short_text){"-"};
    snprintf(cells[STATE].text, CELL_MAX, "%s", channel_state_name(channel));
    if (s != NULL) {
        cells[FILL] = fill_bar(s);
        cells[QUEUED] = number_text(s->queued);
        cells[LEASED] = number_text(s->leased);
        cells[DEAD] = number_text(s->dead);
        snprintf(cells[PEERS].text, CELL_MAX, "%u/%u", (unsigned)count_alive(s, SHMQ_ROLE_WRITER),
                 (unsigned)count_alive(s, SHMQ_ROLE_READER));
        if (s->queued > 0)
            cells[OLDEST] = time_text(s->oldest_queued_ns);
    }
    if (s != NULL && earlier != NULL) {
        cells[IN] = rate_text(earlier->sent, s->sent, elapsed_ns);
        cells[OUT] = rate_text(earlier->acked, s->acked, elapsed_ns);
    }
    draw_row(screen, s != NULL && count_crashed(s) > 0 ? RED : PLAIN, channel->name, cells);
}

static void draw_problems(struct screen *screen, const struct survey *survey, bool urgent)
{
    for (size_t i = 0; i < survey->count; i++) {
        struct problems problems = find_problems(&survey->channels[i]);

        for (size_t j = 0; j < problems.count; j++)
            if (problems.items[j].urgent == urgent)
                draw(screen, urgent ? RED : YELLOW, "%c %s: %s", urgent ? '!' : '-',
                     survey->channels[i].name, problems.items[j].text);
        free_problems(&problems);
    }
}

static void draw_frame(const struct survey *survey, const struct survey *before)
{
    struct screen screen = measure_screen(survey);
    struct short_text titles[COLUMNS];
    char clock[16];
    time_t now = time(NULL);

    if (screen.terminal)
        fputs("\033[H", stdout);
    else if (before->taken_ns != 0)
        putchar('\n');
    strftime(clock, sizeof clock, "%T", localtime(&now));
    draw(&screen, PLAIN, "%s  %zu channel%s", clock, survey->count, plural(survey->count));
    for (int i = 0; i < COLUMNS; i++)
        snprintf(titles[i].text, CELL_MAX, "%s", columns[i].title);
    draw_row(&screen, BOLD, "NAME", titles);
    for (size_t i = 0; i < survey->count; i++)
        draw_channel(&screen, &survey->channels[i], before, survey->taken_ns - before->taken_ns);
    draw_problems(&screen, survey, true);
    draw_problems(&screen, survey, false);
    if (screen.lines_left < 0) {
        int left_out = -screen.lines_left;

        screen.lines_left = 1;
        draw(&screen, PLAIN, "(%d more)", left_out);
    }
    if (screen.terminal)
        fputs("\033[J", stdout);
}

int watch(char **names, int64_t interval_ns)
{
    const struct timespec interval = {interval_ns / SHMQ_MS(1000), interval_ns % SHMQ_MS(1000)};
    struct survey before = {0};
    int status = EXIT_SUCCESS;

    catch_stop_signals();
    setvbuf(stdout, NULL, _IOFBF, 0); /* a frame in one write does not flicker */
    while (status == EXIT_SUCCESS && stop_signal() == 0) {
        struct survey survey;

        status = take_survey(names, KIND_CHANNEL, 0, &survey);
        if (status == EXIT_SUCCESS) {
            draw_frame(&survey, &before);
            status = finish_stdout();
        }
        free_survey(&before);
        before = survey;
        if (status == EXIT_SUCCESS)
            nanosleep(&interval, NULL);
    }
    free_survey(&before);
    return status != EXIT_SUCCESS ? status : EXIT_SIGNAL + stop_signal();
}
