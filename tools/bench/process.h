/* Start, place and time a trial's processes. Whatever goes wrong here fails the trial. */
#ifndef BENCH_PROCESS_H
#define BENCH_PROCESS_H

#include "os/clock.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define MILLISECOND_NS NS_PER_MS
#define SECOND_NS      NS_PER_S

/* ---- Time ----------------------------------------------------------------------------------- */

void sleep_ns(int64_t duration_ns);
void spin_ns(int64_t duration_ns);

/* The CPU time that a live process has used, user and system, in all its threads. */
int64_t process_cpu_ns(pid_t pid);

/* ---- Memory and files: all last until the trial ends ---------------------------------------- */

/* Zeroed, page-aligned and already faulted in. Shared memory is shared with later children. */
void *shared_memory(size_t size);
void *private_memory(size_t size);

__attribute__((format(printf, 1, 2))) char *format_text(const char *format, ...);

/* A path relative to the folder that holds this program, such as "shmq". */
char *beside_program(const char *path);

/* A symbol of an optional module: see CMakeLists.txt. Skips the trial if it was not built. */
const void *module_symbol(const char *module, const char *symbol);

/* ---- Processes ------------------------------------------------------------------------------ */

/* Call body(argument) in a child, which exits with 0 when it returns. */
pid_t process_start(void (*body)(void *argument), void *argument);

/* In a new child: end with the parent, and take signals the default way. */
void process_follow(pid_t parent);

/* Wait for a child, which must exit with 0. */
void process_finish(pid_t pid);

/* SIGKILL a child and reap it. */
void process_kill(pid_t pid);

/* Sleep for a moment in a loop that waits for children. Fails the trial if one has ended. */
void process_tick(void);

/* Keep this thread, and its later children, to count of the cores it may now use, from first. */
void process_confine(unsigned first, unsigned count);

/* ---- Commands: argv[0] is looked for in PATH, and the trial is skipped if it is missing ----- */

/* input and output become its stdin and stdout; -1 gives it /dev/null. */
pid_t command_start(const char *const argv[], int input, int output);

/* Run a command, which must exit with 0, and return the seconds it took. */
double command_seconds(const char *const argv[], int input, int output);

/* Start a server and wait until it has printed ready_text. Returns false if it exits first. */
bool server_start(const char *const argv[], const char *ready_text);

/* Start a Redis of the trial's own, which keeps nothing on disk. Returns its Unix socket's path. */
const char *redis_server_start(void);

#endif
