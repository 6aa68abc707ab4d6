/* Describe the machine that the figures come from. */
#include "results.h"

#include "common/messages.h"

#include <sched.h>
#include <stdio.h>
#include <sys/utsname.h>

/* Null where the kernel gives no model name, as on most ARM machines. */
static json_t *cpu_model(void)
{
    FILE *info = fopen("/proc/cpuinfo", "re");
    if (info == NULL)
        return NULL;
    json_t *found = NULL;
    char line[256], model[128];
    while (found == NULL && fgets(line, sizeof line, info) != NULL)
        if (sscanf(line, "model name : %127[^\n]", model) == 1)
            found = json_string(model);
    fclose(info);
    return found;
}

json_t *describe_machine(void)
{
    struct utsname system;
    uname(&system);
    cpu_set_t cores;
    CPU_ZERO(&cores);
    sched_getaffinity(0, sizeof cores, &cores);
    return must(json_pack("{so? ss si ss}", "cpu", cpu_model(), "architecture", system.machine,
                          "cores", CPU_COUNT(&cores), "kernel", system.release));
}
