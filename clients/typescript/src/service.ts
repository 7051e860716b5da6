/** The generated client, with deadlines, retries and typed errors. */

import { setTimeout as sleep } from "node:timers/promises";
import {
  type Client,
  Code,
  ConnectError,
  createClient,
  type Interceptor,
  type Transport,
} from "@connectrpc/connect";
import { explained } from "./errors.js";
import { TranslationService } from "./v1.js";

export type Service = Client<typeof TranslationService>;

const PAUSES_MS = [100, 200, 400, 800];

/** The service keeps no state, so every call is safe to repeat. `attempt` gets the time that is left. */
export async function retried<T>(timeoutMs: number, attempt: (leftMs: number) => Promise<T>): Promise<T> {
  const deadline = performance.now() + timeoutMs;
  for (let failures = 0; ; failures++) {
    try {
      // To Connect, zero means no deadline.
      return await attempt(Math.max(1, Math.ceil(deadline - performance.now())));
    } catch (error) {
      const pause = PAUSES_MS[failures];
      const unavailable = error instanceof ConnectError && error.code === Code.Unavailable;
      if (!unavailable || pause === undefined || performance.now() + pause >= deadline) {
        throw explained(error);
      }
      await sleep(pause * (0.8 + 0.4 * Math.random()));
    }
  }
}

/** Connect reports a lost connection as Canceled or Aborted, where gRPC's own libraries say Unavailable. */
export function lostAsUnavailable(isClosed: () => boolean): Interceptor {
  return (next) => async (request) => {
    try {
      return await next(request);
    } catch (error) {
      const cut = error instanceof ConnectError && [Code.Canceled, Code.Aborted].includes(error.code);
      if (cut && !request.signal.aborted && !isClosed()) {
        throw new ConnectError("the connection was lost", Code.Unavailable, undefined, undefined, error);
      }
      throw error;
    }
  };
}

export function createService(transport: Transport, defaultTimeoutMs: number): Service {
  // Not an interceptor, since Connect turns whatever one throws into a ConnectError.
  return createClient(TranslationService, {
    unary: (method, signal, timeoutMs, ...rest) =>
      retried(timeoutMs ?? defaultTimeoutMs, (leftMs) => transport.unary(method, signal, leftMs, ...rest)),
    stream: (...call) => transport.stream(...call),
  });
}
