import { create, type MessageInitShape, toBinary } from "@bufbuild/protobuf";
import { type ValidateRequest, ValidateRequestSchema } from "./v1.js";

// A part is small enough to finish well within one call's timeout.
const PART_ITEMS = 500;
const PART_BYTES = 2 * 2 ** 20;

export function* parts(
  items: Iterable<MessageInitShape<typeof ValidateRequestSchema>>,
): Generator<ValidateRequest[]> {
  let part: ValidateRequest[] = [];
  let partBytes = 0;
  for (const init of items) {
    const item = create(ValidateRequestSchema, init);
    const bytes = toBinary(ValidateRequestSchema, item).length;
    if (part.length === PART_ITEMS || (part.length > 0 && partBytes + bytes > PART_BYTES)) {
      yield part;
      part = [];
      partBytes = 0;
    }
    part.push(item);
    partBytes += bytes;
  }
  if (part.length > 0) {
    yield part;
  }
}
