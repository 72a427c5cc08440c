/* Usage: simulation FIRST_SEED LAST_SEED. Prints the first rule that is broken, and then fails. */
#include <stdio.h>

#include "world.h"

int main(int argc, char **argv)
{
    if (argc != 3) {
        fputs("give the first seed and the last\n", stderr);
        return EXIT_FAILURE;
    }
    for (unsigned long seed = strtoul(argv[1], NULL, 10); seed <= strtoul(argv[2], NULL, 10);
         seed++)
        if (world_run((unsigned)seed, true) != world_run((unsigned)seed, false))
            broken(&(struct world){.seed = (unsigned)seed}, 14, NULL,
                   "the questions have changed the schedule");
    if (strtoul(argv[1], NULL, 10) <= 1)
        rules_check_cost();
    return EXIT_SUCCESS;
}
