/* From the config's [user] sections to the scheduler's caps and weights, and what is reported. */
#include "jobs/dispatch/private.h"

bool dispatch_shows(const struct dispatch *dispatch, const struct sched_user *owner,
                    const struct caller *viewer)
{
    return viewer->admin || viewer->uid == owner->usage.uid ||
           dispatch->config->daemon.show_jobs == SHOW_ALL;
}

static int64_t in_units(double cap, int64_t scale)
{
    return isinf(cap) ? NO_CAP : llround(cap * (double)scale);
}

void users_review(struct dispatch *dispatch, struct user *user)
{
    if (!user->has_new_groups)
        return;

    struct user_rules rules =
        config_user_rules(dispatch->config, dispatch->gpus.sizes.count, &user->owner);
    const int64_t caps[CAP_COUNT] = {
        in_units(rules.max_cpus, WHOLE_UNIT), in_units(rules.max_memory, 1),
        in_units(rules.max_gpus, WHOLE_UNIT), in_units(rules.max_running, 1)};
    sched_set_caps(&user->sched, caps, rules.share);
    user->has_new_groups = false;
}

void users_configure(struct dispatch *dispatch)
{
    struct sched_user *user;

    SLIST_FOREACH(user, &dispatch->sched->users, link) {
        CONTAINER_OF(user, struct user, sched)->has_new_groups = true;
        users_review(dispatch, CONTAINER_OF(user, struct user, sched));
    }
}

static json_t *number_json(double number)
{
    return isinf(number)             ? json_null()
           : number == floor(number) ? json_integer((json_int_t)number)
                                     : json_real(number);
}

json_t *user_name_json(const struct user *user)
{
    return user->name ? json_from_text(user->name) : json_sprintf("%u", user->uid);
}

static json_t *report(const struct user *user, struct user_rules rules)
{
    const int64_t *held = user->sched.held;

    return json_pack(
        "{so sososososo sosososo}", "user", user_name_json(user), "running",
        json_integer(held[CAP_RUNNING]), "cpus", number_json((double)held[CAP_CPUS] / WHOLE_UNIT),
        "memory", json_integer(held[CAP_MEMORY]), "gpus",
        number_json((double)held[CAP_GPUS] / WHOLE_UNIT), "share", number_json(rules.share),
        "max_running", number_json(rules.max_running), "max_cpus", number_json(rules.max_cpus),
        "max_memory", number_json(rules.max_memory), "max_gpus", number_json(rules.max_gpus));
}

json_t *dispatch_report_users(const struct dispatch *dispatch, const struct caller *viewer)
{
    const struct user *own = registry_user(dispatch->registry, viewer->uid);
    const struct sched_user *known;
    json_t *list = json_array();

    SLIST_FOREACH(known, &dispatch->sched->users, link) {
        const struct user *user = CONTAINER_OF(known, struct user, sched);
        if (dispatch->config->user_count > 0 && dispatch_shows(dispatch, known, viewer) &&
            (user->unfinished > 0 || (user == own && !viewer->admin)))
            json_array_insert_new(
                list, 0,
                report(user, config_user_rules(dispatch->config, dispatch->gpus.sizes.count,
                                               user->unfinished > 0 ? &user->owner : viewer)));
    }
    return list;
}
