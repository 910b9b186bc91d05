# On a Slurm cluster, an image runs under Apptainer. Its processes and its files are the user's own, so nothing but the
# shell has to know of it. apptainer has the image's name, and then the modules to load ahead of it.

# Sets login to a command that takes bash's arguments: a login shell, which becomes a plain bash in the image if there is one.
# The first call is on the login node, and so pulls the image.
# shellcheck disable=SC2016 # That shell expands these.
choose_login() {
  local sif top=$folder
  login=("$BASH" --login)
  [[ ${apptainer[0]} ]] || return 0
  [[ $top == /* ]] || top=$HOME/$top
  sif=$top/jobs/$(printf %s "${apptainer[0]}" | sha256sum | cut -c-16).sif
  login=("$BASH" --login -c '
    muster_sif=$0 muster_image=$1 muster_binds=$2 muster_modules=$3 muster_gpus=""; shift 3; set +eu; IFS=" "
    { true >&5; } 2>/dev/null || exec 5>&2
    [[ ! $muster_modules ]] || module load $muster_modules >&5 2>&5 || exit
    muster_tool=$(command -v apptainer || command -v singularity) ||
      { echo "A docker image needs Apptainer here, and there is none on PATH. If it is a module, name it in modules." >&5; exit 127; }
    [[ -w ~ ]] || export APPTAINER_CACHEDIR=${APPTAINER_CACHEDIR:-${muster_sif%/*}/.cache}
    [[ -e $muster_sif ]] || { "$muster_tool" --silent pull "$muster_sif.$$" "docker://$muster_image" >&5 2>&5 && mv "$muster_sif.$$" "$muster_sif"; } || exit
    [[ ! ${MUSTER_STEP_GPUS-} ]] || { [[ -e /dev/kfd ]] && muster_gpus=--rocm || muster_gpus=--nv; }
    unset MUSTER_PATH PYTHONPATH PYTHONHOME VIRTUAL_ENV "${!CONDA_@}" BASH_ENV; export PYTHONNOUSERSITE=1
    exec "$muster_tool" --silent exec $muster_gpus --bind "$muster_binds" "$muster_sif" bash "$@" 2>&5' \
    "$sif" "${apptainer[0]}" "${top%/.muster/*}${data_path:+,$(absolute "$data_path")}" "${apptainer[*]:1}")
}
