// Consumes with sqs-consumer until it is killed, and writes each body to a file. Any error ends it.
import { appendFileSync } from "node:fs";
import { SQSClient } from "@aws-sdk/client-sqs";
import { Consumer } from "sqs-consumer";

const [endpoint, queueUrl, results] = process.argv.slice(2);

async function handleMessage(message) {
  appendFileSync(results, `${message.Body}\n`);
  return message;
}

const consumer = Consumer.create({ sqs: new SQSClient({ endpoint }), queueUrl, batchSize: 10, handleMessage });
consumer.on("error", (error) => {
  console.error(error);
  process.exit(1);
});
consumer.start();
