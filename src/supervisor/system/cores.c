/* How many processes can usefully run at once. */
#include "os/minmax.h"
#include "supervisor/system/fd.h"

#include <limits.h>
#include <sched.h>
#include <shmq/pipeline.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define CGROUPS "/sys/fs/cgroup"

/* In cores, rounded up. "max" and -1 are no limit. */
static long quota_of(const char *group, bool is_unified)
{
    char quota[64], period[64], *rest = period;
    if (is_unified
            ? !file_read_text(quota, sizeof quota, CGROUPS "%s/cpu.max", group)
            : !file_read_text(quota, sizeof quota, CGROUPS "/cpu%s/cpu.cfs_quota_us", group) ||
                  !file_read_text(period, sizeof period, CGROUPS "/cpu%s/cpu.cfs_period_us", group))
        return LONG_MAX;
    long quota_us = strtol(quota, is_unified ? &rest : NULL, 10);
    long period_us = strtol(rest, NULL, 10);
    return quota_us > 0 && period_us > 0 ? (quota_us - 1) / period_us + 1 : LONG_MAX;
}

/* Every ancestor's quota binds too. In a container, only the root of the path may be there. */
static long least_quota(char *group, bool is_unified)
{
    long least = quota_of(group, is_unified);
    for (char *slash; (slash = strrchr(group, '/'));) {
        *slash = '\0';
        long quota = quota_of(group, is_unified);
        least = MIN(least, quota);
    }
    return least;
}

static bool lists_cpu(char *controllers)
{
    while (controllers)
        if (strcmp(strsep(&controllers, ","), "cpu") == 0)
            return true;
    return false;
}

uint32_t shmq_pipeline_cores(void)
{
    cpu_set_t allowed;
    long cores = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                     ? CPU_COUNT(&allowed)
                     : sysconf(_SC_NPROCESSORS_ONLN);
    char text[2 * PATH_MAX];
    file_read_text(text, sizeof text, "/proc/self/cgroup");
    for (char *lines = text; lines;) {
        char *group = strsep(&lines, "\n"); /* NUMBER:CONTROLLERS:PATH */
        strsep(&group, ":");
        char *controllers = strsep(&group, ":");
        bool is_unified = group && !*controllers;
        long quota = is_unified || (group && lists_cpu(controllers))
                         ? least_quota(group, is_unified)
                         : LONG_MAX;
        cores = MIN(cores, quota);
    }
    return MIN(MAX(cores, 1), SHMQ_WORKERS_MAX);
}
