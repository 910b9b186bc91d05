# Sets node to the command that runs a step of muster's.
find_muster() {
  node=(none)
  # shellcheck disable=SC1091 # It is written at run time.
  [[ ! -e $work/node.sh ]] || . "$work/node.sh"
  [[ -x ${node[0]} && -e ${node[${#node[@]} - 1]} ]] || node=(node "$(node -p 'require.resolve("muster/step")' 2>/dev/null </dev/null)")
}
