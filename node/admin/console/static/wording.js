// The server's errors speak of the API's parameters. A form shows them under its own labels.

const LABELS = {
  QueueName: "Name",
  "Topic Name": "Name",
  ContentBasedDeduplication: "Taking a repeated body for a duplicate",
  RedrivePolicy: "Dead-letter queue",
  MessageBody: "Body",
  MessageGroupId: "Group id",
  MessageDeduplicationId: "Deduplication id",
  MessageAttributes: "Attributes",
  DelaySeconds: "Delay",
  MaximumBackoffSeconds: "Longest back-off",
  Destination: "To the queue",
  DestinationArn: "To the queue",
  DisplayName: "Display name",
  FilterPolicy: "Filter",
  Endpoint: "Queue",
};
// The form builds these values from a queue's name. The user never saw them, so they are not quoted.
const MADE_BY_THE_FORM = ["RedrivePolicy", "DestinationArn"];

export function inFormWords({ message, cause }) {
  if (!cause) return message;
  const { parameter, value, reason } = cause;
  const sentence = reason.endsWith(".") ? reason : `${reason}.`;
  if (!parameter) return sentence;
  const quoted = value && !MADE_BY_THE_FORM.includes(parameter) ? `, “${value}”` : "";
  return `${LABELS[parameter] ?? parameter}${quoted}: ${sentence}`;
}

// Why a redrive has stopped, by the code that SQS gives.
export const REDRIVE_FAILURES = {
  CouldNotDetermineMessageSource: "a message that has no source queue to go back to",
  "AWS.SimpleQueueService.NonExistentQueue": "a message whose destination has been deleted",
  AccessDenied: "a message whose source queue the key may not send to",
};
