/*
 * Why shmq has its own condition variable. A process-shared pthread_cond_t counts its waiters, and
 * one that is killed is never counted out. On glibc 2.36 a later signal waits for it for ever, with
 * or without a robust mutex. This says what happens on your libc.
 */
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
    pthread_mutex_t mutex;
    pthread_cond_t cond;
    int waiters;
} * shared;

static void set_up(void)
{
    shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (shared == MAP_FAILED)
        err(1, "mmap");

    pthread_mutexattr_t mutex;
    pthread_mutexattr_init(&mutex);
    pthread_mutexattr_setpshared(&mutex, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&mutex, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&shared->mutex, &mutex);

    pthread_condattr_t cond;
    pthread_condattr_init(&cond);
    pthread_condattr_setpshared(&cond, PTHREAD_PROCESS_SHARED);
    pthread_cond_init(&shared->cond, &cond);
}

static pid_t fork_or_exit(void)
{
    pid_t pid = fork();
    if (pid < 0)
        err(1, "fork");
    return pid;
}

/* Returns once the child is waiting, and so has let go of the mutex. */
static pid_t start_waiter(void)
{
    int before = shared->waiters;
    pid_t pid = fork_or_exit();
    if (pid == 0) {
        pthread_mutex_lock(&shared->mutex);
        shared->waiters++;
        for (;;)
            pthread_cond_wait(&shared->cond, &shared->mutex);
    }
    for (int seen = before; seen == before; usleep(50000)) {
        pthread_mutex_lock(&shared->mutex);
        seen = shared->waiters;
        pthread_mutex_unlock(&shared->mutex);
    }
    return pid;
}

static void kill_and_reap(pid_t pid)
{
    kill(pid, SIGKILL);
    waitpid(pid, NULL, 0);
}

int main(void)
{
    set_up();
    kill_and_reap(start_waiter());
    pthread_cond_signal(&shared->cond); /* spent on the dead waiter */
    pid_t waiter = start_waiter();

    pid_t signaller = fork_or_exit();
    if (signaller == 0) {
        alarm(1);
        pthread_cond_signal(&shared->cond);
        _exit(0);
    }
    int status = 0;
    waitpid(signaller, &status, 0);
    kill_and_reap(waiter);
    puts(WIFSIGNALED(status) ? "pthread_cond_signal hung after a waiter was killed"
                             : "pthread_cond_signal returned on this libc");
    return 0;
}
