// How a message's body is shown. Copies and downloads are never changed.

const PREVIEW_CHARACTERS = 200;
const SHARED_START_MIN = 30;

// JSON writers often escape all but ASCII. What would be invisible as text stays escaped.
const withLetters = (json) =>
  json.replace(/(?<!\\)\\+ud[89ab][0-9a-f]{2}\\+ud[c-f][0-9a-f]{2}|(?<!\\)\\+u[0-9a-f]{4}/gi, (escapes) => {
    const text = JSON.parse(`"${escapes.replace(/\\+/g, "\\")}"`);
    return /^[^\p{C}\p{Z}\p{ASCII}]$/u.test(text) ? text : escapes;
  });

// It is not parsed and written again, which would round long numbers.
export function readable(body) {
  try {
    if (typeof JSON.parse(body) === "number") return body;
  } catch {
    return body;
  }
  let depth = 0;
  const newLine = () => "\n" + "  ".repeat(Math.min(depth, 20));
  return body.replace(/"[^"\\]*(?:\\.[^"\\]*)*"|\{\s*\}|\[\s*\]|[{}[\],:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return depth++, token + newLine();
    if (token === "}" || token === "]") return depth--, newLine() + token;
    return { ",": "," + newLine(), ":": ": " }[token] ?? withLetters(token.trim());
  });
}

// Bodies often begin alike, so each row starts near where they first differ.
export function previews(messages) {
  const texts = messages.map(({ Body }) => (/^\s*["[{]/.test(Body) ? withLetters(Body) : Body));
  let shared = 0;
  while (shared < texts[0]?.length && texts.every((text) => text[shared] === texts[0][shared])) shared++;
  const differ = texts.some((text) => text.length > shared);
  const start = differ && shared >= SHARED_START_MIN ? shared - SHARED_START_MIN / 2 : 0;
  return messages.map(({ Excerpt }, index) =>
    (Excerpt ? withLetters(Excerpt) : (start ? "…" : "") + texts[index].slice(start, start + PREVIEW_CHARACTERS)));
}
