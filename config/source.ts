import { SSH_TARGET } from "./host-names";

/** Where a publish takes its tree from. `origin` is the text as typed, less any credentials. */
export type Source = { readonly origin: string } & (
  | {
      readonly kind: "local";
      /** It is an earlier publish or a snapshot, to which ignore files have been applied already. */
      readonly kept?: true;
      /** It is kept among the results of the run that has this folder, and must be as that was published. */
      readonly ofRun?: string;
      readonly commit?: string;
      readonly path: string;
    }
  | { readonly kind: "rsync"; readonly target: string; readonly port?: number; readonly path: string }
  | { readonly kind: "git"; readonly url: string; readonly ref: string; readonly credentials?: string }
);

export const SOURCE_FORMS =
  "a folder, file:///folder, rsync://[user@]host[:port]:/folder, or git+https://, git+ssh:// or git+file:// ending in #ref";

export function parseSource(typed: string): Source | undefined {
  if (/^\s*$|\p{Cc}/u.test(typed)) return undefined;
  if (typed.startsWith("git+")) return parseGit(typed);
  if (typed.startsWith("rsync://")) return parseRsync(typed);
  if (typed.startsWith("file:///")) return { kind: "local", origin: typed, path: typed.slice("file://".length) };
  const looksRemote = /^[\w+.-]+:\/\/|^[\w.-]+@[\w.-]+:/.test(typed);
  return looksRemote ? undefined : { kind: "local", origin: typed, path: typed };
}

function parseRsync(typed: string): Source | undefined {
  const [, target, port, path] = /^rsync:\/\/([^:/]+)(?::(\d{1,5}))?:?(\/.*)$/.exec(typed) ?? [];
  if (!target || !path || !SSH_TARGET.test(target)) return undefined;
  return { kind: "rsync", origin: typed, target, port: port ? Number(port) : undefined, path };
}

function parseGit(typed: string): Source | undefined {
  const [, scheme, userinfo, rest, ref] =
    /^git\+(https?|ssh|file):\/\/(?:([^/]*)@)?([^#-][^#]*)#(\w[^\s:]*)$/.exec(typed) ?? [];
  if (!scheme || !rest || !ref || /^[^/]*:[^\d/]|^[^/]*:\d+[^\d/]/.test(rest.replace(/^\[.*?\]/, ""))) return undefined;
  // Over HTTP a lone user name is often a token. Over ssh it is needed, and is no secret.
  const user = scheme === "ssh" && userinfo ? `${userinfo.replace(/:.*/, "")}@` : "";
  const url = `${scheme}://${user}${rest}`;
  return { kind: "git", origin: `git+${url}#${ref}`, url, ref, credentials: scheme === "ssh" ? undefined : userinfo };
}
