import js from '@eslint/js'
import { defineConfig } from 'eslint/config'
import globals from 'globals'
import ts from 'typescript-eslint'

export default defineConfig(
  { ignores: ['dist'] },
  { extends: [js.configs.recommended, ts.configs.recommended], languageOptions: { globals: globals.node } },
  {
    files: ['src/**/*.ts'],
    extends: [ts.configs.recommendedTypeChecked],
    languageOptions: { parserOptions: { projectService: true, tsconfigRootDir: import.meta.dirname } },
  },
  {
    // Free-form JSON is `any` in Codebuff's types, and programs written for them rely on that.
    files: ['src/agent-definition.ts', 'src/protocol.ts', 'src/types.ts'],
    rules: { '@typescript-eslint/no-explicit-any': 'off' },
  },
)
