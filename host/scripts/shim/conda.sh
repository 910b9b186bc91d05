# Stands for conda on a host that has only mamba or micromamba, which lack some of its words.
# shellcheck disable=SC2154 # tool comes ahead of this.

# shellcheck disable=SC2016 # The caller's shell expands these.
if [[ $1 == shell.bash ]]; then
  "$tool" shell hook --shell bash && printf 'conda() { if [[ $1 == *activate ]]; then %q "$@"; else command conda "$@"; fi; }\n' "${tool##*/}"
  exit
fi
while [[ $1 == run && $2 =~ ^--(no-capture-output|live-stream)$ ]]; do set -- run "${@:3}"; done
while [[ $1 == run && $4 =~ ^--(no-capture-output|live-stream)$ ]]; do set -- "${@:1:3}" "${@:5}"; done
exec "$tool" "$@"
