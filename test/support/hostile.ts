import fc from "fast-check";

/** A shell that evaluates one of the commands among these leaves ~/pwned. */
const PIECES = [
  ...["$(cd;>pwned)", "`cd;>pwned`", ";cd;>pwned;", "'", '"', "\\", " ", "  ", "$HOME", "&", "|", "<", "(", "#", "!"],
  ...["*", "?", "[a]", "{a,b}", "~", "=~", "%s", "%h", ",", ":", "--", "é", "😀"],
];
const CONTROLS = ["\n", "\t", "\r", "\u0001", "\u007f"];

const joined = (pieces) => pieces.join("");

/** Any text that an argument or a variable may hold. */
export const hostileText = fc.array(fc.constantFrom(...PIECES, ...CONTROLS), { maxLength: 6 }).map(joined);

/** A file's name that starts with a dash, and has every piece. */
export const hostileName = fc
  .shuffledSubarray(PIECES, { minLength: PIECES.length })
  .map((pieces) => `-${joined(pieces)}`);
