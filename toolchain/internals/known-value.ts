import type * as pulumi from "@pulumi/pulumi";

/** The SDK has no public way to learn that an output will stay unknown. */
export async function valueOf<T>(output: pulumi.Output<T>): Promise<T | undefined> {
  const inner = output as unknown as { isKnown: Promise<boolean>; promise(): Promise<T> };
  const [isKnown, value] = await Promise.all([inner.isKnown, inner.promise()]);
  return isKnown ? value : undefined;
}
