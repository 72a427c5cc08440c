/* The columns of sinfo. Every partition has the one node, whose size is the daemon's budget. */
#include <math.h>

#include "base/machine.h"
#include "base/text.h"
#include "slurm/call.h"
#include "slurm/report/row.h"
#include "slurm/syntax/amounts.h"

#define CELL(name)                                                                                 \
    static double name(const struct row *row UNUSED, const char *argument UNUSED,                  \
                       struct buffer *out)

static double amount(const struct row *row, const char *resource, const char *which)
{
    double number = json_get_number(status_resource(row->status, resource), which);
    return strcmp(resource, "memory") == 0 ? floor(number / (double)MIB) : ceil(number);
}

static double add_number(struct buffer *out, double number)
{
    buffer_printf(out, "%.0f", number);
    return number;
}

CELL(total)
{
    return add_number(out, amount(row, argument, "total"));
}

CELL(used)
{
    return add_number(out, amount(row, argument, "used"));
}

/* The argument marks the default one. */
CELL(partition)
{
    const char *name = json_get_text(row->pool, "name");

    buffer_add_text(out, name);
    return cell_constant(row, strcmp(name, DEFAULT_PARTITION) == 0 ? argument : "", out);
}

CELL(is_default)
{
    return cell_constant(
        row, strcmp(json_get_text(row->pool, "name"), DEFAULT_PARTITION) ? "NO" : "YES", out);
}

CELL(availability)
{
    bool down = json_get_bool(row->pool, "paused");
    return cell_constant(row, row->long_form ? down ? "DOWN" : "UP" : down ? "down" : "up", out);
}

CELL(time_limit)
{
    const json_t *limit = json_get(row->pool, argument);

    if (limit || row->long_form)
        time_span_write(out, limit ? json_number_value(limit) : INFINITY, row->long_form);
    else
        buffer_add_text(out, "infinite");
    return limit ? json_number_value(limit) : INFINITY;
}

CELL(node)
{
    return cell_constant(row, node_name(), out);
}

/* With an argument, in short. */
CELL(state)
{
    static const char *const names[][3] = {{"idle", "idle", "IDLE"},
                                           {"mixed", "mix", "MIXED"},
                                           {"allocated", "alloc", "ALLOCATED"},
                                           {"drained", "drain", "IDLE+DRAIN"},
                                           {"draining", "drng", "MIXED+DRAIN"}};
    double busy = amount(row, "cpus", "used");
    int which = json_get(row->status, "drain")
                    ? 3 + (busy > 0)
                    : (busy > 0) + (busy >= amount(row, "cpus", "total"));

    return cell_constant(row, names[which][row->long_form ? 2 : !!argument], out);
}

CELL(cpus_by_state)
{
    double all = amount(row, "cpus", "total"), busy = amount(row, "cpus", "used"),
           rest = fmax(all - busy, 0);
    bool drained = json_get(row->status, "drain");

    buffer_printf(out, "%.0f/%.0f/%.0f/%.0f", busy, drained ? 0 : rest, drained ? rest : 0, all);
    return busy;
}

/* With an argument, also the others and all. */
CELL(nodes_by_state)
{
    bool busy = amount(row, "cpus", "used") > 0, other = !busy && json_get(row->status, "drain");

    buffer_printf(out, "%d/%d", busy, !busy && !other);
    if (argument)
        buffer_printf(out, "/%d/1", other);
    return busy;
}

CELL(layout)
{
    total(row, "cpus", out);
    return cell_constant(row, ":1:1", out);
}

CELL(gres)
{
    if (amount(row, "gpus", "total") == 0)
        return cell_constant(row, "(null)", out);
    buffer_add_text(out, "gpu:");
    return add_number(out, amount(row, "gpus", argument));
}

CELL(load)
{
    buffer_printf(out, "%.2f", machine_load());
    return NAN;
}

CELL(free_memory)
{
    return add_number(out, floor(machine_free_memory() / (double)MIB));
}

CELL(reason)
{
    const char *message = json_get_text(json_get(row->status, "drain"), "message");

    text_escape(out, message, strlen(message));
    return cell_constant(row, *message ? "" : "none", out);
}

#define COLUMN(letter, name, heading, write, argument)                                             \
    {                                                                                              \
        letter, 0, name, heading, write, argument, NULL                                            \
    }

/* clang-format off */
const struct column node_columns[] = {
    COLUMN(0,   "AllocMem",      "ALLOCMEM",        used,           "memory"),
    COLUMN('a', "Available",     "AVAIL",           availability,   NULL),
    COLUMN('V', "Cluster",       "CLUSTER",         cell_constant,  CLUSTER_NAME),
    COLUMN('Y', "Cores",         "CORES",           cell_constant,  "1"),
    COLUMN('c', "CPUs",          "CPUS",            total,          "cpus"),
    COLUMN(0,   "CPUsAlloc",     "CPUS_ALLOC",      used,           "cpus"),
    COLUMN('O', "CPUsLoad",      "CPU_LOAD",        load,           NULL),
    COLUMN('C', "CPUsState",     "CPUS(A/I/O/T)",   cpus_by_state,  NULL),
    COLUMN(0,   "Default",       "DEFAULT",         is_default,     NULL),
    COLUMN('L', "DefaultTime",   "DEFAULTTIME",     time_limit,     "timeout"),
    COLUMN('d', "Disk",          "TMP_DISK",        cell_constant,  "0"),
    COLUMN('f', "Features",      "AVAIL_FEATURES",  cell_constant,  "(null)"),
    COLUMN('b', "features_act",  "ACTIVE_FEATURES", cell_constant,  "(null)"),
    COLUMN('e', "FreeMem",       "FREE_MEM",        free_memory,    NULL),
    COLUMN('G', "Gres",          "GRES",            gres,           "total"),
    COLUMN(0,   "GresUsed",      "GRES_USED",       gres,           "used"),
    COLUMN('g', "Groups",        "GROUPS",          cell_constant,  "all"),
    COLUMN('m', "Memory",        "MEMORY",          total,          "memory"),
    COLUMN('o', "NodeAddr",      "NODE_ADDR",       node,           NULL),
    COLUMN('A', "NodeAI",        "NODES(A/I)",      nodes_by_state, NULL),
    COLUMN('F', "NodeAIOT",      "NODES(A/I/O/T)",  nodes_by_state, "all"),
    COLUMN('n', "NodeHost",      "HOSTNAMES",       node,           NULL),
    COLUMN('N', "NodeList",      "NODELIST",        node,           NULL),
    COLUMN('D', "Nodes",         "NODES",           cell_constant,  "1"),
    COLUMN('h', "OverSubscribe", "OVERSUBSCRIBE",   cell_constant,  "NO"),
    COLUMN('P', "Partition",     "PARTITION",       partition,      "*"),
    COLUMN('R', "PartitionName", "PARTITION",       partition,      ""),
    COLUMN('E', "Reason",        "REASON",          reason,         NULL),
    COLUMN('r', "Root",          "ROOT",            cell_constant,  "no"),
    COLUMN('s', "Size",          "JOB_SIZE",        cell_constant,  "1"),
    COLUMN('z', "SocketCoreThread", "S:C:T",        layout,         NULL),
    COLUMN('X', "Sockets",       "SOCKETS",         total,          "cpus"),
    COLUMN('t', "StateCompact",  "STATE",           state,          "short"),
    COLUMN('T', "StateLong",     "STATE",           state,          NULL),
    COLUMN('Z', "Threads",       "THREADS",         cell_constant,  "1"),
    COLUMN('l', "Time",          "TIMELIMIT",       time_limit,     "max_timeout"),
    COLUMN('w', "Weight",        "WEIGHT",          cell_constant,  "1"),
    COLUMN('p', "PriorityTier",  "PRIO_TIER",       cell_constant,  "1"),
    {.argument = "AllocNodes Comment Extra MaxCPUsPerNode Port PreemptMode PriorityJobFactor StateComplete TimeStamp User UserLong Version",
     .members = "BHiIMSuUv"},
};
/* clang-format on */
