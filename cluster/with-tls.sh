#!/usr/bin/env bash
# Runs a scheduler, a worker or bigsub so that it makes and takes only TLS connections.
#
#     cluster/with-tls.sh FOLDER scheduler [OPTION...]
#     cluster/with-tls.sh FOLDER worker tls://SCHEDULER:8786 [OPTION...]
#     cluster/with-tls.sh FOLDER bigsub fit STORE MODEL --scheduler tls://SCHEDULER:8786
set -euo pipefail
folder=$(cd "${1:?Give the folder that certificates.sh made}" && pwd)
program=${2:?Give scheduler, worker or a command}
shift 2

export DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=True
export DASK_DISTRIBUTED__COMM__DEFAULT_SCHEME=tls
export DASK_DISTRIBUTED__COMM__TLS__CA_FILE=$folder/tls.crt
for role in SCHEDULER WORKER CLIENT; do
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__CERT=$folder/tls.crt"
    export "DASK_DISTRIBUTED__COMM__TLS__${role}__KEY=$folder/tls.key"
done

case $program in
    # Dask serves HTTP, with no password, even when its dashboard is off.
    scheduler | worker)
        exec dask "$program" --protocol tls --no-dashboard --dashboard-address 127.0.0.1:0 "$@"
        ;;
    *) exec "$program" "$@" ;;
esac
