/*
 * Usage: gearman PORT [COUNT DEPTH]
 * An echo worker; or a client that has COUNT echo jobs done, DEPTH at a time.
 * With DEPTH negative they are background jobs, the only kind that gearmand
 * writes to its queue, and which give no result.
 */
#include <libgearman/gearman.h>
#include <stdlib.h>

static gearman_return_t echo(gearman_job_st *job, void *context)
{
    (void)context;
    return gearman_job_send_complete(job, gearman_job_workload(job),
                                     gearman_job_workload_size(job));
}

static long completed;

static gearman_return_t count_result(gearman_task_st *task)
{
    completed += gearman_task_data_size(task) == 1;
    return GEARMAN_SUCCESS;
}

int main(int argc, char **argv)
{
    in_port_t port = (in_port_t)strtol(argv[1], NULL, 10);
    if (argc == 2) {
        gearman_worker_st *worker = gearman_worker_create(NULL);
        gearman_worker_add_server(worker, "127.0.0.1", port);
        gearman_worker_define_function(worker, "echo", 4, gearman_function_create(echo), 0, NULL);
        while (gearman_worker_work(worker) == GEARMAN_SUCCESS)
            continue;
        return EXIT_FAILURE;
    }

    long count = strtol(argv[2], NULL, 10), depth = strtol(argv[3], NULL, 10);
    gearman_client_st *client = gearman_client_create(NULL);
    gearman_client_add_server(client, "127.0.0.1", port);
    gearman_client_add_options(client, GEARMAN_CLIENT_FREE_TASKS);
    gearman_client_set_complete_fn(client, count_result);
    for (long sent = 0; sent < count;) {
        for (long i = 0; i < labs(depth) && sent < count; i++, sent++)
            (depth < 0 ? gearman_client_add_task_background
                       : gearman_client_add_task)(client, NULL, NULL, "echo", NULL, "1", 1, NULL);
        if (gearman_client_run_tasks(client) != GEARMAN_SUCCESS)
            return EXIT_FAILURE;
    }
    return depth < 0 || completed == count ? EXIT_SUCCESS : EXIT_FAILURE;
}
