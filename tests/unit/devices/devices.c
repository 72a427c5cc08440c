/* Properties of the allocator, on made-up machines. Check's own assertions are too slow for them.
 */
#include <assert.h>
#include <stdio.h>

#include "sched/devices.h"
#include "suite.h"

#define GRANTS 40
#define NODES_MAX 4

static unsigned seed;

/* Each machine leaves it as it found it. */
static int32_t used[DEVICES_MAX];

static unsigned pick(unsigned choices)
{
    return (unsigned)rand_r(&seed) % choices;
}

/* As Linux numbers them, a core's second thread comes after the first threads of all cores. */
static void make_machine(struct devices *devices, unsigned nodes, unsigned cores, unsigned threads,
                         bool are_gpus)
{
    for (unsigned i = 0; i < cores * threads; i++) {
        char name[16];
        snprintf(name, sizeof(name), "%u", i);
        struct device *device = devices_get(devices, name);
        *device = (struct device){device->name,
                                  are_gpus ? 1000 << pick(3) : 0,
                                  i % cores * nodes / cores,
                                  i % cores,
                                  true,
                                  are_gpus && pick(8) == 0,
                                  false};
    }
}

struct tally {
    int64_t most_free_in_a_node, whole_cores;
    unsigned nodes, part_cores;
};

static struct tally take_tally(const struct devices *devices, const struct placement *placement,
                               unsigned threads)
{
    int64_t free_in[NODES_MAX] = {0};
    unsigned free_of[DEVICES_MAX] = {0}, chosen_of[DEVICES_MAX] = {0};
    struct tally tally = {0};

    for (size_t i = 0; i < devices->count; i++) {
        const struct device *device = &devices->items[i];
        free_in[device->node] += used[i] == 0;
        tally.most_free_in_a_node = MAX(tally.most_free_in_a_node, free_in[device->node]);
        tally.whole_cores += used[i] == 0 && ++free_of[device->core] == threads;
        tally.nodes |= placement_has(placement, i) ? 1U << device->node : 0;
        chosen_of[device->core] += placement_has(placement, i);
    }
    for (size_t i = 0; i < DEVICES_MAX; i++)
        tally.part_cores += chosen_of[i] % threads != 0;
    return tally;
}

static int64_t sum_used(const struct devices *devices)
{
    int64_t sum = 0;

    for (size_t i = 0; i < devices->count; i++) {
        assert(used[i] >= 0 && used[i] <= WHOLE_DEVICE);
        sum += used[i];
    }
    return sum;
}

static void grant(struct devices *devices, struct device_request request,
                  struct placement *placement, unsigned nodes, unsigned threads)
{
    int64_t before = sum_used(devices), wanted = (request.amount + WHOLE_UNIT - 1) / WHOLE_UNIT;

    assert(devices->items);
    *placement = (struct placement){0};
    if (!devices_fit(devices, used, request)) {
        assert(devices->items->memory ||
               take_tally(devices, placement, threads).most_free_in_a_node < wanted);
        return;
    }
    devices_place(devices, used, request, placement);
    struct tally tally = take_tally(devices, placement, threads);
    placement_charge(placement, devices, used, 1);
    assert(sum_used(devices) - before ==
           MAX(request.by_memory ? 0 : request.amount * (WHOLE_DEVICE / WHOLE_UNIT),
               request.memory && placement->share
                   ? WHOLE_DEVICE * request.memory / devices->items[placement->partial].memory
                   : 0));
    for (size_t i = 0; i < devices->count; i++)
        assert(!placement_has(placement, i) ||
               (!devices->items[i].taken && devices->items[i].memory >= request.memory));
    assert(tally.most_free_in_a_node < wanted || __builtin_popcount(tally.nodes) == 1);
    assert(nodes > 1 || placement->share > 0 || tally.whole_cores * threads < wanted ||
           tally.part_cores == (wanted % threads != 0));
}

static void try_machine(bool are_gpus)
{
    struct devices devices = {0};
    struct placement placements[GRANTS] = {0};
    unsigned nodes = are_gpus ? 1 : 1 + pick(NODES_MAX), threads = are_gpus ? 1 : 1 << pick(2);
    unsigned cores = nodes * (1 + pick(are_gpus ? 8 : 64));

    make_machine(&devices, nodes, cores, threads, are_gpus);
    for (int step = 0; step < 200; step++) {
        struct placement *placement = &placements[pick(GRANTS)];
        int64_t share = pick(2) ? 1 + pick(WHOLE_UNIT - 1) : 0,
                wholes = share && (are_gpus || pick(2)) ? 0 : 1 + pick(1 + cores / 4);
        int64_t memory = are_gpus && pick(2) ? 1 + pick(4000) : 0;
        placement_charge(placement, &devices, used, -1);
        grant(&devices,
              (struct device_request){wholes * WHOLE_UNIT + share, memory, memory && pick(2)},
              placement, nodes, threads);
    }
    for (size_t i = 0; i < GRANTS; i++)
        placement_charge(&placements[i], &devices, used, -1);
    ck_assert_int_eq(sum_used(&devices), 0);
    devices_free(&devices);
}

START_TEST(no_core_is_given_out_past_whole_and_a_job_keeps_to_cores_and_a_node)
{
    for (int i = 0; i < 100; i++)
        try_machine(false);
}
END_TEST

START_TEST(no_card_is_given_out_past_whole_or_too_small_or_taken)
{
    for (int i = 0; i < 200; i++)
        try_machine(true);
}
END_TEST

SUITE(no_core_is_given_out_past_whole_and_a_job_keeps_to_cores_and_a_node,
      no_card_is_given_out_past_whole_or_too_small_or_taken)
