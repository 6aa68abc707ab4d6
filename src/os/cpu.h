/* What differs between processors: spinning, prefetching and fences. */
#ifndef SHMQ_OS_CPU_H
#define SHMQ_OS_CPU_H

#include "os/minmax.h" /* for whatever is loaded with the shorthands below */

#include <stdatomic.h>

#define CACHE_LINE  64
#define likely(x)   __builtin_expect(!!(x), 1)
#define unlikely(x) __builtin_expect(!!(x), 0)

/* For the steps of a send or a receive, where a call and its spills are a tenth of the cost. */
#define HOT_INLINE static inline __attribute__((always_inline))

/* Shorthands for shared fields that a lock orders, or whose value is only a hint. */
#define load_relaxed(field)         atomic_load_explicit(field, memory_order_relaxed)
#define store_relaxed(field, value) atomic_store_explicit(field, value, memory_order_relaxed)

/* A release store also keeps its place after all earlier stores when the process dies. */
#define load_acquire(field)         atomic_load_explicit(field, memory_order_acquire)
#define store_release(field, value) atomic_store_explicit(field, value, memory_order_release)

static inline void cpu_relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("isb");
#endif
}

static inline void cpu_prefetch_for_write(const void *line)
{
#if defined(__x86_64__)
    __asm__("prefetchw %0" : : "m"(*(const char *)line));
#else
    __builtin_prefetch(line, 1);
#endif
}

/*
 * Write a byte's own value back, to have its cache line leave the last writer's core altogether.
 * If that core kept a copy, its next store there would have to stop and ask ours to give the line
 * up, and on AMD processors no prefetch does that ahead of time. Others may be reading the byte,
 * and cannot tell.
 */
__attribute__((no_sanitize("thread"))) static inline void cpu_take_line(unsigned char *line)
{
    __atomic_store_n(line, __atomic_load_n(line, __ATOMIC_RELAXED), __ATOMIC_RELAXED);
}

/* Orders earlier stores before later loads. */
static inline void cpu_fence(void)
{
#if defined(__SANITIZE_THREAD__)
    static _Atomic int sink; /* GCC's ThreadSanitizer refuses fences */
    atomic_fetch_add_explicit(&sink, 0,
                              memory_order_relaxed); /* so that it orders nothing for it */
#else
    atomic_thread_fence(memory_order_seq_cst);
#endif
}

/* Orders earlier loads before later ones. */
static inline void cpu_fence_loads(void)
{
#if !defined(__SANITIZE_THREAD__)
    atomic_thread_fence(memory_order_acquire);
#endif
}

/* A cpu_fence() straight after an atomic read-modify-write, which on x86 has already done it. */
static inline void cpu_fence_after_rmw(void)
{
#if defined(__x86_64__)
    atomic_signal_fence(memory_order_seq_cst);
#else
    cpu_fence();
#endif
}

#endif
