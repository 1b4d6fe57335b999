#!/usr/bin/env bash
# One fit, on a Dask cluster that lives inside this job. The arguments are those of `bigsub fit`.
#
#     sbatch --ntasks=16 cluster/fit.sbatch STORE MODEL -k 100
#
# Submit it from a folder that all nodes see, with bigsub's environment active. Set INTERFACE to
# choose the network, such as ib0. Near its time limit the job checkpoints and queues itself again.
#
#SBATCH --job-name=bigsub
#SBATCH --ntasks=2
#SBATCH --cpus-per-task=1
#SBATCH --mem-per-cpu=2G
#SBATCH --time=01:00:00
#SBATCH --signal=B:USR1@60
#SBATCH --requeue
#SBATCH --open-mode=append
set -euo pipefail

private=$(mktemp -d "$PWD/.bigsub-job-XXXXXX")
trap 'kill $(jobs -p) 2>/dev/null || true; rm -rf "$private"' EXIT

# Only holders of this job's key can connect.
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 90 \
    -subj /CN=bigsub -addext keyUsage=digitalSignature,keyCertSign \
    -keyout "$private/tls.key" -out "$private/tls.crt" 2>/dev/null
export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$private/tls.crt
for role in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$private/tls.crt"
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$private/tls.key"
done
export DASK_LOGGING__DISTRIBUTED=warning

shared=(--protocol tls --scheduler-file "$private/scheduler.json"
    --no-dashboard --dashboard-address 127.0.0.1:0 ${INTERFACE:+--interface "$INTERFACE"})
dask scheduler "${shared[@]}" --port 0 &
scheduler=$!
until [[ -s $private/scheduler.json ]]; do
    kill -0 "$scheduler"
    sleep 0.2
done
cores=${SLURM_CPUS_PER_TASK:-1}
srun --cpus-per-task="$cores" dask worker "${shared[@]}" --nthreads "$cores" --death-timeout 60 &

bigsub fit "$@" --scheduler-file "$private/scheduler.json" &
fit=$!
out_of_time=
trap 'kill -TERM $fit 2>/dev/null || true' TERM
trap 'out_of_time=yes; kill -TERM $fit 2>/dev/null || true' USR1
# A signal ends the first wait, and the second waits for the checkpoint.
status=0
wait "$fit" || status=$?
if ((status > 128)); then
    status=0
    wait "$fit" || status=$?
fi
if [[ $out_of_time && $status != 0 ]]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit "$status"
