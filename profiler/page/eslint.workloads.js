// For the Node programs that the tests record. It is here because ESLint is.
import js from "@eslint/js";
import globals from "globals";

export default [
  js.configs.recommended,
  { languageOptions: { globals: globals.node, sourceType: "commonjs" } },
];
