# The provider watches each resource for 25 seconds after it has made it, so no chain of
# dependencies here is longer than two.

resource "aws_sqs_queue" "orders" {
  name                       = "tofu-orders"
  visibility_timeout_seconds = 45
  message_retention_seconds  = 86400
  max_message_size           = 2048
  receive_wait_time_seconds  = 1
  sqs_managed_sse_enabled    = true
  tags                       = { team = "shop", "cost centre" = "café 17" }
}

resource "aws_sqs_queue" "dead" {
  name = "tofu-dead"
}

resource "aws_sqs_queue_redrive_policy" "orders" {
  queue_url = aws_sqs_queue.orders.url
  redrive_policy = jsonencode({
    deadLetterTargetArn = aws_sqs_queue.dead.arn
    maxReceiveCount     = 2
  })
}

resource "aws_sqs_queue_redrive_allow_policy" "dead" {
  queue_url = aws_sqs_queue.dead.url
  redrive_allow_policy = jsonencode({
    redrivePermission = "byQueue"
    sourceQueueArns   = [aws_sqs_queue.orders.arn]
  })
}

resource "aws_sqs_queue_policy" "orders" {
  queue_url = aws_sqs_queue.orders.url
  policy = jsonencode({
    Version = "2012-10-17"
    Statement = [{
      Sid       = "NeverPurge"
      Effect    = "Deny"
      Principal = "*"
      Action    = "sqs:PurgeQueue"
      Resource  = aws_sqs_queue.orders.arn
    }]
  })
}

# These two give their redrive policies inline, which puts them in CreateQueue.

resource "aws_sqs_queue" "payments" {
  name                        = "tofu-payments.fifo"
  fifo_queue                  = true
  content_based_deduplication = true
  deduplication_scope         = "messageGroup"
  fifo_throughput_limit       = "perMessageGroupId"
  redrive_policy = jsonencode({
    deadLetterTargetArn = aws_sqs_queue.dead_payments.arn
    maxReceiveCount     = 5
  })
}

resource "aws_sqs_queue" "dead_payments" {
  name                 = "tofu-dead-payments.fifo"
  fifo_queue           = true
  redrive_allow_policy = jsonencode({ redrivePermission = "allowAll" })
}

output "orders" {
  value = aws_sqs_queue.orders.url
}

output "dead" {
  value = aws_sqs_queue.dead.url
}

output "payments" {
  value = aws_sqs_queue.payments.url
}

output "dead_payments" {
  value = aws_sqs_queue.dead_payments.url
}
