# Sourced from the checkout's root. Sets MUSTER_TEST_STAGE if the lab can run here, and removes the stage on exit.

settings=$(bin/muster env)
eval "$settings"

if ((EUID == 0)) && [[ $OSTYPE == linux* ]] && unshare --net --pid --mount --fork true 2>/dev/null && bash test/lab/install.sh; then
  # The lab's user cannot enter root's home, where the checkout, Node and Pulumi may be.
  MUSTER_TEST_STAGE=$(mktemp -d /opt/muster-test/stage.XXXXXX)
  export MUSTER_TEST_STAGE
  trap 'rm -rf "$MUSTER_TEST_STAGE"' EXIT
  mkdir "$MUSTER_TEST_STAGE"/{muster,bin}
  tar -c --exclude='*.map' --exclude='*.d.ts' assets bin dist examples host package.json muster.schema.json | tar -x -C "$MUSTER_TEST_STAGE/muster"
  # Links take no time, where both are on one disk.
  cp -al node_modules "$MUSTER_TEST_STAGE/muster" 2>/dev/null || cp -a --remove-destination node_modules "$MUSTER_TEST_STAGE/muster"
  cp -L "$(node -p process.execPath)" "$(command -v pulumi)" "$MUSTER_TEST_STAGE/bin"
  # Pulumi's official plugins, where this machine has them on PATH. Ours are scripts, which the lab's user makes anew.
  for plugin in pulumi-language-nodejs pulumi-resource-command; do
    found=$(command -v "$plugin") && [[ $(head -c 2 "$found") != '#!' ]] && cp -L "$found" "$MUSTER_TEST_STAGE/bin"
  done
  chmod -R a+rX "$MUSTER_TEST_STAGE"
fi
