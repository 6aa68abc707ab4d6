/* The table that shmq-stat --watch draws, fitted to the terminal. */
#ifndef TOOLS_SCREEN_H
#define TOOLS_SCREEN_H

#include <stdbool.h>

#include "common/messages.h"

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

struct screen {
    bool terminal, colour;
    int width, lines_left, left_out;
    int name_width;
    bool hidden[COLUMNS];
};

/* For one frame, whose longest name has this width. */
struct screen measure_screen(int widest_name);

/* One line, escaped and cut to fit. If there is no line left, it is counted as left out. */
__attribute__((format(printf, 3, 4))) void draw(struct screen *screen, const char *style,
                                                const char *format, ...);

void draw_titles(struct screen *screen, bool for_streams);
void draw_row(struct screen *screen, const char *style, const char *name,
              const struct short_text cells[COLUMNS]);

/* The part of a name that is shown after *mark. */
const char *shown_name(const struct screen *screen, const char *name, const char **mark);

/* Set the state, and leave the other cells blank. */
void start_row(struct short_text cells[COLUMNS], const char *state);

/* Of capacity or of memory, whichever is nearer to blocking the writers. */
struct short_text fill_bar(uint64_t messages, uint64_t capacity, uint64_t bytes, uint64_t memory);

/* Exact if it fits its column, and otherwise in thousands or millions. */
struct short_text count_text(uint64_t count, enum column column);

struct short_text rate_text(uint64_t before, uint64_t after, int64_t elapsed_ns);

#endif
