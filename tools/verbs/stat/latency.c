/* A channel's histograms of time in the queue and time to ack, as text, JSON and metrics. */
#include <stdio.h>

#include "common/json.h"
#include "common/messages.h"
#include "verbs/stat/stat.h"

enum {
    LAST_BUCKET = SHMQ_LATENCY_BUCKETS - 1, /* it has no upper bound */
};

static int64_t bound_ns(int bucket)
{
    return (int64_t)1000 << bucket;
}

static uint64_t count_all(const shmq_latency *latency)
{
    uint64_t count = 0;

    for (int bucket = 0; bucket <= LAST_BUCKET; bucket++)
        count += latency->counts[bucket];
    return count;
}

/* The bucket by whose end this share of the messages is in. */
static int bucket_of(const shmq_latency *latency, double share)
{
    double wanted = share * (double)count_all(latency);
    int bucket = 0;

    for (uint64_t seen = latency->counts[0]; bucket < LAST_BUCKET && (double)seen < wanted;)
        seen += latency->counts[++bucket];
    return bucket;
}

static void print_share(const shmq_latency *latency, const char *words, double share)
{
    int bucket = bucket_of(latency, share);
    int64_t ns = bound_ns(bucket - (bucket == LAST_BUCKET));

    printf("%s %s ", words, bucket < LAST_BUCKET ? "within" : "over");
    if (ns < SHMQ_MS(1))
        printf("%dus", (int)(ns / 1000));
    else
        fputs(time_text(ns).text, stdout);
}

void print_latency(const char *label, const shmq_latency *latency)
{
    if (count_all(latency) == 0)
        return;
    fputs(label, stdout);
    print_share(latency, "half", 0.5);
    print_share(latency, ", 99%", 0.99);
    print_share(latency, ", all", 1);
    putchar('\n');
}

json_t *latency_json(const shmq_latency *latency)
{
    json_t *object = must(json_object());
    json_t *buckets = must(json_array());

    for (int bucket = 0; bucket <= LAST_BUCKET; bucket++) {
        if (latency->counts[bucket] == 0)
            continue;
        json_t *entry = must(json_object());
        if (bucket < LAST_BUCKET)
            put_seconds(entry, "up_to_seconds", bound_ns(bucket));
        else
            put(entry, "up_to_seconds", json_null());
        put_count(entry, "count", latency->counts[bucket]);
        json_array_append_new(buckets, entry);
    }
    put_count(object, "count", count_all(latency));
    put(object, "sum_seconds", json_real((double)latency->sum_us / 1e6));
    put(object, "buckets", buckets);
    return object;
}

static void print_histogram(const char *metric, const char *name, const shmq_latency *latency)
{
    unsigned long long seen = 0;

    for (int bucket = 0; bucket <= LAST_BUCKET; bucket++) {
        char bound[32] = "+Inf";

        if (bucket < LAST_BUCKET)
            snprintf(bound, sizeof bound, "%.10g", (double)bound_ns(bucket) / 1e9);
        seen += latency->counts[bucket];
        printf("shmq_%s_bucket{channel=\"%s\",le=\"%s\"} %llu\n", metric, name, bound, seen);
    }
    printf("shmq_%s_sum{channel=\"%s\"} %.15g\n", metric, name, (double)latency->sum_us / 1e6);
    printf("shmq_%s_count{channel=\"%s\"} %llu\n", metric, name, seen);
}

void print_latency_metrics(const struct survey *survey)
{
    for (int of_acks = 0; of_acks < 2; of_acks++) {
        const char *metric = of_acks ? "ack_time_seconds" : "queue_time_seconds";
        const char *help =
            of_acks ? "From a delivery to its ack" : "From a send to its first delivery";

        for (size_t i = 0; i < survey->count; i++) {
            const shmq_status *s = survey->channels[i].status;

            if (s == NULL)
                continue;
            if (help != NULL)
                printf("# HELP shmq_%s %s, estimated from a sample.\n# TYPE shmq_%s histogram\n",
                       metric, help, metric);
            help = NULL;
            print_histogram(metric, survey->channels[i].name,
                            of_acks ? &s->ack_time : &s->queue_time);
        }
    }
}
