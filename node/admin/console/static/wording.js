// The server's errors speak of the API's parameters. A form shows them in its own words.

const LABELS = {
  QueueName: "Name",
  "Topic Name": "Name",
  RedrivePolicy: "Dead-letter queue",
  RedriveAllowPolicy: "list of allowed sources",
  "Dead letter target": "That queue",
  MessageBody: "Body",
  MessageGroupId: "Group id",
  MessageDeduplicationId: "Deduplication id",
  MessageAttributes: "Attributes",
  DelaySeconds: "Delay",
  Destination: "To the queue",
  DestinationArn: "To the queue",
  DisplayName: "Display name",
  FilterPolicy: "Filter",
  Endpoint: "Queue",
  "SQS endpoint ARN": "Queue",
};
const NAMES = new RegExp(`\\b(?:${Object.keys(LABELS).join("|")})\\b`, "g");

export function inFormWords(message) {
  return message
    .replace(/^The resource that you specified for the DestinationArn.*/s, "There is no such queue to redrive to.")
    .replace(/.*Filter policy scope \w+ does not support nested.*/s, "Filter: a nested filter must be matched against the body.")
    .replace(/^Value \{.*\} for parameter (\w+) is invalid\. Reason:/s, "$1:")
    .replace(/^Value (.*) for parameter (\w+) is invalid\. Reason:/s, "$2, “$1”:")
    .replace(/^Invalid value for the parameter (\w+)\. Reason:/, "$1:")
    .replace(/^One or more parameters are invalid\. Reason: /, "")
    .replace(/^(?:Invalid parameter: )+(?:Attributes Reason: )?/, "")
    .replace(/^Tags Reason: Value (.*) for parameter Tags is invalid\. Reason:/s, "Tags, “$1”:")
    .replace(" Reason:", ":")
    .replace(/“.*”|[^“]+/gs, (part) => (part.startsWith("“") ? part : part.replace(NAMES, (name) => LABELS[name])));
}

// Why a redrive has stopped, by the code that SQS gives.
export const REDRIVE_FAILURES = {
  CouldNotDetermineMessageSource: "a message that has no source queue to go back to",
  "AWS.SimpleQueueService.NonExistentQueue": "a message whose destination has been deleted",
  AccessDenied: "a message whose source queue the key may not send to",
};
