// Sends with the SDK, which checks each body's digest, and consumes with sqs-consumer.
// Prints what the handler saw.
import * as sdk from "@aws-sdk/client-sqs";
import { Consumer } from "sqs-consumer";

const [endpoint, QueueName] = process.argv.slice(2);
const sqs = new sdk.SQSClient({ endpoint });
const missing = await sqs.send(new sdk.GetQueueUrlCommand({ QueueName })).catch((error) => error);

const Attributes = { FifoQueue: "true", ContentBasedDeduplication: "true" };
const { QueueUrl } = await sqs.send(new sdk.CreateQueueCommand({ QueueName, Attributes }));
const Entries = ["één", "fails once", "three 😀", "slow"].map((MessageBody, index) => ({
  Id: `${index}`,
  MessageBody,
  MessageGroupId: "group",
  MessageAttributes: { index: { DataType: "Number", StringValue: `${index}` } },
}));
await sqs.send(new sdk.SendMessageBatchCommand({ QueueUrl, Entries }));

let onHeartbeat;
sqs.middlewareStack.add(
  (next, { commandName }) =>
    async (request) => {
      const result = await next(request);
      if (commandName === "ChangeMessageVisibilityCommand") onHeartbeat?.();
      return result;
    },
  { step: "initialize" },
);

const seen = [];
let beaten = false;

async function handleMessage(message) {
  const count = Number(message.Attributes.ApproximateReceiveCount);
  seen.push([message.Body, Number(message.MessageAttributes.index.StringValue), count]);
  if (message.Body === "fails once" && count === 1) throw new Error("on purpose");
  if (message.Body === "slow") {
    await new Promise((resolve) => (onHeartbeat = resolve));
    beaten = true;
  }
  return message;
}

function consumeUntil(last, options) {
  const consumer = Consumer.create({
    sqs,
    queueUrl: QueueUrl,
    messageAttributeNames: ["All"],
    messageSystemAttributeNames: ["ApproximateReceiveCount"],
    visibilityTimeout: 600,
    suppressFifoWarning: true,
    handleMessage,
    ...options,
  });
  return new Promise((resolve, reject) => {
    consumer.on("message_processed", ({ Body }) => Body === last && consumer.stop());
    consumer.on("stopped", resolve);
    // A further heartbeat can cross the delete, and is then rightly refused.
    consumer.on("error", (error) => beaten || reject(error));
    consumer.start();
  });
}

// Apart, as a heartbeat that crossed the release of a message would hide it again.
await consumeUntil("three 😀", { terminateVisibilityTimeout: true });
await consumeUntil("slow", { heartbeatInterval: 1 });
console.log(JSON.stringify({ missing: missing instanceof sdk.QueueDoesNotExist, seen }));
