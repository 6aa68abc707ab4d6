/*
 * The processor itself says which instructions touch shared memory: every shared mapping of the
 * tracee is closed with mprotect(), and opened just enough for an instruction that faults on it.
 */
#include "crash/engine/survey.h"

#include "support/fixture.h"

#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

struct mapping {
    uintptr_t from, to;
    int proper, present; /* protections */
};

struct guard {
    const struct tracee *tracee;
    size_t count;
    struct mapping mappings[64];
};

/* With nothing closed. */
static void find_mappings(struct guard *guard)
{
    char line[512];
    snprintf(line, sizeof line, "/proc/%d/maps", guard->tracee->pid);
    FILE *maps = fopen(line, "re");
    assert_non_null(maps);
    guard->count = 0;
    while (fgets(line, sizeof line, maps)) {
        char *rest; /* "from-to rw-s ..." */
        uintptr_t from = strtoul(line, &rest, 16);
        uintptr_t to = strtoul(rest + 1, &rest, 16);
        int proper = PROT_READ | (rest[2] == 'w' ? PROT_WRITE : 0);
        if (rest[1] != 'r' || rest[4] != 's')
            continue;
        assert_true(guard->count < COUNT_OF(guard->mappings));
        guard->mappings[guard->count++] = (struct mapping){from, to, proper, proper};
    }
    fclose(maps);
}

static void protect(const struct guard *guard, struct mapping *mapping, int protection)
{
    if (mapping->present != protection)
        tracee_protect(guard->tracee, mapping->from, mapping->to, protection);
    mapping->present = protection;
}

static void set_all(struct guard *guard, bool open)
{
    for (struct mapping *m = guard->mappings; m < guard->mappings + guard->count; m++)
        protect(guard, m, open ? m->proper : PROT_NONE);
}

/* Allow a load at the address or, if that already was allowed, a store. */
static enum effect open_further(struct guard *guard, uintptr_t address)
{
    for (struct mapping *m = guard->mappings; m < guard->mappings + guard->count; m++) {
        if (address < m->from || address >= m->to || m->present == m->proper)
            continue;
        protect(guard, m, m->present == PROT_NONE ? PROT_READ : m->proper);
        return m->present == PROT_READ ? EFFECT_READS : EFFECT_CHANGES;
    }
    fail_msg("the victim made a wild access, at %p", (void *)address);
    return EFFECT_NONE;
}

static enum effect step(struct guard *guard, uintptr_t pc)
{
    enum effect effect = EFFECT_NONE;
    if (tracee_is_at_syscall(guard->tracee, pc)) {
        set_all(guard, true);
        assert_int_equal(tracee_step(guard->tracee, pc), 0);
        find_mappings(guard);
        effect = EFFECT_CHANGES;
    } else {
        for (uintptr_t address; (address = tracee_step(guard->tracee, pc));) {
            enum effect needed = open_further(guard, address);
            effect = needed > effect ? needed : effect;
        }
    }
    set_all(guard, false);
    return effect;
}

/* Private memory, but the kernel reads it at death. Returns whether it differs from `seen`. */
static bool robust_list_changed(const struct tracee *t, const struct robust_list_head *head,
                                uint64_t seen[2])
{
    uint64_t first = tracee_peek(t, (uintptr_t)&head->list);
    uint64_t pending = tracee_peek(t, (uintptr_t)&head->list_op_pending);
    bool changed = first != seen[0] || pending != seen[1];
    seen[0] = first;
    seen[1] = pending;
    return changed;
}

void survey_take(struct survey *survey, const struct tracee *t, uintptr_t end_pc)
{
    struct robust_list_head *head;
    size_t head_size;
    uint64_t robust_list[2] = {0};
    assert_int_equal(syscall(SYS_get_robust_list, t->pid, &head, &head_size), 0);
    robust_list_changed(t, head, robust_list);

    struct guard guard = {.tracee = t};
    find_mappings(&guard);
    set_all(&guard, false);
    for (survey->count = 0;;) {
        assert_true(survey->count < SURVEY_MAX);
        struct instruction *next = &survey->instructions[survey->count++];
        *next = (struct instruction){tracee_place(t), EFFECT_NONE};
        if (next->place.pc == end_pc)
            break;
        next->effect = step(&guard, next->place.pc);
        if (robust_list_changed(t, head, robust_list))
            next->effect = EFFECT_CHANGES;
    }
    set_all(&guard, true);
}
