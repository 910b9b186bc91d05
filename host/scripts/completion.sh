# What muster completion prints. zsh runs it through bashcompinit.

_muster_complete() {
  local word
  COMPREPLY=()
  while IFS= read -r word; do COMPREPLY+=("$word"); done < <(muster complete -- "${COMP_WORDS[@]:1:$COMP_CWORD}" 2>/dev/null)
}

complete -o default -F _muster_complete muster
