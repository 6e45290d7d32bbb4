// `node:process`. Its `env` is read when it is used, so that importing it freezes nothing.

const variables = (): NodeJS.ProcessEnv => process.env;

export const env = new Proxy<NodeJS.ProcessEnv>(
  {},
  {
    get: (_, name) => Reflect.get(variables(), name),
    set: (_, name, value) => Reflect.set(variables(), name, value),
    has: (_, name) => name in variables(),
    ownKeys: () => Reflect.ownKeys(variables()),
    getOwnPropertyDescriptor: (_, name) => Reflect.getOwnPropertyDescriptor(variables(), name),
  },
);

export const { argv, cwd, exit, nextTick, platform, stderr, stdout, version, versions } = process;
export default process;
