import * as imported from "plane:node/mail@0.1.0";

import { exchange } from "./service.js";

/** E-mail to those whom `--allow-mail` grants, through the operator's server. */
export const mail = {
  /** Sends plain text, and gives the server's receipt. */
  async send(to: string | readonly string[], subject: string, text: string): Promise<string> {
    return exchange(imported.send, { to: [to].flat(), subject, text });
  },
};
