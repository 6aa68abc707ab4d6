/* Start, place and time a trial's processes. */
#include "process.h"

#include "trial.h"

#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

void sleep_ns(int64_t duration_ns)
{
    struct timespec left = clock_timespec(duration_ns);
    while (duration_ns > 0 && nanosleep(&left, &left) != 0 && errno == EINTR)
        continue;
}

void spin_ns(int64_t duration_ns)
{
    for (int64_t end_ns = clock_now_ns() + duration_ns; clock_now_ns() < end_ns;)
        continue;
}

int64_t process_cpu_ns(pid_t pid)
{
    clockid_t clock;
    struct timespec used;
    errno = clock_getcpuclockid(pid, &clock);
    require(errno == 0, "find a process's CPU clock");
    require(clock_gettime(clock, &used) == 0, "read a process's CPU clock");
    return used.tv_sec * NS_PER_S + used.tv_nsec;
}

static void *map_memory(size_t size, int sharing)
{
    void *memory =
        mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
    require(memory != MAP_FAILED, "allocate memory");
    return memory;
}

void *shared_memory(size_t size)
{
    return map_memory(size, MAP_SHARED);
}

void *private_memory(size_t size)
{
    return map_memory(size, MAP_PRIVATE);
}

char *format_text(const char *format, ...)
{
    char *text;
    va_list args;
    va_start(args, format);
    int length = vasprintf(&text, format, args);
    va_end(args);
    require(length >= 0, "allocate memory");
    return text;
}

char *beside_program(const char *path)
{
    char program[PATH_MAX];
    require(realpath("/proc/self/exe", program) != NULL, "find this program");
    return format_text("%s/%s", dirname(program), path);
}

const void *module_symbol(const char *module, const char *symbol)
{
    const char *path = beside_program(format_text("../lib/shmq-bench/%s.so", module));
    if (access(path, F_OK) != 0)
        trial_skip("needs a build tree made with %s's headers installed", module);
    void *library = dlopen(path, RTLD_NOW);
    const void *found = library != NULL ? dlsym(library, symbol) : NULL;
    if (found == NULL)
        trial_fail("%s", dlerror());
    return found;
}

void process_follow(pid_t parent)
{
    sigset_t none;
    sigemptyset(&none);
    signal(SIGTERM, SIG_DFL);
    signal(SIGPIPE, SIG_DFL);
    sigprocmask(SIG_SETMASK, &none, NULL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() != parent)
        _exit(1);
}

pid_t process_start(void (*body)(void *argument), void *argument)
{
    pid_t parent = getpid();
    pid_t pid = fork();
    require(pid >= 0, "fork");
    if (pid > 0)
        return pid;
    process_follow(parent);
    body(argument);
    _exit(0);
}

__attribute__((noreturn)) static void fail_for_exit(int status)
{
    if (WIFSIGNALED(status))
        trial_fail("a process died: %s", strsignal(WTERMSIG(status)));
    trial_fail("a process exited with %d", WEXITSTATUS(status));
}

void process_finish(pid_t pid)
{
    int status;
    require(waitpid(pid, &status, 0) == pid, "wait for a process");
    if (status != 0)
        fail_for_exit(status);
}

void process_kill(pid_t pid)
{
    require(kill(pid, SIGKILL) == 0 && waitpid(pid, NULL, 0) == pid, "kill a process");
}

void process_tick(void)
{
    int status;
    if (waitpid(-1, &status, WNOHANG) > 0)
        fail_for_exit(status);
    sleep_ns(MILLISECOND_NS);
}

void process_confine(unsigned first, unsigned count)
{
    cpu_set_t allowed, chosen;
    require(sched_getaffinity(0, sizeof allowed, &allowed) == 0, "list the cores");
    CPU_ZERO(&chosen);
    first %= (unsigned)CPU_COUNT(&allowed);
    for (unsigned core = 0, rank = 0; core < CPU_SETSIZE; core++) {
        if (!CPU_ISSET(core, &allowed))
            continue;
        if (rank >= first && rank < first + count)
            CPU_SET(core, &chosen);
        rank++;
    }
    require(sched_setaffinity(0, sizeof chosen, &chosen) == 0, "choose a core");
}

struct command {
    const char *const *argv;
    int streams[3];
};

static void execute(void *argument)
{
    const struct command *command = argument;
    for (int stream = 0; stream < 3; stream++) {
        int fd = command->streams[stream];
        if (fd < 0)
            fd = open("/dev/null", O_RDWR | O_CLOEXEC);
        require(fd >= 0 && dup2(fd, stream) == stream, "redirect a command");
    }
    execvp(command->argv[0], (char *const *)command->argv);
    if (errno == ENOENT)
        trial_skip("%s is not installed", command->argv[0]);
    trial_fail("cannot run %s: %s", command->argv[0], strerror(errno));
}

pid_t command_start(const char *const argv[], int input, int output)
{
    return process_start(execute, &(struct command){argv, {input, output, STDERR_FILENO}});
}

double command_seconds(const char *const argv[], int input, int output)
{
    int64_t start_ns = clock_now_ns();
    process_finish(command_start(argv, input, output));
    return (double)(clock_now_ns() - start_ns) / SECOND_NS;
}

bool server_start(const char *const argv[], const char *ready_text)
{
    int log = memfd_create("log", MFD_CLOEXEC);
    require(log >= 0, "make a server's log");
    pid_t pid = process_start(execute, &(struct command){argv, {-1, log, log}});
    while (waitpid(pid, NULL, WNOHANG) == 0) {
        char text[16384];
        ssize_t length = pread(log, text, sizeof text, 0);
        if (length > 0 && memmem(text, (size_t)length, ready_text, strlen(ready_text)) != NULL)
            return true;
        sleep_ns(MILLISECOND_NS);
    }
    return false;
}

const char *redis_server_start(void)
{
    const char *path = format_text("%s/redis.sock", trial.folder);
    const char *argv[] = {"redis-server", "--port", "0",     "--unixsocket", path,
                          "--save",       "",       "--dir", trial.folder,   NULL};
    if (!server_start(argv, "to accept connections"))
        trial_fail("redis-server did not start");
    return path;
}
