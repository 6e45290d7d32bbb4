// For all the JavaScript and TypeScript in the repository. Run it from the root, with `--config`.

import js from "@eslint/js";
import { defineConfig, globalIgnores } from "eslint/config";
import globals from "globals";
import typescript from "typescript-eslint";

export default defineConfig(globalIgnores(["**/target/"]), js.configs.recommended, typescript.configs.recommended, {
  languageOptions: { globals: { ...globals.browser, ...globals.nodeBuiltin } },
});
