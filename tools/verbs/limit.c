/* shmq-limit: runs a command once a semaphore has slots for it, or a bucket has tokens. */
#include <errno.h>
#include <inttypes.h>
#include <shmq/limit.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/messages.h"
#include "common/settings.h"
#include "common/signals.h"
#include "verbs/verbs.h"

/* As a shell has them. */
enum {
    EXIT_CANNOT_RUN = 126,
    EXIT_NOT_FOUND = 127,
};

static shmq_limiter_config config = SHMQ_LIMITER_CONFIG_INIT;
static uint64_t weight = 1;
static uint64_t max_participants;
static bool containers;
static int64_t timeout_ns = SHMQ_FOREVER;

/* What the command is to inherit, as if nothing stood between it and our caller. */
static sigset_t ignored_signals, blocked_signals;

static void remember_signals(void)
{
    struct sigaction action;

    sigprocmask(SIG_BLOCK, NULL, &blocked_signals);
    for (int number = 1; number < NSIG; number++)
        if (sigaction(number, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
            sigaddset(&ignored_signals, number);
}

static void restore_signals(void)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, sigismember(&ignored_signals, number) == 1 ? SIG_IGN : SIG_DFL);
    sigprocmask(SIG_SETMASK, &blocked_signals, NULL);
}

/* Returns only if it fails, with the exit code. */
static int become(char **command)
{
    restore_signals();
    execvp(command[0], command);

    int error = errno;
    report("cannot run \"%s\": %s", command[0], strerror(error));
    return error == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN;
}

static int pass_signals_until_exit(pid_t child, const sigset_t *awaited)
{
    int status = 0;
    siginfo_t info;

    while (waitpid(child, &status, WNOHANG) == 0) {
        int number = sigwaitinfo(awaited, &info);

        /* A terminal's ^C and ^\ go to the whole process group, so the command has had its own. */
        if (number > 0 && number != SIGCHLD && (info.si_code != SI_KERNEL || number == SIGHUP))
            kill(child, number);
    }
    return WIFSIGNALED(status) ? EXIT_SIGNAL + WTERMSIG(status) : WEXITSTATUS(status);
}

/* This process holds the slots, so it outlives the command, and takes it along if it is killed. */
static int run_as_child(char **command, const sigset_t *awaited)
{
    pid_t parent = getpid();

    signal(SIGCHLD, SIG_DFL); /* were it ignored, the exit code would be lost */

    pid_t child = fork();
    if (child < 0) {
        report("cannot start \"%s\": %s", command[0], strerror(errno));
        return EXIT_FAILURE;
    }
    if (child > 0)
        return pass_signals_until_exit(child, awaited);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    _exit(getppid() == parent ? become(command) : EXIT_FAILURE);
}

static int run_command(shmq_limiter *limiter, char **command)
{
    static const int numbers[] = {SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2};
    sigset_t awaited;

    sigemptyset(&awaited);
    for (size_t i = 0; i < sizeof numbers / sizeof numbers[0]; i++)
        sigaddset(&awaited, numbers[i]);
    sigprocmask(SIG_BLOCK, &awaited, NULL);

    bool holds = shmq_limiter_settings(limiter)->slots != 0;
    int status = stop_signal() != 0 ? EXIT_SIGNAL + stop_signal()
                 : holds            ? run_as_child(command, &awaited)
                                    : EXIT_SUCCESS;
    shmq_limiter_close(limiter);
    return holds || status != EXIT_SUCCESS ? status : become(command);
}

/* Two spellings of one rate, such as 0.1/s and 6/m, may differ in the last bit. */
static bool same_rate(double a, double b)
{
    return a <= b * (1 + 1e-9) && b <= a * (1 + 1e-9);
}

static int check_settings(const char *name, const shmq_limiter_config *has)
{
    if ((!option_given("slots") || has->slots == config.slots) &&
        (!option_given("rate") || same_rate(has->rate, config.rate)) &&
        (!option_given("burst") || has->burst == config.burst))
        return EXIT_SUCCESS;
    if (has->slots != 0)
        report("cannot use \"%s\" as asked: it was made with --slots %" PRIu64, name, has->slots);
    else
        report("cannot use \"%s\" as asked: it was made with --rate %g/s --burst %" PRIu64, name,
               has->rate, has->burst);
    hint("settings are fixed at creation; \"shmq-rm --kind limiter %s\" makes way for new ones",
         name);
    return EXIT_FAILURE;
}

static int fail(int rc, const char *name)
{
    int status = exit_code_for(rc, NULL);

    if (rc == SHMQ_ENOENT)
        hint("--slots or --rate makes it");
    else if (rc == SHMQ_ETIMEDOUT || rc == SHMQ_EBUSY)
        hint("\"shmq-stat --kind limiter %s\" lists the processes on it", name);
    else if (rc == SHMQ_ECORRUPT || rc == SHMQ_EVERSION)
        hint("\"shmq-rm --kind limiter --force %s\" removes it", name);
    return status;
}

static const struct verb_option creation_options[] = {
    {"mode", "OCTAL", "file permissions, whatever the umask (0600)", set_mode,
     .target = &config.mode},
    {"group", "GROUP", "the group that --mode speaks of (your own)", set_group,
     .target = &config.group},
    {"containers", NULL, "let processes of different PID namespaces share it", set_flag,
     .target = &containers},
    {"max-participants", "N", "how many commands may run or wait at once (1024)", set_number,
     &max_participants, .min = 1, .max = 4096},
    {0},
};

static int check_usage(const struct operands *operands, bool creates)
{
    const char *setting = first_option_given(creation_options);

    if (operands->before_dashes > 1 && operands->before_dashes < operands->count)
        return usage_error("unexpected argument \"%s\"", operands->values[1]);
    if (refuse_together((const char *[]){"slots", "rate", NULL}) != EXIT_SUCCESS)
        return EXIT_USAGE;
    if (option_given("burst") && !option_given("rate"))
        return usage_error("--burst needs --rate");
    if (setting != NULL && !creates)
        return usage_error("--%s is a setting for a new limiter, so it needs --slots or --rate",
                           setting);
    if (option_given("slots") && weight > config.slots)
        return usage_error("--weight %" PRIu64 " is over --slots %" PRIu64, weight, config.slots);
    if (option_given("burst") && weight > config.burst)
        return usage_error("--weight %" PRIu64 " is over --burst %" PRIu64, weight, config.burst);
    return EXIT_SUCCESS;
}

static int run_limit(const struct operands *operands)
{
    const char *name = operands->values[0];
    bool creates = option_given("slots") || option_given("rate");
    shmq_limiter_options opening = {sizeof opening, .create = creates ? &config : NULL};
    shmq_limiter *limiter;

    if (check_usage(operands, creates) != EXIT_SUCCESS)
        return EXIT_USAGE;
    config.flags = containers ? SHMQ_CONTAINERS : 0;
    config.max_participants = (uint32_t)max_participants;
    remember_signals();
    opening.cancel = catch_stop_signals();

    opening.lock_wait_ns = lock_wait_for(timeout_ns);
    int64_t began_ns = clock_now_ns();
    int rc = shmq_limiter_open(name, &opening, &limiter);
    if (rc != SHMQ_OK)
        return fail(rc, name);

    int status = check_settings(name, shmq_limiter_settings(limiter));
    if (status == EXIT_SUCCESS)
        status =
            fail(shmq_limiter_acquire(limiter, weight, time_left_ns(timeout_ns, began_ns)), name);
    if (status == EXIT_SUCCESS)
        return run_command(limiter, operands->values + 1);
    shmq_limiter_close(limiter);
    return status;
}

static const struct verb_option options[] = {
    {"slots", "N", "a semaphore: at most this much weight runs at once", set_number, &config.slots,
     .min = 1},
    {"rate", "N/s", "a token bucket: at most this much weight starts a second (or /m, /h)",
     set_rate, .target = &config.rate},
    {"burst", "N", "how many tokens the bucket saves up (1)", set_number, &config.burst, .min = 1},
    {"weight", "N", "how many slots or tokens this command takes (1)", set_number, &weight,
     .min = 1},
    {"timeout", "TIME", "give up, with exit code 3 and nothing run, after waiting this long",
     set_time, .target = &timeout_ns},
    {0},
};

const struct verb limit_verb = {
    .name = "limit",
    .summary = "run a command under a limit that processes share",
    .usage = "LIMITER --slots N -- COMMAND [ARGUMENT...]\n"
             "LIMITER --rate N/s -- COMMAND [ARGUMENT...]",
    .description =
        "Wait for a turn, run COMMAND, and exit with its code. Turns go in order of arrival. The "
        "first use of LIMITER makes it; later ones give the same limit, or none. shmq-stat "
        "shows it, and shmq-rm removes it.\n"
        "Slots come back however COMMAND ends. Signals are passed on to it, and it is killed if "
        "shmq-limit is.",
    .example = "shmq-limit builds --slots 4 --weight 2 -- make -j2\n"
               "shmq-limit api --rate 30/m --burst 5 -- ./fetch-page 17",
    .groups = {{NULL, options}, {"Settings for a new limiter", creation_options}},
    .min_operands = 2,
    .max_operands = ANY_NUMBER,
    .run = run_limit,
};
