import { previewUnderMocks } from "./mocks";

export const KEY = "ssh-ed25519 AAAAC3Nza";

/** What each cloud resource sends to its provider, by name, with the stack's random id and the digests named. */
export async function cloudInputs(text, vars = {}) {
  const declared = [...(await previewUnderMocks(text, vars, { "id.pub": `${KEY} me@desk\n` })).values()];
  const inputs = declared
    .filter(({ type }) => /^(aws|gcp):/.test(type))
    .map(({ name, inputs }) => [name.slice(8), inputs]);
  const json = JSON.stringify(Object.fromEntries(inputs));
  return JSON.parse(json.replace(/\b[\da-f]{12}\b(?![:/])/g, "ID").replace(/-[\da-f]{8}"/g, '-HASH"'));
}

export const aws = (keys) =>
  `aws_nodes:\n  ssh_allow: [198.51.100.0/24, 192.0.2.1]\n  w:\n    count: 1\n    KeyName: k\n${keys.replace(/^/gm, "    ")}`;
