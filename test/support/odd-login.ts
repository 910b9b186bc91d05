// Options, aliases, functions, traps and variables that have the names of muster's own.
const ODD = `read -r line
set -o noclobber -o noglob -o pipefail -a; shopt -s expand_aliases failglob nocasematch; export SHELLOPTS
alias rm='rm -i' ls='ls -l' cat=false; mv() { return 1; }; grep() { return 2; }; cat() { echo meow; }; export -f mv grep
trap 'echo bye' EXIT; IFS=:; export TMOUT=1 CDPATH=/tmp QUOTING_STYLE=c
export folder=f key=k run=r base=b env=e workers=w command=c container=podman settings=s progress=p shell=ray nonce=n`;

export const ODD_LOGIN = { ".bashrc": ODD, ".bash_profile": ". ~/.bashrc" };
