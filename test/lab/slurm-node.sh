#!/usr/bin/env bash
# slurm-node.sh SHARED: makes this host of the lab a node of a strict Slurm site. It runs as root, after test/support/slurm.ts
# has put the site's files in SHARED/site.
set -euo pipefail
site=$1/site unpacked=/opt/muster-test/slurm

# Debian's Slurm looks for its plugins under /usr, so this host gets a /usr with them in it.
mkdir -p /run/site/{upper,work,spool,state} /run/munge /etc/{slurm,munge}
mount -t overlay -o "lowerdir=$unpacked/usr:/usr,upperdir=/run/site/upper,workdir=/run/site/work" slurm /usr
rm -f /usr/lib/*/slurm-wlm/mpi_pmix*
for daemon in slurmctld slurmd slurmstepd; do ln -sf "$daemon-wlm" "/usr/sbin/$daemon"; done
cp "$site"/*.conf /etc/slurm
cp "$site/profile" /etc/profile.d/site.sh
install -m 600 "$site/key" /etc/munge/munge.key
munged --force --log-file=/var/log/munge.log --seed-file=/run/munge/seed

if [[ $HOSTNAME == node1 ]]; then
  exec slurmctld
fi
mount --bind -o ro /home /home
for gpu in 0 1; do mknod -m 666 "/run/site/gpu$gpu" c 1 $((3 + 2 * gpu)); done
echo 'DenyUsers lab' >/etc/ssh/sshd_config.d/site.conf
kill -HUP "$(</run/sshd.pid)"
exec slurmd
