/* Lays out the lines and cells of shmq-stat --watch. */
#include "verbs/stat/screen.h"

#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>
#include <wchar.h>

static const struct {
    const char *title;
    int width;
    const char *stream_title; /* if it differs */
} columns[COLUMNS] = {
    {"STATE", 8, NULL},    {"FILL", BAR_CELLS + 2, NULL}, {"QUEUED", 7, "LAG"},
    {"LEASED", 6, "HELD"}, {"DEAD", 4, "MISS"},           {"IN/s", 6, NULL},
    {"OUT/s", 6, NULL},    {"OLDEST", 6, NULL},           {"W/R", 5, NULL},
};

/* The order in which columns give way on a narrow terminal. */
static const enum column expendable[] = {PEERS, STATE, LEASED, DEAD, FILL, IN, OUT, OLDEST};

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

void draw(struct screen *screen, const char *style, const char *format, ...)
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

struct screen measure_screen(int widest_name)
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
    screen.name_width = widest_name;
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

/* A name that is cut keeps its end, where related names differ. */
const char *shown_name(const struct screen *screen, const char *name, const char **mark)
{
    int excess = (int)strlen(name) - screen->name_width;

    *mark = excess > 0 ? "~" : "";
    return excess > 0 ? name + excess + 1 : name;
}

void draw_row(struct screen *screen, const char *style, const char *name,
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

struct short_text fill_bar(uint64_t messages, uint64_t capacity, uint64_t bytes, uint64_t memory)
{
    struct short_text bar = {"[..........]"};
    uint64_t cells = MAX(howmany(messages * BAR_CELLS, MAX(capacity, 1)),
                         howmany(bytes * BAR_CELLS, MAX(memory, 1)));

    memset(bar.text + 1, '#', MIN(cells, BAR_CELLS));
    return bar;
}

struct short_text count_text(uint64_t count, enum column column)
{
    struct short_text out = number_text(count);

    if ((int)strlen(out.text) > columns[column].width)
        snprintf(out.text, sizeof out.text, "%" PRIu64 "%c",
                 count / (count < 1000000 ? 1000 : 1000000), count < 1000000 ? 'k' : 'M');
    return out;
}

struct short_text rate_text(uint64_t before, uint64_t after, int64_t elapsed_ns)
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

void start_row(struct short_text cells[COLUMNS], const char *state)
{
    for (int i = 0; i < COLUMNS; i++)
        cells[i] = (struct short_text){"-"};
    snprintf(cells[STATE].text, CELL_MAX, "%s", state);
}

void draw_titles(struct screen *screen, bool for_streams)
{
    struct short_text titles[COLUMNS];

    for (int i = 0; i < COLUMNS; i++) {
        const char *special = for_streams ? columns[i].stream_title : NULL;

        snprintf(titles[i].text, CELL_MAX, "%s", special != NULL ? special : columns[i].title);
    }
    draw_row(screen, BOLD, for_streams ? "STREAM" : "NAME", titles);
}
