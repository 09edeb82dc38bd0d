// Sends to a FIFO queue and consumes it with the SDK, which checks each body's digest.
// Prints what it saw.
package main

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"log"
	"os"
	"strconv"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"
)

func must[T any](value T, err error) T {
	if err != nil {
		log.Fatal(err)
	}
	return value
}

// is reports whether the SDK decoded a call's error as its own type E.
func is[E error](_ any, err error) bool {
	var typed E
	return errors.As(err, &typed)
}

func main() {
	endpoint, name := os.Args[1], &os.Args[2]
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	cfg := must(config.LoadDefaultConfig(ctx))
	client := sqs.NewFromConfig(cfg, sqs.WithEndpointResolver(sqs.EndpointResolverFromURL(endpoint)))

	typed := map[string]bool{}
	typed["QueueDoesNotExist"] = is[*types.QueueDoesNotExist](
		client.GetQueueUrl(ctx, &sqs.GetQueueUrlInput{QueueName: name}))

	create := &sqs.CreateQueueInput{QueueName: name, Attributes: map[string]string{
		"FifoQueue": "true", "ContentBasedDeduplication": "true", "VisibilityTimeout": "600",
	}}
	url := must(client.CreateQueue(ctx, create)).QueueUrl
	create.Attributes["VisibilityTimeout"] = "1"
	typed["QueueNameExists"] = is[*types.QueueNameExists](client.CreateQueue(ctx, create))
	typed["ReceiptHandleIsInvalid"] = is[*types.ReceiptHandleIsInvalid](client.DeleteMessage(
		ctx, &sqs.DeleteMessageInput{QueueUrl: url, ReceiptHandle: aws.String("nonsense")}))

	batch := &sqs.SendMessageBatchInput{QueueUrl: url}
	for index, body := range []string{"één", "fails once", "één", "<a b=\"c\">&+ 😀\r\n"} {
		id := aws.String(strconv.Itoa(index))
		batch.Entries = append(batch.Entries, types.SendMessageBatchRequestEntry{
			Id:             id,
			MessageBody:    aws.String(body),
			MessageGroupId: aws.String("group"),
			MessageAttributes: map[string]types.MessageAttributeValue{
				"index": {DataType: aws.String("Number"), StringValue: id},
				"raw":   {DataType: aws.String("Binary"), BinaryValue: []byte{byte(index), 255}},
			},
		})
	}
	accepted := len(must(client.SendMessageBatch(ctx, batch)).Successful)

	var seen [][]string
	for deleted := 0; deleted < 3; {
		reply := must(client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
			QueueUrl:              url,
			WaitTimeSeconds:       20,
			AttributeNames:        []types.QueueAttributeName{types.QueueAttributeNameAll},
			MessageAttributeNames: []string{"All"},
		}))
		for _, message := range reply.Messages {
			count, attributes := message.Attributes["ApproximateReceiveCount"], message.MessageAttributes
			raw := hex.EncodeToString(attributes["raw"].BinaryValue)
			seen = append(seen, []string{*message.Body, *attributes["index"].StringValue, raw, count})
			if *message.Body == "fails once" && count == "1" {
				must(client.ChangeMessageVisibility(ctx, &sqs.ChangeMessageVisibilityInput{
					QueueUrl: url, ReceiptHandle: message.ReceiptHandle, VisibilityTimeout: 0,
				}))
				continue
			}
			must(client.DeleteMessage(ctx, &sqs.DeleteMessageInput{
				QueueUrl: url, ReceiptHandle: message.ReceiptHandle,
			}))
			deleted++
		}
	}
	os.Stdout.Write(must(json.Marshal(map[string]any{"typed": typed, "accepted": accepted, "seen": seen})))
}
