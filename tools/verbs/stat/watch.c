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
#include "verbs/stat/stat.h"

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
static const enum column expendable[] = {PEERS, STATE, LEASED, DEAD, FILL, IN, OUT, OLDEST};

struct screen {
    bool terminal, colour;
    int width, lines_left, left_out;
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

    if (screen->lines_left <= 0) {
        screen->left_out++;
        return;
    }
    screen->lines_left--;
    va_start(arguments, format);
    char *raw = formatted(format, arguments);
    va_end(arguments);

    char *text = escaped(raw, strlen(raw));
    bool cut = text[fitting(text, screen->width)] != '\0';
    printf("%s%s%.*s%s%s\n", screen->terminal ? "\033[K" : "", screen->colour ? style : "",
           fitting(text, screen->width - cut), text, cut ? "~" : "",
           screen->colour ? "\033[m" : "");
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
        bool vital = expendable[i] == OUT || expendable[i] == OLDEST;

        if (MIN(screen.name_width, vital ? NAME_MIN : 3 * NAME_MIN) + figures <= screen.width)
            break;
        screen.hidden[expendable[i]] = true;
        figures -= 1 + columns[expendable[i]].width;
    }
    screen.name_width = MIN(screen.name_width, MAX(screen.width - figures, NAME_MIN));
    return screen;
}

/* The part of a name that is shown after mark. One that is cut keeps its end, where related names
 * differ. */
static const char *shown_name(const struct screen *screen, const char *name, const char **mark)
{
    int excess = (int)strlen(name) - screen->name_width;

    *mark = excess > 0 ? "~" : "";
    return excess > 0 ? name + excess + 1 : name;
}

static void draw_row(struct screen *screen, const char *style, const char *name,
                     const struct short_text cells[COLUMNS])
{
    char figures[COLUMNS * (CELL_MAX + 1)] = "";
    size_t used = 0;
    const char *mark;

    for (int i = 0; i < COLUMNS; i++)
        if (!screen->hidden[i])
            used +=
                (size_t)snprintf(figures + used, sizeof figures - used, " %*s",
                                 i <= FILL ? -columns[i].width : columns[i].width, cells[i].text);
    name = shown_name(screen, name, &mark);
    draw(screen, style, "%s%-*s%s", mark, screen->name_width - (int)strlen(mark), name, figures);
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

/* Exact if it fits its column, and otherwise in thousands or millions. */
static struct short_text count_text(uint64_t count, enum column column)
{
    struct short_text out = number_text(count);

    if ((int)strlen(out.text) > columns[column].width)
        snprintf(out.text, sizeof out.text, "%" PRIu64 "%c",
                 count / (count < 1000000 ? 1000 : 1000000), count < 1000000 ? 'k' : 'M');
    return out;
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
        cells[QUEUED] = count_text(s->queued, QUEUED);
        cells[LEASED] = count_text(s->leased, LEASED);
        cells[DEAD] = count_text(s->dead, DEAD);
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

static int count_urgent(const struct survey *survey)
{
    int count = 0;

    for (size_t i = 0; i < survey->count; i++) {
        struct problems problems = find_problems(&survey->channels[i]);

        for (size_t j = 0; j < problems.count; j++)
            count += problems.items[j].urgent;
        free_problems(&problems);
    }
    return count;
}

static void draw_problems(struct screen *screen, const struct survey *survey, bool urgent)
{
    for (size_t i = 0; i < survey->count; i++) {
        struct problems problems = find_problems(&survey->channels[i]);
        const char *mark;
        const char *name = shown_name(screen, survey->channels[i].name, &mark);

        for (size_t j = 0; j < problems.count; j++)
            if (problems.items[j].urgent == urgent)
                draw(screen, urgent ? RED : YELLOW, "%c %s%s: %s", urgent ? '!' : '-', mark, name,
                     problems.items[j].text);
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

    /* A long list must not push what is urgent off the screen. */
    int urgent = count_urgent(survey);
    int kept = MIN(urgent, screen.lines_left / 2);
    screen.lines_left -= kept;
    for (size_t i = 0; i < survey->count; i++)
        draw_channel(&screen, &survey->channels[i], before, survey->taken_ns - before->taken_ns);
    screen.lines_left += kept;
    draw_problems(&screen, survey, true);
    draw_problems(&screen, survey, false);
    if (screen.left_out > 0) {
        screen.lines_left = 1;
        draw(&screen, PLAIN, "(%d more)", screen.left_out);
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
