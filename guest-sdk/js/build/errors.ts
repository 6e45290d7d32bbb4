/** The project's fault. Its message is empty if a tool has already said why. */
export class BuildError extends Error {}
