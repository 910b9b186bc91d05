# A node's delete. It never fails; the host's claim and the ledger remove whatever it misses.

remove() {
  undo 900 node_down || :
}
