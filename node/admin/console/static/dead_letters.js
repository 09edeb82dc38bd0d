// The link to a dead-letter queue, which SQS and SNS hold as JSON in the attribute RedrivePolicy.

import { lastPart } from "./api.js";
import { queueArn } from "./session.js";

export function linkIn(attributes) {
  const policy = JSON.parse(attributes.RedrivePolicy ?? "null");
  return policy && { queue: lastPart(policy.deadLetterTargetArn), count: policy.maxReceiveCount };
}

// A subscription's link has no count.
export const linkAsText = ({ queue, count }) => JSON.stringify({ deadLetterTargetArn: queueArn(queue), maxReceiveCount: count });
