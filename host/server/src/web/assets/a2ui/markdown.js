// The Markdown that A2UI allows in a text: headings, bullets, emphasis and code, and no HTML, image or link.

import { element, safe } from "../dom.js";

/**
 * @param {string} line
 * @returns {(Node | string)[]}
 */
function inline(line) {
  const marked = /(\\[!-/:-@[-`{-~]|`[^`]{1,500}`|\*\*(?:\\.|[^*\\]){1,500}\*\*|\*(?:\\.|[^*\\]){1,500}\*)/;
  return line.split(marked).map((piece, index) => {
    if (index % 2 === 0) return safe(piece);
    if (piece.startsWith("\\")) return piece.slice(1);
    if (piece.startsWith("`")) return element("code", {}, safe(piece.slice(1, -1)));
    if (piece.startsWith("**")) return element("strong", {}, ...inline(piece.slice(2, -2)));
    return element("em", {}, ...inline(piece.slice(1, -1)));
  });
}

/** @param {string} text */
export function markdown(text) {
  return text.split(/\r?\n/, 2000).map((line) => {
    const [, mark = "", rest = ""] = /^(#{1,6} |\s{0,8}[-*] |)(.*)$/s.exec(line) ?? [];
    if (mark.startsWith("#")) return element(mark.length > 3 ? "h4" : "h3", {}, ...inline(rest));
    return element("p", mark ? { className: "bullet" } : {}, ...inline(rest));
  });
}
