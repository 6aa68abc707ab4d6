/* What editors and spreadsheets add to a list of lines when they save it. */
#ifndef SHMQ_OS_SAVED_LIST_H
#define SHMQ_OS_SAVED_LIST_H

#include "os/bytes.h"

static inline bool has_byte_order_mark(struct span line)
{
    return line.size >= 3 && memcmp(line.data, "\xef\xbb\xbf", 3) == 0;
}

/* The line without a UTF-8 byte-order mark before it or carriage returns after it. Empty if it is
 * blank. */
struct span saved_line_clean(struct span line);

/* Whether a file that starts so is UTF-16, with or without a byte-order mark. */
bool saved_list_is_utf16(struct span start);

#endif
