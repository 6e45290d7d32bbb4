import type { OutputStream } from "wasi:io/streams@0.2.9";

/** Writes all of `bytes`, and closes the stream. */
export function writeAll(opened: OutputStream, bytes: Uint8Array): void {
  using stream = opened;
  for (let written = 0; written < bytes.length;) {
    const part = bytes.subarray(written, written + Number(stream.checkWrite()));
    stream.write(part);
    stream.blockingFlush();
    written += part.length;
  }
}
