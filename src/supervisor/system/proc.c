/* What /proc says of processes. */
#include "supervisor/system/proc.h"

#include "os/minmax.h"
#include "supervisor/system/fd.h"

#include <dirent.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define ENVIRONMENT_MAX_BYTES ((size_t)2 << 20)

struct proc_state proc_state_of(pid_t pid)
{
    struct proc_state state = {.is_zombie = true};
    char text[128];
    file_read_text(text, sizeof text, "/proc/%d/stat", pid);
    const char *name = strchr(text, '('), *field = strrchr(text, ')');
    if (!name || !field || !field[1])
        return state;
    snprintf(state.name, sizeof state.name, "%.*s", (int)(field - name - 1), name + 1);
    state.is_zombie = strchr("ZX", field[2]);
    return state;
}

/* kill() also finds zombies, which stay for as long as init leaves them, so /proc has the say. */
pid_t proc_find_in_group(pid_t group)
{
    DIR *all = kill(-group, 0) == 0 ? opendir("/proc") : NULL;
    if (!all)
        return 0;
    pid_t found = 0;
    for (const struct dirent *entry; !found && (entry = readdir(all));) {
        pid_t pid = strtol(entry->d_name, NULL, 10);
        if (pid > 0 && getpgid(pid) == group && kill(pid, 0) == 0 && !proc_state_of(pid).is_zombie)
            found = pid;
    }
    closedir(all);
    return found;
}

/* In one read, since an exec between two would cut it short. */
enum proc_lookup proc_variable(pid_t pid, const char *name, char *value, size_t size)
{
    char path[32], *text = malloc(ENVIRONMENT_MAX_BYTES + 1);
    snprintf(path, sizeof path, "/proc/%d/environ", pid);
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    ssize_t got = text && fd >= 0 ? read(fd, text, ENVIRONMENT_MAX_BYTES) : -1;
    fd_close(&fd);

    enum proc_lookup result = got > 0 ? PROC_NOT_SET : PROC_NO_ENVIRONMENT;
    size_t length = strlen(name);
    if (got > 0)
        text[got] = '\0';
    for (ssize_t at = 0; at < got && result != PROC_FOUND; at += strlen(text + at) + 1) {
        if (strncmp(text + at, name, length) == 0 && text[at + length] == '=') {
            snprintf(value, size, "%s", text + at + length + 1);
            result = PROC_FOUND;
        }
    }
    free(text);
    return result;
}

/* By the link's text, since stat() would wait for a file on a server that has gone. */
ino_t proc_pipe_of(pid_t pid, int fd)
{
    static const char prefix[] = "pipe:[";
    char path[48], link[48] = "";
    snprintf(path, sizeof path, "/proc/%d/fd/%d", pid, fd);
    if (readlink(path, link, sizeof link - 1) < 0 || strncmp(link, prefix, strlen(prefix)) != 0)
        return 0;
    return strtoull(link + strlen(prefix), NULL, 10);
}

unsigned proc_descriptors_end(void)
{
    DIR *all = opendir("/proc/thread-self/fd");
    if (!all)
        return 0;
    unsigned end = 0;
    for (const struct dirent *entry; (entry = readdir(all));) {
        unsigned fd = strtoul(entry->d_name, NULL, 10);
        end = MAX(end, fd + 1);
    }
    closedir(all);
    return end;
}

/* The path is missing, as it should be, if /proc belongs to another PID namespace. */
int proc_open_children(void)
{
    char path[64];
    snprintf(path, sizeof path, "/proc/self/task/%d/children", getpid());
    return open(path, O_RDONLY | O_CLOEXEC);
}

bool proc_list_children(int fd, struct bytes *pids)
{
    char text[4096];
    pid_t pid = 0;
    ssize_t got;
    pids->size = 0;
    for (off_t offset = 0; (got = pread(fd, text, sizeof text, offset)) > 0; offset += got) {
        for (ssize_t i = 0; i < got; i++) {
            if (text[i] == ' ' && !bytes_append(pids, &pid, sizeof pid))
                return false;
            pid = text[i] == ' ' ? 0 : 10 * pid + (text[i] - '0');
        }
    }
    return got == 0;
}
