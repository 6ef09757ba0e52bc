// scripts/lint uses a copy beside the installed packages. Paths start at the repository's root.

import js from "@eslint/js";
import globals from "globals";

const browserFiles = ["console/web/**"];
const markupSinks = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "srcdoc"];

export default [
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error" } },
  { ignores: browserFiles, languageOptions: { globals: globals.node } },
  {
    files: browserFiles,
    languageOptions: { globals: globals.browser },
    rules: {
      "no-eval": "error",
      "no-restricted-properties": [
        "error",
        ...markupSinks.map((property) => ({ property, message: "Guests' text must stay text." })),
        { object: "document", property: "cookie", message: "The console uses no cookies." },
      ],
    },
  },
];
