/* Numbers, sizes, times and rates as people type them. Each sets *out only if it returns true. */
#ifndef TOOLS_VALUES_H
#define TOOLS_VALUES_H

#include <stdbool.h>
#include <stdint.h>

bool parse_number(const char *text, uint64_t *out);   /* decimal, below 2^63 */
bool parse_size(const char *text, uint64_t *out);     /* 4096, 64k, 1.5M, 1MiB: powers of 1024 */
bool parse_time(const char *text, int64_t *out_ns);   /* 250ms, 5s, 2m, 1h; 0.5 is seconds */
bool parse_rate(const char *text, double *out_per_s); /* 10/s, 30/m, 5/10s; 10 is a second */

#endif
