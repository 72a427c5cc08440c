#!/bin/sh
#SBATCH --nodes=1 --ntasks=3 --time=5
# mpirun is told no number of ranks, and has to take it from the job.
# shellcheck disable=SC2016 # the ranks' shells expand these
mpirun.openmpi --allow-run-as-root sh -c 'touch "$MARKS/started"; until [ -e "$MARKS/go" ]; do sleep 0.1; done
    echo "$OMPI_COMM_WORLD_RANK/$OMPI_COMM_WORLD_SIZE"' >ranks
test "$(sort ranks | xargs)" = '0/3 1/3 2/3'
