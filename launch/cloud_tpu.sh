#!/bin/bash
# Installs a wheel on every host of a Cloud TPU slice and starts training there, in the background.
#
#   gcloud compute tpus tpu-vm create my-tpu --zone=us-west4-a --accelerator-type=v5litepod-16 \
#       --version=v2-alpha-tpuv5-lite --spot
#   python -m pip wheel --no-deps --wheel-dir dist .
#   launch/cloud_tpu.sh my-tpu us-west4-a dist/eninst_jax-*.whl --config smoke_instance \
#       --workdir gs://my-bucket/smoke --config.training.scaled_batch_size=16
#
# Real data must be at the same path on every host. Each host logs to ~/eninst.log.
# After a preemption, create the slice again and repeat the same command.
set -eu

if [ $# -lt 4 ]; then
    echo "usage: $0 TPU_NAME ZONE WHEEL TRAINING_FLAGS..." >&2
    exit 2
fi
name=$1 zone=$2 wheel=$3
shift 3

on_every_host() {
    gcloud compute tpus tpu-vm ssh "$name" --zone="$zone" --worker=all --command="$1"
}

gcloud compute tpus tpu-vm scp "$wheel" "$name": --zone="$zone" --worker=all

# uv fetches Python 3.12, since a TPU image's own may be too old.
on_every_host "python3 -m pip install --user uv && python3 -m uv venv --allow-existing --python 3.12 eninst-env &&
    python3 -m uv pip install --python eninst-env --compile-bytecode --reinstall-package eninst-jax \
    $(printf %q "./$(basename "$wheel")[tpu]")"

on_every_host "nohup eninst-env/bin/python -m launch.train --detect-cluster --config.training.workers=16 \
    $(printf '%q ' "$@") >>eninst.log 2>&1 </dev/null &"
