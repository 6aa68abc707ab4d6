/* What editors and spreadsheets add to a list of lines when they save it. */
#include "os/saved_list.h"

struct span saved_line_clean(struct span line)
{
    if (has_byte_order_mark(line))
        line = (struct span){line.data + 3, line.size - 3};
    while (line.size > 0 && line.data[line.size - 1] == '\r')
        line.size--;
    for (size_t i = 0; i < line.size; i++)
        if (line.data[i] != ' ' && line.data[i] != '\t')
            return line;
    return (struct span){line.data, 0};
}

bool saved_list_is_utf16(struct span start)
{
    if (start.size < 4 || !memchr(start.data, '\0', start.size))
        return false;
    if (memcmp(start.data, "\xff\xfe", 2) == 0 || memcmp(start.data, "\xfe\xff", 2) == 0)
        return true;
    /* With no mark, the first newline gives it away: it is half of a character. */
    const char *newline = memchr(start.data, '\n', start.size);
    size_t at = newline ? (size_t)(newline - start.data) : 0;
    return at >= 2 && (at ^ 1) < start.size && start.data[at ^ 1] == '\0' &&
           start.data[(at ^ 1) - 2] == '\0';
}
