// The nodes of `../rust`, with the same names and JSON.

export * from "./children.ts";
export * from "./people.ts";
export * from "./services.ts";
export * from "./values.ts";
export * from "./world.ts";
export { greet as default } from "./values.ts";
