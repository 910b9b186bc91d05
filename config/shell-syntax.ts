import { forEachChild, parse, type Command, type SyntaxNode } from "unbash";

/** Every part of a script, each before those inside it. */
export function nodesIn(script: string): SyntaxNode[] {
  const nodes: SyntaxNode[] = [];
  const visit = (node: SyntaxNode): void => {
    nodes.push(node);
    forEachChild(node, visit);
  };
  visit(parse(script));
  return nodes;
}

/** A command's assignments and words, without their quotes and with nothing expanded. */
export function wordsOf({ prefix, name, args }: Command): string[] {
  return [...prefix, name, ...args].flatMap((part) =>
    part?.type === "Word" ? part.value : part?.type === "Assignment" ? part.text : [],
  );
}

export function commandsIn(script: string): string[][] {
  return nodesIn(script).flatMap((node) => (node.type === "Command" ? [wordsOf(node)] : []));
}
