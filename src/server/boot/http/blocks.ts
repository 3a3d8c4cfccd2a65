// A rack that boots downloads one image many times at once, so those downloads share what is read from the disk.
import type { FileHandle } from "node:fs/promises";
import { LRUCache } from "lru-cache";

const BLOCK_BYTES = 512 * 1024;

const recentBlocks = new LRUCache<string, Buffer, () => Promise<Buffer>>({
  max: 64,
  ttl: 2000,
  ttlAutopurge: true,
  // A block that is evicted while it is being read still has downloads that wait for it.
  ignoreFetchAbort: true,
  fetchMethod: (_key, _stale, { context: read }) => read(),
});

/** The bytes of the file from `start` up to, but not including, `end`. Others may hold the same buffers. */
export async function* readBlocks(file: FileHandle, start: number, end: number): AsyncGenerator<Buffer> {
  const { dev, ino, size, ctimeNs } = await file.stat({ bigint: true });
  for (let position = start; position < end; ) {
    const offset = position - (position % BLOCK_BYTES);
    const read = async (): Promise<Buffer> => {
      const buffer = Buffer.allocUnsafeSlow(Math.max(0, Math.min(BLOCK_BYTES, Number(size) - offset)));
      return buffer.subarray(0, (await file.read(buffer, 0, buffer.length, offset)).bytesRead);
    };
    const block = await recentBlocks.forceFetch(`${dev}:${ino}:${size}:${ctimeNs}:${offset}`, { context: read });
    const wanted = block.subarray(position - offset, end - offset);
    if (wanted.length === 0) throw new Error("the file has become shorter");
    yield wanted;
    position += wanted.length;
  }
}
