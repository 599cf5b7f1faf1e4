import typescript from "typescript-eslint";

const withTypes = { languageOptions: { parserOptions: { projectService: true } } };

export default [...typescript.configs.strictTypeChecked, withTypes];
