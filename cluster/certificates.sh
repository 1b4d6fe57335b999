#!/usr/bin/env bash
# Makes the key and the certificate that a cluster's scheduler, workers and clients all share.
# Whoever has the key can run code on the cluster, and nobody else can connect.
#
#     cluster/certificates.sh FOLDER
set -euo pipefail
umask 077
folder=${1:?Give a folder for the key}
mkdir -p "$folder"
if [[ -e $folder/tls.key ]]; then
    echo "$folder holds a key already. Give a new folder." >&2
    exit 1
fi
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 365 \
    -subj /CN=bigsub -addext keyUsage=digitalSignature,keyCertSign \
    -keyout "$folder/tls.key" -out "$folder/tls.crt" 2>/dev/null
echo "Copy $folder to every machine, and start each program through cluster/with-tls.sh."
