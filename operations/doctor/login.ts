import { resolveLocalPath } from "../../config/overlay";
import { runProgramSync } from "../../host/program";
import { quote } from "../../host/shell";
import type { Site } from "../../host/site";

function output(program: string, ...args: string[]): { stdout: string; stderr: string } {
  return runProgramSync(program, args, { timeout: 10_000 });
}

/** A key that ssh would offer if it could ask for its passphrase, and that no agent holds. */
function lockedKeyOf(site: Site): string | undefined {
  const files = [...output("ssh", "-G", ...site.ssh).stdout.matchAll(/^identityfile (.*)$/gm)];
  const held = output("ssh-add", "-l").stdout;
  return files
    .map(([, file = ""]) => resolveLocalPath(".", file))
    .filter((file) => /passphrase/.test(output("ssh-keygen", "-y", "-P", "", "-f", file).stderr))
    .find((file) => !held.includes(/SHA256:\S+/.exec(output("ssh-keygen", "-lf", file).stdout)?.[0] ?? file));
}

/** What to do about what ssh has `said`. */
export function loginFix(site: Site, said: string): string {
  const locked = /Permission denied/.test(said) ? lockedKeyOf(site) : undefined;
  if (locked)
    return `${locked} has a passphrase, which muster never asks for, so run: ${process.env.SSH_AUTH_SOCK ? "" : 'eval "$(ssh-agent)" && '}ssh-add ${quote(locked)}`;
  if (/Permission denied \(.*(password|keyboard-interactive)/.test(said))
    return "install your key there with ssh-copy-id, or if it wants a password or a second factor, type this at a terminal";
  if (/Permission denied/.test(said))
    return "install your key there with ssh-copy-id, or set auth.ssh_user and auth.ssh_private_key";
  if (/HOST IDENTIFICATION|Host key/.test(said))
    return `if the host was reinstalled, run ssh-keygen -R ${String(site.ssh.at(-1))}`;
  if (/resolve hostname/.test(said)) return "correct the name, or give it a HostName in ~/.ssh/config";
  return "check that it is on and that sshd listens; behind a jump host, set auth.ssh_proxy_command";
}
