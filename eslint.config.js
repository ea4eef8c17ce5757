import js from "@eslint/js";
import globals from "globals";

const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML"];

export default [
  { ignores: ["target", "fuzz"] },
  {
    files: ["crates/*/assets/**/*.js"],
    languageOptions: { globals: { ...globals.browser, Plotly: "readonly" } },
    rules: {
      ...js.configs.recommended.rules,
      eqeqeq: ["error", "smart"],
      "no-unused-vars": ["error", { ignoreRestSiblings: true }],
      "no-restricted-properties": ["error", ...MARKUP.map((property) => ({ property, message: "Use el() of dom.js." }))],
      "prefer-const": "error",
    },
  },
];
