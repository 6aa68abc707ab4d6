/* Public structs that start with struct_size, so that old programs and new libraries agree. */
#ifndef SHMQ_OS_OPTIONS_H
#define SHMQ_OS_OPTIONS_H

#include <stddef.h>

/*
 * Lay the caller's struct, which may be NULL, over the defaults in known[0..size). A shorter one
 * keeps the defaults of newer fields. A longer one is refused if it sets a field unknown here.
 */
int options_import(void *known, size_t size, const void *given);

/* Refuse a struct whose struct_size was never set. Ask before the work that it is to report on. */
int options_check(const void *given);

/* Fill as much of the caller's struct, which may be NULL, as both sides know. */
void options_export(void *given, const void *known, size_t size);

/* Make given[0..given_size) a struct of that size, which holds defaults[0..size) and then zeroes.
 */
int options_fill(void *given, size_t given_size, const void *defaults, size_t size);

#endif
