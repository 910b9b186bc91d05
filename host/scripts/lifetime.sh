# Runs as root at every boot of an EC2 instance, from its user data. The instance is set to terminate when it shuts down.
# shellcheck disable=SC2154 # The user data sets lifetime.

# The deadline is kept by instance, since an image may be made of this disk.
deadline=/etc/muster-deadline-$(</var/lib/cloud/data/instance-id)
# A stopped instance may outlast its deadline. It is then started for its results, and gets this long to give them.
grace=3600
[[ -s $deadline ]] || { grace=0 && echo $(($(date +%s) + lifetime)) >"$deadline"; }
# Counted from the boot, since every daemon-reload would restart a count from now.
read -r uptime _ </proc/uptime
left=$(($(<"$deadline") - $(date +%s)))
((left > 300 || grace == 0)) || left=$grace
systemd-run --no-block --unit=muster-lifetime --on-boot=$((${uptime%.*} + (left > 1 ? left : 1))) systemctl poweroff && : >/run/muster-lifetime
