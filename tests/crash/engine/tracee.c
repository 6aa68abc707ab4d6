/* The ptrace calls, and all that is particular to x86-64. */
#include "crash/engine/tracee.h"

#include "support/fixture.h"

#include <errno.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/user.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    BREAKPOINT_OPCODE = 0xcc,
    SYSCALL_OPCODE = 0x050f,
};

extern const char lone_syscall[] __attribute__((visibility("hidden")));
__asm__(".pushsection .text\nlone_syscall: syscall\n.popsection");

static void request(enum __ptrace_request what, const struct tracee *t, uintptr_t address,
                    uintptr_t data)
{
    assert_return_code(ptrace(what, t->pid, address, data), errno);
}

static int await(const struct tracee *t)
{
    int status;
    assert_int_equal(waitpid(t->pid, &status, WUNTRACED), t->pid);
    return status;
}

/* Let it go until it next halts, and return the signal that halted it, or 0 if it exited. */
static int proceed(const struct tracee *t, enum __ptrace_request how)
{
    for (;;) {
        request(how, t, 0, 0);
        int status = await(t);
        if (!WIFSTOPPED(status)) {
            assert_int_equal(status, 0);
            return 0;
        }
        if (WSTOPSIG(status) != CUE_SIGNAL)
            return WSTOPSIG(status);
        if (t->cue)
            t->cue();
    }
}

static struct user_regs_struct registers(const struct tracee *t)
{
    struct user_regs_struct regs;
    request(PTRACE_GETREGS, t, 0, (uintptr_t)&regs);
    return regs;
}

bool tracing_is_allowed(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(ptrace(PTRACE_TRACEME, 0, 0, 0) != 0);
    return await(&(struct tracee){.pid = child}) == 0;
}

void tracee_submit(void)
{
    assert_return_code(ptrace(PTRACE_TRACEME, 0, 0, 0), errno);
    raise(SIGSTOP);
}

void tracee_adopt(const struct tracee *t)
{
    assert_true(WIFSTOPPED(await(t)));
    request(PTRACE_SETOPTIONS, t, 0, PTRACE_O_EXITKILL);
}

struct place tracee_place(const struct tracee *t)
{
    struct user_regs_struct regs = registers(t);
    return (struct place){regs.rip, regs.rsp};
}

uint64_t tracee_peek(const struct tracee *t, uintptr_t address)
{
    errno = 0;
    long word = ptrace(PTRACE_PEEKDATA, t->pid, address, 0);
    assert_int_equal(errno, 0);
    return (uint64_t)word;
}

bool tracee_is_at_syscall(const struct tracee *t, uintptr_t pc)
{
    return (uint16_t)tracee_peek(t, pc) == SYSCALL_OPCODE;
}

/* Let it go as proceed() does, with a breakpoint at pc. After SIGTRAP it is about to run pc. */
static int proceed_to(const struct tracee *t, uintptr_t pc)
{
    uint64_t code = tracee_peek(t, pc);
    request(PTRACE_POKETEXT, t, pc, (code & ~(uint64_t)UINT8_MAX) | BREAKPOINT_OPCODE);
    int signal = proceed(t, PTRACE_CONT);
    if (signal)
        request(PTRACE_POKETEXT, t, pc, code);
    if (signal == SIGTRAP)
        request(PTRACE_POKEUSER, t, offsetof(struct user, regs.rip), pc);
    return signal;
}

/* It is any prefixes and then one byte, from 0xa4 to 0xaf. No prefix is in that range. */
static uintptr_t end_of_string_instruction(const struct tracee *t, uintptr_t pc)
{
    while ((tracee_peek(t, pc) & 0xf0) != 0xa0)
        pc++;
    return pc + 1;
}

uintptr_t tracee_step(const struct tracee *t, uintptr_t pc)
{
    int signal = proceed(t, PTRACE_SINGLESTEP);
    if (signal == SIGTRAP && tracee_place(t).pc == pc) /* a step is one round of a repeated one */
        signal = proceed_to(t, end_of_string_instruction(t, pc));
    if (signal == SIGTRAP)
        return 0;

    siginfo_t fault;
    assert_int_equal(signal, SIGSEGV);
    request(PTRACE_GETSIGINFO, t, 0, (uintptr_t)&fault);
    assert_non_null(fault.si_addr);
    return (uintptr_t)fault.si_addr;
}

bool tracee_run_to(const struct tracee *t, uintptr_t pc, unsigned nth)
{
    for (;;) {
        int signal = proceed_to(t, pc);
        if (!signal)
            return false;
        if (signal != SIGTRAP)
            fail_msg("the victim got signal %d", signal);
        if (--nth == 0)
            return true;
        assert_int_equal(tracee_step(t, pc), 0);
    }
}

void tracee_protect(const struct tracee *t, uintptr_t from, uintptr_t to, int protection)
{
    struct user_regs_struct saved = registers(t);
    struct user_regs_struct call = saved;
    call.rip = (uintptr_t)lone_syscall;
    call.orig_rax = UINT64_MAX; /* not in a system call, so there is none to restart */
    call.rax = SYS_mprotect;
    call.rdi = from;
    call.rsi = to - from;
    call.rdx = (unsigned)protection;
    request(PTRACE_SETREGS, t, 0, (uintptr_t)&call);
    assert_int_equal(proceed(t, PTRACE_SINGLESTEP), SIGTRAP);
    assert_int_equal(registers(t).rax, 0);
    request(PTRACE_SETREGS, t, 0, (uintptr_t)&saved);
}

void tracee_leave_stopped(const struct tracee *t)
{
    request(PTRACE_DETACH, t, 0, SIGSTOP);
    assert_true(WIFSTOPPED(await(t)));
}
