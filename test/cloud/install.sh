#!/usr/bin/env bash
# Installs OpenTofu, Terraform's AWS and Google providers, moto and Compute Engine's spec under /opt/muster-test. Needs root.
set -euo pipefail
umask 022

tofu=/opt/muster-test/tofu moto=/opt/muster-test/moto
[[ -x $tofu/bin/tofu ]] ||
  micromamba create --yes --quiet --prefix "$tofu" --override-channels --channel conda-forge \
    opentofu 'terraform-provider-aws=6.46' 'terraform-provider-google=7.33'
[[ -x $moto/bin/moto_server ]] || {
  /opt/muster-test/python/bin/python -m venv "$moto"
  "$moto/bin/pip" install --quiet 'moto[ec2,server]==5.2.*' google-api-python-client
}
